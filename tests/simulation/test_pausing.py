"""Seeds whose jobs are paused for their failures, and the guards without which the judge fails them."""

from dataclasses import replace

import pytest

from duly.core.decisions.notices import streaks
from tests.simulation.test_seeds import run_clean
from tests.simulation.weather import AWS_FAULTS, TARGET_FAULTS

FAILING = {name: top / 2 for name, top in TARGET_FAULTS.items()} | {"target_error": 0.5, "pausing": 1}


@pytest.mark.parametrize("share", [0, 0.25])
def test_the_promises_hold_for_jobs_that_pause_themselves(share):
    faults = FAILING | {name: top * share for name, top in AWS_FAULTS.items() if share}
    assert run_clean(range(3), faults)["pauses for failures"] > 0


def test_failed_runs_must_be_counted(monkeypatch, fails):
    monkeypatch.setattr(streaks, "note_failed_run", lambda draft, run, streak, covering: streak)
    assert fails("failed_runs_in_a_row_pause_the_job", **FAILING)


def test_a_success_must_start_the_count_afresh(wrap, fails):
    @wrap(streaks, "afresh")
    def counts_on(afresh, streak, job_uid):
        return replace(afresh(streak, job_uid), failed_runs=streak.failed_runs)

    assert fails("failed_runs_in_a_row_pause_the_job", **FAILING)
