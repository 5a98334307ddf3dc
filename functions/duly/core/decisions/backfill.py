"""Finding the past occurrences that did not run, and reopening exactly those."""

import bisect
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Final

from duly.core.decisions import lifecycle
from duly.core.decisions.draft import Draft
from duly.core.errors import Invalid, WrongState
from duly.core.model.job import Job
from duly.core.model.run import Run
from duly.core.schedule.calendars import FURTHEST_MOVE, ClosedDays, is_excluded
from duly.core.schedule.timeline import Timeline
from duly.core.schedule.times import DAY, format_time
from duly.core.storage.frozen import replace
from duly.core.storage.rows import ABSENT

MAX_OCCURRENCES: Final = 1000
"""Each may need a commit of its own, and an API request has 30 seconds."""


@dataclass(frozen=True)
class Stretch:
    """Consecutive occurrences that have no run, or that one skipped run covers."""

    first: int
    last: int
    count: int
    skipped: Run | None


@dataclass(frozen=True)
class Plan:
    stretches: tuple[Stretch, ...]
    already_run: int
    excluded: int
    cancelled: int

    @property
    def count(self) -> int:
        return sum(stretch.count for stretch in self.stretches)


def occurrences(job: Job, start: int, end: int, now: float) -> list[int]:
    if end < start:
        raise Invalid(f"{format_time(end)} is before the start, {format_time(start)}; swap them", "end")
    # What the job has not passed yet is still the schedule's to run; a paused recurring job will not.
    passed = job.next_due is None or (job.paused and job.spec.schedule.recurring)
    latest = int(now) if passed else min(int(now), (job.next_due or 0) - 1)
    moved_out = [due for due in _moved_out(job, start, end) if due <= latest]
    end = min(end, latest)
    # Moved occurrences are counted one by one, so a span that is too long is counted before its moves.
    too_long = job.moves and (job.timeline.nth_latest(end, MAX_OCCURRENCES + 1) or -1) >= start
    count = (job.timeline.unmoved if too_long else job.timeline).count(start, end) + len(moved_out)
    if too_long or count > MAX_OCCURRENCES:
        raise Invalid(
            f"the span has {count:,} occurrences, and the limit is {MAX_OCCURRENCES:,}; backfill it in parts",
            "end",
        )
    return sorted([*_each(job.timeline, start, end), *moved_out])


def _moved_out(job: Job, start: int, end: int) -> set[int]:
    """Where occurrences of the span are due, if the calendar has moved them out of it."""
    if job.moves is None or job.spec.schedule.business_day:
        return set()
    timeline, reach = job.timeline, (FURTHEST_MOVE + 1) * DAY
    edges = ((start, min(start + reach, end)), (max(end - reach, start), end))
    landings = (timeline.landing(each) for edge in edges for each in _each(timeline.unmoved, *edge))
    return {due for due in landings if not start <= due <= end}


def plan(job: Job, dues: Sequence[int], runs: Sequence[Run], excluded: ClosedDays, *, force: bool) -> Plan:
    """`runs` are all that may cover `dues`."""
    # The job recorded every occurrence that it passed, so a gap is never proof that nothing ran.
    not_passed = math.inf if job.next_due is None else job.next_due
    covering: dict[int, Run] = {}
    for run in runs:
        for due in dues[bisect.bisect_left(dues, run.due_at) : bisect.bisect_right(dues, run.last_due)]:
            # An occurrence that ran under any record has run.
            if run.covers(due) and (due not in covering or covering[due].state == "skipped"):
                covering[due] = run

    stretches: list[Stretch] = []
    already_run = left_out = cancelled = 0
    for previous, due in zip([None, *dues], dues, strict=False):
        found = covering.get(due)
        if found and found.state == "cancelled":
            cancelled += 1
        elif found and found.state != "skipped":
            already_run += 1
        elif is_excluded(due, job.spec.schedule.timezone, excluded):
            left_out += 1
        elif not force and (found.uncertain if found else due < not_passed):
            raise WrongState(
                f"History cannot show whether {format_time(due)} ran: it is from before the job's creation, "
                "its last schedule change, a restore or the oldest history kept. Start later, or set force."
            )
        elif stretches and stretches[-1].last == previous and _continues(job, stretches[-1], due, found):
            stretches[-1] = replace(stretches[-1], last=due, count=stretches[-1].count + 1)
        else:
            stretches.append(Stretch(due, due, 1, found))
    return Plan(tuple(stretches), already_run, left_out, cancelled)


def queue(draft: Draft, stretch: Stretch, skipped: Run | None, wake: float, until: int) -> Run | None:
    """Makes the stretch a pending span, cut out of `skipped`. Returns the part of that run which follows."""
    if skipped is None:
        if run := lifecycle.open_run(
            draft, stretch.first, stretch.last, origin="backfill", paced_until=until
        ):
            draft.report(draft.arm(run, wake))
        # No run guards a gap, so the job does: a rival backfill would fill it a second time.
        draft.update_job()
        return None

    inside, rest = skipped, None
    if timeline := skipped.timeline:
        if (following := timeline.after(stretch.last)) is not None and following <= skipped.last_due:
            rest = draft.save(
                lifecycle.ending_at(_part(draft, skipped, following), skipped.last_due, timeline)
            )
        if stretch.first > skipped.due_at:
            draft.save(lifecycle.ending_at(skipped, timeline.latest(stretch.first - 1) or 0, timeline))
            inside = _part(draft, skipped, stretch.first)
        inside = lifecycle.ending_at(inside, stretch.last, timeline)
    lifecycle.reopen(draft, inside, wake, origin="backfill", paced_until=until)
    return rest


def _each(timeline: Timeline, start: int, end: int) -> Iterator[int]:
    due = timeline.after(start - 1)
    while due is not None and due <= end:
        yield due
        due = timeline.after(due)


def _continues(job: Job, stretch: Stretch, due: int, run: Run | None) -> bool:
    # There may be occurrences in between: an earlier schedule's, or those around one that was moved.
    timeline = (run and run.timeline) or job.timeline
    return run is stretch.skipped and timeline.after(stretch.last) == due


def _part(draft: Draft, span: Run, due: int) -> Run:
    job = draft.job
    return replace(
        span,
        id=job.run_id(due),
        due_at=due,
        fire_at=job.fire_at(due),
        revision=ABSENT,
        timer=None,
    )
