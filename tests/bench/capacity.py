"""Loads too large for one machine, on the modelled AWS, with the sizes that the construct gives."""

import gc
import math
import multiprocessing
import random
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial

from duly.core.model.job import JobRef
from duly.core.model.messages import Tick
from duly.core.model.namespace.settings import Namespace
from duly.core.model.spec import JobSpec
from duly.core.model.timer import SLOW_TICK_SECONDS
from duly.core.schedule.definition import Schedule
from duly.core.schedule.jitter import LONGEST_DEFAULT_WINDOW, MARGIN
from duly.core.schedule.times import DAY, parse_time
from duly.engine.store.context import CACHE_SECONDS
from duly.wire.doctor import concurrency_needed
from duly_cdk.props import DEFAULT_PEAK, MAX_PEAK
from duly_cdk.sizing import NEW_TABLE_WRITE_UNITS, size_for
from tests.bench.figures import percentile, seconds, table
from tests.bench.model import HANGING, Deployment
from tests.simulation.scheduler import Scheduler
from tests.support.world import TARGET, World

MIDNIGHT = parse_time("2027-06-02T00:00:00Z")
LEAD = 90
"""Seconds from the first trigger to the first run, which is longer than the look-ahead."""
PATIENCE = 300
RAMP_SECONDS = 6
PROMISED_LAG = 5
NEW_ACCOUNT = 10
"""The Lambda concurrency that the default stack has to work within."""


@dataclass(frozen=True)
class Load:
    name: str
    peak: int
    """The construct's `peak_runs_per_second`."""
    jobs: int
    over: int | None = None
    """One-off jobs, evenly due over this many seconds. None makes them `0 0 * * *` with default jitter."""
    target_seconds: float = 0.2
    batch_size: int = 10
    notice: float | None = None
    """How long before it is due a one-off job is created. None stores them all before the stack starts."""
    namespaces: int = 1
    window: int | None = None
    """A shorter jitter for `0 0 * * *`: the same rate for less time, with as much less time to claim in."""
    beside: Callable[[World], None] | None = None
    """Stores a neighbour's jobs, whose lag is not measured."""
    timeout: float = 30
    within: float = PROMISED_LAG
    """The p99 that counts as on time."""


@dataclass(frozen=True)
class Outcome:
    lags: list[float]
    last_start: float
    """Seconds after midnight."""
    deliveries: int
    deployment: Deployment


def steady(peak, note="", **options):
    """For two minutes, so that most of it is claimed while runs are starting."""
    return Load(f"{peak:,} a second{note}", peak, peak * 120, 120, **options)


def hanging(namespace, world, timeouts=(30, 840), **options):
    for n in range(100):
        timeout = timeouts[n % len(timeouts)]
        spec = JobSpec(schedule=Schedule(cron="* * * * *"), target=HANGING, timeout=timeout, **options)
        world.jobs.put(JobRef(namespace, f"hangs-{n}"), spec, by="bench")


def burst_under_quota(world):
    world.named.put(Namespace(name="bulk", rate=10))
    for n in range(24_000):
        spec = JobSpec(schedule=Schedule(at=MIDNIGHT + 20), target=TARGET)
        world.jobs.put(JobRef("bulk", f"bulk-{n}"), spec, by="bench")


def neighbours(batch_size):
    """On the default stack. Half an hour takes in two of an executor's lives, and the end of each."""
    note, options = f", batches of {batch_size}", {"batch_size": batch_size}
    quick = partial(Load, peak=10, jobs=1900, over=1900, **options)
    long = partial(quick, timeout=840)
    hang_for_long = partial(hanging, "default", timeouts=[840])
    return (
        steady(10, f", target takes 3 s{note}", target_seconds=3, **options),
        Load(f"10 a second, target takes 20 s{note}", 10, 10_000, 1000, target_seconds=20, **options),
        quick(f"Beside 100 jobs that hang in another namespace{note}", beside=partial(hanging, "other")),
        quick(f"Beside 100 jobs that hang on another host{note}", beside=partial(hanging, "default")),
        long(f"14-minute jobs, beside 100 that hang{note}", beside=hang_for_long),
        long(
            f"14-minute jobs, beside 100 that hang in waves{note}",
            beside=partial(hang_for_long, jitter=0),
        ),
        Load(
            f"Beside 24,000 under a quota{note}", 10, 720, 360, notice=5, beside=burst_under_quota, **options
        ),
    )


NEIGHBOURS = tuple(load for loads in zip(*map(neighbours, (1, 3, 10)), strict=True) for load in loads)
LOADS = (
    steady(10),
    Load("200 in one second", 10, 200, 1),
    Load("1,000 in one second, allowed 10 s", 10, 1_000, 1, within=10),
    Load("1,000 in one second", 100, 1_000, 1),
    steady(100),
    steady(100, note=", target takes 1 s", target_seconds=1),
    steady(100, note=", batches of 3", batch_size=3),
    steady(100, note=", in 1,000 namespaces", namespaces=1000),
    steady(100, note=", in 1,000 namespaces, created 1 s ahead", namespaces=1000, notice=1),
    steady(200),
    steady(200, note=", created 1 s ahead", notice=1),
    Load("10,000 at midnight", 200, 10_000),
)
MILLION_PEAK = 17_858
"""A million runs in the 56 s over which the default jitter spreads them."""
MILLION = tuple(
    Load(f"16 s of a million at midnight, in {where}", MILLION_PEAK, MILLION_PEAK * 16, window=20, **options)
    for where, options in (("one namespace", {}), ("1,000 namespaces", {"namespaces": 1000}))
)
REPORTS = {"capacity": LOADS, "neighbours": NEIGHBOURS, "million": MILLION}


def simulate(load, seed=0):
    sizing = size_for(load.peak)
    lead = LEAD if load.window is None else load.window + SLOW_TICK_SECONDS
    world = World(MIDNIGHT - lead - CACHE_SECONDS, shards=sizing.shards)
    world.context.queues = None  # Only the modelled stack sends anything.
    for shard in range(sizing.shards):
        world.sweeper.sweep(Tick(shard=shard, at=int(world.now)))
    world.outage(CACHE_SECONDS)

    scheduler = Scheduler(world.now)
    deployment = Deployment(
        scheduler,
        random.Random(seed),
        sizing,
        world.context.settings,
        target_seconds=load.target_seconds,
        batch_size=load.batch_size,
        account=NEW_ACCOUNT if load.peak <= DEFAULT_PEAK else math.inf,
    )
    deployment.table.memory = world.store
    if load.beside:
        load.beside(world)
    fire_times = {}
    for n in range(load.jobs):
        due = MIDNIGHT + n * load.over / load.jobs if load.over else None
        schedule = Schedule(at=int(due)) if due else Schedule(cron="0 0 * * *")
        namespace = f"team-{n % load.namespaces}" if load.namespaces > 1 else "default"
        ref, spec = (
            JobRef(namespace, f"job-{n}"),
            JobSpec(schedule=schedule, target=TARGET, jitter=load.window, timeout=load.timeout),
        )
        if load.notice is None:
            job = world.jobs.put(ref, spec, by="bench").job
            fire_times[ref.id] = job.fire_at(job.next_due)
        else:
            scheduler.spawn(partial(deployment.create, ref, spec), due - load.notice - scheduler.now)
            fire_times[ref.id] = int(due)

    try:
        end = max(fire_times.values()) + PATIENCE
        while fire_times.keys() - {job for job, _, _ in deployment.arrivals} and scheduler.now < end:
            scheduler.run(scheduler.now + 10)
    finally:
        scheduler.close()
    first = {job: at for job, _, at in reversed(deployment.arrivals)}
    lags = [first.get(job, math.inf) - fire_time for job, fire_time in fire_times.items()]
    last_start = max(first.get(job, math.inf) for job in fire_times) - MIDNIGHT
    return Outcome(lags, last_start, len(deployment.arrivals), deployment)


def row(load, outcome):
    deployment, p99 = outcome.deployment, percentile(outcome.lags, 0.99)
    holds = p99 <= load.within and min(outcome.lags) >= 0
    remark = ""
    if load.over is None:
        holds = holds and outcome.last_start < (load.window or LONGEST_DEFAULT_WINDOW)
        remark = f"; the last starts {seconds(outcome.last_start)} after midnight"
    return (
        load.name,
        f"{load.peak:,}",
        seconds(percentile(outcome.lags, 0.5)),
        seconds(p99),
        seconds(max(outcome.lags)),
        deployment.instances["executor"],
        f"{max(deployment.table.used['write'].values()):,}",
        f"{deployment.table.throttled:,}",
        f"{deployment.dispatches / max(outcome.deliveries, 1):.2f}",
        ("yes" if holds else "**no**") + remark,
    )


def needs(name, jobs, window):
    """What the construct's rules give for that many runs within a jitter window."""
    peak = math.ceil(jobs / (window - MARGIN + 1))
    sizing = size_for(peak)
    figures = (
        peak,
        sizing.shards,
        concurrency_needed(sizing.executors, sizing.shards),
        sum(size.pollers or 0 for size in sizing.lanes.values()),
        sizing.warm_write_units or NEW_TABLE_WRITE_UNITS,
    )
    return name, *(f"{figure:,}" for figure in figures), "yes" if peak <= MAX_PEAK else "**no**"


def arithmetic():
    heads = ("Load (arithmetic)", "Peak", "Shards", "Lambda concurrency", "Pollers", "Table write units")
    loads = (
        ("100,000 at midnight, default jitter", 100_000, LONGEST_DEFAULT_WINDOW),
        ("1 million at midnight, default jitter", 1_000_000, LONGEST_DEFAULT_WINDOW),
        ("1 million at midnight, `jitter: 10m`", 1_000_000, 600),
        ("10 million stored, daily, evenly spread", 10_000_000, DAY),
    )
    return table((*heads, "Fits one scheduler"), [needs(*load) for load in loads])


def report(loads):
    heads = (
        "Load (simulation)",
        "Peak",
        "p50",
        "p99",
        "Worst",
        "Executors used",
        "Most write units a second",
    )
    heads += ("Throttled calls", "Dispatches per run", "On time")
    # Spawned, because this process has threads. From the end, where the longest is.
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        return table(heads, list(pool.map(_simulated_row, loads[::-1]))[::-1])


def _simulated_row(load):
    gc.set_threshold(100_000)  # Or the collector would search a million rows again and again.
    return row(load, simulate(load))


def creates(rate, partitions, seconds=3):
    """How many jobs a second are stored in one namespace, once the load has doubled its way up to `rate`."""
    sizing, start = size_for(rate), MIDNIGHT - DAY
    world = World(start - CACHE_SECONDS, shards=sizing.shards)
    world.context.queues = None
    world.named.put(Namespace(name="default"))
    world.named.spread_job_index("default", partitions)
    for shard in range(sizing.shards):
        world.sweeper.sweep(Tick(shard=shard, at=int(world.now)))
    with closing(Scheduler(start)) as scheduler:
        deployment = Deployment(scheduler, random.Random(0), sizing, world.context.settings, target_seconds=0)
        deployment.table.memory = world.store
        spec = JobSpec(schedule=Schedule(delay=DAY), target=TARGET)
        rates = [rate >> halvings for halvings in range(RAMP_SECONDS, 0, -1)] + [rate] * (seconds + 1)
        for second, count in enumerate(rates):
            for n in range(count):
                create = partial(deployment.create, JobRef("default", f"job-{second}-{n}"), spec)
                scheduler.spawn(create, second + n / count)

        def stored_by(second):
            scheduler.run(start + second)
            return sum(key.sort == "job" for key in world.store.rows)

        before = stored_by(RAMP_SECONDS + 1)
        return (stored_by(len(rates)) - before) / seconds, deployment


def creates_report():
    rows = []
    for rate, partitions in ((2_000, 1), (10_000, 32)):
        stored, deployment = creates(rate, partitions)
        rows.append((f"{rate:,}", partitions, f"{stored:,.0f}", f"{deployment.refused_creates:,}"))
    heads = ("Creates a second (simulation)", "Index partitions", "Stored a second", "Refused and sent again")
    return table(heads, rows)
