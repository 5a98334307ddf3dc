"""Turns each backlog of formats 1 and 2 into a gate. The waiters and the ledgers stay where they are."""

import json
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Final

from duly.core.decisions.draft import Draft
from duly.core.decisions.gate import keep_awake
from duly.core.model.gate import GateId
from duly.core.storage.frozen import replace
from duly.core.storage.migrations.format_3_waits import name_the_gate
from duly.core.storage.rows import Range, Row
from duly.engine.gates.entrance import read_gate
from duly.engine.store.context import Context
from duly.engine.store.transactions import transact

BACKLOGS: Final = Range("backlogs")


def step(context: Context, rows: Sequence[Row]) -> bool:
    backlogs = [row for row in rows if row.key.partition == BACKLOGS.partition]
    context.parallel.map(partial(_make_gate, context), backlogs)
    # Offers last for seconds, and are now kept beside their ledger.
    offers = [
        row.key
        for row in rows
        if row.key.partition.startswith("rate#") and row.key.partition.endswith("/offers")
    ]
    context.parallel.map(context.table.discard, offers)
    return bool(backlogs or offers)


def _make_gate(context: Context, backlog: Row) -> None:
    namespace, _, flow = backlog.key.sort.partition("#")
    named = name_the_gate({"flow": flow})

    def decide(draft: Draft) -> None:
        if (row := context.table.row(backlog.key)) is None:
            return
        gate = read_gate(context, namespace, GateId(named.get("kind", "limit"), named["flow"]))
        gate = keep_awake(draft, gate)
        # Without these, the time that a rate has held a job would count toward its grace.
        with suppress(ValueError, TypeError, LookupError):
            old = json.loads(row.data)
            if old["until"] > draft.now:
                since, lead = float(old["limited_since"]), float(old.get("lead", 0))
                draft.put(replace(gate, limited_since=since, full=bool(old.get("full")), lead=lead))
        draft.delete(row.key, row.revision)
        draft.hurry(gate.timer)

    transact(context, namespace, decide)
