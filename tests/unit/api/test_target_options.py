"""OAuth, templates and AWS calls, as the API takes and stores them."""

import pytest

from duly.api.inputs.jobspec import read_spec
from duly.core.model.delivery import Result
from duly.core.storage.codec import encode
from tests.support.api import job
from tests.support.world import TARGET

AUTH = {"type": "oauth2", "token_url": "https://example.com/token", "client_id": "a", "client_secret": "crm"}
WITH_AUTH = job(target=TARGET | {"auth": AUTH})
RUN_TASK = job(target={"type": "aws", "service": "ecs", "action": "RunTask"}, payload={"taskDefinition": "t"})


def test_auth_comes_back_and_can_be_patched_and_removed(api):
    assert api.put("jobs/a", WITH_AUTH)["target"]["auth"] == AUTH | {"credentials_in": "header"}
    patched = api.patch("jobs/a", {"target": {"auth": {"scope": "b"}}})
    assert patched["target"]["auth"] == AUTH | {"credentials_in": "header", "scope": "b"}
    assert "auth" not in api.patch("jobs/a", {"target": {"auth": None}})["target"]


@pytest.mark.parametrize(
    ("auth", "field"),
    [
        ("oauth2", "target.auth"),
        (AUTH | {"type": "basic"}, "target.auth.type"),
        (AUTH | {"client_id": None}, "target.auth.client_id"),
        (AUTH | {"client_id": ""}, "target.auth.client_id"),
        (AUTH | {"scopes": "a"}, "target.auth.scopes"),
        (AUTH | {"scope": ["a"]}, "target.auth.scope"),
        (AUTH | {"token_url": "https://10.0.0.1/"}, "target.auth.token_url"),
    ],
)
def test_a_bad_auth_is_refused_by_name(api, auth, field):
    api.refused(422, field, "PUT", "jobs/a", job(target=TARGET | {"auth": auth}))


def test_a_job_is_stored_in_the_lowest_format_that_can_deliver_it():
    untracked = RUN_TASK | {"completion": "response"}
    documents = job(), job(target=TARGET | {"auth": None}), WITH_AUTH, untracked, RUN_TASK
    assert [encode(read_spec(document))[1] for document in documents] == [1, 1, 2, 2, 3]


def test_a_placeholder_gets_a_warning_without_template_and_an_unknown_one_a_refusal_with_it(api):
    [warning] = api.put("jobs/a", job(payload={"at": "<duly.due_at>"}))["warnings"]
    assert warning.startswith("payload holds <duly.due_at>")
    assert not api.patch("jobs/a", {"template": True}).json.get("warnings")
    [warning] = api.put("jobs/b", job(target=TARGET | {"headers": {"X-A": "<duly.x>"}}))["warnings"]
    assert warning.startswith("target.headers.X-A holds <duly.x>")
    api.refused(422, "target.headers.X-A", "PATCH", "jobs/b", {"template": True})


def test_a_retry_is_told_of_the_latest_failure_under_a_200(api):
    results, told = [Result("error", 503), Result("error", 200), Result("lost"), Result("accepted", 200)], []

    def answer(delivery):
        told.append(delivery.last_declined)
        return results[delivery.attempt - 1]

    api.world.answer = answer
    api.put("jobs/a", RUN_TASK | {"schedule": {"delay": 1}, "retry": {"backoff": 1}})
    api.world.advance(60)
    assert told == [0, 0, 2, 2]
