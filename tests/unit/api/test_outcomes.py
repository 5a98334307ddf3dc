"""Whether a run is safe to run again, as the API, `why` and a redrive tell it."""

import json
from dataclasses import replace

import pytest

from duly.core.model.delivery import Result
from duly.core.model.failures import failure_outcome
from duly.core.storage.rows import Put
from tests.support.api import job
from tests.support.scenes import BUSY, answers, last_token

CONFLICT = Result("error", 409, rejected=True)
KILLED = 'the function failed: {"errorType":"Runtime.OutOfMemory"}'


def ran(api, *results, **retry):
    api.world.answer = answers(*results)
    api.put("jobs/job", job(schedule={"delay": 0}, retry=retry))
    api.world.advance(120)
    return api.get("jobs/job/why").json


def as_stored_in_format_1(api, **attempt):
    """Rewrites the one run, which has one attempt."""
    (run,) = api.world.history()
    row = api.world.store.rows[run.key]
    data = json.loads(row.data) | {"uncertain": False}
    data["attempts"] = [{k: v for k, v in data["attempts"][0].items() if k != "retry_after"} | attempt]
    api.world.store.commit([Put(replace(row, data=json.dumps(data), format=1), row.revision)])


@pytest.mark.parametrize("status", [502, 504])
def test_a_gateways_failure_is_delivered_once_and_a_redrive_needs_force(api, status):
    why = ran(api, Result(failure_outcome(status), status), on_unknown="fail")
    assert (len(api.world.arrivals), why["code"], why["rerun_safe"]) == (1, "outcome_unknown", False)
    assert (f"answered {status}" in why["summary"], why["next_step"].endswith("--force")) == (True, True)
    assert "force" in api.refused(409, None, "POST", f"jobs/job/runs/{why['run']['id']}/redrive")


@pytest.mark.parametrize(
    ("status", "detail", "safe"),
    [
        (504, None, False),
        (502, "Bad Gateway", False),
        (303, None, False),
        (None, KILLED, False),
        (500, "InternalError: oops", False),
        (500, "no such invoice", True),
        (502, "ENILimitReachedException: none left", True),
        (None, 'the function failed: {"errorType":"KeyError"}', True),
    ],
)
def test_an_error_that_the_release_stored_as_certain_is_judged_again(api, status, detail, safe):
    ran(api, BUSY, max_attempts=1)
    as_stored_in_format_1(api, status=status, detail=detail)
    assert api.get("jobs/job/why")["rerun_safe"] is safe
    assert api.post("failed-runs/redrive")["items"][0]["redriven"] is safe


@pytest.mark.parametrize(
    ("results", "code"),
    [
        ((Result("timeout"), CONFLICT, CONFLICT), "succeeded"),
        ((Result("lost"), BUSY, Result("error", 423, rejected=True)), "succeeded"),
        ((Result("timeout"), Result("error", 410, rejected=True)), "rejected"),
        ((BUSY, CONFLICT), "rejected"),
        ((CONFLICT,), "rejected"),
    ],
)
def test_a_conflict_is_retried_only_if_an_earlier_attempt_may_be_at_work(api, results, code):
    assert ran(api, *results)["code"] == code


def test_why_names_a_retry_after_that_is_beyond_max_age(api):
    why = ran(api, Result("error", 429, "slow down", retry_after=172_800))
    assert (why["code"], "Retry-After asked it to wait 2d," in why["summary"]) == ("too_old", True)
    (attempt,) = why["run"]["attempts"]
    assert (attempt["detail"], attempt["retry_after"]) == ("slow down", 172_800)

    as_stored_in_format_1(api, detail="[Retry-After: 2d] slow down")
    assert api.get("jobs/job/why").json == why


def test_a_body_that_reads_like_an_error_of_awss_is_retried_as_any_500_is(api):
    why = ran(
        api, *[Result("error", 500, "500: Internal Server Error")] * 3, on_unknown="fail", max_attempts=3
    )
    assert (len(api.world.arrivals), why["code"], why["rerun_safe"]) == (3, "attempts_exhausted", True)
    assert {each["outcome"] for each in why["run"]["attempts"]} == {"error"}


def test_a_body_cannot_make_why_blame_retry_after(api):
    why = ran(api, Result("error", 500, "[Retry-After: 9d] no"), max_age=5)
    assert (why["code"], "Retry-After" in why["summary"]) == ("too_old", False)
    assert why["run"]["attempts"][0]["detail"] == "[Retry-After: 9d] no"


def test_retry_after_is_not_blamed_for_the_jobs_own_backoff(api):
    why = ran(api, Result("error", 429, retry_after=1), max_age=5)
    assert (why["code"], "Retry-After" in why["summary"]) == ("too_old", False)


@pytest.mark.parametrize("made_again", [False, True])
def test_a_deleted_jobs_failed_run_is_marked_and_not_offered_for_redrive(api, made_again):
    run = ran(api, BUSY, max_attempts=1)["run"]
    assert run["job_deleted"] is False
    api.delete("jobs/job")
    if made_again:
        api.put("jobs/job", job())
    why = api.get("jobs/job/why", run=run["id"]).json
    assert (why["rerun_safe"], why["next_step"]) == (None, "duly changes job")
    assert "has since been deleted" in why["summary"]
    shown = [why["run"], *api.items("failed-runs"), *api.items("jobs/job/runs")]
    assert [each["job_deleted"] for each in shown] == [True] * 3


@pytest.mark.parametrize(
    ("exit_code", "code", "safe"),
    [
        (137, "outcome_unknown", False),
        (-9, "outcome_unknown", False),
        (1, "attempts_exhausted", True),
        (255, "attempts_exhausted", True),
    ],
)
def test_a_command_that_a_signal_killed_may_have_taken_effect(api, exit_code, code, safe):
    retry = {"on_unknown": "fail", "max_attempts": 1}
    api.put("jobs/job", job(schedule={"delay": 0}, completion="callback", retry=retry))
    api.world.advance(5)
    api.world.callbacks.fail(last_token(api.world), exit_code=exit_code)
    why = api.get("jobs/job/why")
    assert (why["code"], why["rerun_safe"]) == (code, safe)
