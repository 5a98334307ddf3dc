"""`duly backup` and `duly restore`: a whole deployment, to a file and back."""

import os
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import IO, Annotated, Any, cast

import typer

from duly.cli.options import Commands, Common, option, read_flag
from duly.cli.output import views
from duly.cli.output.terminal import Failure, counted, error, progress, reading, say, table, warn
from duly.client import Client
from duly.client.types import BackupEntry
from duly.core.schedule.times import format_time, parse_time
from duly.formats import backup_file

commands = Commands("Running Duly")

File = Annotated[Path, typer.Argument(metavar="FILE", help="The backup.")]

_RESULTS = ("created", "replaced", "unchanged", "refused")


@commands.add("backup", "duly backup duly.backup --signing-keys")
def backup(
    file: File,
    common: Common,
    signing_keys: Annotated[bool, option("--signing-keys", help="Include the signing keys.")] = False,
) -> None:
    """Save every namespace, or the one in --namespace: jobs, unfinished runs, named things and quotas."""
    client, counts = common.client, Counter[str]()

    def entries() -> Iterator[dict[str, Any]]:
        listed = (each["name"] for each in client.list_namespaces())
        for namespace in [common.namespace] if common.namespace else listed:
            counts["namespaces"] += 1
            for entry in _entries_of(client.with_namespace(namespace), signing_keys):
                counts[entry["section"]] += 1
                advance([entry])
                yield entry

    with _replacing(file) as opened, progress("Backing up") as advance:
        backup_file.write(opened, format_time(views.clock.now()), entries())
    common.print(dict(counts), lambda _: f"Saved {_summary(counts)} to {file}.")


def _entries_of(client: Client, signing_keys: bool) -> Iterator[dict[str, Any]]:
    namespace, before, in_flight = client.namespace, client.get_backup_contents(), 0
    for section in before["sections"]:
        for entry in client.list_backup_entries(section) if signing_keys or section != "signing-keys" else ():
            in_flight += entry.get("in_flight", 0)
            yield {"namespace": namespace, "section": section, **entry}
    after = client.get_backup_contents()["maintenance"]
    if not (after["on"] and after["started_at"] == before["maintenance"]["started_at"]):
        warn(f"{namespace} is not in maintenance, so its jobs go on firing; restore this backup with --at")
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


@commands.add("restore", "duly restore duly.backup", "duly restore duly.backup --at 2027-06-01T08:00:00Z")
def restore(
    file: File,
    common: Common,
    at: Annotated[
        str | None,
        option("--at", metavar="TIME", help="For a stale backup: skip what was to fire before this time."),
    ] = None,
    overwrite: Annotated[bool, option("--overwrite", help="Replace what differs from the backup.")] = False,
    check: Annotated[bool, option("--check", help="Only check that the file is whole.")] = False,
) -> None:
    """Put a backup into this deployment. If it is interrupted, run it again."""
    if at is not None:
        at = format_time(int(views.clock.now()) if at == "now" else read_flag("--at", parse_time, at))
    if file.exists() and not file.is_file():
        raise Failure(f"{file} is not a regular file; a backup is read twice, so save it to one first")
    with file.open("rb") as opened, reading(file):
        counts = _count(opened, common.namespace)
        if check:
            return common.print(dict(counts), lambda _: f"{file} is whole, and holds {_summary(counts)}.")
        results = _restore(common, opened, counts.total() - counts["namespaces"], at, overwrite)
    common.print(results, _show_results)
    if refused := sum(each["refused"] for each in results.values()):
        raise Failure(f"{refused:,} could not be restored; put that right, and run this again")
    return None


def _read(file: IO[bytes], namespace: str | None) -> Iterator[dict[str, Any]]:
    lines = backup_file.read(file)
    next(lines)
    return (entry for entry in lines if namespace in (None, entry["namespace"]))


def _count(file: IO[bytes], only: str | None) -> Counter[str]:
    counts = Counter[str]()
    for _, entries in groupby(_read(file, only), lambda entry: entry["namespace"]):
        counts["namespaces"] += 1
        counts.update(entry["section"] for entry in entries)
    if only and not counts:
        raise Failure(f"the backup has no namespace {only}; leave out --namespace to restore all that it has")
    return counts


def _restore(
    common: Common, file: IO[bytes], total: int, at: str | None, overwrite: bool
) -> dict[str, dict[str, int]]:
    results: dict[str, dict[str, int]] = {}
    parts = groupby(
        _read(file, common.namespace), lambda entry: (entry.pop("namespace"), entry.pop("section"))
    )
    with progress("Restoring", total) as advance:
        for (namespace, section), entries in parts:
            restore = common.client.with_namespace(namespace).restore_entries
            counts = results.setdefault(section, dict.fromkeys(_RESULTS, 0))
            for item in restore(section, cast(Iterator[BackupEntry], entries), at=at, overwrite=overwrite):
                counts[item["result"] or "refused"] += 1
                if item["error"]:
                    error(f"{namespace}/{section}/{item['name']}: {item['error']['detail']}")
                advance([item])
    return results


def _show_results(results: dict[str, dict[str, int]]) -> None:
    rows = [(section, *(f"{count:,}" for count in counts.values())) for section, counts in results.items()]
    return table(("SECTION", *map(str.upper, _RESULTS)), rows) if rows else say("The backup is empty.")


def _summary(counts: Counter[str]) -> str:
    return f"{counted(counts['jobs'], 'job')} in {counted(counts['namespaces'], 'namespace')}"
