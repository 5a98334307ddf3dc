"""One sentence on what became of an occurrence, whether a rerun is safe, and what to do next."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

from duly.core.decisions.attempts import delivery_timeout
from duly.core.decisions.backfill import MAX_OCCURRENCES
from duly.core.decisions.rate import Rates
from duly.core.decisions.room import SHORT_TIMEOUT, destination_name
from duly.core.model.gate import limit_of
from duly.core.model.job import Job, JobRef
from duly.core.model.namespace.change import Change
from duly.core.model.namespace.maintenance import Maintenance
from duly.core.model.run import Attempt, Run
from duly.core.model.timer import Timer
from duly.core.schedule.calendars import ALL_OPEN, FURTHEST_MOVE, ClosedDays, is_excluded
from duly.core.schedule.cron.words import places
from duly.core.schedule.times import format_duration, format_time, local_time
from duly.core.storage.frozen import replace

ON_TIME: Final = 5
"""Seconds past the fire time that the first promise allows."""


@dataclass(frozen=True)
class Explanation:
    code: str
    summary: str
    next_step: str
    rerun_safe: bool | None = None
    """None where there is nothing to rerun."""
    run: Run | None = None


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


def command_line(namespace: str, *words: str) -> str:
    # Ids and times hold nothing that a shell would read.
    flag = () if namespace == "default" else ("--namespace", namespace)
    return " ".join(("duly", *words, *flag))


class _Voice:
    """Writes times in the job's zone, and commands for its namespace."""

    def __init__(self, ref: JobRef, job: Job | None, now: float) -> None:
        self.ref, self.now = ref, now
        self.timezone = job.spec.schedule.timezone if job else "UTC"

    def clock(self, time: float, since: float | None = None) -> str:
        """With its date, unless that is today's, or that of the start of the span which it ends."""
        moment = local_time(time, self.timezone)
        text = f"{moment:%H:%M:%S}" if moment.second else f"{moment:%H:%M}"
        understood = local_time(self.now if since is None else since, self.timezone).date()
        return text if moment.date() == understood else f"{moment:%Y-%m-%d} {text}"

    def time(self, time: float) -> str:
        return f"{self.clock(time)} {self.timezone}"

    def command(self, verb: str, *arguments: str) -> str:
        return self.in_namespace(verb, self.ref.id, *arguments)

    def in_namespace(self, *words: str) -> str:
        return command_line(self.ref.namespace, *words)

    def backfill(self, first: int, last: int, *, force: bool) -> str:
        span = ("--start", format_time(first), "--end", format_time(last))
        return self.command("backfill", *span, *(("--force",) if force else ()))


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
    voice, name = _Voice(evidence.ref, job, evidence.now), job.spec.schedule.exclude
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
    voice = _Voice(ref, job, now)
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
    voice = _Voice(evidence.ref, job, now)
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


def explain_run(run: Run, job: Job | None, now: float, rates: Rates | None = None) -> Explanation:
    voice = _Voice(run.job, job, now)
    due = voice.time(run.due_at)
    subject = f"The {due} run"
    if run.count > 1:
        due = f"{voice.clock(run.due_at)} to {voice.clock(run.last_due, run.due_at)} {voice.timezone}"
        subject = f"The {run.count:,} runs from {due}"
    code: str = run.reason or (
        "held" if run.held_by in ("flow", "rate", "room", "destination") else run.state
    )
    uncertain = run.uncertain
    force = ("--force",) if uncertain else ()
    step = voice.command("redrive", run.id, *force)

    if run.state == "skipped":
        what = f"Skipped {run.count:,} runs from {due}" if run.count > 1 else f"Skipped at {due}"
        summary = f"{what} because {_cause(voice, run, job)}."
        # A backfill knows only the present schedule, and leaves out excluded dates.
        if job and run.origin != "trigger" and run.reason != "excluded" and run.due_at >= job.scheduled_since:
            first = max(run.due_at, job.timeline.nth_latest(run.last_due, MAX_OCCURRENCES) or 0)
            step = voice.backfill(first, run.last_due, force=uncertain)
    elif run.state in ("failed", "cancelled"):
        verb = "failed" if run.state == "failed" else "were cancelled" if run.count > 1 else "was cancelled"
        summary = f"{subject} {verb} because {_cause(voice, run, job)}."
    elif run.state == "succeeded":
        summary, step = f"{subject} {_success(run)}.", voice.command("runs")
    elif run.held_by == "maintenance":
        summary = f"{subject} {'wait' if run.count > 1 else 'waits'} for the restart after maintenance."
        code, step = "maintenance", voice.command("runs")
    elif (late := now - (run.lease.until if run.lease else run.wake_at or now)) > ON_TIME + _slack(run):
        summary = f"{subject} cannot go on because Duly is {format_duration(round(late))} behind."
        code, step = "behind", voice.in_namespace("doctor")
    else:
        summary, step = (
            f"{subject} {_progress(voice, run, job, rates or {})}.",
            voice.command("cancel", run.id),
        )
        if run.held_by in ("room", "destination"):
            step = voice.in_namespace("doctor" if run.held_by == "room" else "failing")
        elif (
            code == "held"
            and job
            and job.spec.flow
            and (run.held_by == "flow" or limit_of(job.spec.flow) in (rates or {}))
        ):
            step = voice.in_namespace("flow", "show", job.spec.flow)
    safe = not uncertain and not run.unfinished
    if job is None or job.uid != run.job_uid:
        if run.reason != "deleted":
            summary += " Its job has since been deleted, so it cannot be redriven."
        return Explanation(code, summary, voice.command("changes"), None if safe else False, run)
    return Explanation(code, summary, step, safe, run)


def _slack(run: Run) -> float:
    """An expired lease is noticed by a watchdog, which may itself be waiting for a claim to expire."""
    return 60 if run.lease else 0


def _cause(voice: _Voice, run: Run, job: Job | None) -> str:
    last = f" ({_attempt(run.attempts[-1])})" if run.attempts else ""
    if run.reason == "overlap" and run.blocker:
        attempt = f" ({_attempt(run.blocker.attempt)})" if run.blocker.attempt else ""
        return f"the {voice.clock(run.blocker.due_at)} run was still going{attempt}"
    if run.reason == "replaced" and run.blocker:
        return f"the {voice.clock(run.blocker.due_at)} run replaced it"
    if run.missed:
        late = format_duration(round(max(run.opened_at - run.fire_at, 1)))
        if run.reason == "maintenance":
            return f"maintenance kept the job from starting until {late} later, past its grace"
        return f"the job could not start until {late} later, past its grace"
    if run.reason == "too_old" and run.attempts and run.attempts[-1].ended_at == run.ended_at:
        if asked := run.attempts[-1].retry_after:
            wait = format_duration(round(asked))
            return f"the target's Retry-After asked it to wait {wait}, past its max_age{last}"
        if run.attempts[-1].lacking == "worker":
            return "no worker took it within its max_age"
    if run.reason == "excluded" and job and job.spec.schedule.exclude:
        return f"the calendar {job.spec.schedule.exclude} excludes that date"
    return {
        "excluded": "the job's calendar excluded that date",
        "paused": "the job was paused",
        "replaced": "the job was restarted",
        "edited": "the schedule was changed before it started",
        "deleted": "the job was deleted",
        "requested": "someone asked for that",
        "restored": "the table was restored from a backup that cannot show whether it ran",
        "attempts_exhausted": f"it used up its attempts{last}",
        "rejected": f"the target rejected it{last}",
        "too_old": f"another attempt would have come after its max_age{last}",
        "work_failed": f"its work did not succeed and on_failed_work is fail{last}",
        "outcome_unknown": f"an attempt may have taken effect and on_unknown is fail{last}",
    }[run.reason or "requested"]


def _attempt(attempt: Attempt) -> str:
    if attempt.ran:
        ended = {"error": "failed", "timeout": "outlived the timeout"}.get(attempt.outcome or "", "vanished")
        what = f"the work {ended}" + (f" with exit code {attempt.exit_code}" if attempt.exit_code else "")
    elif attempt.exit_code is not None:
        what = f"the worker reported exit code {attempt.exit_code}"
    elif attempt.outcome in ("error", "timeout", "lost") and attempt.status and attempt.status >= 300:
        what = f"the target answered {attempt.status}"
    elif attempt.lacking == "target":
        what = f"nothing was sent because {(attempt.detail or '').partition(';')[0]}"
    elif attempt.lacking == "worker":
        what = "no worker took it"
    else:
        what = {
            None: "no result yet",
            "error": "the target reported an error",
            "unreachable": "the target could not be reached",
            "timeout": "no result came in time",
            "lost": "its result was lost",
        }.get(attempt.outcome, "the target took it")
    return f"attempt {attempt.number}, {what}"


def _success(run: Run) -> str:
    attempt = run.attempts[-1]
    if attempt.outcome == "accepted":
        return f"was accepted by its target on attempt {attempt.number}; the work's own result is unknown"
    return f"succeeded on attempt {attempt.number}"


def _progress(voice: _Voice, run: Run, job: Job | None, rates: Rates) -> str:
    wait = "wait" if run.count > 1 else "waits"
    if run.state == "running":
        attempt = run.attempts[-1]
        if run.lease and run.lease.offered_until:
            since = voice.clock(run.round_started_at or attempt.started_at)
            return f"has been on offer since {since}, and waits for a worker to take it"
        awaited = ", and its result will come by callback" if run.lease and run.lease.accepted else ""
        awaited = ", and Duly is following its work in AWS" if run.work else awaited
        return f"has been on attempt {attempt.number} since {voice.clock(attempt.started_at)}{awaited}"
    if run.held_by == "overlap" and run.blocker:
        return f"{wait} for the {voice.clock(run.blocker.due_at)} run to finish"
    if run.held_by == "flow":
        flow = f"the flow {job.spec.flow}" if job and job.spec.flow else "its flow"
        return f"{wait} for {flow}, which is paused or at its concurrency limit"
    if run.held_by == "destination":
        where = destination_name(job.spec) if job else "its destination"
        return (
            f"waits because several jobs have been failing at {where} ({_attempt(run.attempts[-1])}). "
            "Waiting uses up no attempts, and it gets its turn once any attempt there succeeds"
        )
    turn = voice.clock(run.wake_at or run.fire_at)
    if run.held_by == "rate":
        return f"{wait} for a turn{f' at {turn}' if run.starts_at else ''} under {_limit(rates)}"
    if run.held_by == "room":
        cause = "its namespace or its target has used up its share of the executors"
        if job and delivery_timeout(job.spec) > SHORT_TIMEOUT:
            cause = "no executor for long timeouts has room or time for it"
        return f"{wait} because {cause}, and will be looked at again at {turn}"
    if run.state == "retrying":
        return f"will be tried again at {turn} ({_attempt(run.attempts[-1])})"
    return f"{wait} to start at {turn}" + (", one at a time" if run.count > 1 else "")


def _limit(rates: Rates) -> str:
    names = " and of ".join(
        f"the flow {gate.name}" if gate.name else "its namespace" for gate in reversed(rates)
    )
    return f"the rate of {names}" if names else "a rate that has just been lifted"


def _not_started(evidence: Evidence, voice: _Voice, job: Job, due: int) -> Explanation:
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
        return Explanation("held", f"{subject} waits for a turn under {_limit(evidence.rates)}.", step, False)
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


def _not_due(voice: _Voice, job: Job, at: int) -> Explanation:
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


def _absent(evidence: Evidence, voice: _Voice, at: float) -> Explanation:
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
