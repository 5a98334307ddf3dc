"""What a schedule change keeps: whatever is due and waiting, if the new schedule has it too."""

from collections.abc import Sequence
from typing import Final

from duly.core.decisions import lifecycle, overlap
from duly.core.decisions.draft import Draft
from duly.core.decisions.why.voice import command_line
from duly.core.model.job import Job
from duly.core.model.run import Run
from duly.core.schedule.calendars import ClosedDays, is_excluded
from duly.core.schedule.timeline import Timeline
from duly.core.schedule.times import format_time
from duly.core.storage.frozen import replace

MOST_COMPARED: Final = 1000


def moves_only_the_end(old: Timeline, new: Timeline, now: float) -> bool:
    """Nothing that has been due is any different, so no run needs a second look."""
    ends = (old.schedule.end, new.schedule.end)
    same = replace(old.schedule, end=new.schedule.end) == new.schedule
    # An occurrence beyond the old end could be moved back to a time that has passed.
    return same and new.moves is None and all(end is None or end >= now for end in ends)


def shared_since(old: Timeline, new: Timeline, first: int, last: float) -> int | None:
    """The earliest occurrence, from `first` on, after which the two schedules agree up to `last`."""
    since = None
    for _ in range(MOST_COMPARED):
        due = old.latest(last)
        if due is None or due < first or new.latest(last) != due:
            break
        since, last = due, due - 1
    return since


def lone_shared(job: Job, new: Timeline, excluded: ClosedDays, now: float) -> int | None:
    """The occurrence that is about to fire, if the new schedule has it among others that are past."""
    due = job.timeline.latest(now)
    if due is None or job.next_due is None or due < job.next_due or new.latest(due) != due:
        return None
    in_time = now <= max(job.fire_at(due), job.excused_until or 0) + job.spec.grace
    return due if in_time and not is_excluded(due, new.schedule.timezone, excluded) else None


def start_alone(draft: Draft, due: int, unfinished: Sequence[Run]) -> None:
    """Gives the occurrence its run now, because the job cannot wait on it without firing the others."""
    if run := lifecycle.open_run(draft, due, due):
        run, _ = overlap.join(draft, run, unfinished)
        if run.unfinished:
            draft.report(draft.arm(run, run.fire_at))


def carry_over(draft: Draft, before: Job, run: Run, excluded: ClosedDays) -> Run:
    """Moves a run that the change would overtake into the new epoch, if the new schedule has all of it."""
    job = draft.job
    if not run.waiting or job.paused != before.paused or job.epoch_cause != "edited":
        return run
    if lifecycle.overtaken_by(run, before, None) or not lifecycle.overtaken_by(run, job, None):
        return run
    own = run.timeline or job.timeline
    shared = shared_since(own, job.timeline, run.due_at, run.last_due) == run.due_at
    # A catch-up consults the calendar as it goes, and any other run has done so already.
    if not shared or is_excluded(run.due_at, job.spec.schedule.timezone, excluded):
        return run
    return draft.put(replace(run, epoch=job.epoch))


def is_left_retrying(before: Job, after: Job, run: Run) -> bool:
    """A one-off that is given a new time has been moved, so a retry for the old time would run it twice."""
    old, new = before.spec.schedule, after.spec.schedule
    is_moved = old != new and not (old.recurring or new.recurring)
    return is_moved and bool(run.attempts) and run.due_at != after.next_due


def cancel_for_restart(draft: Draft, run: Run) -> Run:
    """A triggered run is no part of the schedule, and goes on. So does one that the new series has too."""
    job = draft.job
    is_shared = job.spec.schedule.recurring and job.timeline.latest(run.due_at) == run.due_at
    is_replaced = run.waiting and run.origin != "trigger" and run.job_uid == job.uid and not is_shared
    return lifecycle.cancel(draft, replace(run, blocker=None), "replaced") if is_replaced else run


def warnings_about_runs(before: Job, after: Job, runs: Sequence[Run]) -> tuple[str, ...]:
    warnings = []
    for run in runs:
        if run.job_uid != after.uid or run.origin == "trigger":
            continue
        if run.due_at == after.next_due and not (run.unfinished or after.spec.schedule.recurring):
            warnings.append(
                f"It will not run at {format_time(run.due_at)}, which already has the run {run.id}."
            )
        elif run.unfinished and not (before.spec.schedule.recurring and after.spec.schedule.recurring):
            cancel = command_line(after.namespace, "cancel", after.id, run.id)
            warnings.append(
                f"The run that was due at {format_time(run.due_at)} is still {run.state}, and goes on "
                f"beside the new schedule. To stop it: {cancel}"
            )
    return tuple(warnings)
