"""An SQS batch: each of its messages fails alone."""

import traceback
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, Final

from duly.adapters import aws
from duly.core.metrics import Metric
from duly.core.storage.codec import Unreadable
from duly.ports import Received, Telemetry, Unavailable

_FORESEEN: Final = (Unavailable, Unreadable)


def messages(event: Mapping[str, Any]) -> list[Received]:
    return [
        Received(record.get("messageId", ""), record.get("body", ""), record.get("receiptHandle", ""))
        for record in event.get("Records", [])
    ]


def succeeds(telemetry: Telemetry, message_id: str, work: Callable[[], None]) -> bool:
    try:
        work()
    except Exception as error:
        trace = None
        if not isinstance(error, _FORESEEN):
            telemetry.measure(Metric.CAUGHT_ERRORS, 1)
            # Never the error's text, which could quote a payload.
            trace = "".join(traceback.format_tb(error.__traceback__))
        telemetry.warn("message_failed", message_id=message_id, error=aws.error_code(error), trace=trace)
        return False
    return True


def process(event: Mapping[str, Any], work: Callable[[str], None], telemetry: Telemetry) -> dict[str, Any]:
    """Calls `work` with each body in turn."""
    return reply(
        each.id for each in messages(event) if not succeeds(telemetry, each.id, partial(work, each.body))
    )


def reply(failed: Iterable[str]) -> dict[str, Any]:
    """Leaves those messages on the queue. An empty or unknown id would make Lambda fail the whole batch."""
    return {"batchItemFailures": [{"itemIdentifier": id} for id in failed if id]}
