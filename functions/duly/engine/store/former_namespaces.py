"""Has the four rows that held a namespace's settings in format 2 read and written as today's one row.

They stay the truth until the deploy has settled, because a deploy that fails puts their readers back.
"""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Final

from duly.core.model.migration import Migration
from duly.core.model.namespace.settings import QUOTAS, Namespace
from duly.core.model.run_index import Spread
from duly.core.schedule.times import LATEST
from duly.core.storage import codec
from duly.core.storage.frozen import replace
from duly.core.storage.rows import ABSENT, ANY, Check, Delete, Key, Put, Range, Row, Write

Read = Callable[[Sequence[Key]], dict[Key, Row]]

LISTED: Final = Range("namespaces")
_FORMER: Final = "former "
"""Starts a revision that stands for those of the four rows."""


def keys_of(name: str) -> list[Key]:
    own = f"namespace#{name}"
    maintenance = Key(f"maintenance#{name}", "maintenance")
    return [Key(LISTED.partition, name), maintenance, Key(own, "job-index"), Key(own, "run-index")]


def copy_key(name: str) -> Key:
    return Key(f"namespace#{name}", "copy")


def migration(read: Read) -> Migration:
    """A damaged one counts as not begun."""
    blank = Migration()
    if row := read([blank.key]).get(blank.key):
        with suppress(codec.Damaged):
            return Migration.from_row(row)
    return replace(blank, revision=row.revision if row else ABSENT)


def stand_in(read: Read, name: str) -> Row | None:
    """For a namespace whose row was not found."""
    key, found = Namespace(name=name).key, read(keys_of(name))
    # Looked for again, because the pass may have made it and then deleted the four.
    if (moved := read([key]).get(key)) or not found:
        return moved
    rows = [found.get(each) for each in keys_of(name)]
    revision = _FORMER + json.dumps([row.revision if row else ABSENT for row in rows])
    with suppress(codec.Damaged, ValueError, TypeError, AttributeError):
        return _joined(name, *(json.loads(row.data) if row else {} for row in rows)).to_row(revision)
    return Row(key, revision, "damaged")


def _joined(name: str, quotas: Any, maintenance: Any, jobs: Any, runs: Any) -> Namespace:
    data = quotas | {
        "name": name,
        "maintenance": maintenance,
        "job_partitions": jobs.get("partitions", 1),
        "most_job_partitions": jobs.get("most", 1),
    }
    spread = Spread().widened(runs.get("run_partitions", 1), LATEST)
    return replace(codec.from_data(Namespace, data, 2), spread=spread)


def translated(read: Read, write: Write, now: float) -> list[Write]:
    name = Namespace.name_at(write.key)
    if name is None or not (write.expect == ABSENT or write.expect.startswith(_FORMER)):
        return [write]
    revisions = json.loads(write.expect.removeprefix(_FORMER)) if write.expect else [ABSENT] * 4
    guards = [Check(*each) for each in zip(keys_of(name), revisions, strict=True)]
    if not isinstance(write, Put):
        return [Check(write.key, ABSENT), *guards]
    namespace, state = Namespace.from_row(write.row), migration(read)
    if state.settled:
        # Format 2 never ended a spread. A sweep that still sees the load extends it.
        spread = replace(namespace.spread, until=min(namespace.spread.until, now + 600))
        return [Put(replace(namespace, spread=spread).to_row(write.row.revision), ABSENT), *guards]
    puts = [
        Put(Row(guard.key, write.row.revision, json.dumps(data)), guard.expect)
        for guard, data in zip(guards, _split(namespace), strict=True)
    ]
    # Or they could land after the pass has gone by.
    unsettled = Check(state.key, state.revision)
    return [Check(write.key, ABSENT), unsettled, Delete(copy_key(name), ANY), *puts]


def _split(found: Namespace) -> list[dict[str, Any]]:
    named = {"namespace": found.name}
    return [
        {"name": found.name} | {quota: getattr(found, quota) for quota in QUOTAS},
        named | json.loads(codec.encode(found.maintenance)[0]),
        named | {"partitions": found.job_partitions, "most": found.most_job_partitions},
        named | {"run_partitions": max(found.job_partitions, found.spread.partitions)},
    ]
