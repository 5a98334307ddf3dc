"""Runs every check over the evidence of one seed."""

from collections import Counter, defaultdict
from typing import NamedTuple

from duly.core.model.job import JobRef
from tests.simulation.judge import (
    addresses,
    changes,
    deadlines,
    destinations,
    forgetting,
    limits,
    moves,
    once,
    pauses,
    reasons,
    stops,
    timers,
    timing,
    tracking,
    waiting,
)
from tests.simulation.judge.history import History
from tests.simulation.judge.notices import CHECKS as SUBSCRIPTION_CHECKS

JOB_CHECKS = (
    *timing.CHECKS,
    *once.CHECKS,
    *reasons.CHECKS,
    *changes.CHECKS,
    *limits.CHECKS,
    *forgetting.CHECKS,
    *stops.CHECKS,
    *tracking.CHECKS,
)


class Violation(NamedTuple):
    check: str
    detail: str


def judge(plan, evidence):
    """The promises that were broken, and a count of what was judged."""
    stored, arrivals, notices = defaultdict(dict), defaultdict(list), defaultdict(list)
    for (ref, name), versions in evidence.versions.items():
        stored[ref][name] = versions
    for arrival in evidence.arrivals:
        arrivals[arrival.job].append(arrival)
    for at, notice in evidence.notices:
        notices[JobRef(notice.namespace, notice.job_id)].append((at, notice))
    jobs = [History(plan, evidence, ref, stored[ref], arrivals[ref]) for ref in plan.jobs]
    violations = []

    def check(rule, *arguments, about=""):
        violations.extend(Violation(rule.__name__, about + detail) for detail in rule(*arguments))

    backlog = Counter()
    for job in jobs:
        backlog[job.ref.namespace] += sum(map(len, job.stored.values()))
    recovered = timing.recovery(evidence)
    for job in jobs:
        about = f"{job.ref.id}: "
        if unleased := [
            a.label for a in job.arrivals if (a.delivery.run_id, a.delivery.attempt) not in job.leases
        ]:
            violations.append(Violation("deliveries_are_recorded", f"{about}{unleased[0]} had no lease"))
            return violations, Counter()
        for rule in JOB_CHECKS:
            check(rule, job, about=about)
        if job.names_target:
            check(addresses.attempts_follow_the_named_target, job, evidence, about=about)
        if job.plan.jobs[job.ref].spec.succeed_within:
            check(deadlines.whatever_misses_its_deadline_is_overdue, job, evidence, about=about)
            check(deadlines.nothing_else_is_overdue, job, evidence, about=about)
        if job.plan.jobs[job.ref].spec.pause_after_failures:
            check(pauses.failed_runs_in_a_row_pause_the_job, job, evidence, about=about)
        check(reasons.owners_are_told, job, notices[job.ref], about=about)
        check(timing.nothing_stalls, job, recovered(job.ref), backlog[job.ref.namespace], about=about)
    for mover in plan.movers:
        check(moves.moved_occurrences_have_one_record, mover, plan, evidence, about=f"{mover.ref.id}: ")
    check(limits.flows_are_kept, plan, evidence, jobs)
    check(limits.quotas_are_kept, plan, evidence, jobs)
    check(waiting.no_neighbour_makes_a_job_late, plan, jobs)
    check(waiting.runs_wait_only_while_a_limit_is_used_up, jobs, recovered)
    for rule in destinations.CHECKS:
        check(rule, plan, evidence, jobs)
    check(changes.bulk_redrives_are_of_failed_runs_and_paced, jobs)
    check(forgetting.only_what_is_over_expires, plan, evidence)
    for rule in SUBSCRIPTION_CHECKS if plan.subscriptions else ():
        check(rule, plan, evidence)
    check(timers.everything_unfinished_has_a_timer, evidence)
    return violations, _figures(jobs, evidence)


def _figures(jobs, evidence):
    figures = Counter(seeds=1, deliveries=len(evidence.arrivals), notices=len(evidence.notices))
    figures.update(f"heard {heard.notice['event']}" for heard in evidence.heard)
    for job in jobs:
        figures["occurrences"] += sum(len(job.owed(era)) for era in job.eras)
        figures["probes"] += len(job.probes)
        if job.plan.jobs[job.ref].spec.pause_after_failures:
            figures["pauses for failures"] += len(job.pauses)
        figures["runs"] += len(job.runs)
        figures["unresolved attempts"] += len(job.unresolved)
        figures.update(f"run {run.reason or run.state}" for run in job.runs.values())
    for requests in evidence.requests.values():
        figures.update(f"request {request.action}" for request in requests if request.acknowledged)
        figures.update(
            f"request {r.asked['undoing']}" for r in requests if r.acknowledged and "undoing" in r.asked
        )
    return figures
