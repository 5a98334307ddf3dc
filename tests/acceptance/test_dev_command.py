"""The life of `duly dev`: how it starts, what it prints, and how it ends."""

import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection

import pytest

from duly.local import children, emulator
from duly.local.node import serve
from duly.local.report import describe_run
from duly.loopback import listen
from tests.bench.processes import role_of
from tests.support.acceptance import one_off, soon
from tests.support.dev import COMMAND, Dev, alive, descendants, wait_until
from tests.support.receiver import Receiver

FAR_OFF = one_off(soon(86_400), {"type": "http", "url": "http://127.0.0.1:1/"})


def status(url, path, **headers):
    with closing(HTTPConnection(url.removeprefix("http://"), timeout=30)) as connection:
        connection.request("GET", path, headers=headers)
        return connection.getresponse().status


def test_the_demo_fires_with_a_readable_line_and_ctrl_c_stops_it_quietly(tmp_path):
    output = tmp_path / "output"
    with output.open("w") as file:
        process = subprocess.Popen(
            [*COMMAND, "--demo", "--port", "0"], cwd=tmp_path, stdout=file, stderr=file, process_group=0
        )
    try:
        wait_until(
            lambda: "default/demo-hello" in output.read_text() or process.poll() is not None, timeout=60
        )
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(60) == 0
    finally:
        process.kill()
    text = output.read_text()
    assert re.match(r"Duly is ready at http://127\.0\.0\.1:\d+\n", text)
    (line,) = (line for line in text.splitlines() if "default/demo-hello" in line)
    assert re.fullmatch(
        r"[\d:]{8}  succeeded  default/demo-hello  due \S+Z, lag [\d.]+s, HTTP 200 in [\d.]+s", line
    )
    assert not re.search("Traceback|warning|ended|\\{", text)
    assert (tmp_path / ".duly" / ".gitignore").read_text() == "*\n"


class TestOneNode:
    """In order: the last ones stop it."""

    @pytest.fixture(scope="class")
    @staticmethod
    def decoy():
        with Receiver() as decoy:
            yield decoy

    @pytest.fixture(scope="class")
    @staticmethod
    def data(tmp_path_factory):
        return tmp_path_factory.mktemp("data")

    @pytest.fixture(scope="class")
    @staticmethod
    def dev(data, decoy):
        users_own = dict.fromkeys(
            ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_DYNAMODB", "HTTP_PROXY", "http_proxy"), decoy.url
        )
        users_own |= {
            "AWS_PROFILE": "no-such-profile",
            "AWS_ACCESS_KEY_ID": "123456789012",
            "AWS_REGION": "eu-west-1",
        }
        users_own |= {"DULY_RESTORED_AT": "no time", "AUTH": "true", "USE_SSL": "1"}
        with Dev(data, env=users_own) as dev:
            yield dev

    def test_the_users_aws_settings_are_ignored(self, dev, decoy):
        assert dev.client().health()["status"] == "ok"
        # The emulator files a table under the Region and the account of the credentials that made it.
        assert dev.aws("dynamodb").list_tables()["TableNames"] == ["duly-dev"]
        assert decoy.arrivals() == []

    def test_the_api_and_the_emulator_listen_on_one_loopback_address(self, dev):
        for url in (dev.url, dev.emulator_url):
            with pytest.raises((ConnectionRefusedError, TimeoutError)):
                socket.create_connection(("127.0.0.2", int(url.rpartition(":")[2])), timeout=1)

    @pytest.mark.parametrize("headers", [{"Host": "example.com"}, {"Origin": "https://example.com"}], ids=str)
    def test_a_web_page_reaches_neither_the_api_nor_the_emulator(self, dev, headers):
        for url, path in ((dev.url, "/v1/health"), (dev.emulator_url, "/_ministack/health")):
            assert (status(url, path), status(url, path, **headers)) == (200, 403)

    def test_a_data_folder_in_use_is_refused(self, dev, data, capsys):
        assert serve(port=0, data=data) == 1
        assert f"The data folder {data} is in use by another duly dev" in capsys.readouterr().err

    def test_after_sigkill_no_process_is_left_and_nothing_is_lost(self, dev):
        with Receiver() as receiver:
            dev.client().put_job("kept", FAR_OFF)
            family = dev.pids()
            answer_when_orphaned = receiver.target(lambda _: dev.process.wait(30) and None)
            dev.client().put_job("in-flight", one_off(soon(0), answer_when_orphaned))
            receiver.wait("in-flight")
            dev.stop(signal.SIGKILL)
        assert len(family) >= 7
        assert not alive(family)
        assert dev.start().client().get_job("kept")["state"] == "active"
        assert [run["state"] for run in dev.client().list_runs("in-flight")] == ["succeeded"]

    def test_if_the_emulator_is_killed_it_says_so_and_the_last_save_is_kept(self, dev, data):
        dev.client().put_job("saved-meanwhile", FAR_OFF)
        table = data / "state" / "dynamodb.json"
        wait_until(lambda: table.exists() and "saved-meanwhile" in table.read_text(), timeout=60)
        family = dev.pids()
        os.kill(dev.emulator_pid(), signal.SIGKILL)
        assert dev.process.wait(60) == 1
        wait_until(lambda: not alive(family))
        wait_until(lambda: "The emulator ended" in "".join(dev.other_lines))
        assert "saved-meanwhile" in table.read_text()


@pytest.mark.skipif(sys.platform != "linux", reason="a process's role is read from /proc")
@pytest.mark.parametrize(("role", "name"), [("sweeper", "scheduler"), ("log", "handlers'")])
def test_if_another_process_is_killed_it_says_which_and_saves_and_leaves_none(tmp_path, role, name):
    with Dev(tmp_path) as dev:
        dev.client().put_job("kept", FAR_OFF)
        family = dev.pids()
        (victim,) = (pid for pid in descendants(dev.process.pid) if role_of(pid) == role)
        os.kill(victim, signal.SIGKILL)
        assert dev.process.wait(60) == 1
        wait_until(lambda: not alive(family))
        wait_until(lambda: f"The {name} process ended (exit code -9)" in "".join(dev.other_lines))
    assert "kept" in (tmp_path / "state" / "dynamodb.json").read_text()


@pytest.mark.skipif(sys.platform != "linux", reason="a process's role is read from /proc")
def test_when_their_parent_dies_one_stuck_role_keeps_only_the_api_waiting(tmp_path):
    with Dev(tmp_path) as dev:
        (handlers,) = (pid for pid in descendants(dev.process.pid) if role_of(pid) == "log")
        _api, scheduler, executors, stuck = sorted(descendants(handlers))
        os.kill(stuck, signal.SIGSTOP)
        try:
            os.kill(handlers, signal.SIGKILL)
            wait_until(lambda: not alive([scheduler, executors]))
            assert status(dev.url, "/v1/openapi.json") == 200
        finally:
            os.kill(stuck, signal.SIGCONT)
        assert dev.process.wait(60) == 1


def test_a_signal_that_ends_the_handlers_process_as_it_starts_is_an_ordinary_stop(monkeypatch, capsys):
    def spawn(*_, **__):
        return subprocess.Popen(["sh", "-c", "kill -TERM $$"], stdout=subprocess.PIPE)

    monkeypatch.setattr(children, "spawn", spawn)
    assert serve(port=0, aws_endpoint="http://127.0.0.1:1") == 0
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(("argument", "option"), [("port", "--port"), ("emulator_port", "--emulator-port")])
def test_a_busy_port_gets_a_clear_message(tmp_path, capsys, argument, option):
    with listen(0) as taken:
        port = taken.getsockname()[1]
        assert serve(**{"port": 0, "data": tmp_path, argument: port}) == 1
    assert capsys.readouterr().err.startswith(f"Port {port} is already in use. Choose another with {option},")


def test_a_missing_extra_gets_a_clear_message(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(emulator, "find_spec", lambda name: None)
    assert serve(port=0, data=tmp_path) == 1
    assert "pip install 'duly[local]'" in capsys.readouterr().err


def test_a_data_folder_that_is_a_file_gets_a_clear_message(tmp_path, capsys):
    (tmp_path / "file").touch()
    assert serve(port=0, data=tmp_path / "file") == 1
    assert "Choose another folder with --data" in capsys.readouterr().err


@pytest.mark.parametrize(
    "text",
    [
        '{"cut off',
        "{}",
        '{"tables": 7}',
        r'{"tables": {"__account_region_scoped__": true, "data": {"a\u0000b\u0000c": 7}}}',
    ],
)
def test_a_damaged_table_is_reported_and_not_overwritten(tmp_path, capsys, text):
    table = tmp_path / "state" / "dynamodb.json"
    table.parent.mkdir()
    table.write_text(text)
    assert serve(port=0, data=tmp_path) == 1
    assert "dynamodb.json cannot be read" in capsys.readouterr().err
    assert table.read_text() == text


@pytest.mark.parametrize("endpoint", ["localhost:4566", "http://", "http://127.0.0.1:port", ""])
def test_an_endpoint_that_is_no_url_gets_a_clear_message(capsys, endpoint):
    assert serve(port=0, aws_endpoint=endpoint) == 1
    assert "is not a URL" in capsys.readouterr().err


def test_an_endpoint_where_nothing_answers_gets_a_clear_message(capsys):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{silent.getsockname()[1]}"
        assert serve(port=0, aws_endpoint=endpoint) == 1
    assert capsys.readouterr().err.startswith(f"No emulator of DynamoDB, SQS and SNS answers at {endpoint}")


@pytest.mark.parametrize(
    ("fields", "facts"),
    [
        (
            {"state": "retrying", "attempt": 2, "outcome": "error", "status": 503, "duration": 0.5},
            "attempt 2, HTTP 503 in 0.50s",
        ),
        (
            {"state": "failed", "attempt": 1, "outcome": "lost", "reason": "outcome_unknown"},
            "attempt 1, lost, reason: outcome_unknown",
        ),
        ({"state": "skipped", "count": 1200, "reason": "missed"}, "1,200 occurrences, reason: missed"),
        (
            {"state": "succeeded", "attempt": 1, "lag": 3720.2, "outcome": "accepted", "status": 202},
            "lag 1h2m, accepted",
        ),
    ],
)
def test_a_runs_line_says_what_happened(fields, facts):
    run = {"namespace": "billing", "job_id": "invoices", "due_at": "2027-01-04T09:00:00Z"} | fields
    state = "accepted" if fields.get("outcome") == "accepted" else fields["state"]
    assert describe_run(run) == f"{state:<9}  billing/invoices  due 2027-01-04T09:00:00Z, {facts}"
