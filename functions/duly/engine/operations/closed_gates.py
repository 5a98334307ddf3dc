"""The gates of a namespace that are closed, and how many wait at each."""

from dataclasses import dataclass
from itertools import islice
from typing import Final, Literal

from duly.core.decisions import lifecycle
from duly.core.model.gate import Gate, GateId, GateKind, Waiter
from duly.core.model.job import Job
from duly.core.model.run import Run
from duly.engine.gates import destinations
from duly.engine.gates.kinds import KINDS
from duly.engine.operations.listing import live_records
from duly.engine.store import reads
from duly.engine.store.context import Context
from duly.engine.store.unreadable import readable

MOST_WAITERS: Final = 1_000
"""Counted at one gate. Each costs a read of its run and of its job."""


@dataclass(frozen=True)
class ClosedGate:
    kind: Literal["destination", "flow", "maintenance"]
    name: str | None
    since: float | None
    waiting: int
    more_waiting: bool


def closed_gates(context: Context, namespace: str) -> list[ClosedGate]:
    """Those at which something waits. Maintenance has a gate for each shard, and is given as one."""
    maintenance = reads.maintenance(context, namespace)

    def at(kind: GateKind) -> list[GateId]:
        return [Gate.at(row.key).id for row in context.table.each_row(Gate.all_of(namespace, kind))]

    def closed(ids: list[GateId]) -> ClosedGate | None:
        kind, name = ids[0]
        if kind == "maintenance":
            return ClosedGate(kind, None, maintenance.since, *_waiting(context, namespace, ids))
        if kind == "destination" and (since := destinations.read(context, namespace, name).closed_at):
            return ClosedGate(kind, name, since, *_waiting(context, namespace, ids))
        if kind == "limit" and not KINDS[kind].terms(context, namespace, ids[0]).open:
            return ClosedGate("flow", name, None, *_waiting(context, namespace, ids))
        return None

    shards = at("maintenance") if maintenance.is_on(context.clock.now()) else []
    gates = [shards, *([id] for id in (*at("limit"), *at("destination")))]
    return [gate for gate in context.parallel.map(closed, list(filter(None, gates))) if gate]


def _waiting(context: Context, namespace: str, ids: list[GateId]) -> tuple[int, bool]:
    """How many wait, and whether there may be more. A run stays on the list after it is cancelled."""
    rows = (row for id in ids for row in context.table.each_row(Waiter.all_at(namespace, id)))
    listed = readable(context, Waiter, islice(rows, MOST_WAITERS))
    keys = [Run.key_of(each.job, each.run_id) for each in listed]
    runs = live_records(context, Run, keys)
    jobs = live_records(context, Job, [each.job.key for each in listed])

    def waits(waiter: Waiter, run: Run | None) -> bool:
        job = jobs.get(waiter.job.key)
        if run is None:
            # Maintenance holds a job before it has a run.
            return bool(job and job.state == "active" and waiter.run_id == job.run_id(job.next_due or 0))
        is_held = run.waiting and run.held_by in KINDS[waiter.kind].holds
        return is_held and not lifecycle.overtaken_by(run, job, context.settings.restored_at)

    return sum(map(waits, listed, map(runs.get, keys))), any(rows)
