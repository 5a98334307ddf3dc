"""What a run waits for: a flow's concurrency slots, a place among its waiters, or its job's earlier runs."""

import itertools
import zlib
from dataclasses import replace

from duly.core.decisions import lifecycle
from duly.core.decisions.draft import Draft
from duly.core.decisions.rate import kept_open
from duly.core.model.choices import StoredHold
from duly.core.model.flow import Backlog, Flow, Slot, Waiter
from duly.core.model.job import Job
from duly.core.model.run import Run
from duly.core.schedule.times import DAY
from duly.core.storage.rows import ANY, Key
from duly.engine.store import reads
from duly.engine.store.context import Context
from duly.engine.store.table import PAGE
from duly.engine.store.transactions import transact


def free_slots(context: Context, flow: Flow, now: float) -> list[Slot]:
    assert flow.concurrency is not None
    slots = {slot.number: slot for slot in context.table.each(Slot, Slot.all_in(flow.namespace, flow.name))}
    busy = {number for number, slot in slots.items() if slot.until > now}
    free = [number for number in range(flow.concurrency) if number not in busy]
    # Counted as well as numbered: after the limit is lowered, slots above it are still in use.
    return [
        slots.get(number) or Slot(namespace=flow.namespace, flow=flow.name, number=number)
        for number in free[: max(flow.concurrency - len(busy), 0)]
    ]


def free_slot(context: Context, draft: Draft, flow: Flow) -> Slot | None:
    """Any of them, so that runs which start together seldom want the same one."""
    free = free_slots(context, flow, draft.now)
    return free[zlib.crc32(draft.revision.encode()) % len(free)] if free else None


def slot_held_by(context: Context, job: Job | None, lease_id: str) -> Key | None:
    """For an attempt whose lease is no longer on its run."""
    if job is None or job.spec.flow is None:
        return None
    slots = context.table.each(Slot, Slot.all_in(job.namespace, job.spec.flow))
    return next((slot.key for slot in slots if slot.holder == lease_id), None)


def occupy(draft: Draft, slot: Slot, run: Run) -> None:
    assert run.lease is not None
    until = run.lease.until
    draft.put(replace(slot, holder=run.attempts[-1].lease_id, until=until, expires_at=int(until) + DAY))


def follow_lease(context: Context, draft: Draft, run: Run) -> bool:
    """Moves the slot's expiry with the lease's. False if the slot has expired and gone to another run."""
    if run.lease is None or run.lease.slot is None:
        return True
    slot = context.table.get(Slot, run.lease.slot)
    if slot is None or slot.holder != run.attempts[-1].lease_id:
        return False
    occupy(draft, slot, run)
    return True


def join_waiters(context: Context, draft: Draft, run: Run, by: StoredHold, lead: float = 0) -> None:
    """Holds the run until a sweep finds that its flow and its quota have room for it."""
    flow = draft.job.spec.flow
    draft.put(
        Waiter(flow=flow or "", job=run.job, run_id=run.id, revision=ANY, expires_at=int(draft.now) + DAY)
    )
    backlog = context.table.refresh(Backlog(namespace=run.job.namespace, flow=flow))
    if (kept := kept_open(backlog, draft.now, by_rate=by == "rate", lead=lead)) != backlog:
        draft.put(kept)
    # A backlog that has lasted long will last long, and each look at one of its runs costs a transaction.
    lifecycle.hold(draft, run, by, max(300, 10 * (draft.now - (kept.limited_since or draft.now))))


def wake_after_move(context: Context, job: Job) -> None:
    """The job has changed flows. Its latest runs stop waiting for the old one; a sweep finds any others."""

    def wake(seen: Run) -> None:
        def decide(draft: Draft) -> None:
            draft.found_job = context.table.get(Job, job.key)
            if (run := context.table.get(Run, seen.key)) and run.held_by in ("flow", "rate"):
                draft.arm(run, draft.now)

        transact(context, job.namespace, decide)

    latest = itertools.islice(
        context.table.each(Run, Run.due_between(job.ref, None, None, descending=True)), PAGE
    )
    context.parallel.map(wake, [run for run in latest if run.held_by in ("flow", "rate")])


def release_and_wake(context: Context, job: Job | None, run: Run, lease_id: str, slot: Key | None) -> None:
    """After an attempt: frees its slot and wakes the job's next run. Timers cover for a crash in here."""
    if slot is not None:
        _give_back(context, run.job.namespace, slot, lease_id)
    wake_next_in_queue(context, job, run)


def wake_next_in_queue(context: Context, job: Job | None, ended: Run) -> None:
    queues = job is not None and (job.spec.overlap == "queue" or (job.spec.overlap == "skip" and ended.paced))
    if job is None or not queues or ended.unfinished:
        return

    def decide(draft: Draft) -> None:
        draft.found_job = context.table.get(Job, job.key)
        waiting = reads.unfinished_runs(context, draft) if draft.found_job else []
        if waiting and waiting[0].held_by == "overlap":
            draft.arm(waiting[0], draft.now)

    transact(context, job.namespace, decide)


def _give_back(context: Context, namespace: str, key: Key, lease_id: str) -> None:
    def decide(draft: Draft) -> None:
        slot = context.table.get(Slot, key)
        if slot and slot.holder == lease_id:
            draft.delete(key, slot.revision)

    transact(context, namespace, decide)
