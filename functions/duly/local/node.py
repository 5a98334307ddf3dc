"""The parent process of `duly dev`. It starts the others, prints what they report, and stops them."""

import json
import os
import queue
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any, Final
from urllib.parse import urlsplit

from duly import loopback
from duly.core.errors import Refusal
from duly.local import children, emulator
from duly.local.report import Report
from duly.signals import on_signals, stop_signals

DEFAULT_DATA: Final = Path(".duly")

# The API is first, so that the later forks hold its lifeline.
# Beyond two processes of executors the emulator, which has one core, is the limit.
_ROLES: Final = ("api", "scheduler", "executors", "executors")

Events = queue.SimpleQueue[dict[str, Any]]


def serve(
    port: int = 8080,
    data: Path | None = None,
    demo: bool = False,
    aws_endpoint: str | None = None,
    emulator_port: int | None = None,
    json_lines: bool = False,
) -> int:
    """Runs until SIGINT, SIGTERM or SIGHUP, and returns the exit code. Call it from the main thread."""
    report = Report(json_lines)
    events: Events = queue.SimpleQueue()
    try:
        _check(data, aws_endpoint, emulator_port)
        with ExitStack() as stack:
            stack.callback(on_signals(stop_signals(), lambda _: events.put({"event": "stop"})))
            own = folder = None
            # Closed here once the handlers' process has its copy.
            with loopback.listen(port) as listener:
                url = loopback.url_of(listener)
                if aws_endpoint is None:
                    folder = data or DEFAULT_DATA
                    own = stack.enter_context(
                        emulator.running(folder, emulator_port or 0, partial(_saving, events), quick=True)
                    )
                    threading.Thread(target=_watch_emulator, args=[own, events], daemon=True).start()
                endpoint = own.url if own else str(aws_endpoint)
                handlers = _start_handlers(listener, demo, endpoint, own, events)
                stop = partial(children.stop, handlers, len(_ROLES) * children.STOP_SECONDS)
                stack.callback(stop)

            starting, early = len(_ROLES), list[dict[str, Any]]()
            while starting and (event := _next(events, report)):
                if event["event"] == "ready":
                    starting -= 1
                else:
                    early.append(event)
            if not starting:
                report.ready(url, endpoint, str(folder.resolve()) if folder else None, demo)
                for event in early:
                    report.event(event)
                while event := _next(events, report):
                    report.event(event)
                stop()
                while not events.empty():  # The runs that ended meanwhile.
                    if "level" in (event := events.get()):
                        report.event(event)
    except Refusal as refusal:
        # A failed last save is raised while the reason for stopping is being handled.
        for each in (refusal.__context__, refusal):
            if isinstance(each, Refusal):
                report.problem(str(each))
        return 1
    except BrokenPipeError:  # Whoever read our output has gone, as `head` does.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0


def _saving(events: Events, error: str | None) -> None:
    if error:
        advice = "Changes are only in memory, and are lost if duly dev stops before this is put right."
        events.put({"event": "save_failed", "level": "ERROR", "detail": f"{error} {advice}"})
    else:
        events.put({"event": "save_recovered", "level": "INFO", "detail": "Saving works again."})


def _check(data: Path | None, aws_endpoint: str | None, emulator_port: int | None) -> None:
    if os.name != "posix":
        raise Refusal("duly dev runs on Linux and macOS. On Windows, run it in WSL.")
    if aws_endpoint is None:
        return
    if data is not None or emulator_port is not None:
        raise Refusal(
            "With --aws-endpoint the emulator is already running and keeps the data. "
            "Leave out --data and --emulator-port."
        )
    with suppress(ValueError):
        parts = urlsplit(aws_endpoint)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return
    raise Refusal(f"--aws-endpoint {aws_endpoint!r} is not a URL. Write it like http://127.0.0.1:4566")


def _next(events: Events, report: Report) -> dict[str, Any] | None:
    """The next thing that a child reports, or None at a signal to stop."""
    while True:
        match event := events.get():
            case {"event": "stop"}:
                return None
            case {"event": "refused", "detail": detail}:
                raise Refusal(detail)
            case {"event": "text", "text": text}:
                report.problem(text)
            case _:
                return event


def _start_handlers(
    listener: socket.socket, demo: bool, endpoint: str, own: emulator.Emulator | None, events: Events
) -> subprocess.Popen[bytes]:
    # Held by every process, so that the emulator outlasts them even when this process is killed.
    lifelines = (own.lifeline,) if own else ()
    patience = 600 if own else 3  # Ours may be loading a large table, and its death is noticed.
    process = children.spawn(
        "duly.local.handlers_main",
        *(",".join(_ROLES), patience, listener.fileno(), demo),
        variables={
            "AWS_ENDPOINT_URL": endpoint,
            "DULY_API_URL": loopback.url_of(listener),
            "DULY_OPEN_ACCESS": "true",
        },
        pass_fds=(listener.fileno(), *lifelines),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    threading.Thread(target=_relay, args=[process, events], daemon=True).start()
    return process


def _relay(process: subprocess.Popen[bytes], events: Events) -> None:
    assert process.stdout
    with process.stdout:
        for line in process.stdout:
            try:
                fields = json.loads(line)
            except ValueError:
                fields = None
            if not isinstance(fields, dict):
                events.put({"event": "text", "text": line.decode(errors="replace").rstrip()})
            elif "_aws" not in fields:  # Metrics, which only CloudWatch reads.
                events.put({"event": fields.get("message")} | fields)
    # A signal to the whole group can end it as it starts, before this process has acted on its own.
    if -process.wait() in stop_signals():
        events.put({"event": "stop"})
    else:
        events.put({"event": "refused", "detail": children.ended("handlers'", process.returncode)})


def _watch_emulator(own: emulator.Emulator, events: Events) -> None:
    code = own.process.wait()
    with suppress(OSError):
        for line in own.log.read_text(errors="replace").splitlines()[-5:]:
            events.put({"event": "text", "text": line})
    events.put({"event": "refused", "detail": f"The emulator ended (exit code {code}). Its log is {own.log}"})
