import json
import sys

import pytest

HEAD = """\
from duly import Client
from duly.tasks import Tasks
print("starting")
tasks = Tasks("https://app.example.com/duly")
@tasks.task
def remind(customer: int): ...
"""
INVOICES = """\
@tasks.task(schedule={"cron": "0 9 * * MON-FRI", "timezone": "Europe/Berlin"}, timeout="2m")
async def invoices(): ...
"""


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(text):
        sys.modules.pop("shop_tasks", None)
        (tmp_path / "shop_tasks.py").write_text(text)

    yield write
    sys.modules.pop("shop_tasks", None)


def plan(duly, flags=""):
    steps = json.loads(duly.ok(f"apply shop_tasks:tasks --json {flags}").out)["steps"]
    return {step["id"]: step["action"] for step in steps}


def test_recurring_tasks_are_planned_applied_and_pruned_like_a_jobs_file(duly, write):
    write(HEAD + INVOICES + "@tasks.task(every='1h')\ndef tidy(days: int = 3): ...")
    assert "Valid: 2 jobs" in duly.ok("validate shop_tasks:tasks").out
    assert plan(duly, "--dry-run") == {"invoices": "create", "tidy": "create"}
    assert not list(duly.client.list_jobs())
    plan(duly)
    assert plan(duly) == {"invoices": "keep", "tidy": "keep"}

    module = sys.modules["shop_tasks"]
    module.tasks.client = duly.client
    scheduled = module.tidy.using(every="1d", key="k").schedule(1)
    write(HEAD + INVOICES.replace("2m", "3m"))
    assert plan(duly, "--prune") == {"invoices": "update", "tidy": "delete"}
    assert [job["id"] for job in duly.client.list_jobs()] == ["invoices", scheduled["id"]]


def test_they_go_to_the_namespace_whose_key_the_receiver_holds(duly, write):
    write(HEAD.replace('duly")', 'duly", client=Client(namespace="shop"))') + INVOICES)
    plan(duly)
    assert duly.client.with_namespace("shop").get_job("invoices")["timeout"] == 120


def test_another_application_with_the_same_module_name_prunes_nothing_of_this_one(duly, write):
    write(HEAD + INVOICES)
    plan(duly)
    write(HEAD.replace("app.example", "other.example"))
    assert plan(duly, "--prune") == {}


@pytest.mark.parametrize("command", ["validate", "apply"])
@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("shop_tasks:tasks", INVOICES.replace("0 9", "0 25"), "job invoices: schedule.cron"),
        ("shop_tasks:tasks", INVOICES.replace("invoices()", "invoices(day)"), "invoices: missing"),
        ("shop_tasks:tasks", "1 / 0", "shop_tasks.py, line 7"),
        ("shop_tasks:remind", "", "name the duly.tasks.Tasks object"),
        ("shop_tasks:nothing", "", "no attribute 'nothing'"),
        ("no_such_module:tasks", "", "where Python can import it"),
    ],
)
def test_a_mistake_is_named(duly, write, command, name, text, words):
    write(HEAD + text)
    result = duly.run(f"{command} {name}")
    assert result.code == 1
    assert words in " ".join(result.err.split())
    assert "(line" not in result.err
