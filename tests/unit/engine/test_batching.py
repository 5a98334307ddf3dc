from contextlib import closing
from functools import partial
from random import Random

import pytest

from duly.core.storage.rows import ABSENT, Key, Put, Row
from duly.engine.store.table import Table
from duly.ports import Conflict
from tests.simulation.ports import CountingTelemetry, Database, SimulatedStore
from tests.simulation.process import Process
from tests.simulation.scheduler import Scheduler
from tests.simulation.weather import Weather


def at_once(work, count, faults=None):
    """What each of that many threads got, and the calls that reached the table."""
    with closing(Scheduler(0)) as threads:
        weather, calls, got = Weather(Random(1), faults), [], {}
        process = Process(threads, weather)
        latency, weather.latency = weather.latency, lambda call: calls.append(call) or latency(call)
        table = Table(
            SimulatedStore(Database(threads, weather), process),
            process,
            process,
            process,
            CountingTelemetry(),
        )

        def thread(number):
            try:
                got[number] = work(table, number)
            except Conflict:
                got[number] = "conflict"

        for number in range(count):
            threads.spawn(partial(thread, number))
        threads.run(60)
    return got, calls


def write_and_read(table, number, keys=100):
    row = Row(Key("p", str(number % keys)), f"revision-{number}", "{}")
    table.commit([Put(row, ABSENT)])
    return table.row(row.key) == row


def test_a_lone_call_is_made_as_it_is():
    assert at_once(write_and_read, 1) == ({0: True}, ["commit", "get"])


def test_threads_share_calls_and_each_reads_its_own_write():
    got, calls = at_once(write_and_read, 100)
    assert (list(got.values()), len(calls) <= 12) == ([True] * 100, True)


@pytest.mark.parametrize("faults", [None, {"lost_reply": 0.3, "throttle": 0.1}])
def test_each_write_in_a_batch_keeps_its_own_guard(faults):
    got, _ = at_once(partial(write_and_read, keys=20), 60, faults)
    assert sorted(number % 20 for number, outcome in got.items() if outcome is True) == list(range(20))
    assert list(got.values()).count("conflict") == 40
