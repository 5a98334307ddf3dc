"""The change log, as its readers see it."""

import pytest

from duly.core.schedule.times import DAY, format_time
from duly.engine.operations.history import changes
from tests.support.api import CALLER, job

HOOK = {"type": "http", "url": "https://example.com/hook"}


def log(api, path="changes", **query):
    """Oldest first."""
    return [(each["name"], each["action"]) for each in reversed(api.items(path, **query))]


def test_an_edit_has_its_caller_and_the_old_and_new_value_of_each_changed_field(api):
    api.put("jobs/a", job(owner="one", payload={"n": 1}))
    api.patch("jobs/a", {"owner": "two", "payload": {"n": 2}})
    edited, created = api.items("changes")
    assert (edited["kind"], edited["by"], edited["version"]) == ("job", CALLER, 2)
    assert edited["old"] == {"payload": {"n": 1}, "owner": "one"}
    assert edited["new"] == {"payload": {"n": 2}, "owner": "two"}
    assert (created["old"], created["new"]["owner"]) == (None, "one")
    assert api.items("jobs/a/changes") == [edited, created]


def test_the_largest_payloads_are_kept_on_both_sides_of_an_edit_and_past_a_delete(api):
    old, new = '"' * 240_000, "é" * 120_000
    api.put("jobs/a", job(payload=old))
    api.put("jobs/a", job(payload=new))
    api.delete("jobs/a")
    api.world.auditor.audit(20)
    deleted, edited, _ = api.items("changes")
    assert (edited["old"], edited["new"]) == ({"payload": old}, {"payload": new})
    assert deleted["old"]["payload"] == new


def test_a_credential_is_seen_to_change_and_is_never_shown(api):
    for key in ("first-key", "second-key"):
        api.put("jobs/a", job(target=HOOK | {"headers": {"X-Api-Key": key}}))
    api.delete("jobs/a")
    for path in ("changes", "jobs/a/changes", "/v1/admin/namespaces/default/changes"):
        answer = api.get(path)
        assert "first-key" not in answer.text
        assert "second-key" not in answer.text
        assert answer["items"][1]["new"]["target"]["headers"] == {"X-Api-Key": "[hidden] (new)"}


@pytest.mark.parametrize("limit", [1, 2, 50])
def test_the_list_is_cut_by_time_caller_and_prefix(api, limit):
    times = []
    for id in ("a1", "b1", "a2", "a3"):
        times.append(format_time(api.world.clock.now()))
        api.put(f"jobs/{id}", job())
        api.world.advance(10)
    names = lambda **query: [name for name, _ in log(api, limit=limit, **query)]  # noqa: E731
    assert names() == names(by=CALLER) == ["a1", "b1", "a2", "a3"]
    assert names(since=times[1], until=times[2]) == ["b1", "a2"]
    assert names(prefix="a", since=times[1]) == ["a2", "a3"]
    assert names(by="someone-else") == []
    api.refused(422, "until", "GET", "changes", since=times[1], until=times[0])


def test_a_window_reads_only_the_entries_in_it(api, monkeypatch):
    for number in range(200):
        api.put(f"jobs/old-{number}", job(schedule={"delay": "1d"}) if number % 2 else job())
    api.world.advance(60)
    api.put("jobs/new", job())
    read, get = [], api.world.store.get
    monkeypatch.setattr(api.world.store, "get", lambda key: read.append(key) or get(key))
    assert log(api, since=format_time(api.world.clock.now() - 1)) == [("new", "created")]
    assert len(read) < 5


def test_entries_are_found_in_every_partition_of_a_spread_namespace(api):
    api.put("/v1/admin/namespaces/default/index", {"partitions": 4})
    for number in range(12):
        api.put(f"jobs/j{number}", job())
    assert (
        len({row.index.partition for key, row in api.world.store.rows.items() if "change#" in key.sort}) == 4
    )
    assert len(log(api, prefix="j", limit=5)) == 12


def test_a_plain_one_off_stores_no_entry_until_it_is_changed_and_then_its_creation_lasts_400_days(api):
    api.put("jobs/a", job(schedule={"delay": 60}))
    assert not [key for key in api.world.store.rows if key.sort.startswith("change#")]
    assert log(api, "jobs/a/changes") == [("a", "created")]
    api.patch("jobs/a", {"owner": "team"})
    api.world.advance(120)
    api.world.clock.sleep(399 * DAY)
    assert api.get("jobs/a").status == 404
    assert log(api) == log(api, "jobs/a/changes") == [("a", "created"), ("a", "edited")]
    api.world.clock.sleep(2 * DAY)
    assert log(api) == []


def test_whoever_triggers_cancels_redrives_or_backfills_is_named_with_any_force(api):
    api.put("jobs/a", job(missed="skip"))
    api.post("jobs/a/pause", {})
    api.world.advance(7200)
    run = api.post("jobs/a/trigger", headers={"Idempotency-Key": "once"})["id"]
    api.post("jobs/a/trigger", headers={"Idempotency-Key": "once"})
    for verb, body in (("cancel", None), ("redrive", {"force": True})):
        api.world.clock.sleep(0.01)
        api.post(f"jobs/a/runs/{run}/{verb}", body)
    span = {"start": "2027-06-01T09:00:00Z", "end": "2027-06-01T10:00:00Z"}
    api.world.clock.sleep(0.01)
    api.post("jobs/a/backfill", span | {"dry_run": True})
    api.post("jobs/a/backfill", span)
    entries = api.items("changes")
    assert [(each["action"], each["run_id"], each["force"], each["by"]) for each in entries[:4]] == [
        ("backfilled", None, False, CALLER),
        ("redriven", run, True, CALLER),
        ("cancelled", run, False, CALLER),
        ("triggered", run, False, CALLER),
    ]
    assert entries[0]["new"] == span | {"count": 2}
    assert api.items("jobs/a/changes", limit=1) == entries == api.items("jobs/a/changes", limit=3)


def test_a_redirected_target_shows_where_it_went_before_and_a_put_that_changes_nothing_leaves_no_entry(api):
    other = HOOK | {"url": "https://example.org/hook"}
    for target in (HOOK, HOOK, other):
        api.put("targets/t", target)
    api.put("flows/f", {"rate": 1})
    api.put("flows/f", {"rate": 2})
    api.put("flows/f", {"rate": 3}, dry_run="true")
    api.put("calendars/c", {"dates": ["2027-12-25"]})
    api.delete("calendars/c", force="true")
    api.put("maintenance", {"note": "moving"})
    api.delete("maintenance")
    created, redirected, _, faster, _, deleted, started, ended = reversed(api.items("changes"))
    assert (created["kind"], created["name"], created["action"]) == ("target", "t", "created")
    assert [redirected[side]["target"]["url"] for side in ("old", "new")] == [HOOK["url"], other["url"]]
    assert (faster["old"], faster["new"], faster["by"]) == ({"rate": 1}, {"rate": 2}, CALLER)
    assert (deleted["old"]["dates"], deleted["new"], deleted["force"]) == (["2027-12-25"], None, True)
    assert (started["action"], started["note"]) == ("started", "moving")
    assert (ended["action"], ended["by"]) == ("ended", CALLER)


def test_of_subscriptions_quotas_and_keys_a_reader_learns_only_who_changed_one_and_when(api):
    admin = "/v1/admin/namespaces/default"
    api.put("subscriptions/pager", {"target": HOOK})
    api.delete("subscriptions/pager")
    api.put(admin, {"rate": 777})
    secrets = [api.post(f"{admin}/api-keys", {"name": "shop", "role": "read"})["key"]]
    api.delete(f"{admin}/api-keys/shop")
    secrets.append(api.post("signing-key/rotate")["key"])

    seen, in_full = api.get("changes"), api.get(f"{admin}/changes")
    assert [(each["kind"], each["action"], each["by"]) for each in reversed(seen["items"])] == [
        ("subscription", "created", CALLER),
        ("subscription", "deleted", CALLER),
        ("quotas", "edited", CALLER),
        ("api_key", "created", CALLER),
        ("api_key", "revoked", CALLER),
        ("signing_key", "rotated", CALLER),
    ]
    for word in ("pager", HOOK["url"], "777", "shop"):
        assert word in in_full.text
        assert word not in seen.text
    stored = [row.data for key, row in api.world.store.rows.items() if key.sort.startswith("change#")]
    assert not any(secret in text for secret in secrets for text in stored)


def test_a_restored_job_names_whoever_restored_it(api):
    section = "/v1/admin/namespaces/default/backup/jobs"
    api.put("jobs/a", job())
    entries = api.items(section)
    api.delete("jobs/a")
    api.post(f"{section}/restore", {"entries": entries})
    assert log(api) == [("a", "created"), ("a", "deleted"), ("a", "restored")]


@pytest.mark.parametrize("limit", [1, 2, 50])
def test_a_plain_one_offs_creation_is_in_the_namespaces_list_once_for_as_long_as_the_job(api, limit):
    for id in ("c", "b-1", "b", "a"):
        api.put(f"jobs/{id}", job() if id == "b-1" else job(schedule={"delay": 60}))
        api.world.advance(1)
    since = format_time(api.world.clock.now() - 2)
    api.patch("jobs/b", {"owner": "team"})
    api.world.advance(120)
    created = [(id, "created") for id in ("c", "b-1", "b", "a")]
    assert log(api, limit=limit) == log(api, limit=limit, by=CALLER) == [*created, ("b", "edited")]
    assert log(api, limit=limit, since=since, prefix="a") == [("a", "created")]
    assert log(api, limit=limit, until=since) == created[:3]
    assert log(api, by="someone-else") == []
    assert api.items("changes", prefix="c") == api.items("jobs/c/changes")
    assert [each["id"] for each in api.items("jobs", limit=limit)] == ["a", "b", "b-1", "c"]
    api.world.clock.sleep(40 * DAY)
    assert log(api) == [*created[1:3], ("b", "edited")]


def test_a_list_that_may_lack_one_offs_says_so_and_a_prefix_makes_it_whole(api, monkeypatch):
    monkeypatch.setattr(changes, "MOST_JOBS_SEARCHED", 2)
    for id in ("a1", "a2", "b"):
        api.put(f"jobs/{id}", job(schedule={"delay": 60}))
    assert "prefix" in api.get("changes")["warnings"][0]
    narrower = api.get("changes", prefix="a")
    assert (len(narrower["items"]), narrower["warnings"]) == (2, [])
