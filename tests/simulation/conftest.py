"""Taking a guard out of the engine, and finding a seed that misses it."""

import json
import os
import time
from contextlib import suppress
from pathlib import Path

import pytest

from tests.simulation.simulate import simulate

MOST_SEEDS = 300
FIRST_TRIES = Path(__file__).with_name("first_tries.json")
"""A quick seed for each search, which only saves time. RECORD_SEEDS=1 renews it."""
SEEDS_COMPARED = 24


def quickest_first(breaks):
    seconds = {}
    for seed in range(SEEDS_COMPARED):
        began = time.process_time()
        # Without its guard the engine may also crash, and such a seed is of no use.
        with suppress(Exception):
            if breaks(seed):
                seconds[seed] = time.process_time() - began
    return sorted(seconds, key=seconds.get)


@pytest.fixture
def fails(monkeypatch, request):
    """Finds a seed that `check` fails under these faults, and that is clean with the guard back in."""
    name = request.node.name.partition("@")[0]

    def search(check, noisy=False, **faults):
        def breaks(seed):
            return any(each.check == check for each in simulate(seed, faults, noisy=noisy).violations)

        known, recording = json.loads(FIRST_TRIES.read_text()), os.environ.get("RECORD_SEEDS")
        first_tries = [*(quickest_first(breaks) if recording else ()), known.get(name, 0)]
        seeds = dict.fromkeys([*first_tries, *range(MOST_SEEDS)])
        if (seed := next(filter(breaks, seeds), None)) is None:
            return False
        monkeypatch.undo()
        assert simulate(seed, faults, noisy=noisy).violations == []
        if recording:
            FIRST_TRIES.write_text(json.dumps(known | {name: seed}, indent=0, sort_keys=True) + "\n")
        return True

    return search


@pytest.fixture
def wrap(monkeypatch):
    """As a decorator, puts a function in a guard's place. Its first argument is the original."""

    def decorator(owner, name):
        real = getattr(owner, name)
        return lambda unguarded: monkeypatch.setattr(owner, name, lambda *a, **k: unguarded(real, *a, **k))

    return decorator
