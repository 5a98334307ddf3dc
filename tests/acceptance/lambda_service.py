"""A stack on the emulator whose executors get no more than Lambda gives them."""

import json
import os
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from duly import Client
from duly.core.model.spec import LANES
from duly.local import children
from duly.local.resources import NAME
from duly.loopback import listen, url_of
from tests.support.dev import wait_until
from tests.support.emulator import aws_client, running_emulator

RUNTIME = "tests.acceptance.lambda_runtime"
PROCESSES_PER_QUEUE = 2
BATCH_SIZE = 3
VISIBILITY_TIMEOUT = 16 * 60
"""As in the CDK stack, so a stranded message does not come back during a test."""


class Environment:
    """A process that starts with its first batch, takes one at a time, and is frozen between them."""

    def __init__(self, sqs, url, variables):
        self._sqs, self._url, self._variables = sqs, url, variables
        self.process, self.busy, self.replies = None, False, []

    def poll(self, stopping):
        while not stopping.is_set():
            reply = self._sqs.receive_message(
                QueueUrl=self._url, MaxNumberOfMessages=BATCH_SIZE, WaitTimeSeconds=1
            )
            if messages := reply.get("Messages"):
                self.busy = True
                failures = self._invoke(messages)["batchItemFailures"]
                entries = [
                    {"Id": str(position), "ReceiptHandle": message["ReceiptHandle"]}
                    for position, message in enumerate(messages)
                    if {"itemIdentifier": message["MessageId"]} not in failures
                ]
                if entries:
                    self._sqs.delete_message_batch(QueueUrl=self._url, Entries=entries)
                self.busy = False

    def end(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def _invoke(self, messages):
        self.process = self.process or children.spawn(
            RUNTIME, variables=self._variables, stdout=subprocess.PIPE
        )
        records = [
            {
                "messageId": message["MessageId"],
                "receiptHandle": message["ReceiptHandle"],
                "body": message["Body"],
                "eventSourceARN": f"arn:aws:sqs:us-east-1:000000000000:{self._url.rpartition('/')[2]}",
            }
            for message in messages
        ]
        self.process.send_signal(signal.SIGCONT)
        os.write(self.process.stdin.fileno(), json.dumps({"Records": records}).encode() + b"\n")
        line = self.process.stdout.readline()
        self.process.send_signal(signal.SIGSTOP)
        assert line, "the executor's process has ended"
        self.replies.append(json.loads(line))
        return self.replies[-1]


class Stack:
    def __init__(self, url, sqs, queues, environments):
        self._url, self._sqs, self._queues = url, sqs, queues
        self.environments = environments
        """By lane."""

    def client(self, namespace):
        return Client(self._url, namespace=namespace)

    def replies(self, lane):
        """What each invocation has returned, and what its threads were doing then."""
        return [reply for environment in self.environments[lane] for reply in environment.replies]

    def at_rest(self):
        """Every handler has returned, and every message that was received has been deleted."""
        received = "ApproximateNumberOfMessagesNotVisible"
        return not any(each.busy for lane in LANES for each in self.environments[lane]) and all(
            self._sqs.get_queue_attributes(QueueUrl=url, AttributeNames=[received])["Attributes"][received]
            == "0"
            for url in self._queues.values()
        )


@contextmanager
def running_stack(folder):
    """The API and the sweeper are those of `duly dev`."""
    with ExitStack() as ending:
        endpoint, listener = ending.enter_context(running_emulator(folder)), ending.enter_context(listen(0))
        variables = {
            "AWS_ENDPOINT_URL": endpoint,
            "DULY_OPEN_ACCESS": "true",
            "PYTHONPATH": str(Path(__file__).parents[2]),
        }
        log = folder / "handlers.log"
        handlers = children.spawn(
            "duly.local.handlers_main",
            *("api,scheduler", 30, listener.fileno(), False),
            variables=variables,
            pass_fds=[listener.fileno()],
            stdout=ending.enter_context(log.open("w")),
        )
        ending.callback(children.stop, handlers, 20)
        wait_until(lambda: log.read_text().count('"ready"') == 2)

        sqs = aws_client("sqs", endpoint)
        queues = {lane: sqs.get_queue_url(QueueName=f"{NAME}-{lane}")["QueueUrl"] for lane in LANES}
        for url in queues.values():
            sqs.set_queue_attributes(QueueUrl=url, Attributes={"VisibilityTimeout": str(VISIBILITY_TIMEOUT)})
        environments = {
            lane: [Environment(sqs, url, variables) for _ in range(PROCESSES_PER_QUEUE)]
            for lane, url in queues.items()
        }
        everyone, stopping = [each for lane in LANES for each in environments[lane]], threading.Event()
        with ThreadPoolExecutor(len(everyone)) as pool:
            polls = [pool.submit(each.poll, stopping) for each in everyone]
            try:
                yield Stack(url_of(listener), sqs, queues, environments)
            finally:
                stopping.set()
                stopped_early = [poll for poll in polls if poll.done() and poll.exception()]
                for each in everyone:
                    each.end()
                for poll in stopped_early:
                    poll.result()
        for each in everyone:
            if each.process:
                each.end()
                each.process.communicate()
