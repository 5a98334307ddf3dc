"""Never early; on time while AWS is sound; and nothing left waiting once faults stop."""

import math
from itertools import pairwise

from tests.simulation.judge.stops import CAUGHT_UP_WITHIN, WOKEN_WITHIN

ON_TIME = 5
"""With AWS sound, every attempt that no limit holds starts within this of its fire time."""
SWEEP = 2
"""Seconds from one sweep to the next."""
PROMPT = 15
"""After recovery, any step is taken within this of its time: a slow pass comes every 10 s, on a 2 s tick."""
RECOVERY = 315
"""After the last fault: the longest claim, of 300 s, and then `PROMPT`."""
RECOVERY_BY_AUDIT = 465
"""For a timer that was lost: 150 s for ticks to resume and find it, 300 s for the auditor, and `PROMPT`."""
MAINTENANCE_LOOK = 4000
"""What was unreadable when the restart reached it waits for its own timer, which no seed sets further."""
LONG_PAUSE = 280
"""A process that is frozen for about five minutes can file a timer in a bucket that has closed meanwhile."""


def nothing_is_early(job):
    """Exact when clocks are. Otherwise no earlier than the executor's own clock is wrong."""
    for arrival in job.arrivals:
        started, run = job.lease_of(arrival)
        asked_for = run.origin != "schedule" or job.redrives_of(run.due_at)
        # Jitter is for runs that the schedule starts on time.
        earliest = run.due_at if asked_for or run.paced else run.fire_at
        if min(started, arrival.at) < max(earliest, arrival.delivery.due_at) - job.skew:
            yield f"{arrival.label} started {earliest - started:.3f} s early"
        if run.attempt_count > run.spent_attempts + 1 and (run.id, run.attempt_count - 1) not in job.untaken:
            waited = started - run.attempts[-2].ended_at + job.skew
            failed = next(
                at
                for at, r in job.stored[run.id]
                if (r.state, r.attempt_count + 1) == ("retrying", run.attempt_count)
            )
            specs = job.specs_behind(run.attempts[-2].ended_at, failed)
            if waited < 0.8 * min(spec.retry.backoff for spec in specs) - 0.001 and not job.was_hurried(
                run.id, failed, started
            ):
                yield f"{arrival.label} was retried after only {waited:.3f} s"


def jitter_is_kept(job):
    """A run's fire time, on which the other checks rely, is inside the jitter that the job then had."""
    for (opened, run), *_ in job.stored.values():
        if run.origin == "schedule" and run.unfinished and not run.paced:
            jitters = [spec.jitter for spec in job.specs_behind(run.opened_at, opened)]
            if None not in jitters and not 0 <= run.fire_at - run.due_at <= max(jitters, default=0):
                yield f"{run.id} was to fire {run.fire_at - run.due_at} s after it was due"


def on_time_when_sound(job):
    if not job.plan.aws_is_sound or job.slowest_rate or job.has_flow:
        return
    for arrival in job.arrivals:
        run = job.lease_of(arrival)[1]
        if run.attempt_count > 1 or run.origin == "backfill" or job.redrives_of(run.due_at):
            continue
        if job.stops.may_delay(run.due_at, arrival.at) or (
            run.paced and job.was_deleted(run.due_at, arrival.at)
        ):
            continue
        jitter = job.jitter_window(job.version_of(arrival).era, run.due_at, arrival.at)
        window = jitter if run.origin == "schedule" else 1 + ON_TIME
        deadline = max(run.due_at + max(window, ON_TIME), last_change(job, arrival.at, run.due_at) + ON_TIME)
        if arrival.at > deadline and not any(stored.held_by for _, stored in job.stored[run.id]):
            yield f"{arrival.label} arrived {arrival.at - run.due_at:.1f} s after it was due"


def nothing_stalls(job, recovered, backlog):
    """`backlog` is how many attempts the job's namespace made, which a rate may put ahead of any one."""
    held = backlog / job.slowest_rate if job.slowest_rate else 0
    unread = MAINTENANCE_LOOK * ("damaged_row" in job.plan.rates)
    recorded = {}
    for at, run in sorted((stored[0] for stored in job.stored.values()), key=lambda first: -first[0]):
        if run.origin != "trigger":
            recorded.update(dict.fromkeys(job.covered(run), at))
    for era in job.eras:
        for due in job.owed(era):
            at = recorded.get(due, -math.inf)
            if at <= max(due + PROMPT + job.skew, recovered):
                continue
            window = job.jitter_window(era, due, at)
            # A pause is recorded when it ends.
            paused = any(pause.began < at <= resume.ended for pause, resume in job.pauses)
            ready = max(due + window, last_change(job, at, due))
            usual = max(ready + PROMPT + job.skew, recovered) + held
            if not paused and at > job.stops.deadline(
                ready, usual, recovered, CAUGHT_UP_WITHIN + held + unread
            ):
                yield f"{due} had no record until {at:.0f}"
                break
    for id, stored in job.stored.items():
        for (at, run), (then, _) in pairwise(stored):
            ready = max(at, run.wake_at or 0, run.lease.until if run.lease else 0)
            deadline = max(ready + PROMPT + 2 * job.skew, recovered) + held
            if run.held_by == "maintenance" and not unread:
                deadline = job.stops.deadline(at, max(at, recovered) + WOKEN_WITHIN, recovered, WOKEN_WITHIN)
            if run.unfinished and then > deadline:
                yield f"{id} was {run.state} and ready at {ready:.0f}, and was left until {then:.0f}"


def has_frozen(evidence):
    return any(commit.paused_for > LONG_PAUSE for commit in evidence.commits)


def recovery(evidence):
    """A function from a job to the time by which it has recovered from every fault."""
    frozen = has_frozen(evidence)
    return lambda ref: evidence.calm + (RECOVERY_BY_AUDIT if frozen or ref in evidence.damaged else RECOVERY)


def last_change(job, before, due):
    """An edit or a resume files the job's timer again.

    After an undelete, what came due meanwhile starts in order, one with each sweep, and `due` waits its turn.
    """
    changes = (r for r in job.requests if r.action in ("put", "resume") and r.began < before)
    caught_up = [
        undelete.ended
        + min(CAUGHT_UP_WITHIN, SWEEP * sum(len(era.due(delete.began, due - 1)) for era in job.eras))
        for delete, undelete in job.gaps
        if undelete.began < before and any(era.due(delete.began, undelete.ended) for era in job.eras)
    ]
    return max([*(request.ended for request in changes), *caught_up])


CHECKS = (nothing_is_early, jitter_is_kept, on_time_when_sound)
