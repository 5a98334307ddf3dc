import itertools

import pytest

from duly.core.errors import WrongState
from duly.core.model.delivery import Result
from duly.core.model.job import JobRef
from duly.core.model.spec import Retry
from duly.engine.operations import failed_runs
from duly.ports import Unavailable
from tests.support.scenes import BUSY, JOB, OK, answers, arrival_times, story
from tests.support.world import START, Crash

ONCE = Retry(max_attempts=1)


def outcomes(world):
    return [attempt.outcome for attempt in world.history()[0].attempts]


def test_backoff_doubles_to_its_cap_and_every_attempt_has_the_same_run_id(world):
    world.answer = lambda delivery: BUSY
    world.put(delay=0, retry=Retry(max_attempts=5, backoff=10, max_backoff=50))
    world.advance(600)
    waits = [later - earlier for earlier, later in itertools.pairwise(arrival_times(world))]
    assert waits == [pytest.approx(0.9 * wait, abs=0.1 * wait) for wait in (10, 20, 40, 50)]
    assert [arrival.delivery.attempt for arrival in world.arrivals] == [1, 2, 3, 4, 5]
    assert {arrival.delivery.run_id for arrival in world.arrivals} == {world.history()[0].id}
    assert story(world) == [(0, "attempts_exhausted", 1)]


def test_retry_after_is_honoured(world):
    world.answer = answers(Result("error", status=429, retry_after=120))
    world.put(delay=0)
    world.advance(200)
    first, retry = arrival_times(world)
    assert first + 120 <= retry <= first + 132


def test_a_rejection_is_not_retried(world):
    world.answer = answers(Result("error", status=404, rejected=True))
    world.put(delay=0)
    world.advance(100)
    assert (story(world), len(world.arrivals)) == ([(0, "rejected", 1)], 1)


def test_no_attempt_starts_after_max_age(world):
    world.answer = lambda delivery: BUSY
    world.put(delay=0, retry=Retry(max_age=60))
    world.put("late", delay=590, retry=Retry(max_age=60))
    world.advance(591)
    world.outage(600)
    world.advance(60)
    assert (len(arrival_times(world)), story(world)) == (3, [(0, "too_old", 1)])
    assert (len(arrival_times(world, "late")), story(world, "late")) == (1, [(590, "too_old", 1)])


@pytest.mark.parametrize(
    ("first", "ending"),
    [
        (Result("timeout"), "outcome_unknown"),
        (Crash, "outcome_unknown"),
        (Result("unreachable"), "succeeded"),
        (BUSY, "succeeded"),
    ],
)
def test_on_unknown_fail_retries_only_what_cannot_have_taken_effect(world, first, ending):
    world.answer = answers(first)
    world.put(delay=0, retry=Retry(on_unknown="fail"))
    world.advance(120)
    assert story(world) == [(0, ending, 1)]


@pytest.mark.parametrize("timeout", [30, 840])
def test_a_crashed_attempt_is_lost_counts_and_is_retried_after_its_lease(world, timeout):
    world.answer = answers(Crash)
    world.put(delay=0, timeout=timeout)
    world.advance(timeout + 60)
    assert outcomes(world) == ["lost", "succeeded"]
    assert arrival_times(world)[1] > timeout + 15
    assert (len(world.sent), world.timers()) == (4, [])


def test_a_superseded_attempt_cannot_record_its_result(world):
    def stall_past_the_lease(delivery):
        world.answer = lambda delivery: BUSY
        world.advance(100)
        return OK

    world.answer = stall_past_the_lease
    world.put(delay=0, retry=Retry(max_attempts=2))
    world.advance(200)
    assert (outcomes(world), story(world)) == (["lost", "error"], [(0, "attempts_exhausted", 1)])


def test_a_long_attempt_records_its_result_though_its_watchdog_has_moved(world):
    world.answer = lambda delivery: world.advance(500) or OK
    world.put(delay=0, timeout=600)
    world.advance(1)
    assert (outcomes(world), world.timers()) == (["succeeded"], [])


def test_commits_whose_replies_are_all_lost_still_give_one_delivery(world):
    commit = world.store.commit
    applied = set()

    def lose_first_reply(writes):
        commit(writes)
        if (identity := tuple(writes)) not in applied:
            applied.add(identity)
            raise Unavailable("no reply")

    world.store.commit = lose_first_reply
    assert world.put(at=START + 10).created
    world.advance(300)
    assert (world.delivered(), outcomes(world), world.timers()) == ([10], ["succeeded"], [])


def test_a_retry_uses_the_job_as_it_is_then(world):
    world.answer = answers(BUSY)
    world.put(at=START)
    world.advance(1)
    world.put(at=START, target={"type": "http", "url": "https://example.com/fixed"})
    world.advance(20)
    assert world.arrivals[1].delivery.target["url"] == "https://example.com/fixed"
    assert [attempt.version for attempt in world.history()[0].attempts] == [1, 2]


def test_a_run_keeps_its_first_and_latest_attempts(world):
    world.answer = lambda delivery: BUSY
    world.put(delay=0, retry=Retry(max_attempts=50, backoff=1, max_backoff=1))
    world.advance(200)
    assert [attempt.number for attempt in world.history()[0].attempts] == [1, *range(32, 51)]


def test_a_redrive_has_fresh_attempts_and_the_same_id_and_due_time(world):
    world.answer = answers(BUSY, BUSY, BUSY)
    world.put(delay=0, retry=Retry(max_attempts=2))
    world.advance(60)
    (dead,) = failed_runs.failed(world.context, "default", limit=10).items
    world.runs.redrive(JOB, dead.id)
    world.advance(60)
    assert {(arrival.delivery.run_id, arrival.delivery.due_at) for arrival in world.arrivals} == {
        (dead.id, START)
    }
    assert (outcomes(world)[-1], failed_runs.failed(world.context, "default", limit=10).items) == (
        "succeeded",
        [],
    )


@pytest.mark.parametrize("result", [OK, Result("accepted"), Result("timeout")])
def test_a_run_that_may_have_taken_effect_is_redriven_only_by_force(world, result):
    world.answer = answers(result)
    world.put(delay=0, retry=ONCE)
    world.advance(10)
    with pytest.raises(WrongState, match="force"):
        world.runs.redrive(JOB, world.history()[0].id)
    world.runs.redrive(JOB, world.history()[0].id, force=True)
    world.advance(10)
    assert world.delivered() == [0, 0]


def test_dead_letters_are_redriven_by_prefix_at_a_pace_across_pages(world):
    world.answer = lambda delivery: BUSY
    for id in [*(f"mail-{number}" for number in range(60)), "other"]:
        world.put(id, delay=0, retry=ONCE)
    world.advance(10)
    world.arrivals.clear()
    assert len(failed_runs.redrive_failed(world.context, "default", limit=100, dry_run=True).items) == 61
    assert failed_runs.failed(world.context, "default", since=START + 5, limit=100).items == []

    first = failed_runs.redrive_failed(world.context, "default", prefix="mail", limit=30)
    failed_runs.redrive_failed(world.context, "default", prefix="mail", limit=30, after=first.next)
    world.advance(30)
    assert len({arrival.delivery.job_id for arrival in world.arrivals}) == len(world.arrivals) == 60
    assert world.arrivals[-1].at == pytest.approx(START + 10 + 5.9)


def test_a_finished_job_lives_as_long_as_its_redriven_run(world):
    world.put(delay=0)
    world.advance(10)
    world.outage(20 * 86400)
    world.runs.redrive(JOB, world.history()[0].id, force=True)
    world.advance(10)
    assert world.job().expires_at >= world.history()[0].expires_at > world.now + 29 * 86400


def test_a_failed_run_tells_its_owner_why(world):
    world.answer = lambda delivery: BUSY
    world.put(delay=0, retry=ONCE, owner="billing@example.com", namespace="billing")
    world.advance(10)
    (notice,) = world.notices
    assert (notice.namespace, notice.job_id, notice.owner) == ("billing", "job", "billing@example.com")
    assert notice.summary == world.why(namespace="billing").summary
    assert world.runs.get(JobRef("billing", "job"), notice.run_id).expires_at is not None


def test_a_crash_does_not_lose_a_notice(world):
    def crash(notice):
        del world.publish
        raise Crash

    world.publish, world.answer = crash, lambda delivery: BUSY
    world.put(delay=0, retry=ONCE)
    world.advance(60)
    assert (len(world.notices), world.timers()) == (1, [])


def test_a_failing_job_sends_one_notice_per_quiet_period_and_counts_every_run(world):
    world.answer = lambda delivery: BUSY
    world.put(every=5, end=START + 1000, retry=ONCE)
    world.advance(3000)
    assert len(world.notices) == 3
    assert sum(1 + notice.others for notice in world.notices) == len(world.history()) == 200
    assert world.timers() == []
