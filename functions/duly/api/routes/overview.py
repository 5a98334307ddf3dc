"""Across a namespace's jobs: the runs that have been, the occurrences to come, and what is failing."""

import heapq
import math
import re
import statistics
from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Final, cast, get_args

from aws_lambda_powertools.event_handler.openapi.params import Query

from duly.api.inputs.fields import PREFIX_PATTERN, STRING, Rule, Shape, choice, duration, inside, matching
from duly.api.paging import Paging, cursor_at, page_of, paged, position_of, whole_number
from duly.api.routes.jobs import JobFilter
from duly.api.routing import CALL, NAMESPACE, QUERY_TIME, Namespace, Reply, Routes, reply
from duly.api.views import Viewer, show
from duly.core.errors import Invalid
from duly.core.model.choices import RunState
from duly.core.model.job import Job
from duly.core.model.run import Run
from duly.core.schedule.times import DAY, format_time, parse_instant
from duly.engine.operations.all_runs import RunSelection, runs_across_jobs
from duly.engine.operations.closed_gates import closed_gates
from duly.engine.operations.failing import FailingJob, failing_jobs
from duly.engine.operations.stats import JobTally, count_runs, median_and_p95
from duly.engine.operations.upcoming import count_upcoming, upcoming
from duly.ports import Page
from duly.wire import replies

routes = Routes("Runs")

_LONGEST_COMMIT: Final = 5
"""Seconds by which a run's start can be stored after the time that it records."""
_STEPS: Final = (60, 300, 900, 3600, 6 * 3600, DAY)
_MOST_PERIODS: Final = 1_500
_MOST_JOBS: Final = 10_000
"""With the longest ids, these fit in the 6 MB of a Lambda reply."""
_TIMES: Final = ("duration_median", "duration_p95", "lag_median", "lag_p95")
_SAMPLED: Final = [*(state for state in get_args(RunState) if state != "failed"), "runs", *_TIMES]
_STATE: Final = choice(*get_args(RunState), "waiting")
_STATES: Final = Rule(
    lambda text: tuple(dict.fromkeys(_STATE.read(word.strip()) for word in text.split(","))),
    type="string",
    description="Run states or `waiting`, separated by commas.",
)


class OfJobs(Shape):
    prefix: Annotated[str, matching(PREFIX_PATTERN)] = ""
    owner: Annotated[str | None, STRING] = None
    tag: Annotated[str | None, STRING] = None

    @property
    def by_label(self) -> bool:
        return self.owner is not None or self.tag is not None

    def keeps(self, job: Job) -> bool:
        return JobFilter.model_construct(owner=self.owner, tag=self.tag).keeps(job)


class InWindow(OfJobs):
    since: Annotated[str | None, QUERY_TIME] = None
    until: Annotated[str | None, QUERY_TIME] = None

    def selection(self) -> RunSelection:
        since, until = _second("since", self.since), _second("until", self.until)
        if since is not None and until is not None and until < since:
            raise Invalid(f"{format_time(until)} is before since, {format_time(since)}; swap them", "until")
        keeps_job = self.keeps if self.by_label else None
        return RunSelection(since=since, until=until, prefix=self.prefix, keeps_job=keeps_job)


class StatsFilter(InWindow):
    step: Annotated[Any, duration(1, 366 * DAY, whole=True)] = None
    limit: Annotated[int, whole_number(0, 10**9)] = 100_000


class RunFilter(InWindow, Paging):
    state: Annotated[Any, _STATES] = ()


class Ahead(OfJobs):
    since: Annotated[str | None, QUERY_TIME] = None
    within: Annotated[Any, duration(1, 31 * DAY)] = 3600

    def window(self, now: float) -> tuple[int, int]:
        since = _second("since", self.since) or now
        return int(max(since, now)), int(since + self.within)


class UpcomingFilter(Ahead, Paging):
    pass


@routes.add("GET", f"{NAMESPACE}/runs", page_of(replies.Run), role="read")
def list_all_runs(namespace: Namespace, query: Annotated[RunFilter, Query()]) -> Reply:
    """List the runs of all jobs, newest first"""
    context, scope = CALL.get().context, f"all-runs/{namespace}"
    began = int(context.clock.now()) - _LONGEST_COMMIT
    if position := position_of(scope, query.cursor):
        if not (parts := re.fullmatch(r"(\d{1,12})\.(.+)", position)):
            raise Invalid("it does not belong to this list; leave it out", "cursor")
        began = int(parts[1])
    selection, viewer = replace(query.selection(), states=query.state, paging_since=began), Viewer(context)

    def fetch(*, limit: int, after: str | None) -> Page[Run, str]:
        page = runs_across_jobs(
            context, namespace, selection, limit=limit, after=after and after.partition(".")[2]
        )
        viewer.read_jobs_of(page.items)
        return Page(page.items, page.next and f"{began}.{page.next}")

    return reply(paged(scope, query, fetch, viewer.run, lambda run: f"{began}.{selection.place_of(run)}"))


@routes.add("GET", f"{NAMESPACE}/stats", replies.Stats, role="read")
def get_stats(namespace: Namespace, query: Annotated[StatsFilter, Query()]) -> Reply:
    """Count the runs of a window: by state, over time and for each job"""
    context, window = CALL.get().context, query.selection()
    until = max(int(context.clock.now()), window.since or 0) if window.until is None else window.until
    since = max(until - DAY, 0) if window.since is None else window.since
    seconds = until - since + 1
    step = query.step or next((each for each in _STEPS if seconds <= 100 * each), math.ceil(seconds / 100))
    if seconds > _MOST_PERIODS * step:
        raise Invalid(f"cuts the window into over {_MOST_PERIODS:,} periods; give a longer one", "step")
    tally = count_runs(context, namespace, replace(window, since=since, until=until), step, query.limit)
    jobs = sorted(tally.jobs.values(), key=lambda job: (-job.failures, job.job_id))
    timed = (job for job in jobs if job.durations)
    slowest = heapq.nlargest(5, timed, key=lambda job: round(statistics.median(job.durations), 3))
    periods = {start: tally.periods[start] for start in range(since, until + 1, step)}
    stats = replies.Stats(
        since=format_time(since),
        until=format_time(until),
        totals=_by_state(sum(periods.values(), Counter())),
        step=step,
        periods=[{"start_at": format_time(at), "totals": _by_state(runs)} for at, runs in periods.items()],
        jobs=list(map(_figures, jobs[:_MOST_JOBS])),
        jobs_left_out=len(jobs[_MOST_JOBS:]),
        slowest=list(map(_figures, slowest)),
        estimated=[] if tally.exact_from is None else _SAMPLED,
        exact_from=None if tally.exact_from is None else format_time(tally.exact_from),
    )
    return reply(stats)


def _by_state(runs: Counter[RunState]) -> replies.StateCounts:
    return cast(replies.StateCounts, {state: runs[state] for state in get_args(RunState)})


def _figures(job: JobTally) -> replies.JobStats:
    times = (*median_and_p95(job.durations), *median_and_p95(job.lags))
    return show(replies.JobStats, job, **dict(zip(_TIMES, times, strict=True)))


@routes.add("GET", f"{NAMESPACE}/upcoming", replies.UpcomingPage, role="read")
def list_upcoming(namespace: Namespace, query: Annotated[UpcomingFilter, Query()]) -> Reply:
    """List the occurrences that are to fire next, in order"""
    context, scope = CALL.get().context, f"upcoming/{namespace}"
    since, until = query.window(context.clock.now())
    after = since, ""
    if position := position_of(scope, query.cursor):
        if not (parts := re.fullmatch(r"(\d{1,12})#(\d{1,12})#(.+)", position)):
            raise Invalid("it does not belong to this list; leave it out", "cursor")
        # The window keeps the first page's end, or a reader of a frequent job would never reach it.
        until, after = min(until, int(parts[1])), (int(parts[2]), parts[3])
    found = upcoming(
        context, namespace, until, prefix=query.prefix, keep=query.keeps, limit=query.limit, after=after
    )
    items = [show(replies.Upcoming, each) for each in found.items]
    cursor = cursor_at(scope, found.next and f"{until}#{found.next[0]}#{found.next[1]}")
    return reply(show(replies.UpcomingPage, found, items=items, next_cursor=cursor))


@routes.add("GET", f"{NAMESPACE}/upcoming/minutes", replies.UpcomingMinutes, role="read")
def count_upcoming_runs(namespace: Namespace, query: Annotated[Ahead, Query()]) -> Reply:
    """Count the occurrences that are to fire in each minute"""
    context = CALL.get().context
    since, until = query.window(context.clock.now())
    counts, cut_off_at = count_upcoming(context, namespace, since, until, query.prefix, query.keeps)
    minutes = [{"start_at": format_time(start), "runs": runs} for start, runs in sorted(counts.items())]
    return reply(show(replies.UpcomingMinutes, None, minutes=minutes, cut_off_at=cut_off_at))


class FailingFilter(Paging):
    prefix: Annotated[str, matching(PREFIX_PATTERN)] = ""


@routes.add("GET", f"{NAMESPACE}/failing", replies.FailingPage, role="read")
def list_failing(namespace: Namespace, query: Annotated[FailingFilter, Query()]) -> Reply:
    """List the jobs whose last attempt failed, or that are overdue"""

    def shown(job: FailingJob) -> replies.FailingJob:
        return show(replies.FailingJob, job, since=format_time(job.since))

    context = CALL.get().context
    fetch = partial(failing_jobs, context, namespace, query.prefix)
    page = paged(f"failing/{namespace}", query, fetch, shown, lambda job: job.job_id)
    closed = [] if query.cursor or query.prefix else closed_gates(context, namespace)
    gates = [show(replies.ClosedGate, gate, since=gate.since and format_time(gate.since)) for gate in closed]
    return reply(page | {"closed_gates": gates})


def _second(name: str, time: str | None) -> int | None:
    # Rounded down like the due time of a triggered run, so that the moment of the trigger finds it.
    return None if time is None else math.floor(inside(name, parse_instant, time))
