"""A quick slice of what `scripts/simulate` runs."""

import os
import random
import subprocess
import sys
from collections import Counter
from contextlib import nullcontext
from pathlib import Path

import pytest

from tests.simulation.scheduler import Scheduler
from tests.simulation.simulate import simulate
from tests.simulation.weather import AWS_FAULTS, TARGET_FAULTS


def run_clean(seeds, faults=None):
    figures = Counter()
    for seed in seeds:
        outcome = simulate(seed, faults)
        assert outcome.violations == [], f"seed {seed}"
        figures.update(outcome.figures)
    return figures


def test_the_promises_hold_under_the_faults_that_each_seed_draws():
    figures = run_clean(range(25))
    assert figures["deliveries"] > 500
    actions = ("put", "pause", "resume", "delete", "trigger", "cancel", "redrive", "backfill")
    actions += ("revert", "undelete", "bulk_redrive", "purge", "delete_flow", "put_target", "delete_target")
    assert [action for action in actions if not figures[f"request {action}"]] == []


def test_the_promises_hold_under_every_fault_at_once():
    faults = {name: top / 4 for name, top in AWS_FAULTS.items()} | TARGET_FAULTS
    # A seed with a restore has neither of the others.
    events = [{"outage": 1}, {"outage": 1, "ttl": 1}, {"restore": 1}]
    unstruck = {*faults, "outage", "ttl", "restore", "still_at_work"}
    # Twenty seeds, and then as many as it takes for the rarest fault to strike.
    for seed in range(300):
        figures = run_clean([seed], faults | events[seed % 3] | {"skew": 1})
        unstruck = {name for name in unstruck if not figures[f"fault {name}"]}
        if seed >= 20 and not unstruck:
            break
    assert unstruck == set()


def test_with_no_faults_each_run_is_delivered_once_and_on_time():
    figures = run_clean(range(10), {})
    assert figures["run succeeded"] > 100


@pytest.mark.parametrize(("feature", "seeds"), [("recurrence", 8), ("moves", 3)])
def test_the_promises_hold_for_rules_counts_moves_and_copied_quotas(feature, seeds):
    faults = {name: top / 4 for name, top in AWS_FAULTS.items()}
    assert run_clean(range(seeds), faults | {feature: 1})["deliveries"] > 15


@pytest.mark.parametrize("share", [0, 0.25])
def test_the_promises_hold_through_maintenance(share):
    faults = {name: top * share for name, top in AWS_FAULTS.items() if share}
    faults |= {"maintenance": 1, "target_error": 0.3}
    # Eight seeds, and then as many as it takes for maintenance to make a run too late.
    skipped = run_clean(range(8), faults)["run maintenance"]
    assert skipped or any(run_clean([seed], faults)["run maintenance"] for seed in range(8, 100))


@pytest.mark.parametrize("share", [0, 0.25])
def test_the_promises_hold_while_a_named_target_is_moved_and_deleted(share):
    faults = {name: top * share for name, top in AWS_FAULTS.items() if share}
    figures = run_clean(range(8), faults | {"named_targets": 1, "target_error": 0.3})
    assert figures["deliveries"] > 15
    assert figures["request put_target"] > 0
    assert figures["unresolved attempts"] > 0


def test_a_seed_gives_the_same_trace_in_any_process():
    def trace(seed, hash_seed):
        command = [sys.executable, "-m", "tests.simulation", "--trace", str(seed)]
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        return subprocess.check_output(command, cwd=Path(__file__).parents[2], env=environment, text=True)

    here = simulate(3, trace=True).trace
    assert trace(3, "1").splitlines() == trace(3, "2").splitlines() == here
    assert simulate(4, trace=True).trace != here


def test_the_shortcuts_change_no_trace(monkeypatch):
    quick = simulate(3, trace=True).trace
    monkeypatch.setattr("tests.simulation.simulate.shortcuts", nullcontext)
    assert simulate(3, trace=True).trace == quick


def test_parallel_work_interleaves_and_all_of_it_ends_before_an_error_is_raised():
    scheduler, steps, chance = Scheduler(0), [], random.Random(0)

    def work(name):
        for _ in range(5):
            scheduler.sleep(chance.random())
            steps.append(name)
            if name == "c":
                raise ValueError(name)

    scheduler.spawn(lambda: scheduler.gather(work, "abc"))
    with pytest.raises(ValueError, match="c"):
        scheduler.run(10)
    assert Counter(steps) == {"a": 5, "b": 5, "c": 1}
    assert "ab" in "".join(steps)
    assert "ba" in "".join(steps)


@pytest.mark.parametrize("share", [0, 0.25])
def test_the_promises_hold_while_a_destination_is_down(share):
    faults = {name: top * share for name, top in (AWS_FAULTS | TARGET_FAULTS).items() if share}
    # Five seeds, and then as many as it takes for a gate to close.
    probes = run_clean(range(5), faults | {"target_down": 1})["probes"]
    assert probes or any(run_clean([seed], faults | {"target_down": 1})["probes"] for seed in range(5, 100))
