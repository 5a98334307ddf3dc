"""An acknowledged change holds. An attempt starts when its lease commits, and must arrive within it."""

from itertools import pairwise

from duly.core.decisions.edits import Deletion

REDRIVES_PER_SECOND = 10


def attempts_use_the_job_as_it_is(job):
    """After a delete there is no job, so no attempt starts."""
    for arrival in job.arrivals:
        started, run = job.lease_of(arrival)
        version = job.version_of(arrival)
        if started > version.replaced.ended:
            yield f"{arrival.label} started at {started}, after a {version.replaced.action} was acknowledged"
        if run.job_uid != version.put.reply.uid:
            yield f"{arrival.label} belongs to a deleted job, and was delivered for its successor"
        delivery, by_callback = arrival.delivery, version.spec.completion == "callback"
        if delivery.timeout > version.spec.timeout or bool(delivery.callback_token) != by_callback:
            yield f"{arrival.label} did not follow the job's timeout and completion"
        if arrival.at > run.lease.until + job.skew:
            yield f"{arrival.label} reached the target after its lease had run out"


def runs_come_from_the_present_schedule(job):
    allowed = {id(era): job.inherited(era, job.allowed) for era in job.eras}
    for arrival in job.arrivals:
        started, run = job.lease_of(arrival)
        era, due = job.version_of(arrival).era, arrival.delivery.due_at
        if run.attempt_count > 1 or run.origin == "trigger" or job.redrives_of(due):
            continue
        if run.origin == "backfill":
            if due not in job.inherited(era, job.backfilled):
                yield f"{arrival.label} is a backfill that nobody asked of this schedule"
            continue
        if due not in allowed[id(era)]:
            yield f"{arrival.label} started under a schedule that it was never due in"
        for pause, resume in job.pauses:
            overtaken = era.schedule.recurring and due < resume.began - job.skew
            overtaken = overtaken and not _is_a_resumed_one_off(job, resume, due)
            if started > pause.ended and (started < resume.began or overtaken):
                yield f"{arrival.label} started at {started}, in spite of the pause at {pause.ended}"


def _is_a_resumed_one_off(job, resume, due):
    """It keeps its occurrence through a pause, and so does a later schedule that has the same time."""
    eras = (era for era in job.eras if era.opened.ended <= resume.began and resume.ended <= era.closed.began)
    return any(not era.schedule.recurring and due in era.times for era in eras)


def cancels_hold(job):
    for request in job.asked("cancel"):
        if not request.acknowledged:
            continue
        cancelled = request.reply
        for (id, number), (started, run) in job.leases.items():
            in_span = cancelled.count > 1 and run.job_uid == cancelled.job_uid and run.origin != "trigger"
            named = id == cancelled.id or (in_span and run.paced and run.due_at in job.covered(cancelled))
            redriven = any(r.ended > request.began and r.began < started for r in job.redrives_of(run.due_at))
            if named and started > request.ended and not redriven:
                yield f"{id}/{number} started after its cancel was acknowledged"


def restarts_stop_waiting_runs(job):
    for put in job.asked("put"):
        for id, stored in job.stored.items() if put.acknowledged and put.asked["restart"] else ():
            # A run that was in flight at some moment of the request may have been so when it took effect.
            seen = [(job.seen_late.get((run.key, run.revision), at), at, run) for at, run in stored]
            before = [run for seen_at, _, run in seen if seen_at < put.began][-1:]
            states = before + [run for seen_at, at, run in seen if put.began <= seen_at and at <= put.ended]
            mine = before and before[0].origin != "trigger" and before[0].job_uid == put.reply.uid
            series = put.reply.spec.schedule.recurring and put.reply.timeline
            is_kept = mine and series and series.latest(before[0].due_at) == before[0].due_at
            # The evidence backdates a start that is taken back, which the restart saw as in flight.
            is_backdated = mine and any(run is before[0] for at, run in stored if at > put.ended)
            is_stopped = is_backdated and not job.runs[id].attempts
            if mine and not is_kept and not is_stopped and all(run.waiting for run in states):
                yield f"{id} was still waiting after the restart at {put.ended}"


def prevented_means_prevented(job):
    for era in job.eras:
        reply = era.closed.reply
        if isinstance(reply, Deletion) and reply.prevented and not era.schedule.recurring:
            for arrival in job.arrivals:
                run = job.lease_of(arrival)[1]
                mine = job.version_of(arrival).era is era and run.due_at in era.times
                if mine and run.origin == "schedule" and not job.asked("trigger"):
                    yield f"{arrival.label} was delivered, though its delete said that it was prevented"


def reopened_runs_stay_reopened(job):
    for request in job.redrives:
        if request.acknowledged and job.runs[request.reply.id].redrives < request.reply.redrives:
            yield f"the redrive of {request.reply.id} was acknowledged and lost"
    stretches = [
        s for request in job.asked("backfill") if request.acknowledged for s in request.reply.stretches
    ]
    for stretch in stretches:
        for due in (stretch.first, stretch.last):
            if not any(run.origin == "backfill" and due in job.covered(run) for run in job.runs.values()):
                yield f"the backfill of {due} was acknowledged and lost"


def bulk_redrives_are_of_failed_runs_and_paced(jobs):
    by_ref = {job.ref: job for job in jobs}
    for bulk in next((job.bulk_redrives for job in jobs if job.bulk_redrives), ()):
        wakes = []
        for item in bulk.reply.items if bulk.acknowledged else ():
            stored = (run for _, run in by_ref[item.run.job].stored[item.run.id])
            for before, run in pairwise(stored if item.refusal is None else ()):
                if before.redrives < run.redrives == item.run.redrives:
                    wakes.append(run.wake_at)
                    if before.state != "failed":
                        yield f"{run.id} was {before.state} when a redrive of failed runs took it"
        for ahead, wake in enumerate(sorted(wakes)):
            if wake < bulk.began + ahead / REDRIVES_PER_SECOND - jobs[0].skew - 0.01:
                yield f"the bulk redrive at {bulk.began} was to start {ahead + 1} runs by {wake}"


CHECKS = (
    attempts_use_the_job_as_it_is,
    runs_come_from_the_present_schedule,
    cancels_hold,
    restarts_stop_waiting_runs,
    prevented_means_prevented,
    reopened_runs_stay_reopened,
)
