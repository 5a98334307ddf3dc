"""A model of AWS around the real engine: partitions, pollers, cold starts and shares of a core."""

import math
import zlib
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property, partial
from types import SimpleNamespace
from typing import Any

from duly.core.model.delivery import Result
from duly.core.model.messages import Dispatch, Tick
from duly.engine.firing.executor import Executor
from duly.engine.firing.intake import Intake
from duly.engine.firing.sweeper import Sweeper
from duly.engine.firing.ticker import Ticker
from duly.engine.operations.jobs import Jobs
from duly.engine.store.context import Context
from duly.ports import Unavailable
from duly.targets.http.pool import Pool
from duly_cdk.sizing import NEW_TABLE_WRITE_UNITS
from tests.bench import units
from tests.simulation.mapping import Mapping
from tests.simulation.ports import (
    CountingTelemetry,
    Database,
    SimulatedNotices,
    SimulatedQueues,
    SimulatedStore,
)
from tests.simulation.process import Process
from tests.simulation.weather import Weather

# Documented by AWS.
PARTITION_UNITS = {"write": 1_000, "read": 3_000}
MB_PER_VCPU = 1_769
INVOCATION_SECONDS = 900

# As in the construct and the handlers. A test compares them.
MEMORY = {"api": 1769, "ticker": 512, "sweeper": 512, "executor": 768}
THREADS = 16

# Assumed. Seconds at the median; one call in a hundred takes 2.5 times as long.
LATENCY = {
    "get": 0.004,
    "get_many": 0.012,
    "query": 0.008,
    "write": 0.006,
    "try_each": 0.015,
    "transaction": 0.020,
    "sqs": 0.015,
    "invoke": 0.020,
}
LATENCY_SIGMA = 0.4
START_RUNTIME = 0.3
TRIGGER_EVERY = 60.2
"""EventBridge keeps to no part of a second. In five minutes this takes the ticks through all of one."""

# Seconds of one vCPU. Each is what `scripts/bench work` measures and about half as much again, for TLS and
# for a slower core.
CPU_PER_CALL = 0.0007
CPU_PER_ROW = 0.0001
"""Read or written."""
CPU_PER_DELIVERY = 0.0008
CPU_PER_HANDSHAKE = 0.0045
"""For a new TLS connection to the target."""
CPU_TO_TRUST = 0.035
"""To read the trusted certificates, before an executor's first handshake."""
CPU_PER_DISPATCH = 0.003
"""The rest of a run: its decisions, its thread and its log line."""
CPU_PER_CREATE = 0.003
CPU_TO_IMPORT = 0.6

HANGING = {"type": "http", "url": "https://dead.example.com/hook"}
"""A target that never answers."""


class Speeds(Weather):
    def latency(self, call):
        return LATENCY.get(call, LATENCY["sqs"]) * self.random.lognormvariate(0, LATENCY_SIGMA)

    def overrun(self):
        return self._draw_overrun()


class LimitedTable(Database):
    """Keys hash to as many partitions as the table's throughput implies. None splits or saves up units."""

    def __init__(self, scheduler, weather, write_units):
        super().__init__(scheduler, weather)
        self.partitions = math.ceil(write_units / PARTITION_UNITS["write"])
        self.throttled = 0
        self.used = {"write": Counter(), "read": Counter()}
        """Units in each second."""
        self._spent = Counter()

    def admit(self, call, subject):
        if call == "try_each":
            return  # Each of its writes is admitted alone.
        if call == "commit":
            kind, wanted = "write", list(units.commit_units(self.memory.rows, subject))
        else:
            kind, wanted = (
                "read",
                [(each.partition, 1) for each in (subject if call == "get_many" else [subject])],
            )
        if any(self._spent[self._account(kind, key)] + n > PARTITION_UNITS[kind] for key, n in wanted):
            self.throttled += 1
            raise Unavailable("throttled")
        if kind == "write":  # A read is billed once its size is known.
            for key, count in wanted:
                self.spend(kind, key, count)

    def spend(self, kind, key, count):
        self._spent[self._account(kind, key)] += count
        self.used[kind][int(self._scheduler.now)] += count

    def _account(self, kind, key):
        partition = zlib.crc32(key.encode()) % self.partitions
        return kind, key.startswith("index#"), partition, int(self._scheduler.now)


class Instance(Process):
    """One execution environment. Its threads share a slice of one core."""

    def __init__(self, scheduler, weather, memory):
        super().__init__(scheduler, weather)
        self._share, self._busy_until = min(memory / MB_PER_VCPU, 1), 0.0
        self._trusts, self.connections = False, Pool(self, lambda _: True, self.signal)
        self.slept = 0.0

    def sleep(self, seconds):
        self.slept += seconds
        super().sleep(seconds)

    def connect(self):
        """A round trip for TCP and one for TLS."""
        cpu, self._trusts = CPU_PER_HANDSHAKE + (0 if self._trusts else CPU_TO_TRUST), True
        self.compute(cpu, 2 * self.weather.latency("deliver"))
        return SimpleNamespace(close=lambda: None)

    def spend(self, seconds):
        """The thread waits for this at its next call."""
        self._busy_until = max(self._busy_until, self.scheduler.now) + seconds / self._share

    def compute(self, seconds, then_wait=0.0):
        self.spend(seconds)
        self.scheduler.sleep_until(self._busy_until + then_wait)

    def send(self, call):
        self.compute(CPU_PER_CALL, self.weather.latency(call))

    def map(self, work, items):
        results, waiting = [None] * len(items), iter(enumerate(items))

        def thread(_):
            for position, item in waiting:
                results[position] = work(item)

        super().map(thread, range(min(len(items), THREADS)))
        return results


class Store(SimulatedStore):
    def get(self, key):
        row = super().get(key)
        self._database.spend("read", key.partition, units.read_units(units.row_bytes(row)))
        return row

    def get_many(self, keys):
        rows = super().get_many(keys)
        found = {row.key: row for row in rows}
        for key in keys:
            self._database.spend("read", key.partition, units.read_units(units.row_bytes(found.get(key))))
        self._process.compute(CPU_PER_ROW * len(keys))
        return rows

    def commit(self, writes):
        self._process.spend(CPU_PER_ROW * len(writes))
        super().commit(writes)

    def try_each(self, writes):
        self._process.spend(CPU_PER_ROW * len(writes))
        return super().try_each(writes)

    def query(self, range, limit, after=None):
        page = super().query(range, limit, after)
        self._database.spend("read", range.partition, units.read_units(sum(map(units.row_bytes, page.items))))
        self._process.compute(CPU_PER_ROW * len(page.items))
        return page

    def _ask(self, call, subject):
        asked = self._begin()
        self._process.send(call if call != "commit" else "transaction" if len(subject) > 1 else "write")
        self._database.admit(call, subject)
        return asked


class Queues(SimulatedQueues):
    def receive(self, lane, wait):
        self._broker.requests += 1
        return super().receive(lane, wait)

    def delete(self, lane, messages):
        self._broker.requests += math.ceil(len(messages) / 10)
        super().delete(lane, messages)

    def send_dispatches(self, dispatches, lane=None):
        self._broker.requests += math.ceil(len(dispatches) / 10)
        return super().send_dispatches(dispatches, lane)

    def _send(self, call, messages, lost, doubled, lane=None):
        send = partial(super()._send, call, lost=lost, doubled=doubled, lane=lane)
        self._process.map(send, [messages[start : start + 10] for start in range(0, len(messages), 10)])
        return []


class Target:
    def __init__(self, process, arrivals, seconds):
        self._process, self._arrivals, self._seconds = process, arrivals, seconds

    def check(self, namespace, spec):
        pass

    def deliver(self, delivery):
        process, hangs = self._process, delivery.target == HANGING

        def request(_):
            process.compute(CPU_PER_DELIVERY, process.weather.latency("deliver"))
            self._arrivals.append((delivery.job_id, delivery.due_at, process.scheduler.now))
            process.sleep(delivery.timeout if hangs else self._seconds)
            return SimpleNamespace(reusable=not hangs)

        process.connections.ask((delivery.namespace, hangs), process.connect, request)
        return Result("timeout") if hangs else Result("succeeded", status=200)


@dataclass(frozen=True)
class Warm:
    process: Instance
    context: Context
    queues: Any

    @cached_property
    def sweeper(self):
        return Sweeper(self.context, self.queues, aims=True)


class Deployment:
    """A stack of the given `Sizing`, with every function cold. `account` is its Lambda concurrency."""

    def __init__(
        self, scheduler, random, sizing, settings, *, target_seconds, batch_size=10, account=math.inf
    ):
        self.scheduler, self.weather = scheduler, Speeds(random)
        self.table = LimitedTable(scheduler, self.weather, sizing.warm_write_units or NEW_TABLE_WRITE_UNITS)
        self.arrivals, self.dispatches, self.refused_creates = [], 0, 0
        self.instances = Counter()
        """Of each function, which is the most that ran at once."""
        self.seconds, self.invocations = Counter(), Counter()
        """For which each function is billed."""
        self.requests = 0
        """That Duly's own code has made of the dispatch queues."""
        self.memory = MEMORY | {"sweeper": sizing.sweeper_memory, "executor": sizing.executor_memory}
        self._settings, self._target_seconds = settings, target_seconds
        self._idle, self._free = defaultdict(list), account
        self._ticks = Mapping(scheduler, partial(self._invoke, "sweeper", self._sweep), 1)
        self.lanes = {
            lane: Mapping(
                scheduler,
                partial(self._invoke, "executor", partial(self._execute, lane)),
                batch_size,
                size.concurrency,
                size.pollers,
            )
            for lane, size in sizing.lanes.items()
        }
        scheduler.spawn(self._trigger)

    def slept(self, function):
        return sum(warm.process.slept for warm in self._idle[function])

    def create(self, ref, spec):
        def put(warm, _):
            warm.process.spend(CPU_PER_CREATE)
            saved.append(Jobs(warm.context, Target(warm.process, [], 0)).put(ref, spec, by="bench"))

        saved = []
        self._invoke("api", put, None)
        if not saved:
            self.refused_creates += 1
            self.scheduler.spawn(partial(self.create, ref, spec), 1)  # As the client does after a 429.

    def post(self, message, delay, lane):
        self.dispatches += 1 + len(message.others) if isinstance(message, Dispatch) else 0
        mapping = self._ticks if isinstance(message, Tick) else self.lanes[lane or message.priority]
        self.scheduler.spawn(partial(mapping.offer, message.to_body()), delay)

    def _trigger(self):
        while True:
            self.scheduler.spawn(partial(self._invoke, "ticker", self._tick, None))
            self.scheduler.sleep(TRIGGER_EVERY)

    def _invoke(self, function, handle, batch):
        self.scheduler.sleep(self.weather.latency("invoke"))
        if not self._free:
            return [message.id for message in batch or ()]  # Throttled, and not seen again for minutes.
        self._free -= 1
        warm = self._idle[function].pop() if self._idle[function] else self._cold_start(function)
        began = self.scheduler.now
        self.invocations[function] += 1
        try:
            _succeeds(None, partial(handle, warm, batch))
        finally:  # Also when the simulation ends first.
            self.seconds[function] += self.scheduler.now - began
        assert self.scheduler.now - began < INVOCATION_SECONDS, "Lambda would have ended this invocation"
        self._idle[function].append(warm)
        self._free += 1
        return []

    def _cold_start(self, function):
        self.instances[function] += 1
        process = Instance(self.scheduler, self.weather, self.memory[function])
        process.compute(CPU_TO_IMPORT, START_RUNTIME)
        context = Context(
            store=Store(self.table, process),
            clock=process,
            ids=process,
            parallel=process,
            telemetry=CountingTelemetry(),
            settings=self._settings,
            queues=Queues(self, process),
        )
        return Warm(process, context.for_api() if function == "api" else context, context.queues)

    def _tick(self, warm, _):
        Ticker(warm.context, warm.queues).run()

    def _sweep(self, warm, batch):
        warm.sweeper.sweep(Tick.from_body(batch[0].body))

    def _execute(self, lane, warm, batch):
        target = Target(warm.process, self.arrivals, self._target_seconds)
        executor = Executor(warm.context, target, SimulatedNotices([], warm.process))
        ends = self.scheduler.now + INVOCATION_SECONDS

        def guard(id, work):
            warm.process.compute(CPU_PER_DISPATCH)
            return _succeeds(id, work)

        Intake(warm.context, warm.queues, executor, lane, lambda: ends - self.scheduler.now).run(batch, guard)


def _succeeds(_, work):
    try:
        work()
    except Unavailable:
        return False  # The message stays invisible for minutes, so its timer's claim expires first.
    return True
