"""Restores into the same deployment, and moves there and back."""

from collections import Counter

import pytest

from duly.core.decisions import restoring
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
    outcomes = (simulate(seed, {"target_error": 0.5}) for seed in range(20))
    assert any(violation.check == check for outcome in outcomes for violation in outcome.violations)
