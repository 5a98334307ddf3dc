"""Keeps the benchmark working. Its figures are not judged here: they depend on the machine."""

import math
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

from duly.adapters.items import to_item
from duly.core.storage.rows import ANY, Delete, Key
from duly.handlers import wiring
from duly.ports import Unavailable
from tests.bench import capacity, counts, cpu, model, systems, units
from tests.bench.__main__ import MEASURED, PAGE, SIMULATED, main
from tests.bench.figures import with_block
from tests.bench.lag import Lags, Loads, lags_of
from tests.bench.meter import Meter
from tests.bench.plot import lag_plot
from tests.simulation.scheduler import Scheduler
from tests.support.world import World

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def emulator():
    with counts.fresh_emulator() as url:
        yield url


def test_each_witness_sees_every_run_and_the_jobs_are_removed():
    with systems.duly_dev() as (over_http, dev), dev.client("bench") as client:
        sqs = dev.aws("sqs")
        queue = systems.QueueLog(sqs, sqs.create_queue(QueueName="bench")["QueueUrl"], "queued")
        queued, unsent = (systems.Duly("Duly", client, log) for log in (queue, systems.RunLog(client)))
        loads = map(Loads, (over_http, queued, unsent), ("http", "queued", "noop"))
        with ThreadPoolExecutor() as pool:
            frequent = pool.submit(Loads(over_http, "frequent").every_second, 1, 2)
            results = [*pool.map(lambda each: each.already_due(2, pause=0), loads), frequent.result()]
        for lags in results:
            assert (len(lags.values), lags.missing, lags.early, lags.repeated) == (2, 0, 0, 0)
        queued.remove_jobs()
        assert [job["id"] for job in client.list_jobs()] == ["noop-0", "noop-1"]


def test_a_one_off_job_is_billed_11_write_units_on_the_wire_and_an_occurrence_9(emulator):
    assert counts.write_units(emulator, jobs=2) == (11, 9)


def test_the_bare_calls_are_a_replay_of_ours(emulator):
    assert cpu.per_run(emulator, rounds=1, jobs=3)["aws calls"] >= 2


def test_a_sweep_holds_no_more_for_twice_the_timers():
    assert counts.sweep_memory(1800) < 1.2 * counts.sweep_memory(900)


def test_runs_that_are_early_repeated_or_missing_are_counted():
    lags = lags_of({"early": 10, "twice": 10, "never": 10}, [("twice", 13), ("early", 9), ("twice", 11)])
    assert lags == Lags([-1, 1, math.inf], repeated=1)
    assert (lags.early, lags.missing) == (1, 1)
    assert lags.cells() == ("1.00 s", "never", "never", 1, 1, 1)
    assert ElementTree.fromstring(lag_plot({"<load>": {"a & b": lags}})).find(".//{*}polyline") is not None


def test_the_meter_bills_by_the_kilobyte_and_for_a_write_that_fails():
    meter, key = Meter(), {"pk": {"S": "job#a#b"}, "sk": {"S": "job"}}
    meter.note("PutItem", {"Item": key | {"data": {"S": "x" * 2048}}}, succeeded=True)
    meter.note("TransactWriteItems", {"TransactItems": [{"Delete": {"Key": key}}]}, succeeded=False)
    meter.note("DeleteItem", {"Key": key}, succeeded=True)
    assert meter.take()["write units"] == 3 + 6 + 3


def test_the_model_sizes_a_row_as_the_meter_sizes_its_item():
    world = World()
    world.put(delay=1, description="été")
    world.advance(5)
    rows = world.store.rows.values()
    assert [units.row_bytes(row) for row in rows] == [units.item_bytes(to_item(row)) for row in rows]


def test_the_modelled_table_throttles_one_partition_at_a_thousand_write_units():
    table = model.LimitedTable(Scheduler(0), None, write_units=40_000)
    write = [Delete(Key("hot", "row"), ANY)]
    for _ in range(1000):
        table.admit("commit", write)
    with pytest.raises(Unavailable):
        table.admit("commit", write)
    table.admit("commit", [Delete(Key("cold", "row"), ANY)])


@pytest.mark.parametrize(("pollers", "expected"), [(None, 5 + 50), (10, 100)])
def test_modelled_pollers_add_300_batches_a_minute_unless_provisioned(pollers, expected):
    scheduler, started = Scheduler(0), []
    mapping = model.Mapping(
        scheduler, lambda batch: (started.append(batch), scheduler.sleep(60)), 10, 100, pollers
    )
    for message in range(2000):
        mapping.offer(message)
    scheduler.run(10.1)
    scheduler.close()
    assert len(started) == expected


def test_modelled_short_polls_miss_waiting_messages_and_delays_run_over_by_seconds():
    weather = model.Speeds(random.Random(0))
    missed = [sum(weather.misses(waiting) for _ in range(100)) for waiting in (1, 1000)]
    overruns = sorted(weather.overrun() for _ in range(5000))
    assert (missed[0] > 30, missed[1]) == (True, 0)
    assert [round(overruns[n]) for n in (2500, 4800, 4950, -1)] == [0, 1, 2, 4]


def test_a_modelled_delivery_is_late_by_a_handshake_unless_a_connection_was_kept():
    scheduler, arrivals, lags = Scheduler(0), [], []
    target = model.Target(model.Instance(scheduler, model.Speeds(random.Random(0)), 177), arrivals, 0)

    def deliver():
        for pause in (0, 0, 60):
            scheduler.sleep(pause)
            began = scheduler.now
            target.deliver(SimpleNamespace(namespace="a", job_id="job", due_at=0, target=None))
            lags.append(arrivals[-1][-1] - began)

    scheduler.spawn(deliver)
    scheduler.run(100)
    scheduler.close()
    cold, kept, reopened = lags
    assert cold > 10 * model.CPU_TO_TRUST > reopened > kept + 10 * model.CPU_PER_HANDSHAKE


def test_the_model_has_the_handlers_threads():
    assert model.THREADS == wiring._THREADS


@pytest.mark.parametrize(("jobs", "on_time"), [(400, "yes"), (2000, "**no**")])
def test_the_default_stack_keeps_up_with_a_small_burst_and_not_with_a_large_one(jobs, on_time):
    load = capacity.Load("burst", peak=10, jobs=jobs, over=1)
    outcome = capacity.simulate(load)
    assert outcome.deliveries == jobs
    assert capacity.row(load, outcome)[-1] == on_time


@pytest.mark.parametrize("peak", [10, 100])
def test_a_thousand_runs_in_one_second_start_in_the_time_that_the_stacks_size_allows(peak):
    (load,) = (each for each in capacity.LOADS if (each.peak, each.jobs, each.over) == (peak, 1000, 1))
    assert capacity.row(load, capacity.simulate(load))[-1] == "yes"


def test_no_run_of_a_burst_is_held_for_room_that_only_waiting_outcomes_take_up():
    load = capacity.Load("", 100, 1_500, 1)
    assert capacity.simulate(load).deployment.dispatches == load.jobs


def test_the_pages_arithmetic_follows_the_constructs_sizing():
    assert capacity.arithmetic() in (ROOT / PAGE).read_text(), "run scripts/bench capacity --write"


def test_the_page_has_a_block_for_each_part():
    page = (ROOT / PAGE).read_text()
    for name in ("machine", "arithmetic", *MEASURED, *SIMULATED):
        assert f"<!-- {name} -->\nnew\n<!-- /{name} -->" in with_block(page, name, "new")


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("lagg", "choose from lag"),
        ("--burst 0", "whole number from 1"),
        ("--queue x", "add --stack or --url"),
        ("--stack Duly --write", "only lag is measured"),
        ("--write --burst 5", "default sizes"),
    ],
)
def test_bad_arguments_are_refused_with_the_fix(arguments, advice, capsys):
    with pytest.raises(SystemExit):
        main(arguments.split())
    assert advice in capsys.readouterr().err
