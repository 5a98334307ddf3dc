"""Undeleting and reverting."""

import pytest

from duly.api import Api
from duly.core.model.delivery import Result
from duly.core.schedule.times import DAY, format_time
from tests.support.api import Service, job

HOOK = {"type": "http", "url": "https://example.com/hook"}
HOUR = 3600


def calling_as(api, name):
    other = Service(api.world)
    other.api = Api(api.world.context, api.world, lambda event, context: name)
    return other


@pytest.fixture
def script(api):
    return calling_as(api, "script")


def from_now(api):
    api.world.advance(1)
    return format_time(api.world.clock.now())


def revert(api, since, **body):
    items, cursor = [], {}
    while True:
        page = api.post("revert", {"since": since} | body | cursor)
        items += page["items"]
        if not page["next_cursor"]:
            assert len(items) == len({(each["kind"], each["name"]) for each in items})
            return {each["name"]: each for each in items}
        cursor = {"cursor": page["next_cursor"]}


def results(items):
    return {name: each["result"] for name, each in items.items()}


def history(api, id="a"):
    return [(run["state"], run["reason"], run["count"]) for run in reversed(api.items(f"jobs/{id}/runs"))]


@pytest.mark.parametrize(
    ("missed", "runs"),
    [
        ("skip", [("skipped", "missed", 3)]),
        ("once", [("skipped", "missed", 2), ("succeeded", None, 1)]),
        ("all", [("succeeded", None, 1)] * 3),
    ],
)
def test_what_came_due_while_a_job_was_deleted_follows_its_missed_policy(api, missed, runs):
    api.put("jobs/a", job(missed=missed))
    api.delete("jobs/a")
    api.world.advance(3 * HOUR + 600)
    assert api.post("jobs/a/undelete").status == 201
    api.world.advance(60)
    assert history(api) == runs


def test_an_undeleted_job_is_as_it_was_with_its_pause_its_payload_and_its_runs(api):
    api.put("jobs/a", job(payload="x" * 5000, target=HOOK | {"headers": {"X-Api-Key": "kept"}}))
    api.world.advance(HOUR + 5)
    api.patch("jobs/a", {"owner": "team"})
    before = api.post("jobs/a/pause", {}).json
    api.delete("jobs/a")
    api.post("jobs/a/undelete")
    assert api.get("jobs/a").json == before
    assert [each["id"] for each in api.items("jobs")] == ["a"]
    (run,) = api.items("jobs/a/runs")
    assert not run["job_deleted"]
    api.post(f"jobs/a/runs/{run['id']}/redrive", {"force": True})
    api.world.advance(5)
    first, again = (arrival.delivery for arrival in api.world.arrivals)
    assert (again.run_id, again.target, again.payload) == (first.run_id, first.target, first.payload)


def test_a_run_that_a_delete_stopped_stays_stopped_after_an_undelete(api):
    api.world.answer = lambda delivery: Result("error", status=500)
    api.put("jobs/a", job(schedule={"delay": 1}, retry={"backoff": 600}))
    api.world.advance(10)
    api.delete("jobs/a")
    api.post("jobs/a/undelete")
    api.world.advance(HOUR)
    assert (history(api), len(api.world.arrivals)) == ([("cancelled", "deleted", 1)], 1)


def test_an_undelete_can_be_sent_twice_and_is_refused_where_there_is_nothing_to_bring_back(api):
    api.refused(404, None, "POST", "jobs/a/undelete")
    api.put("flows/f", {})
    api.put("jobs/a", job(flow="f"))
    assert "not deleted" in api.refused(409, None, "POST", "jobs/a/undelete")
    api.delete("jobs/a")
    api.delete("flows/f")
    api.refused(422, "flow", "POST", "jobs/a/undelete")
    api.put("flows/f", {})
    assert [api.post("jobs/a/undelete").status for _ in range(2)] == [201, 200]
    api.delete("jobs/a", purge="true")
    assert api.post("jobs/a/undelete").status == 404


@pytest.mark.parametrize("size", [10, 5000])
def test_a_job_goes_back_to_any_version_with_the_payload_that_it_then_had(api, size):
    one, two = "1" * size, "2" * size
    versions = [job(payload=one), job(payload=one, owner="x"), job(payload=two, owner="y"), job(timeout=5)]
    replies = [api.put("jobs/a", each).json for each in versions]
    assert api.post("jobs/a/revert", {"dry_run": True})["to"] == 3
    for reply in (replies[1], replies[2], replies[0], replies[3]):
        assert api.post("jobs/a/revert", {"to": reply["version"]})["result"] == "reverted"
        now = api.get("jobs/a")
        assert [now[name] for name in ("payload", "owner", "timeout")] == [
            reply[name] for name in ("payload", "owner", "timeout")
        ]
    assert api.items("jobs/a/changes")[0]["action"] == "reverted"
    api.refused(422, "to", "POST", "jobs/a/revert", {"to": 99})
    api.refused(412, None, "POST", "jobs/a/revert", {"to": 1}, {"If-Match": '"4"'})
    api.delete("jobs/a")
    assert api.post("jobs/a/revert", {"to": 1})["result"] == "undeleted"
    assert api.get("jobs/a")["payload"] == one


def test_a_version_whose_entries_have_expired_is_refused(api):
    api.put("jobs/a", job(paused=True))
    api.patch("jobs/a", {"owner": "x"})
    api.world.clock.sleep(401 * DAY)
    assert "no longer reaches" in api.refused(409, None, "POST", "jobs/a/revert", {"to": 1})


@pytest.mark.parametrize("limit", [1, 100])
def test_one_callers_mistakes_are_undone_and_what_another_has_changed_since_is_left(api, script, limit):
    api.put("calendars/c", {"dates": ["2027-12-25"]})
    api.put("targets/t", HOOK)
    api.put("subscriptions/s", {"target": HOOK})
    for name in ("f", "mended-flow"):
        api.put(f"flows/{name}", {"rate": 1})
    ids = ("edited", "deleted", "paused", "replaced", "mended", "untouched")
    before = {id: api.put(f"jobs/{id}", job(payload=id, owner="team")).json for id in ids}
    api.patch("jobs/deleted", {"schedule": {"exclude": "c"}})
    since = from_now(api)
    for number in range(3):
        script.patch("jobs/edited", {"payload": number, "timeout": number + 1})
    script.post("jobs/edited/trigger")
    script.delete("jobs/deleted")
    script.post("jobs/paused/pause", {})
    script.delete("jobs/replaced")
    api.world.advance(1)
    for id in ("replaced", "mended", "new"):
        script.put(f"jobs/{id}", job())
    script.delete("calendars/c")
    script.delete("subscriptions/s")
    script.put("targets/t", HOOK | {"url": "https://example.org/"})
    for name in ("f", "mended-flow"):
        script.put(f"flows/{name}", {"rate": 9})
    api.patch("jobs/mended", {"owner": "on-call"})
    api.put("flows/mended-flow", {"rate": 2})
    api.patch("jobs/untouched", {"owner": "on-call"})

    stored = api._stored()
    plan = revert(api, since, by="script", dry_run=True, limit=limit)
    assert api._stored() == stored
    assert plan["edited"]["new"] == {"payload": "edited", "timeout": 30}
    done = revert(api, since, by="script", limit=limit)
    assert (
        results(done)
        == results(plan)
        == dict.fromkeys(("edited", "paused", "replaced", "f", "t"), "reverted")
        | dict.fromkeys(("deleted", "c", "s"), "undeleted")
        | dict.fromkeys(("mended", "mended-flow", "new"), "left")
    )
    assert "deployer" in done["mended"]["detail"]
    for id in ("edited", "deleted", "paused", "replaced"):
        fields = ("payload", "owner", "timeout", "state")
        assert [api.get(f"jobs/{id}")[name] for name in fields] == [before[id][name] for name in fields]
    assert [api.get(f"jobs/{id}")["owner"] for id in ("mended", "untouched")] == ["on-call"] * 2
    assert [api.get(f"flows/{name}")["rate"] for name in ("f", "mended-flow")] == [1, 2]
    assert (api.get("targets/t")["url"], api.get("calendars/c")["dates"]) == (HOOK["url"], ["2027-12-25"])
    assert set(results(revert(api, since, by="script", limit=limit)).values()) == {"unchanged", "left"}


def test_filters_choose_jobs_as_they_are_or_as_they_were_and_leave_named_things(api):
    for id, tags in (("a", {"team": "x", "env": "prod"}), ("b", {"team": "x"}), ("c", {})):
        api.put(f"jobs/{id}", job(tags=tags))
    api.put("flows/f", {})
    since = from_now(api)
    for id in "abc":
        api.put(f"jobs/{id}", job(owner="wrong"))
    api.put("flows/f", {"rate": 1})
    api.delete("jobs/c")
    for filters, chosen in (
        ({"tag": "team=x"}, "ab"),
        ({"tag": ["team=x", "env"]}, "a"),
        ({"owner": "wrong"}, "abc"),
        ({"prefix": "c"}, "c"),
        ({"state": "deleted"}, "c"),
        ({"only": "job/b"}, "b"),
        ({"only": "flow/f"}, "f"),
    ):
        assert sorted(revert(api, since, dry_run=True, **filters)) == list(chosen)


def test_a_change_made_after_the_plan_is_not_undone(api):
    api.put("jobs/a", job())
    since = from_now(api)
    api.patch("jobs/a", {"owner": "wrong"})
    until = revert(api, since, dry_run=True)["a"]["changed_at"]
    api.world.advance(1)
    api.patch("jobs/a", {"owner": "right"})
    assert results(revert(api, since, until=until)) == {"a": "left"}
    assert api.get("jobs/a")["owner"] == "right"


def test_a_pause_that_a_bad_edit_brought_on_does_not_stop_its_revert_and_stays(api, script):
    api.put("jobs/a", job(pause_after_failures=1))
    since = from_now(api)
    script.patch("jobs/a", {"payload": "bad"})
    api.world.answer = lambda delivery: Result("error", status=410, rejected=True)
    api.world.advance(HOUR + 5)
    assert results(revert(api, since, by="script")) == {"a": "reverted"}
    assert (api.get("jobs/a")["payload"], api.get("jobs/a")["state"]) == (None, "paused")


def test_a_revert_puts_back_a_credential_and_never_shows_it(api):
    api.put("jobs/a", job(target=HOOK | {"headers": {"X-Api-Key": "the-first"}}))
    api.put("jobs/a", job(target=HOOK | {"headers": {"X-Api-Key": "the-second"}}))
    answer = api.post("jobs/a/revert", {})
    assert answer["fields"] == ["target"]
    assert "the-" not in answer.text
    assert api.world.job("a").spec.target["headers"] == {"X-Api-Key": "the-first"}


@pytest.mark.parametrize(
    ("schedule", "mistake"), [({"delay": "7d"}, {"delay": "70d"}), ({"every": "1d"}, {"every": "2d"})]
)
def test_a_revert_puts_back_the_time_that_a_schedule_counted_from(api, schedule, mistake):
    due = api.put("jobs/a", job(schedule=schedule))["next_due_at"]
    api.world.clock.sleep(5 * HOUR)
    api.patch("jobs/a", {"schedule": mistake})
    api.world.clock.sleep(HOUR)
    api.post("jobs/a/revert", {})
    assert api.get("jobs/a")["next_due_at"] == due


@pytest.mark.parametrize("wait", [30, 90], ids=["before its time", "after it ran"])
def test_a_one_off_that_is_reverted_to_a_time_that_has_passed_runs_once_in_all(api, wait):
    api.put("jobs/a", job(schedule={"delay": 60}))
    api.world.advance(wait)
    api.patch("jobs/a", {"schedule": {"delay": "1d"}})
    api.world.advance(300)
    api.post("jobs/a/revert", {})
    api.world.advance(10)
    assert (history(api), api.get("jobs/a")["state"]) == ([("succeeded", None, 1)], "done")
    assert len(api.world.arrivals) == 1


def test_a_job_that_was_never_edited_is_said_to_have_nothing_to_go_back_to(api):
    api.put("jobs/a", job())
    assert "has not been edited" in api.post("jobs/a/revert", {}).text
