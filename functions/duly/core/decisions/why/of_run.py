"""What became of a run that is stored."""

from typing import Final

from duly.core.decisions.attempts import delivery_timeout
from duly.core.decisions.backfill import MAX_OCCURRENCES
from duly.core.decisions.rate import Rates
from duly.core.decisions.room import SHORT_TIMEOUT, destination_name
from duly.core.decisions.why.voice import Explanation, Voice
from duly.core.model.gate import limit_of
from duly.core.model.job import Job
from duly.core.model.run import Attempt, Run
from duly.core.schedule.times import format_duration

ON_TIME: Final = 5
"""Seconds past the fire time that the first promise allows."""


def explain_run(run: Run, job: Job | None, now: float, rates: Rates | None = None) -> Explanation:
    voice = Voice(run.job, job, now)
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


def _cause(voice: Voice, run: Run, job: Job | None) -> str:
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


def _progress(voice: Voice, run: Run, job: Job | None, rates: Rates) -> str:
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
        return f"{wait} for a turn{f' at {turn}' if run.starts_at else ''} under {rates_in_words(rates)}"
    if run.held_by == "room":
        cause = "its namespace or its target has used up its share of the executors"
        if job and delivery_timeout(job.spec) > SHORT_TIMEOUT:
            cause = "no executor for long timeouts has room or time for it"
        return f"{wait} because {cause}, and will be looked at again at {turn}"
    if run.state == "retrying":
        return f"will be tried again at {turn} ({_attempt(run.attempts[-1])})"
    return f"{wait} to start at {turn}" + (", one at a time" if run.count > 1 else "")


def rates_in_words(rates: Rates) -> str:
    names = " and of ".join(
        f"the flow {gate.name}" if gate.name else "its namespace" for gate in reversed(rates)
    )
    return f"the rate of {names}" if names else "a rate that has just been lifted"
