"""Opening, holding, finishing and reopening runs."""

import math
from typing import Any, Final

from duly.core.decisions.draft import Draft
from duly.core.model.choices import Hold, Reason, RunState
from duly.core.model.job import Job
from duly.core.model.run import Run
from duly.core.schedule.timeline import Timeline
from duly.core.storage.frozen import replace

HOLDS: Final[dict[Hold, tuple[float, float]]] = {
    "overlap": (4, 300),
    "flow": (4, 300),
    # A gate wakes these two for their turn, so the timer is only a safeguard.
    "rate": (3600, 3600),
    "destination": (3600, 3600),
    # Runs pile up behind a dead host without limit, and looking at them must not crowd out other work.
    "room": (4, 3600),
}
"""The first and the longest wait between two looks at a held run, in seconds."""
PACE: Final = 1
"""Seconds between the runs of a catch-up or a backfill, at the least."""


def open_run(
    draft: Draft, first: int, last: int, timeline: Timeline | None = None, **fields: Any
) -> Run | None:
    """A pending run, not yet saved, for the occurrences from `first` to `last` that have none."""
    job = draft.job
    timeline = timeline or job.timeline
    due: int | None = first
    while due is not None and due <= last and Run.key_of(job.ref, job.run_id(due)) in draft.taken:
        due = timeline.after(due)
    if due is None or due > last:
        return None
    fields = {"epoch": job.epoch, "opened_at": draft.now} | fields
    if job.spec.succeed_within and timeline.schedule.exclude:
        fields["timezone"] = timeline.schedule.timezone
    run = Run(
        job=job.ref, id=job.run_id(due), job_uid=job.uid, due_at=due, fire_at=job.fire_at(due), **fields
    )
    return ending_at(run, last, timeline)


def ending_at(run: Run, last: int, timeline: Timeline) -> Run:
    """The run stretched or cut to cover the occurrences up to `last`."""
    if last > run.due_at:
        return replace(run, count=timeline.count(run.due_at, last), last_due_at=last, timeline=timeline)
    return replace(run, count=1, last_due_at=None, timeline=None) if run.timeline else run


def skip(draft: Draft, first: int, last: int, reason: Reason, **fields: Any) -> Run | None:
    run = open_run(draft, first, last, **fields)
    return run and finish(draft, run, "skipped", reason)


def take_first(draft: Draft, run: Run) -> Run:
    """Splits a waiting span: its first occurrence is returned, and the rest waits on as a span of its own."""
    if run.timeline is None:
        return run
    second = run.timeline.after(run.due_at) or run.last_due
    inherited = {"origin": run.origin, "paced_until": run.paced_until, "epoch": run.epoch}
    if rest := open_run(draft, second, run.last_due, run.timeline, **inherited):
        draft.arm(rest, draft.now + PACE)
    return ending_at(run, run.due_at, run.timeline)


def hold(draft: Draft, run: Run, by: Hold, at_most: float = math.inf) -> Run:
    """Files the run for another look. Whoever frees the way ends the wait early."""
    wait = min(wait_for(draft, run, by), at_most)
    count = run.hold_count if run.held_by == by else 0
    return draft.arm(replace(run, held_by=by, hold_count=count + 1), draft.now + wait)


def wait_for(draft: Draft, run: Run, by: Hold) -> float:
    """Until a held run's next look. It doubles each time."""
    first, longest = HOLDS[by]
    if run.paced and by == "overlap":
        # Nobody wakes it, and it has to look often enough to find the gaps between the job's other runs.
        longest = min(longest, max(draft.job.spec.timeout / 8, first))
    count = run.hold_count if run.held_by == by else 0
    return min(first * 2.0 ** min(count, 12), longest) * draft.spread(0.5)


def finish(draft: Draft, run: Run, state: RunState, reason: Reason | None = None) -> Run:
    # What a restored table does not know of may have run, whatever ends it here.
    unknown = _predates(run, draft.restored_at, by_schedule=state == "skipped")
    run = run.moved(
        state,
        reason=reason,
        ended_at=draft.now,
        held_by=None,
        hold_count=0,
        let_through=None,
        uncertain=run.uncertain or unknown or reason == "restored",
    )
    return draft.report(draft.disarm(run))


def cancel(draft: Draft, run: Run, reason: Reason) -> Run:
    if run.state == "running":
        # The lease stays on the row: its holder is still at work, and has a slot to give back.
        abandoned = replace(
            run.attempts[-1], ended_at=draft.now, outcome="lost", detail="cancelled before it reported"
        )
        if untaken := bool(run.lease and run.lease.offered_until):
            abandoned = replace(
                abandoned, outcome="unreachable", detail="cancelled before a worker took it", lacking="worker"
            )
        run = replace(run, attempts=(*run.attempts[:-1], abandoned), uncertain=run.uncertain or not untaken)
    return finish(draft, run, "cancelled", reason)


def reopen(draft: Draft, run: Run, wake: float, **changes: Any) -> Run:
    """Gives a finished run fresh attempts under the same id and due time."""
    reopened = run.moved(
        "pending",
        job_uid=draft.job.uid,
        epoch=draft.job.epoch,
        opened_at=draft.now,
        reason=None,
        ended_at=None,
        lease=None,
        blocker=None,
        spent_attempts=run.attempt_count,
        round_started_at=None,
        **changes,
    )
    return draft.report(draft.arm(reopened, wake))


def overtaken_by(run: Run, job: Job | None, restored_at: float | None) -> Reason | None:
    """The delete, restore, pause or schedule change that keeps a waiting run from going on."""
    if job is None or job.uid != run.job_uid or run.epoch < job.undeleted_in:
        return "deleted"
    if _predates(run, restored_at, by_schedule=job.spec.schedule.recurring):
        return "restored"
    if job.restored and run.epoch < job.restored.epoch:
        return "restored"
    if run.epoch != job.epoch and not run.attempts and run.origin != "trigger":
        return job.epoch_cause
    return None


def _predates(run: Run, restored_at: float | None, *, by_schedule: bool) -> bool:
    """With `by_schedule`, also a run that an edit has only now opened for an occurrence from before then."""
    if restored_at is None:
        return False
    untouched = by_schedule and run.origin == "schedule" and not (run.paced or run.attempts)
    return run.opened_at < restored_at or (untouched and run.due_at < restored_at)


def stop_if_overtaken(
    draft: Draft, run: Run, job: Job | None, restored_at: float | None = None
) -> Run | None:
    reason = overtaken_by(run, job, restored_at)
    return reason and finish(
        draft, run, "cancelled" if reason in ("deleted", "restored") else "skipped", reason
    )
