import itertools

import pytest

from duly.core.decisions.room import ROOM, drain_time, planned_end
from duly.core.model.spec import JobSpec, Payload
from duly.core.schedule.definition import Schedule
from duly.engine.firing.room import Room
from tests.support.world import VirtualClock

IDS = map(str, itertools.count())


def spec(host, payload=None):
    return JobSpec(
        schedule=Schedule(delay=0), target={"type": "http", "url": f"https://{host}/x"}, payload=payload
    )


def fill(room, namespace, host, payload=None):
    """The lease ids of as many attempts as the room will take."""
    return list(itertools.takewhile(lambda id: room.take(id, namespace, spec(host, payload)), IDS))


@pytest.fixture
def room():
    return Room(VirtualClock(0))


def test_alone_a_namespace_may_use_nearly_all_of_the_room(room):
    assert [len(fill(room, "a", host)) for host in ("one", "two", "three")] == [328, 25, 5]


def test_a_dead_host_leaves_room_for_other_hosts_and_other_namespaces(room):
    fill(room, "a", "dead")
    assert len(fill(room, "a", "DEAD")) == 0
    assert len(fill(room, "a", "dead:8443")) == 25
    assert [len(fill(room, name, "dead")) for name in "bcde"] == [27, 9, 4, 2]


def test_two_busy_namespaces_even_out_as_attempts_end(room):
    first, second = fill(room, "a", "x"), fill(room, "b", "y")
    for _ in range(ROOM):
        room.give_back(first.pop())
        second += fill(room, "b", "y")
        first += fill(room, "a", "x")
    assert abs(len(first) - len(second)) < 20


def test_the_largest_payloads_in_flight_stay_under_twenty_five_megabytes(room):
    largest = Payload("x" * 240 * 1024)
    assert sum(len(fill(room, f"team-{n}", "x", largest)) for n in range(100)) == 100


@pytest.mark.parametrize("choice", range(3))
def test_an_executor_never_drains_while_the_oldest_one_does(choice):
    drain = drain_time("normal")
    for oldest_end in range(0, 901, 7):
        end = planned_end("normal", 900, oldest_end, choice, now=20)
        assert 20 + drain < end <= 900
        assert abs(end - oldest_end) >= drain - 1
