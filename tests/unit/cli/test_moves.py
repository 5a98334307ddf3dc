from dataclasses import replace

import pytest

from duly import Callback
from duly.api.routes.groups import ROUTES
from duly.cli.output import views
from duly.client import ApiError, Client, InvalidRequest
from duly.core.model.delivery import Result
from duly.core.schedule.times import format_time
from duly.engine.store import reads
from duly.loopback import Response
from tests.support.served import Served, job, serving
from tests.support.world import START, SeededIds

NEW = "https://new.example.com"


def retire(duly):
    return duly.ok("retire --yes --moved-to", NEW)


def test_nothing_starts_in_any_namespace_even_if_its_maintenance_ends(duly):
    billing = duly.client.with_namespace("billing")
    duly.world.answer = lambda delivery: Result("error", 503)
    duly.client.put_job("retried", job(delay=1, retry={"backoff": 30}))
    billing.put_job("a", job(every=60))
    duly.world.advance(5)
    duly.ok("maintenance start --for 1m -n billing")
    assert NEW in retire(duly).out
    assert NEW in duly.run("maintenance end").err
    duly.world.advance(8000)
    assert len(duly.world.arrivals) == 1


def test_a_process_that_has_just_looked_knows_by_the_time_it_answers(duly):
    busy = duly.world.context
    assert not reads.maintenance(busy, "default").is_on(duly.world.now)
    busy.cache.forget = lambda key: None  # Another process's cache is out of the API's reach.
    retire(duly)
    assert reads.maintenance(busy, "default").is_on(duly.world.now)


def test_every_write_is_refused_with_the_new_address(duly):
    duly.client.create_api_key("shop", "read")
    retire(duly)
    duly.world.store.write_units.clear()
    others = set()
    for route in (route for route in ROUTES if route.method != "GET" and "retirement" not in route.path):
        path = route.path.replace("<namespace>", "default").replace("<", "").replace(">", "")
        response = duly.client.request(route.method, path)
        if not (response.status == 410 and NEW in response.json()["detail"]):
            others.add(route.handler.__name__ if route.role != "callback" else "callbacks")
    assert others == {"callbacks", "preview_schedule", "preview_in_namespace", "revoke_api_key", "cancel_run"}
    assert not duly.world.store.write_units
    with pytest.raises(ApiError, match=NEW):
        duly.client.with_namespace("never-used").put_job("a", job())
    duly.client.revoke_api_key("shop")
    assert list(duly.client.list_api_keys()) == []


def test_reads_backups_and_callbacks_still_work(duly, tmp_path):
    duly.world.answer = lambda delivery: Result("accepted", status=202)
    duly.client.put_job("a", job(delay=0, completion="callback", timeout="1h"))
    duly.world.advance(5)
    retire(duly)
    with Callback(f"{duly.url}/v1/callbacks", duly.world.arrivals[0].delivery.callback_token) as callback:
        callback.succeed()
    assert next(duly.client.list_runs("a"))["state"] == "succeeded"
    assert duly.ok("backup", tmp_path / "duly.backup").err == ""


def test_why_list_doctor_and_health_say_where_it_went(duly):
    duly.client.put_job("a", job(every=60))
    assert "moved_to" not in duly.client.health()
    retire(duly)
    duly.world.advance(70)
    assert duly.client.health()["moved_to"] == NEW
    assert f"retired, and starts nothing. Ask {NEW}" in duly.client.why("a")["summary"]
    assert NEW in duly.ok("list").err
    doctor = duly.run("doctor")
    assert (doctor.code, NEW in doctor.out, "failed: retirement" in doctor.err) == (1, True, True)


def test_a_job_that_has_moved_is_not_reported_overdue(duly):
    duly.client.put_job("a", job(every=300, succeed_within=60))
    retire(duly)
    duly.world.advance(700)
    assert list(duly.client.list_failing()) == []


def test_undoing_it_fires_nothing_until_maintenance_is_ended(duly):
    billing = duly.client.with_namespace("billing")
    for client in (duly.client, billing):
        client.put_job(client.namespace, job(every=100, missed="all"))
    assert "not retired" in duly.run("retire --undo").err
    retire(duly)
    since = billing.get_maintenance()["started_at"]
    duly.world.advance(150)
    duly.ok("retire --undo")
    duly.client.put_job("more", job(every="1d"))
    duly.world.advance(100)
    assert (duly.world.arrivals, billing.get_maintenance()["started_at"]) == ([], since)
    duly.ok("maintenance end")
    duly.world.advance(20)
    assert [each.delivery.job_id for each in duly.world.arrivals] == ["default"] * 2


def test_retiring_again_changes_only_the_address(duly):
    first = duly.client.retire("https://typo.example.com")
    assert duly.client.retire(NEW) == first | {"moved_to": NEW}


@pytest.mark.parametrize("address", ["", "new.example.com", "https://a:b@c.example", f"{NEW}/;x", f"{NEW}\n"])
def test_an_address_that_is_no_plain_url_stops_nothing(duly, address):
    with pytest.raises(InvalidRequest, match="moved_to"):
        duly.client.retire(address)
    assert "moved_to" not in duly.client.health()


@pytest.mark.parametrize("flags", ["", f"--undo --moved-to {NEW}", f"--moved-to {NEW} --yes -n billing"])
def test_an_unclear_command_stops_nothing(duly, flags):
    assert duly.run(f"retire {flags}").code == 1
    assert "moved_to" not in duly.client.health()


@pytest.fixture
def new(duly, capsys, monkeypatch):
    """A second deployment. Both run while a command sleeps."""
    other = Served(capsys)
    other.world.ids.new = SeededIds(1).new

    def sleep(seconds):
        until = max(duly.world.now, other.world.now) + seconds
        for world in (duly.world, other.world):
            world.advance(until - world.now)

    monkeypatch.setattr(views.clock, "sleep", sleep)
    with serving(other) as other.url, Client(other.url) as other.client:
        sleep(5)
        yield other


@pytest.fixture
def move(duly, new, tmp_path):
    return lambda *flags: duly.run("move --yes", tmp_path / "duly.backup", *(flags or ("--to-url", new.url)))


def test_a_move_there_and_back_runs_every_occurrence_once(duly, new, move):
    duly.client.with_namespace("billing").put_job("a", job(cron="* * * * *", missed="all"))
    duly.sleep(130)
    assert move().code == 0
    duly.sleep(200)
    assert duly.client.health()["moved_to"] == new.url
    back = ("--url", new.url, "--to-url", duly.url)
    assert "retire --undo" in move(*back).err
    duly.ok("retire --undo")
    outcome = move(*back)
    assert (outcome.code, "maintenance end --namespace billing" in outcome.err) == (0, True)
    duly.ok("maintenance end -n billing")
    duly.sleep(START + 630 - duly.world.now)
    assert new.world.delivered("a")
    assert sorted(duly.world.delivered("a") + new.world.delivered("a")) == list(range(60, 601, 60))


def test_a_move_that_stops_is_finished_by_the_same_command(duly, new, move):
    duly.client.put_job("a", job(delay=20))
    new.answer("POST", "/jobs/restore", Response(403, {}))
    stopped = move()
    assert (stopped.code, "fire nowhere until this ends" in stopped.err) == (1, True)
    assert move().code == 0
    duly.sleep(30)
    assert (duly.world.delivered("a"), new.world.delivered("a")) == ([], [25])


def test_a_move_that_is_repeated_brings_no_deleted_job_back(duly, new, move):
    duly.client.put_job("a", job(every=60))
    assert move().code == 0
    new.client.delete_job("a")
    outcome = move()
    assert (outcome.code, "would bring them back" in outcome.err) == (1, True)
    assert list(new.client.list_jobs()) == []


def test_a_move_is_not_stopped_by_the_deletion_of_a_job_that_only_the_new_deployment_had(duly, new, move):
    duly.client.put_job("a", job(every=60))
    new.client.put_job("theirs", job(every=60))
    duly.ok("retire --yes --moved-to", f"{new.url}/")
    duly.sleep(1)
    new.world.advance(duly.world.now - new.world.now)
    new.client.delete_job("theirs")
    assert move().code == 0
    assert [each["id"] for each in new.client.list_jobs()] == ["a"]


def test_a_move_waits_for_a_workers_callback(duly, new, move):
    duly.world.answer = lambda delivery: Result("accepted", status=202)
    duly.client.put_job("a", job(delay=0, completion="callback", timeout="2m"))
    duly.sleep(5)
    outcome = move()
    assert (outcome.code, "Waiting for 1 attempt in default (a)" in outcome.err) == (0, True)
    assert "in flight, which" not in outcome.err
    assert duly.world.now > START + 120


def start_long_work(duly):
    duly.world.answer = lambda delivery: Result("accepted", status=202)
    duly.client.put_job("a", job(delay=0, completion="callback", timeout="12h"))
    duly.sleep(5)
    return next(duly.client.list_runs("a"))["id"]


@pytest.mark.parametrize("since", ["show a", "delete a", "edit a --timeout 60"])
def test_a_move_stops_nothing_while_work_may_last_for_hours(duly, new, move, since):
    start_long_work(duly)
    duly.ok(since)
    outcome = move()
    assert (outcome.code, "work in default (a) may last over 20 minutes" in outcome.err) == (1, True)
    assert "moved_to" not in duly.client.health()


def test_a_move_that_is_told_to_wait_goes_on_once_the_work_is_cancelled(duly, new, move):
    run = start_long_work(duly)
    duly.before("GET", run, lambda: duly.client.cancel_run("a", run))
    assert move("--wait", "--to-url", new.url).code == 0
    assert (duly.client.get_run("a", run)["state"], duly.world.now < START + 120) == ("cancelled", True)


def test_a_run_that_has_moved_cannot_be_cancelled_where_it_was(duly, new, move):
    duly.world.answer = lambda delivery: Result("error", 503)
    duly.client.put_job("a", job(delay=0, retry={"backoff": 600}))
    duly.sleep(5)
    assert move().code == 0
    (run,) = duly.client.list_runs("a")
    with pytest.raises(ApiError, match=f"{new.url} .you can still cancel a single running run"):
        duly.client.cancel_run("a", run["id"])


def test_a_move_finds_an_attempt_in_flight_however_old_its_due_time(duly, new, move):
    duly.client.put_job("a", job(at=format_time(START - 86400), overlap="allow"))
    duly.sleep(5)
    (done,) = duly.world.history("a")
    assert duly.world.context.table.replace(replace(done, state="running", ended_at=None))
    assert list(duly.client.list_all_runs(state="running")) == []
    table = duly.world.context.table
    duly.before("GET", done.id, lambda: table.replace(replace(done, revision=table.refresh(done).revision)))
    assert "Waiting for 1 attempt in default (a)" in move().err


def test_a_namespace_that_was_in_maintenance_arrives_in_maintenance(duly, new, move):
    duly.client.put_job("a", job(delay=20))
    duly.ok("maintenance start")
    assert "default is in maintenance there" in move().err
    duly.sleep(60)
    assert new.world.arrivals == []


def test_a_move_that_cannot_work_stops_nothing(duly, new, move, tmp_path):
    assert move("--to-url", duly.url).code == move("--to-region", "eu-west-1").code == 1
    assert "cannot be written" in duly.run("move --yes", tmp_path / "no" / "file", "--to-url", new.url).err
    new.world.outage(600)
    assert "doctor" in move().err
    assert "moved_to" not in duly.client.health()


def test_jobs_that_have_moved_are_not_moved_to_a_second_place(duly, new, move):
    retire(duly)
    assert f"has moved to {NEW}" in move().err
