import codecs
import json
import os
import stat
from decimal import Decimal
from pathlib import Path

import pytest

from duly.client import Client
from duly.core.model.delivery import Result
from duly.core.schedule.times import format_time
from duly.core.storage.rows import ANY, Delete
from duly.formats import exact_json
from duly.targets import TargetSettings, build_targets
from duly.wire.named import NAMED_KINDS, SUBSCRIPTION
from tests.support.api import Service
from tests.support.served import HOOK, Served, job, serving
from tests.support.world import START, SeededIds, VirtualClock, World


@pytest.fixture
def new(capsys):
    """A second deployment."""
    other = Served(capsys)
    other.world.ids.new = SeededIds(1).new
    with serving(other) as other.url, Client(other.url) as other.client:
        yield other


@pytest.fixture
def house(duly, new, tmp_path):
    class House:
        file = tmp_path / "duly.backup"

        def back_up(self, *flags, stop=True):
            if stop:
                duly.ok("maintenance start")
                duly.world.advance(20)
            return duly.ok("backup", self.file, *flags)

        def restore(self, *flags, after=0):
            if (behind := duly.world.now + after - new.world.now) > 0:
                new.world.outage(behind)
            return duly.run("restore", self.file, "--url", new.url, *flags)

        def move(self, *flags, after=0):
            self.back_up(*flags)
            outcome = self.restore(after=after)
            assert outcome.code == 0, outcome.err

        def move_back(self, *flags):
            new.client.start_maintenance()
            new.world.advance(5)
            duly.ok("backup", self.file, "--url", new.url)
            duly.world.outage(new.world.now - duly.world.now)
            outcome = duly.run("restore", self.file, *flags)
            duly.world.advance(100)
            duly.ok("maintenance end")
            return outcome

        def delivered(self, id):
            return sorted(duly.world.delivered(id) + new.world.delivered(id))

    return House()


def test_every_job_and_setting_of_every_namespace_comes_back_as_it_was(duly, new, house):
    client = duly.client
    client.put_quotas(rate=50, min_interval=1, retention="3d")
    client.put_job_index(4)
    client.put_flow("exports", rate=2, paused=True)
    client.put_calendar("closed", ["2027-06-02"], weekdays=["SAT"])
    client.put_target("hook", {"type": "http", "url": "https://example.com/", "headers": {"X-A": "b"}})
    client.put_job("named", job(target={"type": "named", "name": "hook"}))
    chat = {
        "target": {"type": "http", "url": "https://example.com/chat"},
        "format": "slack",
        "on": ["failed"],
    }
    client.with_namespace("only-a-subscription").named(SUBSCRIPTION).put("chat", chat)
    client.with_namespace("only-a-flow").put_flow("f", concurrency=1)
    moving = {"rrule": "FREQ=DAILY;BYHOUR=7", "count": 9, "exclude": "closed", "on_excluded": "next"}
    client.put_job("moving", job() | {"schedule": moving})
    client.put_job("phase", job(every="7h", payload={"n": Decimal("1.10"), "é": "🙂"}, flow="exports"))
    client.put_job("delay", job(delay="3h", payload="x" * 200_000))
    client.put_job("paused", job(paused=True))
    client.put_job("done", job(delay=1))
    client.with_namespace("billing").put_job("other", job(cron="0 9 * * *"))
    duly.world.advance(30)
    key = client.get_signing_key()
    house.move(after=600)

    def everything(client):
        for quotas in client.list_namespaces():
            each = client.with_namespace(quotas["name"])
            named = [list(each.named(kind).list()) for kind in NAMED_KINDS]
            yield quotas, each.get_job_index(), named, list(each.list_jobs())

    assert list(everything(new.client)) == list(everything(client))
    assert len(list(new.client.list_namespaces())) == 4
    assert new.world.job("delay").run_id(START) == duly.world.job("delay").run_id(START)
    assert (new.client.get_signing_key(), new.client.get_maintenance()["on"]) == (key, False)
    new.world.advance(60)
    assert new.world.arrivals == []


def test_it_uses_admin_routes_only_and_the_file_is_private_and_has_the_keys(duly, new, house):
    duly.client.put_job("a", job())
    duly.client.get_signing_key()
    house.file.write_text("older")
    duly.requests.clear()
    mask = os.umask(0)
    try:
        assert "is not in maintenance" in house.back_up(stop=False).err
    finally:
        os.umask(mask)
    outcome = house.restore()
    assert (outcome.code, outcome.err) == (0, "")
    assert {request.path.split("/")[2] for request in duly.requests + new.requests} == {"admin"}
    assert stat.S_IMODE(house.file.stat().st_mode) == 0o600
    assert new.client.get_signing_key() == duly.client.get_signing_key()


def test_a_restore_without_keys_says_what_will_break(duly, new, house):
    duly.client.put_job("a", job())
    duly.client.get_signing_key()
    house.back_up("--no-signing-keys")
    assert "whsec_" not in house.file.read_text()
    outcome = house.restore()
    assert (outcome.code, "will answer 401" in outcome.err) == (0, True)


@pytest.mark.parametrize("missed", ["skip", "once"])
def test_a_move_leaves_no_gap_and_no_double_however_long_it_takes(duly, new, house, missed):
    duly.client.put_job("steady", job(missed=missed) | {"schedule": {"every": 30, "count": 20}})
    duly.client.put_job("jitter", job(missed=missed, jitter=50) | {"schedule": {"every": 60, "count": 9}})
    duly.client.put_job("once", job(delay=100, missed=missed))
    duly.world.advance(61)
    house.move(after=300)
    new.world.advance(400)
    assert house.delivered("steady") == list(range(30, 601, 30))
    assert house.delivered("jitter") == list(range(60, 541, 60))
    assert house.delivered("once") == [100]


def test_runs_that_wait_for_a_retry_a_limit_or_each_other_are_carried_over(duly, new, house):
    duly.world.answer = lambda delivery: Result("error", 503)
    duly.client.put_flow("shut", paused=True)
    duly.client.put_job("retry", job(delay=1, retry={"backoff": 200, "max_age": 250}))
    duly.client.put_job("limit", job(delay=1, flow="shut"))
    queue = job(overlap="queue", retry={"backoff": 300}) | {"schedule": {"every": 5, "count": 35}}
    duly.client.put_job("queue", queue)
    duly.world.advance(140)
    duly.client.put_job("late", job(delay=1, retry={"backoff": 10, "max_age": 30}))
    duly.world.advance(3)
    house.move(after=3600)
    new.client.put_flow("shut", paused=False)
    new.world.advance(400)
    for id in ("retry", "late"):
        (first,), (second,) = (
            [a.delivery for a in w.arrivals if a.delivery.job_id == id] for w in (duly.world, new.world)
        )
        assert (second.run_id, second.attempt) == (first.run_id, 2)
    assert house.delivered("limit") == [1]
    assert new.world.delivered("queue") == list(range(5, 176, 5))


def test_an_attempt_in_flight_is_warned_of_and_follows_on_unknown(duly, new, house):
    duly.client.put_job("again", job(delay=1, completion="callback", timeout="1h"))
    duly.client.put_job(
        "never", job(delay=1, completion="callback", timeout="1h", retry={"on_unknown": "fail"})
    )
    duly.world.advance(5)
    assert "2 attempts in flight" in house.back_up().err
    assert duly.world.history("again")[0].attempts[0].lease_id not in house.file.read_text()
    assert house.restore().code == 0
    new.world.advance(30)
    assert [(a.delivery.job_id, a.delivery.attempt) for a in new.world.arrivals] == [("again", 2)]
    assert new.world.history("never")[0].reason == "outcome_unknown"


def test_a_stale_backup_stores_what_came_before_the_time_as_skipped(duly, new, house):
    duly.world.answer = lambda delivery: Result("error", 503)
    duly.client.put_job("a", job(every=100))
    duly.client.put_job("once", job(delay=200))
    duly.client.put_job("retry", job(delay=1))
    duly.world.advance(5)
    house.back_up(stop=False)
    assert house.restore("--at", format_time(START + 400), after=420).code == 0
    new.world.advance(10)
    assert [(a.delivery.job_id, a.delivery.due_at - START) for a in new.world.arrivals] == [("a", 400)]
    first = [new.world.history(id)[0] for id in ("a", "once", "retry")]
    assert [(run.state, run.reason, run.count) for run in first] == [
        ("skipped", "restored", 3),
        ("skipped", "restored", 1),
        ("cancelled", "restored", 1),
    ]
    assert "is still to come" in house.restore("--at", "2030-01-01T00:00Z").err


def test_a_restore_can_be_repeated_and_rewinds_nothing(duly, new, house):
    for number in range(120):
        duly.client.put_job(f"far{number}", job(every="1d"))
    duly.client.put_job("a", job(every=10))
    for _ in range(2):
        duly.client.trigger_job("far0")
    house.back_up()
    new.lose_reply("POST", "jobs/restore")
    assert house.restore().code == 0
    new.world.advance(30)
    results = house.restore("--json", "--overwrite").json()
    assert (results["jobs"]["unchanged"], results["runs"]["unchanged"]) == (121, 1)
    new.world.advance(30)
    assert house.delivered("a") == list(range(10, 81, 10))
    assert len(house.delivered("far0")) == 2


@pytest.mark.parametrize("stopped", [True, False])
def test_a_later_backup_brings_an_earlier_copy_up_to_date(duly, new, house, stopped):
    for id, when in {"once": {"delay": 50}, "steady": {"every": 50}, "far": {"every": "1d"}}.items():
        duly.client.put_job(id, job(**when, missed="all"))
    new.client.start_maintenance()
    house.move()
    duly.ok("maintenance end")
    duly.world.advance(60)
    house.back_up(stop=stopped)
    assert house.restore().code == 0
    new.client.end_maintenance()
    new.world.advance(START + 160 - new.world.now)
    assert (house.delivered("once"), house.delivered("steady")) == ([50], [50, 100, 150])


def test_a_move_back_repeats_nothing_and_goes_on_with_what_is_unfinished(duly, new, house):
    duly.world.answer = lambda delivery: Result("error" if delivery.job_id != "edited" else "succeeded", 503)
    new.world.answer = lambda delivery: Result("error" if delivery.job_id == "still" else "succeeded", 503)
    duly.client.put_job(
        "edited", job(missed="all") | {"schedule": {"every": 100, "end": format_time(START + 9000)}}
    )
    for id in ("retried", "still", "deleted-retry"):
        duly.client.put_job(id, job(delay=1, retry={"backoff": 500, "max_backoff": 500, "max_attempts": 20}))
    duly.client.put_job("deleted", job(every=100))
    duly.world.advance(5)
    duly.client.trigger_job("retried")
    duly.world.advance(5)
    house.move()
    new.client.update_job("edited", {"schedule": {"end": format_time(START + 3500)}})
    for id in ("deleted", "deleted-retry"):
        new.client.delete_job(id)
    new.world.advance(3000)
    duly.world.advance(10)
    duly.client.put_job("made-meanwhile", job(every="1d"))
    outcome = house.move_back()
    assert (outcome.code, "stopped 2 jobs" in outcome.err) == (0, True)
    duly.world.answer = lambda delivery: Result("succeeded", 200)
    duly.world.advance(1200)
    assert house.delivered("edited") == list(range(100, 3501, 100))
    assert [len(house.delivered(id)) for id in ("retried", "deleted", "deleted-retry")] == [4, 0, 1]
    (still,) = duly.world.history("still")
    assert (still.state, still.attempt_count) == ("succeeded", len(house.delivered("still")))
    assert [each["id"] for each in duly.client.list_jobs(state="paused")] == ["deleted"]


def test_a_move_back_does_not_undo_an_edit_here_unless_told_to(duly, new, house):
    duly.client.put_job("a", job(every=100, missed="all"))
    house.move()
    new.world.advance(300)
    new.client.start_maintenance()
    duly.world.outage(new.world.now - duly.world.now + 10)
    duly.client.update_job("a", {"owner": "here"})
    duly.ok("backup", house.file, "--url", new.url)
    assert "edited here" in duly.run("restore", house.file).err
    duly.ok("restore --overwrite", house.file)
    assert (duly.world.job("a").spec.owner, duly.world.job("a").next_due) == (None, START + 400)


@pytest.mark.parametrize("flags", ["", "--overwrite --at now"])
@pytest.mark.parametrize("stop", [True, False])
def test_a_deleted_job_is_restored_past_its_own_runs_and_can_be_deleted_again(duly, house, flags, stop):
    duly.client.put_job("a", job(every=100, missed="all"))
    duly.client.put_job("ran", job(delay=50))
    duly.client.put_job("later", job(delay=1400))
    house.back_up(stop=stop)
    duly.ok("maintenance end")
    duly.world.advance(START + 1250 - duly.world.now)
    for _ in range(2):
        duly.ok("delete a ran later")
        duly.ok(f"restore {flags}", house.file)
    duly.world.advance(200)
    assert [duly.world.delivered(id) for id in ("a", "ran", "later")] == [
        list(range(100, 1401, 100)),
        [50],
        [1400],
    ]
    for command in ("pause a", "edit a --owner me", "delete a"):
        duly.ok(command)
    assert [each["action"] for each in duly.client.list_changes("a")].count("created") == 1


def test_a_job_is_restored_past_runs_whose_history_has_expired(duly, house):
    duly.client.put_job("a", job(missed="all") | {"schedule": {"every": 100, "count": 3}})
    house.back_up()
    duly.ok("maintenance end")
    duly.world.advance(400)
    duly.ok("delete a")
    duly.world.store.commit([Delete(run.key, ANY) for run in duly.world.history("a")])
    duly.ok("restore", house.file)
    duly.world.advance(60)
    assert duly.world.delivered("a") == [100, 200, 300]


def test_a_one_off_from_a_backup_that_is_older_than_history_does_not_run_again(duly, new, house):
    duly.client.put_job("a", job(delay=100))
    house.back_up(stop=False)
    assert house.restore(after=40 * 86400).code == 0
    new.world.advance(60)
    assert (new.world.arrivals, new.world.history("a")[0].reason) == ([], "restored")


def test_a_job_that_replaces_another_does_not_repeat_the_others_work(duly, house):
    duly.client.put_job("a", job(every=100, missed="all"))
    house.back_up(stop=False)
    duly.ok("delete a")
    duly.client.put_job("a", job(every=100, owner="other"))
    duly.world.advance(1250)
    duly.ok("restore --overwrite", house.file)
    duly.world.advance(100)
    assert (duly.world.delivered("a"), duly.world.job("a").spec.owner) == (list(range(100, 1301, 100)), None)


def test_what_came_due_in_a_move_runs_after_the_new_deployments_maintenance(duly, new, house):
    duly.client.put_job("once", job(delay=100, missed="skip"))
    new.client.start_maintenance()
    house.move(after=300)
    new.world.advance(600)
    new.client.end_maintenance()
    new.world.advance(60)
    assert house.delivered("once") == [100]


def test_a_job_that_was_failing_when_it_moved_is_reported_as_recovered(duly, new, house):
    chat = {"target": {"type": "http", "url": "https://example.com/chat"}, "on": ["failing", "recovered"]}
    duly.client.named(SUBSCRIPTION).put("chat", chat)
    duly.world.answer = lambda delivery: Result(
        "error" if delivery.target["url"] == HOOK else "succeeded", 503
    )
    duly.client.put_job("a", job(every=100, retry={"max_attempts": 1}))
    duly.world.advance(350)
    house.move()
    new.world.advance(200)

    def events(world):
        notices = (each.delivery for each in world.arrivals if each.delivery.target["url"].endswith("chat"))
        return [json.loads(each.payload.text)["event"] for each in notices]

    assert (events(duly.world), events(new.world)) == (["failing"], ["recovered"])


def test_some_jobs_are_restored_with_their_runs_and_what_they_lack(duly, new, house):
    for name in ("missing", "differs", "unused"):
        duly.client.put_flow(name, paused=True)
    duly.client.put_job("bill-a", job(delay=1, flow="missing", tags={"team": "x"}))
    duly.client.put_job("bill-b", job(flow="differs", tags={"team": "x"}))
    duly.client.put_job("bill-c", job(tags={"team": "y"}))
    duly.client.put_job("other", job(delay=1, flow="unused", tags={"team": "x"}))
    new.client.put_flow("differs", rate=7)
    duly.world.advance(5)
    house.back_up()
    assert house.restore("--prefix", "bill-", "--tag", "team=x", "--overwrite").code == 0
    assert [each["id"] for each in new.client.list_jobs()] == ["bill-a", "bill-b"]
    assert [(each["name"], each["rate"]) for each in new.client.list_flows()] == [
        ("differs", 7),
        ("missing", None),
    ]
    assert [run["job_id"] for run in new.client.list_all_runs(state="waiting")] == ["bill-a"]
    assert [house.restore("--prefix", text).code for text in ("", "nothing")] == [1, 1]


RELEASED = Path(__file__).parents[2] / "formats" / "file-1.backup"
"""Written by f9771c7's `duly backup --signing-keys`, in maintenance, 153 s after the start."""


def test_a_dry_run_writes_nothing_and_foretells_the_restore(duly):
    duly.world.outage(300)
    duly.client.put_flow("shut", rate=9)
    before = dict(duly.world.store.rows)
    assert "create   default/jobs/once" in duly.ok("restore --dry-run --overwrite", RELEASED).out
    foretold = duly.run("restore --dry-run --json", RELEASED)
    assert duly.world.store.rows == before
    assert (foretold.code, foretold.out) == (1, duly.run("restore --json", RELEASED).out)


def test_a_file_from_the_last_release_restores_whole(duly):
    duly.world.outage(300)
    assert duly.ok("restore", RELEASED).err == ""
    for entry in map(json.loads, RELEASED.read_text().splitlines()[1:-1]):
        if entry["section"] not in ("runs", "signing-keys"):
            saved = duly.client.with_namespace(entry["namespace"]).list_backup_entries(entry["section"])
            (now,) = (each["document"] for each in saved if each["name"] == entry["name"])
            assert _holds(json.loads(exact_json.dumps(now)), entry["document"]), entry["name"]
    assert duly.client.get_signing_key() in RELEASED.read_text()
    duly.ok("flow resume shut")
    duly.world.advance(400)
    sent = {}
    for each in duly.world.arrivals:
        sent.setdefault(each.delivery.job_id, []).append(
            (each.delivery.due_at - START, each.delivery.attempt)
        )
    assert sorted(sent.pop("count")) == [(180, 1), (240, 1), (300, 1), (360, 1)]
    assert sent == {
        "held": [(1, 1)],
        "named": [(133, 1)],
        "once": [(200, 1)],
        "queue": [(50, 2), (100, 1)],
        "retry": [(1, 2)],
        "working": [(1, 2)],
    }


def test_a_run_keeps_its_time_zone_and_an_unknown_one_is_refused(duly, new):
    duly.world.answer = lambda delivery: Result("error", 503)
    duly.client.put_calendar("off", dates=["2099-01-01"])
    schedule = {"cron": "* * * * *", "timezone": "Pacific/Honolulu", "exclude": "off"}
    duly.client.put_job("a", job(schedule=schedule, succeed_within=600, retry={"backoff": 600}))
    duly.world.advance(130)
    (entry,) = duly.client.list_backup_entries("jobs")
    text, zone = exact_json.compact(entry), '"timezone":"Pacific/Honolulu"'
    before, after = text.split('"runs":')
    assert zone in after
    entry = json.loads(f'{before}"runs":{after.replace(zone, zone.replace("Pacific", "Mars"))}')
    reply = Service(new.world).post("/v1/admin/namespaces/default/backup/jobs/restore", {"entries": [entry]})
    assert "Mars/Honolulu" in reply.text
    assert "is not a time zone" in reply.text


def test_a_saved_job_that_could_no_longer_be_created_is_still_restored():
    targets = build_targets(TargetSettings(namespace_roles={"default": "role"}), VirtualClock(0))
    api = Service(World(targets=targets))
    (entry,) = (json.loads(line) for line in RELEASED.read_text().splitlines() if '"plain-secret"' in line)
    assert "never sent over http://" in api.put("jobs/new", entry["document"]).text
    reply = api.post("/v1/admin/namespaces/default/backup/jobs/restore", {"entries": [entry]})
    assert reply["items"] == [{"name": "plain-secret", "result": "created", "error": None}]


def _holds(whole, part):
    if isinstance(part, dict):
        return all(_holds(whole.get(name), value) for name, value in part.items())
    return whole == part


def test_a_backup_warns_of_maintenance_that_will_end_by_itself(duly, house):
    duly.client.put_job("a", job())
    duly.ok("maintenance start --for 1h")
    assert "will fire again" in house.back_up(stop=False).err
    assert house.back_up().err == ""


def test_what_differs_is_kept_unless_told_otherwise_and_the_rest_is_restored(duly, new, house):
    for id in "ab":
        duly.client.put_job(id, job(owner="old"))
    duly.client.put_flow("f", rate=1)
    new.client.put_job("a", job(owner="new"))
    new.client.put_flow("f", rate=2)
    house.back_up()

    def found():
        return [each["owner"] for each in new.client.list_jobs()], new.client.get_flow("f")["rate"]

    outcome = house.restore()
    assert (outcome.code, found()) == (1, (["new", "old"], 2))
    assert "default/jobs/a: A different one" in outcome.err
    new.client.update_job("b", {"owner": "edited"})
    assert (house.restore("--overwrite").code, found()) == (0, (["old", "old"], 1))
    assert new.world.job("a").uid == duly.world.job("a").uid


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: b"", "is empty"),
        (lambda data: data[:-120], "cut off"),
        (lambda data: b"".join(data.splitlines(True)[:-1]), "cut off before its last line"),
        (lambda data: data.replace(b"3600", b"3601"), "checksum"),
        (lambda data: data + data, "after its end"),
        (lambda data: data.replace(b'"duly_backup":1', b'"duly_backup":2'), "upgrade duly"),
        (lambda data: data.decode().encode("utf-16"), "UTF-16"),
        (lambda data: b"jobs: {}\n", "duly apply"),
    ],
)
def test_a_damaged_file_is_refused_before_anything_is_sent(duly, new, house, damage, cause):
    duly.client.put_job("a", job())
    house.back_up(stop=False)
    house.file.write_bytes(damage(house.file.read_bytes()))
    outcome = house.restore()
    assert (outcome.code, cause in outcome.err, new.requests) == (1, True, [])


def test_a_copy_made_in_text_mode_is_still_whole(duly, house):
    duly.client.put_job("a", job())
    house.back_up(stop=False)
    house.file.write_bytes(codecs.BOM_UTF8 + house.file.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    assert "holds 1 job in 1 namespace" in house.restore("--check").out


def test_a_backup_that_fails_leaves_the_last_one_alone(duly, house):
    duly.client.put_job("a", job())
    house.file.write_text("the last one")
    for _ in range(5):
        duly.lose_request("GET", "backup/jobs")
    assert duly.run("backup", house.file).code == 1
    assert [(path.name, path.read_text()) for path in house.file.parent.iterdir()] == [
        ("duly.backup", "the last one")
    ]


@pytest.mark.parametrize("change", [{"uid": "a#b"}, {"next_due": 10**15}, {"anchor": "x"}, {"unheard_of": 1}])
def test_an_entry_that_no_backup_gave_is_refused(duly, new, change):
    duly.client.put_job("a", job())
    (entry,) = json.loads(json.dumps(list(duly.client.list_backup_entries("jobs"))))
    entry["progress"]["data"] |= change
    (item,) = new.client.restore_entries("jobs", [entry])
    assert (item["error"]["status"], new.world.job("a")) == (422, None)
