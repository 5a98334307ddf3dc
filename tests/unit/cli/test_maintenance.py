import pytest

from duly.client import InvalidRequest
from duly.core.schedule.times import format_time
from tests.support.served import job
from tests.support.world import START


def test_it_is_started_shown_and_ended(duly):
    duly.client.put_job("a", job(every=60))
    assert duly.ok("maintenance show").out == "Maintenance is off in default.\n"
    assert "until someone ends it. Note: upgrade" in duly.ok("maintenance start --note upgrade").out
    duly.world.advance(100)
    assert duly.ok("maintenance show --json").json() == {
        "namespace_known": True,
        "moved_to": None,
        "on": True,
        "started_at": format_time(START),
        "started_by": next(duly.client.list_changes("a"))["by"],
        "until": None,
        "note": "upgrade",
    }
    assert duly.world.arrivals == []
    assert duly.ok("maintenance end").out.startswith("Maintenance is off in default. The last ended")
    assert duly.ok("maintenance end --json").json()["on"] is False
    duly.world.advance(10)
    assert duly.world.delivered("a") == [60]


def test_it_ends_by_itself_and_what_it_skipped_says_so(duly):
    duly.client.put_job("a", job(every=300, missed="skip"))
    duly.ok("maintenance start --for 7m")
    duly.world.advance(450)
    assert duly.client.get_maintenance()["on"] is False
    assert [(run["state"], run["reason"]) for run in duly.client.list_runs("a")] == [
        ("skipped", "maintenance")
    ]


def test_why_list_and_doctor_say_that_it_is_on_and_who_started_it(duly):
    duly.client.put_job("a", job(every=60))
    by = duly.client.start_maintenance()["started_by"]
    run = duly.client.trigger_job("a")
    duly.world.advance(70)
    assert duly.client.get_run("a", run["id"])["held_by"] == "maintenance"
    assert f"{by} started it" in duly.ok("why a").out
    assert f"{by} started it" in duly.ok("why a --run", run["id"]).out
    assert f"{by} started it" in duly.ok("list").err
    checks = {each["name"]: each for each in duly.ok("doctor --json").json()["checks"]}
    assert (checks["maintenance"]["status"], checks["canary"]["status"]) == ("warning", "skipped")
    assert f"{by} started it" in checks["maintenance"]["detail"]


@pytest.mark.parametrize("fields", [{"until": "2020-01-01T00:00Z"}, {"until": "soon"}, {"note": "x" * 1001}])
def test_a_bad_field_is_named_and_nothing_stops(duly, fields):
    with pytest.raises(InvalidRequest, match=next(iter(fields))):
        duly.client.start_maintenance(**fields)
    assert duly.client.get_maintenance()["on"] is False


def skipped_for(duly, seconds, **jobs):
    for id, tags in jobs.items():
        duly.client.put_job(id, job(every=10, missed="skip", grace=10, tags=tags))
    duly.world.outage(seconds + 15)
    duly.world.advance(1)
    return f"--start {format_time(START + 10)} --end {format_time(START + seconds)}"


def test_backfill_takes_the_filters_of_list(duly):
    span = skipped_for(duly, 30, a={"team": "x"}, b={"team": "x"}, c={})
    assert "Running 6 occurrences of 2 jobs." in duly.ok(f"backfill --tag team=x {span}").out
    duly.world.advance(15)
    assert [[due for due in duly.world.delivered(id) if due <= 30] for id in "abc"] == [[10, 20, 30]] * 2 + [
        []
    ]
    assert duly.run(f"backfill a --tag team=x {span}").code == duly.run(f"backfill {span}").code == 1


def test_backfill_splits_a_long_range_and_queues_none_of_one_that_is_refused(duly):
    span = skipped_for(duly, 25_000, a={})
    duly.world.advance(60)
    duly.world.context.table.discard(duly.world.history("a")[-1].key)
    into_a_gap = f"--start {format_time(START + 10)} --end {format_time(int(duly.world.now))}"
    assert "History cannot show" in duly.run(f"backfill a {into_a_gap}").err
    assert duly.ok(f"backfill a {span} --dry-run --json").json()["count"] == 2500
    result = duly.ok(f"backfill a {span} --json").json()
    assert (result["count"], result["last_due_at"]) == (2500, format_time(START + 25_000))
    assert sum(run.count for run in duly.world.history("a") if run.origin == "backfill") == 2500
