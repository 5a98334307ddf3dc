"""Lambda gives a process 1,024 descriptors and 1,024 threads, whatever its namespaces do."""

import json
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import pytest

from duly.adapters import aws as own
from duly.adapters.json_client import DYNAMODB, SQS
from duly.adapters.sqs import BATCH_SIZE
from duly.core.decisions.room import ROOM
from duly.engine.firing import intake
from duly.handlers import wiring
from duly.targets import build_targets, deadline
from duly.targets.aws import pool
from duly.targets.aws.calls import Aws
from duly.targets.http import connections
from duly.targets.http.pool import MOST_IDLE
from tests.unit.targets.kit import DECLARED, OPEN, PATIENCE, Clock, arn, delivery, reply, targets_with
from tests.unit.targets.small_process import LIMIT

ROLE = (
    "<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>a</AccessKeyId>"
    "<SecretAccessKey>b</SecretAccessKey><SessionToken>c</SessionToken>"
    "</Credentials></AssumeRoleResult></AssumeRoleResponse>"
)
ANYTHING = json.dumps({"MessageId": "m", "SecretString": "secret", "access_token": "token"})
QUEUE = {"type": "sqs", "arn": arn("sqs", "work")}


def soon(condition):
    until = time.monotonic() + PATIENCE
    while not condition() and time.monotonic() < until:
        time.sleep(0.01)
    return condition()


@pytest.mark.parametrize(
    ("load", "at_once", "results"),
    [
        ("queues", 60, {"accepted": 1320}),
        ("hosts", 60, {"succeeded": 1320}),
        ("secrets", ROOM, {"succeeded": ROOM}),
    ],
)
def test_every_burst_is_delivered_within_lambdas_limits(serve, monkeypatch, load, at_once, results):
    together = threading.Barrier(at_once, timeout=60)

    def answer(request):
        if b"AssumeRole" in request.body:
            return reply(body=ROLE)
        with suppress(threading.BrokenBarrierError):
            together.wait()  # So that each call of a burst has a connection of its own.
        return reply(body=ANYTHING)

    server = serve(answer)
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
    command = [sys.executable, "-m", "tests.unit.targets.small_process", load, str(server.port)]
    child = subprocess.run(
        command, capture_output=True, text=True, cwd=Path(__file__).parents[3], timeout=180
    )
    assert child.stdout, child.stderr[-2000:]
    seen = json.loads(child.stdout)
    assert (seen["results"], together.broken) == (results, False), child.stderr[-2000:]
    kept = MOST_IDLE
    assert seen["descriptors"] < {"queues": 100, "hosts": kept + 10, "secrets": kept + 36}[load]


def test_the_bounds_of_a_full_executor_add_up_to_less_than_lambdas():
    callers = intake.MOST_IN_HAND + wiring._THREADS
    idle = DYNAMODB.most_idle + SQS.most_idle + own.client("sns").meta.config.max_pool_connections
    idle += pool.MOST_HOSTS * pool.MOST_IDLE_PER_HOST + MOST_IDLE
    assert max(callers + idle, callers + deadline.MOST_THREADS) <= LIMIT - 16
    assert deadline.MOST_THREADS > ROOM


def test_a_call_that_hangs_keeps_no_idle_connection_to_a_host_that_has_left_the_pool(serve, monkeypatch):
    monkeypatch.setattr(pool, "MOST_HOSTS", 1)
    together, aws = threading.Barrier(5, timeout=PATIENCE), Aws(OPEN, Clock())

    def answer(request):
        return first.stall(request) if together.wait() == 0 else reply(body="{}")

    def client(server, region):
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        return aws.client("billing", "sqs", region)

    def call(sqs):
        with suppress(Exception):
            sqs.list_queues()

    first, second = serve(answer), serve(reply(body="{}"))
    threads = [threading.Thread(target=call, args=[client(first, "us-east-1")]) for _ in range(5)]
    for thread in threads:
        thread.start()
    assert soon(lambda: sum(thread.is_alive() for thread in threads) == 1)
    client(second, "us-west-2").list_queues()
    assert soon(lambda: sum(sock.fileno() >= 0 for sock in first.connections) == 1)
    assert not first.stopped.is_set()


def test_lookups_that_hang_leave_a_bounded_number_of_threads_and_nothing_is_sent_without_one(
    serve, monkeypatch
):
    monkeypatch.setattr(deadline, "_threads", threading.BoundedSemaphore(3))
    answered, lookups, server = threading.Event(), [], serve(reply())

    def resolve(host, port):
        lookups.append(host)
        answered.wait(PATIENCE)
        return ["127.0.0.1"]

    targets, url = targets_with(resolve=resolve), f"http://slow.test:{server.port}"
    outcomes = {targets.deliver(delivery(url, timeout=0.1)).outcome for _ in range(5)}
    assert (outcomes, len(lookups), server.requests) == ({"unreachable"}, 3, [])
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
    assert (targets.deliver(delivery(QUEUE, timeout=0.1)).outcome, server.requests) == ("unreachable", [])
    answered.set()
    assert targets.deliver(delivery(url)).outcome == "succeeded"


def test_one_host_whose_lookups_hang_leaves_threads_for_the_others(serve, monkeypatch):
    monkeypatch.setattr(deadline, "_threads", threading.BoundedSemaphore(connections._LOOKUPS_PER_HOST + 1))
    answered, server = threading.Event(), serve(reply())

    def resolve(host, port):
        if host == "slow.test":
            answered.wait(PATIENCE)
        return ["127.0.0.1"]

    def outcome(host, timeout):
        return targets.deliver(delivery(f"http://{host}.test:{server.port}", timeout=timeout)).outcome

    targets = targets_with(resolve=resolve)
    assert {outcome("slow", 0.01) for _ in range(connections._LOOKUPS_PER_HOST + 5)} == {"unreachable"}
    assert outcome("other", PATIENCE / 2) == "succeeded"
    answered.set()
    assert outcome("slow", PATIENCE) == "succeeded"


def test_attempts_that_gave_up_waiting_for_a_role_do_not_each_ask_for_it_later(serve, monkeypatch):
    answered = threading.Event()
    server = serve(lambda request: answered.wait(PATIENCE) and reply(503))
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
    targets, before = build_targets(DECLARED, Clock()), set(threading.enumerate())
    while not server.requests:
        targets.deliver(delivery(QUEUE, timeout=0.1))
    assert {targets.deliver(delivery(QUEUE, timeout=0.1)).outcome for _ in range(3)} == {"unreachable"}
    answered.set()
    assert soon(lambda: len(set(threading.enumerate()) - before) <= len(server.connections))
    assert len(server.requests) == 1


def test_the_connections_of_one_wave_of_a_burst_are_all_kept_for_the_next():
    assert MOST_IDLE >= intake.MOST_BUSY + BATCH_SIZE
