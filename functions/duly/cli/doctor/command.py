"""`duly doctor`: is the deployment sweeping, keeping up, losing messages, and firing on time?"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from typing import Annotated
from uuid import uuid4

from duly.cli.commands import calendars, maintenance
from duly.cli.doctor.checks import PROMISED_LAG, Check, Finding, check
from duly.cli.options import Commands, Common, option, read_flag
from duly.cli.output import views
from duly.cli.output.terminal import Failure, State, counted, print_json, progress, table
from duly.client import AccessDenied, Client, DulyError
from duly.client.types import Health, JobSpec
from duly.core.model.run import UNFINISHED
from duly.core.schedule.times import format_duration, parse_duration, parse_instant
from duly.wire.doctor import concurrency_needed, table_quota_requests

commands = Commands("Running Duly")

# Longer than the gap between sweeps, so that the canary is claimed ahead of time like any other job.
_CANARY_DELAY = 3
_CANARY_POLL = 0.5
# A little under the share that one host can take.
_CROWDED = 0.75
_NO_STACK: Finding = ("skipped", "give --stack to check a deployment's AWS side")


def _sweeps(health: Health) -> Finding:
    shards = health["shards"]
    ages = [shard["age"] for shard in shards if shard["age"] is not None]
    if health["status"] == "ok" or ("problems" in health and "sweeps" not in health["problems"]):
        return "ok", f"{counted(len(shards), 'shard')}, each swept in the last {views.rough(max(ages))}"
    each = ", ".join(
        f"shard {s['shard']} {'never' if s['age'] is None else views.rough(s['age']) + ' ago'}"
        for s in shards
    )
    return "failed", f"last swept: {each or 'never'}; see the ticker's and the sweeper's logs"


def _backlog(health: Health) -> Finding:
    overdue = sum(shard["backlog"] or 0 for shard in health["shards"])
    if not overdue:
        return "ok", "no overdue timers"
    return (
        "warning",
        f"{counted(overdue, 'overdue timer')}; if the count does not fall, Duly is not keeping up",
    )


def _executors(health: Health) -> Finding:
    busy = [lane for lane in health["lanes"] if lane["executors"]]
    if not busy:
        return "ok", "none has been busy for long"
    facts = "; ".join(
        f"{lane['lane']}: {lane['in_flight']:,} attempts in flight, with room for {lane['room']:,}"
        for lane in busy
    )
    if any(lane["in_flight"] > _CROWDED * lane["room"] for lane in busy):
        return "warning", f"{facts}; a slow or dead target is near its share, past which its runs wait"
    return "ok", facts


def _saving(health: Callable[[], Health]) -> list[Check]:
    """Listed only when it fails, since only `duly dev` saves to a folder."""
    with suppress(DulyError):  # The other checks report it.
        if error := health().get("problems", {}).get("saving"):
            return [Check("saving", "failed", f"{error} Put that right before you stop duly dev.")]
    return []


def _subscriptions(client: Client) -> list[Check]:
    """Listed only if the namespace has any."""
    try:
        statuses = {each["name"]: each["status"] for each in client.list_subscriptions()}
    except AccessDenied:
        return [Check("subscriptions", "skipped", "you may not read them")]
    except DulyError:
        return []  # The other checks report it.
    down = [
        f"{name} has been down since {views.when(status['down_since'])}, with "
        f"{counted(status['waiting'], 'event')} waiting ({status['last_error']})"
        for name, status in statuses.items()
        if status["down_since"]
    ]
    if down:
        return [Check("subscriptions", "failed", f"{'; '.join(down)}; see `duly subscription show`")]
    return [Check("subscriptions", "ok", f"{counted(len(statuses), 'subscription')}, none down")] * bool(
        statuses
    )


def _calendars(client: Client) -> list[Check]:
    """Listed only if one of the namespace's runs out."""
    with suppress(DulyError):  # The other checks report it.
        if endings := list(filter(None, map(calendars.running_out, client.list_calendars()))):
            return [Check("calendars", "warning", " ".join(endings))]
    return []


def _dead_letter_queues(common: Common) -> Finding:
    if not common.stack:
        return _NO_STACK
    from duly.client.aws import doing, stack_output

    urls = stack_output(common.session, common.stack, "DeadLetterQueues").split(",")
    filled = []
    with doing("read the dead-letter queues"):
        sqs = common.session.client("sqs")
        for url in urls:
            depths = sqs.get_queue_attributes(
                QueueUrl=url,
                AttributeNames=["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"],
            )["Attributes"]
            if count := sum(map(int, depths.values())):
                filled.append(f"{counted(count, 'message')} in {url.rpartition('/')[2]}")
    if filled:
        return "failed", f"{', '.join(filled)}; a function kept failing on them, so read its log"
    return "ok", f"{counted(len(urls), 'queue')}, all empty"


def _concurrency(common: Common, health: Callable[[], Health]) -> Finding:
    if not common.stack:
        return _NO_STACK
    from duly.client.aws import doing, stack_output

    executors = int(stack_output(common.session, common.stack, "ExecutorConcurrency"))
    with doing("read the account's Lambda limits"):
        limits = common.session.client("lambda").get_account_settings()["AccountLimit"]
    free = limits["UnreservedConcurrentExecutions"]
    needed = concurrency_needed(executors, len(health()["shards"]))
    facts = f"the account allows {free:,} unreserved executions at once, and Duly can use {needed:,}"
    if free < needed:
        return "warning", (
            f"{facts}; with every executor busy, {max(free - executors, 0):,} are left for sweeps and the "
            "API, so runs may be late and calls refused; raise Concurrent executions in Service Quotas "
            f"by at least {needed - free:,}"
        )
    return "ok", facts


def _table_quota(common: Common) -> list[Check]:
    """Listed only for a stack whose peak needs more than AWS's default."""
    if not common.stack:
        return []
    from duly.client.aws import doing, stack_output

    try:
        write_units, read_units = map(
            int, stack_output(common.session, common.stack, "TableUnitsNeeded").split(",")
        )
    except DulyError:
        return []

    def compare() -> Finding:
        with doing("read the account's DynamoDB limits"):
            limits = common.session.client("dynamodb").describe_limits()
        quotas = limits["TableMaxWriteCapacityUnits"], limits["TableMaxReadCapacityUnits"]
        if requests := table_quota_requests(write_units, read_units, *quotas):
            return "warning", f"the table would be throttled at the stack's peak; {requests}"
        return "ok", f"the account allows the {write_units:,} write and {read_units:,} read units of the peak"

    return [check("table quota", compare)]


def _canary(client: Client, patience: float) -> Finding:
    """Goes through the table, a sweep, a queue and an executor. Its target calls nothing and cannot fail."""
    name = f"duly-doctor-{uuid4().hex[:12]}"
    job: JobSpec = {
        "schedule": {"delay": _CANARY_DELAY},
        "target": {"type": "noop"},
        "description": "The canary of `duly doctor`. It is safe to delete.",
    }
    deadline = views.clock.monotonic() + _CANARY_DELAY + patience
    client.put_job(name, job)
    try:
        while True:
            run = next(client.list_runs(name, limit=1), None)
            if (run and run["state"] not in UNFINISHED) or views.clock.monotonic() >= deadline:
                break
            views.clock.sleep(_CANARY_POLL)
        if not (run and run["state"] == "succeeded" and run["started_at"]):
            return "failed", f"no success within {format_duration(patience)}: {client.why(name)['summary']}"
    finally:
        client.delete_job(name, purge=True)
    lag = parse_instant(run["started_at"]) - parse_instant(run["due_at"])
    if lag > PROMISED_LAG:
        return "warning", f"started {lag:.2f} s after it was due, where {PROMISED_LAG} s is the aim"
    return "ok", f"started {lag:.2f} s after it was due"


def _stops(health: Callable[[], Health], stopped: str | None) -> list[Check]:
    with suppress(DulyError):  # The check of the sweeps reports it.
        if moved_to := health().get("moved_to"):
            return [Check("retirement", "failed", maintenance.retired(moved_to))]
    return [Check("maintenance", "warning", stopped)] if stopped else []


@commands.add(
    "doctor", "duly doctor --stack Duly", "duly doctor --stack Duly --deep", "duly doctor --no-canary --json"
)
def doctor(
    common: Common,
    canary: Annotated[bool, option("--canary/--no-canary", help="Fire a job that calls nothing.")] = True,
    timeout: Annotated[
        str, option("--timeout", metavar="DURATION", help="How long the canary may be late. Else 30s.")
    ] = "30s",
    deep: Annotated[
        bool, option("--deep", help="Also test timing, retries, access and alarms. Takes a few minutes.")
    ] = False,
) -> None:
    """Check the sweeps, backlog, executors, dead-letter queues and Lambda's limit, and time a canary job."""
    patience = read_flag("--timeout", parse_duration, timeout)
    if deep and not common.stack:
        raise Failure("--deep checks a deployment's AWS side; give --stack")
    client = common.client
    health, stopped = cache(client.health), maintenance.while_on(client)
    if deep and stopped:
        raise Failure(f"--deep has to run jobs. {stopped}")
    no_canary = "maintenance is on" if stopped else None if canary else "--no-canary"
    with progress("Checking"):
        checks = [
            check("sweeps", lambda: _sweeps(health())),
            check("backlog", lambda: _backlog(health())),
            *_saving(health),
            *_stops(health, stopped),
            check("executors", lambda: _executors(health())),
            *_subscriptions(client),
            *_calendars(client),
            check("dead-letter queues", lambda: _dead_letter_queues(common)),
            check("Lambda concurrency", lambda: _concurrency(common, health)),
            *_table_quota(common),
            check("canary", lambda: ("skipped", no_canary) if no_canary else _canary(client, patience)),
        ]
        if deep and common.stack:
            from duly.cli.doctor import deep as deeply

            checks = deeply.anonymous(checks + deeply.checks(common, common.stack, patience))
    failed = [each.name for each in checks if each.status == "failed"]
    if common.as_json:
        print_json({"ok": not failed, "checks": [asdict(each) for each in checks]})
    else:
        table((), [(State(each.status), each.name, each.detail) for each in checks])
    if failed:
        raise Failure(f"{counted(len(failed), 'check')} failed: {', '.join(failed)}")
