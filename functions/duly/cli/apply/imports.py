"""`duly import`: another scheduler's jobs, as a jobs file."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Annotated, Any

import typer

from duly.adapters.clock import SystemClock
from duly.cli.apply.commands import print_file
from duly.cli.options import Commands, Common, option, read_flag
from duly.cli.output.terminal import Failure, counted, note, progress, reading, warn
from duly.core.schedule.times import format_time, parse_time, zone
from duly.formats import jobsfile
from duly.formats.text import read_bytes, read_text
from duly.importers.grants import grants
from duly.importers.result import Check, Document, Import

commands = Commands("Moving in", "import", "Turn another scheduler's jobs into a jobs file.")

Start = Annotated[
    str | None, option("--start", metavar="TIME", help="The cutover: no job is due before this time.")
]
ManagedBy = Annotated[
    str | None, option("--managed-by", metavar="LABEL", help="Label the file, for `duly apply --prune`.")
]


@commands.add(
    "crontab",
    "crontab -l | duly import crontab - --timezone Europe/Berlin --queue QUEUE_ARN > jobs.yaml",
    "duly import crontab /etc/cron.d/shop --system --timezone UTC --start 2027-06-01T12:02:30",
)
def import_crontab(
    file: Annotated[str, typer.Argument(metavar="FILE", help="The crontab; - is standard input.")],
    timezone: Annotated[str, option("--timezone", metavar="ZONE", help="The zone of the cron host's clock.")],
    common: Common,
    system: Annotated[bool, option("--system", help="Lines have a user column, as in /etc/cron.d.")] = False,
    queue: Annotated[
        str | None, option("--queue", metavar="ARN", help="The SQS queue that `duly work` will read.")
    ] = None,
    start: Start = None,
    private_urls: Annotated[
        bool, option("--private-urls", help="Duly can reach private and local URLs, so let it call them.")
    ] = False,
    managed_by: ManagedBy = None,
) -> None:
    """Print a crontab as a jobs file. Nothing is created, run or called."""
    from duly.importers import crontab
    from duly.importers.crontab_syntax import decode_crontab

    read_flag("--timezone", zone, timezone)
    now = SystemClock().now()
    options = crontab.Options(
        timezone=timezone,
        now=now,
        system=system,
        queue=queue,
        start=_cutover(start, timezone, now),
        private_urls=private_urls,
    )
    with reading(file):
        text = decode_crontab(read_bytes(file))
    result = crontab.import_crontab(text, api_check(), options)
    if not system and (file.endswith("/etc/crontab") or "/etc/cron.d/" in file):
        result.warnings.append(f"cron reads a user column in {file}, and this import did not; pass --system")
    _print(result, common, managed_by)


@commands.add(
    "eventbridge",
    "duly import eventbridge --region eu-central-1 > jobs.yaml",
    "duly import eventbridge schedules.json --start 2027-06-01T12:02:30Z",
)
def import_eventbridge(
    common: Common,
    file: Annotated[
        str | None,
        typer.Argument(metavar="[FILE]", help="Saved get-schedule output; without it, the account is read."),
    ] = None,
    start: Start = None,
    managed_by: ManagedBy = None,
) -> None:
    """Print EventBridge Scheduler's schedules as a jobs file. Nothing is created or changed."""
    from duly.importers.eventbridge import account, schedules
    from duly.importers.eventbridge.files import read_schedules

    now = SystemClock().now()
    cutover = _cutover(start, None, now)
    with reading(file):
        found = (
            read_schedules(read_text(file))
            if file
            else _fetch(common, "schedules", "scheduler", account.fetch_schedules)
        )
    _print(schedules.import_eventbridge(found, api_check(), now=now, start=cutover), common, managed_by)


@commands.add("eventbridge-rules", "duly import eventbridge-rules --region eu-central-1 > jobs.yaml")
def import_eventbridge_rules(
    common: Common,
    file: Annotated[
        str | None,
        typer.Argument(metavar="[FILE]", help="Saved rules and targets; without it, the account is read."),
    ] = None,
    start: Start = None,
    managed_by: ManagedBy = None,
) -> None:
    """Print EventBridge's scheduled rules as a jobs file. Nothing is created or changed."""
    from duly.importers.eventbridge import account, rules
    from duly.importers.eventbridge.files import read_rules

    now = SystemClock().now()
    cutover = _cutover(start, None, now)
    with reading(file):
        found = (
            read_rules(read_text(file)) if file else _fetch(common, "rules", "events", account.fetch_rules)
        )
    _print(rules.import_rules(found, api_check(), now=now, start=cutover), common, managed_by)


def _fetch(common: Common, what: str, service: Any, fetch: Callable[[Any], Iterable[object]]) -> list[object]:
    if not common.session.region_name:
        raise Failure(f"no AWS Region is set; give --region, or a FILE of saved {what}")
    note(f"Reading the {what} in {common.session.region_name}.")
    found: list[object] = []
    with progress(f"Reading {what}") as advance:
        for each in fetch(common.session.client(service)):
            found.append(each)
            advance([each])
    return found


def _cutover(text: str | None, timezone: str | None, now: float) -> int | None:
    if text is None:
        return None
    start = read_flag("--start", parse_time, text, timezone)
    if start < now:
        warn(f"--start {format_time(start)} is past; what was due before the file is applied will not be run")
    return start


def api_check() -> Check:
    """The API's own validation, leaving out what only a deployment knows: its namespaces and networks."""
    from duly.api.inputs.jobspec import read_spec
    from duly.targets import TargetSettings, build_targets

    targets = build_targets(TargetSettings(open_access=True), SystemClock())

    def check(job: Document) -> None:
        targets.check("default", read_spec(job))

    return check


def _print(result: Import, common: Common, managed_by: str | None) -> None:
    if result.jobs:
        print_file(
            jobsfile.JobsFile(result.jobs, common.namespace, managed_by, commands=result.commands), common
        )
    for verdict in result.verdicts:
        what = " ".join(filter(None, (verdict.kind, verdict.job_id)))
        note(": ".join(filter(None, (verdict.source, what, verdict.detail))))
        for text in verdict.warnings:
            note(f"  warning: {text}")
    # Not even `jobs: {}` is printed: applied with --prune, it would delete every job of an earlier import.
    if not result.jobs:
        fix = "see the reasons above" if result.verdicts else "check that this is the right file, or Region"
        raise Failure(f"there is no job to import, so no jobs file was printed; {fix}")
    for text in result.warnings:
        warn(text)
    if managed_by and not result.complete:
        warn("the file lacks what was refused; if that was imported before, --prune would delete its job")
    if needed := grants(result.jobs.values()):
        note(f'Grant these to scheduler.namespace("{common.namespace_or()}") in the CDK app, and deploy:')
        for action, resources in needed.items():
            for resource in resources:
                note(f"  {action} on {resource}")
    kinds = Counter(verdict.kind for verdict in result.verdicts)
    others = "".join(f", {kinds[kind]} {kind}" for kind in ("left out", "refused") if kinds[kind])
    note(f"{counted(len(result.jobs), 'job')}{others}. Nothing is created until you run duly apply.")
    if not result.complete:
        raise typer.Exit(1)
