import pytest

from duly.core.model.delivery import Result
from duly.core.model.flow import Flow
from duly.core.model.namespace.calendar import Calendar
from duly.core.model.spec import Retry
from duly.core.schedule.times import DAY
from tests.support.scenes import BUSY, JOB, answers
from tests.support.world import START

HOUR = 3600


def said(world, at=None, **where):
    explanation = world.why(at=None if at is None else START + at, **where)
    return explanation.code, explanation.summary, explanation.rerun_safe


def test_an_overlap_names_the_run_in_the_way_in_the_jobs_zone(world):
    world.answer = lambda delivery: BUSY
    retry = Retry(backoff=1200, max_backoff=1800)
    world.put(cron="0 * * * *", timezone="Europe/Berlin", overlap="skip", retry=retry, namespace="billing")
    world.advance(2 * HOUR + 1)
    assert said(world, namespace="billing") == (
        "overlap",
        "Skipped at 12:00 Europe/Berlin because the 11:00 run was still going "
        "(attempt 3, the target answered 503).",
        True,
    )
    assert world.why(namespace="billing").next_step == (
        "duly backfill job --start 2027-06-01T10:00:00Z --end 2027-06-01T10:00:00Z --namespace billing"
    )


@pytest.mark.parametrize(
    ("result", "retry", "code", "words", "safe"),
    [
        (Result("succeeded"), Retry(), "succeeded", "succeeded on attempt 1", False),
        (Result("accepted"), Retry(), "succeeded", "the work's own result is unknown", False),
        (BUSY, Retry(), "retrying", "tried again at 08:00:0", False),
        (BUSY, Retry(max_attempts=1), "attempts_exhausted", "(attempt 1, the target answered 503)", True),
        (Result("unreachable"), Retry(max_age=1), "too_old", "could not be reached", True),
        (Result("error", 404, rejected=True), Retry(), "rejected", "the target rejected it", True),
        (Result("timeout"), Retry(on_unknown="fail"), "outcome_unknown", "may have taken effect", False),
    ],
)
def test_an_attempts_ending_says_whether_a_rerun_is_safe(world, result, retry, code, words, safe):
    world.answer = answers(result)
    world.put(delay=0, retry=retry)
    world.advance(1)
    explanation = world.why()
    assert (explanation.code, words in explanation.summary, explanation.rerun_safe) == (code, True, safe)
    if explanation.run.state == "failed":
        assert explanation.next_step == f"duly redrive job {explanation.run.id}" + " --force" * (not safe)


def test_an_occurrence_is_scheduled_then_dispatched_then_behind_then_missed(world):
    world.put(every=HOUR, missed="skip")
    assert said(world) == ("scheduled", "The 09:00 UTC run is scheduled and will start on time.", None)
    world.advance(HOUR - 30)
    assert said(world, HOUR)[0] == "dispatched"
    world.outage(2 * HOUR)
    assert said(world)[0] == said(world, 2 * HOUR)[0] == "behind"
    assert world.why().next_step == "duly doctor"
    world.advance(20)
    code, summary, safe = said(world, 2 * HOUR)
    assert (code, safe) == ("missed", True)
    assert summary.startswith(
        "Skipped 2 runs from 09:00 to 10:00 UTC because the job could not start until 1h59m30s later"
    )


def test_a_time_with_no_occurrence_names_the_nearest(world):
    world.put(every=HOUR)
    assert said(world, HOUR + 600) == (
        "not_due",
        "No run is due at 09:10 UTC; the nearest is at 09:00.",
        None,
    )
    assert world.why(at=START + HOUR + 600).next_step == "duly why job --at 2027-06-01T09:00:00Z"


def test_the_time_at_which_a_jittered_run_started_finds_it(world):
    world.put(every=HOUR, jitter=600)
    world.advance(HOUR + 600)
    assert world.arrivals[0].at > START + HOUR
    assert world.why(at=int(world.arrivals[0].at)).code == "succeeded"


def test_a_pause_is_explained_while_it_lasts_and_after(world):
    world.put(every=100)
    world.jobs.set_paused(JOB, True, by="on-call")
    world.advance(250)
    assert said(world) == (
        "paused",
        "The 08:03:20 UTC run did not start because on-call paused the job at 08:00.",
        True,
    )
    assert world.why().next_step == "duly resume job"
    world.jobs.set_paused(JOB, False, by="on-call")
    assert said(world, 200)[:2] == (
        "paused",
        "Skipped 2 runs from 08:01:40 to 08:03:20 UTC because the job was paused.",
    )
    assert said(world, 150)[0] == "not_due"


def test_times_outside_a_jobs_life_are_explained(world):
    assert said(world)[0] == "not_created"
    world.put(every=100)
    assert said(world, -100)[0] == "not_created"
    world.advance(150)
    world.jobs.delete(JOB, by="cleanup")
    deleted = ("deleted", "Nothing was due because cleanup deleted the job at 08:02:30 UTC.", None)
    assert said(world) == said(world, 200) == deleted
    assert [said(world, at)[0] for at in (-100, 100)] == ["not_created", "succeeded"]
    world.advance(100)
    world.put(every=100)
    assert said(world, 200) == deleted


@pytest.mark.parametrize("at", [100, None])
def test_a_run_older_than_the_history_is_expired(world, at):
    world.put(every=100, end=START + 100)
    world.advance(110)
    world.outage(30 * DAY + 10)
    assert said(world, at)[::2] == ("expired", False)


@pytest.mark.parametrize("flow", [{"paused": True}, {"rate": 0.05}, {"rate": 0.001}])
def test_a_run_that_waits_for_its_flow_is_held(world, flow):
    world.named.put(Flow(namespace="default", name="mail", **flow))
    world.put("first", delay=0, flow="mail")
    world.put(delay=1, flow="mail")
    world.advance(10)
    code, summary, _ = said(world)
    assert (code, "the flow mail" in summary, world.why().next_step) == ("held", True, "duly flow show mail")


def test_queued_running_cancelled_and_replaced_runs_are_explained(world):
    fields = {"every": 60, "completion": "callback", "timeout": DAY}
    world.put(**fields, overlap="queue")
    world.advance(181)
    assert said(world, 60)[0] == "running"
    assert said(world, 120)[:2] == ("pending", "The 08:02 UTC run waits for the 08:01 run to finish.")
    world.runs.cancel(JOB, world.history()[2].id)
    assert said(world, 180)[::2] == ("requested", True)
    world.put(**fields, overlap="replace")
    world.advance(60)
    assert said(world, 60) == (
        "replaced",
        "The 08:01 UTC run was cancelled because the 08:04 run replaced it.",
        False,
    )


def test_excluded_edited_and_deleted_occurrences_are_explained(world):
    world.named.put(Calendar(namespace="default", name="holidays", dates=("2027-06-01",)))
    world.put(every=60, exclude="holidays")
    world.advance(61)
    world.outage(60)
    world.put(every=100)
    world.outage(100)
    world.jobs.delete(JOB, by="tester")
    assert [said(world, at)[0] for at in (60, 120, 221)] == ["excluded", "edited", "deleted"]


def test_a_long_span_is_dated_and_its_next_step_is_within_a_backfills_limit(world):
    world.put(every=60, paused=True)
    world.outage(DAY)
    world.jobs.set_paused(JOB, False, by="tester")
    assert said(world)[1].startswith("Skipped 1,440 runs from 2027-06-01 08:01 to 2027-06-02 08:00 UTC")
    assert (
        world.why().next_step == "duly backfill job --start 2027-06-01T15:21:00Z --end 2027-06-02T08:00:00Z"
    )
    world.put(every=70)
    assert world.why().next_step == f"duly redrive job {world.history()[0].id}"


def test_duly_is_behind_only_when_it_is_to_blame(world):
    world.answer = answers(BUSY)
    world.put(at=START - 3 * DAY)
    assert said(world)[0] == "scheduled"
    world.advance(1)
    assert said(world)[0] == "retrying"
    world.outage(HOUR)
    assert (said(world)[0], world.why().next_step) == ("behind", "duly doctor")


def test_history_shows_no_retry_to_come_after_a_delete(world):
    world.answer = lambda delivery: BUSY
    world.put(every=5, retry=Retry(backoff=HOUR))
    world.advance(16)
    world.jobs.delete(JOB, by="tester")
    assert [run.reason for run in world.runs.history(JOB, limit=10).items] == ["deleted"] * 3
