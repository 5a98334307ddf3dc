"""The run row: the idempotency record of an occurrence, and its history."""

from dataclasses import dataclass
from typing import Any, Final, Literal

from duly.core.model.choices import Hold, Origin, Outcome, Reason, RunState
from duly.core.model.job import JobRef, time_stamp
from duly.core.model.run_index import RunList, list_partition, list_prefix, partition_for, position_of
from duly.core.schedule.timeline import Timeline
from duly.core.storage.codec import stored
from duly.core.storage.frozen import replace
from duly.core.storage.record import Record
from duly.core.storage.rows import Key, Range

TRANSITIONS: Final[dict[RunState, tuple[RunState, ...]]] = {
    # An executor starts or skips it; a user, an edit or a later run cancels it.
    "pending": ("running", "skipped", "cancelled"),
    # The attempt's executor, a callback or the watchdog ends the attempt; a user or a later run cancels it.
    # An executor takes back a first attempt that it stored as maintenance began.
    "running": ("succeeded", "retrying", "failed", "cancelled", "pending"),
    # An executor starts the next attempt or finds the run too old; a user or a later run cancels it.
    "retrying": ("running", "failed", "cancelled"),
    # Only a redrive or a backfill reopens a finished run.
    "succeeded": ("pending",),
    "failed": ("pending",),
    "skipped": ("pending",),
    "cancelled": ("pending",),
}
UNFINISHED: Final = ("pending", "running", "retrying")
UNKNOWN_OUTCOMES: Final = ("timeout", "lost")
Lacking = Literal["target", "worker"]
"""What an attempt did not find: a target that fits the job, or a worker that took it."""


@dataclass(frozen=True, kw_only=True)
class Work:
    """What an attempt has started in AWS, and how far Duly has followed it."""

    arns: tuple[str, ...]
    """The execution, or the tasks that have not been seen to stop."""
    cluster: str | None = None
    deadline: float = 0
    ran: bool = False
    """One of the stopped tasks got as far as running."""
    failure: str | None = None
    """Of the first task that failed, as is `exit_code`."""
    exit_code: int | None = None


@dataclass(frozen=True, kw_only=True)
class Attempt:
    number: int
    lease_id: str = stored("", name="token")
    """Whoever knows it may report the outcome, so it is never shown. A callback token carries it."""
    version: int
    """The version of the job that the attempt used."""
    started_at: float
    ended_at: float | None = None
    outcome: Outcome | None = None
    status: int | None = None
    detail: str | None = None
    exit_code: int | None = None
    retry_after: float | None = stored(None, since=3)
    """The wait that the target asked for, if that was longer than the backoff."""
    lacking: Lacking | None = stored(None, since=3)
    work: Work | None = stored(None, since=3)
    """Set while it is being tracked."""
    ran: bool = stored(False, since=3)
    """Its tracked work ran and did not succeed, which says nothing against the destination."""


@dataclass(frozen=True, kw_only=True)
class Lease:
    """The right of the last attempt to report."""

    until: float
    slot: Key | None = None
    """The flow's concurrency slot, which expires with the lease."""
    callback_deadline: float | None = None
    """Set when the result comes by callback: no heartbeat moves the lease past it."""
    heartbeat_timeout: float | None = None
    accepted: bool = False
    """The target has taken the attempt, by its reply or by a callback."""
    worker: str | None = None
    """Set by the first `start` callback."""
    offered_until: float | None = stored(None, since=3)
    """Set while no worker has called back, if the job's worker does that before it begins."""
    keep_reply: bool = stored(True, since=3)
    """The job's setting, since the job may be gone when the reply comes."""


@dataclass(frozen=True)
class Blocker:
    """The earlier run that this one overlapped, as it stood then."""

    due_at: int
    attempt: Attempt | None = None


@dataclass(frozen=True, kw_only=True)
class Run(Record):
    """One occurrence, or a span of `count` of them that are skipped together or wait to be caught up."""

    job: JobRef
    id: str
    job_uid: str = stored(name="job_token")
    epoch: int = 0
    origin: Origin = "schedule"
    paced_until: int | None = None
    """The last due time of the catch-up or backfill that the run is part of."""
    state: RunState = "pending"
    reason: Reason | None = stored(
        None, since=lambda reason: 3 if reason in ("maintenance", "work_failed") else 1
    )
    due_at: int
    fire_at: int
    count: int = 1
    last_due_at: int | None = None
    timeline: Timeline | None = None
    """A span's schedule, which outlives edits to the job."""
    timezone: str | None = stored(None, since=3)
    """The zone that it was due in, if a deadline will have to ask whether its date is excluded."""
    opened_at: float
    """When the run was created, or last reopened."""
    dispatched_at: float | None = None
    started_at: float | None = None
    ended_at: float | None = None
    attempts: tuple[Attempt, ...] = ()
    """The first and the latest few."""
    lease: Lease | None = None
    timer: Key | None = None
    wake_at: float | None = None
    """When a waiting run is next looked at."""
    held_by: Hold | None = stored(None, since=lambda by: 1 if by in ("overlap", "flow", "rate") else 3)
    hold_count: int = stored(0, name="holds")
    """How often in a row it has been held for the same cause."""
    blocker: Blocker | None = None
    checkpoint: str | None = None
    redrives: int = 0
    spent_attempts: int = 0
    """Attempts made before the last redrive, which the retry policy no longer counts."""
    untaken: int = stored(0, since=3)
    """Later attempts that no worker took, and probes that were turned away. Nor does it count those."""
    let_through: Literal["turn", "probe"] | None = stored(None, since=3)
    """Its next attempt has passed its destination's gate. A probe's pass holds while that is closed."""
    round_started_at: float | None = None
    """The first attempt since the last redrive, which `max_age` counts from."""
    uncertain: bool = False
    """Some attempt took effect, or may have. Kept here because old attempts drop out of the list."""

    @staticmethod
    def key_of(job: JobRef, id: str) -> Key:
        return Key(job.partition, f"run#{id}")

    @staticmethod
    def due_between(job: JobRef, first: int | None, last: int | None, *, descending: bool) -> Range:
        low, high = ("" if due is None else time_stamp(due) for due in (first, last))
        return Range(job.partition, f"run#{low}", f"run#{high}~", descending)

    @property
    def key(self) -> Key:
        return self.key_of(self.job, self.id)

    @property
    def index(self) -> Key | None:
        if self.listed_in and self.state == "failed":
            return Key(self.listed_in, f"{time_stamp(int(self.ended_at or 0))}#{self.job.id}#{self.id}")
        return Key(self.listed_in, self.position) if self.listed_in else None

    @property
    def position(self) -> str:
        """Its place among the namespace's runs."""
        return position_of(self.id, self.last_due_at)

    def listed(self, partitions: int) -> "Run":
        """In the list that its state calls for. A move costs two writes, so it stays put if it can."""
        namespace = self.job.namespace
        has_waited = self.attempt_count > 1 or self.is_in("waiting") or self.is_in("waiting-spans")
        name: RunList
        if self.state == "failed":
            name = "failures"
        elif self.lingers or (self.unfinished and has_waited):
            name = "waiting" if self.last_due_at is None else "waiting-spans"
        else:
            name = "main" if self.last_due_at is None else "spans"
        if self.is_in(name):
            return self
        return replace(self, listed_in=partition_for(namespace, name, self.id, partitions))

    def is_in(self, name: RunList) -> bool:
        namespace, listed_in = self.job.namespace, self.listed_in or ""
        return listed_in == list_partition(namespace, name, 0) or listed_in.startswith(
            list_prefix(namespace, name)
        )

    @property
    def unfinished(self) -> bool:
        return self.state in UNFINISHED

    @property
    def waiting(self) -> bool:
        return self.state in ("pending", "retrying")

    @property
    def lingers(self) -> bool:
        """It waits to start, or for its work's result, and so can stay unfinished for days."""
        by_callback = self.unfinished and self.lease and self.lease.callback_deadline
        return self.waiting or bool(by_callback or self.work)

    @property
    def work(self) -> Work | None:
        """What it is tracking."""
        return self.attempts[-1].work if self.state == "running" else None

    @property
    def missed(self) -> bool:
        """It could not start within its grace."""
        return self.reason in ("missed", "maintenance")

    @property
    def blocked(self) -> bool:
        """It waits for other runs, or for its destination. Rates give it a turn only after that."""
        return self.held_by in ("overlap", "flow", "room", "destination")

    @property
    def among_waiters(self) -> bool:
        """It waits for a flow or a quota, and has not been woken yet."""
        return self.held_by in ("flow", "rate") and self.hold_count > 0

    @property
    def starts_at(self) -> float | None:
        """When the next attempt will start. A held run's timer says only when it is next looked at."""
        return self.wake_at if self.waiting and not (self.hold_count or self.blocked) else None

    @property
    def paced(self) -> bool:
        """It gives way to work that is due now."""
        return self.paced_until is not None

    @property
    def attempt_count(self) -> int:
        return self.attempts[-1].number if self.attempts else 0

    @property
    def counted_attempts(self) -> int:
        """Those that count towards `max_attempts`."""
        return self.attempt_count - self.spent_attempts - self.untaken

    @property
    def last_due(self) -> int:
        return self.due_at if self.last_due_at is None else self.last_due_at

    def covers(self, due: int) -> bool:
        if self.timeline and self.due_at < due <= self.last_due:
            return self.timeline.latest(due) == due
        return due == self.due_at

    def count_between(self, first: int | None, last: int | None) -> int:
        """How many of its occurrences are due in that window. None leaves an end open."""
        first = self.due_at if first is None else max(first, self.due_at)
        last = self.last_due if last is None else min(last, self.last_due)
        if (first, last) == (self.due_at, self.last_due):
            return self.count
        return self.timeline.count(first, last) if self.timeline and first <= last else 0

    def is_open_attempt(self, lease_id: str) -> bool:
        return self.state == "running" and self.attempts[-1].lease_id == lease_id

    def is_with_worker(self, lease_id: str) -> bool:
        """A worker has taken the attempt. After a cancel, it works on until its next callback."""
        taken = self.lease is not None and self.lease.accepted and not self.lease.offered_until
        return taken and self.attempts[-1].lease_id == lease_id

    def moved(self, state: RunState, **changes: Any) -> "Run":
        if state not in TRANSITIONS[self.state]:
            raise AssertionError(f"a run cannot go from {self.state} to {state}")
        return replace(self, state=state, **changes)
