"""The applications of docs/tasks.md on real servers, against `duly dev`."""

import os
import shutil
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path
from uuid import uuid4

import django
import pytest
import urllib3

from tests.support.dev import Dev, wait_until
from tests.support.recipes import blocks

PAGES_ADDRESS = "127.0.0.1:8000"
MORE_OF_THE_APPLICATION = """
def send_email(to, text):
    with open("emails", "a") as emails:
        print(to, text, file=emails)

@tasks.task(completion="callback", timeout="1h", heartbeat_timeout=6)
def export():
    import time
    time.sleep(8)

@app.post("/exports")
async def start_export():
    return await export.aschedule()
"""
STRICT_SETTINGS = f"""
INSTALLED_APPS += {["shop"] + ["django_tasks"] * (django.VERSION < (6,))}
MIDDLEWARE += ["django.contrib.auth.middleware.LoginRequiredMiddleware"]
DATABASES["default"]["ATOMIC_REQUESTS"] = True
"""
ENQUEUE = """
from datetime import timedelta
from django.utils import timezone
from shop.tasks import *
write.using(run_after=timezone.now() + timedelta(seconds=2), priority=-1).enqueue("later")
write_async.enqueue("async")
nightly.schedule()
"""


@pytest.fixture(scope="module")
def dev(tmp_path_factory):
    with Dev(tmp_path_factory.mktemp("data")) as dev:
        yield dev


@pytest.fixture
def address():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


def python(folder, *arguments, **env):
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=os.environ | env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


@contextmanager
def server(folder, address, command, **env):
    def listening():
        assert process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex((host, int(port))) == 0

    host, port = address.split(":")
    arguments = command.format(port=port).split()
    with subprocess.Popen([sys.executable, *arguments], cwd=folder, env=os.environ | env) as process:
        try:
            wait_until(listening, 60)
            yield
        finally:
            process.terminate()


def succeeded_at_once(client, job_id):
    (run,) = wait_until(lambda: [run for run in client.list_runs(job_id) if run["state"] == "succeeded"], 60)
    return len(run["attempts"]) == 1


def test_the_pages_application_runs_on_uvicorn_with_no_glue(dev, tmp_path, address):
    code = "\n".join([*blocks("A reminder"), *blocks("Recurring tasks"), MORE_OF_THE_APPLICATION])
    (tmp_path / "myapp.py").write_text(code.replace(PAGES_ADDRESS, address))
    client, customer = dev.client(), uuid4()
    for command in blocks("Recurring tasks", "sh")[0].splitlines():
        python(tmp_path, "-m", *command.split(), DULY_URL=dev.url)
    with server(tmp_path, address, "-m uvicorn myapp:app --port {port}", DULY_URL=dev.url):
        export = urllib3.request("POST", f"http://{address}/exports").json()
        for days in (3, 0):
            trial = f"http://{address}/trials?customer={customer}&email=ann@example.com&days={days}"
            assert urllib3.request("POST", trial).status == 200
        client.trigger_job("invoices")
        (reminder,) = client.list_jobs(prefix="remind")
        assert all(succeeded_at_once(client, each) for each in ("invoices", reminder["id"], export["id"]))
    emails = (tmp_path / "emails").read_text().splitlines()
    assert len(emails) == 2
    assert f"{customer} Your trial ends soon" in emails


@pytest.fixture
def project(tmp_path, address):
    """As `startproject` makes it, with the page's settings and URLs."""
    python(tmp_path, "-m", "django", "startproject", "site_", ".")
    shutil.copytree(Path(__file__).with_name("shop"), tmp_path / "shop")
    settings, urls = blocks("Django")
    with (tmp_path / "site_/settings.py").open("a") as file:
        file.write(settings.replace(PAGES_ADDRESS, address) + STRICT_SETTINGS)
    (tmp_path / "site_/urls.py").write_text(urls)
    return tmp_path


def test_a_django_project_passes_its_own_tests_in_a_sandbox(project):
    assert "Ran 8 tests" in python(project, "manage.py", "test", "shop")


@pytest.mark.parametrize(
    "command",
    ["manage.py runserver --noreload 127.0.0.1:{port}", "-m uvicorn site_.asgi:application --port {port}"],
    ids=["wsgi", "asgi"],
)
def test_a_django_server_runs_what_another_process_enqueued(dev, project, address, command):
    client, env = dev.client(), {"DULY_URL": dev.url, "DJANGO_SETTINGS_MODULE": "site_.settings"}
    client.batch(delete=[job["id"] for job in client.list_jobs()])
    python(project, "manage.py", "migrate", "--run-syncdb")
    with server(project, address, command, **env):
        python(project, "manage.py", "shell", "-c", ENQUEUE, **env)
        jobs = [job["id"] for job in client.list_jobs()]
        assert [succeeded_at_once(client, each) for each in jobs] == [True] * 3
    with closing(sqlite3.connect(project / "db.sqlite3")) as database:
        assert sorted(database.execute("SELECT text FROM shop_note")) == [
            ("async",),
            ("later",),
            ("nightly",),
        ]
    assert "1 created" in python(project, "-m", "duly", "apply", "shop.tasks:tasks", **env)
