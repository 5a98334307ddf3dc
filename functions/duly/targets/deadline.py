"""One time limit for all the steps of a delivery."""

import math
import threading
from collections.abc import Callable
from contextlib import ExitStack
from contextvars import ContextVar
from typing import Final, TypeVar

from duly.core.schedule.times import format_duration
from duly.ports import Clock

T = TypeVar("T")

MOST_THREADS: Final = 440
"""Abandoned ones included. With an executor's 550 dispatches and its pool, that is under Lambda's 1,024."""
_threads = threading.BoundedSemaphore(MOST_THREADS)
_awaited_until: ContextVar[float] = ContextVar("awaited_until", default=math.inf)


class NotBegun(TimeoutError):
    """The time ran out before there was a thread for the work."""


class Deadline:
    def __init__(self, clock: Clock, seconds: float) -> None:
        self._clock = clock
        self._seconds = seconds
        self._end = clock.monotonic() + seconds

    def __str__(self) -> str:
        return format_duration(self._seconds)

    def left(self) -> float:
        """Seconds, always more than none: raises `TimeoutError` once the time is up."""
        seconds = self._end - self._clock.monotonic()
        if seconds <= 0:
            raise TimeoutError("timed out")
        return seconds

    def extend(self, seconds: float) -> None:
        """By a delay that is Duly's own, which must not count against the target."""
        self._end += seconds

    def within(self, seconds: float) -> "Deadline":
        """The earlier of this deadline and `seconds` from now."""
        return Deadline(self._clock, min(seconds, self._end - self._clock.monotonic()))

    def run(self, work: Callable[[], T], share: threading.Semaphore | None = None) -> T:
        """For work with no overall time limit of its own. When the time is up it is left to end unheard.

        `share` limits the threads that work of its kind may have.
        """
        self.left()
        if _awaited_until.get() <= self._end:
            return work()  # Whoever waits for this thread already keeps the time.
        results: list[T] = []
        errors: list[Exception] = []
        taken = ExitStack()

        def attempt() -> None:
            _awaited_until.set(self._end)
            with taken:
                try:
                    results.append(work())
                except Exception as error:
                    errors.append(error)

        # A daemon, so that abandoned work cannot hold up the process's exit.
        thread = threading.Thread(target=attempt, daemon=True)
        try:
            for limit in filter(None, (share, _threads)):
                if not limit.acquire(timeout=max(self._end - self._clock.monotonic(), 0)):
                    raise NotBegun("timed out while too many other calls were hanging")
                taken.callback(limit.release)
            thread.start()
        except (NotBegun, RuntimeError):
            taken.close()
            raise
        thread.join(self._end - self._clock.monotonic())
        if results:
            return results[0]
        raise errors[0] if errors else TimeoutError("timed out")
