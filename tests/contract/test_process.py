"""The adapters that need no AWS: threads, ids, logs and metrics."""

import json
import logging
import re
import sys
import threading
from datetime import datetime
from pathlib import Path

import pytest

from duly.adapters.ids import RandomIds
from duly.adapters.parallel import ThreadParallel
from duly.adapters.telemetry import PowertoolsTelemetry
from duly.core.metrics import Metric
from duly.core.model.delivery import Result
from tests.support.world import START, World


def test_ids_are_22_safe_characters_and_never_repeat():
    ids = {RandomIds().new() for _ in range(1000)}
    assert len(ids) == 1000
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{22}", token) for token in ids)


def test_a_map_works_on_its_items_at_once_and_keeps_their_order():
    everyone = threading.Barrier(10, timeout=30)
    assert ThreadParallel(9).map(lambda n: (everyone.wait(), n * n)[1], range(10)) == [
        n * n for n in range(10)
    ]


def test_started_work_waits_for_no_thread_and_takes_none_from_a_map():
    parallel, everyone, pair = ThreadParallel(1), threading.Barrier(51, timeout=30), threading.Barrier(2)
    for _ in range(50):
        parallel.start(everyone.wait)
    assert sorted(parallel.map(lambda _: pair.wait(30), range(2))) == [0, 1]
    assert everyone.wait() in range(51)


def test_maps_inside_maps_finish_on_a_full_pool():
    parallel, results = ThreadParallel(2), []

    def leaves(depth):
        return sum(parallel.map(leaves, [depth - 1] * 4)) if depth else 1

    worker = threading.Thread(target=lambda: results.append(leaves(4)), daemon=True)
    worker.start()
    worker.join(30)
    assert results == [4**4]


def test_every_item_is_worked_on_before_the_first_exception_is_raised():
    done = []

    def work(n):
        if n in (0, 5):
            raise ValueError(n)
        done.append(n)

    with pytest.raises(ValueError, match="0"):
        ThreadParallel(2).map(work, range(50))
    assert len(done) == 48


@pytest.fixture
def output(capsys, monkeypatch):
    """The telemetry, and a function that gives the lines that it has written."""
    monkeypatch.setenv("POWERTOOLS_SERVICE_NAME", "not-a-dimension")
    telemetry = PowertoolsTelemetry("prod", ["billing"])
    monkeypatch.setattr(logging.getLogger("duly").handlers[0], "stream", Stdout())
    return telemetry, lambda: [json.loads(line) for line in capsys.readouterr().out.splitlines()]


class Stdout:
    def write(self, text):
        sys.stdout.write(text)


def test_metrics_wait_for_the_flush_and_have_one_dimension(output):
    telemetry, lines = output
    telemetry.measure(Metric.SCHEDULE_LAG, 0.25)
    telemetry.measure(Metric.SWEEPS, 1)
    assert lines() == []
    telemetry.flush()
    telemetry.flush()
    (line,) = lines()
    assert line["_aws"]["CloudWatchMetrics"] == [
        {
            "Namespace": "Duly",
            "Dimensions": [["Scheduler"]],
            "Metrics": [{"Name": "ScheduleLag", "Unit": "Seconds"}, {"Name": "Sweeps", "Unit": "Count"}],
        }
    ]
    assert (line["Scheduler"], line["ScheduleLag"], line["Sweeps"]) == ("prod", [0.25], [1])


def test_a_watched_namespace_has_its_own_failed_missed_overdue_and_lag_metrics_and_no_other_does(output):
    telemetry, lines = output
    world = World()
    world.context.telemetry = telemetry
    world.answer = lambda _: Result("error", 410, rejected=True)
    for namespace in ("billing", "shop"):
        world.put("fails", namespace, at=START + 10, succeed_within=20)
        world.put("late", namespace, at=START + 100, missed="skip")
    world.advance(60)
    world.outage(600)
    world.advance(120)
    telemetry.flush()
    measured = [line for line in lines() if "_aws" in line]
    (own,) = [line for line in measured if "Namespace" in line]
    (declared,) = own.pop("_aws")["CloudWatchMetrics"]
    assert declared["Dimensions"] == [["Scheduler", "Namespace"]]
    counts = {"RunsFailed": [1], "RunsMissed": [1], "RunsOverdue": [1], "ScheduleLag": [0]}
    assert own == {"Scheduler": "prod", "Namespace": "billing", **counts}
    for name in counts:
        assert sum(len(line.get(name, ())) for line in measured if line is not own) == 2


def test_the_run_line_has_the_fields_that_the_manual_makes_public(output):
    telemetry, lines = output
    world = World()
    world.context.telemetry = telemetry
    world.answer = lambda _: world.clock.sleep(2) or Result("error", 410, "private", rejected=True)
    world.put(at=START + 10)
    world.advance(60)
    (line,) = [line for line in lines() if line.get("event") == "run"]
    page = (Path(__file__).parents[2] / "docs/on-call.md").read_text()
    section = page.partition("## The `run` log line")[2].partition("\n## ")[0]
    documented = re.findall(r"`(\w+)`", " ".join(re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)))
    assert sorted(documented) == sorted(line)
    assert datetime.fromisoformat(line.pop("timestamp")).tzinfo
    assert line == {
        "level": "INFO",
        "service": "duly",
        "message": "run",
        "event": "run",
        "scheduler": "prod",
        "namespace": "default",
        "job_id": "job",
        "run_id": world.history()[0].id,
        "due_at": "2027-06-01T08:00:10Z",
        "state": "failed",
        "reason": "rejected",
        "count": 1,
        "attempt": 1,
        "outcome": "error",
        "status": 410,
        "lag": 0,
        "duration": 2,
    }


def test_a_metric_is_never_negative_or_not_a_number(output):
    telemetry, lines = output
    for value in (-0.01, float("nan"), float("inf"), 2):
        telemetry.measure(Metric.SCHEDULE_LAG, value)
    telemetry.flush()
    assert lines()[0]["ScheduleLag"] == [0, 2]


def test_many_threads_lose_no_value_and_no_line_has_over_a_hundred(output):
    telemetry, lines = output
    ThreadParallel(8).map(lambda n: telemetry.measure(Metric.SCHEDULE_LAG, n), range(1050))
    telemetry.flush()
    written = [line["ScheduleLag"] for line in lines()]
    assert sorted(value for values in written for value in values) == list(range(1050))
    assert max(map(len, written)) == 100


def test_a_log_line_is_one_line_of_json_whatever_its_fields(output):
    telemetry, lines = output
    telemetry.info("run", job_id='a\n"b" %s', status=None, lag=0, name="taken by logging")
    telemetry.warn("clock_off", skew=5)
    run, warning = lines()
    assert (run["event"], run["level"], run["job_id"], run["lag"]) == ("run", "INFO", 'a\n"b" %s', 0)
    assert run["name_"] == "taken by logging"
    assert "status" not in run
    assert (warning["event"], warning["level"], warning["skew"]) == ("clock_off", "WARNING", 5)
