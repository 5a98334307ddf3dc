"""What is coming across all jobs, and how each job has been doing."""

import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

from duly.cli.filters import InWindow, OfJobs, time_or_ago
from duly.cli.options import Commands, Common, Limit, at_most, option
from duly.cli.output import views
from duly.cli.output.terminal import Failure, counted, progress, say, table
from duly.client import Incomplete
from duly.client.types import ClosedGate, FailingJob, Run, Upcoming
from duly.core.schedule.times import format_duration, parse_instant

commands = Commands("Runs")


@commands.add("upcoming", "duly upcoming", "duly upcoming --within 1d --owner billing")
def upcoming(
    filters: OfJobs,
    common: Common,
    within: Annotated[str, option("--within", metavar="DURATION", help="How far to look. Else 1h.")] = "1h",
    limit: Limit = 100,
) -> None:
    """List what all jobs will run next, in order."""
    client, items = common.client, list[Upcoming]()

    def show(_: object) -> str | None:
        if not items:
            return f"Nothing is to fire in {client.namespace} within {within}."
        rows = ((each["job_id"], views.when(each["due_at"]), views.when(each["fire_at"])) for each in items)
        table(("JOB", "DUE", "FIRES"), rows)
        return None

    try:
        for item in at_most(limit, lambda most: client.list_upcoming(within, **vars(filters), limit=most)):
            items.append(item)
    except Incomplete:
        # A list that was cut off is still right as far as it goes.
        if items:
            common.print(items, show)
        raise
    common.print(items, show)


@commands.add("failing", "duly failing")
def failing(common: Common, limit: Limit = 1000) -> None:
    """List the jobs whose last attempt failed, or that are overdue, by destination."""
    client = common.client
    jobs = list(at_most(limit, lambda most: client.list_failing(limit=most)))
    if not jobs:
        return common.print(jobs, lambda _: f"No job in {client.namespace} is failing.")
    return common.print(jobs, lambda _: _by_destination(jobs, client.list_closed_gates()))


def _by_destination(jobs: Sequence[FailingJob], gates: Sequence[ClosedGate]) -> None:
    closed = {gate["destination"]: views.when(gate["since"]) for gate in gates}
    groups = defaultdict[str, list[FailingJob]](list)
    for job in jobs:
        groups[job["destination"]].append(job)
    for number, (destination, group) in enumerate(sorted(groups.items(), key=lambda each: -len(each[1]))):
        if number:
            say("")
        say(f"{destination or 'No destination'}: {counted(len(group), 'job')}")
        if destination in closed:
            say(f"Its gate has been closed since {closed[destination]}. Retries wait for a success.")
        rows = (
            (job["job_id"], views.when(job["since"]), job["attempts"], views.shortened(job["detail"], 200))
            for job in group
        )
        table(("JOB", "SINCE", "ATTEMPTS", "DETAIL"), rows)


@dataclass
class _Tally:
    runs: int = 0
    failures: int = 0
    durations: list[float] = field(default_factory=list)
    lags: list[float] = field(default_factory=list)

    def add(self, run: Run) -> None:
        self.runs += 1
        self.failures += run["state"] == "failed"
        # The last attempt alone, since the waits between retries say nothing of how slow a target is.
        for last in run["attempts"][-1:]:
            if last["ended_at"]:
                self.durations.append(parse_instant(last["ended_at"]) - parse_instant(last["started_at"]))
        # A backfill or a redrive is late because someone asked for it late.
        if run["started_at"] and run["origin"] != "backfill" and not run["redrives"]:
            self.lags.append(parse_instant(run["started_at"]) - parse_instant(run["fire_at"]))

    def figures(self) -> dict[str, Any]:
        counts = {"runs": self.runs, "failures": self.failures}
        return counts | _typical("duration", self.durations) | _typical("lag", self.lags)


def _typical(name: str, seconds: Sequence[float]) -> dict[str, float | None]:
    """The p95 is the least value that 95% are at or below."""
    if not seconds:
        return {f"{name}_median": None, f"{name}_p95": None}
    p95 = sorted(seconds)[math.ceil(len(seconds) * 95 / 100) - 1]
    return {f"{name}_median": round(statistics.median(seconds), 3), f"{name}_p95": round(p95, 3)}


@commands.add("stats", "duly stats --since 1d")
def stats(
    filters: InWindow,
    common: Common,
    limit: Annotated[
        int,
        option("--limit", min=0, metavar="N", help="Count the newest N runs; 0 counts all. Else 100,000."),
    ] = 100_000,
) -> None:
    """Show each job's runs, failures, duration and lag, by default over the last day."""
    client, tallies = common.client, defaultdict[str, _Tally](_Tally)
    if filters.since is None and filters.until is not None:
        raise Failure("--until needs --since, to say where the window begins")
    filters.since = filters.since or time_or_ago("--since", "1d")
    with progress("Reading runs") as advance:
        cut = "These figures are a sample: the newest {:,} runs. --limit 0 counts all."
        for run in at_most(limit, lambda most: client.list_all_runs(**vars(filters), limit=most), cut):
            tallies[run["job_id"]].add(run)
            advance([run])
    worst_first = sorted(tallies.items(), key=lambda item: (-item[1].failures, item[0]))
    common.print([{"job_id": id, **tally.figures()} for id, tally in worst_first], _stats_table)


def _stats_table(jobs: Sequence[dict[str, Any]]) -> str | None:
    if not jobs:
        return "No runs were due in that window."
    times = ("duration_median", "duration_p95", "lag_median", "lag_p95")
    table(
        ("JOB", "RUNS", "FAILURES", "DURATION MEDIAN", "DURATION P95", "LAG MEDIAN", "LAG P95"),
        (
            (
                job["job_id"],
                f"{job['runs']:,}",
                f"{job['failures']:,}",
                *(None if job[name] is None else format_duration(job[name]) for name in times),
            )
            for job in jobs
        ),
    )
    return None
