"""What history keeps, and for how long."""

import pytest

from duly.core.model.delivery import Result
from duly.core.model.job import JobRef
from duly.core.model.spec import Retry
from duly.core.schedule.times import DAY
from duly.ports import Unavailable
from tests.support.api import Service
from tests.support.world import START

SECRET = "Ada's diagnosis"


def days_pass(world, days):
    """With an audit at the start of each, and TTL at its promptest."""
    for _ in range(days):
        world.auditor.audit(20)
        world.outage(DAY)
        for key, row in list(world.store.rows.items()):
            if row.expires_at and row.expires_at <= world.now:
                world.context.table.discard(key)


@pytest.fixture
def api():
    """A one-off that succeeded and one that failed, 20 days ago."""
    api = Service()
    api.world.answer = lambda sent: Result("succeeded" if sent.job_id == "good" else "error", rejected=True)
    for id in ("good", "bad"):
        api.world.put(id, at=START + 10)
    api.world.put("other", namespace="other", at=START + 10)
    api.world.advance(60)
    days_pass(api.world, 20)
    return api


def kept(api):
    lists = api.items("jobs"), api.items("runs"), api.items("runs", state="failed")
    return [sorted(item.get("job_id") or item["id"] for item in items) for items in lists]


EVERYTHING = [["bad", "good"], ["bad", "good"], ["bad"]]


def raise_quota(api):
    assert api.put("/v1/admin/namespaces/default", {"retention": "100d"}).status < 300


@pytest.mark.parametrize("raise_it", [raise_quota, lambda api: api.world.deploy(retention=100 * DAY)])
def test_raising_retention_keeps_the_stored_runs_and_their_jobs_for_that_long(api, raise_it):
    raise_it(api)
    days_pass(api.world, 79)
    assert kept(api) == EVERYTHING
    assert bool(api.world.history("other", "other")) == (raise_it is not raise_quota)
    days_pass(api.world, 3)
    assert kept(api) == [[], [], []]


def test_a_run_that_expires_between_the_raise_and_the_next_audit_is_kept(api):
    raise_quota(api)
    api.world.outage(12 * DAY)
    api.world.auditor.audit(20)
    assert kept(api) == EVERYTHING


def test_an_audit_rewrites_no_run_unless_retention_has_risen(api):
    world = api.world
    for retention in (30 * DAY, 25 * DAY):
        world.deploy(retention=retention)
        world.store.write_units.clear()
        world.auditor.audit(20)
        assert world.store.write_units["job"] == 0


def test_a_job_that_could_not_be_extended_is_extended_by_the_next_audit(api, monkeypatch):
    raise_quota(api)
    store, commit = api.world.store, api.world.store.commit

    def refuse_jobs(writes):
        if writes[0].key.sort == "job":
            raise Unavailable("throttled")
        commit(writes)

    with monkeypatch.context() as patch:
        patch.setattr(store, "commit", refuse_jobs)
        api.world.auditor.audit(20)
    days_pass(api.world, 30)
    assert kept(api) == EVERYTHING


def is_stored(world, text):
    return any(text in row.data for row in world.store.rows.values())


@pytest.mark.parametrize("keep", [True, False])
@pytest.mark.parametrize(
    "reply",
    [Result("succeeded", 200, SECRET), Result("error", 500, SECRET), Result("timeout", None, SECRET)],
)
def test_a_reply_is_stored_only_with_keep_replies(world, keep, reply):
    world.answer = lambda _: reply
    world.put(at=START + 10, keep_replies=keep)
    world.advance(120)
    assert world.history()[0].attempts[0].status == reply.status
    assert is_stored(world, SECRET) == keep


@pytest.mark.parametrize("meanwhile", ["nothing", "deleted", "turned off"])
def test_what_a_worker_reports_is_not_stored_without_keep_replies(world, meanwhile):
    job = {"at": START + 10, "completion": "callback", "timeout": 3600}
    world.put(**job, keep_replies=meanwhile == "turned off")
    world.advance(20)
    if meanwhile == "deleted":
        world.jobs.delete(JobRef("default", "job"), by="tester")
    else:
        world.put(**job, keep_replies=False)
    world.callbacks.fail(world.arrivals[0].delivery.callback_token, exit_code=3, detail=SECRET)
    assert world.history()[0].attempts[0].exit_code == 3
    assert not is_stored(world, SECRET)


def test_without_keep_replies_a_run_still_says_why_no_reply_came(world):
    answers = [Result("unreachable", detail="connection refused"), Result("accepted", 202)]
    world.answer = lambda _: answers.pop(0)
    world.put(
        at=START + 10, keep_replies=False, completion="callback", timeout=60, retry=Retry(max_attempts=2)
    )
    world.advance(300)
    assert [each.detail for each in world.history()[0].attempts] == [
        "connection refused",
        "no callback gave a result within the timeout",
    ]
