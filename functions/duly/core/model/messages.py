"""What travels on the queues and the topic. Queued messages are hints: safe to lose, repeat or reorder."""

import json
from dataclasses import dataclass, field
from typing import Self

from duly.core.model.choices import Priority
from duly.core.model.flow import FlowRate
from duly.core.model.job import JobRef
from duly.core.model.timer_owner import NamesOwner
from duly.core.storage import codec
from duly.core.storage.codec import stored
from duly.core.storage.rows import Key


@dataclass(frozen=True, kw_only=True)
class Message:
    def to_body(self) -> str:
        data, format = codec.encode(self)
        return f'{{"format":{format},"data":{data}}}'

    @classmethod
    def from_body(cls, body: str) -> Self:
        """Raises `Unreadable`."""
        try:
            envelope = json.loads(body)
            return codec.from_data(cls, envelope.get("data"), envelope["format"])
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
            raise codec.Damaged(f"a {cls.__name__} message cannot be read") from None


@dataclass(frozen=True, kw_only=True)
class Tick(Message):
    shard: int
    at: int


@dataclass(frozen=True, kw_only=True)
class Dispatch(NamesOwner, Message):
    timer: Key
    owner: Key | None = stored(None, since=3)
    job: JobRef | None = None
    run_id: str = ""
    priority: Priority = "normal"
    wake: float
    """The timer's wake time, or the later turn that a rate granted."""
    sent_at: float
    granted_under: FlowRate | None = None
    lead: float = 0
    rate_delay: float = stored(0, name="held")
    """Seconds that a rate added to the wait."""
    others: tuple["Dispatch", ...] = field(default=(), metadata={"stored": False})
    """Those that share its message, where each has a line. `from_body` reads one line."""

    def to_body(self) -> str:
        return "\n".join(Message.to_body(each) for each in (self, *self.others))


@dataclass(frozen=True, kw_only=True)
class Notice:
    """Tells a job's owner that a run failed for good or was missed."""

    namespace: str
    job_id: str
    run_id: str
    due_at: str
    owner: str | None
    state: str
    reason: str | None
    summary: str
    next_step: str
    others: int
    """How many more of the job's runs failed or were missed since its last notice."""
