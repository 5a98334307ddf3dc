"""The tick queue and the dispatch queues, on SQS."""

import secrets
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Final

from botocore.exceptions import ClientError

from duly.adapters import aws
from duly.core.batches import in_batches
from duly.core.metrics import Metric
from duly.core.model.choices import Priority
from duly.core.model.messages import Dispatch, Message, Tick
from duly.core.model.spec import Lane
from duly.ports import Parallel, Received, Telemetry, Unavailable

if TYPE_CHECKING:
    from mypy_boto3_sqs import SQSClient
    from mypy_boto3_sqs.type_defs import SendMessageBatchRequestEntryTypeDef as Entry

BATCH_SIZE: Final = 10
_LONGEST_DELAY: Final = 900


class SqsQueues:
    def __init__(
        self, client: "SQSClient", urls: Mapping[str, str], parallel: Parallel, telemetry: Telemetry
    ) -> None:
        """`urls` has the queues that this process uses, under `ticks` or a lane. Any other is unavailable."""
        self._client = client
        self._urls = urls
        self._parallel = parallel
        self._telemetry = telemetry

    def send_ticks(self, ticks: Sequence[tuple[Tick, int]]) -> list[int]:
        return self._send({"ticks": [_tick_entry(n, tick, delay) for n, (tick, delay) in enumerate(ticks)]})

    def send_dispatches(
        self, dispatches: Sequence[tuple[Dispatch, int]], lane: Lane | None = None
    ) -> list[int]:
        entries: dict[str, list[Entry]] = defaultdict(list)
        for position, (dispatch, delay) in enumerate(dispatches):
            entry = _entry(position, dispatch, delay)
            # On a standard queue this turns on SQS's fair queues: a noisy namespace yields to the others.
            entry["MessageGroupId"] = dispatch.namespace
            entries[lane or dispatch.priority].append(entry)
        return self._send(entries)

    def backlog(self, priority: Priority) -> int:
        reply = self._call(
            self._client.get_queue_attributes, priority, AttributeNames=["ApproximateNumberOfMessages"]
        )
        return int(reply["Attributes"]["ApproximateNumberOfMessages"])

    def receive(self, lane: Lane, wait: int) -> list[Received]:
        reply = self._call(
            self._client.receive_message, lane, MaxNumberOfMessages=BATCH_SIZE, WaitTimeSeconds=wait
        )
        return [Received(m["MessageId"], m["Body"], m["ReceiptHandle"]) for m in reply.get("Messages", [])]

    def delete(self, lane: Lane, messages: Sequence[Received]) -> None:
        entries = [{"Id": str(n), "ReceiptHandle": message.receipt} for n, message in enumerate(messages)]
        for batch in in_batches(entries, BATCH_SIZE):
            with suppress(Unavailable):
                self._call(self._client.delete_message_batch, lane, Entries=batch)

    def _url(self, queue: str) -> str:
        if queue not in self._urls:
            raise ClientError({"Error": {"Code": "NoQueueUrl"}}, queue)
        return self._urls[queue]

    def _call(self, operation: Callable[..., Any], lane: Lane, **request: Any) -> Any:
        try:
            return operation(QueueUrl=self._url(lane), **request)
        except aws.FAILURES as error:
            self._telemetry.measure(Metric.CAUGHT_ERRORS, 1)
            self._telemetry.warn("queue_unavailable", queue=lane, error=aws.error_code(error))
            raise Unavailable(aws.error_code(error)) from None

    def _send(self, entries: Mapping[str, Sequence["Entry"]]) -> list[int]:
        batches = [
            (queue, batch) for queue, waiting in entries.items() for batch in in_batches(waiting, BATCH_SIZE)
        ]
        unsent = self._parallel.map(lambda batch: self._send_batch(*batch), batches)
        return sorted(position for positions in unsent for position in positions)

    def _send_batch(self, queue: str, entries: Sequence["Entry"]) -> list[int]:
        try:
            reply = self._client.send_message_batch(QueueUrl=self._url(queue), Entries=entries)
        except aws.FAILURES as error:
            # Whatever the error: raising would hide from the caller what the other batches did.
            failed = {entry["Id"]: aws.error_code(error) for entry in entries}
        else:
            failed = {entry["Id"]: entry["Code"] for entry in reply.get("Failed", [])}
        if failed:
            codes = ", ".join(sorted(set(failed.values())))
            self._telemetry.measure(Metric.CAUGHT_ERRORS, 1)
            self._telemetry.warn("queue_unavailable", queue=queue, error=codes, unsent=len(failed))
        return [int(position) for position in failed]


def _tick_entry(position: int, tick: Tick, delay: int) -> "Entry":
    """A tick starts a trace of its own, which SQS puts in place of its sender's.

    Lambda counts recursion along a trace, and would stop a frequent job whose runs each queue the tick that
    finds the next. That is no runaway: a shard's `QuickTicks` row bounds how many ticks it gets.
    """
    entry, trace = _entry(position, tick, delay), f"Root=1-{tick.at:08x}-{secrets.token_hex(12)};Sampled=0"
    entry["MessageSystemAttributes"] = {"AWSTraceHeader": {"DataType": "String", "StringValue": trace}}
    return entry


def _entry(position: int, message: Message, delay: int) -> "Entry":
    seconds = min(max(delay, 0), _LONGEST_DELAY)
    return {"Id": str(position), "MessageBody": message.to_body(), "DelaySeconds": seconds}
