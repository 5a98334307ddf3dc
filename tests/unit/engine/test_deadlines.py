import json
from dataclasses import replace

import pytest

from duly.core.decisions.notices import deadlines
from duly.core.metrics import Metric
from duly.core.model.delivery import Result
from duly.core.model.flow import Flow
from duly.core.model.namespace.calendar import Calendar
from duly.core.model.spec import Retry
from duly.core.schedule.calendars import ALL_OPEN
from duly.core.schedule.times import format_time
from duly.core.storage.rows import ANY, Delete, Put, Row
from duly.engine.operations.failing import failing_jobs
from duly.engine.operations.history import changes
from duly.engine.operations.namespace import maintenance
from tests.support.scenes import JOB
from tests.support.world import START
from tests.unit.engine.test_notices import DOWN, OK, ONCE, heard, is_notice, jobs_fail, subscribe, told

WATCHED = {"every": 300, "jitter": 0, "succeed_within": 60}


def listed(world):
    return [
        (each.job_id, each.attempts)
        for each in failing_jobs(world.context, "default", limit=9, after=None).items
    ]


def answers(world, result):
    world.answer = lambda delivery: OK if is_notice(delivery) else result


def silent_worker(world):
    answers(world, Result("accepted", 202))
    world.put(**WATCHED, completion="callback", timeout=3600)


def long_retry_after(world):
    answers(world, Result("error", 429, retry_after=7200))
    world.put(**WATCHED)


def paused_flow(world):
    world.named.put(Flow(namespace="default", name="f", paused=True))
    world.put(**WATCHED, flow="f")


def maintenance_left_on(world):
    world.put(**WATCHED)
    maintenance.start(world.context, namespace="default", by="ann", until=None)


@pytest.mark.parametrize(
    ("cause", "explanation"),
    [
        (silent_worker, "its result will come by callback"),
        (long_retry_after, "429"),
        (lambda world: world.put(**WATCHED, paused=True), "paused"),
        (paused_flow, "the flow f"),
        (maintenance_left_on, "Maintenance is on"),
    ],
)
def test_an_occurrence_that_has_not_succeeded_is_overdue_within_ten_seconds_whatever_the_cause(
    world, cause, explanation
):
    subscribe(world)
    cause(world)
    world.advance(380)
    (notice,) = heard(world)
    assert (notice["event"], notice["run_id"]) == ("overdue", world.job().run_id(START + 300))
    assert 360 <= notice["after"] <= 370
    assert explanation in notice["summary"]
    assert world.telemetry.metrics[Metric.RUNS_OVERDUE] == [1]
    assert [job for job, _ in listed(world)] == ["job"]


def test_a_job_that_succeeds_in_time_is_never_overdue_and_leaves_no_timer(world):
    subscribe(world)
    jobs_fail(world, until=70)
    world.put(every=60, count=3, jitter=0, succeed_within=30)
    world.advance(250)
    assert (told(world), listed(world), world.timers()) == ([], [], [])


def test_a_job_that_stays_overdue_is_reported_once_then_counted_and_recovers_at_its_next_success(world):
    subscribe(world)
    world.put(every=30, jitter=0, succeed_within=50, paused=True)
    world.advance(215)
    assert told(world) == [("overdue", "job", 1)]
    world.jobs.set_paused(JOB, False, by="ann")
    world.advance(40)
    assert told(world)[1:] == [("overdue", "job", 5), ("recovered", "job", 1)]
    # What the pause skipped last misses its deadline after that, and does not make the job overdue again.
    world.advance(40)
    assert (len(told(world)), listed(world)) == (3, [])


@pytest.mark.parametrize("paused", [False, True])
def test_a_day_that_the_calendar_excludes_is_not_overdue(world, paused):
    subscribe(world)
    world.named.put(Calendar(namespace="default", name="off", dates=(format_time(START)[:10],)))
    world.put(every=30, exclude="off", succeed_within=10, paused=paused)
    world.advance(120)
    assert told(world) == []


@pytest.mark.parametrize(
    ("was", "becomes", "overdue"), [("UTC", "Pacific/Honolulu", 0), ("Pacific/Honolulu", "UTC", 1)]
)
def test_an_occurrence_keeps_its_date_when_the_job_moves_to_another_zone(world, was, becomes, overdue):
    subscribe(world)
    world.named.put(Calendar(namespace="default", name="off", dates=(format_time(START)[:10],)))
    hourly = {"cron": "1 * * * *", "exclude": "off", "succeed_within": 60, "paused": True}
    world.put(timezone=was, **hourly)
    world.advance(70)
    world.put(timezone=becomes, **hourly)
    world.advance(120)
    assert len(told(world)) == overdue


def test_an_edit_of_the_schedule_does_not_hide_an_occurrence_that_is_stuck(world):
    subscribe(world, on=("overdue",))
    long_retry_after(world)
    world.advance(320)
    world.put(cron="0 0 1 1 *", succeed_within=60)
    world.advance(60)
    assert told(world) == [("overdue", "job", 1)]


def test_the_field_can_be_added_to_a_job_and_removed_again(world):
    subscribe(world, on=("overdue",))
    world.put(every=30, jitter=0, paused=True)
    world.advance(100)
    world.put(every=30, jitter=0, succeed_within=20)
    world.advance(20)
    assert (told(world), listed(world)) == ([("overdue", "job", 1)], [("job", 0)])
    world.put(every=30, jitter=0)
    world.advance(60)
    assert (world.telemetry.metrics[Metric.RUNS_OVERDUE], listed(world), world.timers()) == ([1], [], [])


def test_a_one_off_that_is_set_in_the_past_has_as_long_as_any_other(world):
    subscribe(world, on=("overdue",))
    jobs_fail(world)
    world.put(at=START - 3600, succeed_within=30)
    world.advance(45)
    (notice,) = heard(world)
    assert 30 <= notice["after"] <= 40


def test_what_an_outage_made_overdue_is_counted(world):
    subscribe(world, on=("overdue",))
    world.put(every=60, jitter=0, succeed_within=30, missed="skip", grace=5)
    world.outage(635)
    world.advance(20)
    assert told(world) == [("overdue", "job", 10)]


def test_a_run_outlives_its_deadline_however_short_the_retention(world):
    world.put(delay=0, succeed_within=40 * 86400)
    world.advance(10)
    assert world.history()[0].expires_at > START + 40 * 86400


def test_the_auditor_replaces_a_deadlines_lost_timer(world):
    subscribe(world)
    world.put(every=30, succeed_within=10, paused=True)
    world.store.commit([Delete(key, ANY) for key in world.timers()])
    world.advance(50)
    world.auditor.audit(20)
    world.advance(45)
    assert told(world)[0][0] == "overdue"


def test_deleting_a_recurring_job_that_has_the_field_is_reported(world):
    subscribe(world)
    jobs = {"job": WATCHED, "plain": {"every": 300}, "one-off": {"delay": 300, "succeed_within": 60}}
    for id, fields in jobs.items():
        world.put(id, **fields)
        world.jobs.delete(JOB._replace(id=id), by="ann")
    world.advance(10)
    assert (told(world), world.timers()) == ([("deleted", "job", 1)], [])


@pytest.mark.parametrize(("stored", "events"), [({}, ["overdue"]), ({"on": ["failed"]}, [])])
def test_a_stored_subscription_hears_the_new_events_unless_it_chose_its_own(world, stored, events):
    new = subscribe(world)
    data = {"namespace": "default", "name": "team", "target": new.target} | stored
    world.store.commit([Put(Row(new.key, "r", json.dumps(data)), ANY)])
    world.put(every=30, succeed_within=5, paused=True)
    world.advance(45)
    assert [notice["event"] for notice in heard(world)] == events


def test_a_monitor_hears_of_every_success_at_once_and_nobody_else_does(world):
    subscribe(world)
    subscribe(world, "monitor", on=("succeeded",))
    world.put(every=20, jitter=0)
    world.advance(110)
    assert (told(world), told(world, "monitor")) == ([], [("succeeded", "job", 1)] * 5)


def test_failed_runs_in_a_row_pause_the_job_with_a_note_and_a_notice(world):
    subscribe(world, on=("paused",))
    outcomes = iter("xx.xxx" + "xxx")
    world.answer = lambda delivery: OK if is_notice(delivery) or next(outcomes) == "." else DOWN
    world.put(every=10, jitter=0, retry=ONCE, pause_after_failures=3)
    world.advance(95)
    assert (world.delivered("job")[:6], world.job().state) == ([10, 20, 30, 40, 50, 60], "paused")
    change = changes.of_job(world.context, JOB, limit=1).items[0]
    assert (change.action, change.note) == ("paused", "pause_after_failures: 3 failed runs in a row")
    assert [(each["event"], each["next_step"]) for each in heard(world)] == [("paused", "duly resume job")]

    world.jobs.set_paused(JOB, False, by="ann")
    world.advance(60)
    assert [run.state for run in world.history()].count("failed") == 8


def test_attempts_that_are_retried_do_not_pause_the_job(world):
    world.answer = lambda delivery: DOWN if delivery.attempt < 4 else OK
    world.put(every=30, retry=Retry(backoff=1), pause_after_failures=1)
    world.advance(90)
    assert world.job().state == "active"


def test_a_failing_job_is_listed_without_subscriptions_and_while_its_retry_is_in_flight(world):
    in_flight = []

    def answer(delivery):
        in_flight.append(listed(world))
        return DOWN if delivery.attempt <= 5 else OK

    world.answer = answer
    world.put(delay=5, retry=Retry(backoff=1))
    world.advance(90)
    assert in_flight == [[], *([("job", attempts)] for attempts in range(1, 6))]
    assert listed(world) == []


def test_a_job_that_can_no_longer_recover_leaves_the_list(world):
    jobs_fail(world)
    for id in ("cancelled", "deleted", "made-again", "failed"):
        world.put(id, delay=0, retry=ONCE if id == "failed" else Retry(backoff=3600))
    world.advance(10)
    assert len(listed(world)) == 4
    world.runs.cancel(JOB._replace(id="cancelled"), world.history("cancelled")[0].id)
    for id in ("deleted", "made-again"):
        world.jobs.delete(JOB._replace(id=id), by="ann")
    world.put("made-again", every=60)
    assert listed(world) == [("failed", 1)]
    world.outage(86400)
    assert listed(world) == []
    assert not [row for row in world.store.rows.values() if row.index and "failing#" in row.index.partition]


def test_an_outcome_is_stored_however_often_other_runs_of_its_job_change_the_count(world, monkeypatch):
    jobs_fail(world)
    world.put(every=5, jitter=0, retry=ONCE)
    world.advance(17)
    commit = world.store.commit

    def overtaken(writes):
        for row in [world.store.rows[w.key] for w in writes if w.key.partition.startswith("streak#")]:
            commit([Put(replace(row, revision=row.revision + "'"), ANY)])
        commit(writes)

    monkeypatch.setattr(world.store, "commit", overtaken)
    world.advance(5)
    assert [run.state for run in world.history()] == ["failed"] * 4


def sent(world):
    return [json.loads(each.delivery.payload.text) for each in world.arrivals if is_notice(each.delivery)]


def test_at_pagerduty_a_recovery_resolves_every_incident_that_the_trouble_opened(world):
    subscribe(world, format="pagerduty", routing_key="k" * 32)
    jobs_fail(world, until=330)
    for number in range(12):
        world.put(f"job{number}", every=60, jitter=0, retry=ONCE, succeed_within=20, owner="o" * 256)
    world.advance(1300)

    incidents = set()
    for event in sent(world):
        assert event["routing_key"] == "k" * 32
        if event["event_action"] == "resolve":
            incidents.discard(event["dedup_key"])
        else:
            incidents.add(event["dedup_key"])
            assert event["payload"]["severity"] == "error"
            assert 0 < len(event["payload"]["summary"]) <= 1024
            assert event["payload"]["source"]
    assert len({event["dedup_key"] for event in sent(world) if "payload" in event}) == 11
    assert incidents == set()


def test_at_pagerduty_the_incident_that_jobs_share_stays_open_until_the_last_has_recovered(world):
    subscribe(world, format="pagerduty", routing_key="k" * 32)
    broken = {f"job{number}" for number in range(14)}
    world.answer = lambda each: DOWN if each.job_id in broken and not is_notice(each) else OK
    for id in sorted(broken):
        world.put(id, every=60, jitter=0, retry=ONCE)

    def still_open():
        last = {each["dedup_key"].rpartition("/")[2]: each["event_action"] for each in sent(world)}
        return {key for key, action in last.items() if action == "trigger"}

    world.advance(700)
    own = still_open() - {"*"}
    last, kept = min(broken - own), min(own)
    broken &= {last, kept}
    world.advance(1000)
    assert still_open() == {"*", kept}
    broken.remove(last)
    world.advance(1000)
    assert still_open() == {kept}


def test_in_teams_a_users_text_is_only_in_elements_that_take_no_markup(world):
    subscribe(world, format="teams")
    jobs_fail(world)
    world.put(delay=5, retry=ONCE, owner="[a](https://b) {{DATE(2030-01-01T00:00:00Z)}}")
    world.advance(20)
    ((attachment,),) = [message["attachments"] for message in sent(world) if message["type"] == "message"]
    card = attachment["content"]
    assert (attachment["contentType"], card["type"]) == (
        "application/vnd.microsoft.card.adaptive",
        "AdaptiveCard",
    )
    assert {(block["type"], run["type"]) for block in card["body"] for run in block["inlines"]} == {
        ("RichTextBlock", "TextRun")
    }
    assert "owner [a](https://b) {\u200b{DATE(" in card["body"][0]["inlines"][0]["text"]


def test_a_healthy_run_of_a_job_that_nothing_watches_reads_no_streak(world, monkeypatch):
    world.put(every=60, jitter=0)
    read, get = [], world.store.get
    monkeypatch.setattr(world.store, "get", lambda key: read.append(key.sort) or get(key))
    world.advance(200)
    assert len(world.arrivals) == 3
    assert "job" in read
    assert "streak" not in read


@pytest.mark.parametrize("looks_meanwhile", [True, False])
def test_a_later_runs_success_ends_the_streak_of_a_job_that_nothing_watches(world, looks_meanwhile):
    world.put(every=60, jitter=0, retry=ONCE)
    answers(world, DOWN)
    world.advance(130)
    assert listed(world) == [("job", 2)]
    answers(world, OK)
    world.advance(60)
    if looks_meanwhile:
        assert listed(world) == []
    subscribe(world, on=("failing",))
    answers(world, DOWN)
    world.advance(60)
    assert listed(world) == [("job", 1)]
    assert heard(world) == []


def test_a_run_that_starts_and_succeeds_while_its_deadline_is_checked_is_not_left_overdue(world):
    world.put(**WATCHED)
    world.lose = lambda message: getattr(message, "job", None) == JOB
    commit = world.store.commit

    def overtaken(writes):
        if any('"overdue"' in write.row.data for write in writes if isinstance(write, Put)):
            world.store.commit = commit
            world.executor.execute(next(each for each in world.sent if each.job == JOB), 900)
        commit(writes)

    world.store.commit = overtaken
    world.advance(370)
    assert (world.delivered(), listed(world)) == ([300], [])


def test_a_deadline_notices_a_run_that_is_missing_between_those_that_it_reads(world):
    world.put(**WATCHED)
    world.advance(1000)
    runs = world.history()

    def has_gap(seen):
        return deadlines.look(world.job(), seen, ALL_OPEN, START, world.now).has_gap

    assert [has_gap(runs), has_gap(runs[1:]), has_gap(runs[::2]), has_gap(runs[:2])] == [
        False,
        True,
        True,
        True,
    ]
