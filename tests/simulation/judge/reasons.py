"""Nothing is silently skipped: each run that did not succeed gives a reason, and the reason is true."""

import math
from itertools import pairwise

QUIET_PERIOD = 900


def every_run_is_explained(job):
    for id, stored in job.stored.items():
        if job.runs[id].unfinished and id not in job.removed:
            yield f"{id} is still {job.runs[id].state}"
        for (_, before), (at, run) in pairwise([(0, None), *stored]):
            # A backfill that cuts up a skipped span copies its reason to the parts.
            just_ended = not run.unfinished and (before.unfinished if before else not _is_a_part(job, run))
            if just_ended and run.state != "succeeded" and not _is_true(job, run, at):
                yield f"{id} is {run.state} as {run.reason}, which is not so"


def _is_a_part(job, run):
    return any(
        other.id != run.id and (other.opened_at, other.reason) == (run.opened_at, run.reason)
        for stored in job.stored.values()
        for _, other in stored
        if other.due_at < run.due_at <= other.last_due
    )


def _is_true(job, run, at):
    # A change can overtake a run at any time between its being due and its ending.
    since = min(run.due_at, run.opened_at) - job.skew
    match run.reason:
        case "paused":
            return any(pause.began < at and resume.ended > since for pause, resume in job.pauses)
        case "edited":
            return any(
                e.closed.action == "put" and e.closed.began < at and e.closed.ended > since for e in job.eras
            )
        case "deleted":
            return any(request.began < at and request.ended > since for request in job.asked("delete"))
        case "requested":
            # A cancel also stops what waits after it in the same catch-up or backfill.
            named = [request.asked["run"] for request in job.asked("cancel")]
            return any(other.id == run.id or _leads(job, other, run) for other in named)
        case "excluded":
            return any(all(job.is_holiday(due, era.schedule) for due in job.covered(run)) for era in job.eras)
        case "restored":
            opened = run.opened_at if run.attempts or run.paced else min(run.opened_at, run.due_at)
            since = run.last_due if run.state == "skipped" else opened
            return bool(job.restore) and job.restore.at < at and since < job.restore.cut_off
        case "replaced" if run.origin != "trigger" and any(
            (put.asked["restart"] or _moves_a_one_off(job, put, run)) and put.began < at <= put.ended
            for put in job.asked("put")
        ):
            return True
        case "rejected":
            # The target's 409 means only that an earlier attempt is still at work.
            return run.attempts[-1].status == 404
    return any(_follows_policy(job, spec, run, at) for spec in job.specs_behind(run.ended_at, at))


def _moves_a_one_off(job, put, run):
    new = put.asked["spec"].schedule
    olds = [spec.schedule for spec in job.specs(put.began, put.ended)]
    return run.attempts and not new.recurring and any(old != new and not old.recurring for old in olds)


def _follows_policy(job, spec, run, at):
    match run.reason:
        case "missed" | "maintenance":
            return _was_missed(job, spec, run, at)
        case "overlap":
            return _others_unfinished(job, run, at) >= {"skip": 1, "queue": 100}.get(spec.overlap, 10**9)
        case "replaced":
            return spec.overlap == "replace" and any(stored[0][0] == at for stored in job.stored.values())
        case "attempts_exhausted":
            return job.counted(run, run.attempt_count) >= spec.retry.max_attempts
        case "outcome_unknown":
            return spec.retry.on_unknown == "fail" and run.attempts[-1].outcome in ("timeout", "lost")
        case "work_failed":
            tracked = any(
                each.work and each.attempt_count == run.attempt_count for _, each in job.stored[run.id]
            )
            return spec.retry.on_failed_work == "fail" and tracked
        case "too_old":
            made = (attempt for _, stored in job.stored[run.id] for attempt in stored.attempts)
            first = max(each.started_at for each in made if each.number == run.spent_attempts + 1)
            return at + job.skew + spec.retry.max_backoff > first + spec.retry.max_age
    return False


def _leads(job, named, run):
    same = any(earlier.paced_until == run.paced_until for _, earlier in job.stored[named.id])
    return run.paced and same and named.due_at <= run.due_at


def _was_missed(job, spec, run, at):
    """Past its grace, and followed by as many late occurrences as the policy runs in its place."""
    late = at + job.skew - spec.grace
    kept = {"skip": 0, "once": 1, "all": spec.catch_up_limit}[spec.missed]
    eras = [
        era for era in job.eras if run.last_due in era.times and era.opened.began < at <= era.closed.ended
    ]
    # With AWS sound, only a user can make an occurrence late: time held by a limit does not count.
    if job.plan.aws_is_sound and not job.stops.may_delay(run.due_at, at):
        late_one_offs = [
            era for era in eras if not era.schedule.recurring and _late_by_request(job, era, run)
        ]
        eras = eras if job.was_deleted(run.due_at, at) else late_one_offs
    return run.last_due < late and any(len(era.due(run.last_due, late)) >= kept for era in eras)


def _late_by_request(job, era, run):
    changes = [request for request in job.requests if request.action in ("put", "resume")]
    return any(request.ended > run.due_at for request in changes) or era.opened.ended > run.due_at


def _others_unfinished(job, run, at):
    """How many other runs were unfinished at some time in the life of the decision."""
    count = 0
    for id, stored in job.stored.items():
        ends = [job.seen_late.get((later.key, later.revision), when) for when, later in stored[1:]]
        count += id != run.id and any(
            other.unfinished and begin <= at and end >= run.opened_at - job.skew - 0.001
            for (begin, other), end in zip(stored, [*ends, at], strict=True)
        )
    return count


def policies_are_kept(job):
    for arrival in job.arrivals:
        run, era = job.lease_of(arrival)[1], job.version_of(arrival).era
        if run.attempt_count > 1 or run.origin == "trigger" or job.redrives_of(run.due_at):
            continue
        if job.is_holiday(run.due_at, era.schedule):
            yield f"{arrival.label} ran on an excluded date"
        if run.origin != "schedule" or job.slowest_rate:
            continue
        # A catch-up goes on under whatever policy follows the one that began it.
        opened = job.stored[run.id][0][0]
        specs = job.specs_behind(run.due_at if run.paced else run.opened_at, opened)
        judged = run.opened_at
        if job.stops.may_delay(-math.inf, opened):
            # What is within its grace as the restart reaches the job then waits for the runs before it.
            firsts = (stored[0][1] for stored in job.stored.values() if stored[0][1].origin == "schedule")
            judged = min([judged, *(r.opened_at for r in firsts if r.due_at < run.due_at <= r.opened_at)])
        late = judged - run.due_at - job.jitter_window(era, run.due_at, opened)
        if all(spec.missed == "skip" and late > spec.grace + 0.001 for spec in specs):
            yield f"{arrival.label} ran though it was past its grace"


def owners_are_told(job, notices):
    """Of each run that stays failed or missed, by a notice of its own or by one that counts it."""
    bad = [run for run in job.runs.values() if _is_bad(run) and not _is_a_part(job, run)]
    owed = len(bad)
    if bad and max((at for at, _ in notices), default=0) < max(run.ended_at for run in bad) - job.skew:
        yield "no notice followed the last run that failed or was missed"
    told = sum(1 + notice.others for _, notice in notices)
    if told < owed:
        yield f"{owed} runs failed or were missed, and notices speak of {told}"
    for _, notice in notices:
        named = (stored for id, stored in job.stored.items() if id.rstrip("'") == notice.run_id)
        if not any(_is_bad(run) for stored in named for _, run in stored):
            yield f"{notice.run_id} got a notice, and neither failed nor was missed"
    if job.plan.aws_is_sound:
        for (earlier, _), (later, notice) in pairwise(notices):
            if later - earlier < QUIET_PERIOD:
                yield f"the notice of {notice.run_id} came {later - earlier:.0f} s after the last"


def _is_bad(run):
    return run.state == "failed" or run.reason in ("missed", "maintenance")


CHECKS = (every_run_is_explained, policies_are_kept)
