import pytest

from duly.core.decisions.gate import AWAKE_FOR
from duly.core.errors import WrongState
from duly.core.metrics import Metric
from duly.core.model.flow import Flow, Interval
from duly.core.model.gate import Ledger
from duly.core.model.job import JobRef
from duly.core.model.namespace.settings import Namespace
from duly.core.model.spec import Retry
from duly.core.schedule.times import DAY
from duly.engine.signing import rotate_signing_key, signing_keys
from duly.engine.store.table import PAGE
from tests.support.scenes import answers, arrival_times, story
from tests.support.world import START, Crash, World


def fill(world, count, flow=None, **fields):
    if flow is not None:
        world.named.put(Flow(namespace="default", name="mail", **flow))
        fields["flow"] = "mail"
    for number in range(count):
        world.put(f"job-{number}", **{"delay": 10} | fields)


def most_within(world, seconds):
    times = [round(arrival.at, 3) for arrival in world.arrivals]
    return max(sum(start <= time < start + seconds - 0.002 for time in times) for start in times)


def test_a_flow_keeps_its_rate_loses_nothing_to_grace_and_costs_under_twice_the_writes(world):
    unlimited = World()
    fill(unlimited, 1000, missed="skip", grace=5)
    fill(world, 1000, {"rate": 10}, missed="skip", grace=5)
    for each in (world, unlimited):
        each.store.write_units.clear()
        each.advance(115)
    assert (len(world.arrivals), most_within(world, 4)) == (1000, 40)
    assert world.store.write_units.total() <= 2 * unlimited.store.write_units.total()


def test_turns_that_an_outage_has_bunched_up_do_not_break_the_rate(world):
    fill(world, 200, {"rate": 2})
    world.advance(20)
    world.outage(200)
    world.advance(200)
    assert (len(world.arrivals), most_within(world, 4)) == (200, 8)


def test_a_turn_booked_ahead_does_not_delay_work_that_is_due_sooner(world):
    fill(world, 1, {"rate": 1}, delay=55)
    world.advance(4)
    world.put(delay=5, flow="mail")
    world.advance(10)
    assert arrival_times(world) == [9]


def test_a_recurring_job_held_by_a_rate_misses_nothing(world):
    fill(world, 55, {"rate": 1}, delay=4)
    world.put(every=5, flow="mail", missed="skip", grace=5)
    world.advance(200)
    assert story(world) == [(due, "succeeded", 1) for due in range(5, 201, 5)]


def test_a_namespace_over_its_rate_does_not_delay_another(world):
    world.named.put(Namespace(name="default", rate=3))
    fill(world, 500)
    world.put("job", "other", delay=11)
    world.advance(200)
    assert arrival_times(world) == [11]
    world.arrivals = [arrival for arrival in world.arrivals if arrival.delivery.namespace == "default"]
    assert (len(world.arrivals), most_within(world, 10)) == (500, 30)


def test_a_slow_flow_does_not_use_up_its_namespaces_rate(world):
    world.named.put(Namespace(name="default", rate=50))
    fill(world, 300, {"rate": 1})
    world.advance(100)
    world.put(delay=30)
    world.advance(40)
    assert arrival_times(world) == [pytest.approx(130, abs=0.1)]


def test_a_flow_never_has_more_in_flight_than_its_concurrency_and_wakes_the_next_promptly(world):
    fill(world, 12, {"concurrency": 2}, completion="callback", timeout=DAY)
    world.advance(600)
    for finished in range(12):
        assert len(world.arrivals) == min(finished + 2, 12)
        world.callbacks.succeed(world.arrivals[finished].delivery.callback_token)
        world.advance(2)
    world.advance(AWAKE_FOR + 10)
    assert world.timers() == []


def test_a_crash_leaks_no_slot_and_frees_none_early(world):
    world.answer = answers(Crash, Crash)
    fill(world, 5, {"concurrency": 2}, retry=Retry(max_attempts=1))
    world.advance(54)
    assert len(world.arrivals) == 2
    world.advance(100)
    assert len(world.arrivals) == 5


def test_a_paused_flow_holds_its_runs_without_spinning_and_releases_them_on_resume(world):
    fill(world, 3, {"paused": True}, missed="skip")
    world.advance(3600)
    assert (world.arrivals, len(world.sent) < 3 * 25) == ([], True)
    world.named.put(Flow(namespace="default", name="mail"))
    world.advance(2)
    assert len(world.arrivals) == 3


def test_a_namespaces_retention_applies_to_its_runs(world):
    world.named.put(Namespace(name="default", retention=2 * DAY))
    world.put(delay=0)
    world.advance(2)
    assert world.history()[0].expires_at == START + 2 * DAY


def test_both_keys_sign_for_a_day_after_a_rotation(world):
    (old,) = signing_keys(world.context, "default")
    assert signing_keys(world.context, "other") != (old,)
    new = rotate_signing_key(world.context, "default")
    world.put(every=DAY, start=START + 10)
    world.advance(20)
    world.outage(DAY - 20)
    world.advance(20)
    assert [arrival.delivery.signing_keys for arrival in world.arrivals] == [(new, old), (new,)]


def test_a_cancelled_worker_gives_its_slot_back_even_after_a_redrive(world):
    fill(world, 1, {"concurrency": 1}, completion="callback", timeout=7 * DAY)
    world.advance(11)
    (run,) = world.history("job-0")
    world.runs.cancel(run.job, run.id)
    world.runs.redrive(run.job, run.id, force=True)
    world.advance(600)
    assert len(world.arrivals) == 1
    with pytest.raises(WrongState):
        world.callbacks.heartbeat(world.arrivals[0].delivery.callback_token)
    world.advance(2)
    assert len(world.arrivals) == 2


def test_a_run_that_is_stalled_at_its_fire_time_does_not_lose_its_turn(world):
    send = world.send_dispatches
    world.send_dispatches = lambda messages: send([(message, delay + 4) for message, delay in messages])
    fill(world, 1, {"rate": 1 / 3600})
    world.advance(20)
    assert arrival_times(world, "job-0") == [13]


@pytest.mark.parametrize("seconds_a_call", [0.0004, 0.3, 0.6])
@pytest.mark.parametrize("rate", [5, 1 / 250])
def test_a_slow_table_does_not_keep_a_run_from_an_idle_flow(world, seconds_a_call, rate):
    execute, get = world.executor.execute, world.store.get

    def slowly(*arguments, **options):
        world.store.get = lambda key: world.clock.sleep(seconds_a_call) or get(key)
        execute(*arguments, **options)
        world.store.get = get

    world.executor.execute = slowly
    world.named.put(Flow(namespace="default", name="mail", rate=rate))
    world.put(every=300, flow="mail")
    world.advance(1000)
    assert [at // 10 for at in arrival_times(world)] == [30, 60, 90]


@pytest.mark.parametrize("slow", [0.001, 1])
@pytest.mark.parametrize("change", ["raise the rate", "delete the flow", "lift the quota"])
@pytest.mark.parametrize("after", [40, 200])
def test_waiting_runs_follow_a_changed_limit_within_thirty_seconds_and_none_is_missed(slow, change, after):
    world, count = World(), 5 if slow < 1 else 300
    if change == "lift the quota":
        world.named.put(Namespace(name="default", rate=slow))
    fill(world, count, None if change == "lift the quota" else {"rate": slow}, missed="skip", grace=5)
    world.advance(after)
    assert len(world.arrivals) < count
    if change == "raise the rate":
        world.named.put(Flow(namespace="default", name="mail", rate=100))
    elif change == "delete the flow":
        world.named.delete(Flow, "default", "mail")
    else:
        world.named.put(Namespace(name="default"))
    world.advance(30)
    assert len(world.arrivals) == count


def test_why_names_the_limit_that_really_applies(world):
    world.named.put(Namespace(name="default", rate=0.001))
    fill(world, 2, {"rate": 0.001})
    world.advance(30)
    (waiting,) = {"job-0", "job-1"} - {world.arrivals[0].delivery.job_id}
    assert "the rate of the flow mail and of its namespace" in world.why(waiting).summary
    world.named.delete(Flow, "default", "mail")
    assert world.why(waiting).summary.endswith("waits for a turn under the rate of its namespace.")
    assert "flow" not in world.why(waiting).next_step


@pytest.mark.parametrize(("rate", "count"), [(1 / 80, 60), (1, 400)])
def test_deleted_jobs_leave_no_turns_booked(world, rate, count):
    fill(world, count, {"rate": rate})
    world.advance(100)
    for number in range(count):
        world.jobs.delete(JobRef("default", f"job-{number}"), by="tester")
    world.advance(70 if rate < 1 else 0)
    world.put(delay=0, flow="mail")
    world.advance(25)
    assert len(world.delivered()) == 1
    world.advance(300)
    assert [key for key in world.store.rows if key.partition.startswith(("waiters", "gates", "timer"))] == []


def test_a_flow_that_opens_up_wakes_all_of_its_waiters(world):
    fill(world, 200, {"paused": True}, completion="callback", timeout=DAY)
    world.advance(1000)
    world.named.put(Flow(namespace="default", name="mail", concurrency=150))
    world.advance(4)
    assert len(world.arrivals) == 150


def test_a_new_run_does_not_overtake_those_that_wait_for_a_rate(world):
    fill(world, 200, {"rate": 1})
    world.advance(100)
    world.put(delay=5, flow="mail")
    world.advance(200)
    assert (len(world.arrivals), world.arrivals[-1].delivery.job_id) == (201, "job")


def test_runs_that_a_rate_keeps_back_are_not_overdue(world):
    fill(world, 200, {"rate": 1})
    world.advance(100)
    assert set(world.telemetry.metrics[Metric.OLDEST_OVERDUE_AGE]) == {0}
    assert Metric.OVERDUE_TIMERS not in world.telemetry.metrics


def test_a_sweep_passes_over_a_burst_that_its_quota_keeps_back(world):
    world.named.put(Namespace(name="default", rate=1))
    fill(world, 3600)
    world.advance(10)
    world.store.calls.clear()
    world.advance(2)
    assert world.store.calls["query"] < 2 * 3600 / PAGE


def test_a_sweep_reads_many_namespaces_in_one_call(world):
    for number in range(100):
        world.put("job", f"team-{number}", delay=30)
    world.outage(4)
    world.store.calls.clear()
    world.advance(0)
    assert (len(world.sent), world.store.calls["get_many"]) == (100, 2)
    assert world.store.calls["get"] < 10


@pytest.mark.parametrize(("every", "second_at"), [(3600, 3610), (300, 310)])
def test_a_changed_slow_rate_counts_from_the_last_start(world, every, second_at):
    fill(world, 2, {"rate": 1 / 600})
    world.advance(60)
    world.named.put(Flow(namespace="default", name="mail", rate=1 / every))
    world.advance(4000)
    assert [arrival.at - START for arrival in world.arrivals] == [10, pytest.approx(second_at, abs=0.01)]


def test_turns_of_a_slow_rate_that_are_booked_far_ahead_hold_up_nobody(world):
    world.named.put(Namespace(name="default", rate=1 / 60))
    booked = (Interval(START - 50, START - 50 + 20 * 60),)
    world.context.table.replace(Ledger(namespace="default", rate=1 / 60, taken=booked))
    fill(world, 3)
    world.advance(200)
    assert [round(arrival.at - START) for arrival in world.arrivals] == [10, 70, 130]
