"""Lists the jobs whose history outlasts them without a delete having said so, for a purge to find.

Those are jobs that expire before their change log does, and deleted jobs that have no `Remains` row.
It also finishes a purge that could not see all of a transaction, whose other rows appeared after it.
"""

from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

from duly.core.model.job import Job, JobRef
from duly.core.model.namespace.remains import Remains, Tombstone
from duly.core.storage.frozen import replace
from duly.core.storage.rows import ABSENT, MAX_WRITES, Check, Delete, Key, Put, Range, Row
from duly.engine.store.context import Context
from duly.engine.store.unreadable import passing_over
from duly.ports import Conflict


def list_remains(context: Context, rows: Sequence[Row]) -> None:
    seen, now = {row.key: row for row in rows}, context.clock.now()
    history = (row for row in rows if row.key.partition.startswith("job#") and _is_kept(row, now))
    longest = {row.key.partition: row for row in sorted(history, key=lambda row: row.expires_at or 0)}
    # A slice nearly always has the job's row, so few need a read.
    doubtful = [row for row in longest.values() if _outlasts(row, seen)]
    found = context.table.rows(key for row in doubtful for key in _finders(row))
    context.parallel.map(
        lambda row: _list(context, row, found), [row for row in doubtful if _outlasts(row, found)]
    )


def _is_kept(row: Row, now: float) -> bool:
    """History that has yet to expire, or a payload, which has no expiry while its job needs it."""
    return _is_payload(row) if row.expires_at is None else row.expires_at > now


def _is_payload(row: Row) -> bool:
    return row.key.sort.startswith("payload#")


def _finders(row: Row) -> tuple[Key, Key]:
    """The rows by which the index lists its job."""
    job = JobRef.of(row.key)
    return job.key, Remains(job=job).key


def _outlasts(row: Row, known: dict[Key, Row]) -> bool:
    expiries = (known[key].expires_at for key in _finders(row) if key in known)
    return all(each is not None and each < (row.expires_at or 0) for each in expiries)


def _list(context: Context, row: Row, found: dict[Key, Row]) -> None:
    ref = JobRef.of(row.key)
    with passing_over(context, ref.key), suppress(Conflict):
        is_erased = found.keys().isdisjoint(_finders(row)) and _finish_purge(context, row)
        if is_erased or row.expires_at is None:
            return
        remains = context.table.refresh_or_reset(Remains(job=ref))
        revision = remains.revision
        if ref.key in found:
            remains = Remains.of(Job.from_row(found[ref.key]), None)
        listed = replace(remains, expires_at=row.expires_at).to_row(context.ids.new())
        # The check, since a purge may have erased the job after the scan.
        context.table.commit([Put(listed, revision), Check(row.key, row.revision)])


def _finish_purge(context: Context, row: Row) -> bool:
    """Erases what is a purged job's, and says whether that was all."""
    if not (uid := context.table.refresh(Tombstone.of(JobRef.of(row.key))).uid):
        return False
    finders = _finders(row)
    rows = list(islice(context.table.each_row(Range(row.key.partition)), MAX_WRITES - len(finders)))
    # The uid tells its rows from those of a later job with the same id. Only another row leads to a payload.
    others = [each for each in rows if uid not in each.data and uid not in each.key.sort]
    is_all = all(map(_is_payload, others))
    if purged := [each for each in rows if each.key not in finders and (is_all or each not in others)]:
        # The checks fail if a job has been created with that id meanwhile.
        checks = [Check(key, ABSENT) for key in finders]
        context.table.commit([*checks, *(Delete(each.key, each.revision) for each in purged)])
    return is_all
