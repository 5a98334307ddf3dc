"""One invocation of an executor. It goes on receiving from its lane for as long as it has to wait anyway."""

import math
import zlib
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Final

from duly.core.decisions.room import ROOM, drain_time, longest_timeout, planned_end
from duly.core.model.executor_status import REPORT_EVERY, ExecutorStatus
from duly.core.model.messages import Dispatch
from duly.core.model.spec import Lane
from duly.core.storage.frozen import replace
from duly.core.storage.rows import ANY
from duly.engine.firing.executor import Executor, TooLong
from duly.engine.firing.room import Room
from duly.engine.firing.seat import Seating
from duly.engine.firing.wakeup import RECORDING_TIME
from duly.engine.store.context import Context
from duly.engine.store.unreadable import if_possible
from duly.ports import Queues, Received, Unavailable

MOST_BUSY: Final = 100
"""Dispatches that compete for the CPU. More would only slow each other, and another executor may be free."""
MOST_IN_HAND: Final = ROOM + 150
RECEIVE_WAIT: Final = 1
"""The shortest long poll. The handler cannot return during one: a message it brought would be stranded.

A short poll will not do, since it can be empty while messages wait.
"""
QUICK_BATCH: Final = 0.8
"""Most batches are done in this time, so an executor starts no poll sooner, unless its lane is busy."""
CROWD: Final = 10
LATE: Final = 1
"""More than `CROWD` dispatches in hand, or one that is this many seconds late, show a busy lane."""
LEFTOVERS_EVERY: Final = 1
"""Well within a tick, so that a job which is catching up takes a step with every sweep."""
DELETE_BATCH: Final = 10
BACKLOG_AFTER: Final = 10
"""Receives in a row that bring messages at once."""
EXTRA_RECEIVERS: Final = 3
STAYS_AFTER_PASSING: Final = 5
"""Were it to return at once, Lambda would start another spare with the same messages."""
PASSES_FOR: Final = 10
"""After that, the executor that it leaves a dispatch to has probably crashed."""

Guard = Callable[[str, Callable[[], None]], bool]
"""Calls the work for the message with that id, and says whether it succeeded."""


class Intake:
    def __init__(
        self, context: Context, queues: Queues, executor: Executor, lane: Lane, time_left: Callable[[], float]
    ) -> None:
        self._context, self._queues, self._executor = context, queues, executor
        self._lane, self._time_left = lane, time_left
        self._room = Room(context.clock)
        self._deadline = context.clock.monotonic() + time_left()
        self._early = 0.0
        """Seconds before its deadline by which it means to be done."""
        now = context.clock.now()
        self._status = ExecutorStatus(
            lane=lane,
            id=context.ids.new(),
            started_at=int(now),
            ends_at=now + time_left(),
            room=ROOM,
            revision=ANY,
        )
        self._seating = Seating(context, self._room, self._deadline) if lane == "long" else None
        self._tasks: set[object] = set()
        self._done: deque[Received] = deque()
        self._reported = False
        self._done_or_busy = context.parallel.signal()

    def run(self, batch: Sequence[Received], guard: Guard) -> list[str]:
        """Returns the ids in `batch` that failed, once nothing is left running: Lambda then freezes us."""
        clock, failed = self._context.clock, list[str]()

        def take(line: str) -> None:
            dispatch = Dispatch.from_body(line)
            if len(self._tasks) > CROWD or clock.now() > max(dispatch.wake, dispatch.sent_at) + LATE:
                self._done_or_busy.set()
            if not self._passed_on(dispatch):
                self._execute(dispatch, guard)

        def handle(message: Received, line: str) -> None:
            if guard(message.id, partial(take, line)):
                self._done.append(message)
            elif message in batch:
                failed.append(message.id)

        def start(messages: Sequence[Received]) -> None:
            for message in messages:
                while len(self._tasks) >= MOST_IN_HAND:
                    clock.sleep(0.02)
                # The first stands for the message. Another that fails is sent again when its claim expires.
                first, *others = message.body.split("\n")
                self._start(partial(handle, message, first))
                for line in others:
                    self._start(partial(guard, message.id, partial(take, line)))

        def receive_backlog() -> None:
            try:
                with suppress(Unavailable):
                    while (
                        self._has_room()
                        and not self._draining()
                        and (more := self._queues.receive(self._lane, RECEIVE_WAIT))
                    ):
                        start(more)
            finally:
                receivers.pop()

        receivers, in_a_row, messages = list[None](), 0, list[Received]()
        try:
            self._tend_seat()
            start(batch)
            report_at = clock.monotonic() + REPORT_EVERY
            # In the long lane, others count on this one to receive what they pass on.
            if batch and not self._seating:
                self._done_or_busy.wait(QUICK_BATCH)
            while self._tasks:
                if clock.monotonic() >= report_at:
                    report_at = clock.monotonic() + REPORT_EVERY
                    self._start(self._report)
                    self._delete(1)
                self._delete(DELETE_BATCH)
                self._tend_seat()
                asked = clock.monotonic()
                start(messages := self._receive(more_may_wait=bool(messages)))
                in_a_row = in_a_row + 1 if messages and clock.monotonic() - asked < 0.1 else 0
                # SQS may give one message a call however many wait, and one caller then cannot keep up.
                if in_a_row >= BACKLOG_AFTER and len(receivers) < EXTRA_RECEIVERS:
                    receivers.append(None)
                    self._start(receive_backlog)
        except Exception:
            while self._tasks:
                clock.sleep(0.25)
            raise

        # Lambda deletes what is left of its own batch.
        self._queues.delete(self._lane, [message for message in self._done if message not in batch])
        if self._reported:
            self._context.table.discard(self._status.key)
        if self._seating:
            self._seating.leave()
        return failed

    def _tend_seat(self) -> None:
        if self._seating:
            self._seating.tend()

    def _stands_back(self) -> bool:
        return self._seating is not None and self._seating.stands_back()

    def _passed_on(self, dispatch: Dispatch) -> bool:
        """Otherwise one wave of attempts that hang would be spread over every executor, and keep them all."""
        clock = self._context.clock
        if not self._stands_back() or clock.now() > max(dispatch.wake, dispatch.sent_at) + PASSES_FOR:
            return False
        if self._queues.send_dispatches([(dispatch, 0)], "long"):
            return False
        with self._room.idle():
            clock.sleep(min(STAYS_AFTER_PASSING, max(self._time_left() - RECORDING_TIME, 0)))
        return True

    def _execute(self, dispatch: Dispatch, guard: Guard, unswept: bool = False) -> None:
        def follow_on(following: Dispatch) -> None:
            self._start(
                partial(guard, following.run_id, partial(self._execute, following, guard, unswept=True))
            )

        def execute(longest: float) -> None:
            clock = self._context.clock
            time_left = self._deadline - clock.monotonic()
            # Following on for ever would keep a draining executor alive, so it only catches up.
            catches_up = self._takes_leftovers() and dispatch.wake < clock.now()
            follows = follow_on if catches_up or not self._draining() else None
            self._executor.execute(dispatch, time_left, self._room, longest, follows, unswept)

        try:
            execute(longest_timeout(self._lane))
        except TooLong:
            # One hop, and the long lane seldom adds one, so Lambda's limit on recursion stays far off.
            if self._queues.send_dispatches([(dispatch, 0)], "long"):
                # SQS is out of reach. It is better to keep this executor than never to run the job.
                execute(math.inf)

    def _receive(self, *, more_may_wait: bool) -> list[Received]:
        clock = self._context.clock
        try:
            if not self._has_room():
                clock.sleep(0.02)
            elif self._stands_back():
                self._still_busy_after(0.25)
            # While it drains, it takes only what no executor is free for, which is then held on record.
            elif not self._draining() or (
                (more_may_wait or self._still_busy_after(LEFTOVERS_EVERY)) and self._has_leftovers()
            ):
                return self._queues.receive(self._lane, RECEIVE_WAIT)
        except Unavailable:
            self._still_busy_after(RECEIVE_WAIT)
        return []

    def _has_room(self) -> bool:
        in_hand = len(self._tasks)
        return in_hand < MOST_IN_HAND and in_hand - self._room.waiting < MOST_BUSY

    def _draining(self) -> bool:
        return self._time_left() - self._early < drain_time(self._lane)

    def _takes_leftovers(self) -> bool:
        """In the other lanes some executor is always receiving. Here all may be draining for 14 minutes."""
        return self._lane == "long" and self._time_left() > RECORDING_TIME + LEFTOVERS_EVERY + 1

    def _has_leftovers(self) -> bool:
        # Only while a slow attempt keeps it anyway, or a stream of them would put off its replacement.
        is_kept = self._takes_leftovers() and bool(self._room.kept_by(LEFTOVERS_EVERY))
        return is_kept and self._seating is not None and self._seating.all_are_draining()

    def _still_busy_after(self, seconds: float) -> bool:
        clock = self._context.clock
        until = clock.monotonic() + (seconds if self._room.waiting else 0.05)
        while self._tasks and clock.monotonic() < until:
            clock.sleep(0.25 if self._room.waiting else 0.05)
        return bool(self._tasks)

    def _start(self, work: Callable[[], object]) -> None:
        def task() -> None:
            try:
                work()
            finally:
                self._tasks.discard(task)
                if not self._tasks:
                    self._done_or_busy.set()

        self._tasks.add(task)
        try:
            self._context.parallel.start(task)
        except Exception:
            self._tasks.discard(task)
            raise

    def _delete(self, at_least: int) -> None:
        if (count := len(self._done) // at_least * at_least) > 0:
            done = [self._done.popleft() for _ in range(count)]
            self._start(partial(self._queues.delete, self._lane, done))

    def _report(self) -> None:
        context, status = self._context, self._status
        context.telemetry.info("executor", lane=self._lane, in_flight=self._room.take_peak(), room=ROOM)
        context.telemetry.flush()
        with if_possible(context):
            now = context.clock.now()
            if not self._draining():
                self._early = status.ends_at - self._planned_end(now)
            self._reported = True
            context.table.replace(
                replace(
                    status,
                    ends_at=round(status.ends_at - self._early, 3),
                    in_flight=self._room.in_use,
                    expires_at=int(now) + 3 * REPORT_EVERY,
                )
            )

    def _planned_end(self, now: float) -> float:
        status = self._status
        rows = self._context.table.each(
            ExecutorStatus, ExecutorStatus.oldest_first(self._lane, now), page_size=5
        )
        oldest = next((row for row in rows if not row.expired(now)), status)
        if oldest.key >= status.key:
            # The others plan around it, so it keeps the end that it has.
            return status.ends_at - self._early
        return planned_end(self._lane, status.ends_at, oldest.ends_at, zlib.crc32(status.id.encode()), now)
