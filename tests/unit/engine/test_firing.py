import pytest

from duly.core.errors import Invalid
from duly.core.metrics import Metric
from duly.core.model.delivery import Result
from duly.core.model.job import JobRef
from duly.core.model.messages import Dispatch, Tick
from duly.core.model.namespace.settings import Namespace
from duly.core.model.spec import Payload, Retry
from duly.core.schedule.times import DAY
from duly.engine.operations.jobs import Jobs
from duly.engine.store.transactions import transact
from tests.support.scenes import JOB, OK, answers, arrival_times, story
from tests.support.world import START, World


def test_a_one_off_arrives_once_at_its_time_and_leaves_no_timer(world):
    world.put(at=START + 90, payload=Payload('{"n":1}'))
    world.advance(600)

    (arrival,) = world.arrivals
    (run,) = world.history()
    assert (arrival.at, arrival.delivery.due_at, arrival.delivery.attempt) == (START + 90, START + 90, 1)
    assert (arrival.delivery.run_id, arrival.delivery.payload) == (run.id, Payload('{"n":1}'))
    assert (run.dispatched_at, run.started_at, run.ended_at) == (START + 30, START + 90, START + 90)
    assert (world.job().state, world.timers()) == ("done", [])


def test_a_five_second_cron_misses_no_occurrence(world):
    world.put(cron="*/5 * * * * *")
    world.advance(600)
    assert world.delivered() == arrival_times(world) == list(range(5, 601, 5))


def test_a_job_created_as_already_due_is_dispatched_by_the_api_itself(world):
    world.advance(13.5)
    world.lose = lambda message: isinstance(message, Tick)
    world.jobs = Jobs(world.context.for_api(), world)
    world.put(at=START - 3600)
    world.advance(0)
    assert (arrival_times(world), units(world)) == ([13.5], 12)


def test_one_that_the_api_cannot_queue_or_that_has_a_rate_gets_a_sweep_at_once(world):
    world.advance(13.5)
    world.jobs = Jobs(world.context.for_api(), world)
    world.refuse = lambda message: isinstance(message, Dispatch)
    world.put(delay=0)
    world.refuse = lambda message: False
    world.named.put(Namespace(name="limited", rate=5))
    world.put("other", "limited", delay=0)
    world.advance(0.5)
    assert [arrival.at - START for arrival in world.arrivals] == [14, 14]


@pytest.mark.parametrize("ahead", [3, 8, 14, 16, 21])
@pytest.mark.parametrize("phase", [0.1, 9.9])
def test_a_near_timer_starts_on_time_on_a_quiet_shard(world, ahead, phase):
    world.advance(100 + phase)
    world.answer = answers(Result("error", 503, retry_after=ahead), OK)
    world.put(delay=200, retry=Retry(backoff=0))
    world.advance(202)
    wake = world.history()[0].wake_at
    world.advance(30)
    first, retry = arrival_times(world)
    assert first + ahead <= retry == round(wake - START, 3) <= first + ahead * 1.1


def test_a_quiet_shard_is_swept_every_ten_seconds_and_slows_down_again_after_near_work(world):
    swept, sweep = [], world.sweeper.sweep
    world.sweeper.sweep = lambda tick: swept.append(tick.at - START) or sweep(tick)
    world.advance(31)
    world.put(delay=5)
    world.advance(100)
    assert swept == [0, 10, 20, 30, 31, *range(32, 91, 2), 100, 110, 120, 130]


def test_a_job_that_runs_every_second_needs_no_sweep_after_its_first(world):
    with pytest.raises(Invalid, match="at least 5s apart"):
        world.put(every=1)
    world.named.put(Namespace(name="default", min_interval=1))
    world.put(every=1)
    world.advance(1)
    world.lose = lambda message: isinstance(message, Dispatch)
    world.advance(299)
    assert arrival_times(world) == list(range(1, 301))


def test_a_timer_that_was_written_without_its_pointer_waits_for_it_and_is_then_cleared_away(world):
    world.advance(1)
    commit, held_back = world.store.commit, []
    world.store.commit = lambda writes: (
        held_back.append(writes) if writes[0].key.sort == "job" else commit(writes)
    )
    world.put("late", delay=10)
    world.put("never", delay=10)
    world.store.commit = commit
    world.advance(100)
    commit(held_back[0])
    world.advance(250)
    assert (len(world.delivered("late")), world.delivered("never"), world.timers()) == (1, [], [])


def test_a_dispatch_that_arrives_early_waits_for_the_fire_time(world):
    world.put(delay=30)
    world.advance(1)
    world.executor.execute(world.sent[0], 900)
    assert arrival_times(world) == [30]


def test_a_repeated_dispatch_delivers_nothing_more(world):
    world.put(delay=30)
    world.advance(31)
    world.executor.execute(world.sent[0], 900)
    assert world.delivered() == [30]


def test_a_dispatch_repeated_during_the_attempt_delivers_nothing_more(world):
    answer = world.answer
    world.answer = lambda delivery: world.executor.execute(world.sent[0], 900) or answer(delivery)
    world.put(delay=30)
    world.advance(300)
    assert (world.delivered(), story(world), world.timers()) == ([30], [(30, "succeeded", 1)], [])


def test_an_attempt_does_not_start_unless_its_timeout_fits_in_the_invocation(world):
    world.lose = lambda message: message in world.sent[:1]
    world.put(delay=10, timeout=600)
    world.advance(10)
    world.executor.execute(world.sent[0], 300)
    assert [(run.state, run.held_by, run.attempts) for run in world.history()] == [("pending", "room", ())]
    world.advance(60)
    assert world.delivered() == [10]


def test_jitter_moves_the_start_and_not_the_due_time(world):
    fire = world.put(cron="0 9 * * *", jitter=None).job.fire_at(START + 3600)
    world.advance(3700)
    assert 3600 < fire - START <= 3655
    assert (world.delivered(), arrival_times(world)) == ([3600], [fire - START])
    assert world.telemetry.metrics[Metric.SCHEDULE_LAG] == [0]


def test_a_schedule_stops_at_its_end(world):
    world.put(every=10, start=START + 20, end=START + 40)
    world.advance(120)
    assert (world.delivered(), world.job().state, world.timers()) == ([20, 30, 40], "done", [])


def test_a_job_made_again_under_the_same_id_has_run_ids_of_its_own(world):
    for _ in range(2):
        world.put(at=START)
        world.advance(4)
        world.jobs.delete(JOB, by="tester")
    assert len({arrival.delivery.run_id for arrival in world.arrivals}) == 2


@pytest.mark.parametrize(("shift", "fires"), [(-1800, 3600), (1800, 5400)])
def test_an_occurrence_that_new_zone_rules_have_moved_fires_once(world, shift, fires):
    world.put(cron="0 9 * * *", missed="skip")
    stored = START + 3600 + shift

    def as_the_old_rules_left_it(draft):
        draft.found_job = world.job()
        draft.update_job(next_due=stored)
        draft.arm_job()

    transact(world.context, "default", as_the_old_rules_left_it)
    world.advance(7200)
    assert world.delivered() == [3600]
    assert arrival_times(world) == [pytest.approx(fires, abs=2)]


def units(world):
    return world.store.write_units["job"] + world.store.write_units["timer"]


def test_a_one_off_costs_eleven_write_units_with_its_creation(world):
    world.jobs.put(
        JobRef("billing", "invoice-2027-06-000123"),
        World()
        .put(delay=10, payload=Payload('{"invoice":123,"kind":"reminder"}'), owner="a@example.com")
        .job.spec,
        by="arn:aws:sts::123456789012:assumed-role/billing-service-production/i-0123456789abcdef0",
    )
    world.advance(60)
    assert (len(world.arrivals), units(world)) == (1, 11)


@pytest.mark.parametrize("overlap", ["allow", "skip", "queue", "replace"])
@pytest.mark.parametrize("payload_size", [0, *range(100, 700, 50), 200_000])
def test_an_occurrence_costs_nine_write_units_whatever_its_payload(world, overlap, payload_size):
    world.put(every=120, overlap=overlap, payload=Payload("x" * payload_size, is_json=False))
    world.advance(121)
    before = units(world)
    world.advance(120)
    assert units(world) - before == 9
    assert [len(arrival.delivery.payload.text) for arrival in world.arrivals] == [payload_size] * 2


def test_history_is_kept_for_the_retention_and_a_finished_job_outlives_it(world):
    world.put(delay=10)
    world.advance(20)
    assert world.history()[0].expires_at == START + 10 + 30 * DAY < world.job().expires_at
    world.outage(30 * DAY)
    assert world.runs.history(JOB, limit=10).items == []
    world.outage(2 * DAY)
    assert world.jobs.list("default", limit=10).items == []
    assert world.put(delay=10).created


def test_a_monthly_job_keeps_more_than_a_year_of_history(world):
    world.put(cron="1 8 1 * *")
    world.advance(70)
    assert world.history()[0].expires_at - world.now > 366 * DAY
    assert world.job().expires_at is None
