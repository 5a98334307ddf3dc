"""Says when a schedule change gives a job two runs in one of its periods, or none."""

from typing import Final, NamedTuple

from duly.core.model.job import Job
from duly.core.schedule.times import DAY, local_time


class _Period(NamedTuple):
    shortest: int
    name: str
    key: str
    """The `strftime` format that is the same all through one such period."""


_PERIODS: Final = (
    _Period(364 * DAY, "This year's", "%Y"),
    _Period(28 * DAY, "This month's", "%Y %m"),
    _Period(7 * DAY, "This week's", "%G %V"),
    _Period(23 * 3600, "Today's", "%Y %j"),
    _Period(3600, "This hour's", "%Y %j %H"),
)


def warnings_about_period(before: Job, after: Job, now: float) -> tuple[str, ...]:
    gap = min(_usual_gap(before), _usual_gap(after))
    period = next((each for each in _PERIODS if gap >= each.shortest), None)
    if period is None or after.paused or after.rescheduled_at == before.rescheduled_at:
        return ()
    timezone = after.spec.schedule.timezone

    def period_of(time: float) -> str:
        return local_time(time, timezone).strftime(period.key)

    def shown(due: int) -> str:
        is_today = local_time(due, timezone).date() == local_time(now, timezone).date()
        return f"{local_time(due, timezone):{'%H:%M' if is_today else '%Y-%m-%d %H:%M'}} {timezone}"

    past = before.timeline.latest(min(now, before.next_due - 1) if before.next_due else now)
    dropped, coming = before.next_due, after.next_due
    if past and coming and past >= before.scheduled_since:
        first, second = _original(before, past), _original(after, coming)
        # The calendar alone would miss a Sunday that becomes a Monday, and a period such as a fortnight.
        if period_of(first) == period_of(second) or second - first <= gap / 2:
            recount = ", which also begins its count again" if after.spec.schedule.total else ""
            return (
                f"{period.name} run will repeat: it was due at {shown(past)}, and the new schedule runs "
                f"again at {shown(coming)}. To prevent that, give it a start after that time{recount}.",
            )
    still_served = (period_of(coming), period_of(_original(after, coming))) if coming else ()
    if dropped and period_of(_original(before, dropped)) == period_of(now) not in still_served:
        return (
            f"{period.name} run is dropped: it was due at {shown(dropped)}, and the new schedule has no "
            "time left for it. Trigger the job if it has to run.",
        )
    return ()


def _original(job: Job, due: int) -> int:
    """An occurrence belongs to the period that it was moved from."""
    return max(job.timeline.moved_to(due), default=due) if job.timeline.unmoved.latest(due) != due else due


def _usual_gap(job: Job) -> int:
    """Without moves, which make a monthly job look like a daily one."""
    return job.timeline.usual_gaps()[0] or 0
