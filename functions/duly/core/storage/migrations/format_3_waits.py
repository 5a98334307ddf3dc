"""Formats 1 and 2 had no words for maintenance, room or bulk redrives, and stored them as other things."""

from duly.core.storage.migrations import Data, Steps, drop


def _name_the_hold(run: Data) -> Data:
    """A hold for room was a count with no cause. Maintenance was a blocker that was due at time 0."""
    if run.get("holds") and not run.get("held_by"):
        run = run | {"held_by": "room"}
    if (run.get("blocker") or {}).get("due_at") != 0:
        return run
    run = drop("blocker")(run)
    if run.get("reason") == "missed":
        return run | {"reason": "maintenance"}
    if run.get("state", "pending") in ("pending", "retrying") and not run.get("held_by"):
        return run | {"held_by": "maintenance", "holds": 1}
    return run


def name_the_gate(row: Data) -> Data:
    """The flows `/redrive` and `/maintenance/N` were gates of other kinds."""
    flow = row.get("flow") or ""
    if not flow.startswith("/") or flow == "/offers" or "kind" in row:
        return row
    kind, _, name = flow[1:].partition("/")
    return row | {"kind": kind, "flow": name}


STEPS: Steps = {"Run": [_name_the_hold], "Waiter": [name_the_gate], "Ledger": [name_the_gate]}
