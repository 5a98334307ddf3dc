"""One edit for many jobs. It brings back no deleted job, and undoes nobody else's edit."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Final, cast

import typer

from duly.cli.fields import spec_of
from duly.cli.options import Common
from duly.cli.output.terminal import (
    Failure,
    confirm,
    counted,
    error,
    print_json,
    progress,
    say,
    some_of,
    table,
    warn,
)
from duly.client import Client
from duly.client.types import BatchItem, Job, JobSpec

EDIT_TRIES: Final = 3
_MOST_LINES: Final = 20
_OVERTAKEN: Final = (404, 412)

Edit = Callable[[Job], dict[str, Any]]
"""From a stored job to the spec that it should have."""


def edit_all(
    common: Common, select: Callable[[], list[Job]], edit: Edit, *, dry_run: bool, yes: bool
) -> None:
    client, jobs = common.client, select()
    if not jobs:
        raise Failure(f"no job in the namespace {client.namespace} matches; see `duly list`")
    planned: dict[str, BatchItem] = {}
    _send(client, jobs, edit, planned, dry_run=True)
    if refused := [item for item in planned.values() if item["error"] and item["status"] not in _OVERTAKEN]:
        _show_errors(refused)
        raise Failure(f"the edit does not fit {counted(len(refused), 'job')}, so nothing was changed")
    jobs = [job for job in jobs if planned[job["id"]]["changed"] or planned[job["id"]]["error"]]
    _show_warnings(jobs, planned)
    if dry_run or not jobs:
        return _report(common, planned, dry_run=dry_run)

    ids = [job["id"] for job in jobs]
    confirm(f"Edit {counted(len(ids), 'job')} in the namespace {client.namespace} ({some_of(ids)})?", yes)
    done = {id: item for id, item in planned.items() if not (item["changed"] or item["error"])}
    try:
        for tries_left in reversed(range(EDIT_TRIES)):
            _send(client, jobs, edit, done, dry_run=False)
            overtaken = {job["id"] for job in jobs if done[job["id"]]["status"] in _OVERTAKEN}
            if not (overtaken and tries_left):
                break
            # Selected again, because the other edit may have taken the job out of the selection.
            jobs = [job for job in select() if job["id"] in overtaken]
            for id in sorted(overtaken - {job["id"] for job in jobs}):
                warn(f"{id} was left alone: it has been deleted, or no longer matches")
                del done[id]
    finally:  # Even after Ctrl-C or a lost connection, say what was done.
        _report(common, done, dry_run=False)
    if failed := [item for item in done.values() if item["error"]]:
        _show_errors(failed)
        raise typer.Exit(1)
    return None


def _send(
    client: Client, jobs: Sequence[Job], edit: Edit, results: dict[str, BatchItem], *, dry_run: bool
) -> None:
    put, patch = dict[str, JobSpec](), dict[str, dict[str, Any]]()
    for job in jobs:
        try:
            old, new = spec_of(job), edit(job)
        except Failure as failure:
            raise Failure(f"{job['id']}: {failure}") from None
        # With the version, it tells the job from a later one that has the same id.
        same_job = {"created_at": job["created_at"]}
        # A patch would mix two payloads.
        if isinstance((changes := _patch(old, new)).get("payload"), dict):
            put[job["id"]] = cast(JobSpec, new | same_job)
        else:
            patch[job["id"]] = changes | same_job
    with progress("Checking" if dry_run else "Editing", len(jobs)) as advance:

        def record(items: list[BatchItem]) -> None:
            results.update((item["id"], item) for item in items)
            advance(items)

        versions = {job["id"]: job["version"] for job in jobs}
        client.batch(put, patch=patch, if_version=versions, dry_run=dry_run, progress=record)


def _patch(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    patch: dict[str, Any] = dict.fromkeys(old.keys() - new.keys())
    for name, value in new.items():
        before = old.get(name)
        # By its text too, since 1, 1.0 and true are equal here and differ in a payload.
        if value == before and repr(value) == repr(before):
            continue
        patch[name] = value
        is_new_type = name == "target" and value["type"] != old[name]["type"]
        if isinstance(value, dict) and isinstance(before, dict) and not is_new_type:
            # The API keeps little of a schedule that changes its kind, so all of it is sent.
            patch[name] = _patch(before, value) | (value if name == "schedule" else {})
    return patch


def _show_errors(items: Sequence[BatchItem]) -> None:
    for item in items[:_MOST_LINES]:
        error(f"{item['id']}: {item['error'] and item['error']['detail']}")
    if len(items) > _MOST_LINES:
        error(f"and {len(items) - _MOST_LINES:,} more")


def _show_warnings(jobs: Sequence[Job], planned: Mapping[str, BatchItem]) -> None:
    about: dict[str, list[str]] = {}
    for job in jobs:
        item = planned[job["id"]]
        texts = list(item["warnings"])
        if job["managed_by"] and {*item["fields"]} - {"paused"} and "managed_by" not in item["fields"]:
            texts.append(f"managed by {job['managed_by']}, whose next apply or deploy may undo this edit")
        for text in texts:
            about.setdefault(text, []).append(job["id"])
    for text, ids in [*about.items()][:_MOST_LINES]:
        warn(f"{some_of(ids)}: {text}")
    if len(about) > _MOST_LINES:
        warn(f"and {len(about) - _MOST_LINES:,} more; --dry-run --json lists them all")


def _report(common: Common, results: Mapping[str, BatchItem], *, dry_run: bool) -> None:
    items = [results[id] for id in sorted(results)]
    if common.as_json:
        return print_json(items)
    if dry_run:
        table(
            (),
            [(f"Would edit {item['id']}:", ", ".join(item["fields"])) for item in items if item["changed"]],
        )
    counts = Counter("not edited" if item["error"] else item["changed"] or "unchanged" for item in items)
    rest = "".join(f", {counts[word]:,} {word}" for word in ("unchanged", "not edited") if counts[word])
    return say(f"{'Would edit' if dry_run else 'Edited'} {counted(counts[True], 'job')}{rest}.")
