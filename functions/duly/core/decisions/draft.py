"""The writes of one commit, gathered while pure functions decide them."""

import math
import zlib
from collections.abc import Collection, Sequence
from typing import Any, Final, TypeVar

from duly.core.model.gate import Waiter
from duly.core.model.job import Job
from duly.core.model.run import Run
from duly.core.model.run_index import FailureEntry
from duly.core.model.timer import FIRST_CLAIM, Timer, group_prefix, is_low
from duly.core.model.timer_owner import TimerOwner, namespace_of
from duly.core.schedule.times import DAY
from duly.core.storage.frozen import replace
from duly.core.storage.record import Record
from duly.core.storage.rows import ABSENT, Check, Delete, Key, Put, Row, Write

R = TypeVar("R", bound=Record)
Owner = TypeVar("Owner", bound=TimerOwner)

PERIODS_OF_HISTORY: Final = 13
"""So that a monthly job shows a year."""


class Draft:
    """Everything here follows from its arguments: `revision` is the commit's only randomness.

    It keeps two rules for its users: a pointer is never written before its timer, and a finished job
    outlives its runs.
    """

    def __init__(
        self,
        now: float,
        revision: str,
        shards: Sequence[int],
        retention: int,
        taken: Collection[Key] = (),
        restored_at: float | None = None,
        run_partitions: int = 1,
    ) -> None:
        self.now = round(now, 3)
        self.revision = revision
        self.taken = taken
        """Keys that an earlier try meant to create and found in use."""
        self.restored_at = restored_at
        self.found_job: Job | None = None
        self.moved: dict[str, Run] = {}
        """Runs that changed state, to be reported after the commit."""
        self.hurried: list[Key] = []
        """Timers whose shards are to be swept without delay."""
        self._shards = shards
        self._retention = retention
        self._run_partitions = run_partitions
        self._guards: dict[Key, str] = {}
        self._records: dict[Key, Record | None] = {}
        self._released: list[Key] = []
        self._timers = 0

    @property
    def job(self) -> Job:
        assert self.found_job is not None
        return self.found_job

    @property
    def history(self) -> int:
        """How long the job's finished runs are kept."""
        period = self.found_job.timeline.longest_period() if self.found_job else None
        # A run must still be there when its deadline is checked.
        within = self.found_job and self.found_job.spec.succeed_within
        return max(self._retention, PERIODS_OF_HISTORY * (period or 0), int(within) + DAY if within else 0)

    def spread(self, low: float) -> float:
        """A factor from `low` to 1, so that waits which began together do not end together."""
        return low + (1 - low) * zlib.crc32(self.revision.encode()) / 2**32

    def put(self, record: R) -> R:
        """Returns the record as it stands after the commit."""
        key = record.key
        self._guards.setdefault(key, record.revision)
        stored = self._records[key] = replace(record, revision=self.revision)
        return stored

    def delete(self, key: Key, revision: str) -> None:
        self._guards.setdefault(key, revision)
        self._records[key] = None

    def check(self, key: Key, found: Record | Row | None) -> None:
        self._guards.setdefault(key, found.revision if found else ABSENT)

    def release(self, key: Key | None) -> None:
        """Gives up a row that only this commit's writer may delete outright, once the commit has held."""
        if key is not None and self._records.pop(key, None) is not None:
            del self._guards[key]
        elif key is not None:
            self._released.append(key)

    def update_job(self, **changes: Any) -> Job:
        job = replace(self.job, **changes)
        if job.expires_at is not None and (job.next_due is not None or job.never_expires):
            job = replace(job, expires_at=None)
        self.found_job = self.put(job)
        if job.next_due is None:
            self._keep_job_until(self.now + self.history)
        return self.job

    def arm_job(self, not_before: float = 0) -> Job:
        """Points the job at a timer for its next occurrence, or at none if it is paused or done."""
        job = self.job
        self.release(job.timer)
        if job.paused or job.next_due is None:
            return self.update_job(timer=None, look_at=None)
        # A look that is already due must not be lost to an edit or a repair that replaces the timer.
        look = job.look_at
        if job.moves and (look is None or look > self.now):
            look = job.timeline.next_look(self.now)
        look = look if look and look < job.next_due else None
        wake = max(look or job.fire_at(job.next_due), not_before)
        timer = self._file(wake, job=job.ref, run_id=job.run_id(job.next_due))
        return self.update_job(timer=timer.key, look_at=look)

    def save(self, run: Run) -> Run:
        if run.timer is None:
            run = replace(run, expires_at=self._expiry(run))
        elif run.expires_at is not None:
            run = replace(run, expires_at=None)
        if self.found_job and self.job.next_due is None and self.job.uid == run.job_uid:
            busy_until = max(run.wake_at or 0, run.lease.until if run.lease else 0, self.now)
            self._keep_job_until(busy_until + self.history)
        if run.state == "failed" and not run.is_in("failures"):
            self.put(FailureEntry.of(run.job, run.id, self._run_partitions, self._expiry(run)))
        return self.put(run.listed(self._run_partitions))

    def arm(self, run: Run, wake: float, **timer_fields: Any) -> Run:
        """Saves the run with a new timer in place of the one it had."""
        self.release(run.timer)
        # Each lane has its own room, so a held run that left the low lane could go back and forth.
        if run.paced or run.held_by == "room" or (run.held_by and run.timer and is_low(run.timer)):
            timer_fields["priority"] = "low"
        starts = run.waiting and not run.blocked
        timer = self._file(wake, job=run.job, run_id=run.id, starts_attempt=starts, **timer_fields)
        return self.save(replace(run, timer=timer.key, wake_at=timer.wake if run.waiting else None))

    def disarm(self, run: Run) -> Run:
        self.release(run.timer)
        return self.save(replace(run, timer=None, wake_at=None))

    def arm_row(self, row: Owner, wake: float) -> Owner:
        """Saves it with a new timer, under no limit, in place of the one it had."""
        self.release(row.timer)
        timer = self._file(wake, row.home, owner=row.key, priority=row.lane, flow=None, starts_attempt=False)
        return self.put(replace(row, timer=timer.key))

    def hurry(self, timer: Key | None) -> None:
        self.hurried += [timer] if timer else []

    def report(self, run: Run) -> Run:
        self.moved[run.id] = run
        return run

    def timers(self) -> list[Timer]:
        """Those that this draft files."""
        records = self._records.values()
        return [each for each in records if isinstance(each, Timer) and self._guards[each.key] == ABSENT]

    def claim(self, timer: Timer) -> Timer:
        """Files it already claimed, for a writer that will see to its dispatch."""
        return self.put(replace(timer, claims=1, claimed_until=round(timer.wake + FIRST_CLAIM, 3)))

    def waiters(self) -> list[Waiter]:
        return [record for record in self._records.values() if isinstance(record, Waiter)]

    def timer_to_write_first(self) -> Key | None:
        """A new job's timer, or the next one as a run starts. It costs half outside the transaction."""
        job, records = self.found_job, self._records.values()
        if job is None or (self._guards.get(job.key) != ABSENT and not any(map(_is_running, records))):
            return None
        # Far enough ahead that the pointer is there by the time that anyone looks.
        return next((t.key for t in self.timers() if t.key == job.timer and t.wake > self.now + 4), None)

    def timer_of(self, run: Run) -> Timer:
        """The timer that this draft has filed for the run."""
        timer = run.timer and self._records[run.timer]
        assert isinstance(timer, Timer)
        return timer

    def writes(self) -> list[Write]:
        writes: list[Write] = []
        for key, expect in self._guards.items():
            if key not in self._records:
                writes.append(Check(key, expect))
            elif (record := self._records[key]) is None:
                writes.append(Delete(key, expect))
            else:
                writes.append(Put(record.to_row(self.revision), expect))
        return writes if self._records else []

    def released(self) -> list[Key]:
        # A job's timer may have passed to its run.
        kept = {record.timer for record in self._records.values() if isinstance(record, Run)}
        return [key for key in dict.fromkeys(self._released) if key not in kept]

    def _file(self, wake: float, home: int | None = None, **fields: Any) -> Timer:
        if self.found_job:
            fields = {"priority": self.job.spec.priority, "flow": self.job.spec.flow} | fields
        self._timers += 1
        namespace = namespace_of(fields.get("owner") or fields["job"].key)
        suffix = f"{group_prefix(namespace, fields.get('flow'))}{self.revision}{self._timers}"
        shard = self._shards[(zlib.crc32(suffix.encode()) if home is None else home) % len(self._shards)]
        # Never in the past: the sweep may have closed that bucket.
        return self.put(Timer(shard=shard, wake=round(max(wake, self.now), 3), suffix=suffix, **fields))

    def _expiry(self, run: Run) -> int:
        return math.ceil((run.ended_at or self.now) + self.history)

    def _keep_job_until(self, needed: float) -> None:
        if (self.job.expires_at or 0) < needed and not self.job.never_expires:
            # A day more than needed, so that a run's outcome seldom has to write the job as well.
            self.found_job = self.put(replace(self.job, expires_at=math.ceil(needed) + DAY))


def _is_running(record: Record | None) -> bool:
    return isinstance(record, Run) and record.state == "running"
