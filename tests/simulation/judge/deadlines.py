"""Whatever has not succeeded within its job's `succeed_within` is reported as overdue, and nothing else."""

import calendar
import math
import time
from typing import NamedTuple

from duly.core.model.namespace.subscription import Event

RAISED_WITHIN = 5
"""The other half of the promised 10 s is for the notice."""


class Overdue(NamedTuple):
    at: float
    due: int
    """Of the latest occurrence that it stands for."""
    count: int


def whatever_misses_its_deadline_is_overdue(job, evidence):
    within, raised, successes = _within(job), _raised(job, evidence), _successes(job)
    owed = 0
    for era in job.eras:
        lives_until = max(each.closed.began for each in job.eras if each.life == era.life)
        is_edit = any(each.life == era.life for each in job.eras[: job.eras.index(era)])
        for due in job.owed(era):
            if is_edit and due + within <= era.opened.ended + job.skew:
                continue  # A one-off that is moved to a time whose deadline has passed has none.
            deadline = max(due, era.opened.ended) + within
            # Where AWS has faults, the check may come so late that the run has succeeded or its job is gone.
            by = deadline + RAISED_WITHIN if job.plan.aws_is_sound else math.inf
            still_owed = successes.get(due, math.inf) >= by and lives_until >= by
            # A deleted job has no deadlines.
            still_owed &= not job.was_deleted(deadline - within * (not era.schedule.recurring), by)
            if still_owed and not job.is_holiday(due, era.schedule):
                owed += 1
                if not any(each.due >= due and each.at <= by for each in raised):
                    yield f"{due} had not succeeded by {deadline:.0f}, and was not reported in time"
    if len(job.eras) == 1 and (counted := sum(each.count for each in raised)) < owed:
        yield f"{owed} occurrences missed their deadline, and events speak of {counted}"


def nothing_else_is_overdue(job, evidence):
    within, raised, successes = _within(job), _raised(job, evidence), _successes(job)
    for at, due, _ in raised:
        eras = [era for era in job.eras if due in era.times]
        if at < due + within - job.skew:
            yield f"{due} was reported as overdue at {at:.4f}, before its deadline"
        if all(job.is_holiday(due, era.schedule) for era in eras):
            yield f"{due} was reported as overdue, and is no occurrence that should run"
        # A redrive reopens a run that had succeeded, and an edit or a new job may have the time again.
        is_plain = len(job.eras) == 1 and not job.redrives and not job.asked("backfill")
        if is_plain and successes.get(due, math.inf) < at:
            yield f"{due} was reported as overdue at {at:.4f}, after it had succeeded"
    if len(job.eras) == 1 and len({each.due for each in raised}) < len(raised):
        yield "an occurrence was reported as overdue twice"


def _within(job):
    return job.plan.jobs[job.ref].spec.succeed_within


def _raised(job, evidence):
    return [
        Overdue(
            commit.at,
            calendar.timegm(time.strptime(row.report.run_id[:15], "%Y%m%dT%H%M%S")),
            row.report.count,
        )
        for commit in evidence.commits
        for row in commit.rows.values()
        if isinstance(row, Event)
        and (row.namespace, row.report.job_id, row.report.event) == (*job.ref, "overdue")
    ]


def _successes(job):
    """By due time, when its first success was stored."""
    found = {}
    for stored in job.stored.values():
        for at, run in stored:
            if run.state == "succeeded" and run.origin != "trigger":
                found[run.due_at] = min(at, found.get(run.due_at, at))
    return found
