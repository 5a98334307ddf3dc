"""Duly spares a destination that is down, and comes back fast when it is up again."""

from bisect import bisect_left
from collections import Counter
from itertools import pairwise

import pytest

from duly.core.model.delivery import Result
from duly.core.model.flow import Flow
from duly.core.model.job import JobRef
from duly.core.model.namespace.named_target import NamedTarget
from duly.core.model.spec import Retry
from duly.core.storage.rows import ANY, Put, Row
from tests.support.scenes import BUSY, OK, arrival_times
from tests.support.world import START

ELSEWHERE = {"type": "http", "url": "https://other.example.com/hook"}


def down_for(world, seconds, result=BUSY, but=()):
    def answer(delivery):
        is_spared = delivery.job_id in but or delivery.target == ELSEWHERE
        return OK if is_spared or world.now >= START + seconds else result

    world.answer = answer


def fill(world, count, **fields):
    """Due one after another, within a minute."""
    for number in range(count):
        world.put(f"job-{number}", at=START + 10 + number * 50 // count, **fields)


def runs(world, count):
    return [run for number in range(count) for run in world.history(f"job-{number}")]


def times(world, since=0, until=10**6):
    return [arrival.at - START for arrival in world.arrivals if since <= arrival.at - START < until]


def most_in_a_second(times):
    return max(bisect_left(times, time + 1) - position for position, time in enumerate(times))


def test_an_hour_of_503_costs_the_host_little_more_than_one_call_for_each_run(world):
    down_for(world, 3600)
    for number in range(100):
        world.put(f"job-{number}", every=300, start=START + 60, end=START + 3599)
    world.advance(3600 + 90)
    assert Counter(run.state for run in runs(world, 100)) == {"succeeded": 1200}
    assert len(times(world, until=3600)) / 1200 < 1.25


@pytest.mark.parametrize("outage", [600, 3 * 3600])
def test_one_offs_outlast_an_outage_and_are_delivered_in_due_order_soon_after_it(world, outage):
    down_for(world, outage)
    fill(world, 500)
    world.advance(outage + 60)
    assert Counter(run.state for run in runs(world, 500)) == {"succeeded": 500}
    after = times(world, outage)
    assert most_in_a_second(after[:10]) <= 4 < 30 < most_in_a_second(after) <= 60
    dues = [arrival.delivery.due_at for arrival in world.arrivals[-490:]]
    assert sum(later < earlier for earlier, later in pairwise(dues)) <= 1


def test_runs_that_get_the_same_retry_after_come_back_spread_out_and_none_early(world):
    down_for(world, 100, Result("error", 429, retry_after=600))
    for number in range(500):
        world.put(f"job-{number}", at=START + 10)
    world.advance(680)
    back = times(world, 100)
    assert len(back) == 500
    assert 610 <= back[0] < back[-1] <= 671
    assert most_in_a_second(back) < 25


def test_spreading_a_retry_after_never_makes_a_run_too_old(world):
    down_for(world, 100, Result("error", 429, retry_after=600))
    fill(world, 20, retry=Retry(max_age=602))
    world.advance(700)
    assert {run.state for run in runs(world, 20)} == {"succeeded"}


def test_waiters_take_turns_to_probe_every_15_seconds_and_use_up_no_attempts(world):
    down_for(world, 2000)
    fill(world, 8, retry=Retry(max_attempts=4))
    world.advance(1500)
    probes = [arrival for arrival in world.arrivals if arrival.at >= START + 300]
    assert 79 <= len(probes) <= 81
    assert set(Counter(each.delivery.job_id for each in probes).values()) <= {9, 10, 11}
    world.advance(560)
    assert {run.state for run in runs(world, 8)} == {"succeeded"}


@pytest.mark.parametrize("result", [Result("timeout"), Result("lost", 502), Result("error", 500)])
def test_work_that_may_have_been_done_is_tried_no_more_than_max_attempts(world, result):
    down_for(world, 2000, result)
    fill(world, 8, retry=Retry(max_attempts=4))
    world.advance(1000)
    assert {(run.reason, run.attempt_count) for run in runs(world, 8)} == {("attempts_exhausted", 4)}


def test_probes_that_cannot_be_sent_use_up_no_attempts(world):
    down_for(world, 1000, Result("unreachable"))
    fill(world, 8, retry=Retry(max_attempts=4))
    world.advance(1060)
    assert {run.state for run in runs(world, 8)} == {"succeeded"}


def test_work_that_must_not_be_repeated_in_doubt_ends_at_a_probe_that_leaves_doubt(world):
    down_for(world, 2000)
    fill(world, 8, retry=Retry(on_unknown="fail"))
    world.advance(200)
    down_for(world, 2000, Result("timeout"))
    world.advance(200)
    for run in runs(world, 8):
        assert (run.reason, [a.outcome for a in run.attempts].count("timeout")) == ("outcome_unknown", 1)


def test_max_age_ends_a_wait_at_the_gate_on_time(world):
    down_for(world, 2000)
    fill(world, 50, retry=Retry(max_age=200))
    world.advance(300)
    assert {run.reason for run in runs(world, 50)} == {"too_old"}
    assert max(run.ended_at - run.started_at for run in runs(world, 50)) <= 205
    assert max(run.attempts[-1].started_at - run.started_at for run in runs(world, 50)) <= 200


def test_a_first_attempt_is_never_held_and_its_success_opens_the_gate(world):
    down_for(world, 2000, but=["job"])
    fill(world, 50)
    world.put(at=START + 300)
    world.advance(299)
    assert sum(run.held_by == "destination" for run in runs(world, 50)) >= 48
    world.advance(7)
    assert arrival_times(world) == [300]
    assert len(times(world, 300)) > 4


def test_a_gate_that_has_opened_closes_again_if_the_failures_go_on(world):
    down_for(world, 2000, but=["job"])
    fill(world, 200)
    world.put(at=START + 300)
    world.advance(600)
    assert len(times(world, 300)) < 40


@pytest.mark.parametrize("others", ["none", "healthy", "at another host", "in another namespace"])
def test_a_job_that_fails_alone_follows_its_retry_policy(world, others):
    world.answer = lambda delivery: OK if others == "healthy" and delivery.job_id != "job" else BUSY
    where = {"at another host": {"target": ELSEWHERE}, "in another namespace": {"namespace": "other"}}
    fill(world, 10 * (others != "none"), **where.get(others, {}))
    world.put(every=20, start=START + 20, end=START + 100, retry=Retry(max_attempts=4))
    world.advance(175)
    assert [(run.reason, run.attempt_count) for run in world.history()] == [("attempts_exhausted", 4)] * 5


def test_broken_jobs_among_healthy_ones_close_nothing(world):
    down_for(world, 2000, but=["job"])
    world.put(every=5)
    for number in range(5):
        world.put(f"job-{number}", at=START + 11 + 7 * number, retry=Retry(max_attempts=4))
    world.advance(115)
    assert {(run.reason, run.attempt_count) for run in runs(world, 5)} == {("attempts_exhausted", 4)}


def test_healthy_runs_write_nothing_about_their_destination_even_beside_a_broken_job(world):
    down_for(world, 2000, but=["job"])
    world.put(every=10)
    world.advance(100)
    assert world.store.write_units["destination"] == 0
    world.put("broken", every=10)
    world.advance(300)
    assert world.store.write_units["destination"] == 1


def test_why_names_the_destination_that_a_run_waits_for(world):
    down_for(world, 2000)
    fill(world, 50)
    world.advance(100)
    why = world.why("job-49")
    assert (why.code, why.next_step, why.run.starts_at) == ("held", "duly failing", None)
    assert "failing at example.com (attempt 1, the target answered 503)" in why.summary


def test_a_job_that_is_given_another_host_leaves_the_gate_at_once(world):
    down_for(world, 2000)
    fill(world, 50)
    world.advance(100)
    world.put("job-49", at=START + 59, target=ELSEWHERE)
    world.advance(3)
    assert world.history("job-49")[0].state == "succeeded"


def test_waiters_follow_a_named_target_that_moves(world):
    down_for(world, 2000)
    world.named.put(
        NamedTarget(namespace="default", name="app", target=ELSEWHERE | {"url": "https://old.example"})
    )
    fill(world, 50, target={"type": "named", "name": "app"})
    world.advance(200)
    world.named.put(NamedTarget(namespace="default", name="app", target=ELSEWHERE))
    world.advance(45)
    assert {run.state for run in runs(world, 50)} == {"succeeded"}


@pytest.mark.parametrize("rate", [5, 0.5])
def test_a_flow_keeps_its_rate_as_the_gate_opens(world, rate):
    down_for(world, 600)
    world.named.put(Flow(namespace="default", name="mail", rate=rate))
    fill(world, 60, flow="mail")
    world.advance(650 + 60 / rate)
    assert {run.state for run in runs(world, 60)} == {"succeeded"}
    assert most_in_a_second(times(world)) <= rate + 1
    assert len(times(world, 300, 600)) <= 21


def test_a_damaged_record_of_a_destination_holds_nothing_up(world):
    down_for(world, 200)
    fill(world, 20)
    world.advance(150)
    (key,) = (key for key in world.store.rows if key.partition.startswith("destination#"))
    world.store.commit([Put(Row(key, "damaged", "{"), ANY)])
    world.advance(110)
    assert {run.state for run in runs(world, 20)} == {"succeeded"}


@pytest.mark.parametrize("jobs", [1, 50])
def test_redriving_a_run_that_waits_to_retry_makes_its_next_attempt_now(world, jobs):
    down_for(world, 2000, Result("timeout"))
    fill(world, jobs)
    world.advance(200)
    before = world.history(id := f"job-{jobs - 1}")[0]
    world.runs.redrive(JobRef("default", id), before.id)
    world.advance(3)
    after = world.history(id)[0]
    assert (after.attempt_count, after.redrives) == (before.attempt_count + 1, 0)
    assert after.round_started_at == before.round_started_at
