"""Whose timer it is. A timer counts only while its owner points at it."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from duly.core.model.choices import Priority
from duly.core.model.job import JobRef
from duly.core.storage.record import Record
from duly.core.storage.rows import Key


@dataclass(frozen=True, kw_only=True)
class TimerOwner(Record):
    """A row with a timer of its own, other than a job or a run. Its partition starts `KIND#NAMESPACE`."""

    lane: ClassVar[Priority] = "low"
    timer: Key | None = None

    @property
    def home(self) -> int | None:
        """Picks the shard for its timers, where that matters."""
        return None

    @property
    @abstractmethod
    def needs_timer(self) -> bool:
        """If so, and it has none that will wake, the auditor files one."""


def kind_of(owner: Key) -> str:
    return owner.partition.partition("#")[0]


def namespace_of(owner: Key) -> str:
    return owner.partition.split("#")[1]


class NamesOwner:
    """A timer or its dispatch. It names a `TimerOwner`'s row, or else a job and one of its runs.

    The last two are named together because a job's timer passes to its run as the run starts.
    """

    owner: Key | None
    job: JobRef | None
    run_id: str

    def __post_init__(self) -> None:
        if bool(self.owner and "#" in self.owner.partition) == bool(self.job and self.run_id):
            raise ValueError("a timer needs either an owner's row, or a job and a run")

    @property
    def owner_key(self) -> Key:
        """For a run, its job's."""
        return self.owner or self.job_ref.key

    @property
    def namespace(self) -> str:
        return namespace_of(self.owner) if self.owner else self.job_ref.namespace

    @property
    def job_ref(self) -> JobRef:
        assert self.job is not None
        return self.job
