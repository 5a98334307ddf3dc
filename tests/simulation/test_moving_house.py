"""Restores into the same deployment, and moves there and back."""

from collections import Counter
from contextlib import suppress

import pytest

from duly.core.decisions import restoring
from duly.core.errors import WrongState
from tests.simulation.moving_house import simulate


def test_no_restore_repeats_or_loses_an_occurrence():
    figures = Counter()
    for seed in range(8):
        outcome = simulate(seed)
        assert outcome.violations == [], f"seed {seed}"
        figures.update(outcome.figures)
    assert min(figures["request move_back"], figures["request restore"]) >= 4
    assert figures["deliveries"] > 300


@pytest.mark.parametrize(
    ("guard", "without", "check"),
    [
        ("is_behind", lambda *_: False, "restores_repeat_nothing"),
        ("_is_superseded", lambda *_: True, "restores_repeat_nothing"),
        ("_is_superseded", lambda *_: False, "restores_lose_nothing"),
    ],
)
def test_the_judge_notices_a_restore_that_lacks_a_guard(monkeypatch, guard, without, check):
    monkeypatch.setattr(restoring, guard, without)

    def breaks_it(seed):
        # Without its guard a restore can also be refused outright, which the judge never gets to see.
        with suppress(WrongState):
            return any(each.check == check for each in simulate(seed, {"target_error": 0.5}).violations)

    assert any(map(breaks_it, range(20)))
