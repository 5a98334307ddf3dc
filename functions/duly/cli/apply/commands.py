"""Jobs as code: the commands for jobs files, and what `duly export` prints."""

from collections.abc import Collection, Mapping
from dataclasses import MISSING, fields
from typing import Any

import typer

from duly.cli.apply.execution import apply
from duly.cli.apply.review import duration_in_words
from duly.cli.apply.validation import schema, validate
from duly.cli.commands.jobs import Filters
from duly.cli.fields import spec_of
from duly.cli.options import Commands, Common
from duly.cli.output.terminal import warn
from duly.client import AccessDenied, Client
from duly.client.types import Job
from duly.core.model.credentials import HIDDEN
from duly.core.model.spec import JobSpec, Retry, is_trackable
from duly.core.schedule.definition import Schedule
from duly.formats import jobsfile, limits
from duly.wire import jobs as wire
from duly.wire.fields import Duration, fields_of, references
from duly.wire.named import NAMED_KINDS, SUBSCRIPTION, TARGET, NamedKind

commands = Commands("Jobs as code")

commands.add(
    "apply",
    "duly apply jobs.yaml --dry-run",
    "duly apply billing.yaml reports.yaml --var HOST=example.com --prune",
)(apply)
commands.add("validate", "duly validate jobs.yaml", "duly validate jobs.yaml --var ENV=staging")(validate)
commands.add("schema", "duly schema > duly.schema.json")(schema)


@commands.add("export", "duly export > jobs.yaml", "duly export --managed-by billing --json")
def export(filters: Filters, common: Common) -> None:
    """Print the namespace's jobs, flows, calendars, targets and subscriptions as a jobs file."""
    client = common.client
    jobs = filters.jobs(client)
    selected = jobs if filters.given else ()
    used = {(kind, name) for job in selected for kind, name, _ in references(wire.JobSpec, job)}
    trackable = {each["name"] for each in client.named(TARGET).list() if is_trackable(dict(each))}
    # Part of a label's jobs must not pass for its file, which --prune would hold the rest against.
    label = filters.managed_by if len(filters.given) == 1 else None
    file = jobsfile.JobsFile(
        namespace=client.namespace,
        managed_by=label,
        jobs={job["id"]: _stated(job, label, trackable) for job in jobs},
        named={
            kind.plural: {
                each["name"]: {
                    key: each[key]
                    for key in fields_of(kind.spec)
                    if each.get(key) is not None
                    and key != "name"
                    and each[key] is not False
                    and (each[key] != [] or key not in ("weekdays", "holidays", "open"))
                }
                for each in _exportable(client, kind, filtered=bool(filters.given))
                if not filters.given or (kind.noun, each["name"]) in used
            }
            for kind in NAMED_KINDS
        },
    )
    if not jobs and client.namespace != "default" and (unknown := common.unknown_namespace()):
        warn(unknown)
    print_file(file, common)


def _exportable(client: Client, kind: NamedKind[Any], *, filtered: bool) -> list[Any]:
    if kind is not SUBSCRIPTION:
        return list(client.named(kind).list())
    try:
        return [] if filtered else list(client.list_subscriptions())
    except AccessDenied:
        warn("subscriptions are left out, because you may not read them")
        return []


def print_file(file: jobsfile.JobsFile, common: Common) -> None:
    # As bytes, so that the file is UTF-8 in any locale. Both formats escape control characters.
    data = jobsfile.dump(file, as_json=common.as_json).encode()
    typer.echo(data, nl=False)
    if HIDDEN.encode() in data:
        warn(f"{HIDDEN} keeps a stored credential; to apply this file elsewhere, fill in its value")
    if len(data) > limits.FILE_BYTES:
        warn(f"`duly apply` reads at most {limits.FILE_BYTES // 2**20} MiB; make this file in parts")


def _stated(job: Job, managed_by: str | None, trackable: Collection[str]) -> dict[str, Any]:
    """The job as a person would write it: no defaults, and durations in words."""
    spec = spec_of(job) | {
        "schedule": _brief(job["schedule"], Schedule, wire.ScheduleSpec),
        "retry": _brief(job["retry"], Retry, wire.RetrySpec),
    }
    if managed_by:
        del spec["managed_by"]
    stated = _brief(spec, JobSpec, wire.JobSpec, timeout=wire.DEFAULT_TIMEOUTS[job["completion"]])
    if is_trackable(dict(job["target"])) or job["target"].get("name") in trackable:
        stated["completion"] = job["completion"]  # Left out, a new copy would track.
    # A restored job must not start firing because its pause was left behind.
    if job["paused"]:
        stated["paused"] = True
    # Nor may it repeat finished work. The API ignores these two fields, and the plan reads them.
    if job["state"] == "done":
        stated["state"] = "done"
    elif "delay" in job["schedule"] and job["next_due_at"]:
        stated["next_due_at"] = job["next_due_at"]
    return stated


def _brief(values: Mapping[str, Any], stored: type, shape: type, **own: object) -> dict[str, Any]:
    defaults: dict[str, Any] = {
        each.name: {} if each.default is MISSING else each.default for each in fields(stored)
    } | own
    stated = {name: value for name, value in values.items() if value != defaults.get(name)}
    for name in (name for name, field in fields_of(shape).items() if field.type == Duration):
        if name in stated:
            stated[name] = duration_in_words(stated[name])
    return stated
