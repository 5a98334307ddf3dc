"""Targets that are stored under a name: through the API, and as attempts meet them."""

import pytest

from duly.core.model.job import JobRef
from duly.testing import Sandbox
from tests.support.api import job

CRM = {"type": "http", "url": "https://crm.example.com/v1"}
QUEUE = {"type": "sqs", "arn": "arn:aws:sqs:eu-west-1:123456789012:work"}


def naming(path=None, **fields):
    target = {"type": "named", "name": "crm", "path": path}
    return job(schedule={"every": 60}, target=target, retry={"backoff": 10, "max_backoff": 10}) | fields


def urls(api):
    return [arrival.delivery.target["url"] for arrival in api.world.arrivals]


def test_a_target_is_stored_read_listed_sent_back_and_deleted(api):
    assert api.put("targets/crm", CRM, dry_run="true").status == 201
    assert api.items("targets") == []
    made = api.put("targets/crm", CRM)
    assert (made.status, made.json) == (201, {"name": "crm", **CRM, "method": "POST"})
    assert api.put("targets/crm", made.json).status == 200
    assert api.items("targets") == [api.get("targets/crm").json] == [made.json]
    assert api.items("/v1/namespaces/other/targets") == []
    assert api.delete("targets/crm").json == made.json
    assert "There is no target crm" in api.get("targets/crm").json["detail"]


@pytest.mark.parametrize(
    ("target", "field"),
    [
        ({}, "type"),
        ({"type": "named", "name": "other"}, "type"),
        ({"type": "http"}, "url"),
        (CRM | {"url": "http://10.0.0.7/"}, "url"),
        (CRM | {"path": "/x"}, "path"),
        ({"type": "aws", "service": "ecs", "action": "ListTasks"}, "action"),
    ],
)
def test_a_target_that_cannot_work_is_refused(api, target, field):
    api.refused(422, field, "PUT", "targets/crm", target)


@pytest.mark.parametrize(
    ("base", "path", "url"),
    [
        ("https://h.example/v1", None, "https://h.example/v1"),
        ("https://h.example/v1/", "/remind", "https://h.example/v1/remind"),
        ("https://h.example", "/@other.example", "https://h.example/@other.example"),
        ("https://h.example/v1?key=1#top", "/a..b?up=../x", "https://h.example/v1/a..b?key=1&up=../x"),
        ("https://h.example/v1/", "?user=7", "https://h.example/v1/?user=7"),
    ],
)
def test_a_path_extends_the_url(api, base, path, url):
    api.put("targets/crm", CRM | {"url": base})
    assert api.put("jobs/a", naming(path)).status == 201
    api.world.advance(61)
    assert urls(api) == [url]


@pytest.mark.parametrize(
    "path",
    [
        *("", "remind", ".other.example", "@other.example", ":8443/", "//other.example", "/\\other.example"),
        *("/..", "/a/../../b", "/%2e%2E/b", "/%252e%252e/b", "/a%2f..%2fb", "/a\\..\\b", "/..;/b", "/..?a"),
        *("/a b", "/a#b", "/a\nb", "/%2<duly.job_id>", "/" + "a" * 2048),
    ],
    ids=lambda path: path[:20],
)
def test_a_path_that_could_leave_the_base_is_refused(api, path):
    api.put("targets/crm", CRM)
    api.refused(422, "target.path", "PUT", "jobs/a", naming(path))


def test_a_job_is_checked_against_the_target_that_it_names(api):
    assert "no target named crm" in api.refused(422, "target.name", "PUT", "jobs/a", naming())
    api.put("targets/crm", QUEUE)
    api.refused(422, "target.path", "PUT", "jobs/a", naming("/remind"))
    api.put("targets/crm", CRM | {"method": "GET"})
    api.refused(422, "payload", "PUT", "jobs/a", naming(payload={"a": 1}))
    api.refused(422, "target.url", "PUT", "jobs/a", naming("/<duly.nothing>", template=True))
    assert api.put("jobs/a", naming("/<duly.job_id>", template=True))["warnings"] == []
    api.put("targets/crm", CRM | {"headers": {"X-Run": "<duly.run_id>"}})
    assert "The target crm holds <duly.run_id>" in api.put("jobs/b", naming())["warnings"][0]


def test_one_write_moves_every_jobs_next_attempt_within_two_seconds(api):
    api.put("targets/crm", CRM)
    for id in "ab":
        api.put(f"jobs/{id}", naming(f"/{id}"))
    api.put("jobs/early", naming("/early", schedule={"delay": 58}))
    api.world.advance(58)
    assert urls(api) == ["https://crm.example.com/v1/early"]
    before = dict(api.world.store.rows)
    # An executor is another process, whose cache the API cannot clear.
    api.world.context.cache.forget = lambda key: None
    api.put("targets/crm", CRM | {"url": "https://new.example.com"})
    assert [key.partition for key, row in api.world.store.rows.items() if before.get(key) != row] == [
        "targets#default",
        "changes#default",
    ]
    api.world.advance(3)
    assert sorted(urls(api)[1:]) == ["https://new.example.com/a", "https://new.example.com/b"]


@pytest.mark.parametrize(
    ("replacement", "reason"),
    [(None, "there is no target named crm"), (QUEUE, "a path only extends an HTTP URL")],
)
def test_a_name_that_leads_nowhere_sends_nothing_and_is_retried_until_it_is_mended(api, replacement, reason):
    api.put("targets/crm", CRM)
    api.put("jobs/a", naming("/remind", schedule={"delay": 30}))
    api.put("targets/crm", replacement) if replacement else api.delete("targets/crm", force="true")
    api.world.advance(31)
    (run,) = api.items("jobs/a/runs")
    assert (run["state"], run["attempts"][0]["outcome"], urls(api)) == ("retrying", "unreachable", [])
    assert f"nothing was sent because {reason}" in api.get("jobs/a/why")["summary"]
    api.put("targets/crm", CRM | {"url": "https://new.example.com"})
    api.world.advance(30)
    assert urls(api) == ["https://new.example.com/remind"]
    assert api.items("jobs/a/runs")[0]["state"] == "succeeded"


def test_a_payload_that_no_longer_fits_its_named_target_is_retried_until_it_does():
    with Sandbox() as box:
        box.client.put_target("crm", CRM)
        box.client.put_job("a", naming(schedule={"delay": 30}, payload={"a": 1}))
        box.client.put_target("crm", CRM | {"method": "GET"})
        assert box.advance(31) == []
        assert "nothing was sent because payload: cannot be sent with GET" in box.client.why("a")["summary"]
        box.client.put_target("crm", CRM)
        assert [each.attempt for each in box.advance(30)] == [2]


def test_a_job_whose_target_is_gone_can_still_be_edited(api):
    api.put("targets/crm", CRM)
    api.put("jobs/a", naming())
    api.delete("targets/crm", force="true")
    assert "no target named crm" in api.patch("jobs/a", {"owner": "me"})["warnings"][0]
    api.refused(422, "target.name", "PATCH", "jobs/a", {"target": {"name": "other"}})


def test_the_release_leaves_alone_a_job_that_names_its_target(api):
    api.put("targets/crm", CRM)
    api.put("jobs/a", naming())
    assert api.world.store.rows[JobRef("default", "a").key].format == 2
