import pytest

from duly.core.decisions.conditions import Conditions
from duly.core.errors import Invalid, NotFound, StaleVersion, WrongState
from duly.core.model.flow import Flow
from duly.core.model.namespace.calendar import Calendar
from duly.core.model.namespace.settings import Namespace
from duly.core.model.spec import Payload
from duly.core.schedule.times import DAY, parse_time
from duly.engine.operations.history import changes
from duly.engine.operations.history.purges import Purge
from tests.support.scenes import BUSY, JOB, OK, answers, arrival_times, story
from tests.support.world import START, World

CHANGES = {
    "deleted": lambda world: world.jobs.delete(JOB, by="tester"),
    "paused": lambda world: world.jobs.set_paused(JOB, True, by="tester"),
    "edited": lambda world: world.put(cron="0 0 1 1 *"),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("schedule", [{"delay": 30}, {"every": 30}])
def test_a_change_two_seconds_before_the_due_time_holds(world, change, schedule):
    world.put(**schedule)
    world.advance(28)
    assert len(world.sent) == 1
    CHANGES[change](world)
    world.advance(300)
    assert (world.arrivals, world.history()) == ([], [])


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_that_overtakes_due_occurrences_stores_them_as_skipped(world, change):
    world.put(every=30)
    world.outage(100)
    CHANGES[change](world)
    world.advance(300)
    assert (world.arrivals, story(world)) == ([], [(30, change, 3)])


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_stops_queued_runs_that_have_not_started(world, change):
    world.answer = answers(BUSY, BUSY, BUSY)
    world.put(every=5, overlap="queue")
    world.advance(11)
    CHANGES[change](world)
    assert story(world)[1] == (10, change, 1)
    world.advance(600)
    assert set(world.delivered()) == {5}


def test_a_repeated_put_changes_nothing_and_fires_nothing(world):
    world.put(at=START + 10)
    world.advance(20)
    rows = dict(world.store.rows)
    assert not world.put(at=START + 10).changed
    assert world.store.rows == rows
    world.advance(60)
    assert world.delivered() == [10]


def test_an_edit_inside_the_jitter_window_keeps_todays_run(world):
    world.put(cron="0 9 * * *", jitter=3000)
    world.advance(3601)
    assert world.arrivals == []
    world.put(cron="0 9 * * *", jitter=3000, payload=Payload('"new"'))
    world.advance(3000)
    assert [(a.delivery.due_at - START, a.delivery.payload.text) for a in world.arrivals] == [(3600, '"new"')]


def test_shortening_the_jitter_does_not_make_todays_run_missed(world):
    world.put(cron="0 9 * * *", jitter=3000, missed="skip")
    world.advance(3700)
    assert world.arrivals == []
    world.put(cron="0 9 * * *", jitter=0, missed="skip")
    world.advance(4)
    assert world.delivered() == [3600]


@pytest.mark.parametrize("schedule", [{"every": 100}, {"delay": 100}])
def test_an_edit_that_leaves_the_schedule_alone_keeps_its_anchor(world, schedule):
    world.put(**schedule)
    world.advance(50)
    assert world.put(**schedule, priority="high").job.version == 2
    world.advance(60)
    assert arrival_times(world) == [100]


@pytest.mark.parametrize(
    ("old", "new", "warning"),
    [(2, 4, "will repeat: it was due at 02:00"), (4, 2, "is dropped"), (1, 2, None), (4, 5, None)],
)
def test_a_schedule_change_warns_when_todays_run_repeats_or_drops(old, new, warning):
    world = World(parse_time("2027-06-01T00:30", "Europe/Berlin"))
    world.put(cron=f"0 {old} * * *", timezone="Europe/Berlin")
    world.advance(2.5 * 3600)
    warnings = [
        text
        for text in world.put(cron=f"0 {new} * * *", timezone="Europe/Berlin").warnings
        if "Today" in text
    ]
    assert [warning in text for text in warnings] == ([True] if warning else [])


def test_a_resume_fires_nothing_from_the_pause_and_records_it(world):
    world.put(every=10, missed="all")
    world.advance(15)
    world.jobs.set_paused(JOB, True, by="tester")
    world.advance(100)
    assert world.put(every=10, missed="all", owner="team").job.paused
    world.jobs.set_paused(JOB, False, by="tester")
    world.advance(10)
    assert story(world) == [(10, "succeeded", 1), (20, "paused", 10), (120, "succeeded", 1)]


@pytest.mark.parametrize(("missed", "ending"), [("once", "succeeded"), ("skip", "missed")])
def test_a_one_off_that_came_due_while_paused_follows_missed(world, missed, ending):
    world.put(delay=10, missed=missed, paused=True)
    world.advance(200)
    world.jobs.set_paused(JOB, False, by="tester")
    world.advance(4)
    assert story(world) == [(10, ending, 1)]


@pytest.mark.parametrize(("edit_comes", "delivered"), [("before", [30]), ("after", [10, 30])])
def test_a_paused_one_off_that_is_made_recurring_keeps_its_time_only_if_resumed_first(
    world, edit_comes, delivered
):
    world.put(at=START + 10, paused=True)
    world.advance(20)
    if edit_comes == "after":
        world.jobs.set_paused(JOB, False, by="tester")
    world.put(every=20, start=START + 10)
    world.jobs.set_paused(JOB, False, by="tester")
    world.advance(15)
    assert world.delivered() == delivered


def test_a_one_off_moved_back_to_a_time_that_has_run_does_not_run_again(world):
    for at in (START + 10, START + 30, START + 10):
        world.put(at=at)
        world.advance(20)
    assert (world.delivered(), world.job().state) == ([10, 30], "done")


def test_a_delete_says_whether_it_beat_the_firing(world):
    world.put(delay=10)
    assert world.jobs.delete(JOB, by="tester").prevented

    verdicts = []
    world.answer = lambda delivery: verdicts.append(world.jobs.delete(JOB, by="tester")) or OK
    world.put(delay=10)
    world.advance(20)
    assert (verdicts[0].prevented, verdicts[0].run.state) == (False, "running")
    assert story(world) == [(10, "succeeded", 1)]


def test_no_retry_starts_after_a_delete_even_if_the_job_is_made_again(world):
    world.answer = lambda delivery: BUSY
    world.put(every=5)
    world.advance(11)
    world.jobs.delete(JOB, by="tester")
    world.put(delay=DAY)
    world.advance(100)
    assert (world.delivered(), story(world)) == ([5, 10], [(5, "deleted", 1), (10, "deleted", 1)])


def test_a_purge_leaves_nothing_of_a_deleted_job_and_spares_a_live_one(world):
    world.put(every=5, payload=Payload("1" * 5000))
    world.advance(1000)
    with pytest.raises(WrongState):
        Purge(world.context, "default", "tester").deleted_job("job")
    world.jobs.delete(JOB, by="tester")
    assert Purge(world.context, "default", "tester").deleted_job("job")
    assert [key for key in world.store.rows if key.partition == JOB.partition] == []
    with pytest.raises(NotFound):
        world.runs.history(JOB, limit=5)


def test_a_replaced_payload_leaves_no_row_behind(world):
    for text in ("1" * 5000, "2" * 5000, "3"):
        world.put(delay=10, payload=Payload(text))
        assert world.jobs.get(JOB).spec.payload.text == text
    # The change log's copies expire with their entries.
    assert all(row.expires_at for key, row in world.store.rows.items() if key.sort.startswith("payload"))


@pytest.mark.parametrize("limit", [1, 2, 10])
def test_the_change_log_says_who_did_what_and_outlives_the_job(world, limit):
    def log():
        page, entries = changes.of_job(world.context, JOB, limit=limit), []
        while entries.extend(page.items) or page.next:
            page = changes.of_job(world.context, JOB, limit=limit, after=page.next)
        return [(change.action, change.by, change.fields, change.note) for change in reversed(entries)]

    world.put(every=60)
    world.put(every=60, timeout=5, owner="team")
    world.jobs.set_paused(JOB, True, by="on-call", note="incident")
    expected = [
        ("created", "tester", (), None),
        ("edited", "tester", ("timeout", "owner"), None),
        ("paused", "on-call", (), "incident"),
    ]
    assert log() == expected
    world.jobs.delete(JOB, by="cleanup")
    assert log() == [*expected, ("deleted", "cleanup", (), None)]


def test_only_edits_raise_the_version_that_if_match_checks(world):
    spec = world.put(every=5).job.spec
    world.advance(20)
    world.jobs.set_paused(JOB, True, by="tester")
    assert world.jobs.put(JOB, spec, by="tester", conditions=Conditions(1)).job.version == 1
    for condition in (Conditions(2), Conditions(absent=True)):
        with pytest.raises(StaleVersion):
            world.jobs.put(JOB, spec, by="tester", conditions=condition)


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"every": 30}, "schedule.every"),
        ({"every": 60, "flow": "x"}, "flow"),
        ({"every": 60, "exclude": "x"}, "schedule.exclude"),
    ],
)
def test_a_job_that_cannot_work_is_refused_and_not_stored(world, fields, field):
    world.named.put(Namespace(name="default", min_interval=60))
    with pytest.raises(Invalid) as refusal:
        world.put(**fields)
    assert (refusal.value.field, world.job(), world.timers()) == (field, None, [])


def test_a_filtered_list_pages_through_every_match_once(world):
    for number in range(120):
        world.put(f"job-{number:03}", delay=DAY, paused=number % 3 == 0)
    world.put("other", delay=DAY, paused=True)
    found, after = [], None
    for _ in range(20):
        page = world.jobs.list("default", prefix="job-", keep=lambda job: job.paused, limit=7, after=after)
        found += [job.id for job in page.items]
        if (after := page.next) is None:
            break
    assert found == [f"job-{number:03}" for number in range(0, 120, 3)]


@pytest.mark.parametrize(
    "change",
    [
        {"end": START + 900 * DAY},
        {"end": START + 3600},
        {"end": START + 7200},
        {"start": START},
        {"exclude": "holidays"},
        {"timezone": "Africa/Abidjan"},
        {"cron": "0 9,17 * * MON-FRI"},
        {"cron": "0,1 9 * * *"},
        {"cron": None, "at": START + 3600},
    ],
)
@pytest.mark.parametrize("overlap", ["allow", "skip"])
def test_a_waiting_occurrence_runs_if_the_new_schedule_has_it_too(world, change, overlap):
    world.named.put(Calendar(namespace="default", name="holidays", dates=("2027-12-25",)))
    fields = {"cron": "0 9 * * *", "jitter": 3600, "missed": "skip", "overlap": overlap}
    world.put(**fields)
    world.advance(3700)
    assert world.arrivals == []
    assert world.put(**fields | change).job.version == 2
    world.advance(3600)
    assert (world.delivered(), story(world)) == ([3600], [(3600, "succeeded", 1)])


def test_only_the_overdue_occurrences_that_the_new_schedule_lacks_are_skipped(world):
    world.put(cron="* * * * *", missed="all")
    world.outage(250)
    world.put(cron="3-59 * * * *", missed="all")
    world.advance(20)
    assert story(world) == [(60, "edited", 2), (180, "succeeded", 1), (240, "succeeded", 1)]


@pytest.mark.parametrize(
    ("change", "delivered"),
    [({"end": START + DAY}, [60, 120, 180]), ({"cron": "*/2 * * * *"}, [120]), ({"exclude": "today"}, [])],
)
def test_held_runs_go_on_if_the_new_schedule_has_them_too(world, change, delivered):
    world.named.put(Calendar(namespace="default", name="today", dates=("2027-06-01",)))
    world.named.put(Flow(namespace="default", name="mail", paused=True))
    world.put(cron="* * * * *", flow="mail")
    world.advance(190)
    world.put(**{"cron": "* * * * *", "flow": "mail"} | change)
    world.named.put(Flow(namespace="default", name="mail"))
    world.advance(400)
    assert sorted(due for due in world.delivered() if due < 190) == delivered


def test_a_catch_up_goes_on_under_a_schedule_that_has_all_of_it(world):
    world.put(cron="* * * * *", missed="all")
    world.outage(1210)
    world.advance(8)
    assert len(world.arrivals) < 15
    world.put(cron="* 8 * * *", missed="all")
    world.advance(60)
    assert sorted(world.delivered()) == list(range(60, 1261, 60))


def test_a_later_end_fires_nothing_from_after_the_old_one(world):
    world.put(every=10, end=START + 10, missed="all")
    world.advance(55)
    world.put(every=10, end=START + 60, missed="all")
    world.advance(20)
    assert world.delivered() == [10, 60]


def test_a_one_off_that_is_moved_while_it_retries_runs_only_at_its_new_time(world):
    world.answer = answers(BUSY)
    world.put(delay=0)
    world.advance(3)
    assert world.put(at=START + 60).warnings == ()
    world.advance(100)
    assert world.delivered() == [0, 60]
    assert [run.reason for run in world.history()] == ["replaced", None]


def test_a_one_off_that_is_made_recurring_while_it_retries_says_how_to_stop_the_old_run(world):
    world.answer = answers(BUSY)
    world.put(delay=0, namespace="billing")
    world.advance(3)
    (warning,) = world.put(every=600, namespace="billing").warnings
    (run,) = world.history(namespace="billing")
    assert "is still retrying" in warning
    assert warning.endswith(f"duly cancel job {run.id} --namespace billing")
    world.advance(60)
    assert world.put(at=START + 900, namespace="billing").warnings == ()
    assert "will not run" in world.put(at=START, namespace="billing").warnings[-1]


def test_an_edit_after_a_restore_does_not_run_what_may_have_run_since_the_backup(world):
    world.put(cron="0 9 * * *")
    world.outage(3620)
    world.deploy(restored_at=world.now - 5)
    world.put(cron="0 9,17 * * *")
    world.advance(20)
    assert (world.arrivals, story(world)) == ([], [(3600, "restored", 1)])
