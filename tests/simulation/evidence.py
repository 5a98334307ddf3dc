"""For the judge: what users asked and were told, what the target saw, and when each commit landed."""

import json
import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from duly.core.model.delivery import Delivery
from duly.core.model.job import JobRef
from duly.core.model.run import Run
from duly.core.model.timer_owner import kind_of
from duly.core.storage.rows import ABSENT, Check, Key, Put
from duly.engine.owners import OWNERS


@dataclass
class Request:
    """A user's request, with all of its tries. It took effect between `began` and `ended`, if at all."""

    action: str
    asked: dict[str, Any]
    began: float
    ended: float = math.inf
    acknowledged: bool = False
    tries: int = 0
    reply: Any = None


class Execution(NamedTuple):
    """Work that goes on in AWS after its start has been accepted."""

    ends_at: float
    outcome: str


@dataclass
class Arrival:
    """A line of the target's log."""

    at: float
    delivery: Delivery
    took_effect: bool = False
    said: list[str] = field(default_factory=list)
    """The outcomes that the target or its workers gave for this attempt."""
    heard: list[str] = field(default_factory=list)
    """The results by callback that Duly acknowledged."""
    work: list[list[float]] = field(default_factory=list)
    """From and until when work went on that Duly had reason to believe in."""
    execution: Execution | None = None
    """What a tracked attempt started, or found that an earlier one had."""
    unanswered_at: float = 0
    """When a look at it last got no answer."""

    @property
    def job(self):
        return JobRef(self.delivery.namespace, self.delivery.job_id)

    @property
    def label(self):
        """Sent with each result, so that a record shows whose result it holds."""
        return f"{self.delivery.run_id}/{self.delivery.attempt}"


class Commit(NamedTuple):
    at: float
    paused_for: float
    """How long its process has been frozen in all."""
    rows: dict
    """By key: a `Run`, a new `Event`, the JSON of a job, timer or shard, or None for a delete."""
    owners: dict
    """By key: each `TimerOwner` that it wrote."""


class Removal(NamedTuple):
    at: float
    by_ttl: bool


class Restore(NamedTuple):
    at: float
    cut_off: float
    forgotten: list[Arrival]
    """The deliveries of which the backup knows nothing."""


class Evidence:
    def __init__(self, scheduler):
        self.requests = defaultdict(list)
        """By job, or by the key of a flow or a namespace."""
        self.arrivals, self.commits, self.notices = [], [], []
        self.heard, self.subscriber_down_until = [], 0
        """What subscriptions' targets took, and until when one of them takes nothing."""
        self.targets_down = (0, 0)
        self.versions = defaultdict(list)
        """By job and `name`, each (time, run) that was stored."""
        self.removed = {}
        """By the same, the `Removal` of each run that TTL or a purge took."""
        self.restore = None
        self.timers, self.seen_late = {}, {}
        self.damaged = set()
        """The jobs and other owners whose timer was set aside: it, or a row it needs, was unreadable."""
        self.calm = -math.inf
        """When the last fault in AWS was over."""
        self._scheduler, self._remade = scheduler, Counter()

    def name(self, job, run_id):
        """A run that is removed can be made again under its id. To the judge, that is another run."""
        return run_id + "'" * self._remade.get((job, run_id), 0)

    def named(self, run):
        name = self.name(run.job, run.id)
        return run if name == run.id else replace(run, id=name)

    def note_removal(self, key, *, by_ttl):
        if key.sort.startswith("run#"):
            job = JobRef.of(key)
            name = self.name(job, key.sort.removeprefix("run#"))
            self.removed.setdefault((job, name), Removal(self._scheduler.now, by_ttl))

    def back_up(self):
        """Returns a function that takes the story back to this moment, as if all had crashed in it."""
        then, commits, notices = self._scheduler.now, len(self.commits), len(self.notices)
        heard_notices = len(self.heard)
        versions = {name: list(stored) for name, stored in self.versions.items()}
        timers = dict(self.timers)
        heard = {arrival.label: list(arrival.heard) for arrival in self.arrivals}

        def rewind(cut_off):
            del self.commits[commits:], self.notices[notices:], self.heard[heard_notices:]
            lost, self.versions, self.timers = self.versions, defaultdict(list, versions), timers
            arrivals, self.arrivals = self.arrivals, []
            self.restore = Restore(self._scheduler.now, cut_off, [])
            for arrival in arrivals:
                name, number = (arrival.job, arrival.delivery.run_id), arrival.delivery.attempt
                known = versions.get(name) and versions[name][-1][1].attempt_count >= number
                # The backup's attempt may have been taken back since, and its number used again.
                known = known and all(run.attempt_count >= number for at, run in lost[name] if at > then)
                (self.arrivals if known else self.restore.forgotten).append(arrival)
                arrival.heard = heard.get(arrival.label, [])
                arrival.work = [[begin, min(end, then)] for begin, end in arrival.work if begin <= then]

        return rewind

    def _note_version(self, run):
        stored = self.versions[run.job, run.id]
        # An attempt that is taken back never started. If it was sent all the same, it has no lease.
        for position, (at, earlier) in enumerate(stored if run.held_by == "maintenance" else ()):
            if earlier.attempt_count > run.attempt_count:
                stored[position] = at, run
        stored.append((self._scheduler.now, run))

    def watch(self, writes, process):
        now, rows, owners = self._scheduler.now, {}, {}
        if writes[0].key.partition == "quarantine" and (timer := self.timers.get(writes[1].key)):
            self.damaged.add(Key(*timer["owner"]) if "owner" in timer else JobRef(*timer["job"]))
        for write in writes:
            key = write.key
            is_timer = key.partition.startswith("timer#")
            if isinstance(write, Check):
                continue
            if isinstance(write, Put) and (kind := OWNERS.get(kind_of(key))):
                owners[key] = kind.record.from_row(write.row)
            if not isinstance(write, Put):
                rows[key] = None
                self.timers.pop(key, None)
                self.note_removal(key, by_ttl=False)
            elif key.partition.startswith("events#") and write.expect == ABSENT:
                rows[key] = owners[key]
            elif key.sort.startswith("run#"):
                run = Run.from_row(write.row)
                if (run.job, self.name(run.job, run.id)) in self.removed:
                    self._remade[run.job, run.id] += 1
                run = rows[key] = self.named(run)
                self._note_version(run)
            elif is_timer or key.sort == "job" or key.partition == "shards":
                rows[key] = json.loads(write.row.data) | {"expires_at": write.row.expires_at}
                if is_timer:
                    self.timers[key] = rows[key]
        self.commits.append(Commit(now, process.paused_for, rows, owners))
