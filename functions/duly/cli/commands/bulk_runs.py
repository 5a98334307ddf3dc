"""Redriving and cancelling all of the runs that some filters choose."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from duly.cli.options import Common
from duly.cli.output import views
from duly.cli.output.terminal import Failure, State, confirm, counted, print_json, progress, say, table
from duly.client import Client, Conflict, NotFound
from duly.client.types import Redrive, Run
from duly.core.model.run import UNFINISHED
from duly.core.schedule.times import parse_instant

_REDRIVE_PACE = 0.1
"""Seconds, as for the API's own bulk redrives."""


def listed(client: Client, job_id: str | None, filters: Mapping[str, Any], most: int | None) -> Iterator[Run]:
    if job_id is None:
        return client.list_all_runs(**filters, limit=most)
    if "prefix" in filters:
        raise Failure("--prefix chooses among many jobs; leave out either it or JOB")
    if not filters:
        return client.list_runs(job_id, limit=most)
    # A misspelt id must be refused, and not pass for a job with no such runs.
    next(client.list_runs(job_id, limit=1), None)
    return (run for run in client.list_all_runs(**filters, prefix=job_id) if run["job_id"] == job_id)


def redrive_all(
    common: Common, job_id: str | None, filters: dict[str, Any], *, force: bool, dry_run: bool, yes: bool
) -> None:
    client = common.client
    if force and not dry_run:
        confirm("Redrive even the runs that may have taken effect?", yes)

    def redrive(run: Run) -> None:
        if not dry_run:
            # One that was waiting may have succeeded since, and must not be forced to run again.
            client.redrive_run(run["job_id"], run["id"], force=force and run["state"] not in UNFINISHED)
            views.clock.sleep(_REDRIVE_PACE)
        elif run["state"] in ("pending", "running"):
            raise Failure(f"The run is still {run['state']}.")
        elif run["state"] != "retrying" and not (
            force or client.why(run["job_id"], run_id=run["id"])["rerun_safe"]
        ):
            raise Failure("The run may have taken effect, so it needs --force.")

    with progress("Redriving") as advance:
        if job_id is None and filters.keys() <= {"prefix", "since"}:
            items = client.redrive_failed_runs(**filters, force=force, dry_run=dry_run, progress=advance)
        else:
            items = [_redriven(run, redrive) for run in _to_redrive(client, job_id, filters)]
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
        raise Failure(f"{counted(left, 'run')} could not be redriven")


def cancel_all(
    common: Common, job_id: str | None, filters: dict[str, Any], *, dry_run: bool, yes: bool
) -> None:
    client = common.client
    runs = [
        run
        for run in listed(client, job_id, {"state": UNFINISHED} | filters, None)
        if run["state"] in UNFINISHED
    ]
    if runs and not dry_run:
        confirm(f"Cancel {counted(len(runs), 'run')} in {client.namespace}?", yes)
        with progress("Cancelling"):
            runs = [ended for run in runs if (ended := _cancelled(client, run))["state"] == "cancelled"]
    if common.as_json:
        return print_json(runs)
    if runs:
        views.runs_table(runs, with_job=True)
    return say(f"{'Would cancel' if dry_run else 'Cancelled'} {counted(len(runs), 'run')}.")


def _to_redrive(client: Client, job_id: str | None, filters: dict[str, Any]) -> Sequence[Run]:
    """Oldest first, and all listed before any is moved to another list."""
    if "state" in filters:
        return list(listed(client, job_id, filters, None))[::-1]
    # As for `duly failed`, `since` is when they failed.
    rest = {name: value for name, value in filters.items() if name != "since"} | {"state": "failed"}
    since = parse_instant(filters["since"]) if "since" in filters else 0
    return [run for run in _to_redrive(client, job_id, rest) if parse_instant(run["ended_at"] or "") >= since]


def _redriven(run: Run, redrive: Callable[[Run], None]) -> Redrive:
    detail = "The run's job has been deleted." if run["job_deleted"] else None
    try:
        if not detail:
            redrive(run)
    except (Conflict, NotFound, Failure) as refusal:
        detail = str(refusal)
    return Redrive(
        job_id=run["job_id"],
        run_id=run["id"],
        job_deleted=run["job_deleted"],
        redriven=not detail,
        detail=detail,
    )


def _cancelled(client: Client, run: Run) -> Run:
    try:
        return client.cancel_run(run["job_id"], run["id"], rest=run["count"] != 1)
    except Conflict:
        # It has ended since it was listed.
        return client.get_run(run["job_id"], run["id"])
