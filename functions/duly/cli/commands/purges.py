"""`duly purge`."""

from typing import Annotated

from duly.cli.options import Commands, Common, DryRun, Yes, option
from duly.cli.output.terminal import Failure, confirm, counted, some_of, table

commands = Commands("Jobs")


@commands.add("purge", "duly purge --prefix user-42.", "duly purge --tag user=42 --dry-run")
def purge(
    common: Common,
    prefix: Annotated[str | None, option("--prefix", metavar="TEXT", help="Ids that start so.")] = None,
    tag: Annotated[list[str] | None, option("--tag", metavar="KEY=VALUE", help="With this tag.")] = None,
    dry_run: DryRun = False,
    yes: Yes = False,
) -> None:
    """Erase jobs with all of their history, even those already deleted. It cannot be undone."""
    if tag and len(tag) > 1:
        raise Failure("--tag is given more than once; a purge takes one")
    if "" in (prefix, *(tag or ())) or not (prefix or tag):
        raise Failure("say which jobs to erase, with a --prefix or a --tag that is not empty")
    client, only_tag = common.client, tag[0] if tag else None
    ids = client.purge_jobs(prefix=prefix, tag=only_tag, dry_run=True) if dry_run or not yes else None
    if ids is None or (ids and not dry_run):
        if ids:
            what = f"{counted(len(ids), 'job')} in the namespace {client.namespace} ({some_of(ids)})"
            confirm(f"Erase {what}, with all history? It cannot be undone.", yes)
        ids = client.purge_jobs(prefix=prefix, tag=only_tag)
    summary = f"{'Would erase' if dry_run else 'Erased'} {counted(len(ids), 'job')}."

    def show(found: list[str]) -> str:
        table((), [(id,) for id in found if dry_run])
        return summary

    common.print(ids, show)
