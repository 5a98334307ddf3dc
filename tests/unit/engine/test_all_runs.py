from collections import Counter
from dataclasses import replace

import pytest

from duly.core.model.delivery import Result
from duly.core.model.flow import Flow
from duly.core.model.job import JobRef
from duly.core.model.run_index import Spread
from duly.core.model.spec import Retry
from duly.core.schedule.times import DAY
from duly.core.storage.rows import ANY, Delete, Put
from duly.engine.operations.all_runs import RunSelection, runs_across_jobs
from duly.engine.operations.backfills import start_backfill
from duly.engine.operations.history.purges import Purge
from tests.bench.units import row_bytes
from tests.support.upgrades import as_upgraded, settle
from tests.support.world import START, World

ONCE = Retry(max_attempts=1)


def listed(world, limit=100, namespace="default", **selection):
    runs, after = [], None
    while True:
        page = runs_across_jobs(world.context, namespace, RunSelection(**selection), limit=limit, after=after)
        assert len(page.items) <= limit
        runs += page.items
        if (after := page.next) is None:
            return runs


def seen(world, **selection):
    return [(run.job.id, run.due_at - START, run.state) for run in listed(world, **selection)]


def fail(world, *ids):
    world.answer = lambda d: Result("error", 500) if d.job_id in ids else Result("succeeded", 200)


def of_every_kind(world):
    fail(world, "dead", "retrying")
    world.named.put(Flow(namespace="default", name="stopped", paused=True))
    world.put("good", every=10)
    world.put("dead", every=35, retry=ONCE)
    world.put("retrying", delay=11, retry=Retry(backoff=3000))
    world.put("held", delay=12, flow="stopped")
    world.put("working", delay=13, completion="callback", timeout=7 * DAY)
    world.put("paused", every=7, paused=True)
    world.put("good", namespace="other", every=10)
    world.advance(300)
    world.jobs.set_paused(JobRef("default", "paused"), False, by="tester")
    ids = ("good", "dead", "retrying", "held", "working", "paused")
    return sorted((run for id in ids for run in world.history(id)), key=lambda run: (run.last_due, run.id))[
        ::-1
    ]


@pytest.mark.parametrize("partitions", [1, 7])
def test_every_run_is_listed_once_and_newest_first_from_any_cursor(partitions):
    world = World(shards=4)
    world.named.spread_job_index("default", partitions)
    stored = of_every_kind(world)
    for limit in (1, 4, 100):
        assert listed(world, limit) == stored
    for state in ("pending", "running", "retrying", "succeeded", "failed", "skipped"):
        assert listed(world, 3, states=[state]) == [run for run in stored if run.state == state] != []


def test_a_window_includes_both_ends_and_costs_no_more_in_a_longer_history(world):
    world.put(every=5)
    world.advance(1000)
    world.store.calls.clear()
    assert [due for _, due, _ in seen(world, since=START + 100, until=START + 110)] == [110, 105, 100]
    assert world.store.calls == {"get": 1, "query_index": 5, "get_many": 1}


def test_runs_that_wait_are_found_without_a_look_at_the_runs_that_came_after(world):
    of_every_kind(world)
    world.outage(2 * 3600)
    world.store.calls.clear()
    waiting = [("working", 13, "running"), ("held", 12, "pending"), ("retrying", 11, "retrying")]
    assert seen(world, states=["waiting"]) == waiting
    assert world.store.calls["query_index"] == 2
    assert seen(world, states=["running"]) == waiting[:1]


def test_an_attempt_in_flight_is_listed_as_running(world):
    found = []
    world.answer = lambda delivery: found.extend(seen(world, states=["running"])) or Result("succeeded")
    world.put(delay=10)
    world.advance(20)
    assert (found, seen(world, states=["running"])) == ([("job", 10, "running")], [])


@pytest.mark.parametrize(
    ("since", "until", "count"),
    [(0, 99, 0), (0, 100, 1), (150, 450, 3), (210, 290, 0), (900, 2000, 1), (901, 2000, 0), (0, 2000, 9)],
)
def test_a_span_is_in_each_window_that_holds_one_of_its_occurrences(world, since, until, count):
    world.put(every=100, paused=True)
    world.outage(950)
    world.jobs.set_paused(JobRef("default", "job"), False, by="tester")
    found = listed(world, since=START + since, until=START + until)
    assert [run.count_between(START + since, START + until) for run in found] == [count] * bool(count)


def test_a_span_that_a_backfill_cuts_is_listed_in_its_parts(world):
    world.put(every=100, paused=True)
    world.outage(950)
    start_backfill(world.context, JobRef("default", "job"), START + 400, START + 500)
    assert seen(world) == [("job", 600, "skipped"), ("job", 400, "pending"), ("job", 100, "skipped")]
    world.advance(30)
    assert seen(world, since=START + 300, until=START + 500) == [
        ("job", 500, "succeeded"),
        ("job", 400, "succeeded"),
        ("job", 100, "skipped"),
    ]


def test_a_redriven_run_keeps_its_place_and_shows_its_present_state(world):
    fail(world, "job")
    world.put(delay=10, retry=ONCE)
    world.advance(100)
    assert seen(world) == seen(world, states=["failed"]) == [("job", 10, "failed")]
    fail(world)
    world.runs.redrive(JobRef("default", "job"), world.history()[0].id)
    assert seen(world, limit=1) == [("job", 10, "pending")]
    world.advance(30)
    assert seen(world, limit=1, until=START + 10) == [("job", 10, "succeeded")]
    assert seen(world, states=["failed"]) == []


def test_a_deleted_job_s_runs_stay_until_purged_and_none_looks_as_if_it_would_go_on(world):
    of_every_kind(world)
    for id in ("retrying", "dead"):
        world.jobs.delete(JobRef("default", id), by="tester")
    assert seen(world, states=["retrying"]) == []
    assert seen(world, prefix="retr") == [("retrying", 11, "cancelled")]
    world.put("dead", every=DAY)
    assert (len(seen(world, prefix="dead")), seen(world, prefix="dead", keeps_job=bool)) == (8, [])
    world.jobs.delete(JobRef("default", "dead"), by="tester")
    Purge(world.context, "default", "tester").deleted_job("dead")
    assert seen(world, prefix="dead") == []


def test_an_expired_run_is_not_listed(world):
    world.put(delay=10)
    world.advance(20)
    world.outage(30 * DAY)
    assert seen(world) == []


def test_the_migration_lists_the_runs_of_format_1_and_changes_nothing_else_about_them(world):
    stored = of_every_kind(world)
    rows = {key: row for key, row in world.store.rows.items() if key.sort.startswith(("run#", "failure#"))}
    for key, row in rows.items():
        if key.sort.startswith("failure#"):
            world.store.commit([Delete(key, ANY)])
        elif row.index.partition.startswith("runs#"):
            world.store.commit([Put(replace(row, index=None), ANY)])
    assert listed(world) == []
    as_upgraded(world)
    settle(world)
    assert listed(world) == stored
    for key, row in rows.items():
        now = world.store.rows[key]
        assert (now if key.sort.startswith("run#") else replace(now, revision=row.revision)) == row
    world.store.write_units.clear()
    as_upgraded(world)
    settle(world)
    assert world.store.write_units["job"] == 0


def test_a_burst_spreads_its_namespace_before_it_starts_and_leaves_a_quiet_one_alone():
    world = World()
    for number in range(180):
        world.put(f"job-{number}", at=START + 100)
    world.put(namespace="quiet", at=START + 100)
    # Every timer is in the first of 10 shards, which makes them a sample of 1,800 runs in one second.
    world.advance(1)
    world.deploy(shards=10)
    world.advance(110)
    partitions = Counter(run.listed_in for run in listed(world))
    assert (len(partitions), partitions.total()) == (10, 180)
    assert world.named.namespace("quiet").spread == Spread()
    assert len(listed(world, namespace="quiet")) == 1


def test_a_listed_run_with_long_names_fits_in_one_write_unit(world):
    sizes = []

    def measure(*_):
        sizes.extend(row_bytes(row) for key, row in world.store.rows.items() if key.sort.startswith("run#"))
        return Result("succeeded", 200, "ok")

    world.answer = measure
    world.put("j" * 64, namespace="n" * 32, delay=10)
    world.advance(20)
    measure()
    assert len(sizes) == 2
    assert max(sizes) < 1024
