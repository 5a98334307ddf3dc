"""What a test holds: a client, a clock and the deliveries so far."""

import asyncio
import inspect
import logging
import math
import threading
from collections.abc import Awaitable, Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING, Final, Self
from urllib.parse import urlsplit
from uuid import uuid4

from duly.adapters.clock import SystemClock
from duly.api import Api, callers
from duly.client import AsyncClient, Client, in_process
from duly.client.types import Duration, Time
from duly.core.model.delivery import Result
from duly.core.schedule.times import LAST_YEAR, LATEST, format_time, parse_duration, parse_instant
from duly.engine.store.context import Settings
from duly.local.gateway import Gateway
from duly.loopback import Request
from duly.testing.answers import Answer, Reply, Work, result_for
from duly.testing.deployment import Deployment
from duly.testing.ports import VirtualClock
from duly.testing.targets import Delivery, stand_in_targets

if TYPE_CHECKING:
    from duly.tasks import Tasks

__all__ = ["Delivery", "Reply", "Sandbox", "Work"]

Handler = Callable[[Delivery], Answer | Awaitable[Answer]]

# One for all sandboxes, because the API serves one request at a time in a process.
_engine_lock: Final = threading.Lock()
_log: Final = logging.getLogger("duly.testing")


class Sandbox:
    """The real API and engine, in memory. Time passes, and jobs fire, only in `advance` and `advance_to`.

    `now` defaults to the real time. `answer` is what every target replies, or a function that is given each
    `Delivery` and returns that. `secrets` has the values for `secret_headers`, by the secret's name.
    `seed` decides what Duly draws at random, such as ids and the waits between retries.
    """

    def __init__(
        self,
        now: Time | None = None,
        *,
        namespace: str = "default",
        answer: Answer | Handler = 200,
        secrets: Mapping[str, str] | None = None,
        seed: int = 0,
    ) -> None:
        self.answer = answer
        self.secrets = dict(secrets or {})
        self.deliveries: list[Delivery] = []
        """Every attempt so far, oldest first."""
        self.url = in_process.SCHEME + uuid4().hex
        """Reaches this sandbox from any client in this process."""
        self.client = Client(self.url, namespace=namespace, retries=0)
        self.async_client = AsyncClient(self.url, namespace=namespace, retries=0)

        self._clock = VirtualClock(math.floor(SystemClock().now()) if now is None else parse_instant(now))
        targets = stand_in_targets(self._clock, lambda: self.secrets, self._receive)
        settings = Settings(callback_url=f"{self.url}/v1/callbacks")
        self._deployment = Deployment(self._clock, targets, settings, seed)
        apis = (
            Api(self._deployment.context, targets, admit) for admit in (callers.by_gateway, callers.by_key)
        )
        self._gateway = Gateway(*(api.resolve for api in apis))
        self._advancing = self._closed = False
        self._receivers: dict[str, Handler] = {}
        self._closing = ExitStack()
        self._closing.callback(in_process.serve(self.url, self._serve))

    @property
    def now(self) -> datetime:
        return datetime.fromtimestamp(self._clock.time, UTC)

    def serve(self, tasks: "Tasks") -> None:
        """Until it closes, `tasks` schedules here and its functions run here. Applies the recurring ones."""
        self._closing.enter_context(tasks.connected_to(self.client, self._clock))
        self._receivers[tasks.url] = partial(_run_task, tasks)
        for job_id, job in tasks.recurring_jobs().items():
            self.client.put_job(job_id, job | {"managed_by": tasks.label})

    def advance(self, duration: Duration = 0) -> list[Delivery]:
        """Lets time pass, as in `advance("3d")`. Returns the deliveries made meanwhile."""
        seconds = parse_duration(duration.total_seconds() if isinstance(duration, timedelta) else duration)
        # Duly keeps time to the millisecond, and ten steps of 0.1 s must make a whole second.
        return self._run_until(round(self._clock.time + seconds, 6))

    def advance_to(self, time: Time) -> list[Delivery]:
        """Like `advance`, up to and including an instant."""
        if (end := parse_instant(time)) < self._clock.time:
            raise ValueError(
                f"{format_time(end)} has passed, for it is {format_time(self._clock.time)} in the sandbox; "
                "give a later time, or start the sandbox at an earlier `now`"
            )
        return self._run_until(end)

    def close(self) -> None:
        self._closed = True
        self._closing.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run_until(self, end: float) -> list[Delivery]:
        if end > LATEST:
            raise ValueError(f"Duly's calendar ends with the year {LAST_YEAR}; advance by less")
        with _engine_lock:
            if self._closed:
                raise RuntimeError("the sandbox is closed; advance it inside its `with` block")
            if self._advancing:
                raise RuntimeError(
                    "the sandbox is already advancing, and a handler cannot turn the clock; "
                    'for slow work, answer "timeout" or use a callback'
                )
            self._advancing, self._made = True, list[Delivery]()
            try:
                self._deployment.run_until(end)
            finally:
                self._advancing = False
            return self._made

    def _serve(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes
    ) -> tuple[int, Mapping[str, str], bytes]:
        parts, named = urlsplit(url), {name.lower(): value for name, value in headers.items()}
        with _engine_lock:
            reply = self._gateway(Request(method, parts.path, parts.query, named, body))
        return reply.status, reply.headers, reply.body

    def _receive(self, delivery: Delivery) -> Result:
        self.deliveries.append(delivery)
        self._made.append(delivery)
        answer = None if delivery.target["type"] == "noop" else self.answer
        answer = self._receivers.get(delivery.target.get("url", ""), answer)
        return result_for(_ask(answer, delivery) if callable(answer) else answer, self._clock.time)


def _run_task(tasks: "Tasks", delivery: Delivery) -> Answer:
    answer = tasks.receive(delivery.body, delivery.headers)
    result = (answer.rest and answer.rest()) or answer
    if isinstance(result.error, AssertionError):
        raise result.error
    return answer


def _ask(handler: Handler, delivery: Delivery) -> object:
    try:
        with _unlocked():
            answer = handler(delivery)
            return _awaited(answer) if inspect.isawaitable(answer) else answer
    except AssertionError:
        raise
    except Exception as error:
        # As a web server would.
        _log.exception("the handler failed on attempt %d of %s", delivery.attempt, delivery.job_id)
        return Reply(500, f"{type(error).__name__}: {error}")


@contextmanager
def _unlocked() -> Iterator[None]:
    """A handler may call the API, and from any thread: a framework's test client has one of its own."""
    _engine_lock.release()
    try:
        yield
    finally:
        _engine_lock.acquire()


def _awaited(answer: Awaitable[Answer]) -> Answer:
    async def wait() -> Answer:
        return await answer

    # On a thread of its own, because the test's may be running a loop already.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, wait()).result()
