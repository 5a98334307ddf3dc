import json
from email.utils import formatdate

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from duly.core.model.spec import Payload
from tests.unit.targets.kit import CALLBACK, FACTS, KEY, OLD_KEY, RUN_ID, delivery, reply


def test_the_target_receives_the_payload_unwrapped_with_the_facts_of_the_run(targets, serve):
    server = serve(reply(200, "thanks"))
    target = {"type": "http", "url": f"{server.url}/a/../é%2F?b=c#d", "headers": {"X-Team": "billing"}}
    result = targets.deliver(delivery(target))
    assert (result.outcome, result.status, result.detail) == ("succeeded", 200, "thanks")
    [request] = server.requests
    assert (request.line, request.body) == ("POST /a/../%C3%A9%2F?b=c HTTP/1.1", b'{"kind":"daily"}')
    assert {name: value for name, value in request.headers.items() if name.startswith("Duly-")} == FACTS
    assert request.headers["Idempotency-Key"] == request.headers["webhook-id"] == RUN_ID
    assert request.headers["Content-Type"] == "application/json"
    assert request.headers["Host"] == f"127.0.0.1:{server.port}"
    assert request.headers["X-Team"] == "billing"


def test_a_string_is_sent_as_it_is_and_a_job_may_name_its_type(targets, serve):
    server = serve(reply())
    text = Payload("a=é\n", is_json=False)
    targets.deliver(delivery(server.url, payload=text))
    own = {"type": "http", "url": server.url, "headers": {"content-type": "text/csv"}}
    targets.deliver(delivery(own, payload=text))
    assert [(request.headers.get_all("Content-Type"), request.body) for request in server.requests] == [
        (["text/plain; charset=utf-8"], "a=é\n".encode()),
        (["text/csv"], "a=é\n".encode()),
    ]


@pytest.mark.parametrize(("method", "length"), [("GET", None), ("HEAD", None), ("POST", "0")])
def test_no_payload_means_no_body(targets, serve, method, length):
    server = serve(reply(204))
    result = targets.deliver(delivery({"type": "http", "url": server.url, "method": method}, payload=None))
    [request] = server.requests
    assert (result.outcome, result.detail, request.line) == ("succeeded", None, f"{method} / HTTP/1.1")
    assert (request.headers["Content-Length"], request.headers["Content-Type"]) == (length, None)


def test_a_callback_and_its_checkpoint_travel_in_headers_and_the_token_stays_out_of_history(targets, serve):
    server = serve(lambda request: reply(202, "got " + request.headers["Duly-Callback-Token"]))
    result = targets.deliver(delivery(server.url, attempt=2, checkpoint='{"row":7}', **CALLBACK))
    headers = server.requests[0].headers
    assert headers["Duly-Callback-Url"] == CALLBACK["callback_url"]
    assert headers["Duly-Callback-Token"] == CALLBACK["callback_token"]
    assert (headers["Duly-Checkpoint"], headers["Duly-Attempt"]) == ('{"row":7}', "2")
    assert result.detail == f"got billing~invoices~{RUN_ID}[secret]"


def test_a_fact_cannot_add_a_header(targets, serve):
    server = serve(reply())
    result = targets.deliver(delivery(server.url, checkpoint="1\r\nX: y", **CALLBACK))
    assert (result.outcome, server.requests) == ("unreachable", [])


def test_after_a_rotation_either_key_verifies_and_no_other_body_or_key_does(targets, serve):
    server = serve(reply())
    targets.deliver(delivery(server.url, signing_keys=(KEY, OLD_KEY), payload=Payload('"é"')))
    targets.deliver(delivery(server.url, signing_keys=(KEY,)))
    during, after = server.requests
    for key in (KEY, OLD_KEY):
        assert Webhook(key).verify(during.body, dict(during.headers)) == "é"
    with pytest.raises(WebhookVerificationError):
        Webhook(KEY).verify(b'"e"', dict(during.headers))
    with pytest.raises(WebhookVerificationError):
        Webhook(OLD_KEY).verify(after.body, dict(after.headers))


@pytest.mark.parametrize(
    ("statuses", "outcome", "rejected"),
    [
        ((200, 201, 204, 299), "succeeded", False),
        ((202,), "accepted", False),
        ((401, 403, 404, 408, 425, 429, 500, 503, 521, 599), "error", False),
        ((502, 520), "lost", False),
        ((504, 524, 598), "timeout", False),
        ((101, 301, 304, 400, 405, 409, 410, 422, 600), "error", True),
    ],
)
def test_the_status_decides_the_outcome(targets, serve, statuses, outcome, rejected):
    for status in statuses:
        result = targets.deliver(delivery(serve(reply(status)).url))
        assert (result.outcome, result.status, result.rejected) == (outcome, status, rejected)


@pytest.mark.parametrize("body", ["500: Internal Server Error", "InternalError: x", "[Retry-After: 9d] x"])
def test_a_replys_text_decides_nothing(targets, serve, body):
    result = targets.deliver(delivery(serve(reply(500, body)).url))
    assert (result.outcome, result.retry_after, result.detail) == ("error", None, body)


def test_an_echoed_credential_of_the_jobs_own_stays_out_of_the_detail(targets, serve):
    server = serve(lambda request: reply(401, f"{request.headers['X-Api-Key']} is not for billing"))
    headers = {"X-Api-Key": "k3y-0f-the-team", "X-Team": "billing"}
    result = targets.deliver(delivery({"type": "http", "url": server.url, "headers": headers}))
    assert result.detail == "[secret] is not for billing"


def test_an_interim_reply_is_not_taken_for_the_answer(targets, serve):
    server = serve(
        b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 100 Continue\r\n\r\n" + reply(201)
    )
    assert targets.deliver(delivery(server.url)).status == 201


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        ("120", 120),
        (formatdate(1_800_000_090, usegmt=True), 90),
        ("Friday, 15-Jan-27 08:01:30 GMT", 90),
        ("Fri Jan 15 08:01:30 2027", 90),
        (formatdate(1_700_000_000, usegmt=True), 0),
        ("9" * 400, 365 * 86400),
        ("-5", None),
        ("nan", None),
        ("Fri, 15 Jan 99999999999 08:01:30 GMT", None),
    ],
)
def test_retry_after_is_read_as_seconds_or_as_a_date(targets, serve, clock, value, seconds):
    clock.time = 1_800_000_000
    assert targets.deliver(delivery(serve(reply(503, Retry_After=value)).url)).retry_after == seconds


def test_a_redirect_is_reported_and_not_followed(targets, serve):
    elsewhere = serve(reply())
    result = targets.deliver(delivery(serve(reply(307, Location=elsewhere.url)).url))
    assert (result.outcome, result.rejected, elsewhere.connections) == ("error", True, [])
    assert elsewhere.url in result.detail


def test_a_proxy_in_the_environment_is_ignored(targets, serve, monkeypatch):
    proxy, server = serve(reply()), serve(reply())
    for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
        monkeypatch.setenv(name, proxy.url)
    targets.deliver(delivery(server.url))
    assert (len(server.requests), proxy.connections) == (1, [])


@pytest.mark.parametrize(("status", "limit"), [(200, 200), (500, 1000)])
@pytest.mark.parametrize("unit", [b"a", "€".encode(), b'"', b"\xff", b"\x1b[0m\n"])
def test_the_detail_is_printable_and_fits_its_limit_as_stored(targets, serve, status, limit, unit):
    detail = targets.deliver(delivery(serve(reply(status, unit * 5000)).url)).detail
    assert detail.isprintable()
    assert limit - 3 < len(json.dumps(detail, ensure_ascii=False)[1:-1].encode()) <= limit


def test_only_the_start_of_a_reply_is_read(targets, serve):
    def large(request):
        request.sock.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 9999999999\r\n\r\n" + b"a" * 8192)
        server.stall(request)

    server = serve(large)
    result = targets.deliver(delivery(server.url, timeout=60))
    assert (result.outcome, server.stopped.is_set()) == ("succeeded", False)
