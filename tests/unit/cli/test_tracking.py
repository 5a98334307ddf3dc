"""Tracked and accepted runs through the CLI: what it says, jobs files and backups."""

from duly.core.model.delivery import Result
from duly.core.model.run import Work
from tests.unit.cli.test_backups import house, new  # noqa: F401

MACHINE = "arn:aws:states:us-east-1:123456789012:stateMachine:close"


def test_a_run_that_was_only_accepted_is_never_called_succeeded(duly):
    duly.world.answer = lambda delivery: Result("accepted", 202)
    duly.ok("create a --delay 1s --to https://example.com/hook")
    duly.world.advance(5)
    run = duly.world.history("a")[0].id
    for command in ("runs", "runs a", f"runs a {run}", "why a"):
        said = duly.ok(command).out
        assert "accepted" in said, command
        assert "succeeded" not in said, command


def test_an_export_keeps_a_job_that_does_not_track_as_it_is(duly, tmp_path):
    duly.ok(f"target set close --to {MACHINE}")
    for name, to in (("own", MACHINE), ("named", "target:close")):
        duly.ok(f"create {name} --every 1h --to {to} --completion response")
        duly.ok(f"create {name}-tracked --every 1h --to {to}")
    (tmp_path / "jobs.yaml").write_text(duly.ok("export").out)
    duly.client.batch(delete=[job["id"] for job in duly.client.list_jobs()])
    duly.ok(f"apply {tmp_path / 'jobs.yaml'} --yes")
    assert [job["completion"] for job in duly.client.list_jobs()] == ["response", "track"] * 2


def test_a_file_that_declares_a_machine_and_names_it_gets_a_tracked_job(duly, tmp_path):
    (tmp_path / "jobs.yaml").write_text(f"""
targets:
  close: {{type: stepfunctions, arn: "{MACHINE}"}}
jobs:
  a: {{schedule: {{every: 1h}}, target: {{type: named, name: close}}, timeout: 2h}}
""")
    duly.ok(f"apply {tmp_path / 'jobs.yaml'} --yes")
    assert duly.client.get_job("a")["completion"] == "track"
    duly.ok("edit a --to https://example.com/hook --unset timeout")
    assert duly.client.get_job("a")["completion"] == "response"


def test_a_restored_run_goes_on_following_its_work(duly, new, house):  # noqa: F811
    duly.world.answer = lambda delivery: Result("accepted", 200, work=Work(arns=("execution",)))
    duly.world.look = lambda namespace, work, age: work
    new.world.look = lambda namespace, work, age: Result("error", detail=work.arns[0], ran=True)
    duly.ok(f"create a --delay 1s --to {MACHINE}")
    duly.world.advance(5)
    assert "in flight" not in house.back_up().err
    assert house.restore().code == 0
    new.world.advance(90)
    (run,) = new.world.history("a")
    assert (run.reason, run.attempts[-1].detail, new.world.arrivals) == ("work_failed", "execution", [])
