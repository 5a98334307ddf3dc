"""One call of a task's function, and what Duly is told about it."""

import inspect
import logging
import math
import threading
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Final

from duly.client import Callback, Conflict, DulyError, Facts
from duly.client.types import Duration
from duly.tasks.jobs import HEARTBEAT_TIMEOUT, seconds

Wait = Callable[[Awaitable[object]], object]
"""Blocks until what an async function returned has finished, on whichever loop the server has for it."""

log: Final = logging.getLogger("duly.tasks")
_REJECTED: Final = 422
_run: Final[ContextVar[Facts]] = ContextVar("duly_run")


class Retry(Exception):
    """Ends this attempt, and asks for the next no sooner than `after`. History shows the reason."""

    def __init__(self, reason: str = "", *, after: Duration = 0) -> None:
        super().__init__(reason)
        self.after = seconds(after)


class Reject(Exception):
    """Fails the run, with no more attempts. History shows the reason."""


def current_run() -> Facts:
    """The run that the calling task is working on."""
    try:
        return _run.get()
    except LookupError:
        raise LookupError("there is no run, for Duly did not call this function; schedule it") from None


@dataclass(frozen=True)
class Answer:
    """The reply to a delivery. Its text is kept in the run's history."""

    status_code: int
    text: str = ""
    retry_after: int | None = None
    error: BaseException | None = None
    rest: "Callable[[], Answer | None] | None" = None
    """Work that reports by callback. The server does it once it has replied."""

    @property
    def body(self) -> bytes:
        return self.text.encode(errors="replace")

    @property
    def headers(self) -> dict[str, str]:
        plain = {"Content-Type": "text/plain; charset=utf-8", "Content-Length": str(len(self.body))}
        return plain | ({"Retry-After": str(self.retry_after)} if self.retry_after else {})


def attempt(call: Callable[[], object], facts: Facts, wait: Wait) -> Answer:
    token = _run.set(facts)
    try:
        if inspect.isawaitable(result := call()):
            wait(result)
    except Retry as retry:
        return Answer(503, str(retry) or "Retry", math.ceil(retry.after))
    except Reject as reject:
        return Answer(_REJECTED, str(reject) or "Reject")
    except (Exception, SystemExit) as error:
        # The text of an exception may hold anything, and more people can read history than this log.
        log.exception("attempt %d of run %s of %s failed", facts.attempt, facts.run_id, facts.job_id)
        return Answer(500, type(error).__name__, error=error)
    finally:
        _run.reset(token)
    return Answer(200)


def attempt_by_callback(call: Callable[[], object], facts: Facts, wait: Wait) -> Answer | None:
    """None if the function was not called."""
    answer, done = None, threading.Event()
    try:
        with facts.callback() as callback:
            period = (callback.start()["heartbeat_timeout"] or HEARTBEAT_TIMEOUT) / 3
            threading.Thread(target=_beat, args=(callback, period, done), daemon=True).start()
            answer = attempt(call, facts, wait)
            if answer.status_code == 200:
                callback.succeed()
            else:
                callback.fail(
                    answer.text, retry=answer.status_code != _REJECTED, retry_after=answer.retry_after
                )
    except DulyError as error:
        log.warning("cannot report on run %s of %s: %s", facts.run_id, facts.job_id, error)
    finally:
        done.set()
    return answer


def _beat(callback: Callback, period: float, done: threading.Event) -> None:
    while not done.wait(period):
        try:
            callback.heartbeat()
        except Conflict:
            return
        except DulyError as error:
            log.warning("a heartbeat failed: %s", error)
