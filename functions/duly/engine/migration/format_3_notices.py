"""Clears away the rows in which format 2 counts a job's unsent notices, and sends what they still hold."""

from collections.abc import Sequence
from functools import partial

from duly.core.model.job import JobRef
from duly.core.storage.rows import Row
from duly.engine.notices.owed import raise_owed_notice
from duly.engine.store.context import Context
from duly.engine.store.transactions import transact
from duly.engine.store.unreadable import passing_over


def step(context: Context, rows: Sequence[Row]) -> bool:
    found = False
    for row in rows:
        # One with nothing left to say has an expiry.
        if row.key.partition.startswith("job#") and row.key.sort == "notice" and row.expires_at is None:
            with passing_over(context, row.key):
                job = JobRef.of(row.key)
                transact(context, job.namespace, partial(raise_owed_notice, context, job=job))
                found = True
    return found
