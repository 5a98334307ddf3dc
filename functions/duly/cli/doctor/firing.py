"""Fires test jobs at the stack's own queue, and times their arrival by SQS's clock."""

import statistics
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Final
from uuid import uuid4

from duly.cli.doctor.checks import PROMISED_LAG, Finding
from duly.cli.output import views
from duly.cli.output.terminal import counted
from duly.client import Callback, Client, DulyError, NotFound
from duly.client.aws import doing
from duly.client.types import JobSpec
from duly.core.schedule.times import parse_instant

if TYPE_CHECKING:
    import boto3

_JOB_DELAYS: Final = range(3, 43, 2)
_MESSAGE_DELAYS: Final = (1, 2, 5, 10, 20, 40)
_SLACK: Final = 1
"""Seconds by which SQS's delay may be off. A dispatch is sent about this much early."""
_CLOCKS_DIFFER: Final = 0.1
_PAUSE: Final = 0.1
_SHARE: Final = 3
"""Seconds for which a received message is hidden, in case it belongs to a check that runs beside this one."""


class Trial:
    def __init__(self, client: Client, session: "boto3.Session", queue_url: str) -> None:
        self._client, self._url = client, queue_url
        with doing("reach SQS"):
            self._sqs = session.client("sqs")
        self._mark = uuid4().hex[:12]
        """Starts the id of each job and the body of each message."""
        self._jobs: dict[str, JobSpec] = {}
        self._worker_job = f"{self._mark}-worker"
        self._lags: dict[str, float] = {}
        self._delay_errors: dict[int, float] = {}
        self._attempts: dict[int, str] = {}
        """The run id that each attempt of the worker's job came with."""
        self._callback_error: DulyError | None = None

    def run(self, patience: float) -> Finding:
        with doing("use the stack's DoctorQueueUrl"):
            self._create_jobs()
            for delay in _MESSAGE_DELAYS:
                self._sqs.send_message(
                    QueueUrl=self._url, MessageBody=f"{self._mark} {delay}", DelaySeconds=delay
                )
            deadline = views.clock.monotonic() + max(_JOB_DELAYS) + patience
            while not self._complete() and views.clock.monotonic() < deadline:
                self._receive()
        arrived = len(self._lags) + bool(self._attempts)
        if arrived < len(self._jobs):
            missing = next((id for id in self._jobs if id not in self._lags), self._worker_job)
            return "failed", f"{arrived} of {len(self._jobs)} arrived: {self._client.why(missing)['summary']}"
        return "ok", f"all {arrived} reached a queue, under their namespace's role"

    def lag(self) -> Finding:
        lags = list(self._lags.values())
        facts = (
            f"{counted(len(lags), 'run')} arrived {min(lags):.2f} to {max(lags):.2f} s after they were due"
        )
        facts += f", with a median of {statistics.median(lags):.2f} s"
        if min(lags) < -_CLOCKS_DIFFER:
            return "failed", f"{facts}; none may be early"
        return (
            ("warning", f"{facts}; {PROMISED_LAG} s is the aim")
            if max(lags) > PROMISED_LAG
            else ("ok", facts)
        )

    def delay(self) -> Finding:
        errors = self._delay_errors
        if len(errors) < len(_MESSAGE_DELAYS):
            return "failed", f"{len(errors)} of {len(_MESSAGE_DELAYS)} delayed messages arrived"
        least, most = min(errors.values()), max(errors.values())
        facts = f"delays of up to {max(errors)} s were off by {least:+.2f} to {most:+.2f} s"
        if max(-least, most) > _SLACK:
            return "warning", f"{facts}; Duly allows for {_SLACK} s"
        return "ok", facts

    def retry(self) -> Finding:
        if sorted(self._attempts) != [1, 2] or len({*self._attempts.values()}) != 1:
            return (
                "failed",
                f"no second attempt of the run came: {self._client.why(self._worker_job)['summary']}",
            )
        return "ok", "a failed attempt was followed by a second, with the same run id"

    def callback(self) -> Finding:
        if self._callback_error:
            raise self._callback_error
        run = self._client.get_run(self._worker_job, self._attempts[max(self._attempts)])
        if run["state"] != "succeeded":
            return "failed", f"the run is {run['state']}, where a callback should have finished it"
        return "ok", "a worker started, kept alive and finished an attempt with its token alone"

    def clean_up(self) -> Finding:
        for id in self._jobs:
            with suppress(NotFound):
                self._client.delete_job(id, purge=True)
        return "ok", f"removed {counted(len(self._jobs), 'job')} from the namespace {self._client.namespace}"

    def _create_jobs(self) -> None:
        arn = self._sqs.get_queue_attributes(QueueUrl=self._url, AttributeNames=["QueueArn"])["Attributes"][
            "QueueArn"
        ]

        def job(delay: int) -> JobSpec:
            return {
                "schedule": {"delay": delay},
                "target": {"type": "sqs", "arn": arn},
                "payload": self._mark,
                "jitter": 0,
                "description": "A test job of `duly doctor --deep`. It is safe to delete.",
            }

        self._jobs = {f"{self._mark}-{delay}": job(delay) for delay in _JOB_DELAYS}
        self._jobs[self._worker_job] = job(1) | {
            "completion": "callback",
            "timeout": "10m",
            "retry": {"max_attempts": 2, "backoff": 1},
        }
        for item in self._client.batch(self._jobs):
            if error := item["error"]:
                raise DulyError(error["detail"])

    def _complete(self) -> bool:
        worked = 2 in self._attempts or self._callback_error is not None
        return (
            worked and len(self._lags) == len(_JOB_DELAYS) and len(self._delay_errors) == len(_MESSAGE_DELAYS)
        )

    def _receive(self) -> None:
        messages = self._sqs.receive_message(
            QueueUrl=self._url,
            MaxNumberOfMessages=10,
            WaitTimeSeconds=1,
            VisibilityTimeout=_SHARE,
            AttributeNames=["All"],
            MessageAttributeNames=["All"],
        ).get("Messages", [])
        for message in messages:
            if message["Body"].startswith(self._mark):
                self._sqs.delete_message(QueueUrl=self._url, ReceiptHandle=message["ReceiptHandle"])
                self._note(message)
        if not messages:
            views.clock.sleep(_PAUSE)

    def _note(self, message: Mapping[str, Any]) -> None:
        sent = int(message["Attributes"]["SentTimestamp"]) / 1000
        facts = {name: value["StringValue"] for name, value in message.get("MessageAttributes", {}).items()}
        if not facts:
            delay = int(message["Body"].split()[1])
            received = int(message["Attributes"]["ApproximateFirstReceiveTimestamp"]) / 1000
            self._delay_errors.setdefault(delay, received - sent - delay)
        elif facts["Duly-Job-Id"] != self._worker_job:
            self._lags.setdefault(facts["Duly-Job-Id"], sent - parse_instant(facts["Duly-Due-At"]))
        elif (attempt := int(facts["Duly-Attempt"])) not in self._attempts:
            self._attempts[attempt] = facts["Duly-Run-Id"]
            self._work(facts, attempt)

    def _work(self, facts: Mapping[str, str], attempt: int) -> None:
        try:
            with Callback.from_headers(facts) as callback:
                if attempt == 1:
                    callback.fail("Failed on purpose, to see it retried.")
                else:
                    callback.start()
                    callback.heartbeat()
                    callback.succeed()
        except DulyError as error:
            self._callback_error = error
