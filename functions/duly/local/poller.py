"""Lambda's side of an SQS trigger: receive a batch, call the handler, delete what succeeded."""

import contextlib
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Final

from duly.adapters import aws
from duly.adapters.sqs import BATCH_SIZE
from duly.local.invocation import Invocation

Handler = Callable[[dict[str, Any], Invocation], dict[str, Any]]

_BUSY: Final = 50
"""Messages that are worked on at once. More would only slow each other down, and leave none for the other
processes."""
_WAITING_AFTER: Final = 1.5
"""Seconds after which a batch is taken to be waiting for a slow target, and no longer counts as busy."""
_MOST_BATCHES: Final = 500


class Poller:
    def __init__(self, queue_url: str, handler: Handler) -> None:
        self._sqs = aws.client("sqs")
        self._url = queue_url
        self._handler = handler

    def run(self, stopping: threading.Event) -> None:
        """Returns once `stopping` is set and the batches in hand are done."""
        in_hand: dict[Future[None], tuple[float, int]] = {}
        with ThreadPoolExecutor(_MOST_BATCHES) as pool:
            while not stopping.is_set():
                for done in [batch for batch in in_hand if batch.done()]:
                    del in_hand[done]
                    done.result()  # Only a misconfigured handler raises, and that stops the node.
                recent = time.monotonic() - _WAITING_AFTER
                busy = sum(size for began, size in in_hand.values() if began > recent)
                if busy + BATCH_SIZE > _BUSY or len(in_hand) >= _MOST_BATCHES:
                    stopping.wait(0.01)
                elif messages := self._receive(stopping):
                    in_hand[pool.submit(self._invoke, messages)] = (time.monotonic(), len(messages))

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
