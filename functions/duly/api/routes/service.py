"""Routes that store nothing: preview, health and the OpenAPI document."""

from dataclasses import replace
from typing import Annotated, Any, Final

from duly.api.inputs.fields import ID, TIME, Shape, inside, number
from duly.api.inputs.jobspec import ScheduleDocument
from duly.api.routes.named import CalendarDocument
from duly.api.routing import CALL, NAMESPACE, Namespace, Reply, Routes, reply
from duly.api.views import show
from duly.core.errors import Invalid, NotFound
from duly.core.model.job import JobRef
from duly.core.model.namespace.calendar import Calendar
from duly.core.schedule.calendars import ALL_OPEN, ClosedDays
from duly.core.schedule.checks import check_schedule
from duly.core.schedule.definition import Schedule
from duly.core.schedule.preview import MOST_TIMES, preview
from duly.core.schedule.times import parse_instant
from duly.engine.operations.health import health, lanes
from duly.engine.operations.job_checks import MIN_INTERVAL
from duly.engine.operations.namespace.maintenance import retirement
from duly.engine.store import reads
from duly.formats.exact_json import Verbatim
from duly.wire.previews import show_preview
from duly.wire.replies import Health, LaneHealth, Preview, ShardHealth

routes = Routes("Service")

_NO_CALENDAR: Final = "The calendar was not applied. For that, use POST /v1/namespaces/{namespace}/preview."
_OVER: Final = "This has already come due, and an edit that keeps the schedule does not run it again."


class PreviewRequest(Shape):
    schedule: ScheduleDocument
    after: Annotated[object, TIME] = None
    count: Annotated[int, number(1, MOST_TIMES, whole=True)] = 5


class NamespacePreviewRequest(PreviewRequest):
    job: Annotated[str | None, ID] = None
    """The schedule is shown as this job would have it, with the job's phase, count and past moves."""
    calendar: Annotated[CalendarDocument, None] = None  # type: ignore[valid-type]
    """Stands in for the stored one, to show what a change to it would do."""


@routes.add("POST", "/v1/preview", Preview, role="any")
def preview_schedule(body: PreviewRequest) -> Reply:
    """Show a schedule's next times, in words too, with any warnings"""
    return _preview(body, None)


# The namespace is in the path and not in the body, so that IAM decides who may see its calendars.
@routes.add("POST", f"{NAMESPACE}/preview", Preview, role="read")
def preview_in_namespace(namespace: Namespace, body: NamespacePreviewRequest) -> Reply:
    """Show a schedule's next times, without the dates of the calendar that it names"""
    return _preview(body, namespace, body.job, body.calendar)


def _preview(
    body: PreviewRequest, namespace: str | None, job_id: str | None = None, calendar: Any = None
) -> Reply:
    schedule, after = body.schedule.schedule(), CALL.get().context.clock.now()
    if calendar is None:
        closed = _excluded(schedule, namespace)
    elif schedule.exclude is None:
        raise Invalid(
            "the schedule excludes no calendar; name it in schedule.exclude, or remove it", "calendar"
        )
    else:
        closed = ClosedDays.of(dict(calendar))
    existing, is_over = None, False
    if namespace and job_id:
        job = reads.require_job(CALL.get().context, JobRef(namespace, job_id))
        same = schedule == job.spec.schedule
        existing = job.under(closed).timeline if same else job.timeline.edited(schedule, after, closed)
        is_over = same and not schedule.recurring and job.state == "done"
    if body.after is not None:
        after = inside("after", parse_instant, body.after, body.schedule.stated_zone())
    shown = preview(schedule, after, body.count, closed, existing)
    if is_over:
        shown = replace(shown, warnings=(_OVER,))
    if shown.times:
        # What a job would be refused for. One that has run its course is only warned about.
        quota = namespace and reads.namespace(CALL.get().context, namespace).min_interval
        check_schedule(
            schedule,
            min(after, shown.times[0] - 1),
            quota or MIN_INTERVAL,
            may_be_over=schedule.recurring,
            closed=closed,
        )
    warnings = [_NO_CALENDAR] if schedule.exclude and not namespace else []
    return reply(show_preview(shown, schedule.timezone, *warnings))


@routes.add("GET", "/v1/health", Health, 503, role="any")
def get_health() -> Reply:
    """Say whether every shard is being swept"""
    found = health(CALL.get().context)
    shards = [show(ShardHealth, shard) for shard in found.shards]
    busy = [show(LaneHealth, lane) for lane in lanes(CALL.get().context)]
    shown = Health(status="ok" if found.ok else "degraded", shards=shards, lanes=busy)
    if moved_to := retirement(CALL.get().context).moved_to:
        shown["moved_to"] = moved_to
    return reply(shown, 200 if found.ok else 503)


@routes.add("GET", "/v1/openapi.json", dict[str, Any], role="any")
def get_openapi() -> Reply:
    """This document"""
    return reply(Verbatim(CALL.get().openapi()))


def _excluded(schedule: Schedule, namespace: str | None) -> ClosedDays:
    if schedule.exclude is None or namespace is None:
        return ALL_OPEN
    try:
        return CALL.get().named.get(Calendar, namespace, schedule.exclude).closed
    except NotFound:
        raise Invalid(
            f"there is no calendar named {schedule.exclude}; create it first", "schedule.exclude"
        ) from None
