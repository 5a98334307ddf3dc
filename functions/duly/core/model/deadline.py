"""How far a job has been checked against its `succeed_within`."""

from dataclasses import dataclass
from typing import ClassVar

from duly.core.model.choices import Priority
from duly.core.model.job import JobRef
from duly.core.model.timer_owner import TimerOwner
from duly.core.storage.rows import Key


@dataclass(frozen=True, kw_only=True)
class Deadline(TimerOwner):
    """Has a timer apart from its job's, so that nothing which stops the job can stop it too."""

    lane: ClassVar[Priority] = "high"
    job: JobRef
    job_uid: str = ""
    job_version: int = 0
    checked_until: int = 0
    """Every occurrence that was due up to then has been judged."""

    @property
    def key(self) -> Key:
        return Key(f"deadline#{self.job.namespace}#{self.job.id}", "deadline")

    @property
    def needs_timer(self) -> bool:
        return self.expires_at is None
