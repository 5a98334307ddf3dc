"""An entry in the change log: who did what, to which thing, and what it was like before and after."""

from dataclasses import dataclass
from typing import Any, Final, Literal

from duly.core.model.flow import Flow
from duly.core.model.job import Job, JobRef
from duly.core.model.namespace.calendar import Calendar
from duly.core.model.namespace.named_target import NamedTarget
from duly.core.model.namespace.subscription import Subscription
from duly.core.storage.codec import stored
from duly.core.storage.record import Record
from duly.core.storage.rows import Key, Range

NamedRecord = Subscription | Flow | Calendar | NamedTarget
Kind = Literal[
    "job",
    "flow",
    "calendar",
    "target",
    "subscription",
    "maintenance",
    "quotas",
    "signing_key",
    "api_key",
    "namespace",
]
Action = Literal[
    "created",
    "edited",
    "restarted",
    "paused",
    "resumed",
    "deleted",
    "undeleted",
    "reverted",
    "triggered",
    "redriven",
    "cancelled",
    "backfilled",
    "started",
    "ended",
    "rotated",
    "revoked",
    "restored",
    "purged",
]
DULY: Final = "duly"
"""The caller of what Duly does by itself."""
_FIRST_ACTIONS: Final = ("created", "edited", "paused", "resumed", "deleted")


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    """A thing at one moment. One field is set. It can hold payloads and credentials."""

    job: Job | None = None
    """Its payload is there only if the change took it away or replaced it."""
    flow: Flow | None = None
    calendar: Calendar | None = None
    target: NamedTarget | None = None
    subscription: Subscription | None = None
    values: dict[str, Any] | None = None
    """For anything else, as callers see them. Never a payload or a credential."""

    @property
    def named(self) -> NamedRecord | None:
        return self.flow or self.calendar or self.target or self.subscription


@dataclass(frozen=True, kw_only=True)
class Change(Record):
    """A job's entries are in its partition, and all others in the namespace's. The index lists both."""

    subject: JobRef = stored(name="job")
    """The namespace, and the thing's name if it has one."""
    kind: Kind = stored("job", since=3)
    uid: str = stored("", name="job_token")
    """The job's. An entry that does not advance the job's `sequence` adds its commit's revision."""
    sequence: int = 0
    at: float = 0
    version: int = 0
    action: Action = stored(since=lambda action: 1 if action in _FIRST_ACTIONS else 3)
    by: str
    fields: tuple[str, ...] = ()
    note: str | None = None
    run_id: str | None = stored(None, since=3)
    force: bool = stored(False, since=3)
    pruned: bool = stored(False, since=3)
    """Deleted because its jobs file no longer listed it."""
    before: Snapshot | None = stored(None, since=3)
    after: Snapshot | None = stored(None, since=3)
    """Entries of formats 1 and 2 have neither, and are not in the index."""

    @staticmethod
    def newest_first(job: JobRef) -> Range:
        """What was done to the job itself."""
        return Range.prefixed(job.partition, "change#", descending=True)

    @staticmethod
    def about_runs(job: JobRef) -> Range:
        """Apart, so that a job which is triggered all day has its few edits near at hand."""
        return Range.prefixed(job.partition, "order#", descending=True)

    @staticmethod
    def besides_jobs(namespace: str) -> Range:
        return Range.prefixed(changes_index(namespace), "change#", descending=True)

    @property
    def is_about_runs(self) -> bool:
        return self.action in ("triggered", "redriven", "cancelled", "backfilled")

    @property
    def position(self) -> str:
        return f"{position_at(self.at)}#{self.sequence:09}#{self.uid}"

    @property
    def key(self) -> Key:
        if self.kind != "job":
            within = self.besides_jobs(self.subject.namespace)
        elif self.is_about_runs:
            within = self.about_runs(self.subject)
        else:
            within = self.newest_first(self.subject)
        return Key(within.partition, f"{within.low}{self.position}")

    @property
    def index(self) -> Key:
        return Key(self.listed_in or changes_index(self.subject.namespace), self.position)


def position_at(time: float) -> str:
    return f"{round(time * 1000):015}"


def changes_index(namespace: str) -> str:
    return f"changes#{namespace}"


def beside(jobs_partition: str) -> str:
    """Entries are spread over the index as their jobs are."""
    return "changes" + jobs_partition.removeprefix("jobs")
