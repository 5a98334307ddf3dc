"""Subscriptions hear of everything that they asked for: once, in order, and at once if it is a first."""

from collections import Counter, defaultdict
from itertools import pairwise
from typing import NamedTuple

from duly.core.model.job import JobRef
from duly.core.model.namespace.subscription import Event, Streak
from duly.core.model.run import Run
from tests.simulation.subscribers import HEALTHY

HEALTH = ("failing", "recovered")
ENDINGS = ("failed", "missed", "skipped", "succeeded")
AT_ONCE = 10
ALWAYS_NAMED = 3
"""So many jobs of one host get a notice of their own, even if they are one-offs."""


class Outcome(NamedTuple):
    decided_at: float
    seen_at: float
    what: str
    """succeeded, failed or overdue."""


def endings_are_recorded_with_their_cause(plan, evidence):
    seen = set()
    for commit in evidence.commits:
        expected, new = Counter(), set()
        for run in _rows(commit, Run):
            kind = {"missed": "missed", "maintenance": "missed", "overlap": "skipped"}.get(
                run.reason, run.state in ("failed", "succeeded") and run.state
            )
            # A backfill cuts a missed span into parts, which keep the time of its end.
            ending = run.job, kind, run.ended_at, kind != "missed" and run.id
            if kind and ending not in seen:
                new.add(ending)
                for each in plan.subscriptions:
                    wanted = kind in each.on and run.job.id.startswith(each.prefix or "")
                    if wanted and each.namespace == run.job.namespace:
                        expected[each.name, run.job.id, kind] += run.count
        seen |= new
        recorded = Counter()
        for event in _rows(commit, Event):
            for name in event.subscriptions if event.report.event in ENDINGS else ():
                recorded[name, event.report.job_id, event.report.event] += event.report.count
        for name, job_id, kind in expected.keys() - recorded.keys():
            # An attempt can succeed after its job is gone, and there is then nothing to match the filters.
            asked = [r for ref, all in evidence.requests.items() if ref[1] == job_id for r in all]
            if kind == "succeeded" and any(
                r.action in ("delete", "purge") and r.began < commit.at for r in asked
            ):
                del expected[name, job_id, kind]
        if recorded != expected:
            yield f"the commit at {commit.at:.4f} caused {dict(expected)}, and recorded {dict(recorded)}"


def three_failures_in_a_row_are_failing(plan, evidence):
    recorded = defaultdict(list)
    for _, event in _events(evidence, *HEALTH, "overdue"):
        if event.report.standing != "repeat":
            recorded[JobRef(event.namespace, event.report.job_id)].append(event.report.event)
    subscribed = {each.namespace for each in plan.subscriptions}
    for job, outcomes in _outcomes(evidence).items():
        if job.namespace not in subscribed or any(
            r.action in ("delete", "purge") for r in evidence.requests[job]
        ):
            continue
        expected, failures, overdue = [], 0, False
        for outcome in outcomes:
            expected += ["recovered"] * (outcome.what == "succeeded" and (failures >= 3 or overdue))
            overdue = outcome.what == "overdue" or (overdue and outcome.what == "failed")
            failures = 0 if outcome.what == "succeeded" else failures + (outcome.what == "failed")
            if outcome.what == "overdue" or (outcome.what, failures) == ("failed", 3):
                expected.append("overdue" if outcome.what == "overdue" else "failing")
        # Of two outcomes that are being stored at once, either may count as the first.
        if any(b.decided_at - plan.skew - 0.001 < a.seen_at for a, b in pairwise(outcomes)):
            expected = _in_turn(recorded[job])
        if recorded[job] != expected:
            yield f"{job.id}: its attempts make it {expected}, and the events are {recorded[job]}"


def _in_turn(events):
    """Without a `recovered` that follows no trouble, or trouble that the job is known to be in."""
    kept, troubles = [], set()
    for event in events:
        if troubles if event == "recovered" else event not in troubles:
            kept.append(event)
        troubles = set() if event == "recovered" else troubles | {event}
    return kept


def every_event_is_reported_once(plan, evidence):
    """A notice may come twice, but then under the same id and with the same count."""
    recorded, reported = Counter(), Counter()
    for _, event in _events(evidence):
        for name in event.subscriptions:
            recorded[event.namespace, name, event.report.event] += event.report.count
    for _, notice in _first_copies(evidence):
        reported[notice["namespace"], notice["subscription"], notice["event"]] += notice["count"]
    for key in sorted(key for key in recorded | reported if recorded[key] != reported[key]):
        yield f"{key} had {recorded[key]} events, and its notices speak of {reported[key]}"


def a_jobs_health_is_reported_in_order(plan, evidence):
    story, heard = defaultdict(list), defaultdict(list)
    for _, event in _events(evidence, *HEALTH):
        story[event.namespace, event.report.job_id].append((event.report.event, event.report.run_id))
    for _, notice in _first_copies(evidence):
        if notice["event"] in HEALTH:
            subject = notice["subscription"], notice["namespace"], notice["job_id"]
            heard[subject].append((notice["event"], notice["run_id"]))
    for (name, namespace, job_id), news in heard.items():
        rest = iter(story[namespace, job_id])
        if not all(each in rest for each in news):
            yield f"{name} heard {news} of {job_id}, whose events are {story[namespace, job_id]}"


def a_first_failing_and_its_recovery_go_at_once(plan, evidence):
    heard = {
        (notice["namespace"], notice["run_id"], notice["event"]): at
        for at, notice in reversed(_first_copies(evidence))
        if notice["subscription"] == HEALTHY
    }
    failed, recovered = defaultdict(list), set()
    for at, event in _events(evidence, *HEALTH) if plan.aws_is_sound else ():
        report, earlier = event.report, failed[event.namespace]
        if report.event == "failing":
            is_first = report.job_id not in earlier and len(earlier) < ALWAYS_NAMED - 1
            earlier.append(report.job_id)
        else:
            early = report.job_id in earlier[: ALWAYS_NAMED - 1] and earlier.count(report.job_id) == 1
            is_first = early and (event.namespace, report.job_id) not in recovered
            recovered.add((event.namespace, report.job_id))
        if is_first and heard.get((event.namespace, report.run_id, report.event), at + 99) > at + AT_ONCE:
            yield f"{report.job_id} was {report.event} at {at:.4f}, and no notice followed at once"


def _rows(commit, kind):
    return [row for row in commit.rows.values() if isinstance(row, kind)]


def _events(evidence, *kinds):
    events = ((commit.at, event) for commit in evidence.commits for event in _rows(commit, Event))
    return [(at, event) for at, event in events if not kinds or event.report.event in kinds]


def _first_copies(evidence):
    copies = {}
    for heard in evidence.heard:
        copies.setdefault((heard.notice["id"], heard.notice["count"]), heard)
    return list(copies.values())


def _outcomes(evidence):
    outcomes, seen = defaultdict(list), set()
    for commit in evidence.commits:
        for run in (run for run in _rows(commit, Run) if run.attempts and run.attempts[-1].outcome):
            last = run.attempts[-1]
            if last.lease_id not in seen and run.state != "cancelled":
                late = (
                    evidence.seen_late.get((key, run.revision), 0)
                    for key in (run.key, Streak(job=run.job).key)
                )
                seen_at = max(commit.at, *late)
                outcomes[run.job].append(
                    Outcome(last.ended_at, seen_at, "succeeded" if run.state == "succeeded" else "failed")
                )
            seen.add(last.lease_id)
        for event in _rows(commit, Event):
            if (event.report.event, event.report.standing) == ("overdue", "own"):
                job = JobRef(event.namespace, event.report.job_id)
                late = evidence.seen_late.get((Streak(job=job).key, event.revision), 0)
                outcomes[job].append(Outcome(event.report.at, max(commit.at, late), "overdue"))
    return outcomes


CHECKS = (
    endings_are_recorded_with_their_cause,
    three_failures_in_a_row_are_failing,
    every_event_is_reported_once,
    a_jobs_health_is_reported_in_order,
    a_first_failing_and_its_recovery_go_at_once,
)
