"""What a sweep does to keep the bill down."""

import pytest

from duly.core.model.job import JobRef
from duly.core.model.messages import Tick
from duly.core.model.migration import Migration
from duly.core.model.spec import JobSpec
from duly.core.model.timer import QuickTicks
from duly.core.schedule.definition import Schedule
from duly.core.storage.rows import ANY, Put
from duly.engine.firing.sweeper import Sweeper
from tests.support.world import START, TARGET, World


def messages_of(world):
    """Each as it is sent from now on: its delay, and its dispatches."""
    seen, send = [], world.send_dispatches

    def note(messages):
        seen.extend((delay, [message, *message.others]) for message, delay in messages)
        return send(messages)

    world.send_dispatches = note
    return seen


def test_runs_share_a_message_only_with_those_of_their_second_namespace_and_priority(world):
    seen = messages_of(world)
    for n in range(7):
        world.put(f"same-{n}", at=START + 100)
    world.put("later", at=START + 101)
    world.put("high", at=START + 100, priority="high")
    world.jobs.put(
        JobRef("other", "other"), JobSpec(schedule=Schedule(at=START + 100), target=TARGET), by="a"
    )
    world.advance(110)
    kinds = sorted([each.job.id.split("-")[0] for each in shared] for _, shared in seen)
    assert kinds == [["high"], ["later"], ["other"], ["same"] * 2, ["same"] * 5]
    assert len(world.arrivals) == 10


def test_no_message_is_shared_while_an_executor_from_before_the_deploy_may_get_it(world):
    world.advance(1)
    world.store.commit([Put(Migration().to_row("upgraded"), ANY)])
    world.deploy()
    seen = messages_of(world)
    for n in range(3):
        world.put(f"job-{n}", at=START + 100)
    world.advance(110)
    assert [len(shared) for _, shared in seen] == [1, 1, 1]


def test_every_run_of_a_refused_message_is_sent_by_the_next_sweep(world):
    for n in range(3):
        world.put(f"job-{n}", at=START + 100)
    world.refuse = lambda message: not isinstance(message, Tick)
    world.advance(65)
    world.refuse = lambda message: False
    world.advance(35)
    assert len(world.arrivals) == 3


def test_a_quiet_sweep_sends_so_that_a_dispatch_is_only_just_early_whenever_it_starts():
    for part in (0, 0.3, 0.6, 0.9):
        world = World()
        world.advance(1)
        world.put(at=START + 65)
        seen, world.clock.time = messages_of(world), START + 10 + part
        Sweeper(world.context, world, aims=True).sweep(Tick(shard=0, at=START + 10))
        ((delay, (dispatch,)),) = seen
        assert round(dispatch.wake - dispatch.sent_at - delay, 2) == 0.2


def test_a_sweep_with_nothing_to_send_or_with_quick_ticks_waits_for_nothing(world):
    world.advance(1)
    sweeper = Sweeper(world.context, world, aims=True)
    sweeper.sweep(Tick(shard=0, at=START))
    world.put("near", delay=6)
    world.put("far", delay=50)
    sweeper.sweep(Tick(shard=0, at=START))
    assert (world.now, len(world.sent)) == (START + 1, 2)


def test_older_buckets_that_were_empty_are_read_once_a_minute(world):
    world.advance(600)
    read, query = [], world.store.query
    world.store.query = lambda range, *rest: read.append(range.partition) or query(range, *rest)
    world.advance(60)
    # Six sweeps read three near buckets each.
    assert sum(partition.startswith("timer#") for partition in read) == 6 * 3 + 5


@pytest.mark.parametrize(("due", "quick"), [(16, True), (50, False)])
def test_a_sweep_that_runs_out_of_time_calls_for_quick_ticks_only_if_the_rest_is_near(world, due, quick):
    world.advance(0.5)
    for n in range(200):
        world.put(f"job-{n}", at=START + due)
    try_each = world.store.try_each

    def slowly(writes):
        world.clock.sleep(0.5)
        return try_each(writes)

    world.store.try_each = slowly
    world.advance(14)
    world.store.try_each = try_each
    world.advance(due - 14)
    assert [arrival.at for arrival in world.arrivals] == [START + due] * 200
    assert (world.store.get(QuickTicks(shard=0).key) is not None) == quick
