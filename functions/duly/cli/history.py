"""Who did what, and undoing it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Final

import typer

from duly.cli.apply.differences import differences
from duly.cli.commands.jobs import Filters, Selection
from duly.cli.filters import time_or_ago
from duly.cli.options import Commands, Common, DryRun, Limit, Yes, first, option
from duly.cli.output import views
from duly.cli.output.terminal import Failure, confirm, counted, note, print_json, progress, say, table, warn
from duly.client import AccessDenied
from duly.client.calls import given
from duly.client.types import Change, Reversion
from duly.core.schedule.times import parse_instant

commands = Commands("Jobs")

Since = Annotated[str | None, option("--since", metavar="TIME", help="From a time, or in the last 2h or 3d.")]
By = Annotated[str | None, option("--by", metavar="CALLER", help="Only this caller's changes.")]
_MOST_LINES: Final = 10
_DONE: Final = ("reverted", "undeleted")
_PLANNED: Final = {"reverted": "revert", "undeleted": "undelete", "unchanged": "keep", "left": "leave"}


@commands.add("changes", "duly changes --since 2h", "duly changes invoices")
def changes(
    common: Common,
    job_id: Annotated[str | None, typer.Argument(metavar="[JOB]", help="Only this job's.")] = None,
    since: Since = None,
    until: Annotated[str | None, option("--until", metavar="TIME", help="Up to a time, or 2h ago.")] = None,
    by: By = None,
    prefix: Annotated[str | None, option("--prefix", metavar="TEXT", help="Jobs whose ids start so.")] = None,
    limit: Limit = 50,
) -> None:
    """Show who changed what, newest first."""
    client = common.client
    chosen = given(
        since=time_or_ago("--since", since), until=time_or_ago("--until", until), by=by, prefix=prefix
    )
    if job_id is not None and chosen:
        raise Failure(f"a job's changes take no filters; use --prefix {job_id} with them")
    if job_id is not None:
        items = first(limit, lambda most: client.list_changes(job_id, limit=most))
    else:
        try:
            items = first(limit, lambda most: client.list_all_changes(**chosen, in_full=True, limit=most))
        except AccessDenied:
            items = first(limit, lambda most: client.list_all_changes(**chosen, limit=most))
    rows = [
        (views.when(c["at"]), c["action"], _subject(c), c["version"], c["by"], _gist(c), c["note"])
        for c in items
    ]
    details = [list(_differences(c)) for c in items]
    headings = ("WHEN", "ACTION", "WHAT", "VERSION", "BY", "DETAILS", "NOTE")
    common.print(items, lambda _: table(headings, rows, details) if items else note("No changes."))


@commands.add("undelete", "duly undelete invoices")
def undelete(
    ids: Annotated[list[str], typer.Argument(metavar="JOB...", help="The jobs' ids.")], common: Common
) -> None:
    """Bring back deleted jobs as they were. What came due meanwhile follows `missed`."""
    Selection(ids).each(
        ids,
        common,
        "undelete",
        common.client.undelete_job,
        lambda job: f"Undeleted {job['id']}. {views.next_text(job)}",
    )


@commands.add(
    "revert",
    "duly revert invoices --to 3",
    "duly revert --since 2h --by api-key:ci",
    "duly revert target/crm --since 1d",
)
def revert(
    filters: Filters,
    common: Common,
    name: Annotated[
        str | None, typer.Argument(metavar="[JOB]", help="A job, or a thing such as flow/email.")
    ] = None,
    to: Annotated[int | None, option("--to", min=1, metavar="VERSION", help="Else the one before.")] = None,
    since: Since = None,
    by: By = None,
    dry_run: DryRun = False,
    yes: Yes = False,
) -> None:
    """Put back earlier settings, and bring back what was deleted. Shows a plan, and asks."""
    client = common.client
    if "" in (name, by, *filters.given.values(), *(filters.tag or ())):
        raise Failure("a name or filter is empty, and would match everything; give it a value")
    if (since is None and (name is None or "/" in name or by or filters.given)) or (since and to):
        raise Failure("name one job, with --to or without, or else give --since with any filters")
    chosen: dict[str, Any] = filters.given | given(
        by=by, only=name and (name if "/" in name else f"job/{name}")
    )
    start = time_or_ago("--since", since)
    if start is None:
        plan = [client.revert_job(str(name), to=to, dry_run=True)]
    else:
        with progress("Checking") as advance:
            plan = client.revert_changes(start, **chosen, dry_run=True, progress=advance)
    wanted = [item for item in plan if item["result"] in _DONE]
    if not common.as_json:
        _show_plan(plan)
    if dry_run or not wanted:
        return _report(common, plan, dry_run=dry_run)

    confirm(f"Revert {counted(len(wanted), 'item')} in the namespace {client.namespace}?", yes)
    if start is None:
        done = [client.revert_job(str(name), to=plan[0]["to"], if_version=plan[0]["version"])]
    else:
        # So that nothing is undone that the plan did not show.
        until = max((item["changed_at"] for item in plan), key=parse_instant)
        with progress("Reverting", len(plan)) as advance:
            done = client.revert_changes(start, until=until, **chosen, progress=advance)
    known = {_subject(item) for item in plan if item["result"] == "left"}
    for item in done:
        if item["result"] == "left" and _subject(item) not in known:
            warn(f"{_subject(item)} was left alone. {item['detail']}")
    return _report(common, done, dry_run=False)


def _show_plan(plan: Sequence[Reversion]) -> None:
    rows = [
        (_PLANNED[item["result"]], _subject(item), f"to version {item['to']}" if item["to"] else "")
        for item in plan
    ]
    details = [[*_differences(item), *item["warnings"], *filter(None, [item["detail"]])] for item in plan]
    table((), rows, details)


def _report(common: Common, items: Sequence[Reversion], *, dry_run: bool) -> None:
    counts = Counter[str](item["result"].replace("left", "left alone") for item in items)
    if common.as_json:
        print_json(items)
    else:
        totals = ", ".join(f"{count:,} {word}" for word, count in counts.items())
        say(f"{'Dry run, not applied' if dry_run else 'Done'}: {totals}." if items else "Nothing to revert.")
    if counts["left alone"] and not dry_run:
        raise typer.Exit(1)


def _subject(item: Change | Reversion) -> str:
    return " ".join(filter(None, (item["kind"], item["name"])))


def _gist(change: Change) -> str | None:
    """What has no old value to compare with, such as a run or a backfill's span."""
    is_new = change["action"] in ("backfilled", "purged") or change["kind"] == "api_key"
    values = [
        f"{name} {value}" for name, value in (change["new"] or {}).items() if is_new and value is not None
    ]
    words = (*change["fields"], change["run_id"], *values, "forced" * change["force"])
    return ", ".join(filter(None, words)) or None


def _differences(item: Change | Reversion) -> Iterator[str]:
    if item["fields"] and item["old"] and item["new"]:
        # A named target's document is the target itself.
        old, new = (
            each["target"] if item["kind"] == "target" else each for each in (item["old"], item["new"])
        )
        lines = [each.text(created=False) for each in differences(item["kind"], old, new)]
        yield from lines[:_MOST_LINES]
        if len(lines) > _MOST_LINES:
            yield f"and {len(lines) - _MOST_LINES:,} more, which --json shows"
