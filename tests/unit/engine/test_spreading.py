"""A peak spreads a namespace's lists over the index, and readers stop paying for it afterwards."""

from collections import Counter

import pytest

from duly.core.model.delivery import Result
from duly.core.model.spec import Retry
from duly.core.schedule.times import DAY
from duly.engine.operations import failed_runs
from duly.engine.operations.all_runs import RunSelection, runs_across_jobs
from tests.support.world import START, World

PEAK = 120


@pytest.fixture
def world():
    """Every run of a peak has failed. Its timers were all in the first of 10 shards, so it counts tenfold."""
    world = World()
    world.answer = lambda delivery: Result("error" if delivery.job_id.startswith("peak") else "succeeded")
    for number in range(PEAK):
        world.put(f"peak-{number}", at=START + 100, retry=Retry(max_attempts=1))
    world.advance(1)
    world.deploy(shards=10)
    world.advance(110)
    world.deploy(shards=1)
    return world


def every(fetch):
    pages = [fetch(limit=25, after=None)]
    while pages[-1].next:
        pages.append(fetch(limit=25, after=pages[-1].next))
    return [run for page in pages for run in page.items]


def runs(world, **selection):
    return lambda **page: runs_across_jobs(world.context, "default", RunSelection(**selection), **page)


def queries(world, fetch):
    world.store.calls.clear()
    fetch(limit=5)
    return world.store.calls["query_index"]


def test_the_failures_of_a_peak_are_spread_and_each_is_listed_once_in_order(world):
    failed = every(lambda **page: failed_runs.failed(world.context, "default", **page))
    assert len({run.job.id for run in failed}) == len(failed) == PEAK
    assert [run.index.sort for run in failed] == sorted((run.index.sort for run in failed), reverse=True)
    partitions = Counter(run.index.partition for run in failed)
    assert len(partitions) == 8
    assert max(partitions.values()) < PEAK / 4


def test_a_page_of_runs_from_after_the_peak_costs_what_it_did_before(world):
    assert queries(world, runs(world)) == 5 * 8
    world.outage(1000)
    world.put("later", every=10)
    world.advance(100)
    assert queries(world, runs(world)) == 5
    assert len(every(runs(world))) == PEAK + 10


def test_each_list_is_narrowed_once_a_round_of_the_auditor_finds_its_partitions_empty(world):
    waiting, failed = runs(world, states=["retrying"]), runs(world, states=["failed"])
    world.auditor.audit(20)
    assert (queries(world, waiting), queries(world, failed)) == (8, 8)
    world.outage(1000)
    world.auditor.audit(20)
    assert (queries(world, waiting), queries(world, failed), len(every(failed))) == (1, 8, PEAK)
    world.outage(31 * DAY)
    world.auditor.audit(20)
    assert queries(world, failed) == 1


def test_runs_stay_listed_when_a_spread_of_jobs_is_taken_back():
    world = World()
    world.named.spread_job_index("default", 8)
    for number in range(20):
        world.put(f"job-{number}", every=600)
    world.advance(610)
    world.named.spread_job_index("default", 1)
    world.advance(1200)
    world.auditor.audit(20)
    assert len(every(runs(world))) == len(world.arrivals) >= 40
