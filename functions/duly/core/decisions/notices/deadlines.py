"""Which occurrences have not succeeded within their job's `succeed_within`, and when to look again."""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Final, NamedTuple

from duly.core.decisions.draft import Draft
from duly.core.model.deadline import Deadline
from duly.core.model.job import Job
from duly.core.model.run import Run
from duly.core.schedule.calendars import ClosedDays, is_excluded
from duly.core.storage.frozen import replace

AT_ONCE: Final = 1000
"""Occurrences at one look, of the many that an outage can leave."""


class Occurrence(NamedTuple):
    due: int
    run: Run | None
    """None while the job has not got to it."""


class Look(NamedTuple):
    overdue: list[Occurrence]
    checked_until: int
    next_at: float | None
    has_gap: bool = False
    """The job has passed an occurrence for which no run was seen."""


def follow(draft: Draft, deadline: Deadline) -> None:
    """Has the deadline look again, if the job is new to it or has been edited."""
    job, within = draft.job, draft.job.spec.succeed_within or 0
    if (deadline.job_uid, deadline.job_version) == (job.uid, job.version):
        return
    checked = deadline.checked_until if deadline.job_uid == job.uid else math.floor(draft.now - within)
    wake = draft.now
    if job.created_at == draft.now and job.next_due is not None:
        # A one-off that is created after its time has as long as any other.
        checked, wake = min(checked, job.next_due - 1), max(job.look_at or job.next_due, draft.now) + within
    followed = replace(deadline, job_uid=job.uid, job_version=job.version, checked_until=checked)
    draft.arm_row(replace(followed, expires_at=None), wake)


def look(job: Job, runs: Iterable[Run], closed: ClosedDays, checked_until: int, now: float) -> Look:
    """`runs` are the job's, in order, from the one that reaches `checked_until`. They are read lazily."""
    within, timeline = job.spec.succeed_within or 0, job.timeline
    until = max(math.floor(now - within), checked_until)
    seen = list[Occurrence]()
    # The timeline too, since a read can see the job move on before it sees the run.
    following = [timeline.after(until), timeline.next_look(until) if job.moves else None]
    for each in itertools.islice(_occurrences(job, runs, checked_until), AT_ONCE):
        if each.due > until:
            following.append(each.due)
            break
        seen.append(each)
    if len(seen) == AT_ONCE:
        until = seen[-1].due
        following.append(until)
    first = max(checked_until, math.floor(job.scheduled_since)) + 1
    return Look(
        overdue=[each for each in seen if not _is_excused(each, job, closed)],
        checked_until=until,
        next_at=min((due + within for due in following if due is not None), default=None),
        has_gap=first <= until and timeline.count(first, until) > sum(each.due >= first for each in seen),
    )


def _occurrences(job: Job, runs: Iterable[Run], after: int) -> Iterator[Occurrence]:
    """By the record, which an edit to the schedule cannot change, and from there on by the schedule."""
    for run in (run for run in runs if run.origin != "trigger" and run.job_uid == job.uid):
        due = run.due_at if run.due_at > after else run.timeline.after(after) if run.timeline else None
        while due is not None and due <= run.last_due:
            yield Occurrence(after := due, run)
            due = run.timeline.after(due) if run.timeline else None
    due = job.next_due if job.next_due is None or job.next_due > after else job.timeline.after(after)
    while due is not None:
        yield Occurrence(due, None)
        due = job.timeline.after(due)


def _is_excused(occurrence: Occurrence, job: Job, closed: ClosedDays) -> bool:
    due, run = occurrence
    if run and (run.state == "succeeded" or run.reason == "excluded"):
        return True
    # A pause or an outage records excluded days along with the rest.
    return is_excluded(due, (run and run.timezone) or job.spec.schedule.timezone, closed)
