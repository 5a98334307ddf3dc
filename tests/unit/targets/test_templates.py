import json
from urllib.parse import parse_qs

import pytest
from standardwebhooks import Webhook

from duly.core.errors import Invalid, TooLarge
from duly.core.model.spec import JobSpec, Payload
from duly.core.schedule.times import parse_time
from duly.targets.templates import MOST_PLACEHOLDERS
from tests.unit.targets.kit import CALLBACK, KEY, RUN_ID, arn, delivery, reply

HTTP = {"type": "http", "url": "https://example.com/run"}
SNS = {"type": "sns", "arn": arn("sns", "news")}


def spec(target=HTTP, payload="{}", **fields):
    return JobSpec(schedule=None, target=target, payload=Payload(payload), template=True, **fields)


def test_each_place_gets_the_facts_in_its_own_escaping_and_the_signature_covers_them(targets, serve):
    server = serve(reply())
    target = {
        "type": "http",
        "url": f"{server.url}/<duly.namespace>/<duly.job_id>?at=<duly.due_at>&back=<duly.callback_url>",
        "headers": {"X-Due": "at <duly.due_at>"},
    }
    payload = Payload('{"<duly.job_id>":["<duly.run_id>/<duly.attempt>"],"price":19.90,"b":"<b>"}')
    targets.deliver(delivery(target, payload=payload, template=True, attempt=3, **CALLBACK))
    [request] = server.requests
    assert request.line == (
        "POST /billing/invoices?at=2027-01-15T08%3A00%3A00Z"
        "&back=https%3A%2F%2Fapi.example.com%2Fv1%2Fcallbacks HTTP/1.1"
    )
    assert request.headers["X-Due"] == "at 2027-01-15T08:00:00Z"
    assert request.body.decode() == f'{{"invoices":["{RUN_ID}/3"],"price":19.90,"b":"<b>"}}'
    Webhook(KEY).verify(request.body, dict(request.headers))


def test_a_value_stays_one_value_in_json_in_a_form_and_in_text(targets, serve):
    server, url = serve(reply()), 'https://example.com/a?b="c"&d=<duly.job_id>'
    form = {
        "type": "http",
        "url": server.url,
        "headers": {"content-type": "application/x-www-form-urlencoded"},
    }
    for target, payload in [
        (server.url, Payload('["<duly.callback_url>"]')),
        (form, Payload("u=<duly.callback_url>", is_json=False)),
        (server.url, Payload("<duly.callback_url>", is_json=False)),
    ]:
        targets.deliver(delivery(target, payload=payload, template=True, **CALLBACK | {"callback_url": url}))
    as_json, as_form, as_text = (request.body.decode() for request in server.requests)
    assert (json.loads(as_json), parse_qs(as_form), as_text) == ([url], {"u": [url]}, url)


def test_the_due_date_and_local_time_are_in_the_jobs_zone(targets, serve):
    server, payload = serve(reply()), Payload("<duly.due_at> <duly.due_date> <duly.due_local>", is_json=False)
    due = {"due_at": parse_time("2027-01-16T05:30", "Asia/Tokyo"), "timezone": "Asia/Tokyo"}
    targets.deliver(delivery(server.url, payload=payload, template=True, **due))
    assert server.requests[0].body == b"2027-01-15T20:30:00Z 2027-01-16 2027-01-16T05:30:00+09:00"


def test_a_job_that_was_stored_with_a_near_miss_is_still_delivered(targets, serve):
    server = serve(reply())
    targets.deliver(delivery(server.url, payload=Payload('"< duly.due_at >"'), template=True))
    assert server.requests[0].body == b'"< duly.due_at >"'


def test_without_template_a_placeholder_is_only_text(targets, serve):
    server = serve(reply())
    targets.deliver(delivery(server.url, payload=Payload('["<duly.run_id>","<duly.nothing>"]')))
    assert server.requests[0].body == b'["<duly.run_id>","<duly.nothing>"]'


@pytest.mark.parametrize(
    ("job", "field", "cause"),
    [
        (spec(payload='"<duly.due-at>"'), "payload", "did you mean <duly.due_at>"),
        *[
            (spec(payload=f'"{miss}"'), "payload", "no spaces and no format: <duly.due_at>, <duly.due_date>")
            for miss in (
                *("<duly.due_at:%Y-%m-%d>", "< duly.due_at >", "<aws.scheduler.scheduled-time>"),
                *("{{ duly.run_id }}", "${duly.run_id}", "<duly.due_at", "&lt;duly.due_at&gt;"),
            )
        ],
        (spec(HTTP | {"url": "https://example.com/?at=%3Cduly.due_at%3E"}), "target.url", "no spaces"),
        (spec(payload='"<Duly.Run_Id>"'), "payload", "did you mean <duly.run_id>"),
        (spec(payload='"<duly.checkpoint>"', completion="callback"), "payload", "not a placeholder"),
        (spec(payload='"<duly.callback_token>"'), "payload", '"completion": "callback"'),
        (spec(HTTP | {"headers": {"X-A": "<duly.x>"}}), "target.headers.X-A", "use one of <duly.due_at>"),
        (spec(HTTP | {"url": "https://<duly.job_id>.example.com/"}), "target.url", "not filled in here"),
        (spec(HTTP | {"url": "https://example.com:<duly.attempt>"}), "target.url", "not filled in here"),
        (spec(SNS | {"message_group_id": "<duly.job_id>"}), "target.message_group_id", "not filled in here"),
        (spec(payload="<duly.attempt>" * (MOST_PLACEHOLDERS + 1)), "payload", "the limit is 1,000"),
    ],
)
def test_a_placeholder_that_would_not_be_filled_is_refused(targets, job, field, cause):
    with pytest.raises(Invalid, match=cause) as caught:
        targets.check("billing", job)
    assert caught.value.field == field


def test_a_payload_must_fit_its_target_once_it_is_filled(targets):
    targets.check("billing", spec(SNS, "x" * 200_000 + "<duly.job_id>"))
    with pytest.raises(TooLarge):
        targets.check("billing", spec(SNS, "x" * 200_000 + "<duly.job_id>" * 1000))
