"""Commands that go by what jobs use, and those that meet a namespace that nobody has used."""

import pytest

from tests.support.served import job


@pytest.fixture
def payroll(duly):
    duly.ok("flow set crm --rate 1")
    duly.ok("calendar set off 2030-12-25")
    duly.ok("target set bank --to https://bank.example.com/")
    duly.ok("create payroll --every 1d --exclude off --flow crm --to target:bank")
    duly.client.put_job("other", job())


@pytest.mark.parametrize("by", ["flow crm", "calendar off", "target bank", "destination bank.example.com"])
def test_bulk_commands_choose_jobs_by_what_they_use(duly, payroll, by):
    assert duly.ok(f"pause --{by}").out.split() == ["Paused", "payroll."]
    duly.ok(f"edit --where-{by} --owner hr --yes")
    assert [each["id"] for each in duly.ok("list --owner hr --json").json()] == ["payroll"]
    duly.ok(f"delete --{by} --yes")
    assert [each["id"] for each in duly.client.list_jobs()] == ["other"]


def test_a_calendar_in_use_outlasts_a_prune_and_a_delete_without_force(duly, payroll, tmp_path):
    file = tmp_path / "jobs.yaml"
    file.write_text(
        "managed_by: repo\ncalendars:\n  off:\n    dates: [2030-12-25]\njobs: {}\n".replace("off", "'off'")
    )
    duly.ok("apply", file)
    file.write_text("managed_by: repo\njobs: {}\n")
    duly.ok("apply --prune", file)
    refused = duly.run("calendar delete off")
    assert (refused.code, "the job payroll" in refused.err) == (1, True)
    assert "Deleted" in duly.ok("calendar delete off --force").out


def test_maintenance_does_not_start_in_a_misspelt_namespace(duly):
    duly.client.with_namespace("billing").put_job("a", job())
    refused = duly.run("maintenance start -n biling")
    assert (refused.code, "biling is unknown" in refused.err) == (1, True)
    assert not duly.client.with_namespace("biling").get_maintenance()["on"]
    assert "is on in billing" in duly.ok("maintenance start -n billing").out
    assert "is on in biling" in duly.ok("maintenance start -n biling --force").out


@pytest.mark.parametrize("command", ["maintenance end", "backup kept.backup"])
def test_a_misspelt_namespace_is_not_ended_or_backed_up(duly, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "kept.backup").write_text("last night's")
    refused = duly.run(f"{command} -n biling")
    assert (refused.code, "biling is unknown" in refused.err) == (1, True)
    assert (tmp_path / "kept.backup").read_text() == "last night's"


@pytest.mark.parametrize(
    "command", ["list", "export", "list --json", "runs", "failed", "upcoming", "stats", "flow list"]
)
def test_a_list_says_that_its_namespace_is_unknown(duly, command):
    billing = duly.client.with_namespace("billing")
    billing.put_job("a", job())
    billing.delete_job("a")
    assert "biling is unknown" in duly.ok(f"{command} -n biling").err
    assert duly.ok(f"{command} -n billing").err == ""
