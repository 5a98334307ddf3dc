from signal import SIGHUP, SIGINT, SIGTERM

import pytest

from duly.cli.commands import work
from duly.testing.ports import VirtualClock
from duly.worker.attempt import Host


@pytest.mark.parametrize(
    ("signals", "kills"),
    [
        ([(SIGTERM, 0)], False),
        ([(SIGTERM, 0), (SIGTERM, 0.01)], False),
        ([(SIGHUP, 0), (SIGHUP, 5)], False),
        ([(SIGINT, 0), (SIGINT, 0.3)], True),
        ([(SIGTERM, 0), (SIGINT, 0)], True),
        ([(SIGINT, 0), (SIGINT, 0.15), (SIGINT, 0.3)], True),
    ],
)
def test_only_a_second_signal_that_someone_meant_kills_the_commands(monkeypatch, signals, kills):
    listeners, clock = [], VirtualClock(0)
    monkeypatch.setattr(work, "on_signals", lambda numbers, act: listeners.append(act))
    host = Host(clock, print)
    work._drain_on_signals(host)
    for number, at in signals:
        clock.time = at
        listeners[0](number)
    assert host.draining.is_set()
    assert host.aborting.is_set() == kills
