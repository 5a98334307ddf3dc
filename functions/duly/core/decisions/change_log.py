"""Adding to the change log, in the same commit as the change."""

import hashlib
import math
from typing import Any, Final

from duly.core.decisions.draft import Draft
from duly.core.model.job import Job, JobRef, StoredPayload
from duly.core.model.namespace.change import Action, Change, Snapshot, beside
from duly.core.model.namespace.remains import Remains
from duly.core.model.spec import Payload
from duly.core.schedule.times import DAY
from duly.core.storage.frozen import replace
from duly.core.storage.rows import ANY, Key

CHANGE_LOG_DAYS: Final = 400
"""A change can explain behaviour long after the runs around it have expired."""
_INLINE_PAYLOAD: Final = 1024


def record(draft: Draft, change: Change) -> None:
    """Every entry goes through here."""
    draft.put(replace(change, at=change.at or draft.now, expires_at=_expiry(draft)))


def record_edit(draft: Draft, action: Action, by: str, **entry: Any) -> None:
    """For what is done to the draft's job itself."""
    job = draft.update_job(changes=draft.job.changes + 1)
    record(draft, _about(job, action, by, **entry))
    if action == "deleted":
        draft.put(Remains.of(job, _expiry(draft)))


def record_order(draft: Draft, ref: JobRef, action: Action, by: str, job_uid: str = "", **entry: Any) -> None:
    """For what is done to a job's runs. It leaves the job's row alone, so it cannot hold up a firing."""
    if job := draft.found_job:
        change = _about(job, action, by, **entry)
    else:
        change = Change(subject=ref, uid=job_uid, action=action, by=by, **entry)
    record(draft, replace(change, uid=f"{change.uid}.{draft.revision}"))


def record_creation(draft: Draft) -> None:
    record(draft, replace(creation_of(draft.job), revision=ANY))


def is_plain_one_off(job: Job) -> bool:
    """These come by the million, so the job's row is the only record of its creation until it is changed."""
    return not (job.spec.schedule.recurring or job.declared or job.spec.managed_by)


def creation_of(job: Job) -> Change:
    after = snapshot(job) if job.version == 1 and not job.changes else None
    return replace(
        _about(job, "created", job.created_by, after=after), sequence=0, at=job.created_at, version=1
    )


def creation_key(job: Job) -> Key:
    return Change(subject=job.ref, uid=job.uid, sequence=0, at=job.created_at, action="created", by="").key


def snapshot(job: Job) -> Snapshot:
    """Without its payload, and without what only a live job has."""
    spec = replace(job.spec, payload=None)
    return Snapshot(job=replace(job, spec=spec, payload_id=None, timer=None, unfinished=()))


def with_payload(draft: Draft, job: Job, payload: Payload | None) -> Snapshot:
    """A large payload gets a row that expires with the entry, as two could not fit in one."""
    kept = replace(job, spec=replace(job.spec, payload=payload), payload_id=None, timer=None)
    if payload is None:
        # If it had one that is damaged, the pointer stays, so that nothing brings the job back without it.
        return Snapshot(job=replace(kept, payload_id=job.payload_id))
    if len(payload.text) <= _INLINE_PAYLOAD:
        return Snapshot(job=kept)
    # Named by its content, so that one edit's new payload and the next one's old share a row.
    id = hashlib.sha256(f"{payload.is_json}{payload.text}".encode()).hexdigest()[:32]
    draft.put(replace(StoredPayload.of(job.ref, id, payload), expires_at=_expiry(draft), revision=ANY))
    return Snapshot(job=replace(kept, spec=replace(job.spec, payload=None), payload_id=id))


def _about(job: Job, action: Action, by: str, **entry: Any) -> Change:
    return Change(
        subject=job.ref,
        uid=job.uid,
        sequence=job.changes,
        version=job.version,
        action=action,
        by=by,
        listed_in=beside(job.index.partition),
        **entry,
    )


def _expiry(draft: Draft) -> int:
    return math.ceil(draft.now) + max(draft.history, CHANGE_LOG_DAYS * DAY)
