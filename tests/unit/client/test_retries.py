"""Whatever the network loses, nothing is done twice and no success is reported as a failure."""

import threading
import time

import pytest

from duly import Callback, Client
from duly.client import Conflict, NotFound, OutcomeUnknown, ServerError, Throttled, Unreachable
from duly.core.model.delivery import Result
from duly.engine.operations.history.purges import Purge
from duly.loopback import LoopbackServer, Response, listen, problem
from duly.ports import Unavailable
from tests.support.served import closed_url, job


def failed_run(duly):
    duly.world.answer = lambda delivery: Result("error", status=400, rejected=True)
    duly.client.put_job("a", job(delay=0))
    duly.world.advance(5)
    return next(duly.client.list_runs("a"))["id"]


def test_a_create_whose_reply_is_lost_makes_one_job(duly):
    duly.lose_reply("POST")
    created = duly.client.create_job(job())
    assert [each["id"] for each in duly.client.list_jobs()] == [created["id"]]


def test_a_trigger_whose_reply_is_lost_makes_one_run(duly):
    duly.client.put_job("a", job())
    duly.lose_reply("POST", then=lambda: duly.world.advance(5))
    run = duly.client.trigger_job("a")
    duly.world.advance(5)
    assert [arrival.delivery.run_id for arrival in duly.world.arrivals] == [run["id"]]


def test_a_conditional_put_is_not_refused_by_its_own_first_try(duly):
    duly.lose_reply("PUT")
    assert duly.client.put_job("a", job(), if_absent=True)["version"] == 1
    duly.lose_reply("PUT")
    assert duly.client.put_job("a", job(owner="ops"), if_version=1)["version"] == 2


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("in_batch", [False, True])
def test_a_delay_that_runs_before_its_lost_reply_is_missed_runs_once(duly, restart, in_batch):
    duly.lose_reply("POST" if in_batch else "PUT", then=lambda: duly.world.advance(5))
    if in_batch:
        assert duly.client.batch({"a": job(delay=1)}, restart=restart)[0]["error"] is None
    else:
        assert duly.client.put_job("a", job(delay=1), restart=restart)["state"] == "done"
    duly.world.advance(5)
    assert duly.world.delivered("a") == [1]


def test_a_lost_reply_does_not_hide_that_a_delay_had_already_run(duly):
    duly.client.put_job("a", job(delay=1))
    duly.world.advance(5)
    duly.lose_reply("PUT")
    with pytest.raises(Conflict):
        duly.client.put_job("a", job(delay=1))


def test_a_copy_is_not_made_stale_by_its_own_first_try(duly):
    copy = duly.client.put_job("a", job())
    duly.lose_reply("PUT")
    assert duly.client.put_job("a", copy | {"owner": "ops"})["version"] == 2


def test_a_conditional_patch_whose_reply_is_lost_says_so(duly):
    duly.client.put_job("a", job())
    duly.lose_reply("PATCH")
    with pytest.raises(OutcomeUnknown):
        duly.client.update_job("a", {"owner": "ops"}, if_version=1)


@pytest.mark.parametrize("purge", [False, True])
def test_a_delete_whose_reply_is_lost_succeeds_without_claiming_to_know_more(duly, purge):
    duly.client.put_job("a", job(delay=60))
    duly.lose_reply("DELETE")
    assert duly.client.delete_job("a", purge=purge) == {
        "prevented": None,
        "run": None,
        "purged": purge or None,
    }
    with pytest.raises(NotFound):
        duly.client.delete_job("a")


def test_a_delete_that_never_arrived_is_sent_again(duly):
    duly.client.put_job("a", job(delay=60))
    duly.lose_request("DELETE")
    assert duly.client.delete_job("a")["prevented"] is True


@pytest.mark.parametrize("arrived", [True, False])
def test_a_redrive_happens_once_even_if_the_run_fails_again_before_the_retry(duly, arrived):
    run_id = failed_run(duly)
    if arrived:
        duly.lose_reply("POST", "/redrive", then=lambda: duly.world.advance(10))
    else:
        duly.lose_request("POST", "/redrive")
    assert duly.client.redrive_run("a", run_id, force=True)["redrives"] == 1
    duly.world.advance(10)
    assert len(duly.world.arrivals) == 2


@pytest.mark.parametrize(("arrived", "pause"), [(True, 0), (True, 5), (False, 0)])
def test_a_retry_that_is_redriven_gets_one_attempt_whatever_is_lost(duly, arrived, pause):
    duly.world.answer = lambda delivery: Result("error", 503)
    duly.client.put_job("a", job(delay=0, retry={"backoff": "10m"}))
    duly.world.advance(5)
    if arrived:
        duly.lose_reply("POST", "/redrive", then=lambda: duly.world.advance(pause))
    else:
        duly.lose_request("POST", "/redrive")
    duly.client.redrive_run("a", next(duly.client.list_runs("a"))["id"])
    duly.world.advance(10)
    assert len(duly.world.arrivals) == 2


def test_a_redrive_that_never_arrived_is_sent_again_though_the_retry_has_been_held_since(duly, monkeypatch):
    duly.world.answer = lambda delivery: Result("error", 503)
    for number in range(9):
        duly.client.put_job(f"job-{number}", job(delay=0))
    duly.client.put_job("a", job(delay=1, retry={"backoff": 60}))
    duly.world.advance(45)
    duly.lose_request("POST", "/redrive")
    monkeypatch.setattr("duly.client.calls.sleep", lambda _: duly.world.advance(20))
    run = duly.client.redrive_run("a", next(duly.client.list_runs("a"))["id"])
    duly.world.advance(3)
    assert (run["held_by"], len(duly.world.delivered("a"))) == (None, 2)


def test_a_bulk_redrive_whose_reply_is_lost_is_not_repeated(duly):
    failed_run(duly)
    duly.lose_reply("POST", "/redrive", then=lambda: duly.world.advance(10))
    with pytest.raises(OutcomeUnknown):
        duly.client.redrive_failed_runs()
    duly.world.advance(10)
    assert len(duly.world.arrivals) == 2


def test_a_rotation_whose_reply_is_lost_happens_once(duly):
    duly.lose_reply("POST", "/rotate")
    assert duly.client.rotate_signing_key() == duly.client.get_signing_key()
    assert len(duly.sent("POST", "/rotate")) == 1


def test_a_worker_keeps_its_claim_and_its_result_when_replies_are_lost(duly):
    duly.world.answer = lambda delivery: Result("accepted", status=202)
    duly.client.put_job("a", job(delay=0, completion="callback"))
    duly.world.advance(5)
    callback = Callback(f"{duly.url}/v1/callbacks", duly.world.arrivals[0].delivery.callback_token)
    duly.lose_reply("POST", "/start")
    duly.lose_reply("POST", "/succeed")
    assert callback.start()["attempt"] == 1
    callback.succeed()
    assert next(duly.client.list_runs("a"))["state"] == "succeeded"


def test_a_purge_goes_on_until_the_history_has_gone(duly, monkeypatch):
    failed_run(duly)
    purge, out_of_time = Purge.deleted_job, [True, True]
    monkeypatch.setattr(
        Purge, "deleted_job", lambda *args: not out_of_time.pop() if out_of_time else purge(*args)
    )
    assert duly.client.delete_job("a", purge=True)["run"]["state"] == "failed"
    assert duly.world.history("a") == []


def test_a_busy_table_leaves_a_request_in_doubt_and_the_gateways_throttle_does_not(duly):
    failed_run(duly)
    duly.answer("POST", "/redrive", problem(429, "The table is busy, or did not answer."))
    with pytest.raises(Throttled):
        duly.client.redrive_failed_runs()
    duly.answer("POST", "/redrive", Response(429, {}, b'{"message": "Too Many Requests"}'))
    assert [each["redriven"] for each in duly.client.redrive_failed_runs()] == [True]


def test_a_throttled_request_waits_as_long_as_it_is_asked_to(duly):
    duly.answer("PUT", "", Response(429, {"Retry-After": "7"}, b'{"message": "Too Many Requests"}'))
    assert duly.client.put_job("a", job())["version"] == 1
    assert duly.waits == [7]


def test_the_items_of_a_batch_that_met_a_busy_table_are_sent_again(duly, monkeypatch):
    commit, refusals = duly.world.store.commit, []

    def busy_for_one_request(writes):
        if len(duly.requests) == 1 and any(write.key.partition.endswith("#b") for write in writes):
            refusals.append(writes)
            raise Unavailable("throttled")
        commit(writes)

    monkeypatch.setattr(duly.world.store, "commit", busy_for_one_request)
    items = duly.client.batch({"a": job(), "b": job(), "c": job()})
    assert refusals
    assert [(item["id"], item["status"]) for item in items] == [("a", 201), ("b", 201), ("c", 201)]


@pytest.mark.parametrize(("status", "error"), [(429, Throttled), (502, ServerError)])
def test_retries_end(duly, status, error):
    for _ in range(3):
        duly.answer("GET", "", Response(status, {}, b"<html>"))
    with pytest.raises(error):
        Client(duly.url, retries=2).get_job("a")
    assert len(duly.requests) == 3


def test_a_request_in_doubt_is_never_reported_as_one_that_changed_nothing(duly):
    duly.lose_reply("PUT")
    duly.answer("PUT", "", Response(429, {}, b"{}"))
    with pytest.raises(OutcomeUnknown):
        Client(duly.url, retries=1).put_job("a", job())


def test_a_refused_connection_is_unreachable():
    with pytest.raises(Unreachable, match="Connection refused"):
        Client(closed_url(), retries=0).put_job("a", job())


def test_a_reply_may_take_the_whole_timeout_and_not_only_the_time_to_connect(monkeypatch):
    def slow(request):
        time.sleep(0.5)
        return Response(200, {}, b"{}")

    monkeypatch.setattr("duly.client.transport._CONNECT_TIMEOUT", 0.2)
    server = LoopbackServer(listen(0), slow)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        assert Client(server.url, timeout=30).request("GET", "/v1/health").status == 200
    finally:
        server.shutdown()
        server.server_close()
