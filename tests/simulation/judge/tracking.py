"""Tracked work: the run gets its real result, soon after it ends, and does not start it again unasked."""


def _ended(job):
    """Each attempt that was followed to an outcome: its arrival, when that was stored, and the attempt."""
    for arrival in job.arrivals:
        number = arrival.delivery.attempt
        versions = [
            (at, run) for at, run in job.stored[arrival.delivery.run_id] if run.attempt_count == number
        ]
        closed = next(((at, run) for at, run in versions if run.attempts[-1].outcome), None)
        if arrival.execution and closed and closed[1].reason not in ("requested", "replaced", "restored"):
            at, attempt = closed[0], closed[1].attempts[-1]
            if attempt.outcome == "accepted" or any(run.work for _, run in versions):
                yield arrival, at, attempt


def tracked_work_gets_its_real_result(job):
    for arrival, at, attempt in _ended(job):
        execution, timeout = arrival.execution, job.version_of(arrival).spec.timeout
        if attempt.outcome == "timeout":
            right = at + job.skew + 0.001 >= attempt.started_at + timeout
        else:
            right = attempt.outcome == execution.outcome and at >= execution.ends_at
        if not right:
            yield f"{arrival.label} was recorded as {attempt.outcome} at {at:.0f}, for {execution}"


def the_end_of_work_is_noticed_in_time(job):
    for arrival, at, attempt in _ended(job) if job.plan.aws_is_sound else ():
        deadline = attempt.started_at + job.version_of(arrival).spec.timeout
        over = max(min(arrival.execution.ends_at, deadline), arrival.at, arrival.unanswered_at)
        if at > over + min(max(10, (over - arrival.at) / 10), 60):
            yield f"the end of {arrival.label} was noticed after {at - over:.1f} s"


def failed_work_is_started_again_only_if_asked(job):
    for arrival, _, attempt in _ended(job):
        delivery = arrival.delivery
        started, run = job.leases.get((delivery.run_id, attempt.number + 1), (None, None))
        retried = run and run.redrives == delivery.redrives
        if retried and all(spec.retry.on_failed_work == "fail" for spec in job.specs(started, started)):
            yield f"{arrival.label} ended as {attempt.outcome}, and was started again"


CHECKS = (
    tracked_work_gets_its_real_result,
    the_end_of_work_is_noticed_in_time,
    failed_work_is_started_again_only_if_asked,
)
