"""`duly dev` is stopped and started again. Each scenario yields for the outage."""

import time
from collections import Counter

import pytest

from duly.core.model.timer import SLOW_TICK_SECONDS, TICK_SECONDS
from duly.engine.store import ticks
from tests.support.acceptance import every_five_seconds, one_off, settled, soon
from tests.support.dev import Dev, iso, sleep_until, wait_until
from tests.support.receiver import Receiver
from tests.support.scenarios import play_together, scenario

GRACE = 3


@pytest.fixture(scope="module")
def outcomes(request, tmp_path_factory):
    with Receiver() as receiver, Dev(tmp_path_factory.mktemp("data")) as dev:
        # `start`, `start + 5` and `start + 10` fall in the outage, and are past their grace when it ends.
        start = soon(10)

        def outage():
            assert dev.stop() == 0
            assert time.time() < start, "the scenarios took too long to set up"
            sleep_until(start + 10 + GRACE)
            dev.start()
            return dev.client().health()

        return play_together(request, dev, receiver, start, interval=outage)


def ends(runs):
    """What became of each occurrence."""
    return [(run["state"], run["reason"]) for run in runs for _ in range(run["count"])]


SUCCEEDED, MISSED = ("succeeded", None), ("skipped", "missed")


@scenario
def test_a_job_created_before_a_restart_fires_after_it(dev, receiver, start):
    dev.client().put_job("kept", one_off(start + 20, receiver.target(), payload="still here"))
    yield
    (arrival,) = receiver.wait("kept")
    assert (arrival.due_at, arrival.body) == (start + 20, b"still here")
    assert arrival.lag >= 0


@scenario
def test_history_is_kept_and_a_finished_job_does_not_fire_again(dev, receiver, start):
    dev.client().put_job("finished", one_off(soon(0), receiver.target()))
    before = settled(dev.client(), "finished")
    yield
    sleep_until(time.time() + 3)
    assert list(dev.client().list_runs("finished")) == before
    assert len(receiver.arrivals("finished")) == 1


@scenario
def test_missed_skip_runs_nothing_and_explains_each_occurrence(dev, receiver, start):
    dev.client().put_job("skip", every_five_seconds(start, 3, receiver.target(), missed="skip", grace=GRACE))
    yield
    assert ends(settled(dev.client(), "skip", 3)) == [MISSED] * 3
    assert receiver.arrivals("skip") == []
    assert dev.client().why("skip", iso(start + 5))["code"] == "missed"


@scenario
def test_missed_once_runs_only_the_latest(dev, receiver, start):
    dev.client().put_job("once", every_five_seconds(start, 3, receiver.target(), missed="once", grace=GRACE))
    yield
    assert ends(settled(dev.client(), "once", 3)) == [MISSED, MISSED, SUCCEEDED]
    assert [arrival.due_at for arrival in receiver.arrivals("once")] == [start + 10]


@scenario
def test_missed_all_runs_each_occurrence_oldest_first(dev, receiver, start):
    dev.client().put_job("all", every_five_seconds(start, 3, receiver.target(), missed="all", grace=GRACE))
    yield
    assert ends(settled(dev.client(), "all", 3)) == [SUCCEEDED] * 3
    assert [arrival.due_at for arrival in receiver.arrivals("all")] == [start, start + 5, start + 10]


@scenario
def test_missed_all_stops_at_the_catch_up_limit(dev, receiver, start):
    job = every_five_seconds(start, 3, receiver.target(), missed="all", grace=GRACE, catch_up_limit=2)
    dev.client().put_job("limited", job)
    yield
    assert Counter(ends(settled(dev.client(), "limited", 3))) == {SUCCEEDED: 2, MISSED: 1}
    assert len(receiver.arrivals("limited")) == 2


@scenario
def test_a_backfill_runs_what_the_outage_skipped_and_a_repeat_runs_nothing(dev, receiver, start):
    dev.client().put_job(
        "filled", every_five_seconds(start, 2, receiver.target(), missed="skip", grace=GRACE)
    )
    yield
    client = dev.client()
    assert ends(settled(client, "filled", 2)) == [MISSED] * 2
    assert client.backfill_job("filled", iso(start), iso(start + 5))["count"] == 2
    receiver.wait("filled", 2)
    assert client.backfill_job("filled", iso(start), iso(start + 5))["count"] == 0
    assert sorted(arrival.due_at for arrival in receiver.arrivals("filled")) == [start, start + 5]


@scenario
def test_a_pause_holds_and_the_resume_fires_nothing_from_it(dev, receiver, start):
    schedule = {"every": "5s", "start": iso(start)}
    dev.client().put_job("paused", {"schedule": schedule, "target": receiver.target(), "missed": "all"})
    dev.client().pause_job("paused")
    yield
    assert dev.client().get_job("paused")["state"] == "paused"
    resumed = time.time()
    dev.client().resume_job("paused")
    assert receiver.wait("paused")[0].due_at >= int(resumed)
    assert dev.client().why("paused", iso(start + 5))["code"] == "paused"


@scenario
def test_a_retry_and_the_run_queued_behind_it_go_on_in_order(dev, receiver, start):
    client, target = dev.client(), receiver.target(lambda arrival: 503 if arrival.at < start else 200)
    retry = {"backoff": "2s", "max_backoff": "2s"}
    client.put_job("queued", one_off(start, target, overlap="queue", retry=retry))
    first = client.trigger_job("queued")["id"]
    wait_until(lambda: client.get_run("queued", first)["state"] == "retrying")
    yield
    assert ends(settled(dev.client(), "queued", 2)) == [SUCCEEDED] * 2
    *attempts, second = receiver.arrivals("queued")
    assert {arrival.run_id for arrival in attempts} == {first}
    assert (attempts[-1].at > start, second.due_at) == (True, start)


@scenario
def test_sweeps_go_on_at_once_and_no_tick_is_queued_twice(dev, receiver, start):
    health = yield
    assert health["status"] == "ok"
    assert max(shard["age"] for shard in health["shards"]) < 10
    sleep_until(time.time() + 3)
    sqs = dev.aws("sqs")
    url = sqs.get_queue_url(QueueName="duly-dev-ticks")["QueueUrl"]
    queued = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["All"])["Attributes"]
    # For each of two shards: two to three minutes of slow ticks, and the quick ones in between.
    quick = ticks.QUEUED_AHEAD // TICK_SECONDS - ticks.QUEUED_AHEAD // SLOW_TICK_SECONDS
    for_a_shard = int(queued["ApproximateNumberOfMessagesDelayed"]) / 2
    assert 120 // SLOW_TICK_SECONDS <= for_a_shard <= 180 // SLOW_TICK_SECONDS + quick + 2
