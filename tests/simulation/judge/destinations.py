"""A destination that is down is spared retries and nothing else, and they go soon after it is back."""

import math
from collections import defaultdict
from itertools import pairwise

from tests.simulation.judge.timing import recovery

PROBE_EVERY = 15
SEVERAL = 3
CLOSED_WITHIN = 15
"""After the failure that is reason enough: the note of it, and the turns that were already given out."""
BACK_WITHIN = 90


def _by_namespace(jobs):
    """All of a namespace's jobs have the same destination."""
    found = defaultdict(list)
    for job in jobs:
        found[job.ref.namespace].append(job)
    return found.values()


def _ended(jobs):
    """Each attempt that has an outcome, with its job and run."""
    return {
        (job.ref, id, attempt.number): (job, run, attempt)
        for job in jobs
        for id, stored in job.stored.items()
        for _, run in stored
        for attempt in run.attempts
        if attempt.outcome
    }.values()


def _holds(job):
    for id, stored in job.stored.items():
        purged = job.removed[id].at if id in job.removed else math.inf
        for (at, run), (then, _) in pairwise([*stored, (purged, None)]):
            if run.held_by == "destination":
                yield id, run, at, then


def only_retries_wait_and_only_after_several_jobs_fail(plan, evidence, jobs):
    for sharing in _by_namespace(jobs):
        failures = [(job.ref, a.started_at) for job, _, a in _ended(sharing) if a.outcome != "succeeded"]
        for job in sharing:
            for id, run, at, _ in _holds(job):
                if run.state != "retrying" or not job.counted(run, run.attempt_count):
                    yield f"{job.ref.id}: the first attempt of {id} was held for its destination"
                if len({ref for ref, began in failures if began < at + plan.skew}) < SEVERAL:
                    yield f"{job.ref.id}: {id} was held for a destination at which few jobs had failed"


def only_probes_that_did_no_work_are_free(plan, evidence, jobs):
    for job, run, attempt in _ended(jobs):
        if (run.id, attempt.number) in job.probes and (
            attempt.number == 1 or not (attempt.outcome == "unreachable" or attempt.status == 503)
        ):
            yield f"{job.ref.id}: {run.id}/{attempt.number} ended as {attempt.outcome}, and was not counted"


def a_destination_that_is_down_gets_only_probes(plan, evidence, jobs):
    """With AWS sound, from when enough jobs have failed there for any way of counting them to agree."""
    begin, end = plan.down
    for sharing in _by_namespace(jobs) if plan.aws_is_sound else ():
        attempts = sorted(_ended(sharing), key=lambda each: each[2].ended_at)
        # Work that began before may succeed at any time, and so open the gate.
        quiet = max([begin, *(a.ended_at for _, _, a in attempts if a.started_at < begin + 1)])
        failing, since = set(), math.inf
        for job, run, attempt in attempts:
            if attempt.status == 503 and attempt.started_at > quiet + CLOSED_WITHIN:
                failing.add(job.ref)
                if len(failing) > SEVERAL + 1 and job.counted(run, attempt.number - 1) > 0:
                    since = min(since, attempt.ended_at + CLOSED_WITHIN)
        retries = [
            (id, number)
            for job in sharing
            # Under a limit, probes can be delayed and then come together.
            if not (job.slowest_rate or job.has_flow or plan.maintained)
            for (id, number), (at, run) in job.leases.items()
            if since < at < end and job.counted(run, number - 1) and not job.was_hurried(id, -math.inf, at)
        ]
        if retries and len(retries) > (end - since) / PROBE_EVERY + 2:
            yield f"{len(retries)} retries were made in {end - since:.0f} s at a destination that was down"


def retries_go_soon_after_a_destination_is_back(plan, evidence, jobs):
    recovered = recovery(evidence)
    for sharing in _by_namespace(jobs):
        back = max(plan.faults_end, *(recovered(job.ref) for job in sharing))
        # Each of these can be given a probe's turn, and then be held by something else.
        limited = [job for job in sharing if job.slowest_rate or job.has_flow or plan.maintained]
        wasted = len({(job.ref, id) for job in limited for id, *_ in _holds(job)})
        for job in sharing:
            for id, _, at, then in _holds(job):
                if (
                    then > max(at, back) + BACK_WITHIN + wasted * PROBE_EVERY
                    and "damaged_row" not in plan.rates
                ):
                    yield f"{job.ref.id}: {id} waited for its destination until {then:.0f}, from {at:.0f}"


CHECKS = (
    only_retries_wait_and_only_after_several_jobs_fail,
    only_probes_that_did_no_work_are_free,
    a_destination_that_is_down_gets_only_probes,
    retries_go_soon_after_a_destination_is_back,
)
