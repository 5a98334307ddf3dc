"""One request that creates, edits, pauses or undeletes a job."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Final

from duly.core.decisions import change_log, edits, lifecycle, rescheduling
from duly.core.decisions.draft import Draft
from duly.core.decisions.gate import rate_delay
from duly.core.decisions.history import undoing
from duly.core.decisions.periods import warnings_about_period
from duly.core.model import credentials
from duly.core.model.gate import limit_of
from duly.core.model.job import Job, JobRef
from duly.core.model.namespace.change import Action, Change
from duly.core.model.run import Run
from duly.core.model.spec import JobSpec
from duly.core.model.timer import Timer
from duly.core.schedule.calendars import ALL_OPEN, ClosedDays
from duly.core.storage.frozen import replace
from duly.core.storage.rows import ABSENT
from duly.engine import named_targets
from duly.engine.gates import entrance
from duly.engine.migration import format_3_marks
from duly.engine.operations import job_checks
from duly.engine.operations.listing import page_of
from duly.engine.operations.namespace.named import note_in_use
from duly.engine.store import reads
from duly.engine.store.change_log import keep_creation, kept_payload
from duly.engine.store.context import Context
from duly.engine.store.transactions import transact
from duly.engine.store.unreadable import if_possible
from duly.ports import Targets

RUNS_SETTLED_AT_ONCE: Final = 40
"""Of the waiting runs that a change overtakes. Any more are settled when their timers wake."""

Revise = Callable[[Job | None], tuple[JobSpec, bool | None]]
"""From the job as it stands to the spec it should have and whether it should be paused (None: as it is)."""


@dataclass(frozen=True)
class Saved:
    job: Job
    created: bool = False
    fields: tuple[str, ...] = ()
    """The names of the fields that changed, `paused` among them, and the path of each credential that did."""
    warnings: tuple[str, ...] = ()
    before: Job | None = None
    """The job that an edit found."""

    @property
    def changed(self) -> bool:
        return self.created or bool(self.fields)


@dataclass(frozen=True)
class Revision:
    context: Context
    targets: Targets
    ref: JobRef
    revise: Revise
    """Called again whenever the job changes under it."""
    by: str
    note: str | None = None
    dry_run: bool = False
    action: Action = "edited"
    marks: edits.Marks = edits.UNMARKED
    deletion_to_undo: Callable[[Draft], Change | None] = lambda _: None
    """Asked if there is no job. One that was deleted is then undeleted and edited in one commit."""
    anchor: int | None = None
    """What a schedule that is put back counted from."""

    def apply(self) -> Saved:
        context, namespace, uid = self.context, self.ref.namespace, self.context.ids.new()
        drafted: dict[str, Saved] = {}

        def decide(draft: Draft) -> Saved:
            stored = context.table.get(Job, self.ref.key)
            if stored and stored.uid == uid:
                # Created by an earlier try whose reply was lost.
                return drafted[uid]
            saved = self._decide(draft, stored, uid)
            drafted[saved.job.uid] = saved
            return saved

        saved = transact(context, namespace, decide, dry_run=self.dry_run)
        if saved.created and not self.dry_run:
            note_in_use(context, namespace)
        if {"flow", "target"} & {*saved.fields} and not self.dry_run:
            # The edit has been stored, so nothing that goes wrong here may fail the request.
            with if_possible(context):
                entrance.leave_old_gates(context, saved.job)
        return saved

    @property
    def _restarts(self) -> bool:
        return self.action == "restarted"

    def _decide(self, draft: Draft, stored: Job | None, uid: str) -> Saved:
        context, ref = self.context, self.ref
        job = stored if stored and not stored.expired(draft.now) else None
        current = job and replace(job, spec=reads.whole_spec(context, job))
        if deletion := None if job else self.deletion_to_undo(draft):
            current = self._undelete(draft, deletion, stored)
            job = draft.job
        if current and self.marks.request in current.requests:
            return Saved(current)

        spec, paused = self.revise(current)
        marks = self.marks
        if not self._restarts:
            marks = format_3_marks.allowed(context, draft, ref, job.uid if job else uid, marks)
        spec = replace(spec, target=credentials.with_kept(spec.target, job.spec.target if job else None))
        excluded, afresh = ALL_OPEN, self._restarts and spec.schedule.recurring
        rescheduled = job is not None and (afresh or spec.schedule != job.spec.schedule)
        if rescheduled if job else spec.schedule.step:
            excluded = reads.closed_days(context, ref.namespace, spec.schedule)
        warnings = self._check(draft, spec, None if afresh else current, excluded, undeleted=bool(deletion))

        if job is None or current is None:
            edits.create(
                draft,
                ref,
                spec,
                paused=bool(paused),
                uid=uid,
                by=self.by,
                over=stored,
                excluded=excluded,
                marks=marks,
            )
            draft.update_job(listed_in=self._index_partition())
            if not change_log.is_plain_one_off(draft.job):
                change_log.record_creation(draft)
            return Saved(replace(draft.job, spec=spec), created=True, warnings=warnings)

        if job.moves and not job.paused and rescheduled:
            # Its copy of the calendar may be behind, and the edit keeps what that copy says is past.
            job = job.under(reads.closed_days(context, ref.namespace, job.spec.schedule))
        draft.found_job = job
        edits.mark(draft, marks)
        fields, effects = self._edit(draft, job, current.spec, spec, paused, excluded)
        warnings += effects
        if deletion:
            fields, warnings = ("undeleted", *fields), (undoing.comeback(deletion, draft), *warnings)
        return Saved(replace(draft.job, spec=spec), bool(deletion), fields, warnings, current)

    def _check(
        self, draft: Draft, spec: JobSpec, current: Job | None, excluded: ClosedDays, *, undeleted: bool
    ) -> tuple[str, ...]:
        """Refuses a spec that cannot work. Returns warnings."""
        context, targets, ref, dry_run = self.context, self.targets, self.ref, self.dry_run
        warnings = job_checks.check(context, targets, ref, spec, current, draft, excluded, dry_run=dry_run)
        if not undeleted:
            return warnings
        # What it names may have been deleted with it.
        warnings += named_targets.check_job(context, targets, ref.namespace, spec, may_be_missing=dry_run)
        warnings += job_checks.check_names(context, ref, spec, None, dry_run=dry_run)
        return tuple(dict.fromkeys(warnings))

    def _edit(
        self, draft: Draft, job: Job, old: JobSpec, spec: JobSpec, paused: bool | None, excluded: ClosedDays
    ) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """`old` is the job's spec with its payload. Returns the fields that changed, and warnings."""
        fields = edits.changed_fields(old, spec)
        if self._restarts and "schedule" not in fields:
            fields = ("schedule", *fields)
        toggled = paused is not None and paused != job.paused
        if (fields or toggled) and not self.dry_run:
            keep_creation(self.context, draft)
        # A resume comes after the edit and a pause before it, so that neither files a timer in vain.
        if toggled and paused:
            edits.set_paused(draft, True, self.by, self.note)
        alone = None
        if fields:
            self._excuse_rate_delay(draft)
            alone = edits.edit(draft, old, spec, self.by, excluded, self.action, self.anchor, self.dry_run)
        if toggled and not paused:
            edits.set_paused(draft, False, self.by, self.note)

        warnings: tuple[str, ...] = ()
        if self._restarts or draft.job.epoch != job.epoch:
            warnings += self._settle_runs(draft, job, excluded, alone)
        warnings += warnings_about_period(job, draft.job, draft.now)
        if "schedule" in fields and job.state == draft.job.state == "done" and spec.schedule.total:
            warnings += ("Its count is used up, so it stays finished. A new start would run it again.",)
        fields += ("paused",) * toggled
        fields += tuple(f"target.{each}" for each in credentials.changed(job.spec.target, spec.target))
        return fields, warnings

    def _undelete(self, draft: Draft, deletion: Change, expired: Job | None) -> Job:
        job = kept_payload(self.context, undoing.job_before(deletion))
        job = replace(
            job, revision=expired.revision if expired else ABSENT, listed_in=self._index_partition()
        )
        return replace(undoing.undelete(draft, deletion, job, self.by), spec=job.spec)

    def _index_partition(self) -> str | None:
        return reads.namespace(self.context, self.ref.namespace).partition_for_job(self.ref.id)

    def _settle_runs(
        self, draft: Draft, before: Job, excluded: ClosedDays, alone: int | None
    ) -> tuple[str, ...]:
        """After a pause or a schedule change, keeps or skips the runs that wait. Returns warnings."""
        context, restart = self.context, self._restarts
        rescheduled = restart or draft.job.spec.schedule != before.spec.schedule
        found = {run.id: run for run in reads.listed_runs(context, before, RUNS_SETTLED_AT_ONCE) if run}
        if rescheduled:
            # Under `overlap: allow` the job lists none of its runs.
            latest = Run.due_between(before.ref, None, None, descending=True)
            found |= {run.id: run for run in page_of(context, Run, latest, RUNS_SETTLED_AT_ONCE, None).items}
        runs = {}
        for run in found.values():
            is_replaced = restart or rescheduling.is_left_retrying(before, draft.job, run)
            kept = rescheduling.cancel_for_restart(draft, run) if is_replaced else run
            kept = rescheduling.carry_over(draft, before, kept, excluded)
            runs[run.id] = (kept.waiting and lifecycle.stop_if_overtaken(draft, kept, draft.job)) or kept
        if alone is not None:
            listed = [runs.get(run.id, run) for run in reads.unfinished_runs(context, draft)]
            rescheduling.start_alone(draft, alone, [run for run in listed if run.unfinished])
        return rescheduling.warnings_about_runs(before, draft.job, [*runs.values()]) if rescheduled else ()

    def _excuse_rate_delay(self, draft: Draft) -> None:
        """The time that a rate has held the job is counted from its timer, which an edit may replace."""
        job = draft.job
        if job.timer and job.next_due is not None and job.next_due < draft.now:
            timer = self.context.table.get(Timer, job.timer)
            gate = entrance.read_gate(self.context, job.namespace, limit_of(job.spec.flow))
            if timer and (delay := timer.rate_delay or rate_delay(gate, timer.wake, draft.now, draft.now)):
                since = max(job.fire_at(job.next_due), job.excused_until or 0)
                draft.update_job(excused_until=min(since + delay, draft.now))
