"""What a backup says of a job beyond its document, and how another deployment carries on from there."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Final

from duly.core.decisions import attempts, edits, lifecycle, occurrence, tracking
from duly.core.decisions.draft import Draft
from duly.core.model.choices import Origin, RunState
from duly.core.model.delivery import Result
from duly.core.model.job import Job, JobRef, Restoration
from duly.core.model.namespace.change import Change
from duly.core.model.namespace.maintenance import Maintenance
from duly.core.model.namespace.subscription import Streak
from duly.core.model.run import Attempt, Run
from duly.core.model.spec import JobSpec
from duly.core.schedule.calendars import ClosedDays, Moves
from duly.core.schedule.timeline import Timeline
from duly.core.storage.codec import stored
from duly.core.storage.frozen import replace
from duly.core.storage.rows import ABSENT

RUNS_WITH_THE_JOB: Final = 30
"""Each takes up to three of a transaction's 100 writes."""


@dataclass(frozen=True, kw_only=True)
class CarriedRun:
    """An unfinished run, without its timer, lease or hold. Names mean what they do in `Run`."""

    id: str
    job_id: str
    job_uid: str
    origin: Origin = "schedule"
    state: RunState = "pending"
    due_at: int
    fire_at: int
    last_due_at: int | None = None
    timeline: Timeline | None = None
    timezone: str | None = stored(None, since=3)
    paced_until: int | None = None
    started_at: float | None = None
    attempts: tuple[Attempt, ...] = ()
    spent_attempts: int = 0
    untaken: int = stored(0, since=3)
    redrives: int = 0
    uncertain: bool = False
    checkpoint: str | None = None
    next_attempt_at: float | None = None
    """None if it was only being held."""
    age: float | None = None
    """How much of its `max_age` it will have used by its next attempt."""


@dataclass(frozen=True, kw_only=True)
class Progress:
    """How far a job has got. Names mean what they do in `Job`."""

    uid: str
    version: int = 1
    anchor: int
    counted_from: int | None = None
    spent: int = stored(0, since=3)
    moves: Moves | None = None
    look_at: int | None = None
    next_due: int | None = None
    created_at: float
    created_by: str
    edited_at: float | None = None
    rescheduled_at: float | None = None
    declared: bool = stored(False, since=3)
    stopped: bool = False
    """Maintenance was on, so nothing from `next_due` on has run."""
    runs: tuple[CarriedRun, ...] = ()
    """Those that its overlap policy reckons with. They must be there before the job next fires."""
    as_of: float | None = stored(None, since=3)
    """Until when this copy of the job could fire."""
    streak: Streak | None = stored(None, since=3)


@dataclass(frozen=True, kw_only=True)
class Traces:
    """What the deployment that is restored into knows of a job with that id."""

    job: Job | None
    """Its row, even if that has expired."""
    deletion: Change | None
    """The last time that this very job was deleted here."""
    last_run: Run | None
    """The latest of the schedule's runs that this job had, or that another under its id attempted."""
    runs: Mapping[str, Run]
    """Those that the backup has too."""


_OF_A_JOB: Final = [name for name in Progress.__dataclass_fields__ if name in Job.__dataclass_fields__]
_OF_A_RUN: Final = [name for name in CarriedRun.__dataclass_fields__ if name in Run.__dataclass_fields__]


def progress_of(
    job: Job, runs: list[Run], streak: Streak | None, maintenance: Maintenance, now: float
) -> Progress:
    return Progress(
        **{name: getattr(job, name) for name in _OF_A_JOB},
        stopped=maintenance.is_on(now),
        runs=tuple(carried(run, now) for run in runs),
        as_of=_as_of(job, maintenance, now),
        streak=streak if streak and streak.job_uid == job.uid and streak.failures else None,
    )


def _as_of(job: Job, maintenance: Maintenance, now: float) -> float:
    if maintenance.since is None or not maintenance.is_on(now):
        return round(now, 3)
    return max(maintenance.since, (job.restored and job.restored.as_of) or 0)


def is_behind(job: Job, progress: Progress, maintenance: Maintenance, now: float) -> bool:
    """Whether the backup has a later copy of this very job, which has gone on elsewhere."""
    if job.uid != progress.uid:
        return False
    if maintenance.is_on(now) and (progress.as_of or 0) > _as_of(job, maintenance, now):
        return True
    # An earlier version may have had a schedule with a later occurrence.
    if job.next_due is None or job.next_due > (progress.as_of or now) or job.version > progress.version:
        return False
    return progress.next_due is None or job.next_due < progress.next_due


def carried(run: Run, now: float) -> CarriedRun:
    own = {name: getattr(run, name) for name in _OF_A_RUN}
    own["attempts"] = tuple(replace(attempt, lease_id="") for attempt in run.attempts)
    ages_until = (run.wake_at if run.held_by == "maintenance" else run.starts_at) or now
    age = None if run.round_started_at is None else round(ages_until - run.round_started_at, 3)
    return CarriedRun(**own, job_id=run.job.id, next_attempt_at=run.starts_at, age=age)


def restore_job(
    draft: Draft,
    ref: JobRef,
    spec: JobSpec,
    progress: Progress,
    traces: Traces,
    *,
    paused: bool,
    excluded: ClosedDays,
    cut_off: int | None,
) -> None:
    """Takes the place of any job that has the id. Before `cut_off`, anything may have run."""
    over, deletion, now = traces.job, traces.deletion, draft.now
    # Higher than any that this job's runs and log entries have had here.
    epoch = 1 + max(deletion.sequence if deletion else 0, *((over.epoch, over.changes) if over else (0,)))
    may_have_run_here = deletion is not None or not progress.stopped
    since = (progress.as_of or now) if may_have_run_here else now
    job = Job(
        **{name: getattr(progress, name) for name in _OF_A_JOB},
        namespace=ref.namespace,
        id=ref.id,
        spec=spec,
        paused=paused,
        epoch=epoch,
        changes=epoch,
        restored=Restoration(epoch=epoch, as_of=progress.as_of, known_since=since),
        revision=over.revision if over else ABSENT,
        timer=over.timer if over else None,
        payload_id=over.payload_id if over else None,
    )
    draft.found_job = job if paused else replace(job.under(excluded), look_at=None)
    edits.place_payload(draft, spec.payload)
    for run in progress.runs[:RUNS_WITH_THE_JOB]:
        restore_run(draft, run, traces.runs.get(run.id), cut_off, listed=True)
    _pass_what_is_recorded(draft, traces)
    if not paused and cut_off is not None:
        occurrence.skip_due(draft, "restored", _first_to_fire(draft.job, cut_off))
    elif not paused and progress.stopped:
        _catch_up(draft)
    elif not paused:
        # History this old has expired, so it cannot show that these did not run.
        occurrence.skip_due(draft, "restored", int(now - draft.history))
    draft.arm_job()


def _pass_what_is_recorded(draft: Draft, traces: Traces) -> None:
    """A delete records all that is due, and its log entry outlasts those records."""
    job, last = draft.job, traces.last_run
    own = last.last_due if last and last.job_uid == job.uid else 0
    recorded = max(own, int(traces.deletion.at) if traces.deletion else 0)
    if job.next_due is not None and job.next_due <= recorded:
        if not job.spec.schedule.recurring:
            # It has no record if it was put off after the backup.
            lifecycle.skip(draft, job.next_due, job.next_due, "restored")
        draft.update_job(next_due=job.timeline.after(recorded))
    if last and not own:
        occurrence.skip_due(draft, "restored", last.last_due + 1)


def restore_run(
    draft: Draft, carried: CarriedRun, found: Run | None, cut_off: int | None, *, listed: bool
) -> bool:
    """`found` is this deployment's record of the run. Says whether the backup's has taken its place."""
    job, now = draft.job, draft.now
    if found and not _is_superseded(found, carried, job):
        return False
    wake = max(carried.next_attempt_at or now, now)
    run = Run(
        **{name: getattr(carried, name) for name in _OF_A_RUN},
        job=job.ref,
        epoch=job.epoch,
        opened_at=now,
        round_started_at=None if carried.age is None else round(wake - carried.age, 3),
        revision=found.revision if found else ABSENT,
        timer=found.timer if found else None,
    )
    if run.timeline:
        run = lifecycle.ending_at(run, run.last_due, run.timeline)
    may_have_expired = not found and (job.restored is None or job.restored.known_since < now - draft.history)
    if may_have_expired or (cut_off is not None and (carried.next_attempt_at or 0) < cut_off):
        _give_up(draft, run)
    elif run.work:
        tracking.follow(draft, run, run.work, now)
    elif run.state == "running":
        attempts.end(draft, run, Result("lost", detail="it was in flight when the backup was made"))
    else:
        draft.arm(run, wake)
    if listed:
        draft.update_job(unfinished=(*draft.job.unfinished, run.id))
    return True


def _is_superseded(found: Run, carried: CarriedRun, job: Job) -> bool:
    """It dates from before the job's restore, and has got no further than the backup's."""
    if job.restored is None or found.epoch >= job.restored.epoch or found.redrives > carried.redrives:
        return False
    further = found.attempt_count > (carried.attempts[-1].number if carried.attempts else 0)
    stranded = found.waiting or found.reason in ("deleted", "restored") or found.redrives < carried.redrives
    # An attempt that was in flight then has since had an outcome, which only this record knows.
    settled = carried.state == "running" and found.attempt_count == carried.attempts[-1].number
    return stranded and not (further or settled or found.state == "running")


def restore_streak(draft: Draft, progress: Progress, found: Streak) -> None:
    """So that a job which was reported as failing is reported as recovered."""
    if found.job_uid == progress.uid and found.at >= (progress.as_of or 0):
        return
    if progress.streak:
        at, expires_at = max(draft.now, found.at), math.ceil(draft.now + 2 * draft.history)
        here = replace(progress.streak, job=found.job, revision=found.revision, last_event=found.last_event)
        draft.put(replace(here, at=at, expires_at=expires_at))
    elif found.revision:
        draft.delete(found.key, found.revision)


def _give_up(draft: Draft, run: Run) -> None:
    if run.attempts:
        lifecycle.cancel(draft, run, "restored")
    else:
        lifecycle.finish(draft, run, "skipped", "restored")


def _first_to_fire(job: Job, time: float) -> int:
    """The due time from which occurrences fire at `time` or later."""
    return int(time) - (0 if job.next_due is None else job.fire_at(job.next_due) - job.next_due)


def _catch_up(draft: Draft) -> None:
    """A move leaves no gap: what came due in it runs, as under `missed: all`."""
    job = draft.job
    if job.next_due is None or job.fire_at(job.next_due) >= draft.now:
        return
    last = max(job.next_due, job.timeline.latest(_first_to_fire(job, draft.now)) or 0)
    oldest = max(job.next_due, job.timeline.nth_latest(last, job.spec.catch_up_limit) or 0)
    if oldest > job.next_due:
        too_many = job.timeline.latest(oldest - 1) or job.next_due
        lifecycle.skip(draft, job.next_due, too_many, "maintenance")
    if run := lifecycle.open_run(draft, oldest, last, paced_until=last):
        draft.arm(run, draft.now)
    draft.update_job(next_due=job.timeline.after(last))
