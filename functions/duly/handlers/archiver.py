"""Called with a batch from the table's stream. Hands finished runs and changes to Firehose, for S3."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Final

from duly.adapters import aws
from duly.adapters.items import to_row
from duly.core.batches import in_batches
from duly.core.decisions.history.archive import line_for
from duly.engine.store.unreadable import passing_over_damage
from duly.handlers import wiring
from duly.ports import Unavailable

LINES_IN_A_RECORD: Final = 100
"""Firehose bills each record as at least 5 KB, and splits one into at most 500 lines."""
RECORDS_IN_A_CALL: Final = 8
"""A line is under 4 KB, and a call takes 4 MiB."""


@wiring.flushing()
def handler(event: Mapping[str, Any], context: object) -> None:
    """If this raises, Lambda sends the whole batch again, until the stream drops it after a day."""
    records = [
        {"Data": "".join(part).encode()}
        for part in in_batches(list(_lines(event["Records"])), LINES_IN_A_RECORD)
    ]
    for part in in_batches(records, RECORDS_IN_A_CALL):
        reply = aws.client("firehose").put_record_batch(
            DeliveryStreamName=os.environ["DULY_ARCHIVE"], Records=part
        )
        if reply["FailedPutCount"]:
            raise Unavailable(f"Firehose refused {reply['FailedPutCount']} of {len(part)} records")


def _lines(records: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    for images in (record["dynamodb"] for record in records):
        old, new = (to_row(images[name]) if name in images else None for name in ("OldImage", "NewImage"))
        if new is None:
            continue
        # Damage would hold up all that follows. A newer format is worth waiting for.
        with passing_over_damage(wiring.telemetry(), new.key):
            if line := line_for(old, new):
                yield json.dumps(line, separators=(",", ":")) + "\n"
