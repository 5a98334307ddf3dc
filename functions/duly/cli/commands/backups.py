"""`duly backup`: a whole deployment, to a file."""

import os
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Annotated, Any

import typer

from duly.cli.options import Commands, Common, option
from duly.cli.output import views
from duly.cli.output.terminal import Failure, counted, progress, warn
from duly.client import Client
from duly.core.schedule.times import format_time
from duly.formats import backup_file

commands = Commands("Running Duly")

File = Annotated[Path, typer.Argument(metavar="FILE", help="The backup.")]


@commands.add("backup", "duly backup duly.backup")
def backup(
    file: File,
    common: Common,
    signing_keys: Annotated[
        bool, option("--signing-keys/--no-signing-keys", help="Signing keys are included unless you say no.")
    ] = True,
) -> None:
    """Save every namespace, or the one in --namespace: jobs, unfinished runs, named things and quotas."""
    if common.namespace and (unknown := common.unknown_namespace()):
        raise Failure(unknown)
    counts = save(common.client, file, common.namespace, signing_keys=signing_keys)
    common.print(dict(counts), lambda _: f"Saved {summary(counts)} to {file}.")


def save(client: Client, file: Path, only: str | None = None, *, signing_keys: bool = True) -> Counter[str]:
    counts = Counter[str]()

    def entries() -> Iterator[dict[str, Any]]:
        listed = (each["name"] for each in client.list_namespaces())
        for namespace in [only] if only else listed:
            counts["namespaces"] += 1
            for entry in _entries_of(client.with_namespace(namespace), signing_keys):
                counts[entry["section"]] += 1
                advance([entry])
                yield entry

    with _replacing(file) as opened, progress("Backing up") as advance:
        backup_file.write(opened, format_time(views.clock.now()), entries(), signing_keys=signing_keys)
    return counts


def _entries_of(client: Client, signing_keys: bool) -> Iterator[dict[str, Any]]:
    namespace, before, in_flight = client.namespace, client.get_backup_contents(), 0
    for section in before["sections"]:
        for entry in client.list_backup_entries(section) if signing_keys or section != "signing-keys" else ():
            in_flight += entry.get("in_flight", 0)
            yield {"namespace": namespace, "section": section, **entry}
    after = client.get_backup_contents()["maintenance"]
    if not (after["on"] and after["started_at"] == before["maintenance"]["started_at"]):
        warn(
            f"{namespace} is not in maintenance, so its jobs go on firing; "
            "in another deployment, restore this backup with --at"
        )
        return
    if after["until"]:
        warn(
            f"{namespace}'s maintenance ends at {views.when(after['until'])}, and its jobs will fire again; "
            "for a move, start it again with no end"
        )
    if in_flight:
        warn(
            f"{namespace} has {counted(in_flight, 'attempt')} in flight, which a restore may repeat; "
            "for a move, let them end and back up again"
        )


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    """Only its owner can read the new file, which takes the old one's place once it is whole."""
    path = path.resolve()
    if not path.parent.is_dir() or (path.exists() and not path.is_file()):
        raise Failure(f"{path} cannot hold a backup; name a file in a folder that exists")
    descriptor, partial = tempfile.mkstemp(dir=path.parent, prefix=f"{path.name}.", suffix=".partial")
    try:
        with open(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        Path(partial).replace(path)
    finally:
        Path(partial).unlink(missing_ok=True)


def summary(counts: Counter[str]) -> str:
    return f"{counted(counts['jobs'], 'job')} in {counted(counts['namespaces'], 'namespace')}"
