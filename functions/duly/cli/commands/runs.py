"""Starting, reading, explaining, cancelling and redriving runs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import typer

from duly.cli.filters import InWindow, time_or_ago
from duly.cli.options import Commands, Common, DryRun, JobId, Limit, Yes, at_most, first, option
from duly.cli.output import views
from duly.cli.output.run_csv import print_csv
from duly.cli.output.terminal import Failure, State, confirm, counted, print_json, progress, say, table
from duly.client import Client
from duly.client.types import Run
from duly.core.model.run import UNFINISHED

commands = Commands("Runs")

RunId = Annotated[str, typer.Argument(metavar="RUN", help="The run's id, from `duly runs`.")]
Wait = Annotated[bool, option("--wait", help="Wait for the run to end, and fail unless it succeeds.")]

_LONGEST_POLL = 5.0
_USUAL_LIMIT = 20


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
    job_id: Annotated[str | None, typer.Argument(metavar="JOB", help="The job's id. Else all jobs.")] = None,
    run_id: Annotated[str | None, typer.Argument(metavar="RUN", help="Show this run's attempts.")] = None,
    states: Annotated[
        list[str] | None,
        option("--state", metavar="STATE", help="Such as failed, retrying or waiting. Repeatable."),
    ] = None,
    as_csv: Annotated[bool, option("--csv", help="Print CSV, of all runs unless --limit is given.")] = False,
    limit: Limit = None,
) -> None:
    """Show the runs of all jobs or of one, newest first, or one run in full."""
    chosen = {name: value for name, value in (vars(filters) | {"state": states}).items() if value}
    if as_csv and common.as_json:
        raise Failure("give --csv or --json, not both")
    if run_id is not None and chosen:
        raise Failure(f"--{next(iter(chosen))} chooses among many runs; leave out either it or RUN")
    if job_id is not None and filters.prefix:
        raise Failure("--prefix chooses among many jobs; leave out either it or JOB")
    client = common.client
    if job_id is not None and run_id is not None:
        run = client.get_run(job_id, run_id)
        return print_csv([run]) if as_csv else common.print(run, views.run_details)
    fetch = partial(_listed, client, job_id, chosen)
    if as_csv:
        return print_csv(at_most(limit, fetch))
    items = first(_USUAL_LIMIT if limit is None else limit, fetch)
    if items or common.as_json:
        return common.print(items, partial(views.runs_table, with_job=job_id is None))
    if job_id is None or chosen:
        return common.print(items, lambda _: f"No {'matching ' if chosen else ''}runs in {client.namespace}.")
    return say(f"{job_id} has no runs. {views.next_text(client.get_job(job_id))}")


def _listed(
    client: Client, job_id: str | None, filters: Mapping[str, Any], most: int | None
) -> Iterator[Run]:
    if job_id is None:
        return client.list_all_runs(**filters, limit=most)
    if not filters:
        return client.list_runs(job_id, limit=most)
    # A misspelt id must be refused, and not pass for a job with no such runs.
    next(client.list_runs(job_id, limit=1), None)
    return (run for run in client.list_all_runs(**filters, prefix=job_id) if run["job_id"] == job_id)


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


@commands.add("redrive", "duly redrive invoices RUN", "duly redrive --since 2h --dry-run")
def redrive(
    filters: FailedFilters,
    common: Common,
    job_id: Annotated[str | None, typer.Argument(metavar="JOB", help="The job's id.")] = None,
    run_id: Annotated[str | None, typer.Argument(metavar="RUN", help="The run's id.")] = None,
    everything: Annotated[bool, option("--all", help="Every failed run in the namespace.")] = False,
    force: Annotated[bool, option("--force", help="Even a run that succeeded, or may have.")] = False,
    dry_run: DryRun = False,
    wait: Wait = False,
    yes: Yes = False,
) -> None:
    """Give one finished run, or many failed ones, fresh attempts."""
    many = everything or any(vars(filters).values())
    if many and job_id is None and not wait:
        return _redrive_failed(filters, common, force, dry_run, yes)
    if many or job_id is None or run_id is None or dry_run:
        raise Failure(
            "give JOB and RUN for one run, with --wait if you like; "
            "or --prefix, --since or --all for failed runs, with --dry-run if you like"
        )
    run = common.client.redrive_run(job_id, run_id, force=force)
    return _report(common, run, f"Redriving run {run_id} of {job_id}.", wait)


@commands.add("cancel", "duly cancel invoices RUN")
def cancel(job_id: JobId, run_id: RunId, common: Common) -> None:
    """Stop a run. No further attempt starts."""
    run = common.client.cancel_run(job_id, run_id)
    _report(common, run, f"Cancelled run {run_id} of {job_id}.")


def _redrive_failed(filters: FailedFilters, common: Common, force: bool, dry_run: bool, yes: bool) -> None:
    if force and not dry_run:
        confirm("Redrive even the failed runs that may have taken effect?", yes)
    with progress("Redriving") as advance:
        items = common.client.redrive_failed_runs(
            **vars(filters), force=force, dry_run=dry_run, progress=advance
        )
    # Nothing can ever redrive a deleted job's run, so leaving one is no failure.
    live = [item for item in items if not item["job_deleted"]]
    left = sum(not item["redriven"] for item in live)
    if common.as_json:
        print_json(items)
    else:
        done = State("ok")
        rows = [(i["job_id"], i["run_id"], done if i["redriven"] else i["detail"]) for i in live]
        if rows:
            table(("JOB", "RUN", "RESULT"), rows)
        say(f"{'Would redrive' if dry_run else 'Redriving'} {counted(len(live) - left, 'run')}.")
        if passed := len(items) - len(live):
            say(f"Passed over {counted(passed, 'run')} whose job has been deleted.")
    if left and not dry_run:
        raise Failure(f"{counted(left, 'failed run')} could not be redriven")
