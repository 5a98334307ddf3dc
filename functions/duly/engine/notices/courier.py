"""Acts on the timer of an event or an outbox. A subscription has one notice in flight at most."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from typing import Final

from duly.core.decisions.draft import Draft
from duly.core.decisions.notices import outbox as outboxes
from duly.core.decisions.notices.text import notice_id, payload_of
from duly.core.errors import Invalid
from duly.core.model.delivery import Delivery, Result
from duly.core.model.messages import Dispatch
from duly.core.model.namespace.subscription import NOTICE_TIMEOUT, Event, Outbox, Subscription, notice_kind
from duly.core.storage.rows import ANY, Key
from duly.engine import named_targets
from duly.engine.notices.collector import collect
from duly.engine.signing import signing_keys
from duly.engine.store.context import Context
from duly.engine.store.transactions import transact
from duly.ports import Targets

LEASE: Final = 30
"""The timer is this far off while a notice is in flight, and sends it again if its sender dies."""
MARGIN: Final = 5
SEND_FOR: Final = 5
"""After this long, the rest of the queue is left to a new dispatch."""
_TAKEN: Final = ("succeeded", "accepted")


@dataclass(frozen=True)
class _Turn:
    """The right to send the front of the queue, until the outbox's timer wakes."""

    outbox: Outbox
    subscription: Subscription
    until: float


@dataclass(frozen=True)
class NoticeStep:
    context: Context
    targets: Targets
    dispatch: Dispatch
    key: Key
    """Of the event or the outbox."""
    deadline: float
    """When the invocation ends, on the monotonic clock."""
    idle: Callable[[], AbstractContextManager[None]]

    def take(self) -> None:
        context, namespace = self.context, self.dispatch.job.namespace
        began = context.clock.monotonic()
        woken = transact(context, namespace, self._wake)
        if isinstance(woken, Event):
            collect(context, namespace, self.deadline - MARGIN)
        while isinstance(woken, _Turn) and (result := self._send(woken)):
            if result.outcome not in _TAKEN:
                about = {"namespace": namespace, "subscription": self.key.sort}
                context.telemetry.warn("notice_failed", **about, outcome=result.outcome, status=result.status)
            goes_on = context.clock.monotonic() < began + SEND_FOR
            woken = transact(context, namespace, partial(self._record, woken, result, goes_on))

    def _wake(self, draft: Draft) -> Event | _Turn | None:
        table, kind = self.context.table, notice_kind(self.key)
        assert kind is not None
        row = table.row(self.key)
        owner = kind.from_row(row) if row else None
        if owner and owner.timer == self.dispatch.timer:
            return owner if isinstance(owner, Event) else self._begin(draft, owner, goes_on=True)
        if table.row(self.dispatch.timer):
            # The reads may have seen half of the transaction that filed this timer.
            draft.check(self.key, owner)
            draft.delete(self.dispatch.timer, ANY)
        return None

    def _begin(self, draft: Draft, outbox: Outbox, *, goes_on: bool) -> _Turn | None:
        subscription = self.context.table.refresh(Subscription(namespace=outbox.namespace, name=outbox.name))
        if not subscription.revision:
            draft.check(subscription.key, None)
            draft.delete(outbox.key, outbox.revision)
            draft.release(outbox.timer)
            return None
        outbox = outboxes.after_quiet_time(outbox, draft.now)
        if (
            outbox.queue
            and goes_on
            and self.context.clock.monotonic() + NOTICE_TIMEOUT + MARGIN < self.deadline
        ):
            until = draft.now + LEASE
            return _Turn(draft.arm_notice(replace(outbox, sending=True), until), subscription, until)
        outboxes.settle(draft, outbox)
        return None

    def _send(self, turn: _Turn) -> Result | None:
        context, report, subscription = self.context, turn.outbox.queue[0], turn.subscription
        try:
            target = named_targets.resolve(context, subscription.namespace, subscription.target)
        except Invalid as error:
            return Result("unreachable", detail=error.cause)
        delivery = Delivery(
            namespace=subscription.namespace,
            job_id=report.job_id or subscription.name,
            # Targets drop repeats by it, and one run can give several notices.
            run_id=notice_id(subscription, report.id),
            due_at=int(report.at),
            attempt=turn.outbox.failures + 1,
            target=target,
            payload=payload_of(subscription, report),
            timeout=NOTICE_TIMEOUT,
            signing_keys=signing_keys(context, subscription.namespace),
        )
        # After a long pause another sender may have gone on, and this notice would arrive out of order.
        if context.clock.now() + NOTICE_TIMEOUT + MARGIN > turn.until:
            return None
        with self.idle():
            return self.targets.deliver(delivery)

    def _record(self, turn: _Turn, result: Result, goes_on: bool, draft: Draft) -> _Turn | None:
        outbox = self.context.table.get(Outbox, self.key)
        # The fence: the lease has run out, and another sender has the queue.
        if outbox is None or outbox.timer != turn.outbox.timer:
            return None
        if result.outcome not in _TAKEN:
            outboxes.not_taken(draft, outbox, result)
            return None
        return self._begin(draft, outboxes.taken(outbox, turn.outbox.queue[0], draft.now), goes_on=goes_on)
