"""Lists the runs of format 1, which are in none of the lists by time."""

import math
from collections.abc import Sequence
from typing import Final

from duly.core.batches import in_batches
from duly.core.model.run import Run
from duly.core.model.run_index import FailureEntry
from duly.core.storage.frozen import replace
from duly.core.storage.rows import ABSENT, Put, Row
from duly.engine.store.context import Context
from duly.engine.store.run_spread import run_partitions
from duly.engine.store.unreadable import passing_over

WRITES_PER_SECOND: Final = 200
"""An index partition that is throttled refuses the table's writes too, and so would hold up live runs."""


def step(context: Context, rows: Sequence[Row]) -> bool:
    now, runs = context.clock.now(), list[tuple[Row, Run]]()
    for row in rows:
        is_run = row.key.partition.startswith("job#") and row.key.sort.startswith("run#")
        if is_run and not (row.index and row.index.partition.startswith("runs#")):
            with passing_over(context, row.key):
                run = Run.from_row(row)
                runs += [] if run.expired(now) else [(row, run)]
    writes = [_listed(context, row, run) for row, run in runs if run.state != "failed"]
    writes += _missing_entries(context, [run for _, run in runs if run.state == "failed"])
    for part in in_batches(writes, WRITES_PER_SECOND):
        context.table.commit_each(part)
        context.clock.sleep(len(part) / WRITES_PER_SECOND)
    return bool(writes)


def _listed(context: Context, row: Row, run: Run) -> Put:
    """The row keeps its data, expiry and revision, so nobody who is working on the run notices."""
    index = run.listed(run_partitions(context, run.job.namespace)).index
    return Put(replace(row, index=index), row.revision)


def _missing_entries(context: Context, failed: Sequence[Run]) -> list[Put]:
    found = context.table.rows(FailureEntry.key_of(run.job, run.id) for run in failed)
    writes = []
    for run in failed:
        row = found.get(FailureEntry.key_of(run.job, run.id))
        # A run that failed again after a redrive has a later expiry. One that owes its notice has none yet.
        if not (row and row.index and (row.expires_at or 0) >= (run.expires_at or 0)):
            expiry = run.expires_at or math.ceil((run.ended_at or 0) + context.settings.retention)
            entry = FailureEntry.of(run.job, run.id, run_partitions(context, run.job.namespace), expiry)
            writes.append(Put(entry.to_row(context.ids.new()), row.revision if row else ABSENT))
    return writes
