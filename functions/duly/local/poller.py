"""Lambda's side of an SQS trigger: receive a batch, call the handler, delete what succeeded."""

import contextlib
import threading
import time
from collections.abc import Callable, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Final

from duly.adapters import aws
from duly.adapters.sqs import BATCH_SIZE
from duly.local.invocation import Invocation

Handler = Callable[[dict[str, Any], Invocation], dict[str, Any]]

_BUSY: Final = 30
"""Messages that are worked on at once while the table is the limit. More would only slow each other down
until their calls time out."""
_TABLE_BUSY: Final = 10
"""Unanswered calls from which the table counts as the limit. Below it, the messages in hand are waiting for
their fire time or for a slow target, and must not keep others out."""
_SETTLE_SECONDS: Final = 0.05
"""A new batch is given this long to make its first calls."""
_MOST_BATCHES: Final = 500


class TableCalls:
    """Counts this process's unanswered calls to the table."""

    def __init__(self) -> None:
        self._threads: set[int] = set()
        events = aws.client("dynamodb").meta.events
        events.register("provide-client-params", lambda **_: self._threads.add(threading.get_ident()))
        for end in ("after-call", "after-call-error"):
            events.register(end, lambda **_: self._threads.discard(threading.get_ident()))

    def __len__(self) -> int:
        return len(self._threads)


class Poller:
    def __init__(self, queue_url: str, handler: Handler, table_calls: Sized) -> None:
        self._sqs = aws.client("sqs")
        self._url = queue_url
        self._handler = handler
        self._table_calls = table_calls

    def run(self, stopping: threading.Event) -> None:
        """Returns once `stopping` is set and the batches in hand are done."""
        in_hand: dict[Future[None], tuple[float, int]] = {}
        with ThreadPoolExecutor(_MOST_BATCHES) as pool:
            while not stopping.is_set():
                for done in [batch for batch in in_hand if batch.done()]:
                    del in_hand[done]
                    done.result()  # Only a misconfigured handler raises, and that stops the node.
                if not self._has_room(list(in_hand.values())):
                    stopping.wait(0.01)
                elif messages := self._receive(stopping):
                    in_hand[pool.submit(self._invoke, messages)] = (time.monotonic(), len(messages))

    def _has_room(self, batches: list[tuple[float, int]]) -> bool:
        """Takes when each batch in hand began, and its size, oldest first."""
        if sum(size for _, size in batches) + BATCH_SIZE <= _BUSY:
            return True
        settled = time.monotonic() - batches[-1][0] >= _SETTLE_SECONDS
        return settled and len(self._table_calls) < _TABLE_BUSY and len(batches) < _MOST_BATCHES

    def _receive(self, stopping: threading.Event) -> list[dict[str, Any]]:
        try:
            # A short wait, because ministack goes on receiving for a client that has gone.
            reply = self._sqs.receive_message(
                QueueUrl=self._url, MaxNumberOfMessages=BATCH_SIZE, WaitTimeSeconds=1
            )
        except aws.FAILURES:
            stopping.wait(0.2)
            return []
        return list(reply.get("Messages", []))

    def _invoke(self, messages: list[dict[str, Any]]) -> None:
        records = [{"messageId": message["MessageId"], "body": message["Body"]} for message in messages]
        reply = self._handler({"Records": records}, Invocation())
        failed = {failure["itemIdentifier"] for failure in reply["batchItemFailures"]}
        entries = [
            {"Id": str(position), "ReceiptHandle": message["ReceiptHandle"]}
            for position, message in enumerate(messages)
            if message["MessageId"] not in failed
        ]
        if entries:
            with contextlib.suppress(*aws.FAILURES):  # The messages come again, and find nothing to do.
                self._sqs.delete_message_batch(QueueUrl=self._url, Entries=entries)
