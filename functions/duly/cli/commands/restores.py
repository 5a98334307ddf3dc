"""`duly restore`: all of a backup, or some of its jobs, into a deployment."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby
from typing import IO, Annotated, Any, cast

from duly.cli.commands.backups import File, summary
from duly.cli.commands.jobs import has_tag
from duly.cli.options import Commands, Common, DryRun, option, read_flag
from duly.cli.output import views
from duly.cli.output.terminal import Failure, counted, error, progress, reading, some_of, table, warn
from duly.client import Client, Conflict
from duly.client.types import BackupEntry
from duly.core.schedule.times import format_time, parse_instant, parse_time
from duly.formats import backup_file

commands = Commands("Running Duly")

Entry = dict[str, Any]

_RESULTS = ("created", "replaced", "unchanged", "refused")


@dataclass
class Choice:
    prefix: Annotated[str | None, option("--prefix", metavar="TEXT", help="Only ids that start so.")] = None
    tag: Annotated[list[str] | None, option("--tag", metavar="KEY=VALUE", help="Only with this tag.")] = None

    def __post_init__(self) -> None:
        if "" in (self.prefix, *(self.tag or ())):
            raise Failure("a filter is empty, and would match every job; give it a value")

    def __bool__(self) -> bool:
        return bool(self.prefix or self.tag)

    def takes(self, job: Entry) -> bool:
        tagged = all(has_tag(job["document"], tag) for tag in self.tag or ())
        return tagged and job["name"].startswith(self.prefix or "")


@dataclass
class _Contents:
    """What is to be restored of a file."""

    file: IO[bytes]
    namespace: str | None
    choice: Choice
    chosen: set[tuple[str, str, str]] = field(default_factory=set)
    """With a choice: the namespace, section and name of each job that it takes, and of what those need."""

    def survey(self) -> Counter[str]:
        """Reads the file through, and counts by section."""
        for entry in self._all() if self.choice else ():
            if entry["section"] == "jobs" and self.choice.takes(entry):
                self.chosen.update((entry["namespace"], *each) for each in _needs(entry))
        counts = Counter[str]()
        for _, entries in groupby(self, lambda entry: entry["namespace"]):
            counts["namespaces"] += 1
            counts.update(entry["section"] for entry in entries)
        if self.choice and not counts:
            raise Failure("no job in the backup matches; check the filters and the namespace")
        if self.namespace and not counts:
            raise Failure(f"the backup has no namespace {self.namespace}; leave out --namespace for all")
        return counts

    def __iter__(self) -> Iterator[Entry]:
        return (entry for entry in self._all() if not self.choice or _identity(entry) in self.chosen)

    def _all(self) -> Iterator[Entry]:
        lines = backup_file.read(self.file)
        next(lines)
        return (entry for entry in lines if self.namespace in (None, entry["namespace"]))


def _needs(job: Entry) -> list[tuple[str, str]]:
    document = job["document"]
    return [
        ("jobs", job["name"]),
        ("signing-keys", job["namespace"]),
        ("flows", document.get("flow")),
        ("calendars", document["schedule"].get("exclude")),
        ("targets", document["target"].get("name")),
    ]


def _identity(entry: Entry) -> tuple[str, str, str]:
    """A run goes where its job goes."""
    if entry["section"] == "runs":
        return entry["namespace"], "jobs", entry["document"]["data"]["job_id"]
    return entry["namespace"], entry["section"], entry["name"]


@commands.add(
    "restore",
    "duly restore duly.backup",
    "duly restore duly.backup --at 2027-06-01T08:00:00Z",
    "duly restore duly.backup --prefix invoices- --dry-run",
)
def restore(
    file: File,
    choice: Choice,
    common: Common,
    at: Annotated[
        str | None,
        option("--at", metavar="TIME", help="For a stale backup: skip what was to fire before this time."),
    ] = None,
    overwrite: Annotated[bool, option("--overwrite", help="Replace what differs from the backup.")] = False,
    check: Annotated[bool, option("--check", help="Only check that the file is whole.")] = False,
    dry_run: DryRun = False,
) -> None:
    """Put a backup, or some of its jobs, into this deployment. If it is interrupted, run it again."""
    if at is not None:
        at = format_time(int(views.clock.now()) if at == "now" else read_flag("--at", parse_time, at))
    put_back(file, choice, common, at=at, overwrite=overwrite, check=check, dry_run=dry_run)


def put_back(
    file: File,
    choice: Choice,
    common: Common,
    *,
    overwrite: bool,
    at: str | None = None,
    check: bool = False,
    dry_run: bool = False,
) -> None:
    if file.exists() and not file.is_file():
        raise Failure(f"{file} is not a regular file; a backup is read twice, so save it to one first")
    with file.open("rb") as opened, reading(file):
        contents = _Contents(opened, common.namespace, choice)
        counts = contents.survey()
        if not (counts["signing-keys"] or next(backup_file.read(opened)).get("signing_keys")):
            warn(
                "the backup has no signing keys. Any other deployment than its own signs with new ones, so "
                "receivers that check signatures will answer 401 until you give them `duly signing-key`"
            )
        if check:
            return common.print(dict(counts), lambda _: f"{file} is whole, and holds {summary(counts)}.")
        work = _Work(common, at, overwrite, dry_run)
        work.restore(contents, counts.total() - counts["namespaces"])
    common.print(work.results, lambda _: work.show())
    if refused := sum(each["refused"] for each in work.results.values()):
        raise Failure(f"{refused:,} could not be restored; put that right, and run this again")
    return None


@dataclass
class _Work:
    common: Common
    at: str | None
    overwrite: bool
    dry_run: bool
    results: dict[str, dict[str, int]] = field(default_factory=dict)
    plan: list[tuple[str, str]] = field(default_factory=list)

    def restore(self, contents: _Contents, total: int) -> None:
        left_at: dict[str, str] = {}
        with progress("Restoring", total) as advance:
            for (namespace, section), entries in groupby(contents, lambda e: (e["namespace"], e["section"])):
                client = self.common.client.with_namespace(namespace)
                if section == "origins":
                    entries = iter(origins := list(entries))
                    stop = client.get_backup_contents()["maintenance"]
                    if stop["on"] and (saved := origins[0]["document"]["earlier"].get(stop["started_at"])):
                        left_at[namespace] = saved
                # Jobs that were not chosen share these, so only those that are missing are put back.
                only_missing = bool(contents.choice) and section not in ("jobs", "runs")
                for item in self._send(client, section, entries, only_missing=only_missing):
                    advance([item])
        returned: dict[str, set[str]] = defaultdict(set)
        for entry in contents if left_at else ():
            if entry["namespace"] in left_at and entry["section"] == "jobs":
                returned[entry["namespace"]].add(entry["name"])
        for namespace, saved in left_at.items():
            self._stop_leftovers(self.common.client.with_namespace(namespace), saved, returned[namespace])

    def _send(
        self, client: Client, section: str, entries: Iterator[Entry], *, only_missing: bool
    ) -> Iterator[object]:
        counts = self.results.setdefault(section, dict.fromkeys(_RESULTS, 0))
        overwrite, sent = self.overwrite and not only_missing, cast(Iterator[BackupEntry], entries)
        for item in client.restore_entries(
            section, sent, at=self.at, overwrite=overwrite, dry_run=self.dry_run
        ):
            name, result = f"{client.namespace}/{section}/{item['name']}", item["result"]
            if item["error"] and only_missing and item["error"]["status"] == 409:
                warn(f"{name} differs from the backup's, and is left as it is")
                result = "unchanged"
            elif item["error"]:
                error(f"{name}: {item['error']['detail']}")
            elif result == "purged":
                if section == "jobs":
                    warn(f"{name} has been purged from this deployment, and is left out")
                result = "unchanged"
            elif self.dry_run and result != "unchanged":
                self.plan.append(("create" if result == "created" else "replace", name))
            counts[result or "refused"] += 1
            yield item

    def _stop_leftovers(self, client: Client, saved: str, returned: set[str]) -> None:
        """On a move back, jobs that left and have not returned were finished or deleted while away."""
        jobs = {
            job["id"]: job["state"]
            for job in client.list_jobs()
            if job["id"] not in returned and parse_instant(job["created_at"]) <= parse_instant(saved)
        }
        runs = [run for run in client.list_all_runs(state="waiting") if run["job_id"] in jobs]
        active = [id for id, state in jobs.items() if state == "active"]
        if not self.dry_run:
            for run in runs:
                with suppress(Conflict):  # It has ended with an earlier run of its catch-up.
                    client.cancel_run(run["job_id"], run["id"], rest=True)
            for id in active:
                client.pause_job(id, note="It was finished or deleted in the deployment that it moved to.")
        if stopped := sorted({*active, *(run["job_id"] for run in runs)}):
            warn(
                f"{'would stop' if self.dry_run else 'stopped'} {counted(len(stopped), 'job')} in "
                f"{client.namespace} that moved away and did not come back ({some_of(stopped)})"
            )

    def show(self) -> str | None:
        if not self.results:
            return "The backup is empty."
        table((), self.plan)
        rows = [(section, *(f"{n:,}" for n in counts.values())) for section, counts in self.results.items()]
        table(("SECTION", *map(str.upper, _RESULTS)), rows)
        return "Dry run: nothing was restored." if self.dry_run else None
