"""Runs many seeds, or shows one. `scripts/simulate --help` has the options."""

import argparse
import gc
import multiprocessing
import os
import sys
import time
import traceback
from collections import Counter
from functools import partial

from tests.simulation import moving_house
from tests.simulation.judge.verdict import Violation
from tests.simulation.simulate import Outcome, simulate


def main():
    parser = argparse.ArgumentParser(
        prog="scripts/simulate", description="Runs the engine under seeded faults and checks its promises."
    )
    size = parser.add_mutually_exclusive_group()
    size.add_argument("--seeds", type=_at_least(1), default=200, help="how many to run (default 200)")
    size.add_argument("--deliveries", type=_at_least(1), metavar="N", help="run seeds until they have made N")
    parser.add_argument("--first", type=_at_least(0), default=0, help="the first seed (default 0)")
    parser.add_argument("--processes", type=_at_least(1), default=os.cpu_count(), help="default: one a core")
    parser.add_argument("--trace", type=_at_least(0), metavar="SEED", help="print what happens in one seed")
    parser.add_argument("--backups", action="store_true", help="run the seeds of restores and moves instead")
    options = parser.parse_args()
    if options.trace is not None and options.backups:
        parser.error("the seeds of --backups have no trace")
    if options.trace is not None:
        outcome = simulate(options.trace, trace=True)
        print("\n".join(outcome.trace))
        _print_violations(outcome, None)
        return int(bool(outcome.violations))

    # Seeds make a great many short-lived objects, and few cycles.
    gc.set_threshold(100_000)
    figures, failed, seconds = Counter(), [], 0.0
    # A seed makes dozens of deliveries, so that many seeds are a bound which only a broken engine reaches.
    seeds = range(options.first, options.first + (options.deliveries or options.seeds))
    timed = partial(_timed, moving_house.simulate if options.backups else simulate)
    with multiprocessing.Pool(options.processes) as pool:
        for done, (outcome, cpu) in enumerate(pool.imap(timed, seeds, chunksize=5), 1):
            figures.update(outcome.figures)
            seconds += cpu
            if outcome.violations:
                failed.append(outcome.seed)
                _print_violations(outcome, 2)
            if done % 500 == 0:
                print(f"{figures['deliveries']:,} deliveries so far", file=sys.stderr)
            if options.deliveries and figures["deliveries"] >= options.deliveries:
                break
    for kind, title in (("fault", "Faults"), ("request", "Requests"), ("run", "Runs")):
        counts = sorted((name, count) for name, count in figures.items() if name.startswith(f"{kind} "))
        print(f"{title}: " + ", ".join(f"{name.split()[1]} {count:,}" for name, count in counts))
    totals = ", ".join(f"{figures[name]:,} {name}" for name in ("runs", "occurrences", "notices"))
    print(
        f"{figures['deliveries']:,} deliveries in {done:,} seeds from {seeds[0]} ({totals}), "
        f"in {seconds:,.0f} s of CPU time."
    )
    if failed:
        print(f"{len(failed):,} seeds broke a promise. To see one: scripts/simulate --trace {failed[0]}")
    else:
        print("Every promise held.")
    return int(bool(failed))


def _timed(run, seed):
    began = time.process_time()
    try:
        outcome = run(seed)
    except Exception:
        outcome = Outcome(seed, [Violation("exception", traceback.format_exc(-4))], Counter())
    return outcome, time.process_time() - began


def _print_violations(outcome, most):
    for check, detail in outcome.violations[:most]:
        print(f"seed {outcome.seed}: {check}: {detail}", flush=True)


def _at_least(least):
    def whole_number(text):
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"give {least} or more")
        return int(text)

    return whole_number


if __name__ == "__main__":
    sys.exit(main())
