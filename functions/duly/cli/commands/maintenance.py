"""`duly maintenance`, and how other commands say that it is on."""

from contextlib import suppress
from typing import Annotated

from duly.cli.options import Commands, Common, option, read_flag
from duly.cli.output import views
from duly.cli.output.terminal import Failure, warn
from duly.client import Client, DulyError
from duly.client.types import Maintenance
from duly.core.schedule.times import format_time, parse_duration

commands = Commands("Namespace", "maintenance", "Stop every attempt in a namespace, for a time.")


def retired(moved_to: str) -> str:
    return f"This deployment is retired: nothing starts here, and changes go to {moved_to}"


def describe(namespace: str, found: Maintenance) -> str:
    if moved_to := found["moved_to"]:
        return retired(moved_to)
    if not found["on"]:
        ended = f" The last ended at {views.when(found['until'])}." if found["started_at"] else ""
        return f"Maintenance is off in {namespace}.{ended}"
    note = f" Note: {found['note']}" if found["note"] else ""
    started = f"{found['started_by']} started it at {views.when(found['started_at'])}"
    return (
        f"Maintenance is on in {namespace}: {started}, "
        f"and no attempt starts until {views.when(found['until']) or 'someone ends it'}.{note}"
    )


def while_on(client: Client) -> str | None:
    """None as well where it cannot be read, since this only adds a remark to another command."""
    with suppress(DulyError):
        if (found := client.get_maintenance())["on"]:
            return describe(client.namespace, found)
    return None


def mention(client: Client) -> None:
    if text := while_on(client):
        warn(text)


@commands.add("start", "duly maintenance start --note 'Database upgrade'", "duly maintenance start --for 2h")
def start(
    common: Common,
    note: Annotated[str | None, option("--note", metavar="TEXT", help="Why, for whoever is on call.")] = None,
    until: Annotated[str | None, option("--until", metavar="TIME", help="When it ends by itself.")] = None,
    length: Annotated[str | None, option("--for", metavar="DURATION", help="How long it lasts.")] = None,
    force: Annotated[bool, option("--force", help="Even in a namespace that was never used.")] = False,
) -> None:
    """Start maintenance. Once this returns, no attempt starts; those in flight go on."""
    if length is not None:
        if until is not None:
            raise Failure("give --until or --for, not both")
        until = format_time(int(views.clock.now() + read_flag("--for", parse_duration, length)))
    if not force and (unknown := common.unknown_namespace()):
        raise Failure(f"{unknown}, or add --force to start maintenance there anyway")
    _print(common, common.client.start_maintenance(note=note, until=until))


@commands.add("end", "duly maintenance end")
def end(common: Common) -> None:
    """End maintenance. What came due in it follows each job's missed policy."""
    if unknown := common.unknown_namespace():
        raise Failure(unknown)
    _print(common, common.client.end_maintenance())


@commands.add("show", "duly maintenance show")
def show(common: Common) -> None:
    """Say whether maintenance is on, and who started it."""
    _print(common, common.client.get_maintenance())


def _print(common: Common, found: Maintenance) -> None:
    common.print(found, lambda _: describe(common.client.namespace, found))
