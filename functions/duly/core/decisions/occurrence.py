"""What happens to a job's next occurrence when its timer wakes: run it, catch up, or record why not."""

import math

from duly.core.decisions import lifecycle
from duly.core.decisions.draft import Draft
from duly.core.model.choices import Reason
from duly.core.model.job import Job
from duly.core.model.namespace.maintenance import Maintenance
from duly.core.model.run import Run
from duly.core.schedule.calendars import ClosedDays, is_excluded
from duly.core.schedule.times import local_time


def start(
    draft: Draft, excluded: ClosedDays, rate_delay: float, restored_at: float | None, maintenance: Maintenance
) -> Run | None:
    """Advances the job, and returns the run to attempt now, if there is one. That run is not yet saved."""
    if draft.job.moves and _follow_calendar(draft, excluded, rate_delay):
        return None
    job = draft.job
    due, schedule = job.next_due, job.spec.schedule
    assert due is not None
    if (schedule.cron or schedule.rrule or job.moves) and job.timeline.latest(due) != due:
        _follow_new_zone_rules(draft, due)
        return None

    fire = job.fire_at(due)
    offset = fire - due
    missed_before = draft.now - rate_delay - job.spec.grace
    run, last = None, due
    # Only a one-off can be set for a time in the past. Any other such occurrence was kept by an edit.
    known_since = due if job.spec.schedule.recurring else job.scheduled_since
    # An edit since it came due may have lengthened its jitter, so it may have fired sooner than it now would.
    earliest = due if job.updated_at > due else fire
    on_time_until = max(fire, job.excused_until or 0)
    stopped = maintenance.held_up(max(fire, known_since), on_time_until + rate_delay + job.spec.grace)
    if restored_at is not None and earliest < restored_at and known_since < restored_at:
        # The cut-off is often still ahead, and what is not yet due must get no record.
        last = _last_before(job, due, min(restored_at - offset, math.floor(draft.now) + 1))
        lifecycle.skip(draft, due, last, "restored")
    elif on_time_until < missed_before:
        last = _last_before(job, due, missed_before - offset)
        run, last = _apply_missed(draft, due, last, excluded, "maintenance" if stopped else "missed")
    elif is_excluded(due, job.spec.schedule.timezone, excluded):
        lifecycle.skip(draft, due, due, "excluded")
    else:
        run = lifecycle.open_run(draft, due, due)

    # From the due time, never from now: an occurrence in between would vanish without a record.
    following = job.timeline.after(last)
    was_held = rate_delay > 0 or stopped or (job.excused_until or 0) > fire
    # One that is missed even without the held time stays so, or a moment's hold would excuse an outage.
    kept_waiting = (
        was_held
        and following is not None
        and following + offset < draft.now
        and max(following + offset, job.excused_until or 0) >= missed_before
    )
    draft.update_job(next_due=following, excused_until=draft.now if kept_waiting else None)
    draft.arm_job()
    return run


def skip_due(draft: Draft, reason: Reason, before: int | None = None) -> Run | None:
    """Records every occurrence that is due and has not started as skipped, and moves the job past them."""
    job = draft.job
    before = math.floor(draft.now) + 1 if before is None else before
    if job.next_due is None or job.next_due >= before:
        return None
    last = _last_before(job, job.next_due, before)
    run = lifecycle.skip(draft, job.next_due, last, reason)
    draft.update_job(next_due=job.timeline.after(last), excused_until=None)
    return run


def _apply_missed(
    draft: Draft, first: int, last: int, excluded: ClosedDays, reason: Reason
) -> tuple[Run | None, int]:
    """Returns the run to attempt now, and the last occurrence dealt with."""
    job = draft.job
    wanted = _last_not_excluded(job, first, last, excluded)
    if wanted is None or job.spec.missed == "skip":
        lifecycle.skip(draft, first, wanted or last, reason if wanted else "excluded")
        return None, wanted or last

    limit = job.spec.catch_up_limit if job.spec.missed == "all" else 1
    oldest = max(first, job.timeline.nth_latest(wanted, limit) or first)
    if oldest > first:
        lifecycle.skip(draft, first, _last_before(job, first, oldest), reason)
    if oldest == wanted:
        return lifecycle.open_run(draft, wanted, wanted), wanted
    # The catch-up has its own timer, so the job is free to go on with what is due now.
    if catch_up := lifecycle.open_run(draft, oldest, wanted, paced_until=wanted):
        draft.report(draft.arm(catch_up, draft.now))
    return None, wanted


def _last_before(job: Job, first: int, time: float) -> int:
    return max(first, job.timeline.latest(math.ceil(time) - 1) or first)


def _last_not_excluded(job: Job, first: int, last: int, excluded: ClosedDays) -> int | None:
    timezone = job.spec.schedule.timezone
    due: int | None = last
    while due is not None and due >= first:
        if not is_excluded(due, timezone, excluded):
            return due
        # Most of a day in one step; a clock change can make the way to midnight two hours shorter.
        hours = max(local_time(due, timezone).hour - 2, 0)
        due = job.timeline.latest(due - hours * 3600 - 1)
    return None


def _follow_calendar(draft: Draft, excluded: ClosedDays, rate_delay: float) -> bool:
    """Takes in any edit to the calendar. True if the next occurrence needs another timer than this one."""
    before, job = draft.job, draft.job.under(excluded)
    draft.update_job(moves=job.moves, next_due=job.next_due, look_at=None)
    if before.look_at is None and job.next_due == before.next_due:
        return False
    if rate_delay and job.next_due is not None:
        # The new timer knows nothing of the time for which a rate held this one.
        draft.update_job(excused_until=min(job.fire_at(job.next_due) + rate_delay, draft.now))
    draft.arm_job()
    return True


def _follow_new_zone_rules(draft: Draft, stored: int) -> None:
    """A tzdata upgrade has moved the stored occurrence. The nearest real one takes its place."""
    timeline = draft.job.timeline
    candidates = [due for due in (timeline.after(stored), timeline.latest(stored)) if due is not None]
    nearest = min(candidates, key=lambda due: abs(due - stored), default=None)
    # One that moved earlier is late through no outage, and must not count as missed.
    draft.update_job(next_due=nearest, excused_until=draft.now)
    draft.arm_job()
