"""Across a namespace's jobs: the runs that have been, the occurrences to come, and what is failing."""

import math
import re
from functools import partial
from typing import Annotated, Any, Final, get_args

from aws_lambda_powertools.event_handler.openapi.params import Query

from duly.api.inputs.fields import PREFIX_PATTERN, STRING, Rule, choice, duration, inside, matching
from duly.api.paging import Paging, cursor_at, page_of, paged, position_of
from duly.api.routes.jobs import JobFilter
from duly.api.routing import CALL, NAMESPACE, QUERY_TIME, Namespace, Reply, Routes, reply
from duly.api.views import Viewer, show
from duly.core.errors import Invalid
from duly.core.model.choices import RunState
from duly.core.model.job import Job
from duly.core.model.run import Run
from duly.core.schedule.times import DAY, format_time, parse_instant
from duly.engine.operations.all_runs import RunSelection, runs_across_jobs
from duly.engine.operations.failing import FailingJob, closed_destinations, failing_jobs
from duly.engine.operations.upcoming import upcoming
from duly.ports import Page
from duly.wire import replies

routes = Routes("Runs")

_STATE: Final = choice(*get_args(RunState), "waiting")
_STATES: Final = Rule(
    lambda text: tuple(dict.fromkeys(_STATE.read(word.strip()) for word in text.split(","))),
    type="string",
    description="Run states or `waiting`, separated by commas.",
)


class OfJobs(Paging):
    prefix: Annotated[str, matching(PREFIX_PATTERN)] = ""
    owner: Annotated[str | None, STRING] = None
    tag: Annotated[str | None, STRING] = None

    @property
    def by_label(self) -> bool:
        return self.owner is not None or self.tag is not None

    def keeps(self, job: Job) -> bool:
        return JobFilter.model_construct(owner=self.owner, tag=self.tag).keeps(job)


class RunFilter(OfJobs):
    since: Annotated[str | None, QUERY_TIME] = None
    until: Annotated[str | None, QUERY_TIME] = None
    state: Annotated[Any, _STATES] = ()


class UpcomingFilter(OfJobs):
    within: Annotated[Any, duration(1, 31 * DAY)] = 3600


@routes.add("GET", f"{NAMESPACE}/runs", page_of(replies.Run), role="read")
def list_all_runs(namespace: Namespace, query: Annotated[RunFilter, Query()]) -> Reply:
    """List the runs of all jobs, newest first"""
    context, since, until = CALL.get().context, _second("since", query.since), _second("until", query.until)
    if since is not None and until is not None and until < since:
        raise Invalid(f"{format_time(until)} is before since, {format_time(since)}; swap them", "until")
    keeps_job, viewer = query.keeps if query.by_label else None, Viewer(context)
    selection = RunSelection(
        since=since, until=until, states=query.state, prefix=query.prefix, keeps_job=keeps_job
    )

    def fetch(*, limit: int, after: str | None) -> Page[Run, str]:
        page = runs_across_jobs(context, namespace, selection, limit=limit, after=after)
        viewer.read_jobs_of(page.items)
        return page

    return reply(paged(f"all-runs/{namespace}", query, fetch, viewer.run, lambda run: run.position))


@routes.add("GET", f"{NAMESPACE}/upcoming", replies.UpcomingPage, role="read")
def list_upcoming(namespace: Namespace, query: Annotated[UpcomingFilter, Query()]) -> Reply:
    """List the occurrences that are to fire next, in order"""
    context, scope = CALL.get().context, f"upcoming/{namespace}"
    until, after = int(context.clock.now() + query.within), None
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


@routes.add("GET", f"{NAMESPACE}/failing", replies.FailingPage, role="read")
def list_failing(namespace: Namespace, query: Annotated[Paging, Query()]) -> Reply:
    """List the jobs whose last attempt failed, or that are overdue"""

    def shown(job: FailingJob) -> replies.FailingJob:
        return show(replies.FailingJob, job, since=format_time(job.since))

    context = CALL.get().context
    page = paged(
        f"failing/{namespace}",
        query,
        partial(failing_jobs, context, namespace),
        shown,
        lambda job: job.job_id,
    )
    closed = {} if query.cursor else closed_destinations(context, namespace)
    gates = [replies.ClosedGate(destination=name, since=format_time(since)) for name, since in closed.items()]
    return reply(page | {"closed_gates": gates})


def _second(name: str, time: str | None) -> int | None:
    # Rounded down like the due time of a triggered run, so that the moment of the trigger finds it.
    return None if time is None else math.floor(inside(name, parse_instant, time))
