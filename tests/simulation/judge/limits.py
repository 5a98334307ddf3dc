"""Overlap policies, flows and quotas, judged from when the target was at work."""

import math
from collections import defaultdict
from itertools import pairwise

TURN_TOLERANCE = 1
"""An attempt may start this long after its turn, so n attempts take at least (n - 1) / rate - 1 seconds."""


def runs_do_not_overlap(job):
    """Duly cannot stop work that has begun, so a run counts only until it is cancelled or replaced."""
    if job.spec.overlap == "allow":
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
    for (life, _, end, earlier), (same_life, begin, _, later) in pairwise(periods):
        if life == same_life and begin < end:
            yield f"{later.id} started while {earlier.id} was unfinished, with overlap={job.spec.overlap}"
    if job.spec.overlap == "queue":
        queued = [
            (life, run.due_at, job.stored[run.id][0][0])
            for life, _, _, run in periods
            if run.origin != "backfill" and not (run.paced or run.redrives)
        ]
        for earlier, later in pairwise(queued):
            if earlier[0] == later[0] and earlier[2] > later[2]:
                yield f"the run due at {earlier[1]} went ahead of the one due at {later[1]}"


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
        settings = _settings(flow, evidence.requests.get(flow.key, []))
        for decided, arrival in starts:
            if all(setting.paused for setting in settings(decided - 0.001, arrival.at)):
                yield f"{arrival.label} started while the flow {name} was paused"
        if flow.concurrency:
            yield from _concurrency(name, starts, settings)
        if flow.rate:
            yield from _rate(name, flow.rate, [(decided, a.at + plan.skew) for decided, a in starts])


def quotas_are_kept(plan, jobs):
    """Only with AWS sound: a dispatch that has to be sent again does not wait for a second turn."""
    for namespace, rate in plan.quotas.items():
        times = [a.at for job in jobs if job.ref.namespace == namespace for a in job.arrivals]
        flows = any(job.has_flow for job in jobs if job.ref.namespace == namespace)
        if rate and plan.aws_is_sound and not flows:
            yield from _rate(namespace, rate, [(at, at) for at in times])


def _settings(first, requests):
    """A function from two times to the settings that the flow may have had between them."""
    flows = [first, *(request.asked["flow"] for request in requests)]
    since = [-math.inf, *(request.began for request in requests)]
    until = [*(request.ended for request in requests), math.inf]
    return lambda a, b: [
        f for f, begin, end in zip(flows, since, until, strict=True) if begin <= b and end >= a
    ]


def _concurrency(name, starts, settings):
    work = sorted((*period, decided, arrival.label) for decided, arrival in starts for period in arrival.work)
    busy = []
    for begin, end, decided, label in work:
        if end <= begin:
            continue
        busy = [(until, since) for until, since in busy if until > begin] + [(end, decided)]
        # A lower limit does not stop work that a higher one admitted.
        limit = max(flow.concurrency for flow in settings(min(since for _, since in busy), begin))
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
