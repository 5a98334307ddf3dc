"""The real engine over in-memory ports and a hand-turned clock. Handlers run whole, one at a time."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from time import monotonic, sleep

from duly.core.model.delivery import Delivery, Result
from duly.core.model.job import Job, JobRef
from duly.core.model.messages import Dispatch
from duly.core.model.run import Run
from duly.core.model.spec import JobSpec
from duly.core.model.timer import Shard, bucket_and_shard
from duly.core.schedule.definition import Schedule
from duly.core.schedule.times import parse_time
from duly.core.storage.rows import Check, Put
from duly.engine.audit.auditor import Auditor
from duly.engine.firing.executor import Executor
from duly.engine.firing.sweeper import Sweeper
from duly.engine.firing.ticker import Ticker
from duly.engine.operations.callbacks import Callbacks
from duly.engine.operations.explaining import explain
from duly.engine.operations.jobs import Jobs
from duly.engine.operations.namespace.named import NamedThings
from duly.engine.operations.runs import Runs
from duly.engine.store.context import Context, Settings
from duly.testing.ports import InOrder, MemoryQueues, SeededIds, VirtualClock
from duly.testing.store import MemoryStore
from tests.bench.units import index_units, write_units

START = parse_time("2027-06-01T08:00:00Z")
TARGET = {"type": "http", "url": "https://example.com/hook"}


class Crash(BaseException):
    """Raised by a port to stand for the death of the function that called it."""


class _Flag:
    """A signal that costs less to make than an `Event`, and more to wait for, which hardly ever happens."""

    is_set = False

    def set(self):
        self.is_set = True

    def wait(self, timeout=None):
        deadline = math.inf if timeout is None else monotonic() + timeout
        while not self.is_set and monotonic() < deadline:
            sleep(0.001)
        return self.is_set


class OneThread(InOrder):
    signal = _Flag


class RecordingTelemetry:
    def __init__(self):
        self.metrics, self.events, self.warnings = defaultdict(list), [], []

    def measure(self, metric, value, namespace=None):
        self.metrics[metric].append(value)

    def info(self, event, **fields):
        self.events.append((event, fields))

    def warn(self, event, **fields):
        self.warnings.append((event, fields))


class MeteredStore(MemoryStore):
    """Counts calls, and write units as DynamoDB bills them."""

    def __init__(self):
        super().__init__()
        self.calls, self._units, self._unbilled = Counter(), Counter(), []

    @property
    def write_units(self):
        """Worked out only for the few tests that ask."""
        while self._unbilled:
            write, old, transactional = self._unbilled.pop()
            new = write.row if isinstance(write, Put) else None
            units = write_units(_size(old), _size(new), transactional=transactional)
            if not isinstance(write, Check):
                units += index_units(old and old.index, new and new.index)
            self._units[write.key.partition.partition("#")[0]] += units
        return self._units

    def get(self, key):
        self.calls["get"] += 1
        return super().get(key)

    def get_many(self, keys):
        self.calls["get_many"] += 1
        return super().get_many(keys)

    def query(self, range, limit, after=None):
        self.calls["query"] += 1
        return super().query(range, limit, after)

    def query_index(self, range, limit, after=None):
        self.calls["query_index"] += 1
        return super().query_index(range, limit, after)

    def try_each(self, writes):
        commits = self.calls["commit"]
        done = super().try_each(writes)
        self.calls["commit"] = commits
        self.calls["try_each"] += 1
        return done

    def commit(self, writes):
        self.calls["commit"] += 1
        self._unbilled += [(write, self.rows.get(write.key), len(writes) > 1) for write in writes]
        super().commit(writes)


def _size(row):
    if row is None:
        return 0
    index = "ipkisk" + "".join(row.index) if row.index else ""
    return len(f"pkskrevfmtdatattl{''.join(row.key)}{row.revision}{index}{row.data}".encode()) + 8


@dataclass(frozen=True)
class Arrival:
    at: float
    delivery: Delivery


class World(MemoryQueues):
    """`answer` decides each delivery's result, and may call back into the world while it is in flight."""

    def __init__(self, now=START, targets=None, **settings):
        super().__init__(VirtualClock(now))
        self.store, self.telemetry = MeteredStore(), RecordingTelemetry()
        self.ids = SeededIds()
        self.arrivals, self.notices, self.sent = [], [], []
        self.answer = lambda delivery: Result("succeeded", status=200)
        self.lose = lambda message: False
        self.refuse = lambda message: False
        self.visible = 0
        self._checks = targets
        self._next_trigger = self.clock.time
        self.deploy(**settings)

    def deploy(self, **settings):
        """Starts fresh processes with these settings, on the same table and queues."""
        self.context = Context(
            store=self.store,
            clock=self.clock,
            ids=self.ids,
            parallel=OneThread(),
            telemetry=self.telemetry,
            queues=self,
            settings=Settings(
                **{"shards": 1, "callback_url": "https://duly.example.com/v1/callbacks"} | settings
            ),
        )
        self.jobs, self.runs = Jobs(self.context, self), Runs(self.context)
        self.named, self.callbacks = NamedThings(self.context), Callbacks(self.context)
        self.ticker, self.sweeper = Ticker(self.context, self), Sweeper(self.context, self)
        self.executor, self.auditor = Executor(self.context, self, self), Auditor(self.context)

    @property
    def now(self):
        return self.clock.time

    def advance(self, seconds):
        """Lets time pass with everything running."""
        end = self.now + seconds
        while (at := min(self._next_trigger, self.next_arrival)) <= end:
            self.clock.time = max(self.now, at)
            try:
                if at == self._next_trigger:
                    self._next_trigger = self.now + 60
                    self.ticker.run()
                else:
                    self.handle_next(self.sweeper.sweep, self.executor)
            except Crash:
                continue
        self.clock.time = max(self.now, end)

    def outage(self, seconds):
        """Lets time pass with nothing running, and loses whatever was queued."""
        self._queue.clear()
        self.clock.time += seconds
        self._next_trigger = self.now

    def skip_to(self, time):
        """An outage whose minutes before the first timer are closed unread, as sweeping them takes long."""
        shard = self.context.table.get(Shard, Shard.key_of(0))
        earliest = min([int(time // 60), *(bucket_and_shard(key)[0] for key in self.timers())])
        self.context.table.replace(replace(shard, oldest_open_bucket=earliest - 1, slow_position=None))
        self.outage(time - self.now)

    def put(self, id="job", namespace="default", paused=None, **fields):
        """Schedule fields and job fields side by side: `put("a", every=5, overlap="skip")`."""
        when = {name: fields.pop(name) for name in Schedule.__dataclass_fields__ if name in fields}
        spec = JobSpec(**{"schedule": Schedule(**when), "target": TARGET, "jitter": 0} | fields)
        return self.jobs.put(JobRef(namespace, id), spec, by="tester", paused=paused)

    def job(self, id="job", namespace="default"):
        return self.context.table.get(Job, JobRef(namespace, id).key)

    def history(self, id="job", namespace="default"):
        """Oldest first."""
        return list(
            self.context.table.each(Run, Run.due_between(JobRef(namespace, id), None, None, descending=False))
        )

    def why(self, id="job", at=None, namespace="default"):
        return explain(self.context, JobRef(namespace, id), at)

    def delivered(self, id="job"):
        """The due time of each delivery, in seconds from the start."""
        return [arrival.delivery.due_at - START for arrival in self.arrivals if arrival.delivery.job_id == id]

    def timers(self):
        return [key for key in self.store.rows if key.partition.startswith("timer#")]

    # The ports that the world itself stands in for.

    def check(self, namespace, spec):
        if self._checks:
            self._checks.check(namespace, spec)

    def check_target(self, namespace, target):
        if self._checks:
            self._checks.check_target(namespace, target)

    def deliver(self, delivery):
        self.arrivals.append(Arrival(self.now, delivery))
        return self.answer(delivery)

    def publish(self, notice):
        self.notices.append(notice)

    def backlog(self, priority):
        return self.visible

    def send_ticks(self, messages, lane=None):
        refused = []
        for position, (message, delay) in enumerate(messages):
            assert 0 <= delay <= 900, "SQS refuses any other delay"
            parts = [type(message).from_body(line) for line in message.to_body().split("\n")]
            if any(map(self.refuse, parts)):
                refused.append(position)
                continue
            for part in parts:
                if isinstance(part, Dispatch):
                    self.sent.append(part)
                if not self.lose(part):
                    self.enqueue(part, delay)
        return refused

    send_dispatches = send_ticks
