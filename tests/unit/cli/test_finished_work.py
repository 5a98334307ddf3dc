"""Commands that are run again repeat no finished work, and a file that is cut short deletes little."""

import json

import pytest

from duly.client import InvalidRequest
from duly.core.schedule.times import DAY
from duly.core.storage.rows import ANY, Delete
from tests.support.served import HOOK, job


@pytest.fixture
def apply(duly, tmp_path):
    def run(jobs, flags="", **top):
        (tmp_path / "jobs.json").write_text(json.dumps({"jobs": jobs} | top))
        return duly.run(f"apply {flags}", tmp_path / "jobs.json")

    return run


def scheduled(**schedule):
    return job() | {"schedule": schedule, "jitter": 0}


FINITE = {
    "delay": scheduled(delay="10s"),
    "count": scheduled(every="10s", count=2),
    "rule": scheduled(rrule="FREQ=SECONDLY;INTERVAL=10;COUNT=1"),
    "at": scheduled(at="2027-06-01T08:00:10Z"),
}


@pytest.mark.parametrize("top", [{}, {"managed_by": "billing"}])
@pytest.mark.parametrize("made_by_hand", [False, True])
def test_apply_never_repeats_finished_work(duly, apply, top, made_by_hand):
    if made_by_hand:
        duly.client.batch({id: each | top for id, each in FINITE.items()})
        duly.world.advance(30)
    assert apply(FINITE, **top).code == 0
    duly.world.advance(30)
    for jobs in (FINITE, {id: each | {"owner": "b"} for id, each in FINITE.items()}):
        duly.world.outage(1000 * DAY)
        assert apply(jobs, "--allow-past", **top).code == 0
        assert duly.world.timers() == []
    assert [duly.world.delivered(id) for id in FINITE] == [[10], [10, 20], [10], [10]]


def test_a_new_delay_or_rhythm_in_the_file_does_not_run_a_finished_job(duly, apply):
    apply(FINITE)
    duly.world.advance(30)
    duly.world.outage(40 * DAY)
    outcome = apply({"delay": scheduled(delay="5s"), "count": scheduled(every="5s", count=2)})
    assert (outcome.code, "duly trigger delay" in outcome.err, "stays finished" in outcome.err) == (
        0,
        True,
        True,
    )
    assert duly.world.timers() == []


def test_a_declared_job_stays_finished_after_a_move(duly, apply, tmp_path):
    apply({"count": FINITE["count"]})
    duly.world.advance(15)
    apply({"count": scheduled(every="5s", count=2)})
    duly.ok("backup", tmp_path / "backup")
    duly.world.store.commit([Delete(key, ANY) for key in duly.world.store.rows if "#count" in key.partition])
    duly.ok("restore", tmp_path / "backup")
    duly.world.advance(30)
    duly.world.outage(40 * DAY)
    apply({"count": scheduled(every="5s", count=2)})
    assert duly.world.timers() == []
    assert duly.world.delivered("count") == [10, 20]


def test_a_bulk_edit_of_the_zone_runs_no_finished_job(duly):
    duly.client.batch(FINITE)
    duly.world.advance(30)
    assert "Edited 4 jobs" in duly.ok("edit --where-state done --timezone Asia/Tokyo --yes").out
    duly.world.advance(30)
    assert len(duly.world.arrivals) == 5


def test_create_and_edit_restart_a_delay_when_told_to(duly):
    create = f"create a --delay 10s --to {HOOK}"
    duly.ok(create)
    duly.world.advance(20)
    for refused in (create, f"{create} --replace"):
        outcome = duly.run(refused)
        assert (outcome.code, "--restart" in outcome.err) == (1, True)
    for restart in (f"{create} --restart", "edit a --restart"):
        duly.ok(restart)
        duly.world.advance(20)
    assert duly.world.delivered("a") == [10, 30, 50]


@pytest.mark.parametrize(
    ("stored", "listed", "flags", "refused"),
    [
        (6, 0, "", True),
        (6, 0, "--yes", True),
        (11, 5, "", True),
        (6, 0, "--max-deletes 5", True),
        (3, 1, "--max-deletes 1", True),
        (6, 0, "--max-deletes 6", False),
        (5, 0, "", False),
        (12, 6, "", False),
    ],
)
def test_prune_refuses_to_delete_most_of_a_label(duly, apply, stored, listed, flags, refused):
    duly.client.batch({f"j{n}": job(managed_by="billing") for n in range(stored)})
    jobs = {f"j{n}": job(owner="new") for n in range(listed)}
    outcome = apply(jobs, f"--prune {flags}", managed_by="billing")
    owners = [each["owner"] for each in duly.client.list_jobs()]
    assert (outcome.code, owners) == ((1, [None] * stored) if refused else (0, ["new"] * listed))
    assert (f"use --max-deletes {stored - listed}" in outcome.err) == refused


def test_a_dry_run_shows_the_plan_that_prune_would_refuse(duly, apply):
    duly.client.batch({f"j{n}": job(managed_by="billing") for n in range(6)})
    outcome = apply({}, "--prune --dry-run --exit-code", managed_by="billing")
    assert (outcome.code, "6 deleted" in outcome.out, "--max-deletes 6" in outcome.err) == (3, True, True)


def test_another_delay_does_not_run_a_finished_job_unless_told_to(duly):
    duly.ok(f"create a --delay 10s --to {HOOK}")
    duly.world.advance(20)
    assert "--restart" in duly.run(f"create a --delay 9s --to {HOOK} --replace").err
    assert duly.world.timers() == []


@pytest.mark.parametrize(("retention", "days"), [("none", 40), ("7d", 10)])
def test_a_past_time_is_refused_even_if_retention_was_raised_after_its_history_expired(duly, retention, days):
    duly.ok(f"quota set --retention {retention}")
    duly.client.put_job("a", FINITE["at"])
    duly.world.advance(20)
    duly.world.outage(days * DAY)
    duly.ok("quota set --retention 400d")
    with pytest.raises(InvalidRequest, match="cannot know whether it ran"):
        duly.client.put_job("a", FINITE["at"])
