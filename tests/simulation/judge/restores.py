"""Through moves there and back, deletes and restores, no work is repeated and none is lost."""

import math
from collections import Counter, defaultdict

from tests.simulation.judge.timers import everything_unfinished_has_a_timer


def restores_repeat_nothing(story):
    sent = Counter((each.job.id, each.delivery.due_at, each.delivery.attempt) for each in story.arrivals)
    yield from (
        f"{id}: attempt {n} for {due} was sent twice" for (id, due, n), times in sent.items() if times > 1
    )
    succeeded = {
        (run.job, run.due_at): run.attempt_count
        for run in (*story.here.runs, *story.there.runs)
        if run.state == "succeeded"
    }
    for each in story.arrivals:
        if each.delivery.attempt > succeeded.get((each.job, each.delivery.due_at), math.inf):
            yield f"{each.job.id}: {each.label} was sent after its run had succeeded"


def restores_lose_nothing(story):
    """An occurrence runs to its end in one deployment, unless a policy or a delete stood in its way."""
    endings = defaultdict(set)
    for run in (*story.here.runs, *story.there.runs):
        for due in _dues(story.specs[run.job].schedule):
            if run.due_at <= due <= run.last_due and not run.unfinished:
                endings[run.job, due].add(run.state if run.state in ("succeeded", "failed") else run.reason)
    for ref, spec in story.specs.items():
        allowed = {"succeeded", "failed", *(("missed", "maintenance") if spec.missed != "all" else ())}
        for due in _dues(spec.schedule):
            deleted = {"deleted", "restored"} if due <= story.gone_until.get(ref, 0) else set()
            if due > story.created_at[ref] and not endings[ref, due] & (allowed | deleted):
                yield f"{ref.id}: {due} ended only as {endings[ref, due] or 'nothing'}"


def restores_come_to_an_end(story):
    if not story.finished:
        yield "a request of the operator's was never answered"
    yield from (f"{run.job.id}: {run.id} is still {run.state}" for run in story.here.runs if run.unfinished)


def restores_leave_timers_for_everything(story):
    """After each commit. What is left at the end is not judged, as one deployment stays in maintenance."""
    for deployment in (story.here, story.there):
        yield from (
            each for each in everything_unfinished_has_a_timer(deployment.evidence) if " never " not in each
        )


def _dues(schedule):
    return range(schedule.start, schedule.end + 1, schedule.every) if schedule.recurring else [schedule.at]


CHECKS = (
    restores_repeat_nothing,
    restores_lose_nothing,
    restores_come_to_an_end,
    restores_leave_timers_for_everything,
)
