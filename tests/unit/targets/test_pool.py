"""The pool of connections to targets, on a virtual clock."""

import random
from contextlib import closing, suppress
from functools import partial
from types import SimpleNamespace

import pytest

from duly.targets.http.pool import IDLE_SECONDS, MOST_IDLE, PLENTY, SLOW, Pool
from tests.simulation.process import Process
from tests.simulation.scheduler import Scheduler
from tests.simulation.weather import Weather
from tests.unit.targets.kit import Clock


def burst(origins, *, reply=0.01, handshake=0.05, check=0, waves=1, fails=None, reusable=True):
    """One request for each of `origins`, all at once. Returns when each got a connection, and which."""
    opened, closed, got = [], [], {}
    with closing(Scheduler(0)) as scheduler:
        process = Process(scheduler, Weather(random.Random(0)))

        def is_sound(_):
            if check:
                assert not pool._lock._lock.locked(), "the others would spin for ever"
                scheduler.sleep(check)
            return True

        pool = Pool(process, is_sound, process.signal)

        def ask(number):
            def connect():
                got[number] = scheduler.now
                scheduler.sleep(handshake)
                if fails == "connect":
                    raise OSError
                opened.append(SimpleNamespace(busy=False, close=partial(closed.append, number)))
                return opened[-1]

            def request(connection):
                assert not connection.busy
                got.setdefault(number, scheduler.now)
                connection.busy = True
                scheduler.sleep(reply)
                connection.busy = False
                if fails == "request":
                    raise OSError
                return SimpleNamespace(reusable=reusable)

            with suppress(OSError):
                pool.ask(origins[number], connect, request)

        def ask_in_each_wave(number):
            for wave in range(waves):
                if wave:
                    scheduler.sleep(began + wave - scheduler.now)
                ask(number)

        began = scheduler.now
        for number in range(len(origins)):
            scheduler.spawn(partial(ask_in_each_wave, number))
        scheduler.run(1000)
    return SimpleNamespace(
        waits=[got[n] for n in range(len(origins))], opened=len(opened), closed=len(closed)
    )


def test_a_burst_to_a_quick_target_shares_a_few_connections():
    outcome = burst(["a"] * 500)
    assert outcome.opened == PLENTY
    assert max(outcome.waits) < 0.25


def test_a_request_counts_as_under_way_while_its_kept_connection_is_checked():
    assert burst(["a"] * 200, check=0.005, waves=2).opened == PLENTY


@pytest.mark.parametrize("slowness", [{"reply": 900}, {"handshake": 900}, {"reply": 1}])
def test_a_slow_or_silent_target_gets_80_requests_a_second_and_all_the_rest_after_one(slowness):
    waits = sorted(burst(["a"] * 400, **slowness).waits)
    assert all(wait <= min(position / 80 + SLOW / 2, 1.05) for position, wait in enumerate(waits))


def test_a_few_requests_or_those_to_another_origin_never_wait():
    waits = burst(["busy"] * 400 + ["other"] * PLENTY, reply=900).waits
    assert set(waits[:PLENTY] + waits[400:]) == {0}


@pytest.mark.parametrize("ending", [{"fails": "connect"}, {"fails": "request"}, {"reusable": False}])
def test_a_request_that_leaves_no_connection_closes_its_own_and_makes_way_at_once(ending):
    outcome = burst(["a"] * 3 * PLENTY, **ending)
    assert outcome.closed == outcome.opened
    assert max(outcome.waits) < 0.13


def test_connections_that_the_server_has_closed_do_not_each_let_a_new_one_be_opened():
    opened = []
    with closing(Scheduler(0)) as scheduler:
        process = Process(scheduler, Weather(random.Random(0)))
        pool = Pool(process, lambda connection: connection.is_open, process.signal)

        def connect():
            opened.append(SimpleNamespace(is_open=True, close=lambda: None))
            return opened[-1]

        def request(_):
            scheduler.sleep(0.01)
            return SimpleNamespace(reusable=True)

        for _ in range(MOST_IDLE):
            pool._keep("a", SimpleNamespace(is_open=False, close=lambda: None))
        for _ in range(300):
            scheduler.spawn(partial(pool.ask, "a", connect, request))
        scheduler.run(100)
    assert len(opened) == PLENTY


def closed_by(origins, pool, before_the_last=lambda: None):
    """Asks each origin in turn, and returns the positions of the requests whose connection was closed."""
    closed = []
    for position, origin in enumerate(origins):
        if position == len(origins) - 1:
            before_the_last()
        made = partial(SimpleNamespace, close=partial(closed.append, position))
        pool.ask(origin, made, lambda _: SimpleNamespace(reusable=True))
    return closed


@pytest.mark.parametrize(("step", "closed"), [(IDLE_SECONDS / 2, []), (IDLE_SECONDS * 2, [0]), (-1, [0])])
def test_any_origins_connection_is_closed_once_it_is_old_or_the_clock_is_set_back(step, closed):
    clock = Clock()
    pool = Pool(clock, lambda _: True)
    assert closed_by("ab", pool, lambda: setattr(clock, "time", clock.time + step)) == closed


def test_a_connection_that_grows_old_while_it_is_checked_is_not_used():
    clock = Clock()

    def is_sound(_):
        clock.time += IDLE_SECONDS * 2
        return True

    assert closed_by("aa", Pool(clock, is_sound)) == [0]
