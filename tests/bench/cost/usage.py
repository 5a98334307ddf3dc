"""Counts what the engine uses, function by function, while it runs on a virtual clock."""

import io
import math
from collections import Counter
from contextlib import contextmanager, redirect_stdout
from functools import cache, partial

from duly.adapters.sqs import BATCH_SIZE
from duly.adapters.telemetry import PowertoolsTelemetry
from duly.core.model.messages import Dispatch
from duly.core.schedule.times import DAY
from duly.testing.store import MemoryStore, try_alone
from tests.bench import model, units
from tests.bench.counts import JOB, SETTLED
from tests.support.world import World

RUNS_PER_SECOND = 4
"""About ten million a month."""
_COUNTED = 60
_AUDITED = 200


class _Output(io.TextIOBase):
    """Standard output, which is where the functions' logs and metrics go."""

    bytes = 0

    def write(self, text):
        self.bytes += len(text.encode())


_output = _Output()


class _BilledStore(MemoryStore):
    def __init__(self, world):
        super().__init__()
        self._world = world

    def get(self, key):
        row = super().get(key)
        self._read("get", [row])
        return row

    def query(self, range, limit, after=None):
        page = super().query(range, limit, after)
        self._read("query", page.items)
        return page

    def get_many(self, keys):
        self._world.call("get_many", len(keys))
        self._world.used["read units"] += sum(
            units.read_units(units.row_bytes(self.rows.get(k))) for k in keys
        )
        return super().get_many(keys)

    def scan(self, limit, after=None):
        page = super().scan(limit, after)
        self._read("query", page.items)
        return page

    def commit(self, writes):
        self._world.call("transaction" if len(writes) > 1 else "write")
        self._commit(writes)

    def try_each(self, writes):
        self._world.call("try_each", len(writes))
        return [try_alone(self._commit, write) for write in writes]

    def _commit(self, writes):
        self._world.used["write units"] += sum(count for _, count in units.commit_units(self.rows, writes))
        super().commit(writes)

    def _read(self, call, rows):
        self._world.call(call, len(rows))
        self._world.used["read units"] += units.read_units(sum(map(units.row_bytes, rows)))


class _BilledTelemetry(PowertoolsTelemetry):
    def __init__(self, world):
        super().__init__("Duly/Scheduler")
        self._world = world

    def measure(self, metric, value, namespace=None):
        self._world.used[metric, "values"] += 1
        super().measure(metric, value)


class BilledWorld(World):
    """`used` has totals by name, and each function's invocations, CPU and waiting by (function, name)."""

    def __init__(self, shards):
        super().__init__()
        self.used, self._function = Counter(), None
        with redirect_stdout(_output):
            self.store, self.telemetry = _BilledStore(self), _BilledTelemetry(self)
        self.deploy(shards=shards)
        self.ticker.run = partial(self._invoke, "ticker", self.ticker.run)
        self.sweeper.sweep = partial(self._invoke, "sweeper", self.sweeper.sweep)
        self.executor.execute = partial(self._invoke, "executor", self.executor.execute)
        self.advance(_COUNTED)
        self.outage(SETTLED)
        self.advance(2 * _COUNTED)

    def put(self, id, **fields):
        return self._invoke("api", super().put, id, **JOB, **fields)

    def audit(self):
        """What one whole round uses."""
        with self.counting() as used:
            self._invoke("auditor", self.auditor.audit, math.inf)
        return used

    def call(self, name, rows=0):
        self.used[self._function, "cpu"] += model.CPU_PER_CALL + model.CPU_PER_ROW * rows
        self.used[self._function, "waiting"] += model.LATENCY[name]

    def send_ticks(self, messages, lane=None):
        for _ in range(math.ceil(len(messages) / BATCH_SIZE)):
            self.call("sqs")
            self.used["dispatch sends" if isinstance(messages[0][0], Dispatch) else "tick sends"] += 1
        return super().send_ticks(messages)

    send_dispatches = send_ticks

    @contextmanager
    def counting(self):
        """Yields what was used inside the block, once that has ended."""
        before, stored, used = self.used.copy(), self._stored(), Counter()
        yield used
        used.update(self.used - before)
        used.update(self._stored() - stored)

    def _stored(self):
        rows = self.store.rows.values()
        return Counter({"rows": len(rows), "row bytes": sum(map(units.row_bytes, rows))})

    def _invoke(self, function, handler, *arguments, **options):
        self._function, written = function, _output.bytes
        with redirect_stdout(_output):
            handler(*arguments, **options)
            self.telemetry.flush()
        self.used.update({(function, "invocations"): 1, "log bytes": _output.bytes - written})


@cache
def idle(shards):
    """For each second."""
    world = BilledWorld(shards)
    with world.counting() as used:
        world.advance(_COUNTED)
    return scaled(used, 1 / _COUNTED)


def per_run(shards, *, one_off):
    """Beyond the idle cost: for an occurrence, or for a one-off job with its creation."""
    world = BilledWorld(shards)

    def minute(create):
        for _ in range(_COUNTED):
            for n in range(RUNS_PER_SECOND * create):
                world.put(f"job-{world.now:.0f}-{n}", **{"delay" if one_off else "every": 2 * _COUNTED})
            world.advance(1)

    for _ in range(2):
        minute(create=True)
    minute(create=one_off)
    world.arrivals.clear()
    with world.counting() as used:
        minute(create=one_off)
    assert len(world.arrivals) == RUNS_PER_SECOND * _COUNTED
    return scaled(used - scaled(idle(shards), _COUNTED), 1 / len(world.arrivals))


@cache
def empty_audit():
    return BilledWorld(shards=1).audit()


@cache
def audited_row(*, finished):
    """What a round of the auditor uses for each row: of finished runs, or of jobs that wait with a timer."""
    world = BilledWorld(shards=1)
    with world.counting() as stored:
        if finished:
            world.put("job", every=_COUNTED // 6)
            world.advance(_AUDITED * _COUNTED // 6)
        else:
            for n in range(_AUDITED):
                world.put(f"job-1811836800-{n}", delay=DAY)
    return scaled(world.audit() - empty_audit(), 1 / stored["rows"])


def future_job():
    world = BilledWorld(shards=1)
    world.put("first", delay=DAY)  # It also stores the namespace.
    with world.counting() as used:
        world.put("job-1811836800-0", delay=DAY)
    return used


def scaled(counts, factor):
    return Counter({name: count * factor for name, count in counts.items()})
