"""Erasing one user's data."""

from dataclasses import replace

import pytest

from duly.client import InvalidRequest
from duly.core.decisions.history import undoing
from duly.core.model.delivery import Result
from duly.core.model.job import JobRef
from duly.core.schedule.times import DAY
from duly.core.storage.rows import ANY, Put, Row
from duly.engine.audit import remains
from duly.engine.operations.history import purges
from tests.support.served import job

PRIVATE = "diagnosis"
HOURLY = {"every": "1h"}


def put(duly, id, user, schedule=HOURLY, **fields):
    duly.client.put_job(id, job(schedule=schedule, tags={"user": user}, **fields))


def stored(duly):
    return " ".join(f"{key} {row.index} {row.data}" for key, row in duly.world.store.rows.items())


def listed(duly, flags=""):
    return [each["id"] for each in duly.ok(f"list --json {flags}").json()]


def purge_entries(duly):
    entries = duly.client._call.items(duly.client._path("changes"))
    return [entry for entry in entries if entry["action"] == "purged"]


@pytest.fixture
def alice(duly):
    """Jobs that are live, deleted and expired, with payloads, replies and notes. Bob has one too."""
    world = duly.world
    world.answer = lambda sent: Result("error", 500, PRIVATE if "alice" in sent.job_id else "no")
    put(duly, "alice.expired", "alice", {"delay": 10}, payload=PRIVATE, retry={"max_attempts": 1})
    duly.ok("edit alice.expired --payload '\"other\"'")
    world.advance(60)
    world.auditor.audit(20)
    world.skip_to(world.now + 40 * DAY)
    for key, row in list(world.store.rows.items()):
        if row.expires_at and row.expires_at < world.now:
            world.context.table.discard(key)
    for id in ("alice.live", "alice.deleted"):
        put(duly, id, "alice", payload=PRIVATE * 500)
        duly.ok(f"edit {id} --payload '\"{PRIVATE}\"'")
        duly.ok(f"trigger {id}")
        duly.ok(f"pause {id} --note {PRIVATE}")
        duly.ok(f"resume {id}")
    put(duly, "bob", "bob")
    duly.ok("trigger bob")
    world.advance(60)
    duly.ok("delete alice.deleted")
    return ["alice.deleted", "alice.expired", "alice.live"]


@pytest.mark.parametrize("selection", ["--prefix alice.", "--tag user=alice", "--prefix a --tag user"])
def test_a_purge_leaves_nothing_of_its_jobs_but_one_entry_that_counts_them(duly, alice, selection):
    assert duly.ok(f"purge {selection} --yes").out == "Erased 3 jobs.\n"
    assert PRIVATE not in stored(duly)
    assert "alice" not in stored(duly)
    (entry,) = purge_entries(duly)
    assert (entry["new"], bool(entry["by"]), bool(entry["at"])) == ({"jobs": 3}, True, True)
    sent = len(duly.world.arrivals)
    duly.world.advance(3700)
    assert {each.delivery.job_id for each in duly.world.arrivals[sent:]} == {"bob"}
    assert duly.ok(f"purge {selection} --yes").out == "Erased 0 jobs.\n"


def test_a_purge_asks_first_and_a_dry_run_only_lists(duly, alice, monkeypatch):
    before, questions = stored(duly), []
    assert duly.ok("purge --tag user=alice --dry-run").out.split("\n") == [*alice, "Would erase 3 jobs.", ""]
    monkeypatch.setattr("typer.confirm", lambda question, **_: questions.append(question))
    assert duly.run("purge --tag user=alice").code != 0
    assert "3 jobs" in questions[0]
    assert stored(duly) == before
    monkeypatch.setattr("typer.confirm", lambda *_, **__: True)
    assert duly.ok("purge --tag user=alice --json").json() == alice


@pytest.mark.parametrize(
    "flags", ["", "--prefix ''", "--tag ''", "--prefix '' --tag user", "--tag a --tag user"]
)
def test_a_purge_that_could_take_more_than_was_meant_is_refused(duly, flags):
    put(duly, "bob", "bob")
    assert duly.run(f"purge {flags} --yes").code != 0
    assert listed(duly) == ["bob"]


@pytest.mark.parametrize("selection", [{}, {"prefix": ""}, {"tag": ""}, {"prefix": "", "tag": "user"}])
def test_the_api_refuses_an_empty_selection_too(duly, selection):
    with pytest.raises(InvalidRequest):
        duly.client.purge_jobs(**selection)


def test_a_purge_that_takes_many_requests_is_still_one_entry(duly, monkeypatch):
    ids = [f"alice.{n:02}" for n in range(60)]
    duly.client.batch({id: job() for id in ids})
    commit = duly.world.store.commit
    monkeypatch.setattr(
        duly.world.store, "commit", lambda writes: duly.world.clock.sleep(0.2) or commit(writes)
    )
    assert duly.client.purge_jobs(prefix="alice.") == ids
    assert len(duly.sent("POST", "purge")) > 1
    assert [entry["new"] for entry in purge_entries(duly)] == [{"jobs": 60}]


def test_a_purge_by_tag_that_dies_half_way_is_finished_by_the_next(duly, alice, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(purges.Purge, "_finish", lambda *_: 1 / 0)
        assert duly.run("purge --tag user=alice --yes").code
    assert duly.ok("purge --tag user=alice --yes --json").json() == alice
    assert "alice" not in stored(duly)


def test_a_job_that_is_purged_while_it_fires_stores_no_reply(duly):
    world = duly.world
    put(duly, "alice.live", "alice", {"delay": 10})
    world.answer = lambda _: duly.client.purge_jobs(prefix="alice") and Result("succeeded", 200, PRIVATE)
    world.advance(600)
    assert len(world.arrivals) == 1
    assert "alice" not in stored(duly)


def test_a_damaged_job_and_one_that_an_earlier_release_deleted_are_purged_by_prefix(duly):
    for id in ("alice.damaged", "alice.old"):
        put(duly, id, "alice")
    duly.ok("delete alice.old")
    store = duly.world.store
    duly.world.context.table.discard(next(key for key in store.rows if key.sort == "remains"))
    row = store.rows[JobRef("default", "alice.damaged").key]
    duly.world.auditor.audit(20)
    store.commit([Put(Row(row.key, "r", PRIVATE, index=row.index), ANY)])
    assert duly.client.purge_jobs(prefix="alice") == ["alice.damaged", "alice.old"]
    assert [key for key in store.rows if "alice" in key.partition] == []


@pytest.mark.parametrize("erase", ["purge --tag user=alice --yes", "delete alice.live --purge"])
@pytest.mark.parametrize("flags", ["", "--overwrite"])
def test_a_restore_does_not_bring_a_purged_job_back(duly, alice, tmp_path, erase, flags):
    duly.ok("backup", tmp_path / "before")
    duly.ok(erase)
    duly.ok("delete bob")
    assert "alice.live has been purged" in duly.ok(f"restore {flags}", tmp_path / "before").err
    assert listed(duly) == ["bob"]
    assert "alice.live" not in stored(duly)


@pytest.mark.parametrize("kind", ["run#", "order#", "change#", "payload#", "receipt#", "failure#"])
@pytest.mark.parametrize("purged_again", [False, True])
def test_the_auditor_erases_a_row_that_appears_after_its_purge(duly, alice, kind, purged_again):
    put(duly, "alice.live", "alice", payload=PRIVATE * 500, retry={"max_attempts": 1}, overlap="allow")
    duly.ok("trigger alice.live")
    duly.world.advance(60)
    rows = [row for key, row in duly.world.store.rows.items() if key.partition == "job#default#alice.live"]
    late = [row for row in rows if row.key.sort.startswith((kind, "payload#"))]
    assert any(row.key.sort.startswith(kind) for row in late)
    duly.ok("purge --prefix alice. --yes")
    if purged_again:  # As a request that overlaps the first would.
        purges.Purge(duly.world.context, "default", "admin").deleted_job("alice.live")
    duly.world.store.commit([Put(row, ANY) for row in late])
    assert "alice.live" in stored(duly)
    duly.world.outage(600)
    duly.world.auditor.audit(20)
    duly.world.advance(400)
    assert PRIVATE not in stored(duly)
    # The failure's notice leaves its quiet time behind, with the job's id, for a day.
    (left,) = (
        row for key, row in duly.world.store.rows.items() if "alice" in f"{key} {row.index} {row.data}"
    )
    assert left.key.partition == "outboxes#default#alice.live"
    assert left.expires_at <= duly.world.now + DAY


def test_the_auditor_keeps_the_history_of_a_later_job_with_a_purged_id(duly, alice):
    def history():
        return {
            key: row for key, row in duly.world.store.rows.items() if key.partition.endswith("#alice.live")
        }

    late = next(row for key, row in history().items() if key.sort.startswith("order#"))
    duly.ok("purge --prefix alice. --yes")
    put(duly, "alice.live", "alice", payload=PRIVATE * 500)
    duly.ok("edit alice.live --payload 1")
    duly.world.context.table.discard(JobRef("default", "alice.live").key)
    later = history()
    duly.world.store.commit([Put(late, ANY)])
    duly.world.outage(600)
    duly.world.auditor.audit(20)
    assert {key: row for key, row in history().items() if key.sort != "remains"} == later != {}


def rows_of(duly, id):
    return [row for key, row in duly.world.store.rows.items() if key.partition == f"job#default#{id}"]


def audit_with(duly, late):
    duly.world.store.commit([Put(row, ANY) for row in late])
    for _ in range(2):
        duly.world.outage(600)
        duly.world.auditor.audit(20)


@pytest.mark.parametrize("finished", [False, True])
def test_a_damaged_late_row_holds_up_no_other_and_goes_with_the_next_purge(duly, alice, finished):
    if finished:
        duly.ok("cancel alice.live --state retrying --yes")
    rows = rows_of(duly, "alice.live")
    run = next(row for row in rows if row.key.sort.startswith("run#") and bool(row.expires_at) == finished)
    changes = [row for row in rows if row.key.sort.startswith("change#")]
    duly.ok("purge --prefix alice. --yes")
    audit_with(duly, [replace(run, data="{"), *changes])
    assert {row.key.sort for row in rows_of(duly, "alice.live")} == {run.key.sort, "remains"}
    duly.ok("purge --prefix alice. --yes")
    assert rows_of(duly, "alice.live") == []


def test_the_auditor_erases_a_late_entry_for_the_cancel_of_a_deleted_jobs_run(duly):
    put(duly, "a", "alice", completion="callback", timeout=3600)
    duly.world.answer = lambda sent: Result("accepted", 202)
    run = duly.client.trigger_job("a")["id"]
    duly.world.advance(10)
    duly.ok("delete a")
    before = rows_of(duly, "a")
    duly.client.cancel_run("a", run)
    (late,) = (row for row in rows_of(duly, "a") if row not in before and row.key.sort.startswith("order#"))
    duly.ok("purge --prefix a --yes")
    audit_with(duly, [late])
    assert rows_of(duly, "a") == []


def test_the_auditor_keeps_a_row_that_may_belong_to_a_later_job_beyond_what_it_read(duly, alice, monkeypatch):
    def first(kind):
        return next(row for row in rows_of(duly, "alice.live") if row.key.sort.startswith(kind))

    late = first("order#")
    duly.ok("purge --prefix alice. --yes")
    put(duly, "alice.live", "alice", payload=PRIVATE * 500)
    duly.ok("trigger alice.live")
    later = [first("payload#"), first("run#")]
    for row in rows_of(duly, "alice.live"):
        duly.world.context.table.discard(row.key)
    monkeypatch.setattr(remains, "MAX_WRITES", 4)  # It reads the order and the payload, and not the run.
    duly.world.store.commit([Put(row, ANY) for row in (late, *later)])
    remains.list_remains(duly.world.context, [late])
    assert [row for row in rows_of(duly, "alice.live") if row.key.sort != "remains"] == later


def test_a_new_job_under_a_purged_id_can_be_restored(duly, alice, tmp_path):
    duly.ok("purge --prefix alice --yes")
    put(duly, "alice.live", "alice")
    duly.ok("backup", tmp_path / "after")
    duly.ok("delete alice.live")
    duly.ok("restore", tmp_path / "after")
    assert listed(duly) == ["alice.live", "bob"]


def test_deleted_jobs_are_listed_as_they_were_until_they_come_back_or_are_purged(duly, alice):
    duly.ok("delete bob")
    first, _ = duly.ok("list --state deleted --json").json()
    assert (first["id"], first["state"], first["next_due_at"]) == ("alice.deleted", "deleted", None)
    assert first["payload"] == PRIVATE
    assert "deleted" in duly.ok("list --state deleted --prefix b").out
    assert listed(duly, "--state deleted --tag user=bob") == ["bob"]
    assert listed(duly) == ["alice.live"]
    put(duly, "bob", "bob")
    assert listed(duly, "--state deleted") == ["alice.deleted"]
    duly.ok("purge --prefix alice --yes")
    assert listed(duly, "--state deleted") == []


def test_an_undelete_that_races_a_purge_brings_nothing_back(duly, monkeypatch):
    put(duly, "alice.live", "alice", payload=PRIVATE)
    duly.ok("delete alice.live")
    world, undelete = duly.world, undoing.undelete

    def purged_meanwhile(*arguments):
        purges.Purge(world.context, "default", "colleague").matching("alice", None)
        return undelete(*arguments)

    monkeypatch.setattr(undoing, "undelete", purged_meanwhile)
    assert duly.run("undelete alice.live").code
    assert PRIVATE not in stored(duly)
