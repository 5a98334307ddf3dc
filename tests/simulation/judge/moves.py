"""However it or its calendar is edited, an occurrence has one record, on a day that the calendar chose."""

import math
from collections import Counter
from itertools import pairwise

from duly.core.schedule.times import DAY
from tests import reference
from tests.simulation.ports import LATE_COMMIT


def moved_occurrences_have_one_record(mover, plan, evidence):
    first = mover.minute + mover.seconds[0]
    if evidence.requests[mover.ref][0].ended + plan.skew >= first:
        return  # It was created too late to be owed all of its occurrences.
    stored = [versions for (ref, _), versions in evidence.versions.items() if ref == mover.ref]
    runs = [versions[-1][1] for versions in stored]
    # All three are within a minute, so the seconds say which occurrence a record is of.
    dues = sorted(due for run in runs for due in _covered(mover, run))
    if (found := Counter(due % 60 for due in dues)) != Counter(mover.seconds):
        yield f"the seconds {mover.seconds} have the records {dict(found)}"
        return

    decided = first - plan.skew, min(versions[0][0] for versions in stored)
    states = _states(mover, evidence, *decided)
    if not mover.by_business_day and any(
        put["spec"].schedule.on_excluded == "skip" for put in _held(evidence.requests[mover.ref], *decided)
    ):
        states.add(False)
    if dues not in [_landings(mover, closed) for closed in states]:
        yield f"it was due at {dues}, though its day was {'closed' if True in states else 'open'}"
    for run in runs:
        if run.unfinished or (run.state != "failed" and run.reason not in (None, "excluded")):
            yield f"{run.id} is {run.state} as {run.reason}"
        elif run.reason == "excluded" and (
            run.due_at // DAY != mover.start // DAY
            or True not in _states(mover, evidence, run.due_at - plan.skew, math.inf)
        ):
            yield f"{run.id} was skipped on a day that was open"
    succeeded = {run.id for run in runs if run.state == "succeeded"}
    delivered = {arrival.delivery.run_id for arrival in evidence.arrivals if arrival.job == mover.ref}
    if not succeeded <= delivered <= {run.id for run in runs}:
        yield f"{sorted(succeeded)} succeeded, and the target got {sorted(delivered)}"


def _covered(mover, run):
    times = (mover.minute + day * DAY + second for day in (-1, 0, 1, 2) for second in mover.seconds)
    return [due for due in times if run.due_at <= due <= run.last_due]


def _landings(mover, closed):
    dates = mover.calendar(closed).dates
    first, last = (mover.minute, mover.minute + DAY) if mover.by_business_day else (mover.start, mover.start)
    return reference.occurrences(first, last + 60, **mover.fields, is_closed=lambda day: str(day) in dates)


def _states(mover, evidence, a, b):
    """Whether the day was closed, for each edit that may have held between two times."""
    return {
        mover.day in put["setting"].dates for put in _held(evidence.requests[mover.calendar(False).key], a, b)
    }


def _held(edits, a, b):
    # A try that got no answer can land after the edit that follows it.
    until = [max(later.ended, edit.ended + LATE_COMMIT * (edit.tries > 1)) for edit, later in pairwise(edits)]
    return [
        edit.asked
        for edit, end in zip(edits, [*until, math.inf], strict=True)
        if edit.began <= b and end >= a
    ]
