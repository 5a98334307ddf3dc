"""`duly work`: runs a jobs file's commands on this host."""

import json
import os
import signal
import threading
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from duly.adapters.clock import SystemClock
from duly.cli.options import Commands, Common, option, read_flag
from duly.cli.output.terminal import Failure, reading, say
from duly.cli.sources import Vars, read_sources
from duly.client import Callback
from duly.core.errors import Invalid
from duly.core.schedule.times import format_time, parse_duration
from duly.signals import on_signals, stop_signals

if TYPE_CHECKING:
    from duly.worker.attempt import Host, Log

commands = Commands("Moving in")

_DOUBLED_WITHIN = 0.2
_CALLBACK_TIMEOUT = 10


@commands.add("work", "duly work jobs.yaml --stack Duly", "duly work jobs.yaml --concurrency 4")
def work(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The jobs file that lists the commands.")],
    common: Common,
    variables: Vars = None,
    queue: Annotated[
        list[str] | None,
        option("--queue", metavar="ARN", help="Read this queue, not those of the file's jobs."),
    ] = None,
    concurrency: Annotated[
        int, option("--concurrency", min=1, metavar="N", help="The most commands at once, 32 unless given.")
    ] = 32,
    heartbeat: Annotated[
        str, option("--heartbeat", metavar="DURATION", help="Time between heartbeats, 5s unless given.")
    ] = "5s",
    grace: Annotated[
        str, option("--grace", metavar="DURATION", help="Time from SIGTERM to SIGKILL, 10s unless given.")
    ] = "10s",
) -> None:
    """Run FILE's commands on this host as their jobs come due."""
    if os.name != "posix":
        raise Failure("duly work needs Linux or macOS")
    from duly.worker.attempt import Host, Timing
    from duly.worker.plan import make_plan
    from duly.worker.queue import SqsQueue
    from duly.worker.worker import Worker

    timing = Timing(heartbeat=_seconds(heartbeat, "--heartbeat", 0.1), grace=_seconds(grace, "--grace", 0))
    jobs = read_sources([str(file)], variables)[0].file
    with reading(file):
        plan = make_plan(jobs, common.namespace_or(jobs.namespace), file.absolute().parent, queue or ())
    callbacks = f"{common.client.url}/v1/callbacks"
    queues = [SqsQueue(name, common.session) for name in plan.queues]

    host = Host(SystemClock(), _logger(common.as_json), timing)
    _drain_on_signals(host)
    names = ",".join(each.name for each in queues)
    host.log(
        "ready", namespace=plan.namespace, commands=len(plan.commands), queues=names, url=common.client.url
    )
    Worker(
        plan,
        lambda token: Callback(callbacks, token, timeout=_CALLBACK_TIMEOUT, retries=0),
        host,
        concurrency,
    ).run(queues)
    host.log("exited")


def _seconds(text: str, name: str, least: float) -> float:
    seconds = read_flag(name, parse_duration, text)
    if not least <= seconds <= 3600:
        raise Invalid(f"give a time from {least}s to 1h", name)
    return seconds


def _drain_on_signals(host: "Host") -> None:
    first_seen: dict[int, float] = {}

    def stop(number: int) -> None:
        now = host.clock.monotonic()
        # A closing terminal can send SIGHUP twice, and a wrapper such as `timeout` any signal.
        # Neither is anybody's wish to kill the commands.
        doubled = number == signal.SIGHUP or (
            number in first_seen and now - first_seen[number] < _DOUBLED_WITHIN
        )
        first_seen.setdefault(number, now)
        (host.aborting if host.draining.is_set() and not doubled else host.draining).set()

    on_signals(stop_signals(), stop)


def _logger(as_json: bool) -> "Log":
    lock, clock = threading.Lock(), SystemClock()

    def log(event: str, /, **facts: object) -> None:
        known = {name: value for name, value in facts.items() if value is not None}
        at = format_time(int(clock.now()))
        words = (str(value) if name == "detail" else f"{name}={value}" for name, value in known.items())
        # A closed log must not keep a result from being reported.
        with lock, suppress(OSError):
            say(json.dumps({"at": at, "event": event, **known}) if as_json else " ".join((at, event, *words)))

    return log
