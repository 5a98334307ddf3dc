"""Nothing waits without need: not for a neighbour's target, and not for a limit that has room."""

import math
from collections import defaultdict
from itertools import pairwise

from tests.simulation.judge.limits import FOLLOWED_WITHIN
from tests.simulation.judge.timing import ON_TIME, last_change
from tests.simulation.plan import NOISY, PATIENT

SHORT_TIMEOUT = 240
SLOW = 2.5
"""The engine counts 3 s, from before the start is stored."""
SURE_SHARE = 3
"""With a tenth of the real room and one dead host, two more namespaces can each have this many in flight."""


def no_neighbour_makes_a_job_late(plan, jobs):
    """With AWS sound, each step of a job that no limit applies to is taken on time, and finds room."""
    # One slow namespace cannot keep every executor of the long lane, but it can with a second.
    also_slow = [
        (begin, end)
        for job in jobs
        if job.ref.namespace not in (NOISY, PATIENT)
        and any(spec.timeout > SHORT_TIMEOUT for spec in job.specs(-math.inf, math.inf))
        for begin, end, _ in _attempts(job)
        if end - begin > 2
    ]
    for job in jobs:
        if not plan.aws_is_sound or job.ref.namespace == NOISY:
            continue
        own = [
            attempt
            for other in jobs
            if other.ref.namespace == job.ref.namespace
            for attempt in _attempts(other)
        ]
        for id, stored in job.stored.items():
            # A dispatch is sent, and so finds its lane, up to a minute ahead.
            specs = job.specs(min(stored[0][0], stored[0][1].fire_at) - 60, stored[-1][0])
            if any(spec.timeout > SHORT_TIMEOUT for spec in specs) and (
                job.ref.namespace != PATIENT
                or any(begin <= stored[0][0] and stored[0][1].fire_at <= end + 2 for begin, end in also_slow)
            ):
                continue
            for at, run in stored:
                if (
                    run.held_by == "room"
                    and not (job.ref.namespace == PATIENT and _is_slow_at(own, at))
                    and sum(begin - 1 <= at <= end + 1 for begin, end, _ in own) < SURE_SHARE
                ):
                    yield f"{job.ref.id}: {id} had no room at {at:.1f}, though its namespace used little"
            if job.slowest_rate or job.has_flow:
                continue
            at, run = stored[0]
            ready = max(
                run.fire_at, last_change(job, at, run.due_at) if run.origin == "schedule" else math.inf
            )
            if run.state == "running" and at > ready + ON_TIME and not job.stops.may_delay(ready, at):
                yield f"{job.ref.id}: {id} started {at - ready:.1f} s late"
            for (at, run), (then, _) in pairwise(stored):
                if run.waiting and then > max(at, run.wake_at) + ON_TIME:
                    yield f"{job.ref.id}: {id} was ready at {run.wake_at:.1f}, and was left until {then:.1f}"


def _is_slow_at(attempts, at):
    """The spare is kept for hosts with no slow attempt in flight, and the weather can hang any target."""
    return any(begin + SLOW <= min(at, end) and at <= end + 2 for begin, end, _ in attempts)


def runs_wait_only_while_a_limit_is_used_up(jobs, recovered):
    """No wait for a flow or a quota includes half a minute in which each of them had room."""
    attempts = defaultdict(list)
    for job in jobs:
        attempts[job.ref.namespace] += _attempts(job)
    for job in jobs:
        since_faults = max(recovered(other.ref) for other in jobs if other.ref.namespace == job.ref.namespace)
        for id, begin, end in _waits(job):
            at = max(begin, since_faults)
            while at + FOLLOWED_WITHIN < end:
                if not _used_up(job, attempts[job.ref.namespace], at, at + FOLLOWED_WITHIN):
                    yield f"{job.ref.id}: {id} waited from {at:.0f} until {end:.0f} for a limit that had room"
                    break
                at += 5


def _waits(job):
    """From when a run was ready but for a limit, until it was woken or ended."""
    for id, stored in job.stored.items():
        at, run = stored[0]
        if job.slowest_rate and run.origin == "schedule" and run.state != "skipped" and not run.paced:
            # An occurrence cannot have its turn before the one before it has.
            earlier = [first[0][0] for first in job.stored.values() if first[0][0] < at]
            yield id, max(run.fire_at, last_change(job, at, run.due_at), *earlier), at
        since = None
        for (at, run), (then, following) in pairwise(stored):
            if run.held_by in ("flow", "rate"):
                since = since or at
                # A look that leaves it among the waiters does not end the wait.
                if not (run.among_waiters and following.among_waiters):
                    yield id, since, then
                    since = None
            elif run.waiting and not run.blocked:
                yield id, run.wake_at, then


def _used_up(job, attempts, a, b):
    versions = [v for v in job.versions.values() if v.put.began <= b and v.replaced.ended >= a]
    if not versions:
        return True  # The job is gone, so the run waits for nothing. It ends when someone looks at it.
    if any(pause.began <= b and resume.ended >= a for pause, resume in job.pauses):
        return True
    if job.stops.may_delay(a, b) or _rate_used_up(job.quota.between(a, b), attempts, a, b):
        return True
    for name in {version.put.asked["spec"].flow for version in versions} - {None}:
        settings, through = job.flows[name].between(a, b), [each for each in attempts if each[2] == name]
        fewest = min(setting.concurrency or math.inf for setting in settings)
        moments = [a, *(begin for begin, _, _ in through if a < begin <= b)]
        full = any(sum(begin <= at < end for begin, end, _ in through) >= fewest for at in moments)
        if full or any(setting.paused for setting in settings) or _rate_used_up(settings, through, a, b):
            return True
    return False


def _rate_used_up(settings, attempts, a, b):
    """At least half of its turns were used. For a slow rate, that is a start whose turn reaches past `a`."""
    return any(
        sum(a - 1 / rate < begin <= b for begin, _, _ in attempts) >= max(rate * (b - a) // 2, 1)
        for rate in {setting.rate for setting in settings} - {None}
    )


def _attempts(job):
    """When each attempt began and ended, and its flow. One that was cancelled keeps its slot for a time."""
    found = []
    for (id, number), (began, leased) in job.leases.items():
        versions = [v for v in job.versions.values() if v.put.began <= began]
        same = [(at, run) for at, run in job.stored[id] if at >= began]
        ended = next((at for at, run in same if run.lease is None or run.attempt_count > number), None)
        until = max(run.lease.until for _, run in same if run.lease and run.attempt_count == number)
        cancelled = any(run.state == "cancelled" and run.attempt_count == number for _, run in same)
        flow = (
            leased.lease.slot.partition.split("#")[2]
            if leased.lease.slot
            else versions[-1].put.asked["spec"].flow
        )
        found.append((began, until if cancelled or ended is None else ended, flow))
    return found
