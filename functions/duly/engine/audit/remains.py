"""Lists the jobs whose history outlasts them without a delete having said so, for a purge to find.

Those are jobs that expire before their change log does, and deleted jobs that have no `Remains` row.
It also finishes a purge that could not see all of a transaction, whose other rows appeared after it.
"""

from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

from duly.core.model.job import Job, JobRef
from duly.core.model.namespace.change import Change
from duly.core.model.namespace.remains import Remains, Tombstone
from duly.core.model.run import Run
from duly.core.storage.frozen import replace
from duly.core.storage.rows import ABSENT, MAX_WRITES, Check, Delete, Key, Put, Range, Row
from duly.engine.store.context import Context
from duly.engine.store.unreadable import passing_over
from duly.ports import Conflict


def list_remains(context: Context, rows: Sequence[Row]) -> None:
    seen, now = {row.key: row for row in rows}, context.clock.now()
    history = (row for row in rows if row.key.partition.startswith("job#") and (row.expires_at or 0) > now)
    longest = {row.key.partition: row for row in sorted(history, key=lambda row: row.expires_at or 0)}
    # A slice nearly always has the job's row, so few need a read.
    doubtful = [row for row in longest.values() if _outlasts(row, seen)]
    found = context.table.rows(key for row in doubtful for key in _finders(row))
    context.parallel.map(
        lambda row: _list(context, row, found), [row for row in doubtful if _outlasts(row, found)]
    )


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
        left = _finish_purge(context, row) if found.keys().isdisjoint(_finders(row)) else [row]
        if not left:
            return
        remains = context.table.refresh_or_reset(Remains(job=ref))
        revision = remains.revision
        if ref.key in found:
            remains = Remains.of(Job.from_row(found[ref.key]), None)
        listed = replace(remains, expires_at=row.expires_at).to_row(context.ids.new())
        # The check, since a purge may have erased the job after the scan.
        context.table.commit([Put(listed, revision), Check(left[0].key, left[0].revision)])


def _finish_purge(context: Context, row: Row) -> list[Row]:
    """Erases what is a purged job's, and returns rows that are left."""
    if not (uid := context.table.refresh(Tombstone.of(JobRef.of(row.key))).uid):
        return [row]
    finders = _finders(row)
    most = MAX_WRITES - len(finders)
    rows = list(islice(context.table.each_row(Range(row.key.partition)), most))
    # A row that names no uid is the purged job's, unless a later job with the same id has left rows too.
    uids = {each.key: _uid_in(context, each) for each in rows}
    is_all = len(rows) < most and set(uids.values()) <= {uid, None}
    if purged := [each for each in rows if each.key not in finders and (is_all or uids[each.key] == uid)]:
        # The checks fail if a job has been created with that id meanwhile.
        checks = [Check(key, ABSENT) for key in finders]
        context.table.commit([*checks, *(Delete(each.key, each.revision) for each in purged)])
    return [each for each in rows if each.key not in finders and each not in purged]


def _uid_in(context: Context, row: Row) -> str | None:
    """Empty for an unreadable row, which could be any job's."""
    with passing_over(context, row.key):
        if row.key.sort.startswith("run#"):
            return Run.from_row(row).job_uid
        if row.key.sort.startswith(("change#", "order#")):
            return Change.from_row(row).uid.partition(".")[0]
        return None
    return ""
