"""The step of an outbox. A subscription has one notice in flight at most."""

from dataclasses import dataclass
from functools import partial
from typing import Final

from duly.core.decisions.draft import Draft
from duly.core.decisions.notices import outbox as outboxes
from duly.core.decisions.notices.text import (
    is_wanted,
    message_for_topic,
    notice_id,
    payload_of,
    with_routing_key,
)
from duly.core.errors import Invalid
from duly.core.model.delivery import Delivery, Result
from duly.core.model.namespace.subscription import NOTICE_TIMEOUT, Outbox, Subscription
from duly.core.storage.frozen import replace
from duly.engine import named_targets
from duly.engine.notices import shared_incident
from duly.engine.signing import signing_keys
from duly.engine.store.transactions import transact
from duly.engine.store.woken import Woken
from duly.ports import Unavailable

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
    subscription: Subscription | None
    """None for the topic."""
    until: float


def send_notices(woken: Woken) -> None:
    context, namespace = woken.context, woken.dispatch.namespace
    began = context.clock.monotonic()
    turn = woken.transact(Outbox, partial(_begin, woken, goes_on=True))
    while turn and (result := _send(woken, turn)):
        if result.outcome not in _TAKEN:
            about = {"namespace": namespace, "subscription": turn.outbox.name}
            context.telemetry.warn("notice_failed", **about, outcome=result.outcome, status=result.status)
        goes_on = context.clock.monotonic() < began + SEND_FOR
        turn = transact(context, namespace, partial(_record, woken, turn, result, goes_on))


def _begin(woken: Woken, draft: Draft, outbox: Outbox, *, goes_on: bool) -> _Turn | None:
    context = woken.context
    key = Subscription(namespace=outbox.namespace, name=outbox.name).key
    subscription = None if outbox.job_id else context.table.get(Subscription, key)
    if not (subscription or outbox.job_id):
        draft.check(key, None)
        draft.delete(outbox.key, outbox.revision)
        draft.release(outbox.timer)
        return None
    outbox = outboxes.after_quiet_time(outbox, draft.now)
    if outbox.queue and goes_on and context.clock.monotonic() + NOTICE_TIMEOUT + MARGIN < woken.deadline:
        until = draft.now + LEASE
        return _Turn(draft.arm_row(replace(outbox, sending=True), until), subscription, until)
    outboxes.settle(draft, outbox)
    return None


def _send(woken: Woken, turn: _Turn) -> Result | None:
    context, report, subscription = woken.context, turn.outbox.queue[0], turn.subscription
    if subscription is None:
        return _publish(woken, turn)
    if not is_wanted(subscription, report):
        return Result("succeeded")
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
        target=with_routing_key(subscription, target),
        payload=payload_of(subscription, report),
        timeout=NOTICE_TIMEOUT,
        signing_keys=signing_keys(context, subscription.namespace),
    )
    with woken.idle():
        return woken.targets.deliver(delivery) if _in_time(woken, turn) else None


def _publish(woken: Woken, turn: _Turn) -> Result | None:
    if not _in_time(woken, turn):
        return None
    try:
        with woken.idle():
            woken.topic.publish(message_for_topic(turn.outbox.namespace, turn.outbox.queue[0]))
    except Unavailable as error:
        return Result("unreachable", detail=str(error))
    return Result("succeeded")


def _in_time(woken: Woken, turn: _Turn) -> bool:
    """After a long pause another sender may have gone on, and this notice would arrive out of order."""
    return woken.context.clock.now() + NOTICE_TIMEOUT + MARGIN <= turn.until


def _record(woken: Woken, turn: _Turn, result: Result, goes_on: bool, draft: Draft) -> _Turn | None:
    outbox = woken.context.table.get(Outbox, turn.outbox.key)
    # The fence: the lease has run out, and another sender has the queue.
    if outbox is None or outbox.timer != turn.outbox.timer:
        return None
    if result.outcome not in _TAKEN:
        outboxes.not_taken(draft, outbox, result)
        return None
    outbox = outboxes.taken(outbox, report := turn.outbox.queue[0], draft.now)
    if turn.subscription and turn.subscription.format == "pagerduty":
        outbox = shared_incident.after(woken.context, turn.subscription, outbox, report)
    return _begin(woken, draft, outbox, goes_on=goes_on)
