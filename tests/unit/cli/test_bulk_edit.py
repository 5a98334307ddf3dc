import io

import pytest

from duly.cli.commands import bulk_edit
from duly.cli.fields import spec_of
from tests.support.served import HOOK, QUEUE, job


@pytest.fixture
def fleet(duly):
    duly.client.batch({id: job(tags={"team": "x"}, owner="me") for id in ("r-1", "r-2", "r-3", "other")})
    return duly


def priorities(duly):
    return {each["id"]: each["priority"] for each in duly.client.list_jobs()}


def test_only_the_selected_jobs_change_and_only_after_a_yes(fleet, monkeypatch):
    edit = "edit --where-prefix r- --where-tag team=x --where-owner me --where-state active --priority low"
    assert "Would edit r-2:  priority" in fleet.ok(edit, "--dry-run").out
    assert "Would edit 1 job." in fleet.ok("edit other --priority low --dry-run").out
    monkeypatch.setattr("sys.stdin", io.StringIO("n\n"))
    assert "Edit 3 jobs in the namespace default (r-1, r-2, r-3)?" in fleet.run(edit).err
    assert set(priorities(fleet).values()) == {"normal"}
    assert fleet.ok(edit, "--yes").out == "Edited 3 jobs.\n"
    assert priorities(fleet) == {"other": "normal", "r-1": "low", "r-2": "low", "r-3": "low"}
    assert fleet.ok(edit).out == "Edited 0 jobs, 3 unchanged.\n"


def test_what_others_do_meanwhile_is_not_undone(fleet, monkeypatch):
    fleet.client.put_job("r-4", job(owner="me"))

    def others(*_):
        fleet.client.delete_job("r-1")
        fleet.client.update_job("r-2", {"description": "theirs"})
        fleet.client.update_job("r-3", {"owner": "them"})
        fleet.client.delete_job("r-4")
        fleet.client.put_job("r-4", job(every="2h", owner="me"))

    monkeypatch.setattr(bulk_edit, "confirm", others)
    outcome = fleet.ok("edit --where-prefix r- --where-owner me --priority low")
    assert priorities(fleet) == {"other": "normal", "r-2": "low", "r-3": "normal", "r-4": "low"}
    assert fleet.client.get_job("r-2")["description"] == "theirs"
    assert fleet.client.get_job("r-4")["schedule"]["every"] == 7200
    assert "r-1 was left alone" in outcome.err


@pytest.mark.parametrize("flags", ["""--payload '{"new": 1}'""", "--priority low"])
def test_a_job_that_is_created_again_meanwhile_is_read_again(fleet, monkeypatch, flags):
    def others(*_):
        fleet.sleep(1)
        for id, owner in (("r-1", "me"), ("r-2", "them")):
            fleet.client.delete_job(id)
            fleet.client.put_job(id, job(every="2h", owner=owner))

    monkeypatch.setattr(bulk_edit, "confirm", others)
    outcome = fleet.ok(f"edit --where-prefix r- --where-owner me {flags}")
    mine, theirs = map(fleet.client.get_job, ("r-1", "r-2"))
    assert (mine["schedule"]["every"], mine["version"], theirs["version"]) == (7200, 2, 1)
    assert "r-2 was left alone" in outcome.err


@pytest.mark.parametrize(
    "flags",
    [
        "--cron '0 9 * * *' --max-attempts 2 --tag new=1 --unset tags.team --unset end",
        "--cron '0 9 * * *' --paused --unset payload --unset retry",
        """--payload '{"new": null}' --header x-a:2""",
        f"--to {QUEUE} --payload-text hello",
        "--to target:crm --path /a",
        "--delay 1h --unset headers",
    ],
)
def test_a_flag_means_the_same_for_many_jobs_as_for_one(duly, flags):
    duly.client.put_target("crm", {"type": "http", "url": HOOK})
    old = job(tags={"team": "x"}, payload={"old": 1}, retry={"max_age": 600})
    old["schedule"] |= {"end": "2030-01-01T00:00:00Z", "timezone": "Europe/Berlin"}
    old["target"] |= {"headers": {"X-A": "1"}}
    duly.client.batch({"one": old, "many": old})
    duly.ok(f"edit one {flags}")
    duly.ok(f"edit --where-prefix many --yes {flags}")
    many, one = duly.client.list_jobs()
    assert (spec_of(many), many["paused"], many["version"]) == (spec_of(one), one["paused"], 2)


def test_an_edit_that_does_not_fit_one_job_changes_none(fleet):
    fleet.client.put_job("r-queue", job(target={"type": "sqs", "arn": QUEUE}))
    outcome = fleet.run("edit --where-prefix r- --method PUT --yes")
    assert (outcome.code, "r-queue: target.method" in outcome.err) == (1, True)
    assert {each["version"] for each in fleet.client.list_jobs()} == {1}


@pytest.mark.parametrize(
    "selection", ["", "r-1 --where-prefix r-", "--where-prefix ''", "--where-managed-by x"]
)
def test_an_unclear_or_empty_selection_is_refused(fleet, selection):
    assert fleet.run(f"edit {selection} --priority low --yes").code == 1
    assert set(priorities(fleet).values()) == {"normal"}


def test_each_request_of_a_large_edit_carries_its_own_jobs_versions(duly):
    duly.client.batch({f"r-{n}": job() for n in range(101)})
    assert duly.ok("edit --where-prefix r- --owner me --yes").out == "Edited 101 jobs.\n"
