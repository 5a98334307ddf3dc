"""Starting, reading, explaining, cancelling and redriving runs."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import typer

from duly.cli.commands import bulk_runs
from duly.cli.filters import InWindow, time_or_ago
from duly.cli.options import Commands, Common, DryRun, JobId, Limit, Yes, at_most, first, option
from duly.cli.output import views
from duly.cli.output.run_csv import print_csv
from duly.cli.output.terminal import Failure, print_json, progress, say
from duly.client import Client
from duly.client.types import Run
from duly.core.model.run import UNFINISHED

commands = Commands("Runs")

AnyJob = Annotated[str | None, typer.Argument(metavar="JOB", help="The job's id. Else all jobs.")]
AnyRun = Annotated[str | None, typer.Argument(metavar="RUN", help="The run's id, from `duly runs`.")]
States = Annotated[
    list[str] | None,
    option("--state", metavar="STATE", help="Such as failed, retrying or waiting. Repeatable."),
]
Wait = Annotated[bool, option("--wait", help="Wait for the run to end, and fail unless it succeeds.")]

_LONGEST_POLL = 5.0
_USUAL_LIMIT = 20
_OR_MANY = "or --all or the filters of `duly runs` for many, with --dry-run if you like"


def _report(common: Common, run: Run, headline: str, wait: bool = False) -> None:
    if not common.as_json:
        say(headline)
    if wait:
        run = _ended(common.client, run)
    if common.as_json:
        print_json(run)
    elif wait:
        views.run_details(run)
    if wait and run["state"] != "succeeded":
        raise Failure(f"the run ended as {views.run_state(run)}")


def _ended(client: Client, run: Run) -> Run:
    pause = 0.25
    with progress("Waiting for the run"):
        while run["state"] in UNFINISHED:
            views.clock.sleep(pause)
            pause = min(pause * 1.5, _LONGEST_POLL)
            run = client.get_run(run["job_id"], run["id"])
    return run


@commands.add("runs", "duly runs --since 1h --state failed", "duly runs invoices", "duly runs invoices RUN")
def runs(
    filters: InWindow,
    common: Common,
    job_id: AnyJob = None,
    run_id: Annotated[str | None, typer.Argument(metavar="RUN", help="Show this run's attempts.")] = None,
    states: States = None,
    as_csv: Annotated[bool, option("--csv", help="Print CSV, of all runs unless --limit is given.")] = False,
    limit: Limit = None,
) -> None:
    """Show the runs of all jobs or of one, newest first, or one run in full."""
    chosen = _chosen(filters, states)
    if as_csv and common.as_json:
        raise Failure("give --csv or --json, not both")
    if run_id is not None and chosen:
        raise Failure(f"--{next(iter(chosen))} chooses among many runs; leave out either it or RUN")
    client = common.client
    if job_id is not None and run_id is not None:
        run = client.get_run(job_id, run_id)
        return print_csv([run]) if as_csv else common.print(run, views.run_details)
    fetch = partial(bulk_runs.listed, client, job_id, chosen)
    if as_csv:
        return print_csv(at_most(limit, fetch))
    items = first(_USUAL_LIMIT if limit is None else limit, fetch)
    if items or common.as_json:
        return common.print(items, partial(views.runs_table, with_job=job_id is None))
    if job_id is None or chosen:
        return common.print(items, lambda _: f"No {'matching ' if chosen else ''}runs in {client.namespace}.")
    return say(f"{job_id} has no runs. {views.next_text(client.get_job(job_id))}")


@commands.add("why", "duly why invoices", "duly why invoices --at '2030-03-14 09:00'")
def why(
    job_id: JobId,
    common: Common,
    at: Annotated[
        str | None,
        option(
            "--at", metavar="TIME", help="A due time, in the job's zone if it has no offset. Else the latest."
        ),
    ] = None,
    run_id: Annotated[str | None, option("--run", metavar="RUN", help="One run, by its id.")] = None,
) -> None:
    """Explain what became of an occurrence, and what to do about it."""
    answer = common.client.why(job_id, at, run_id=run_id)
    if common.as_json:
        print_json(answer)
        return
    say(answer["summary"])
    attempts = answer["run"]["attempts"] if answer["run"] else []
    if answer["rerun_safe"] and answer["run"] and answer["run"]["reason"] == "work_failed":
        say("The work ran and failed, so a rerun repeats whatever it had done by then.")
    elif answer["rerun_safe"] and any(attempt["exit_code"] is not None for attempt in attempts):
        say("The command ran and failed, so a rerun repeats whatever it had done by then.")
    elif answer["rerun_safe"] is not None:
        say("A rerun is safe." if answer["rerun_safe"] else "A rerun may do the work twice.")
    if answer["next_step"]:
        say(f"Next: {common.here(answer['next_step'])}")


@commands.add("trigger", "duly trigger invoices --wait")
def trigger(
    job_id: JobId,
    common: Common,
    wait: Wait = False,
    key: Annotated[
        str | None, option("--idempotency-key", metavar="TEXT", help="The same key gives the same run.")
    ] = None,
) -> None:
    """Run a job now. Its schedule is not changed."""
    run = common.client.trigger_job(job_id, idempotency_key=key)
    _report(common, run, f"Triggered {job_id}: run {run['id']} is {views.run_state(run)}.", wait)


@dataclass
class FailedFilters:
    prefix: Annotated[str | None, option("--prefix", metavar="TEXT", help="Jobs whose ids start so.")] = None
    since: Annotated[
        str | None, option("--since", metavar="TIME", help="Failures from a time, or the last 2h or 3d.")
    ] = None

    def __post_init__(self) -> None:
        if "" in (self.prefix, self.since):
            raise Failure("a filter is empty, and would match every failed run; give it a value")
        self.since = time_or_ago("--since", self.since)


@commands.add("failed", "duly failed --since 1d")
def failed(filters: FailedFilters, common: Common, limit: Limit = 100) -> None:
    """List the runs that failed for good."""
    client = common.client
    items = first(limit, lambda most: client.list_failed_runs(**vars(filters), limit=most))
    nothing = f"No {'matching ' if any(vars(filters).values()) else ''}failed runs in {client.namespace}."
    common.print(items, lambda _: views.runs_table(items, with_job=True) if items else nothing)


@commands.add(
    "redrive",
    "duly redrive invoices RUN",
    "duly redrive --since 2h --dry-run",
    "duly redrive --state retrying",
)
def redrive(
    filters: InWindow,
    common: Common,
    job_id: AnyJob = None,
    run_id: AnyRun = None,
    states: States = None,
    everything: Annotated[bool, option("--all", help="Every failed run.")] = False,
    force: Annotated[bool, option("--force", help="Even a run that succeeded, or may have.")] = False,
    dry_run: DryRun = False,
    wait: Wait = False,
    yes: Yes = False,
) -> None:
    """Give finished runs fresh attempts, or make a retry now.

    Without --state, the filters choose among failed runs, and --since is when they failed.
    """
    chosen = _chosen(filters, states)
    many = everything or bool(chosen)
    if many and run_id is None and not wait:
        return bulk_runs.redrive_all(common, job_id, chosen, force=force, dry_run=dry_run, yes=yes)
    if many or job_id is None or run_id is None or dry_run:
        raise Failure(f"give JOB and RUN for one run, with --wait if you like; {_OR_MANY}")
    run = common.client.redrive_run(job_id, run_id, force=force)
    return _report(common, run, f"Redriving run {run_id} of {job_id}.", wait)


@commands.add("cancel", "duly cancel invoices RUN", "duly cancel --state retrying --tag team=billing")
def cancel(
    filters: InWindow,
    common: Common,
    job_id: AnyJob = None,
    run_id: AnyRun = None,
    states: States = None,
    everything: Annotated[bool, option("--all", help="Every unfinished run.")] = False,
    rest: Annotated[
        bool, option("--rest", help="With RUN, also the rest of its backfill or catch-up.")
    ] = False,
    dry_run: DryRun = False,
    yes: Yes = False,
) -> None:
    """Stop one run, or many. No further attempt starts."""
    chosen = _chosen(filters, states)
    many = everything or bool(chosen)
    if many and run_id is None and not rest:
        return bulk_runs.cancel_all(common, job_id, chosen, dry_run=dry_run, yes=yes)
    if many or job_id is None or run_id is None or dry_run:
        raise Failure(f"give JOB and RUN for one run; {_OR_MANY}")
    run = common.client.cancel_run(job_id, run_id, rest=rest)
    later = ", and any that waited after it" if rest else ""
    return _report(common, run, f"Cancelled run {run['id']} of {job_id}{later}.")


def _chosen(filters: InWindow, states: list[str] | None) -> dict[str, Any]:
    return {name: value for name, value in (vars(filters) | {"state": states}).items() if value}
