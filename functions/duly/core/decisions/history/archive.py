"""What the archive says of a write to the table.

Each field is named here, so that no payload, reply, note or credential can get into a bucket that a purge
does not reach.
"""

from typing import Any

from duly.core.decisions.change_log import creation_of, is_plain_one_off
from duly.core.model.job import Job
from duly.core.model.namespace.change import Change
from duly.core.model.run import Run
from duly.core.schedule.times import format_time
from duly.core.storage.rows import Row

Line = dict[str, Any]


def line_for(old: Row | None, new: Row) -> Line | None:
    if old and old.revision == new.revision:
        return None  # Only its expiry or its place in the index has changed.
    kind, sort = new.key.partition.partition("#")[0], new.key.sort.partition("#")[0]
    if kind in ("job", "changes") and sort in ("change", "order"):
        return _of_change(Change.from_row(new))
    if (kind, sort) == ("job", "run"):
        return None if (run := Run.from_row(new)).unfinished else _of_run(run)
    if (kind, sort) == ("job", "job"):
        job = Job.from_row(new)
        is_new = not job.restored and (old is None or Job.from_row(old).uid != job.uid)
        return _of_change(creation_of(job)) if is_new and is_plain_one_off(job) else None
    return None


def _of_run(run: Run) -> Line:
    attempts = [
        _fields(each, "number", "started_at", "ended_at", "outcome", "status", "exit_code")
        for each in run.attempts
    ]
    return {
        **_head("run", f"{run.id}#{run.ended_at}", run.job.namespace, run.ended_at or 0),
        "job_id": run.job.id,
        "run_id": run.id,
        **_fields(run, "due_at", "last_due_at", "count", "origin", "state", "reason", "redrives"),
        "attempts": attempts,
    }


def _of_change(change: Change) -> Line:
    counts = change.after.values if change.action == "purged" and change.after else None
    return {
        **_head("change", change.position, change.subject.namespace, change.at),
        "job_id" if change.kind == "job" else "name": change.subject.id or None,
        "caller": change.by,
        "version": change.version or None,
        **_fields(change, "kind", "action", "fields", "run_id", "force"),
        **({"count": counts["jobs"]} if counts else {}),
    }


def _head(type: str, id: str, namespace: str, at: float) -> Line:
    time = format_time(at)
    return {"type": type, "id": id, "namespace": namespace, "day": time[:10], "time": time}


def _fields(record: object, *names: str) -> Line:
    values = {name: value for name in names if (value := getattr(record, name)) is not None}
    return {name: format_time(value) if name.endswith("_at") else value for name, value in values.items()}
