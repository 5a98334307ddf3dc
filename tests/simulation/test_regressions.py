"""Faults that seeds have found, each cut down to a scenario that no change to the simulator can disturb."""

from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

import pytest

from duly.core.errors import WrongState
from duly.core.model.delivery import Result
from duly.core.model.flow import Flow
from duly.core.model.job import JobRef
from duly.core.model.messages import Dispatch, Tick
from duly.core.model.namespace.calendar import Calendar
from duly.core.model.namespace.maintenance import Retirement
from duly.core.model.namespace.settings import Namespace
from duly.core.model.spec import Retry
from duly.core.model.timer import Shard, Timer, bucket_of
from duly.core.storage.rows import ABSENT, ANY, Put
from duly.engine.operations import failed_runs
from duly.engine.operations.backfills import start_backfill
from duly.engine.operations.namespace import maintenance
from duly.engine.store.clock_guard import ClockOff
from duly.ports import Conflict
from tests.support.world import START, Crash, World

HOUR = 3600
JOB = JobRef("default", "job")


def after(owner, method, then, when=lambda *_: True):
    """Calls `then` once, as the first such call returns."""
    real = getattr(owner, method)

    def call(*arguments, **options):
        result = real(*arguments, **options)
        if when(*arguments):
            setattr(owner, method, real)
            then()
        return result

    setattr(owner, method, call)


class SteppedWorld(World):
    """Its wall clock can be set wrong, which the store reports only from its next read on."""

    def __init__(self, **settings):
        super().__init__(**settings)
        self.step = 0
        self.clock.now = lambda: self.clock.time + self.step
        get = self.store.get

        def dated_get(key):
            self.store.skew = self.step
            return get(key)

        self.store.get = dated_get

    def set_clock(self, step):
        self.step = step


def test_a_clock_set_ahead_during_the_wait_fires_nothing_early():
    world = SteppedWorld()
    world.put(every=60)
    world.advance(58.5)
    world.outage(1)
    after(world.clock, "sleep", lambda: world.set_clock(HOUR))
    with suppress(ClockOff):
        world.executor.execute(world.sent[0], 900)
    assert world.step == HOUR
    assert world.history() == []


def test_a_clock_set_ahead_during_a_sweep_does_not_claim_for_an_hour():
    world = SteppedWorld()
    world.put(delay=30)
    after(world.store, "query", lambda: world.set_clock(HOUR))
    with suppress(ClockOff):
        world.sweeper.sweep(Tick(shard=0, at=START))
    assert (world.context.table.get(Timer, world.job().timer).claimed_until or 0) <= START + 60


def test_a_clock_set_ahead_does_not_open_a_shard_in_the_future():
    world = SteppedWorld()
    after(world.store, "get", lambda: world.set_clock(HOUR))
    with suppress(ClockOff):
        world.ticker.run()
    shard = world.context.table.get(Shard, Shard.key_of(0))
    assert shard is None or shard.oldest_open_bucket <= bucket_of(START)


@pytest.mark.parametrize("checked_for_maintenance", [False, True])
def test_a_clock_set_back_does_not_revive_a_spent_lease(checked_for_maintenance):
    world = SteppedWorld()
    world.put(delay=10, timeout=5)
    world.lose = lambda message: isinstance(message, Dispatch)
    world.advance(10)

    def freeze():
        world.clock.sleep(60)
        world.set_clock(-HOUR)

    def wake_up():
        world.set_clock(0)

    if checked_for_maintenance:
        after(world.executor, "_maintenance_since", freeze)
    else:
        after(world.store, "commit", freeze, when=lambda writes: len(writes) > 1)
    after(world.store, "get", wake_up, when=lambda key: world.step and key != Retirement().key)
    with suppress(ClockOff):
        world.executor.execute(world.sent[0], 900)
    # Before that check, an attempt that is held up is taken back whole.
    assert world.history()[0].attempt_count == int(checked_for_maintenance)
    assert world.arrivals == []
    world.lose = lambda message: False
    world.advance(300)
    assert (len(world.arrivals), world.history()[0].state) == (1, "succeeded")


def test_a_reply_to_a_call_from_before_the_clock_was_set_does_not_vouch_for_it():
    world = SteppedWorld()
    world.set_clock(HOUR)
    for _ in range(2):
        # What another thread's reply shows when its call was under way at the step.
        world.store.skew = 0
        with pytest.raises(ClockOff):
            world.context.clock_guard.now()


def test_a_wrong_clock_does_not_tell_a_worker_to_stop():
    world = SteppedWorld()
    world.put(delay=10, completion="callback", timeout=600)
    world.advance(15)
    world.set_clock(HOUR)
    with pytest.raises(ClockOff):
        world.callbacks.heartbeat(world.arrivals[0].delivery.callback_token)


@pytest.mark.parametrize("before", [{"rate": 0.1, "paused": True}, {"rate": 50}, {}])
def test_a_turn_from_before_a_flows_rate_applied_does_not_count_for_it(before):
    world = World()
    world.named.put(Namespace(name="default", rate=100))
    world.named.put(Flow(namespace="default", name="slow", **before))
    for id in "abc":
        world.put(id, delay=30, flow="slow")
    world.advance(10)
    world.named.put(Flow(namespace="default", name="slow", rate=0.1))
    world.advance(100)
    assert len(world.arrivals) == 3
    assert all(later.at - earlier.at >= 9 for earlier, later in pairwise(world.arrivals))


@pytest.mark.parametrize("lag", [3, 20])
def test_a_queue_that_is_always_late_does_not_starve_a_flow(lag):
    world = World()
    send = world.send_dispatches
    world.send_dispatches = lambda messages: send([(message, delay + lag) for message, delay in messages])
    world.named.put(Flow(namespace="default", name="slow", rate=0.5))
    for number in range(30):
        world.put(f"job{number}", delay=30, flow="slow")
    world.advance(600)
    assert len(world.arrivals) == 30
    assert all(later.at - earlier.at >= 1 for earlier, later in pairwise(world.arrivals))


@pytest.mark.parametrize(
    "limit", [Flow(namespace="default", name="slow", rate=0.2), Namespace(name="default", rate=0.2)]
)
def test_runs_that_only_look_whether_their_way_is_clear_use_up_no_turns(limit):
    world = World()
    world.named.put(Flow(namespace="default", name="slow"))
    world.named.put(limit)
    world.put(every=10, end=START + 200, overlap="queue", flow="slow", completion="callback", timeout=3600)
    world.advance(205)
    world.put("other", delay=0, flow="slow")
    world.advance(10)
    assert len(world.delivered("other")) == 1

    world.answer = lambda delivery: world.callbacks.succeed(delivery.callback_token) and Result("accepted")
    world.answer(world.arrivals[0].delivery)
    world.advance(120)
    assert len(world.delivered()) == 20
    assert all(later.at - earlier.at >= 4 for earlier, later in pairwise(world.arrivals))


def test_a_span_is_found_behind_a_run_of_an_earlier_schedule_that_it_encloses():
    world = World()
    world.put(every=25, start=START)
    world.advance(30)
    world.put(every=10, start=START)
    start_backfill(world.context, JOB, START + 10, START + 30, force=True)
    (span,) = (run for run in world.history() if run.count == 3)
    world.runs.cancel(JOB, span.id)
    assert start_backfill(world.context, JOB, START + 30, START + 30, force=True).count == 0
    assert world.why(at=START + 30).run.id == span.id


def test_an_edit_does_not_make_the_time_that_a_rate_held_a_job_count_toward_grace():
    world = World()
    world.named.put(Flow(namespace="default", name="slow", rate=0.025))
    policy = {"missed": "skip", "grace": 10, "flow": "slow"}
    world.put("first", delay=9, **policy)
    world.put(at=START + 10, **policy)
    world.advance(30)
    world.put(at=START + 10, **policy | {"flow": None})
    world.advance(5)
    assert world.delivered() == [10]


def test_a_moments_hold_does_not_excuse_an_outage():
    world = World(START + 16 * HOUR - 25)
    world.named.put(Namespace(name="default", rate=2))
    world.named.put(Calendar(namespace="default", name="off", dates=("2027-06-02",)))
    world.put("first", delay=5)
    world.put(every=10, exclude="off")
    world.outage(HOUR)
    world.advance(60)
    assert len(world.delivered()) == 1
    assert world.job().next_due > world.now - 10


def test_an_edit_to_the_jitter_does_not_excuse_an_outage():
    world = World()
    world.put(every=600, jitter=300, missed="skip")
    world.outage(HOUR + 400)
    world.put(every=600, jitter=0, missed="skip")
    world.advance(30)
    assert world.delivered() == []


@pytest.mark.parametrize("first_to_hear", ["the executor", "a second worker"])
def test_a_cancelled_run_keeps_its_slot_until_its_own_worker_hears(first_to_hear):
    world = World()
    world.named.put(Flow(namespace="default", name="single", concurrency=1))
    world.put(delay=10, flow="single", completion="callback", timeout=600)
    world.put("next", delay=20, flow="single")

    def start_and_cancel(delivery):
        world.callbacks.start(delivery.callback_token, "first")
        world.runs.cancel(JOB, delivery.run_id)
        return Result("accepted")

    if first_to_hear == "the executor":
        world.answer = start_and_cancel
    world.advance(15)
    world.answer = lambda delivery: Result("succeeded")
    delivery = world.arrivals[0].delivery
    if first_to_hear == "a second worker":
        start_and_cancel(delivery)
        with pytest.raises(WrongState):
            world.callbacks.start(delivery.callback_token, "second")
    world.advance(60)
    assert world.delivered("next") == []

    with pytest.raises(WrongState):
        world.callbacks.heartbeat(delivery.callback_token)
    world.advance(5)
    assert world.delivered("next") == [20]


@pytest.mark.parametrize("redrive_succeeds", [True, False])
def test_a_redrive_does_not_silence_the_failures_that_wait_to_be_told(redrive_succeeds):
    world = World()
    world.answer = lambda delivery: Result("error", status=404, rejected=True)
    world.put(every=10, end=START + 40)
    world.advance(60)
    _, speaker, _, last = world.history()
    if redrive_succeeds:
        world.answer = lambda delivery: Result("succeeded")
    world.runs.redrive(JOB, speaker.id)
    world.advance(2000)
    _, notice = world.notices
    expected = (last.id, 2) if redrive_succeeds else (speaker.id, 3)
    assert (notice.run_id, notice.others) == expected
    assert notice.state == "failed"
    assert world.timers() == []


def restored_before_its_first_run(**job):
    """The old table went on to fire the job, and this one has not been swept yet."""
    world = World()
    world.put(every=60, start=START + 30, **job)
    world.outage(40)
    world.deploy(restored_at=START + 35)
    return world


def test_an_occurrence_that_a_pause_skips_just_after_a_restore_is_not_safe_to_run_again():
    world = restored_before_its_first_run()
    world.jobs.set_paused(JOB, True, by="tester")
    with pytest.raises(WrongState, match="may have taken effect"):
        world.runs.redrive(JOB, world.history()[0].id)


def test_an_occurrence_that_an_edit_keeps_just_after_a_restore_is_not_delivered():
    world = restored_before_its_first_run()
    world.put(every=5, start=START + 30)
    world.advance(20)
    assert min(world.delivered()) > 40


def test_a_redrive_of_failed_runs_leaves_one_that_has_succeeded_since_it_was_listed():
    world = World()
    world.answer = lambda delivery: (
        Result("succeeded") if delivery.redrives else Result("error", rejected=True)
    )
    world.put(at=START + 5)
    world.advance(10)

    def colleague():
        world.runs.redrive(JOB, world.history()[0].id)
        world.advance(10)

    after(failed_runs, "failed", colleague)
    (item,) = failed_runs.redrive_failed(world.context, "default", force=True, limit=10).items
    world.advance(10)
    assert (len(world.arrivals), item.refusal) == (2, "The run is no longer failed, so it was left as it is.")


def test_a_delete_that_lands_late_spares_a_flow_that_was_created_again():
    world, flow, sent = World(), Flow(namespace="default", name="a", concurrency=1), []
    world.named.put(flow)
    after(world.store, "commit", lambda: None, lambda writes: sent.append(writes) or True)
    world.named.delete(Flow, "default", "a")
    world.named.put(flow)
    with suppress(Conflict):
        world.store.commit(sent[0])
    assert world.named.get(Flow, "default", "a") == flow


def test_a_409_is_retried_when_a_run_that_once_succeeded_is_at_work_again():
    world = World()
    results = [
        Result("succeeded"),
        Result("timeout"),
        Result("error", 409, rejected=True),
        Result("succeeded"),
    ]
    world.answer = lambda delivery: results[delivery.attempt - 1]
    world.put(at=START + 5)
    world.advance(10)
    world.runs.redrive(JOB, world.history()[0].id, force=True)
    world.advance(60)
    assert world.history()[0].state == "succeeded"


def test_a_workers_own_failure_is_a_known_outcome_though_the_handover_got_504():
    world = World()

    def gateway(delivery):
        world.callbacks.start(delivery.callback_token)
        return Result("timeout", 504)

    world.answer = gateway
    world.put(at=START + 5, completion="callback", retry=Retry(on_unknown="fail"))
    world.advance(10)
    run = world.callbacks.fail(world.arrivals[0].delivery.callback_token)
    assert (run.state, run.uncertain) == ("retrying", False)


def test_a_restores_cut_off_that_is_still_ahead_records_nothing_before_it_is_due():
    world = World()
    world.put(every=10)
    world.deploy(restored_at=START + 100)
    world.advance(25)
    assert [(run.last_due - START, run.reason) for run in world.history()] == [
        (10, "restored"),
        (20, "restored"),
    ]
    world.advance(90)
    assert world.delivered() == [100, 110]


def test_a_timer_whose_write_lands_again_after_an_edit_fires_nothing_and_is_cleared_away():
    world = World()
    replaced = world.store.rows[world.put(at=START + 60).job.timer]
    world.put(at=START + 90)
    world.store.commit([Put(replaced, ABSENT)])
    world.advance(400)
    assert (world.delivered(), world.timers()) == ([90], [])


@pytest.mark.parametrize(("change", "repairs"), [({"data": "{"}, 1), ({"format": 99}, 0)])
def test_the_auditor_replaces_a_damaged_timer_before_it_is_needed_and_leaves_a_newer_one(change, repairs):
    world = World()
    timer = world.store.rows[world.put(at=START + HOUR).job.timer]
    world.store.commit([Put(replace(timer, **change), ANY)])
    world.auditor.audit(20)
    events = [event for event, _ in world.telemetry.warnings]
    assert events == ["unreadable_row", "unreadable_row", "auditor_repair"] * repairs
    world.advance(HOUR + 1)
    assert world.delivered() == [HOUR] * repairs


def test_a_worker_that_starts_before_the_handover_ends_and_then_goes_silent_is_noticed_in_time():
    world = World()

    def start_and_die(delivery):
        world.answer = lambda _: Result("succeeded")
        world.callbacks.start(delivery.callback_token)
        raise Crash

    world.answer = start_and_die
    world.put(at=START + 5, completion="callback", timeout=600, heartbeat_timeout=10)
    world.advance(20)
    attempt = world.history()[0].attempts[0]
    assert (attempt.outcome, attempt.ended_at) == ("lost", START + 15)


@pytest.mark.parametrize("hidden_for", [1, 2])
def test_a_forced_backfill_does_not_take_half_of_another_s_split_for_a_gap(hidden_for):
    world = World()
    world.put(every=10, paused=True)
    world.advance(105)
    start_backfill(world.context, JOB, START + 20, START + 30)
    tail, query, reads = world.history()[-1], world.store.query, []

    def without_the_tail(*arguments):
        page = query(*arguments)
        if any(row.key == tail.key for row in page.items) and len(reads) < hidden_for:
            reads.append(page)
            return replace(page, items=[row for row in page.items if row.key != tail.key])
        return page

    world.store.query = without_the_tail
    start_backfill(world.context, JOB, START + 90, START + 100, force=True)
    assert [(run.due_at - START, run.last_due - START, run.state) for run in world.history()] == [
        (10, 10, "skipped"),
        (20, 30, "pending"),
        (40, 80, "skipped"),
        (90, 100, "pending"),
    ]


def test_a_backfill_finds_its_skipped_run_behind_hundreds_of_triggered_ones():
    world = World()
    world.put(every=10, paused=True)
    world.advance(15)
    for _ in range(301):
        world.runs.trigger(JOB)
    world.advance(20)
    assert start_backfill(world.context, JOB, START + 30, START + 30).count == 1


def test_a_one_off_that_is_moved_back_to_its_old_time_does_not_replace_its_own_run():
    world = World()

    def moves_away_and_fails(delivery):
        world.answer = lambda delivery: Result("succeeded")
        world.put(at=START + 500, overlap="replace")
        return Result("error", 503)

    world.answer = moves_away_and_fails
    world.put(at=START + 5, overlap="replace")
    world.advance(6)
    world.put(at=START + 5, overlap="replace")
    world.advance(120)
    assert [each.delivery.attempt for each in world.arrivals] == [1, 2]


def test_a_job_that_joins_a_gate_long_after_it_has_opened_and_gone_is_woken():
    world = World()
    maintenance.start(world.context, "default", by="tester")
    world.put("early", delay=5)
    world.put(delay=100)
    world.lose = lambda message: isinstance(message, Dispatch) and message.job == JOB
    world.advance(100)
    dispatch = next(each for each in world.sent if isinstance(each, Dispatch) and each.job == JOB)
    commit = world.store.commit

    def frozen_commit(writes):
        if any(write.key.partition.startswith("waiters#") for write in writes):
            world.store.commit = commit
            maintenance.end(world.context, "default", by="tester")
            world.advance(200)
        commit(writes)

    world.store.commit = frozen_commit
    world.executor.execute(dispatch, 900)
    assert [arrival.delivery.job_id for arrival in world.arrivals] == ["early"]
    world.lose = lambda message: False
    world.advance(10)
    assert [arrival.delivery.job_id for arrival in world.arrivals] == ["early", "job"]


@pytest.mark.parametrize("as_it_is_taken_back", [False, True])
@pytest.mark.parametrize(("every", "delivered"), [(30, [60]), (7, [])])
def test_an_attempt_that_is_taken_back_after_an_edit_runs_if_the_new_schedule_has_its_time(
    every, delivered, as_it_is_taken_back
):
    world = World()
    world.put(every=60, start=START + 60, end=START + 60)
    world.lose = lambda message: isinstance(message, Dispatch)
    world.advance(60)

    def edit():
        world.put(every=every, start=START + 30, end=START + 600)

    def meanwhile():
        maintenance.start(world.context, "default", by="tester")
        if as_it_is_taken_back:
            after(world.store, "get", edit, when=lambda key: key.sort.startswith("run#"))
        else:
            edit()

    after(world.store, "commit", meanwhile, when=lambda writes: len(writes) > 1)
    world.executor.execute(world.sent[0], 900)
    world.lose = lambda message: False
    maintenance.end(world.context, "default", by="tester")
    world.advance(10)
    assert [due for due in world.delivered() if due == 60] == delivered
