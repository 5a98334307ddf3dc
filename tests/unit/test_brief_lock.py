"""No thread of a burst queues behind another's system call."""

import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from types import SimpleNamespace

import pytest

from duly import brief_lock
from duly.adapters.telemetry import PowertoolsTelemetry
from duly.brief_lock import BriefLock
from duly.core.metrics import Metric
from duly.targets.http import pool
from tests.unit.targets.kit import PATIENCE, Clock


class Stall:
    """A call that, the first time, does not return until the test is over."""

    def __init__(self):
        self._begun, self._over = threading.Event(), threading.Event()

    def __call__(self, *_):
        if not self._begun.is_set():
            self._begun.set()
            self._over.wait()
        return True

    @contextmanager
    def met_by(self, work, then=lambda: None):
        with ThreadPoolExecutor(2) as threads:
            try:
                threads.submit(work)
                begun = self._begun.wait(PATIENCE)
                then()
                assert begun
                yield threads
            finally:
                self._over.set()


def test_one_thread_at_a_time_holds_it_and_an_error_frees_it():
    lock, inside, seen = BriefLock(), [], []

    def hold(_):
        with suppress(ValueError), lock:
            inside.append(None)
            time.sleep(0.001)
            seen.append(len(inside))
            inside.pop()
            raise ValueError

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(hold, range(40)))
    assert seen == [1] * 40


def test_a_thread_that_is_not_running_is_never_handed_it(monkeypatch):
    lock, stall = BriefLock(), Stall()
    monkeypatch.setattr(brief_lock, "time", SimpleNamespace(sleep=stall))

    def hold():
        with lock:
            return "held"

    with ExitStack() as held:
        held.enter_context(lock)
        with stall.met_by(hold, then=held.close) as threads:
            assert threads.submit(hold).result(PATIENCE) == "held"


@pytest.mark.parametrize("slow", ["check", "close when unsound", "close when surplus", "close when stale"])
def test_a_request_does_not_wait_while_another_is_busy_with_a_socket(slow, monkeypatch):
    stall = Stall()
    connections = pool.Pool(Clock(), stall if slow == "check" else lambda _: slow != "close when unsound")

    def ask(origin):
        made = SimpleNamespace(close=stall)
        return connections.ask(origin, lambda: made, lambda _: SimpleNamespace(reusable=True))

    ask("a")
    if slow == "close when surplus":
        monkeypatch.setattr(pool, "MOST_IDLE", 0)
    if slow == "close when stale":
        monkeypatch.setattr(pool, "IDLE_SECONDS", 0)
    with stall.met_by(lambda: ask("a")) as threads:
        assert threads.submit(ask, "b").result(PATIENCE).reusable


def test_a_measure_does_not_wait_while_others_are_written(monkeypatch):
    stall, telemetry = Stall(), PowertoolsTelemetry("test")
    monkeypatch.setattr(sys, "stdout", SimpleNamespace(write=stall, flush=lambda: None))
    telemetry.measure(Metric.SCHEDULE_LAG, 1)
    with stall.met_by(telemetry.flush) as threads:
        threads.submit(telemetry.measure, Metric.SCHEDULE_LAG, 2).result(PATIENCE)

    written = []
    monkeypatch.setattr(sys.stdout, "write", written.append)
    telemetry.flush()
    assert len(written) == 1
    assert "[2.0]" in written[0]
