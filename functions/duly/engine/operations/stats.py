"""A namespace's figures for a window of due times: in all, over time, and for each job."""

import itertools
import json
import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Final, NamedTuple, get_args

from duly.core.errors import Invalid
from duly.core.model.choices import RunState
from duly.core.model.job import Job, JobRef
from duly.core.model.run import Run
from duly.core.model.run_index import time_of
from duly.core.storage import formats
from duly.core.storage.frozen import replace
from duly.core.storage.rows import Key, Row
from duly.engine.operations.all_runs import RunSelection, rounds_of, run_key, wanted_runs
from duly.engine.operations.listing import live_records
from duly.engine.store import bulk_reads
from duly.engine.store.context import Context
from duly.engine.store.unreadable import readable

MAX_SECONDS: Final = 22
"""For reading. It leaves time to reply within API Gateway's 29 s."""
ROUND: Final = 20_000
"""Runs whose rows are read side by side."""
INDEX_PAGE: Final = 5_000
"""About the 1 MB that a query returns."""
_PLAIN_STATES: Final = ("running", "succeeded", "failed", "skipped", "cancelled")


class Figures(NamedTuple):
    key: Key
    state: RunState
    last_due: int
    duration: float | None
    lag: float | None

    @classmethod
    def of(cls, key: Key, run: dict[str, Any]) -> "Figures":
        """From stored JSON, whose fields here mean the same in every format. A `Run` costs far more."""
        # The last attempt alone, since the waits between retries say nothing of how slow a target is.
        last = run["attempts"][-1] if run.get("attempts") else {}
        duration = last["ended_at"] - last["started_at"] if last.get("ended_at") else None
        # A backfill or a redrive is late because someone asked for it late.
        has_lag = run.get("started_at") and run.get("origin") != "backfill" and not run.get("redrives")
        lag = run["started_at"] - run["fire_at"] if has_lag else None
        last_due = int(run.get("last_due_at") or run["due_at"])
        return cls(key, run.get("state", "pending"), last_due, duration, lag)


@dataclass
class JobTally:
    job_id: str
    runs: int = 0
    failures: int = 0
    durations: list[float] = field(default_factory=list)
    lags: list[float] = field(default_factory=list)

    def add(self, run: Figures) -> None:
        self.runs += 1
        self.failures += run.state == "failed"
        if run.duration is not None:
            self.durations.append(run.duration)
        if run.lag is not None:
            self.lags.append(run.lag)


@dataclass
class Tally:
    """A run that stands for many occurrences counts once, at its last in the window."""

    since: int
    until: int
    step: int
    periods: defaultdict[int, Counter[RunState]] = field(default_factory=lambda: defaultdict(Counter))
    jobs: dict[str, JobTally] = field(default_factory=dict)
    counted: set[Key] = field(default_factory=set)
    """A run that changes state meanwhile can be met in two lists."""
    exact_from: int | None = None
    """Set if there was too much to read. Of the runs due earlier, only the failed ones are all counted."""

    def add(self, run: Figures) -> None:
        due, job_id = min(run.last_due, self.until), run.key.partition.rpartition("#")[2]
        self.counted.add(run.key)
        self.periods[due - (due - self.since) % self.step][run.state] += 1
        (self.jobs.get(job_id) or self.jobs.setdefault(job_id, JobTally(job_id))).add(run)


def count_runs(context: Context, namespace: str, selection: RunSelection, step: int, most: int) -> Tally:
    """Every failed run, and the newest `most` of the others, or with 0 as many as there is time for."""
    assert selection.since is not None
    assert selection.until is not None
    tally, deadline = Tally(selection.since, selection.until, step), context.clock.monotonic() + MAX_SECONDS
    for runs, reached in _rounds(context, namespace, replace(selection, states=["failed"]), ROUND):
        for run in runs:
            if run.state == "failed" and run.key not in tally.counted:
                tally.add(run)
        if reached is not None and context.clock.monotonic() > deadline:
            raise Invalid("the window has too many failed runs to count in time; shorten it", "since")

    others = replace(selection, states=[state for state in get_args(RunState) if state != "failed"])
    full = len(tally.counted) + most if most else math.inf
    for runs, reached in _rounds(context, namespace, others, min(ROUND, most + 1) if most else ROUND):
        for run in (run for run in runs if run.key not in tally.counted):
            if len(tally.counted) == full:
                return replace(tally, exact_from=min(run.last_due, tally.until) + 1)
            tally.add(run)
        if reached is not None and context.clock.monotonic() > deadline:
            return replace(tally, exact_from=min(reached, tally.until) + 1)
    return tally


def _rounds(
    context: Context, namespace: str, selection: RunSelection, size: int
) -> Iterator[tuple[list[Figures], int | None]]:
    """Newest first. Each round comes with the due time that it has reached, or None for the last."""
    pages = rounds_of(context, namespace, selection, min(size, INDEX_PAGE))
    listed = itertools.chain.from_iterable(entries for entries, _ in pages)
    entries = list(itertools.islice(listed, size))
    while entries:
        keys = list(dict.fromkeys(run_key(entry) for entry in entries if selection.may_want(entry)))
        # The index is read a page after another, so its next round is fetched beside this one's rows.
        reads: list[Callable[[], list[Any]]] = [lambda: list(itertools.islice(listed, size))]
        reads += [partial(_figures, context, selection, part) for part in bulk_reads.parts_of(keys)]
        following, *parts = context.parallel.map(lambda read: read(), reads)
        found = {run.key: run for part in parts for run in part}
        yield [found[key] for key in keys if key in found], time_of(entries[-1].sort) if following else None
        entries = following


def _figures(context: Context, selection: RunSelection, keys: Sequence[Key]) -> list[Figures]:
    """A `Run` is built only for a span, a run that waits and may have been overtaken, or a row in doubt."""
    now, plain, others = context.clock.now(), list[tuple[Figures, str]](), dict[Key, Row]()
    for row in bulk_reads.rows_of(context.table, keys):
        if row.expires_at is not None and row.expires_at <= now:
            continue
        with suppress(ValueError, TypeError, LookupError, AttributeError):
            run = Figures.of(row.key, data := json.loads(row.data))
            if run.state in _PLAIN_STATES and "last_due_at" not in data and row.format <= formats.FORMAT:
                plain.append((run, data["job_token"]))
                continue
        others[row.key] = row
    runs = wanted_runs(context, readable(context, Run, others.values()), replace(selection, states=()))
    found = [Figures.of(run.key, json.loads(others[run.key].data))._replace(state=run.state) for run in runs]
    if keeps := selection.keeps_job:
        jobs = live_records(context, Job, {JobRef.of(run.key).key for run, _ in plain})
        kept = {(key.partition, job.uid) for key, job in jobs.items() if keeps(job)}
        plain = [(run, uid) for run, uid in plain if (run.key.partition, uid) in kept]
    return found + [run for run, _ in plain if run.last_due >= (selection.since or 0)]


def median_and_p95(seconds: Sequence[float]) -> tuple[float | None, float | None]:
    """The p95 is the least value that 95% are at or below."""
    if not seconds:
        return None, None
    p95 = sorted(seconds)[math.ceil(len(seconds) * 95 / 100) - 1]
    return round(statistics.median(seconds), 3), round(p95, 3)
