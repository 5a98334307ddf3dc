"""`duly apply`: plans every namespace that the files name, shows the plans, and carries them out."""

import sys
from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import Annotated, Any

import typer

from duly.cli.apply.plan import Plan, faults_in, make_plan
from duly.cli.apply.review import Review, Reviewer
from duly.cli.commands.jobs import deletion_question
from duly.cli.options import Common, DryRun, Yes, option
from duly.cli.output import views
from duly.cli.output.terminal import (
    Failure,
    State,
    confirm,
    counted,
    print_json,
    progress,
    say,
    some_of,
    table,
    warn,
)
from duly.cli.sources import Fault, Files, Stated, Vars, by_namespace, read_sources, refuse
from duly.client import Client, DulyError, InvalidRequest
from duly.core.errors import Invalid
from duly.formats.jobsfile import Source
from duly.wire.named import NAMED_KINDS

_HAS_CHANGES = 3
_MOST_NAMED = 10
_FEW_DELETES = 5
_DONE = {
    "create": "created",
    "update": "updated",
    "delete": "deleted",
    "skip": "skipped",
    "keep": "unchanged",
}


@dataclass
class Part:
    """One namespace's share of the work."""

    client: Client
    stated: Stated
    plan: Plan
    reviews: dict[tuple[str, str], Review] = field(default_factory=dict)


def apply(
    paths: Files,
    common: Common,
    variables: Vars = None,
    dry_run: DryRun = False,
    exit_code: Annotated[bool, option("--exit-code", help="Exit 3 if there are changes.")] = False,
    prune: Annotated[
        bool, option("--prune", help="Delete the files' jobs that they no longer list.")
    ] = False,
    max_deletes: Annotated[
        int | None, option("--max-deletes", min=0, metavar="N", help="Let --prune delete up to N jobs.")
    ] = None,
    allow_past: Annotated[bool, option("--allow-past", help="Create one-offs whose time is past.")] = False,
    take_over: Annotated[bool, option("--take-over", help="Replace jobs that have another label.")] = False,
    yes: Yes = False,
) -> None:
    """Make namespaces match jobs files. Every file is checked before anything changes."""
    sources, now = read_sources(paths, variables), views.clock.now()
    if prune:
        _require_labels(sources)
    parts, errors = [], []
    for namespace, stated in by_namespace((namespace_of(each, common), each) for each in sources).items():
        client = common.client.with_namespace(namespace)
        plan, refusals = checked_plan(client, stated, now, prune=prune, allow_past=allow_past)
        parts.append(Part(client, stated, plan))
        for name, label in plan.taken.items():
            if label not in stated.labels and not take_over:
                cause = f"a job with this id is managed by {label}; choose another id, or add --take-over"
                plan.faults.append(Fault("job", name, "", cause))
        errors += [*refusals, *map(stated.describe, plan.faults)]
    refuse(errors, "nothing was applied")
    if objection := _objection_to_pruning(parts, max_deletes):
        if not dry_run:
            raise Failure(f"{objection}; nothing was applied")
        warn(objection)

    for part in parts:
        if dry_run:
            part.reviews = Reviewer(part.client, part.stated, part.plan, now).reviews()
        if not common.as_json:
            _show(part, titled=len(parts) > 1)
        _warn(part)
    if not dry_run:
        _carry_out(parts, yes)
    if common.as_json:
        print_json(_document(parts, dry_run))
    else:
        for part in parts:
            say(_summary(part, dry_run))
    if exit_code and any(part.plan.has_changes for part in parts):
        raise typer.Exit(_HAS_CHANGES)


def namespace_of(source: Source, common: Common) -> str:
    if source.file.namespace == "" and not common.namespace:
        raise Failure(f"{source.path}: namespace: it is empty; fill it in, or remove it")
    return common.namespace_or(source.file.namespace)


def checked_plan(
    client: Client, stated: Stated, now: float, *, prune: bool, allow_past: bool
) -> tuple[Plan, list[str]]:
    """A plan, and what is wrong with the files as a whole."""
    from duly.api.inputs.fields import NAMESPACE_PATTERN, inside, matching

    try:
        inside("namespace", matching(NAMESPACE_PATTERN).read, client.namespace)
        return make_plan(client, stated, now, prune=prune, allow_past=allow_past), stated.errors
    except (Invalid, InvalidRequest) as refusal:
        place = refusal.field if isinstance(refusal, Invalid) else ""
        return Plan(), [*stated.errors, stated.sources[0].describe(str(refusal), place)]


def _require_labels(sources: list[Source]) -> None:
    any_label = any(source.file.managed_by for source in sources)
    for source in sources:
        if not source.file.managed_by and (source.file.jobs or not any_label):
            raise Failure(
                f"{source.path}: managed_by: missing; "
                "--prune needs this label to know which jobs are the file's"
            )


def _objection_to_pruning(parts: list[Part], max_deletes: int | None) -> str | None:
    """A file that came out empty or cut short must not take a label's jobs with it."""
    losses = [loss for part in parts for loss in part.plan.losses]
    total = sum(len(loss.unlisted) for loss in losses)
    heavy = [loss for loss in losses if 2 * len(loss.unlisted) > loss.stored]
    if max_deletes is not None and total > max_deletes:
        what = f"{counted(total, 'job')}, and --max-deletes allows {max_deletes:,}"
    elif max_deletes is None and sum(len(loss.unlisted) for loss in heavy) > _FEW_DELETES:
        what = " and ".join(
            f"{len(loss.unlisted):,} of the {counted(loss.stored, 'job')} managed by {loss.label}"
            for loss in heavy
        )
    else:
        return None
    return f"--prune would delete {what}; check that the file is whole, and then use --max-deletes {total}"


def _show(part: Part, *, titled: bool) -> None:
    rows, details = [], []
    for step in part.plan.steps:
        review = part.reviews.get((step.kind, step.id))
        if review or step.action != "keep":
            rows.append((State(step.action), step.kind, step.id, ", ".join(step.fields)))
            details.append(list(review.lines()) if review else [])
    rows += [(State("leftover"), "job", name, "") for name in part.plan.leftovers]
    if titled and rows:
        say(f"In {part.client.namespace}:")
    table((), rows, details)


def _warn(part: Part) -> None:
    for step in part.plan.steps:
        for warning in step.warnings:
            warn(f"{step.kind} {step.id}: {warning}")
    if leftovers := part.plan.leftovers:
        subject = "the file no longer lists" if len(part.stated.sources) == 1 else "the files no longer list"
        warn(
            f"{subject} {counted(len(leftovers), 'job')} managed by {' or '.join(part.stated.labels)} "
            f"({some_of(leftovers, _MOST_NAMED)}); without --prune, nothing is deleted or stopped"
        )


def _carry_out(parts: list[Part], yes: bool) -> None:
    for part in parts:
        # --prune is itself the consent of a script. A person is asked as well.
        if (doomed := part.plan.ids("job", "delete")) and sys.stdin.isatty():
            confirm(deletion_question(doomed, part.client.namespace), yes)
    again = "the file is only partly applied; apply it again to finish"
    try:
        # A job that is renamed, or moved to another namespace, loses its old self only once the new stands.
        for write in (_put, _delete):
            for part in parts:
                refuse([part.stated.describe(fault) for fault in write(part)], again)
    except DulyError as failure:
        raise Failure(f"{failure}; {again}") from None


def _put(part: Part) -> list[Fault]:
    entries: dict[str, Any] = part.stated.entries
    for kind in NAMED_KINDS:
        for name in part.plan.ids(kind.noun, "create", "update"):
            part.client.named(kind).put(name, entries[kind.noun][name])
    jobs = {name: entries["job"][name] for name in part.plan.ids("job", "create", "update")}
    # A job that was made some other way has yet to learn that it must outlast its history.
    unchanged = {name: entries["job"][name] for name in part.plan.ids("job", "keep")}
    jobs |= {name: job for name, job in unchanged.items() if _could_repeat(job)}
    with progress("Applying", len(jobs)) as advance:
        items = part.client.batch(jobs, declared=True, progress=advance)
    return [fault for item in items for fault in faults_in(item)]


def _could_repeat(job: dict[str, Any]) -> bool:
    from duly.api.inputs.jobspec import ScheduleDocument

    # An export says itself whether a job is done, or when it will be.
    is_guarded = job.get("state") == "done" or ("delay" in job["schedule"] and job.get("next_due_at"))
    return not is_guarded and ScheduleDocument.model_validate(job["schedule"]).schedule().is_repeatable


def _delete(part: Part) -> list[Fault]:
    doomed = part.plan.ids("job", "delete")
    with progress("Deleting", len(doomed)) as advance:
        items = part.client.batch(delete=doomed, declared=True, progress=advance)
    return [fault for item in items if item["status"] != 404 for fault in faults_in(item)]


def _document(parts: list[Part], dry_run: bool) -> dict[str, Any]:
    only = parts[0].client.namespace if len(parts) == 1 else None
    steps = [
        asdict(step)
        | {"namespace": part.client.namespace}
        | (part.reviews.get((step.kind, step.id), Review(False)).document() if dry_run else {})
        for part in parts
        for step in part.plan.steps
    ]
    leftovers = [
        name if only else f"{part.client.namespace}/{name}" for part in parts for name in part.plan.leftovers
    ]
    return {"namespace": only, "dry_run": dry_run, "steps": steps, "leftovers": leftovers}


def _summary(part: Part, dry_run: bool) -> str:
    plan, namespace = part.plan, part.client.namespace
    counts: Counter[str] = Counter(step.action for step in plan.steps)
    totals = [f"{counts[action]:,} {word}" for action, word in _DONE.items() if action in counts]
    totals += [f"{len(plan.leftovers):,} left over"] * bool(plan.leftovers)
    if plan.has_changes:
        return f"{'Dry run, not applied' if dry_run else 'Applied'} to {namespace}: {', '.join(totals)}."
    verdict = "No changes made" if plan.leftovers else "Nothing to change"
    return f"{verdict} in {namespace}: {', '.join(totals) or 'the file has no jobs'}."
