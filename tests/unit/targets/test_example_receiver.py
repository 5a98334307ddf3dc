import os
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from tests.unit.targets.kit import KEY, OLD_KEY, RUN_ID, delivery

EXAMPLE = Path(__file__).parents[3] / "docs/examples/receiver.py"


@pytest.fixture
def url(tmp_path):
    command = [sys.executable, EXAMPLE, "--port", "0", "--database", tmp_path / "runs.db"]
    environment = os.environ | {"DULY_SIGNING_KEY": KEY}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split()[-1]
        finally:
            process.terminate()


@pytest.fixture
def sql(tmp_path, url):
    with closing(sqlite3.connect(tmp_path / "runs.db")) as database:
        yield lambda statement: database.execute(statement).fetchall()


def test_the_example_does_a_runs_work_once_however_many_attempts_race(targets, url, sql):
    attempts = [delivery(url, attempt=number) for number in range(1, 5)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(targets.deliver, attempts))
    assert {result.outcome for result in results} == {"succeeded"}
    assert sorted(result.detail for result in results) == ["done", "duplicate", "duplicate", "duplicate"]
    assert targets.deliver(delivery(url, run_id="next", signing_keys=(OLD_KEY, KEY))).detail == "done"
    assert sql("SELECT * FROM reports") == [(RUN_ID, '{"kind":"daily"}'), ("next", '{"kind":"daily"}')]


def test_the_example_refuses_another_key_no_key_and_an_old_request(targets, url, sql, clock):
    assert targets.deliver(delivery(url, signing_keys=(OLD_KEY,))).status == 401
    assert targets.deliver(delivery(url, signing_keys=())).status == 401
    clock.time -= 600
    assert targets.deliver(delivery(url)).status == 401
    assert sql("SELECT * FROM runs") == []


def test_the_example_lets_the_retry_of_failed_work_through(targets, url, sql):
    sql("ALTER TABLE reports RENAME TO away")
    assert targets.deliver(delivery(url)).status == 500
    sql("ALTER TABLE away RENAME TO reports")
    assert targets.deliver(delivery(url, attempt=2)).detail == "done"
