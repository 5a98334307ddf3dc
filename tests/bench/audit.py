"""The auditor's round of a large table, in the capacity model: `python -m tests.bench.audit`.

The real auditor reads a sample, on the model's clock. The rest is arithmetic.
"""

import json
import math
import random
import time
from contextlib import closing
from dataclasses import dataclass

from botocore.parsers import create_parser
from botocore.session import get_session

from duly.adapters.items import to_item, to_row
from duly.engine.audit import auditor
from duly.engine.store.context import Context, Settings
from duly.ports import Page
from duly_cdk.sizing import NEW_TABLE_WRITE_UNITS
from tests.bench import model, units
from tests.simulation.ports import CountingTelemetry
from tests.simulation.scheduler import Scheduler
from tests.support.world import START, World

MEMORY = 512
TIMEOUT = 240
AUDIT_EVERY = 300
SCAN_BYTES_A_SECOND = 10_000_000
"""Assumed, on top of a query's latency."""


class ScannedTable(model.LimitedTable):
    def admit(self, call, subject):
        # One scan at a time, at under a partition's read limit, which `sample` checks.
        if call != "scan":
            super().admit(call, subject)


class ScannedStore(model.Store):
    def __init__(self, database, process, cpu_per_row):
        super().__init__(database, process)
        self._cpu_per_row = cpu_per_row

    def scan(self, limit, after=None):
        page = super().scan(limit, after)
        size = sum(map(units.row_bytes, page.items))
        assert size <= 2**20, "DynamoDB would have cut this page short"
        self._database.spend("read", "scan", units.read_units(size))
        waiting = model.LATENCY["query"] + size / SCAN_BYTES_A_SECOND
        self._process.compute(self._cpu_per_row * len(page.items), waiting)
        return page


@dataclass(frozen=True)
class PerRow:
    seconds: float
    read_units: float

    def rows_per_audit(self, timeout=TIMEOUT):
        return min(auditor.ROWS_PER_AUDIT, timeout / 2 / self.seconds)

    def minutes_for(self, rows, timeout=TIMEOUT):
        return math.ceil(rows / self.rows_per_audit(timeout)) * AUDIT_EVERY / 60


def waiting_jobs(rows):
    """The dearest kind of table: every other row is a job whose timer has to be read."""
    world = World()
    while len(world.store.rows) < rows:
        world.put(f"job-{len(world.store.rows)}", at=START + 86_400)
        for key in [key for key in list(world.store.rows)[-3:] if key.sort.startswith("change#")]:
            del world.store.rows[key]
    return world


def history(rows):
    """The usual kind: nearly every row is a finished run."""
    world = World()
    for n in range(50):
        world.put(f"job-{n}", every=5)
    world.advance(5 * rows / 50)
    return world


def cpu_per_row(world):
    """Seconds of this machine's CPU to parse a row of a scan's reply, and for the auditor to check it."""
    rows = list(world.store.rows.values())
    reply = {"status_code": 200, "headers": {}, "body": json.dumps({"Items": [*map(to_item, rows)]}).encode()}
    shape = get_session().get_service_model("dynamodb").operation_model("Scan").output_shape
    began = time.process_time()
    page = Page([to_row(item) for item in create_parser("json").parse(reply, shape)["Items"]], None)
    world.store.scan = lambda limit, after: page
    world.auditor.audit(math.inf)
    del world.store.scan
    return (time.process_time() - began) / len(rows)


def sample(world, cpu):
    with closing(Scheduler(world.now)) as scheduler:
        weather = model.Speeds(random.Random(0))
        table = ScannedTable(scheduler, weather, NEW_TABLE_WRITE_UNITS)
        table.memory, process = world.store, model.Instance(scheduler, weather, MEMORY)
        context = Context(
            store=ScannedStore(table, process, cpu),
            clock=process,
            ids=process,
            parallel=process,
            telemetry=CountingTelemetry(),
            settings=Settings(shards=1),
        )
        ended = []

        def audit():
            auditor.Auditor(context).audit(TIMEOUT / 2)
            ended.append(scheduler.now)

        scheduler.spawn(audit)
        scheduler.run(world.now + TIMEOUT)
    assert not context.telemetry.warnings
    assert max(table.used["read"].values()) < model.PARTITION_UNITS["read"]
    rows = len(world.store.rows)
    return PerRow((ended[0] - world.now) / rows, table.used["read"].total() / rows)


def main():
    for build in (waiting_jobs, history):
        world = build(4_000)
        measured = cpu_per_row(world)
        each = sample(world, max(measured, model.CPU_PER_ROW))
        print(
            f"{build.__name__}: {measured * 1e6:.0f} µs of CPU a row. "
            f"{auditor.ROWS_PER_AUDIT:,} rows take {auditor.ROWS_PER_AUDIT * each.seconds:.0f} s. "
            f"A million take {each.minutes_for(1e6):.0f} minutes and {each.read_units * 1e6:,.0f} read units "
            f"({each.minutes_for(1e6, 60):.0f} minutes with a timeout of 60 s)."
        )


if __name__ == "__main__":
    main()
