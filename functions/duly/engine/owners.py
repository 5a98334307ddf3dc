"""The kinds of row that own a timer, other than jobs and runs, and the step that each takes when it wakes.

The executor, the auditor and the simulation's judge all go by this table.
"""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Final, NamedTuple

from duly.core.model.deadline import Deadline
from duly.core.model.gate import GATES, Gate
from duly.core.model.namespace.subscription import Event, Outbox
from duly.core.model.timer_owner import TimerOwner, kind_of
from duly.core.storage.codec import NewerFormat
from duly.core.storage.rows import Key
from duly.engine.store.woken import Woken


class Kind(NamedTuple):
    record: type[TimerOwner]
    step_name: str | None
    """Loaded on first use: the auditor takes no steps, and is denied the signing keys that they read."""

    @property
    def step(self) -> Callable[[Woken], None] | None:
        """After a repair it is called at a time that its owner did not ask for, so it goes by the row."""
        return resolve_name(f"duly.engine.{self.step_name}") if self.step_name else None


OWNERS: Final = {
    "deadline": Kind(Deadline, "deadlines:check_deadline"),
    "events": Kind(Event, "notices.collector:collect_events"),
    "outboxes": Kind(Outbox, "notices.courier:send_notices"),
    # The sweep takes a gate's step itself, because an executor may not send dispatches.
    GATES: Kind(Gate, None),
}
"""By the start of the row's partition."""


def kind_for(owner: Key) -> Kind:
    if kind := OWNERS.get(kind_of(owner)):
        return kind
    raise NewerFormat(f"this release has no step for the timer of a row in {owner.partition}")
