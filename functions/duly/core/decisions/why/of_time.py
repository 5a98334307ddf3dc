"""Which occurrence a time means, and what became of it, even if it has no run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from duly.core.decisions.rate import Rates
from duly.core.decisions.why.of_run import ON_TIME, explain_run, rates_in_words
from duly.core.decisions.why.voice import Explanation, Voice
from duly.core.model.job import Job, JobRef
from duly.core.model.namespace.change import Change
from duly.core.model.namespace.maintenance import Maintenance
from duly.core.model.run import Run
from duly.core.model.timer import Timer
from duly.core.schedule.calendars import ALL_OPEN, FURTHEST_MOVE, ClosedDays, is_excluded
from duly.core.schedule.cron.words import places
from duly.core.schedule.times import format_duration, format_time
from duly.core.storage.frozen import replace


@dataclass(frozen=True)
class Evidence:
    ref: JobRef
    job: Job | None
    run: Run | None
    """The run that covers the time asked about, or the latest if no time was given."""
    changes: Sequence[Change]
    """Newest first."""
    timer: Timer | None
    rates: Rates
    """Those that apply to the job."""
    sweeping: bool
    history_from: float
    now: float
    excluded: ClosedDays = ALL_OPEN
    """The days that the job's calendar closes."""
    maintenance: Maintenance | None = None


def occurrence_meant(job: Job | None, runs: Sequence[Run], first: int, last: int) -> int:
    """The due time that a question about the seconds from `first` to `last` means. `runs` are near them."""
    dues = [run.timeline.after(max(first, run.due_at) - 1) if run.timeline else run.due_at for run in runs]
    dues = [due for due, run in zip(dues, runs, strict=True) if due is not None and due <= run.last_due]
    # An edit can keep an occurrence that was due before it, and a one-off can be set in the past.
    since = math.ceil(min(job.scheduled_since, job.next_due or math.inf)) if job else 0
    if job:
        dues.append(job.timeline.after(max(first, since) - 1))
    if within := [due for due in dues if due is not None and first <= due <= last]:
        return min(within)
    if job and (original := job.timeline.unmoved.after(first - 1)) and original <= last and _moves(job):
        return original
    # People ask about the time that they saw a run start, which jitter puts after its due time.
    if job and (due := job.timeline.latest(first)) is not None and first <= job.fire_at(due):
        return due if due >= since or any(run.covers(due) for run in runs) else first
    return first


def _moves(job: Job) -> bool:
    """A business day is worked out as a move, but its owner knows of no other date."""
    return job.moves is not None and not job.spec.schedule.business_day


def landing_of(job: Job | None, at: int) -> int:
    """When the occurrence that the schedule puts at this time is due. Any other time is returned as it is."""
    if job is None or not _moves(job) or job.timeline.unmoved.latest(at) != at:
        return at
    landing = job.timeline.landing(at)
    return landing if max(at, landing) >= job.scheduled_since else at


def explain(evidence: Evidence, at: int | None, asked: int | None = None) -> Explanation:
    """`asked` is the time in the question, if its occurrence has been moved from there to `at`."""
    job = evidence.job
    found = with_maintenance(_explain(evidence, at), evidence.maintenance, evidence.ref, job, evidence.now)
    if job and (number := job.spec.schedule.business_day) and found.code in ("not_due", "excluded"):
        return replace(
            found, summary=f"{found.summary} It runs only on {places([number])} business day of a month."
        )
    if job is None or job.moves is None or job.spec.schedule.business_day:
        return found
    voice, name = Voice(evidence.ref, job, evidence.now), job.spec.schedule.exclude
    calendar = f"the calendar {name}" if job.spec.schedule.step else "the job's earlier calendar"
    due = at or (found.run.last_due if found.run else job.next_due) or 0
    if asked is not None and asked != due:
        merged = job.timeline.unmoved.latest(due) == due or len(job.timeline.moved_to(due)) > 1
        move = (
            f"The {voice.time(asked)} occurrence was moved to {voice.clock(due)}"
            f"{', and merged with another,' * merged} because {calendar} excluded its date."
        )
        return replace(found, summary=f"{move} {found.summary}")
    if due >= job.scheduled_since and (originals := job.timeline.moved_to(due)):
        dates = ", ".join(voice.clock(each) for each in originals)
        verb = "also stands for" if job.timeline.unmoved.latest(due) == due else "was moved here from"
        return replace(found, summary=f"{found.summary} It {verb} {dates}, which {calendar} excluded.")
    if found.code == "excluded" and job.spec.schedule.step:
        cause = f"It was too late to move it, or no open day is within {FURTHEST_MOVE} days."
        return replace(found, summary=f"{found.summary} {cause}")
    return found


def with_maintenance(
    found: Explanation, maintenance: Maintenance | None, ref: JobRef, job: Job | None, now: float
) -> Explanation:
    if not (maintenance and maintenance.since and maintenance.is_on(now)):
        return found
    if maintenance.moved_to:
        summary = f"This deployment is retired, and starts nothing. Ask {maintenance.moved_to} instead."
        step = f"duly why {ref.id} --namespace {ref.namespace} --url {maintenance.moved_to}"
        return replace(found, summary=f"{found.summary} {summary}", next_step=step)
    voice = Voice(ref, job, now)
    note = f" ({maintenance.note})" if maintenance.note else ""
    until = voice.clock(maintenance.until) if maintenance.until else "someone ends it"
    summary = (
        f"{found.summary} Maintenance is on: {maintenance.by} started it at {voice.clock(maintenance.since)}"
        f"{note}, and no attempt starts until {until}."
    )
    waits = found.code == "maintenance" and (found.run is None or found.run.waiting)
    step = voice.in_namespace("maintenance", "show") if waits else found.next_step
    return replace(found, summary=summary, next_step=step)


def _explain(evidence: Evidence, at: int | None) -> Explanation:
    job, run, now = evidence.job, evidence.run, evidence.now
    voice = Voice(evidence.ref, job, now)
    if at is None:
        if job is None:
            return _absent(evidence, voice, now)
        if job.next_due is not None and (job.next_due <= now or run is None):
            latest = job.timeline.latest(now) if job.paused and job.next_due <= now else None
            return _not_started(evidence, voice, job, latest or job.next_due)
        at = run.last_due if run else job.timeline.latest(now) or int(now)
    if run:
        return explain_run(run, job, now, evidence.rates)
    if job is None or (at < int(job.created_at) and at != job.next_due):
        return _absent(evidence, voice, at)
    if job.timeline.latest(at) == at and job.next_due is not None and at >= job.next_due:
        return _not_started(evidence, voice, job, at)
    # An occurrence that the job has passed had a run, which an earlier, shorter retention may have let go.
    if at < evidence.history_from or (at >= job.scheduled_since and job.timeline.latest(at) == at):
        summary = f"{voice.time(at)} is older than the history that is kept."
        return Explanation("expired", summary, voice.command("runs"), rerun_safe=False)
    return _not_due(voice, job, at)


def _not_started(evidence: Evidence, voice: Voice, job: Job, due: int) -> Explanation:
    subject, fire, timer = f"The {voice.time(due)} run", job.fire_at(due), evidence.timer
    if job.paused:
        pause = next((change for change in evidence.changes if change.action == "paused"), None)
        cause = f"{pause.by} paused the job at {voice.clock(pause.at)}" if pause else "the job is paused"
        verb = "did not start" if due <= evidence.now else "will not start"
        return Explanation("paused", f"{subject} {verb} because {cause}.", voice.command("resume"), True)
    if is_excluded(due, voice.timezone, evidence.excluded):
        calendar = str(job.spec.schedule.exclude)
        summary = f"{subject} will be skipped because the calendar {calendar} excludes that date."
        return Explanation("excluded", summary, voice.in_namespace("calendar", "show", calendar))
    if _waits_for_maintenance(evidence, fire):
        summary = f"{subject} waits for the restart after maintenance; its missed policy will then decide."
        return Explanation("maintenance", summary, voice.command("runs"), False)
    limited, flow = (
        evidence.rates and evidence.sweeping,
        next((gate.name for gate in evidence.rates if gate.name), None),
    )
    if evidence.now > fire and timer and (timer.rate_delay or (limited and not timer.claims)):
        step = voice.in_namespace("flow", "show", flow) if flow else voice.command("show")
        return Explanation(
            "held", f"{subject} waits for a turn under {rates_in_words(evidence.rates)}.", step, False
        )
    # A job that was created or resumed after its time has a timer for that moment, and Duly is not to blame.
    reachable = max(fire, timer.wake) if timer else fire
    if evidence.now > reachable + ON_TIME:
        late = format_duration(round(evidence.now - reachable))
        summary = f"{subject} has not started because Duly is {late} behind; its missed policy will decide."
        return Explanation("behind", summary, voice.in_namespace("doctor"), False)
    jitter = f", with jitter, at {voice.clock(fire)}" if fire != due else " on time"
    if reachable > fire:
        jitter = " now, unless its missed policy skips it"
    if timer and timer.claims and due == job.next_due and job.look_at is None:
        return Explanation(
            "dispatched", f"{subject} is queued and will start{jitter}.", voice.command("runs")
        )
    return Explanation("scheduled", f"{subject} is scheduled and will start{jitter}.", voice.command("show"))


def _waits_for_maintenance(evidence: Evidence, fire: int) -> bool:
    maintenance, timer, now = evidence.maintenance, evidence.timer, evidence.now
    if maintenance is None or maintenance.since is None:
        return False
    # Only the restart files a timer for later than both the fire time and now.
    return maintenance.is_on(max(now, fire)) or (timer is not None and timer.wake > max(now + ON_TIME, fire))


def _not_due(voice: Voice, job: Job, at: int) -> Explanation:
    if at < job.scheduled_since:
        changed = voice.clock(job.scheduled_since)
        summary = f"No run is recorded for {voice.time(at)}, before the schedule changed at {changed}."
        return Explanation("not_due", summary, voice.command("changes"))
    around = [
        due
        for due in (job.timeline.latest(at - 1), job.timeline.after(at))
        if due and due >= job.scheduled_since
    ]
    nearest = min(around, key=lambda due: abs(due - at), default=None)
    if nearest is None:
        return Explanation("not_due", f"No run is due at {voice.time(at)}.", voice.command("show"))
    summary = f"No run is due at {voice.time(at)}; the nearest is at {voice.clock(nearest)}."
    return Explanation("not_due", summary, voice.command("why", "--at", format_time(nearest)))


def _absent(evidence: Evidence, voice: Voice, at: float) -> Explanation:
    """The job does not exist, or did not yet at that time."""
    before = next((change for change in evidence.changes if int(change.at) <= at), None)
    if before and before.action == "deleted":
        summary = f"Nothing was due because {before.by} deleted the job at {voice.time(before.at)}."
        return Explanation("deleted", summary, voice.command("changes"), run=evidence.run)
    if before:
        code = "expired" if at < evidence.history_from else "not_due"
        summary = f"No run is recorded for {voice.time(at)}, and the job as it was then no longer exists."
        return Explanation(code, summary, voice.command("runs"))
    created = [change.at for change in evidence.changes if change.action == "created"]
    if created:
        first = voice.clock(min(created))
        summary = f"Nothing was due at {voice.time(at)} because the job was created later, at {first}."
        return Explanation("not_created", summary, voice.command("changes"))
    summary = f"There is no job {voice.ref.id} in the namespace {voice.ref.namespace}, and no history of one."
    return Explanation("not_created", summary, voice.in_namespace("list"))
