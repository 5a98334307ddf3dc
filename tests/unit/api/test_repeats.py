"""The obvious call neither drops work nor repeats it."""

import pytest

from duly.core.model.delivery import Result
from duly.core.schedule.times import DAY, format_time
from tests.support.api import job
from tests.support.world import START

LATER = job(schedule={"delay": "1m"})


def outcomes(api):
    return [(run.due_at - START, run.state, run.reason) for run in api.world.history("a")]


def test_a_finished_delay_is_refused_with_both_ways_out(api):
    api.put("jobs/a", LATER)
    api.world.advance(100)
    for again in (LATER, LATER | {"payload": "new"}):
        detail = api.refused(409, None, "PUT", "jobs/a", again)
        assert "?restart=true" in detail
        assert "If-None-Match: *" in detail
    assert api.post("batch", {"put": {"a": LATER}})["items"][0]["status"] == 409
    api.refused(412, None, "PUT", "jobs/a", LATER, {"If-None-Match": "*"})
    assert api.post("batch", {"put": {"a": LATER}, "if_absent": True})["items"][0]["status"] == 412


def test_an_edit_of_a_finished_delay_is_no_request_for_a_run(api):
    api.put("jobs/a", LATER)
    api.world.advance(100)
    assert api.put("jobs/a", LATER | {"owner": "a"}, {"If-Match": '"1"'})["state"] == "done"
    assert api.put("jobs/a", api.get("jobs/a").json | {"owner": "b"})["state"] == "done"
    assert api.patch("jobs/a", {"owner": "c"})["state"] == "done"


def test_a_restart_runs_a_finished_job_again(api):
    assert api.put("jobs/a", LATER, restart="true").status == 201
    api.world.advance(100)
    (item,) = api.post("batch", {"put": {"a": LATER}, "restart": True})["items"]
    assert (item["changed"], item["fields"], item["warnings"]) == (True, ["schedule"], [])
    api.world.advance(100)
    assert api.world.delivered("a") == [60, 160]
    assert [change["action"] for change in api.items("jobs/a/changes")] == ["restarted", "created"]


def test_restarts_debounce(api):
    for number in range(5):
        api.put("jobs/a", LATER | {"payload": number}, restart="true")
        api.world.advance(50)
    api.world.advance(100)
    assert [(a.delivery.due_at - START, a.delivery.payload.text) for a in api.world.arrivals] == [(260, "4")]


def test_a_restart_in_the_second_of_the_last_run_is_not_dropped(api):
    now = job(schedule={"delay": 0})
    api.put("jobs/a", now)
    api.world.advance(0)
    assert api.world.delivered("a") == [0]
    api.put("jobs/a", now, restart="true")
    api.put("jobs/a", now, restart="true")
    api.world.advance(10)
    assert api.world.delivered("a") == [0, 1]


@pytest.mark.parametrize("overlap", ["allow", "skip"])
def test_a_restart_cancels_a_run_that_waits_to_retry(api, overlap):
    retried = LATER | {"retry": {"backoff": "5m"}, "overlap": overlap}
    api.world.answer = lambda _: Result("error", status=500)
    api.put("jobs/a", retried)
    api.world.advance(70)
    api.world.answer = lambda _: Result("succeeded")
    assert api.put("jobs/a", retried, restart="true")["warnings"] == []
    api.world.advance(600)
    assert outcomes(api) == [(60, "cancelled", "replaced"), (130, "succeeded", None)]
    assert api.world.delivered("a") == [60, 130]


def test_a_restart_cancels_a_run_that_waits_to_start(api):
    api.put("flows/slow", {"paused": True})
    api.put("jobs/a", LATER | {"flow": "slow"})
    api.world.advance(200)
    api.put("jobs/a", LATER | {"flow": "slow"}, restart="true")
    api.put("flows/slow", {"paused": False})
    api.world.advance(600)
    assert outcomes(api) == [(60, "cancelled", "replaced"), (260, "succeeded", None)]


@pytest.mark.parametrize("schedule", [{"at": format_time(START + 60)}, {"every": "1m", "count": 1}])
def test_a_restart_of_any_schedule_that_is_sent_twice_runs_once(api, schedule):
    for _ in range(2):
        api.put("jobs/a", job(schedule=schedule, jitter=0), {"Idempotency-Key": "k"}, restart="true")
        api.world.advance(100)
    assert api.world.delivered("a") == [60]


@pytest.mark.parametrize("query", [{}, {"restart": "true"}])
@pytest.mark.parametrize("exists", [False, True])
def test_a_resend_is_neither_refused_nor_run_again(api, query, exists):
    if exists:
        api.put("jobs/a", LATER)
    for _ in range(2):
        assert api.put("jobs/a", LATER, {"Idempotency-Key": "k"}, **query).status < 300
        api.world.advance(100)
    assert api.world.delivered("a") == [60]


def test_a_key_that_is_used_again_for_other_content_drops_nothing(api):
    for payload in (1, 2):
        api.put("jobs/a", LATER | {"payload": payload}, {"Idempotency-Key": "k"}, restart="true")
        api.world.advance(100)
    assert api.world.delivered("a") == [60, 160]


def test_a_time_beyond_the_history_is_refused(api):
    once = job(schedule={"at": format_time(START + 60)})
    api.put("jobs/a", once)
    api.world.advance(100)
    api.world.outage(30 * DAY)
    assert api.put("jobs/a", once | {"owner": "me"})["state"] == "done"
    api.world.outage(40 * DAY)
    assert "cannot know whether it ran" in api.refused(422, "schedule.at", "PUT", "jobs/a", once)
    api.put("jobs/a", job())
    api.refused(422, "schedule.at", "PUT", "jobs/a", once)


@pytest.mark.parametrize(
    "change",
    [
        lambda api: api.delete("jobs/a"),
        lambda api: api.patch("jobs/a", {"owner": "them"}),
        lambda api: api.post("jobs/a/pause", {}),
        lambda api: (api.delete("jobs/a"), api.world.advance(5), api.put("jobs/a", job(owner="them"))),
    ],
    ids=["deleted", "edited", "paused", "made again"],
)
def test_a_stale_copy_is_refused_but_can_be_put_elsewhere(api, change):
    copy = api.put("jobs/a", job()).json
    change(api)
    api.refused(412, None, "PUT", "jobs/a", copy)
    assert api.post("batch", {"put": {"a": copy}})["items"][0]["status"] == 412
    assert api.patch("jobs/a", copy).status in (404, 412)
    assert api.put("jobs/b", copy).status == 201
    assert api.put("/v1/namespaces/other/jobs/a", copy).status == 201
    assert api.put("jobs/a", copy | {"version": None}).status < 300


def test_a_copy_that_undoes_nothing_is_accepted(api):
    copy = api.put("jobs/a", job()).json | {"owner": "me"}
    api.world.advance(3700)
    assert [api.put("jobs/a", copy)["version"] for _ in range(2)] == [2, 2]
    paused = api.post("jobs/a/pause", {}).json
    assert api.put("jobs/a", paused | {"paused": False})["state"] == "active"
    api.refused(412, None, "PUT", "jobs/a", paused)
