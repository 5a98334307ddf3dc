"""Prints docs/cost.md and its method, from counted operations, the stack's template and list prices."""

import argparse
import gc
import importlib
import itertools
import math
from functools import partial
from pathlib import Path

from duly_cdk.props import MAX_PEAK
from duly_cdk.sizing import RUNS_PER_SHARD, size_for
from tests.bench.cost import bill, executors, usage
from tests.bench.cost.bill import MILLION
from tests.bench.cost.template import stack_with
from tests.bench.figures import table, with_block

PAGE, METHODS = Path("docs/cost.md"), Path("docs/performance.md")
VOLUMES = {"Idle": 0, "1 million runs": MILLION, "10 million": 10 * MILLION, "100 million": 100 * MILLION}


def filler():
    """A function that puts the figures into a template."""
    stack = stack_with()
    idle = usage.idle(stack.shards)
    recurring, one_off = (usage.per_run(stack.shards, one_off=kind) for kind in (False, True))

    def total(per_run, runs, standing=idle):
        return sum(bill.bill(stack, standing, per_run, runs).values())

    volumes, base = VOLUMES.values(), total(recurring, 0)
    bills = [bill.bill(stack, idle, recurring, runs) for runs in volumes]
    lines = [(name, *(_dollars(each[name]) for each in bills)) for name in bills[0] if bills[-1][name]]
    lines += [
        ("**Total**", *(f"**{_dollars(total(recurring, runs))}**" for runs in volumes)),
        (
            "Total if each run is a one-off job, made by an API request",
            *(_dollars(total(one_off, n)) for n in volumes),
        ),
        ("QStash", *(_dollars(bill.qstash(runs)) for runs in volumes)),
        ("EventBridge Scheduler", *(_dollars(bill.eventbridge_scheduler(runs)) for runs in volumes)),
    ]
    added = [(total(kind, n) - base) / n * MILLION for kind in (recurring, one_off) for n in volumes if n]
    waiting = usage.scaled(usage.future_job(), MILLION)
    unprovisioned = next(peak for peak in itertools.count(1) if size_for(peak + 1).lanes["normal"].pollers)
    return partial(
        str.format,
        idle=_dollars(base),
        cheapest=f"${min(added):.0f}",
        dearest=f"${max(added):.0f}",
        bill=table(("Arithmetic", *VOLUMES), lines),
        peak=math.ceil(bill.peak_for(max(volumes))),
        rate=usage.RUNS_PER_SECOND,
        counts=_counts(usage.scaled(idle, 60), recurring, one_off),
        shards=stack.shards,
        queues=stack.polled_queues,
        alarms=stack.alarms,
        alarm_metrics=stack.alarm_metrics,
        idle_metrics=bill.metrics_sent(idle),
        busy_metrics=bill.metrics_sent(idle + recurring),
        minimal=_dollars(sum(bill.bill(stack_with(monitoring="minimal"), idle, recurring, 0).values())),
        audited=_dollars(bill.waiting_jobs_audit(stack, waiting["rows"], quiet=True)),
        alerted=_dollars(bill.waiting_jobs_audit(stack, waiting["rows"], quiet=False)),
        poller=" to ".join(map(_dollars, bill.poller())),
        pollers=_pollers(),
        target=executors.TARGET_SECONDS,
        batch=executors.BATCH_SIZE,
        executors=_executors(),
        polls=bill.FIRST_BATCHES,
        log_bytes=bill.AWS_LOG_BYTES,
        slower=_dollars(bill.cost("gb-second", MILLION * stack.memory["executor"] / 1024)),
        spread=_dollars(sum(bill.bill(stack, idle, recurring, 10 * MILLION, namespaces=100).values())),
        restless=_dollars(bill.cost("gb-second", bill.MONTH * stack.memory["executor"] / 1024)),
        shard=_dollars(total(recurring, 0, usage.idle(stack.shards + 1)) - base),
        runs_per_shard=RUNS_PER_SHARD,
        stored=_dollars(bill.storage(waiting)),
        unprovisioned=f"{unprovisioned:,}",
        prices=table(("Price", "For"), [(_price(n), what) for n, _, what in bill.PRICES.values()]),
    )


def _executors():
    def row(title, runs):
        each = executors.per_run(runs / bill.MONTH, bill.peak_for(runs), 1)
        requests = each.requests + 2 * each.invocations
        return (
            title,
            f"{each.memory:,} MB",
            f"{each.seconds:.2f} s",
            f"{each.invocations:.2g}",
            f"{requests:.2f}",
        )

    heads = ("For each run (simulation)", "Executor", "Billed time", "Invocations", "SQS requests")
    return table(heads, [row(title, runs) for title, runs in VOLUMES.items() if runs])


def _pollers():
    def row(peak):
        count = sum(size.pollers or 0 for size in size_for(peak).lanes.values())
        return f"{peak:,}", str(count), " to ".join(_dollars(count * each) for each in bill.poller())

    return table(("Peak, in runs a second", "Pollers", "A month"), map(row, sorted({2_000, MAX_PEAK})))


def _counts(*columns):
    rows = [
        ("Write units", lambda used: f"{used['write units']:.1f}"),
        ("Read units", lambda used: f"{used['read units']:.1f}"),
        ("Bytes of logs and metrics", lambda used: f"{round(used['log bytes'], -1):,.0f}"),
        ("Bytes kept as history", lambda used: f"{round(used['row bytes'], -1):,.0f}"),
    ]
    heads = ("Simulation", "An idle minute", "An occurrence", "A one-off job")
    return table(heads, [(title, *map(show, columns)) for title, show in rows])


def _dollars(amount):
    return f"${amount:,.{2 if amount < 100 else 0}f}"


def _price(amount):
    return f"${amount:.2f}" if round(amount, 2) == amount else f"${amount}"


def main():
    parser = argparse.ArgumentParser("scripts/cost", description=__doc__)
    parser.add_argument("--write", action="store_true", help=f"update {PAGE} and {METHODS} instead")
    options = parser.parse_args()
    gc.set_threshold(100_000)  # The simulations make a great many short-lived objects, and few cycles.
    importlib.import_module("tests.conftest")  # Fake credentials, so that nothing can reach an account.
    fill = filler()
    page, method = (fill(Path(__file__).with_name(name).read_text()) for name in ("page.md", "method.md"))
    if options.write:
        PAGE.write_text(page)
        METHODS.write_text(with_block(METHODS.read_text(), "cost", method.rstrip()))
    else:
        print(page + method, end="")


if __name__ == "__main__":
    main()
