"""`duly dev` when its data cannot be saved."""

import json
import os
import resource
import secrets
import subprocess
import sys
from contextlib import ExitStack

import pytest

from duly.local import emulator
from tests.support.acceptance import one_off, soon
from tests.support.dev import Dev, wait_until
from tests.support.emulator import aws_client

FAR_OFF = one_off(soon(86_400), {"type": "noop"})


def said(dev, event):
    return [each["detail"] for each in dev.events if each["event"] == event]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can limit a process that is running")
def test_a_failed_save_is_reported_until_one_works_and_never_harms_the_last_good_one(tmp_path):
    def limit_files(size):
        hard = resource.getrlimit(resource.RLIMIT_FSIZE)[1]
        resource.prlimit(dev.emulator_pid(), resource.RLIMIT_FSIZE, (hard if size is None else size, hard))

    with Dev(tmp_path) as dev:
        client = dev.client()
        limit_files(0)  # Not even the log can be written, as on a full disk.
        client.put_job("kept", FAR_OFF)
        (warning,) = wait_until(lambda: said(dev, "save_failed"))
        cause = f"Cannot save to {tmp_path / 'state'} (File too large)."
        assert warning.startswith(cause)
        health = client.health()
        assert (health["status"], health["problems"]) == ("degraded", {"saving": cause})
        command = [sys.executable, "-m", "duly", "doctor", "--no-canary", "--json", "--url", dev.url]
        doctor = subprocess.run(command, capture_output=True)
        checks = {check["name"]: check for check in json.loads(doctor.stdout)["checks"]}
        assert (doctor.returncode, checks["sweeps"]["status"]) == (1, "ok")
        assert checks["saving"]["detail"].startswith(cause)

        limit_files(None)
        wait_until(lambda: said(dev, "save_recovered"))
        assert client.health()["status"] == "ok"

        # Room for the queues and not for the table, so a save could go half way.
        limit_files(1_000_000)
        for number in range(8):
            client.put_job(f"lost-{number}", FAR_OFF | {"payload": secrets.token_urlsafe(150_000)})
        dev.aws("sqs").create_queue(QueueName="newer-than-the-table")
        assert dev.stop() == 1
        assert f"{cause} Changes since the last good save are lost" in "".join(dev.other_lines)
        assert b"newer-than-the-table" not in (tmp_path / "state" / "sqs.json").read_bytes()

        assert dev.start().client().get_job("kept")["state"] == "active"
        assert dev.stop() == 0


def test_a_folder_that_cannot_be_written_fails_the_last_save(tmp_path):
    (tmp_path / "state").touch()  # Unlike a read-only folder, this stops root too.
    with Dev(tmp_path) as dev:
        dev.client().put_job("lost", FAR_OFF)
        assert dev.stop() == 1
    assert "Cannot save to" in "".join(dev.other_lines)


def test_the_last_save_is_made_even_if_a_stuck_process_still_holds_the_emulator(tmp_path, monkeypatch):
    monkeypatch.setattr(emulator, "_SAVE_SECONDS", 3)
    with ExitStack() as holding, emulator.running(tmp_path) as running:
        holding.callback(os.close, os.dup(running.lifeline))
        aws_client("sqs", running.url).create_queue(QueueName="kept")
    assert running.process.returncode == 0
    assert "kept" in (tmp_path / "state" / "sqs.json").read_text()
