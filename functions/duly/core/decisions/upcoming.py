"""The occurrences of many jobs, in the order in which they will fire."""

import heapq
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from duly.core.model.job import Job
from duly.core.schedule.calendars import ClosedDays, is_excluded
from duly.core.schedule.times import DAY, date_of


class Occurrence(NamedTuple):
    fire_at: int
    job_id: str
    due_at: int
    excluded: bool
    """It will be stored as skipped."""


def in_order(jobs: Iterable[tuple[Job, ClosedDays]], first: int, last: int) -> Iterator[Occurrence]:
    """Those that fire from `first` to `last`. Each job comes with its calendar as that is now."""
    each = (_of(job, closed, first, last) for job, closed in jobs)
    return (occurrence for occurrence in heapq.merge(*each) if occurrence.job_id)


def _of(job: Job, closed: ClosedDays, first: int, last: int) -> Iterator[Occurrence]:
    if job.paused or job.next_due is None:
        return
    if (soonest := _soonest(job, job.next_due, closed)) > last:
        return
    # A placeholder, which puts off the work until the list gets this far.
    yield Occurrence(soonest, "", soonest, False)
    job = job.under(closed)
    timeline, due = job.timeline, job.next_due
    if due is not None and due < first:
        # Jitter never takes an occurrence past the next one, so no earlier one fires in the window.
        due = max(due, timeline.latest(first) or 0)
    while due is not None and (fire := job.fire_at(due)) <= last:
        if fire >= first:
            yield Occurrence(fire, job.id, due, is_excluded(due, job.spec.schedule.timezone, closed))
        due = timeline.after(due)


def _soonest(job: Job, due: int, closed: ClosedDays) -> int:
    """A time before which no edit to the calendar can have made the job due."""
    look = job.look_at or due
    if job.spec.schedule.on_excluded != "previous":
        return look
    # A move back stops at an open weekday. The day on each side allows for any zone.
    days = range(due // DAY - 1, look // DAY, -1)
    stop = next((day for day in days if date_of(day).weekday() < 5 and not closed.has(date_of(day))), 0)
    return max(look, (stop - 1) * DAY)
