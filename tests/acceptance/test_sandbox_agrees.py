"""One set of scenarios, played in the sandbox and on `duly dev`. Both must tell the same story."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from duly import verify
from duly.client import Conflict
from duly.loopback import Response
from duly.testing import Reply, Sandbox
from tests.support.acceptance import UNFINISHED
from tests.support.dev import Dev
from tests.support.receiver import Receiver

SCENARIOS = []
QUICK_RETRY = {"max_attempts": 2, "backoff": "1s"}
# These hold an id, a key, an address or the real time.
VARYING = {"host", "idempotency-key", "webhook-id", "webhook-timestamp", "webhook-signature"}
VARYING |= {"duly-run-id", "duly-due-at", "duly-callback-url", "duly-callback-token"}


class Stage:
    """A namespace with one job, `a`, and a receiver that verifies what it gets."""

    def __init__(self, client):
        self.client, self.received, self._key = client, [], client.get_signing_key()

    def put(self, answer=lambda facts: Reply(200), schedule=None, target=None, **fields):
        def receive(body, headers):
            self.received.append(facts := verify(body, headers, self._key))
            return answer(facts)

        target = self.target(receive) | (target or {})
        self.client.put_job(
            "a", {"schedule": schedule or {"delay": 2}, "target": target, "jitter": 0, **fields}
        )

    def settle(self, count=1):
        """Each run's state and its attempts' outcomes, oldest first, once that many runs have ended."""
        for _ in range(120):
            runs = self.runs()
            if len(runs) >= count and not any(run["state"] in UNFINISHED for run in runs):
                return [(run["state"], *(each["outcome"] for each in run["attempts"])) for run in runs]
            self.wait(0.5)
        raise AssertionError(runs)

    def runs(self):
        return list(self.client.list_runs("a"))[::-1]

    def story(self):
        requests = [
            (
                {name.lower(): name.lower() in VARYING or value for name, value in each.headers.items()},
                each.body,
            )
            for each in self.received
        ]
        attempts = [
            [run["state"], run["reason"], run["origin"], run["redrives"]]
            + [(each["outcome"], each["status"], each["detail"]) for each in run["attempts"]]
            for run in self.runs()
        ]
        return requests, attempts, self.client.get_job("a")["state"]


class InSandbox(Stage):
    def __init__(self, box):
        super().__init__(box.client)
        self._box, self.wait, self.now = box, box.advance, lambda: box.now

    def target(self, receive):
        self._box.answer = lambda delivery: receive(delivery.body, delivery.headers)
        return {"type": "http", "url": "http://127.0.0.1/"}


class OnDev(Stage):
    def __init__(self, client, receiver):
        super().__init__(client)
        self._receiver, self.wait, self.now = receiver, time.sleep, lambda: datetime.now(UTC)

    def target(self, receive):
        def answer(arrival):
            reply = receive(arrival.body, arrival.headers)
            return Response(reply.status_code, reply.headers, reply.text.encode())

        return self._receiver.target(answer)


def scenario(play):
    SCENARIOS.append(play)
    return play


@scenario
def a_one_off_job_arrives_once(stage):
    stage.put(lambda facts: Reply(200, "done"), payload={"customer": 7}, target={"headers": {"X-Team": "a"}})
    assert stage.settle() == [("succeeded", "succeeded")]
    assert [(each.run_id, each.payload) for each in stage.received] == [
        (stage.runs()[0]["id"], {"customer": 7})
    ]


@scenario
def a_recurring_job_keeps_its_period_and_fills_its_template(stage):
    stage.put(schedule={"every": "5s", "count": 2}, payload="é <duly.job_id>", template=True)
    assert stage.settle(2) == [("succeeded", "succeeded")] * 2
    first, second = stage.received
    assert (second.due_at - first.due_at, second.payload) == (timedelta(seconds=5), "é a")


@scenario
def a_retry_keeps_its_run_id_and_waits_as_it_was_asked(stage):
    times = []

    def answer(facts):
        times.append(stage.now())
        return Reply(429, "busy", {"Retry-After": "4"}) if facts.attempt == 1 else Reply(202)

    stage.put(answer, retry=QUICK_RETRY)
    assert stage.settle() == [("succeeded", "error", "accepted")]
    assert len({each.run_id for each in stage.received}) == 1
    assert times[1] - times[0] >= timedelta(seconds=4)


@scenario
def a_run_fails_when_its_attempts_are_spent(stage):
    stage.put(lambda facts: Reply(502), retry=QUICK_RETRY)
    assert stage.settle() == [("failed", "lost", "lost")]


@scenario
def a_rejected_run_is_not_retried_and_can_be_redriven(stage):
    stage.put(lambda facts: Reply(410, "no such page") if facts.attempt == 1 else Reply(200))
    assert stage.settle() == [("failed", "error")]
    stage.client.redrive_run("a", stage.runs()[0]["id"])
    assert stage.settle() == [("succeeded", "error", "succeeded")]


@scenario
def a_worker_fails_and_then_goes_on_from_its_checkpoint(stage):
    stage.put(lambda facts: Reply(202), completion="callback", retry=QUICK_RETRY)

    def callback_of(attempt):
        for _ in range(120):
            if len(stage.received) >= attempt and stage.runs()[0]["attempts"][-1]["status"]:
                break
            stage.wait(0.5)
        return stage.received[attempt - 1].callback()

    with callback_of(1) as first:
        first.heartbeat({"row": 5})
        first.fail("disk full")
        with callback_of(2) as second:
            with pytest.raises(Conflict):
                first.heartbeat()
            second.succeed("done")
    assert stage.settle() == [("succeeded", "error", "succeeded")]
    assert [each.checkpoint for each in stage.received] == [None, {"row": 5}]


@scenario
def a_paused_job_runs_only_when_it_is_triggered(stage):
    stage.put(schedule={"every": "5s"}, paused=True)
    stage.wait(7)
    assert stage.received == []
    run = stage.client.trigger_job("a")
    assert stage.settle() == [("succeeded", "succeeded")]
    assert [each.run_id for each in stage.received] == [run["id"]]


def story(play, stage):
    play(stage)
    return stage.story()


@pytest.fixture(scope="module")
def on_dev(tmp_path_factory):
    """Side by side, since they mostly wait."""
    data = tmp_path_factory.mktemp("data")
    with Receiver() as receiver, Dev(data) as dev, ThreadPoolExecutor(len(SCENARIOS)) as pool:
        stages = [OnDev(dev.client(f"n{number}"), receiver) for number in range(len(SCENARIOS))]
        return {play: pool.submit(story, play, stage) for play, stage in zip(SCENARIOS, stages, strict=True)}


@pytest.mark.parametrize("play", SCENARIOS)
def test_the_sandbox_and_duly_dev_agree(play, on_dev):
    with Sandbox(namespace=f"n{SCENARIOS.index(play)}") as box:
        assert story(play, InSandbox(box)) == on_dev[play].result()
