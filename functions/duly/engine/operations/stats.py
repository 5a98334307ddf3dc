"""A namespace's figures for a window of due times: in all, over time, and for each job."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Final, get_args

from duly.core.errors import Invalid
from duly.core.model.choices import RunState
from duly.core.model.run import Run
from duly.engine.operations.all_runs import RunSelection, every_run
from duly.engine.store.context import Context

MAX_SECONDS: Final = 22
"""For reading. It leaves time to reply within API Gateway's 29 s."""


@dataclass
class JobTally:
    job_id: str
    runs: int = 0
    failures: int = 0
    durations: list[float] = field(default_factory=list)
    lags: list[float] = field(default_factory=list)

    def add(self, run: Run) -> None:
        self.runs += 1
        self.failures += run.state == "failed"
        # The last attempt alone, since the waits between retries say nothing of how slow a target is.
        if run.attempts and (ended_at := run.attempts[-1].ended_at):
            self.durations.append(ended_at - run.attempts[-1].started_at)
        # A backfill or a redrive is late because someone asked for it late.
        if run.started_at and run.origin != "backfill" and not run.redrives:
            self.lags.append(run.started_at - run.fire_at)


@dataclass
class Tally:
    """A run that stands for many occurrences counts once, at its last in the window."""

    since: int
    until: int
    step: int
    periods: defaultdict[int, Counter[RunState]] = field(default_factory=lambda: defaultdict(Counter))
    jobs: dict[str, JobTally] = field(default_factory=dict)
    exact_from: int | None = None
    """Set if there was too much to read. Of the runs due earlier, only the failed ones are all counted."""

    def add(self, run: Run) -> None:
        due = min(run.last_due, self.until)
        self.periods[due - (due - self.since) % self.step][run.state] += 1
        self.jobs.setdefault(run.job.id, JobTally(run.job.id)).add(run)


def count_runs(context: Context, namespace: str, selection: RunSelection, step: int, most: int) -> Tally:
    """Every failed run, and the newest `most` of the others, or with 0 as many as there is time for."""
    assert selection.since is not None
    assert selection.until is not None
    tally, deadline = Tally(selection.since, selection.until, step), context.clock.monotonic() + MAX_SECONDS
    failed = set[str]()
    for runs, reached in every_run(context, namespace, replace(selection, states=["failed"])):
        for run in runs:
            tally.add(run)
            failed.add(run.id)
        if reached is not None and context.clock.monotonic() > deadline:
            raise Invalid("the window has too many failed runs to count in time; shorten it", "since")

    others, counted = [state for state in get_args(RunState) if state != "failed"], 0
    for runs, reached in every_run(context, namespace, replace(selection, states=others)):
        # A run that was redriven a moment ago has been counted as failed.
        for run in (run for run in runs if run.id not in failed):
            if most and counted == most:
                return replace(tally, exact_from=min(run.last_due, tally.until) + 1)
            tally.add(run)
            counted += 1
        if reached is not None and context.clock.monotonic() > deadline:
            return replace(tally, exact_from=min(reached, tally.until) + 1)
    return tally


def median_and_p95(seconds: Sequence[float]) -> tuple[float | None, float | None]:
    """The p95 is the least value that 95% are at or below."""
    if not seconds:
        return None, None
    p95 = sorted(seconds)[math.ceil(len(seconds) * 95 / 100) - 1]
    return round(statistics.median(seconds), 3), round(p95, 3)
