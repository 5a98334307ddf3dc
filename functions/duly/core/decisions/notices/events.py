"""Events, and those that the end of a run or a job gives rise to. They join the draft of their cause."""

from collections.abc import Sequence

from duly.core.decisions.draft import Draft
from duly.core.decisions.room import destination_name
from duly.core.decisions.why.voice import command_line
from duly.core.model.choices import EventKind
from duly.core.model.job import JobRef
from duly.core.model.namespace.subscription import Ending, Event, Report, Subscription
from duly.core.model.run import Run
from duly.core.storage.frozen import replace
from duly.core.storage.rows import Key


def ending_of(run: Run) -> EventKind | None:
    if run.state == "failed" or run.state == "succeeded":
        return run.state
    return "missed" if run.missed else "skipped" if run.reason == "overlap" else None


def is_for_topic(run: Run) -> bool:
    return ending_of(run) in ("failed", "missed")


def ends_attempt(draft: Draft, run: Run) -> bool:
    """A cancelled attempt says nothing about the job's health, and nor does one of an earlier job."""
    if draft.found_job is None or draft.job.uid != run.job_uid:
        return False
    return run.state in ("succeeded", "retrying", "failed") and run.attempts[-1].ended_at == draft.now


def note_ending(draft: Draft, run: Run, covering: Sequence[Subscription], not_before: float) -> None:
    if (kind := ending_of(run)) and ((names := asking_for(kind, covering)) or is_for_topic(run)):
        add(draft, run.job, report_on(draft, kind, run, max(draft.now, not_before)), names)


def note_deletion(draft: Draft, covering: Sequence[Subscription]) -> None:
    job = draft.job
    if job.spec.schedule.recurring and (names := asking_for("deleted", covering)):
        summary = "The job had succeed_within, and has been deleted. Nothing will now be reported as overdue."
        add(
            draft, job.ref, new_report(draft, job.ref, "deleted", summary, command(job.ref, "changes")), names
        )


def tell_topic(draft: Draft, run: Run, count: int) -> None:
    report = report_on(draft, ending_of(run) or "failed", run, draft.now)
    add(draft, run.job, replace(report, count=count), ())


def asking_for(kind: EventKind, subscriptions: Sequence[Subscription]) -> tuple[str, ...]:
    return tuple(each.name for each in subscriptions if kind in each.on)


def add(draft: Draft, job: JobRef, report: Report, names: tuple[str, ...], after: Key | None = None) -> Key:
    event = Event(namespace=job.namespace, report=report, subscriptions=names, after=after)
    return draft.arm_row(event, draft.now).key


def report_on(draft: Draft, kind: EventKind, run: Run, at: float) -> Report:
    # Few executors get here, so a cold start does not pay for it.
    from duly.core.decisions.why.of_run import explain_run

    why = explain_run(run, draft.found_job, draft.now)
    ending = Ending(due_at=run.due_at, state=run.state, reason=run.reason, count=run.count)
    return replace(
        new_report(draft, run.job, kind, why.summary, why.next_step),
        at=round(at, 3),
        run_id=run.id,
        count=run.count,
        ending=ending if kind in ("failed", "missed") else None,
    )


def new_report(draft: Draft, ref: JobRef, kind: EventKind, summary: str, next_step: str) -> Report:
    job = draft.found_job
    return Report(
        id=f"{draft.revision}{len(draft.timers()):02}",
        event=kind,
        at=draft.now,
        job_id=ref.id,
        owner=job.spec.owner if job else None,
        destination=destination_name(job.spec) if job else "",
        recurring=bool(job and job.spec.schedule.recurring),
        summary=summary,
        next_step=next_step,
    )


def command(job: JobRef, verb: str) -> str:
    return command_line(job.namespace, verb, job.id)
