"""`duly validate` and `duly schema`. They ask a sandbox, so they agree with the API and need no network."""

from contextlib import suppress
from dataclasses import replace
from typing import Annotated

from duly.cli.apply.execution import checked_plan, namespace_of
from duly.cli.options import AsJson, Common, option
from duly.cli.output import views
from duly.cli.output.terminal import counted, print_json, say, warn
from duly.cli.sources import Fault, Files, Stated, Vars, by_namespace, read_sources, refuse
from duly.client import Client, InvalidRequest
from duly.core.model.credentials import with_stand_ins
from duly.core.schedule.times import format_time
from duly.formats.jobs_schema import schema_from


def validate(
    paths: Files,
    variables: Vars = None,
    namespace: Annotated[
        str | None, option("--namespace", "-n", metavar="NAME", help="In place of the files' own.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Check jobs files, with no deployment and no credentials."""
    from duly.testing import Sandbox

    sources, common, now = read_sources(paths, variables), Common(namespace), views.clock.now()
    errors, warnings = [], []
    with Sandbox(now=format_time(now)) as box:
        for name, stated in by_namespace((namespace_of(each, common), each) for each in sources).items():
            faults, doubts = _check(box.client.with_namespace(name), stated, now)
            errors += faults
            warnings += doubts
    for warning in warnings:
        warn(warning)
    refuse(errors)
    jobs = sum(len(source.file.jobs) for source in sources)
    if as_json:
        print_json({"files": len(sources), "jobs": jobs, "warnings": warnings})
    else:
        say(f"Valid: {counted(jobs, 'job')} in {counted(len(sources), 'file')}.")


def _check(client: Client, stated: Stated, now: float) -> tuple[list[str], list[str]]:
    """Errors, and warnings. What only the deployment can know is given the benefit of the doubt."""
    with suppress(InvalidRequest):  # A bad namespace, which the plan reports.
        client.put_quotas(min_interval=1)
    stated = replace(stated, entries=with_stand_ins(stated.entries))
    plan, errors = checked_plan(client, stated, now, prune=False, allow_past=True)
    doubts = [
        fault._replace(cause="it is not in the files, so the deployment must have it already")
        for fault in plan.faults
        if fault.is_reference
    ]
    doubts += [Fault(step.kind, step.id, "", text) for step in plan.steps for text in step.warnings]
    faults = [stated.describe(fault) for fault in plan.faults if not fault.is_reference]
    return [*errors, *faults], list(map(stated.describe, doubts))


def schema(as_json: AsJson = False) -> None:
    """Print the JSON Schema of a jobs file, for editors."""
    from duly.testing import Sandbox

    with Sandbox() as box:
        print_json(schema_from(box.client.openapi()))
