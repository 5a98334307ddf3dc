import itertools
import random

import pytest

from duly.core.errors import Invalid, WrongState
from duly.core.model.flow import Flow
from duly.core.model.namespace.calendar import Calendar
from duly.core.model.spec import Retry
from duly.core.schedule.times import DAY, parse_time
from duly.core.storage.rows import ANY, Delete
from duly.engine.operations.backfills import start_backfill
from tests import reference
from tests.support.scenes import BUSY, JOB, OK, answers, arrival_times, story
from tests.support.world import START, Crash, World

HOUR = 3600
SLOW_RETRY = Retry(backoff=100, max_backoff=100)


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ({"missed": "skip"}, [(1, "missed", 4)]),
        ({"missed": "once"}, [(1, "missed", 3), (4, "succeeded", 1)]),
        ({"missed": "all"}, [(hour, "succeeded", 1) for hour in (1, 2, 3, 4)]),
        (
            {"missed": "all", "catch_up_limit": 2},
            [(1, "missed", 2), (3, "succeeded", 1), (4, "succeeded", 1)],
        ),
        ({"missed": "skip", "grace": 1800}, [(1, "missed", 3), (4, "succeeded", 1)]),
    ],
)
def test_missed_decides_what_an_outage_leaves(world, policy, expected):
    world.put(every=HOUR, **policy)
    world.outage(4 * HOUR + 600)
    world.advance(60)
    assert story(world) == [(hour * HOUR, ending, count) for hour, ending, count in expected]
    assert world.delivered() == [hour * HOUR for hour, ending, _ in expected if ending == "succeeded"]
    assert [notice.reason for notice in world.notices] == ["missed"] * (expected[0][1] == "missed")


@pytest.mark.parametrize("missed", ["skip", "once", "all"])
def test_a_five_second_job_recovers_from_a_month_in_bounded_writes_and_accounts_for_all(world, missed):
    world.put(cron="*/5 * * * * *", missed=missed)
    world.outage(30 * DAY)
    world.advance(120)
    assert world.store.write_units["job"] + world.store.write_units["timer"] < 2000
    runs = world.history()
    assert [run.due_at for run in runs[1:]] == [run.last_due + 5 for run in runs[:-1]]
    assert sum(run.count for run in runs) == (30 * DAY + 120) // 5
    # On time again, though under `all` the catch-up has half an hour to go.
    assert arrival_times(world)[world.delivered().index(30 * DAY + 115)] == 30 * DAY + 115


def test_a_catch_up_is_paced_oldest_first_at_low_priority(world):
    world.put(every=HOUR, missed="all", priority="high")
    world.outage(10 * HOUR + 600)
    world.advance(60)
    assert world.delivered() == [hour * HOUR for hour in range(1, 11)]
    assert min(later - earlier for earlier, later in itertools.pairwise(arrival_times(world))) >= 1
    assert [message.priority for message in world.sent] == ["high"] + ["low"] * 10


@pytest.mark.parametrize(
    ("missed", "expected"),
    [
        ("once", [(1, "missed", 1), (2, "succeeded", 1), (3, "excluded", 1)]),
        ("all", [(1, "excluded", 1), (2, "succeeded", 1), (3, "excluded", 1)]),
    ],
)
def test_a_holiday_is_not_caught_up(world, missed, expected):
    world.named.put(Calendar(namespace="default", name="holidays", dates=("2027-06-02", "2027-06-04")))
    world.put(every=DAY, exclude="holidays", missed=missed)
    world.outage(3 * DAY + HOUR)
    world.advance(60)
    assert story(world) == [(day * DAY, ending, count) for day, ending, count in expected]


def test_a_calendar_is_read_in_the_jobs_zone(world):
    world.named.put(Calendar(namespace="default", name="holidays", dates=("2027-05-31",)))
    world.put(delay=10, exclude="holidays", timezone="Pacific/Honolulu")
    world.put("utc", delay=10, exclude="holidays")
    world.advance(20)
    assert (story(world), story(world, "utc")) == ([(10, "excluded", 1)], [(10, "succeeded", 1)])


@pytest.mark.parametrize(
    ("overlap", "endings", "delivered"),
    [
        ("allow", ["succeeded"] * 3, [30, 60, 90, 30]),
        ("skip", ["succeeded", "overlap", "overlap"], [30, 30]),
        ("queue", ["succeeded"] * 3, [30, 30, 60, 90]),
        ("replace", ["replaced", "succeeded", "succeeded"], [30, 60, 90]),
    ],
)
def test_overlap_decides_what_happens_while_a_run_is_retrying(world, overlap, endings, delivered):
    world.answer = answers(BUSY)
    world.put(every=30, end=START + 90, overlap=overlap, retry=SLOW_RETRY)
    world.advance(140)
    assert ([ending for _, ending, _ in story(world)], world.delivered()) == (endings, delivered)
    assert world.timers() == []


def test_a_queue_holds_a_hundred_runs_and_waiting_never_makes_them_missed(world):
    world.answer = answers(BUSY)
    world.put(every=5, end=START + 515, overlap="queue", missed="skip", retry=Retry(backoff=800))
    world.advance(1100)
    assert world.delivered() == [5, *range(5, 510, 5)]
    assert story(world)[-2:] == [(510, "overlap", 1), (515, "overlap", 1)]


@pytest.mark.parametrize("overlap", ["skip", "queue", "replace"])
def test_a_crash_never_leaves_a_job_blocked(world, overlap):
    world.answer = answers(Crash)
    world.put(every=20, overlap=overlap, retry=Retry(max_attempts=1))
    world.advance(120)
    assert (story(world)[-1], arrival_times(world)[-1]) == ((120, "succeeded", 1), 120)


def test_a_trigger_runs_now_once_per_key_even_while_paused(world):
    world.put(every=HOUR, paused=True)
    first = world.runs.trigger(JOB, "key")
    world.advance(10)
    assert world.runs.trigger(JOB, "key").id == first.id != world.runs.trigger(JOB).id
    world.advance(10)
    assert (world.delivered(), len(first.id) <= 64) == ([0, 10], True)
    assert {run.origin for run in world.history()} == {"trigger"}


def test_a_cancelled_run_gets_no_more_attempts_and_a_finished_one_cannot_be_cancelled(world):
    world.answer = answers(BUSY)
    world.put(every=30, end=START + 60)
    world.advance(31)
    world.runs.cancel(JOB, world.history()[0].id)
    world.advance(100)
    assert (world.delivered(), story(world)[0]) == ([30, 60], (30, "requested", 1))
    with pytest.raises(WrongState, match="succeeded"):
        world.runs.cancel(JOB, world.history()[1].id)


def test_a_cancel_in_flight_stands_and_admits_that_the_work_may_be_done(world):
    world.answer = lambda delivery: world.runs.cancel(JOB, delivery.run_id) and OK
    world.put(delay=0)
    world.advance(100)
    assert (story(world), world.why().rerun_safe) == ([(0, "requested", 1)], False)


@pytest.fixture
def after_outage(world):
    world.put(every=100, missed="skip")
    world.advance(150)
    world.outage(930)
    world.advance(10)
    assert story(world) == [(100, "succeeded", 1), (200, "missed", 9)]
    return world


def test_a_backfill_runs_part_of_a_skipped_span_and_keeps_the_rest_on_record(after_outage):
    world = after_outage
    assert start_backfill(world.context, JOB, START + 400, START + 500).count == 2
    world.advance(8)
    assert story(world)[1:] == [
        (200, "missed", 2),
        (400, "succeeded", 1),
        (500, "succeeded", 1),
        (600, "missed", 5),
    ]
    assert [run.origin for run in world.history()[1:]] == ["schedule", "backfill", "backfill", "schedule"]


@pytest.mark.parametrize("force", [False, True])
def test_a_repeated_backfill_runs_nothing_twice(after_outage, force):
    world = after_outage
    assert start_backfill(world.context, JOB, START + 100, START + 1000, dry_run=True).count == 9
    counts = []
    for first, last in [(400, 600), (100, 1000), (100, 1000), (100, 1000)]:
        counts.append(start_backfill(world.context, JOB, START + first, START + last, force=force).count)
        world.advance(3)
    world.advance(30)
    assert (counts, sorted(world.delivered())) == ([3, 6, 0, 0], list(range(100, 1101, 100)))


def test_times_that_history_cannot_vouch_for_need_force(world):
    world.put(cron="0 * * * *")
    with pytest.raises(WrongState, match="force"):
        start_backfill(world.context, JOB, START - 3 * HOUR, START - HOUR)
    assert world.history() == []
    start_backfill(world.context, JOB, START - 3 * HOUR, START - HOUR, force=True)
    world.advance(30)
    assert world.delivered() == [-3 * HOUR, -2 * HOUR, -HOUR]


def test_a_backfill_during_a_pause_is_not_recorded_again_by_the_resume(world):
    world.put(every=100, paused=True)
    world.advance(350)
    assert start_backfill(world.context, JOB, START + 200, START + DAY).count == 2
    world.advance(100)
    world.jobs.set_paused(JOB, False, by="tester")
    assert story(world) == [
        (100, "paused", 1),
        (200, "succeeded", 1),
        (300, "succeeded", 1),
        (400, "paused", 1),
    ]


def test_a_backfill_names_its_limit(world):
    world.put(cron="* * * * *")
    with pytest.raises(Invalid, match="1,000"):
        start_backfill(world.context, JOB, START - DAY, START, force=True)


@pytest.mark.parametrize("missed", ["skip", "once", "all"])
def test_a_year_in_new_york_with_outages_edits_and_pauses_accounts_for_every_occurrence_once(missed):
    chance, zone = random.Random(missed), "America/New_York"
    world = World(parse_time("2027-01-01T12:00", zone), retention=800 * DAY)
    crons = itertools.cycle(["30 2 * * *", "30 1 * * *", "0 23 * * *"])
    cron, since, expected = next(crons), world.now, []
    end = world.now + 365 * DAY

    def occurrences():
        return reference.occurrences(
            int(since) + 1, int(world.now), anchor=int(since), cron=cron, timezone=zone
        )

    def put(**fields):
        world.put(cron=cron, timezone=zone, jitter=None, missed=missed, **fields)

    put()
    while world.now < end:
        event = chance.choices(["day", "outage", "pause", "payload", "schedule"], [60, 2, 2, 2, 2])[0]
        due = world.job().next_due
        if event == "day":
            world.skip_to(max(due - 10, world.now))
        elif event == "outage":
            world.skip_to(due + chance.randrange(100, 3 * DAY))
        elif event == "pause":
            put(paused=True)
            world.skip_to(world.now + chance.randrange(5 * DAY))
            put(paused=False)
        else:
            world.skip_to(max(due + chance.randrange(-20, 20), world.now))
            if event == "schedule":
                expected += occurrences()
                cron, since = next(crons), world.now
            put(description=str(world.now))
        world.advance(80)
    world.jobs.delete(JOB, by="tester")
    expected += occurrences()

    runs = world.history()
    assert [sum(run.covers(due) for run in runs) for due in expected] == [1] * len(expected)
    assert sum(run.count for run in runs) == len(expected) > 350
    assert sorted(a.delivery.due_at for a in world.arrivals) == [
        r.due_at for r in runs if r.state == "succeeded"
    ]
    assert {run.reason for run in runs} >= {None, "paused", "edited"}
    assert not any(run.unfinished for run in runs)


def finish_after(world, seconds, duration):
    """Plays workers that each call back `seconds` after their delivery."""
    done = 0
    for _ in range(duration):
        world.advance(1)
        while done < len(world.arrivals) and world.arrivals[done].at + seconds <= world.now:
            world.callbacks.succeed(world.arrivals[done].delivery.callback_token)
            done += 1


@pytest.mark.parametrize("overlap", ["skip", "queue", "replace"])
def test_a_catch_up_keeps_clear_of_the_runs_that_are_due_meanwhile(world, overlap):
    world.put(every=100, missed="all", grace=5, overlap=overlap, completion="callback", timeout=40)
    world.outage(1010)
    finish_after(world, 30, 1430)
    assert {ending for due, ending, _ in story(world) if due <= 2400} == {"succeeded"}
    live = [(due, at) for due, at in zip(world.delivered(), arrival_times(world), strict=True) if due > 1010]
    assert live == [(due, due) for due in range(1100, 2401, 100)]


def test_a_run_that_is_due_waits_for_a_backfilled_one_and_is_not_skipped(world):
    world.put(cron="*/10 * * * * *", overlap="skip", completion="callback", timeout=60)
    start_backfill(world.context, JOB, START - 200, START - 10, force=True)
    finish_after(world, 3, 300)
    assert {ending for due, ending, _ in story(world) if due < 300} == {"succeeded"}
    assert (
        max(at - due for due, at in zip(world.delivered(), arrival_times(world), strict=True) if due > 0) <= 5
    )


def test_cancelling_any_run_of_a_backfill_stops_the_rest(world):
    world.put(cron="0 * * * *")
    start_backfill(world.context, JOB, START - 200 * HOUR, START - HOUR, force=True)
    first = world.history()[0].id
    world.advance(9)
    assert world.runs.cancel(JOB, first).count == 195
    world.advance(60)
    assert len(world.arrivals) == 5


def test_a_longer_retention_does_not_vouch_for_runs_that_have_expired(world):
    world.put(every=100, end=START + 200)
    world.advance(210)
    world.store.commit([Delete(world.history()[0].key, ANY)])
    with pytest.raises(WrongState, match="force"):
        start_backfill(world.context, JOB, START + 100, START + 100)
    assert world.why(at=START + 100).code == "expired"


def test_a_backfill_runs_held_runs_that_a_pause_has_overtaken(world):
    world.named.put(Flow(namespace="default", name="mail", paused=True))
    world.put(every=10, end=START + 300, flow="mail")
    world.advance(205)
    for paused in (True, False):
        world.jobs.set_paused(JOB, paused, by="tester")
    assert world.why(at=START + 50).code == "paused"
    assert start_backfill(world.context, JOB, START, START + 200).count == 20
    world.named.put(Flow(namespace="default", name="mail"))
    world.advance(400)
    assert sorted(world.delivered()) == list(range(10, 301, 10))
