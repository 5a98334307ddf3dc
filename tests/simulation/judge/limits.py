"""Overlap policies, flows and quotas, judged from when the target was at work."""

import math
from collections import defaultdict
from itertools import combinations, pairwise

from duly.core.model.namespace.settings import Namespace
from tests.simulation.judge.history import Limit

FOLLOWED_WITHIN = 30
"""Seconds in which runs must come to follow a limit that has changed, whichever way."""
TURN_TOLERANCE = 1
"""An attempt may start this long after its turn, so n attempts take at least (n - 1) / rate - 1 seconds."""


def runs_do_not_overlap(job):
    """Duly cannot stop work that has begun, so a run counts only until it is cancelled or replaced.

    A policy answers for the runs that started under it.
    """

    def policies(a, b):
        return {spec.overlap for spec in job.specs(a, b)}

    if policies(-math.inf, math.inf) == {"allow"}:
        return
    rounds = defaultdict(list)
    for arrival in job.arrivals:
        delivery, life = arrival.delivery, job.version_of(arrival).era.life
        rounds[life, delivery.run_id, delivery.redrives].append(arrival)
    periods = []
    for (life, id, redrives), arrivals in rounds.items():
        # From the first attempt to the end of the last: retrying counts as unfinished.
        begin, first = min((job.lease_of(arrival) for arrival in arrivals), key=lambda lease: lease[0])
        end = max(max([job.lease_of(a)[0], *(until for _, until in a.work)]) for a in arrivals)
        cancelled = (
            at for at, run in job.stored[id] if run.state == "cancelled" and run.redrives == redrives
        )
        periods.append((life, begin, min(end, next(cancelled, math.inf)), first))
    periods.sort(key=lambda period: period[:3])
    for (life, since, end, earlier), (same_life, begin, _, later) in combinations(periods, 2):
        if life == same_life and begin < end and "allow" not in (held := policies(since, begin)):
            yield f"{later.id} started while {earlier.id} was unfinished, with overlap in {sorted(held)}"
    queued = [
        (life, run.due_at, job.stored[run.id][0][0], begin)
        for life, begin, _, run in periods
        if run.origin != "backfill" and not (run.paced or run.redrives)
    ]
    for (life, due, joined, begin), (same_life, passed, waited_from, _) in pairwise(queued):
        if life == same_life and joined > waited_from and policies(waited_from, begin) == {"queue"}:
            yield f"the run due at {due} went ahead of the one due at {passed}"


def flows_are_kept(plan, evidence, jobs):
    through = defaultdict(list)
    for job in jobs:
        for arrival in job.arrivals:
            if flow := job.version_of(arrival).put.asked["spec"].flow:
                # The flow is read between this reading of the clock and the lease's commit.
                decided = job.lease_of(arrival)[1].attempts[-1].started_at - plan.skew
                through[job.ref.namespace, flow].append((decided, arrival))
    for name, starts in through.items():
        flow = plan.flows[name]
        limit = Limit(flow, evidence)
        settings = limit.between
        for decided, arrival in starts:
            if all(setting.paused for setting in settings(decided - 0.001, arrival.at)):
                yield f"{arrival.label} started while the flow {name} was paused"
        if flow.concurrency:
            yield from _concurrency(name, starts, settings)
        yield from _rates(name, limit, [(decided, a.at + plan.skew) for decided, a in starts])


def quotas_are_kept(plan, evidence, jobs):
    """Only with AWS sound: a dispatch that has to be sent again does not wait for a second turn."""
    for namespace, rate in plan.quotas.items():
        times = [a.at for job in jobs if job.ref.namespace == namespace for a in job.arrivals]
        flows = any(job.has_flow for job in jobs if job.ref.namespace == namespace)
        if plan.aws_is_sound and not flows:
            quota = Limit(Namespace(name=namespace, rate=rate), evidence)
            yield from _rates(namespace, quota, [(at, at) for at in times])


def _rates(name, limit, windows):
    for rate, since, until in limit.steady_rates():
        if rate:
            yield from _rate(
                name, rate, [w for w in windows if since + FOLLOWED_WITHIN < w[0] and w[1] < until]
            )


def _concurrency(name, starts, settings):
    work = sorted((*period, decided, arrival.label) for decided, arrival in starts for period in arrival.work)
    busy = []
    for begin, end, decided, label in work:
        if end <= begin:
            continue
        busy = [(until, since) for until, since in busy if until > begin] + [(end, decided)]
        # A lower limit does not stop work that a higher one admitted.
        limit = max(flow.concurrency or math.inf for flow in settings(min(since for _, since in busy), begin))
        if len(busy) > limit:
            yield f"{label} made {len(busy)} at once in the flow {name}, whose limit is {limit}"


def _rate(name, rate, windows):
    """Each attempt took its turn inside its window. No stretch of time may hold more turns than fit in it."""
    by_end = sorted(windows, key=lambda window: window[1])
    for begin, _ in windows:
        inside = (end for first, end in by_end if first >= begin)
        for gaps, end in enumerate(inside):
            if gaps / rate > end - begin + TURN_TOLERANCE + 0.01:
                yield f"{name} started {gaps + 1} attempts from {begin:.2f} to {end:.2f}, at a rate of {rate}"
                return


CHECKS = (runs_do_not_overlap,)
