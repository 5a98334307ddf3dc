"""A timer that has woken: acting for its owner, or clearing it away if nothing points at it."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Final, TypeVar

from duly.core.decisions.draft import Draft
from duly.core.model.messages import Dispatch
from duly.core.model.timer import FIRST_CLAIM, Timer
from duly.core.model.timer_owner import TimerOwner
from duly.core.storage.frozen import replace
from duly.core.storage.record import Record
from duly.core.storage.rows import ANY, Key
from duly.engine.store.context import Context
from duly.engine.store.transactions import transact
from duly.ports import Notices, Targets

Owner = TypeVar("Owner", bound=TimerOwner)
T = TypeVar("T")

POINTER_MAY_FOLLOW: Final = 300
"""As long as a bucket stays open for a writer that was held up."""


@dataclass(frozen=True)
class Woken:
    """What an executor hands to the step of a `TimerOwner`."""

    context: Context
    targets: Targets
    topic: Notices
    dispatch: Dispatch
    deadline: float
    """When the invocation ends, on the monotonic clock."""
    idle: Callable[[], AbstractContextManager[None]]
    """Wraps a wait, so that the executor takes other work meanwhile."""

    def transact(self, kind: type[Owner], decide: Callable[[Draft, Owner], T]) -> T | None:
        """Commits what `decide` drafts for the owner. None if the timer is a stray."""
        dispatch = self.dispatch

        def if_owned(draft: Draft) -> T | None:
            owner = self.context.table.get(kind, dispatch.owner_key)
            if owner and owner.timer == dispatch.timer:
                return decide(draft, owner)
            drop_stray(self.context, draft, dispatch.timer, {dispatch.owner_key: owner})
            return None

        return transact(self.context, dispatch.namespace, if_owned)


def drop_stray(
    context: Context,
    draft: Draft,
    key: Key,
    seen: Mapping[Key, Record | None],
    *,
    pointer_may_follow: bool = False,
) -> None:
    """Deletes a timer. `seen` has each row that could point at it, as it was when it was found not to."""
    if (timer := context.table.get(Timer, key)) is None:
        return
    if pointer_may_follow and (left := timer.wake + POINTER_MAY_FOLLOW - draft.now) > 0:
        wait = max(min(draft.now - timer.wake, left), FIRST_CLAIM / 2)
        draft.put(replace(timer, claims=1, claimed_until=round(draft.now + wait, 3)))
        return
    # The reads may have seen half of the transaction that filed this timer, or handed it on.
    for owner, found in seen.items():
        draft.check(owner, found)
    draft.delete(key, ANY)
