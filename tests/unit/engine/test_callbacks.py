import pytest

from duly.core.decisions.why.of_run import explain_run
from duly.core.errors import BadToken, WrongState
from duly.core.model.delivery import Result
from duly.core.model.spec import Retry
from duly.core.schedule.times import DAY
from tests.support.scenes import JOB, OK, last_token, story


def start_long_job(world, **fields):
    world.put(**{"delay": 0, "completion": "callback", "timeout": DAY} | fields)
    world.advance(1)
    return last_token(world)


def test_an_accepted_run_stays_running_until_its_callback(world):
    token = start_long_job(world)
    world.advance(3600)
    assert (story(world), len(world.sent)) == ([(0, "running", 1)], 1)
    world.callbacks.succeed(token, exit_code=0, detail="done")
    (attempt,) = world.history()[0].attempts
    assert (attempt.outcome, attempt.status, attempt.exit_code, attempt.detail) == (
        "succeeded",
        200,
        0,
        "done",
    )
    assert world.timers() == []


def test_heartbeats_keep_an_attempt_alive_and_the_next_attempt_gets_the_checkpoint(world):
    token = start_long_job(world, heartbeat_timeout=20)
    for step in range(60):
        world.advance(10)
        world.callbacks.heartbeat(token, f'{{"row":{step}}}')
    silent_from = world.now
    world.advance(60)
    lost = world.history()[0].attempts[0]
    assert (lost.outcome, lost.ended_at - silent_from) == ("lost", pytest.approx(25, abs=5))
    assert world.arrivals[1].delivery.checkpoint == '{"row":59}'


def test_no_heartbeat_extends_the_timeout(world):
    token = start_long_job(world, timeout=50, heartbeat_timeout=30, retry=Retry(max_attempts=1))
    for _ in range(4):
        world.advance(10)
        world.callbacks.heartbeat(token)
    world.advance(20)
    assert [attempt.outcome for attempt in world.history()[0].attempts] == ["timeout"]


@pytest.mark.parametrize("reply", [OK, Result("timeout"), Result("error", status=500)])
def test_a_result_that_arrives_before_the_targets_reply_stands(world, reply):
    world.answer = lambda delivery: world.callbacks.succeed(delivery.callback_token) and reply
    start_long_job(world)
    world.advance(100)
    assert (story(world), len(world.arrivals), world.timers()) == ([(0, "succeeded", 1)], 1, [])


def test_a_worker_that_has_called_back_is_not_retried_for_a_lost_reply(world):
    world.answer = lambda delivery: world.callbacks.start(delivery.callback_token) and Result("timeout")
    token = start_long_job(world)
    world.advance(100)
    assert (world.callbacks.succeed(token).state, len(world.arrivals)) == ("succeeded", 1)


def test_only_the_first_worker_starts_an_attempt(world):
    token = start_long_job(world)
    world.callbacks.start(token, "host-a")
    world.callbacks.start(token, "host-a")
    for other in ("host-b", None):
        with pytest.raises(WrongState, match="already started"):
            world.callbacks.start(token, other)


@pytest.mark.parametrize(("retry", "ending"), [(True, "running"), (False, "rejected")])
def test_a_reported_failure_is_retried_unless_the_worker_says_not_to(world, retry, ending):
    world.callbacks.fail(start_long_job(world), exit_code=3, retry=retry)
    world.advance(20)
    assert story(world) == [(0, ending, 1)]


@pytest.mark.parametrize("call", ["start", "heartbeat", "succeed", "fail"])
def test_a_forged_superseded_or_cancelled_token_changes_nothing(world, call):
    def refused(token, refusal):
        rows = dict(world.store.rows)
        with pytest.raises(refusal):
            getattr(world.callbacks, call)(token)
        assert world.store.rows == rows

    first = start_long_job(world)
    world.callbacks.fail(first)
    world.advance(20)
    second = last_token(world)
    refused(first, WrongState)
    for forged in ("", "x", second[:-1], second + "A", second.replace("default", "other", 1)):
        refused(forged, BadToken)
    world.runs.cancel(JOB, world.history()[0].id)
    refused(second, WrongState)


FOR_A_WORKER = {
    "start_required": True,
    "timeout": 3600,
    "heartbeat_timeout": 600,
    "retry": Retry(max_attempts=1, on_unknown="fail"),
}


def test_a_run_that_no_worker_took_is_offered_again_and_spends_no_attempt(world):
    first = start_long_job(world, **FOR_A_WORKER)
    world.advance(1500)
    (run,) = world.history()
    assert [(each.outcome, each.lacking) for each in run.attempts] == [
        ("unreachable", "worker"),
        ("unreachable", "worker"),
        (None, None),
    ]
    assert "waits for a worker to take it" in explain_run(run, world.job(), world.now).summary
    with pytest.raises(WrongState):
        world.callbacks.start(first)
    world.callbacks.start(last_token(world))
    failed = world.callbacks.fail(last_token(world), exit_code=1)
    assert (failed.reason, failed.uncertain) == ("attempts_exhausted", False)


def test_offers_end_at_max_age_and_a_redrive_starts_them_again(world):
    start_long_job(
        world, **FOR_A_WORKER | {"timeout": 5, "heartbeat_timeout": None, "retry": Retry(1, max_age=900)}
    )
    world.advance(1000)
    (run,) = world.history()
    why = explain_run(run, world.job(), world.now)
    assert (why.code, why.rerun_safe, "no worker took it" in why.summary) == ("too_old", True, True)
    assert 900 <= run.ended_at - run.started_at < 960
    assert len(world.arrivals) < 10
    world.runs.redrive(JOB, run.id)
    world.advance(2)
    assert world.callbacks.fail(last_token(world)).reason == "attempts_exhausted"


def test_the_timeout_counts_from_when_a_worker_takes_the_run(world):
    token = start_long_job(world, **FOR_A_WORKER)
    world.advance(500)
    assert world.callbacks.start(token).lease.callback_deadline == pytest.approx(world.now + 3600, abs=1)


def test_a_run_that_is_cancelled_while_on_offer_has_not_happened(world):
    token = start_long_job(world, **FOR_A_WORKER)
    assert not world.runs.cancel(JOB, world.history()[0].id).uncertain
    with pytest.raises(WrongState):
        world.callbacks.start(token)


def test_a_run_that_a_worker_took_before_it_died_is_not_offered_again(world):
    world.callbacks.start(start_long_job(world, **FOR_A_WORKER))
    world.advance(700)
    assert (story(world), len(world.arrivals)) == ([(0, "outcome_unknown", 1)], 1)
