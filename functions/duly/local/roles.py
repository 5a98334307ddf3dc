"""A process in Lambda's place: it runs the API, the ticker with the sweeper and auditor, or executors.

The handlers' JSON logs go to standard output, where the parent reads them.
"""

import json
import math
import os
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Final, NoReturn

from duly.adapters import aws
from duly.adapters.sqs import BATCH_SIZE
from duly.core.errors import Refusal
from duly.core.model.executor_status import LONG_EXECUTORS
from duly.core.model.messages import Tick
from duly.core.model.spec import PRIORITIES
from duly.engine.migration.runner import migrate
from duly.engine.store.clock_guard import ClockOff
from duly.handlers import auditor, executor, sweeper, ticker, wiring
from duly.local import children, resources
from duly.local.invocation import Invocation
from duly.local.poller import poll
from duly.local.resources import SHARDS
from duly.ports import Unavailable

Duty = Callable[[threading.Event], None]
"""Runs in a thread of its own until the event is set."""

_FINISH_SECONDS: Final = 3
"""How long attempts in flight get at a stop. One that takes longer is recorded as lost, and retried."""
# More often than on AWS: a laptop's timers stand still while it sleeps, and the queued ticks go stale.
_TICKER_EVERY: Final = 10
_AUDITOR_EVERY: Final = 300
_EXECUTORS_PER_LANE: Final = 2
"""As on the default stack. One receives while the other drains."""


def load() -> None:
    """What several roles need. It opens no connection and starts no thread, so the process can still fork."""
    import_module("duly.targets")
    for service in ("dynamodb", "sqs", "sns"):
        aws.client(service)


def run(role: str, patience: str, listener: str, with_demo: str) -> NoReturn:
    stopping = children.become_child()
    failed = threading.Event()

    def guarded(work: Callable[[], None]) -> None:
        try:
            work()
        except Refusal as refusal:
            report("refused", detail=str(refusal))
        except Exception:
            traceback.print_exc()
        else:
            return
        failed.set()
        stopping.set()

    threads: list[threading.Thread] = []
    roles: dict[str, Callable[[], list[Duty]]] = {
        "api": partial(_api, listener, with_demo),
        "scheduler": _scheduler,
        "executors": _executors,
    }

    def start() -> None:
        os.environ.update(resources.ensure(float(patience)))
        for duty in roles[role]():
            thread = threading.Thread(target=guarded, args=[partial(duty, stopping)], daemon=True)
            thread.start()
            threads.append(thread)
        report("ready")

    # In a thread too, so that a stop does not wait for an emulator that never answers.
    threading.Thread(target=guarded, args=[start], daemon=True).start()
    stopping.wait()
    deadline = time.monotonic() + _FINISH_SECONDS
    for thread in list(threads):
        thread.join(max(deadline - time.monotonic(), 0))
    os._exit(1 if failed.is_set() else 0)  # Without waiting for the threads of slow attempts.


def report(event: str, **fields: str) -> None:
    sys.stdout.write(json.dumps({"event": event, **fields}) + "\n")
    sys.stdout.flush()


def _api(descriptor: str, with_demo: str) -> list[Duty]:
    # Imported here, so that the other roles need not wait for them.
    from duly import console
    from duly.handlers import api, key_api
    from duly.local import demo
    from duly.local.gateway import Gateway
    from duly.local.health import with_saving
    from duly.loopback import LoopbackServer, Request

    gateway = Gateway(api.handler, key_api.handler)
    gateway(Request("GET", "/v1/health"))  # The cold start, so that no user's request waits for it.
    app = console.mount(with_saving(gateway, os.environ["AWS_ENDPOINT_URL"]))
    server = LoopbackServer(socket.socket(fileno=int(descriptor)), demo.with_target(app))
    if with_demo == "True":
        demo.create_jobs(gateway, server.url)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return []


def _scheduler() -> list[Duty]:
    # No other release shares a data folder, so there is no deploy to wait for.
    migrate(wiring.context(), math.inf, settles_after=0)
    # Before the ticker runs: finding no recent sweep, it would queue ticks beside the saved ones.
    now = int(wiring.context().clock.now())
    ticks = [
        {"messageId": str(shard), "body": Tick(shard=shard, at=now).to_body()} for shard in range(SHARDS)
    ]
    sweeper.handler({"Records": ticks}, Invocation())
    return [
        partial(_repeat, lambda: ticker.handler({}, Invocation()), 0, _TICKER_EVERY),
        partial(_repeat, lambda: auditor.handler({}, Invocation()), _AUDITOR_EVERY, _AUDITOR_EVERY),
        *[partial(poll, os.environ["DULY_TICK_QUEUE"], sweeper.handler, 1)] * SHARDS,
    ]


def _executors() -> list[Duty]:
    # The cold start, before several threads could race for it.
    executor.handler({"Records": []}, Invocation())
    lanes = [*PRIORITIES * _EXECUTORS_PER_LANE, *["long"] * LONG_EXECUTORS]
    urls = [os.environ[f"DULY_QUEUE_{lane.upper()}"] for lane in lanes]
    return [partial(poll, url, executor.handler, BATCH_SIZE) for url in urls]


def _repeat(invoke: Callable[[], None], first: float, every: float, stopping: threading.Event) -> None:
    pause = first
    while not stopping.wait(pause):
        try:
            invoke()
            pause = every
        except (Unavailable, ClockOff):  # The engine has logged it.
            pause = 2
