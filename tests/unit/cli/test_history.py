"""`duly changes`, `duly revert`, `duly undelete`, and a pruned job that comes back."""

import json

import pytest

from duly.core.schedule.times import format_time
from duly.loopback import Response
from tests.support.served import job

MONTHLY = {"schedule": {"cron": "0 9 1 * *"}, "jitter": 0}


@pytest.fixture
def apply(duly, tmp_path):
    def run(flags="", **jobs):
        (tmp_path / "jobs.json").write_text(json.dumps({"managed_by": "billing", "jobs": jobs}))
        return duly.run(f"apply {flags}", tmp_path / "jobs.json")

    return run


def from_now(duly):
    duly.world.advance(1)
    return format_time(duly.world.clock.now())


def test_changes_needs_no_job_and_shows_old_and_new_values(duly):
    duly.client.put_job("a", job(owner="one"))
    duly.client.update_job("a", {"owner": "two"})
    duly.client.put_quotas(rate=5)
    out = duly.run("changes").out
    assert 'owner: "one" -> "two"' in out
    assert "rate: (none) -> 5" in out
    assert [each["action"] for each in duly.run("changes --prefix a --json").json()] == ["edited", "created"]


def test_a_caller_that_is_no_administrator_still_sees_the_changes(duly):
    duly.client.put_job("a", job())
    duly.answer("GET", "/changes", Response(403, {}, b'{"message": "Forbidden"}'))
    assert "job a" in duly.run("changes").out


def test_a_revert_shows_its_plan_and_changes_nothing_without_consent(duly):
    duly.client.put_job("a", job(payload={"n": 1}))
    duly.client.update_job("a", {"payload": {"n": 2}})
    for flags, code in (("--dry-run", 0), ("", 1)):
        outcome = duly.run(f"revert a {flags}")
        assert ("payload.n: 2 -> 1" in outcome.out, outcome.code) == (True, code)
        assert duly.client.get_job("a")["version"] == 2
    assert duly.run("revert a --yes").code == 0
    assert duly.client.get_job("a")["payload"] == {"n": 1}
    assert duly.run("revert a --to 2 --yes").code == 0
    assert duly.client.get_job("a")["payload"] == {"n": 2}


def test_a_bad_bulk_edit_is_undone_but_for_a_job_that_is_changed_while_the_plan_is_on_screen(duly):
    duly.client.batch({f"j{n}": job(owner="team") for n in range(130)})
    since = from_now(duly)
    duly.client.batch(patch={f"j{n}": {"owner": "wrong"} for n in range(130)})
    duly.client.delete_job("j7")

    def meanwhile():
        duly.world.advance(1)
        duly.client.update_job("j3", {"owner": "mended"})

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("duly.cli.history.confirm", lambda question, yes: meanwhile())
        outcome = duly.run(f"revert --since {since} --prefix j")
    assert (outcome.code, "job j3 was left alone" in outcome.err) == (1, True)
    owners = {each["id"]: each["owner"] for each in duly.client.list_jobs()}
    assert owners == {f"j{n}": "team" for n in range(130)} | {"j3": "mended"}


@pytest.mark.parametrize(
    "flags", ["", "--prefix a", "a --by x", "flow/f", "a --since 1h --to 1", "--since 1h --by="]
)
def test_a_revert_that_does_not_say_what_to_undo_is_refused_before_any_request(duly, flags):
    assert (duly.run(f"revert {flags} --yes").code, duly.requests) == (1, [])


def test_one_named_thing_can_be_reverted_by_itself(duly):
    for rate in (1, 2):
        since = from_now(duly)
        for name in "fg":
            duly.client.put_flow(name, rate=rate)
    assert "rate: 2 -> 1" in duly.run(f"revert flow/f --since {since} --yes").out
    assert [each["rate"] for each in duly.client.list_flows()] == [1, 2]


def test_undelete_brings_jobs_back(duly):
    duly.client.put_job("a", job())
    duly.client.delete_job("a")
    assert "Undeleted a." in duly.run("undelete a").out
    assert "no deleted job b" in duly.run("undelete b").err


@pytest.mark.parametrize("entry", [MONTHLY, MONTHLY | {"schedule": {"at": "2027-06-01T09:00:00Z"}}])
def test_a_job_that_is_pruned_before_its_time_and_applied_after_it_keeps_its_run_and_its_pause(
    duly, apply, entry
):
    entry, clock = job() | entry, duly.world.clock
    apply(a=entry, held=job(), other=job())
    duly.client.pause_job("held")
    duly.world.advance(55 * 60)
    apply("--prune", other=job())
    duly.world.advance(15 * 60)
    assert format_time(clock.now()).startswith("2027-06-01T09:10")
    again = {"a": entry | {"payload": "new"}, "held": job(), "other": job()}
    assert "follows missed: once" in apply("--dry-run", **again).err
    assert "comes back paused" in apply(**again).err
    duly.world.advance(10)
    (run,) = duly.client.list_runs("a")
    assert (run["due_at"], run["state"]) == ("2027-06-01T09:00:00Z", "succeeded")
    assert [each.delivery.payload.text for each in duly.world.arrivals if each.delivery.job_id == "a"] == [
        "new"
    ]
    assert duly.client.get_job("held")["state"] == "paused"


def test_a_job_that_was_deleted_by_hand_is_new_when_it_is_applied_again(duly, apply):
    apply(a=job())
    duly.client.pause_job("a")
    duly.client.delete_job("a")
    apply(a=job())
    assert duly.client.get_job("a")["state"] == "active"
