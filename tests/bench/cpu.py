"""Duly's own share of the CPU: per run, per part of a run, and at a cold start."""

import http.client
import json
import os
import ssl
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from types import SimpleNamespace
from urllib.parse import urlsplit

from botocore.exceptions import ClientError

from duly.adapters import aws
from duly.adapters.json_client import JsonClient
from duly.adapters.sqs import BATCH_SIZE
from duly.core.model.job import Job, JobRef
from duly.core.model.messages import Tick
from duly.core.model.spec import LANES, JobSpec, Payload
from duly.core.schedule.definition import Schedule
from duly.core.storage.rows import MAX_BATCH, Key, Put
from duly.engine.operations.jobs import Jobs
from duly.engine.signing import signing_keys
from duly.handlers import executor, sweeper, wiring
from duly.local import children, resources
from duly.local.invocation import Invocation
from duly.targets.http.connections import Connections
from tests.bench.systems import PAYLOAD
from tests.bench.target import tls_target

BARE_IMPORT = "import boto3; boto3.client('dynamodb')"
READY = "from duly.handlers import {0}; {0}._{0}()"
"""Imports a handler and builds its clients, as its first invocation does."""
MOST_SWEEPS = 100


def per_run(emulator, rounds=10, jobs=100):
    """CPU seconds for a run of a burst, `ours`, of which the `sweeper` takes some, and for its calls, `bare`.

    Some of `ours` is for `connecting` to the target. A run makes `calls`, of which `aws calls` go to the
    table and the queues. The model needs `call`, `row read`, `row written`, `delivery` and `handshake`.

    In a process of its own, so that neither the target nor the emulator is counted.
    """
    variables = {"AWS_ENDPOINT_URL": emulator, "DULY_OPEN_ACCESS": "true", "PYTHONPATH": os.getcwd()}
    with tls_target() as receiver:
        process = children.spawn(
            "tests.bench.cpu",
            *(receiver.url, rounds, jobs),
            variables=variables | receiver.trust,
            stdout=subprocess.PIPE,
        )
        output, _ = process.communicate()
        assert process.returncode == 0
        assert len(receiver.arrivals()) == (2 * (rounds + 1) + 1) * jobs
    return json.loads(output.splitlines()[-1])


def cold_starts(repeats=21):
    """The median CPU seconds of a new interpreter that gets each thing ready. No call is made."""
    names = ("SCHEDULER", "TABLE", "NOTICE_TOPIC", *(f"QUEUE_{lane.upper()}" for lane in LANES))
    variables = (
        os.environ | {f"DULY_{name}": "bench" for name in names} | {"DULY_SHARDS": "2", "DULY_RETENTION": "1"}
    )
    programs = {
        "boto3": BARE_IMPORT,
        "sweeper": READY.format("sweeper"),
        "executor": READY.format("executor"),
    }
    times = defaultdict(list)
    with tempfile.TemporaryDirectory(prefix="duly-bench-") as bytecode:
        # The first round compiles, so that no side is timed with bytecode that the other lacks.
        variables |= {"PYTHONPYCACHEPREFIX": bytecode, "PYTHONDONTWRITEBYTECODE": ""}
        for _ in range(repeats + 1):
            for name, program in programs.items():
                command = [sys.executable, "-c", f"{program}; import time; print(time.process_time())"]
                times[name].append(float(subprocess.check_output(command, env=variables)))
    return {name: statistics.median(values[1:]) for name, values in times.items()}


class _Rounds:
    """Each round fires jobs through the real handlers, then repeats their calls on a second table."""

    def __init__(self, target):
        os.environ.update(resources.ensure(patience=30))
        self._target, self._calls, self._deliveries = target, [], []
        self._targets, self._sqs = wiring.targets(), aws.client("sqs")
        self._jobs = Jobs(wiring.context(), self._targets)
        resources.create_table(aws.client("dynamodb"), "bare")
        self._bare_queue = self._sqs.create_queue(QueueName="bare")["QueueUrl"]
        self._send, self._tls = JsonClient._send, ssl.create_default_context()
        JsonClient._send = lambda *call: self._calls.append(call) or self._send(*call)
        self._connecting, Connections._open = _timed(Connections._open)
        wiring.targets = lambda: SimpleNamespace(check=self._targets.check, deliver=self._deliver)

    def play(self, number, count):
        target = {"type": "http", "url": self._target}
        spec = JobSpec(
            schedule=Schedule(at=int(time.time())), target=target, payload=Payload(json.dumps(PAYLOAD))
        )
        signing_keys(wiring.context(), "default")  # Made now, or a batch's threads would race to make it.
        refs = [JobRef("default", f"job-{number}-{n}") for n in range(count)]
        for ref in refs:
            self._jobs.put(ref, spec, by="bench")
        self._keys = [ref.key for ref in refs]
        self._repeat(self._recorded())
        self._deliveries.clear()
        self._connecting.clear()

        used = Counter()
        for _ in range(MOST_SWEEPS):
            tick = {"messageId": "1", "body": Tick(shard=0, at=int(time.time())).to_body()}
            used["sweeper"] += _cpu_of(partial(sweeper.handler, {"Records": [tick]}, Invocation()))
            # An executor is handed one batch, and receives the rest for itself.
            while records := self._receive():
                used["ours"] += _cpu_of(partial(executor.handler, {"Records": records}, Invocation()))
            if len(self._deliveries) >= count:
                break
        calls = self._recorded()
        used["ours"] += used["sweeper"]
        used["bare"] = _cpu_of(partial(self._repeat, calls)) + _cpu_of(partial(self._post, count))
        used.update(
            {"calls": len(calls) + count, "aws calls": len(calls), "connecting": sum(self._connecting)}
        )
        return used

    def parts(self):
        """CPU seconds for each part of a run, with the last round's jobs, on a batch's threads."""
        store, keys = wiring.context().table.store, self._keys[:MAX_BATCH]
        jobs = list(map(Job.from_row, store.get_many(keys)))

        def each(work, items):
            with ThreadPoolExecutor(BATCH_SIZE) as pool:
                return _cpu_of(lambda: list(pool.map(work, items))) / len(items)

        def read(_):
            return list(map(Job.from_row, store.get_many(keys)))

        def write(_):
            assert all(store.try_each([Put(job.to_row(job.revision), job.revision) for job in jobs]))

        call = each(store.get, [Key("no", "row")] * len(self._keys) * 3)
        return {
            "call": call,
            "row read": (each(read, keys) - call) / len(keys),
            "row written": (each(write, keys) - call) / len(keys),
            "delivery": each(self._targets.deliver, self._deliveries),
            "handshake": each(lambda _: self._connect().close(), keys),
        }

    def _deliver(self, delivery):
        self._deliveries.append(delivery)
        return self._targets.deliver(delivery)

    def _recorded(self):
        calls, self._calls = self._calls, []
        moved = []
        for sender, operation, body in calls:
            # The second form is the table's name inside a statement.
            text = body.decode().replace(f'"{resources.NAME}"', '"bare"')
            request = json.loads(text.replace(rf"\"{resources.NAME}\"", r"\"bare\""))
            if "QueueUrl" in request:
                request["QueueUrl"] = self._bare_queue
                request.pop("WaitTimeSeconds", None)
            moved.append((sender, operation, request))
        return moved

    def _repeat(self, calls):
        """One after another, which keeps a row's writes in order."""
        for sender, operation, request in calls:
            with suppress(ClientError):  # A call that lost a race is made again too.
                self._send(sender, operation, json.dumps(request).encode())

    def _post(self, count):
        connection = self._connect()
        for _ in range(count):
            connection.request("POST", "/", json.dumps(PAYLOAD).encode())
            connection.getresponse().read()
        connection.close()

    def _connect(self):
        connection = http.client.HTTPSConnection(urlsplit(self._target).netloc, context=self._tls)
        connection.connect()
        return connection

    def _receive(self):
        """Lambda's part, and so not counted."""
        url = os.environ["DULY_QUEUE_NORMAL"]
        reply = self._sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=BATCH_SIZE, VisibilityTimeout=900)
        return [
            {"messageId": each["MessageId"], "body": each["Body"], "receiptHandle": each["ReceiptHandle"]}
            for each in reply.get("Messages", [])
        ]


def _timed(function):
    """A list, and the function as it adds to that the CPU seconds of each call."""
    seconds = []

    def call(*arguments):
        began = time.thread_time()
        result = function(*arguments)
        seconds.append(time.thread_time() - began)
        return result

    return seconds, call


def _cpu_of(work):
    began = time.process_time()
    work()
    return time.process_time() - began


def _main(target, rounds, jobs):
    player, runs = _Rounds(target), int(rounds) * int(jobs)
    _, *played = (player.play(number, int(jobs)) for number in range(int(rounds) + 1))  # The first warms up.
    print(json.dumps({name: total / runs for name, total in sum(played, Counter()).items()} | player.parts()))


if __name__ == "__main__":
    _main(*sys.argv[1:])
