"""Leaving one deployment for another."""

import os
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Annotated, Final

from duly.cli.commands import backups, restores
from duly.cli.commands.maintenance import retired
from duly.cli.options import Commands, Common, Yes, option
from duly.cli.output import views
from duly.cli.output.terminal import Failure, confirm, counted, note, some_of, warn
from duly.client import Client
from duly.client.types import Run
from duly.core.schedule.times import format_time, parse_instant

commands = Commands("Running Duly")

_LONGEST_REQUEST: Final = 30
"""A write that was accepted just before the retirement has ended by then, and the index shows it."""
_LONGEST_ATTEMPT: Final = 20 * 60
"""In an executor, which Lambda ends after 15 minutes."""
_POLL: Final = 5


@commands.add("retire", "duly retire --moved-to https://duly.example.com --stack Old", "duly retire --undo")
def retire(
    common: Common,
    moved_to: Annotated[str | None, option("--moved-to", metavar="URL", help="The new API.")] = None,
    undo: Annotated[bool, option("--undo", help="Take changes again, in maintenance.")] = False,
    yes: Yes = False,
) -> None:
    """Stop every namespace for good, and refuse changes with the new address. Attempts in flight go on."""
    if undo == (moved_to is not None):
        raise Failure("give either --moved-to URL or --undo")
    _refuse_namespace(common)
    client = common.client
    if moved_to is not None:
        confirm(f"Stop every job in every namespace of {client.url}?", yes)
        return common.print(client.retire(moved_to), lambda _: retired(moved_to))
    if not client.health().get("moved_to"):
        raise Failure(f"{client.url} is not retired, so there is nothing to undo")
    return common.print(
        client.undo_retirement(),
        lambda _: (
            "This deployment takes changes again, and every namespace is in maintenance. "
            "If its jobs have run elsewhere, move them back before you end that, or they will run twice."
        ),
    )


def _refuse_namespace(common: Common) -> None:
    if common.namespace:
        raise Failure("this acts on every namespace; leave out --namespace, or use `duly maintenance start`")


@commands.add("move", "duly move duly.backup --stack Old --to-stack New --to-region eu-west-1")
def move(
    file: backups.File,
    common: Common,
    to_stack: Annotated[str | None, option("--to-stack", metavar="NAME", help="The new stack.")] = None,
    to_url: Annotated[str | None, option("--to-url", metavar="URL", help="Or the new API.")] = None,
    to_region: Annotated[str | None, option("--to-region", metavar="NAME", help="Else --region.")] = None,
    to_profile: Annotated[str | None, option("--to-profile", metavar="NAME", help="Else --profile.")] = None,
    overwrite: Annotated[bool, option("--overwrite", help="Replace what differs there.")] = False,
    wait: Annotated[bool, option("--wait", help="Stop even for attempts that may last hours.")] = False,
    yes: Yes = False,
) -> None:
    """Retire this deployment, and carry its jobs to another by way of FILE. If it stops, run it again."""
    if bool(to_stack) == bool(to_url):
        raise Failure("give the new deployment as either --to-stack or --to-url")
    _refuse_namespace(common)
    there = replace(
        common,
        url=to_url,
        stack=to_stack,
        region=common.region if to_region is None else to_region,
        profile=common.profile if to_profile is None else to_profile,
    )
    old, new = common.client, there.client
    _check_way(old, new, file)
    confirm(f"Stop every job of {old.url} for good, and move them all to {new.url}?", yes)
    if not (wait or old.health().get("moved_to")):
        for each in old.list_namespaces():
            _refuse_long_wait(old.with_namespace(each["name"]))
    retired_at = old.retire(new.url)["retired_at"]
    if new.health().get("moved_to"):
        raise Failure("both addresses lead to one deployment, which is now retired; see `duly retire --undo`")
    note(f"Retired {old.url}. Its jobs fire nowhere until this ends, so if it stops, run it again.")
    note("Waiting for requests and attempts in flight.")
    views.clock.sleep(_LONGEST_REQUEST)
    names = [each["name"] for each in old.list_namespaces()]
    for client in map(old.with_namespace, names):
        _outwait_attempts(client, parse_instant(retired_at))
    note(f"Saved {backups.summary(backups.save(old, file))} to {file}.")
    for name in names:
        _refuse_if_deleted(old.with_namespace(name), new.with_namespace(name), str(retired_at), file)
    for name in names:
        if old.with_namespace(name).get_maintenance()["started_at"] != retired_at:
            new.with_namespace(name).start_maintenance(note="It was in maintenance when it moved here.")
    restores.put_back(file, restores.Choice(), there, overwrite=overwrite)
    for name in names:
        if new.with_namespace(name).get_maintenance()["on"]:
            end = there.here(f"duly maintenance end --namespace {name}")
            warn(f"{name} is in maintenance there, and fires nothing until you run: {end}")
    note(f"Moved. Point callers at {new.url}.")


def _check_way(old: Client, new: Client, file: Path) -> None:
    """What can be known to fail must fail before anything stops."""
    if old.url == new.url:
        raise Failure(f"{new.url} is the deployment to be left; give the other one")
    if file.is_dir() or not os.access(file.parent, os.W_OK):
        raise Failure(f"{file} cannot be written; name a file in a folder that you may write to")
    if (earlier := old.health().get("moved_to")) and earlier.rstrip("/") != new.url:
        raise Failure(f"{old.url} has moved to {earlier}, and a second copy would fire everything twice")
    new.get_backup_contents()  # Only an administrator may.
    if (health := new.health()).get("moved_to"):
        raise Failure(f"{new.url} is retired; to move back, run `duly retire --undo` there first")
    if health["status"] != "ok":
        raise Failure(f"{new.url} is not finding due jobs; run `duly doctor` there")


def _refuse_long_wait(client: Client) -> None:
    """No job fires anywhere while a move waits, and a worker or tracked work can have days."""
    job_of = cache(client.get_job)

    def may_last(run: Run) -> bool:
        attempt, job = run["attempts"][-1], None if run["job_deleted"] else job_of(run["job_id"])
        if job is None or job["version"] != attempt["job_version"]:
            return True  # Its timeout is no longer known.
        return parse_instant(attempt["started_at"]) + job["timeout"] > views.clock.now() + _LONGEST_ATTEMPT

    jobs = {run["job_id"] for run in client.list_all_runs(state="running") if may_last(run)}
    if jobs:
        raise Failure(
            f"work in {client.namespace} ({some_of(sorted(jobs))}) may last over {_LONGEST_ATTEMPT // 60} "
            "minutes more, and no job would fire until it ends; try later, cancel those runs, or give --wait"
        )


def _refuse_if_deleted(old: Client, new: Client, retired_at: str, file: Path) -> None:
    """The same command resumes a move, and must not bring back what was deleted after one had finished."""
    changes = new.list_all_changes(since=retired_at)
    deleted = {each["name"] for each in changes if (each["kind"], each["action"]) == ("job", "deleted")}
    if deleted and (moved := [job["id"] for job in old.list_jobs() if job["id"] in deleted]):
        raise Failure(
            f"jobs have been deleted from {new.namespace} at {new.url} since the move ({some_of(moved)}), "
            f"and repeating it would bring them back; if you want that, run `duly restore {file}` there"
        )


def _outwait_attempts(client: Client, retired_at: float) -> None:
    """Without `since`, the list leaves out an executor's attempt that was due over an hour ago."""
    since = format_time(0) if views.clock.now() < retired_at + _LONGEST_ATTEMPT else None
    while running := list(client.list_all_runs(state="running", since=since)):
        jobs = some_of(sorted({run["job_id"] for run in running}))
        note(f"Waiting for {counted(len(running), 'attempt')} in {client.namespace} ({jobs}).")
        note("To wait no longer for one, use `duly cancel` in another terminal.")
        for run in running:
            while client.get_run(run["job_id"], run["id"])["state"] == "running":
                views.clock.sleep(_POLL)
        since = None
