"""After every commit, everything unfinished points at a timer that a sweep will find."""

import math

from duly.core.model.job import JobRef
from duly.core.model.run import Run
from duly.core.model.timer import bucket_and_shard
from duly.core.model.timer_owner import TimerOwner, kind_of
from duly.engine.owners import OWNERS
from tests.simulation.judge.timing import LONG_PAUSE


def everything_unfinished_has_a_timer(evidence):
    pointers, owners, live, used, open_from = {}, {}, {}, {}, {}
    pointed_at = set()
    for commit in evidence.commits:
        touched, filed = [], []
        for key, row in (commit.rows | commit.owners).items():
            if key.partition == "shards":
                # No bucket of a retired shard is open.
                open_from[int(key.sort)] = row["oldest_open_bucket"] if row else math.inf
                filed += live
            elif not key.partition.startswith("timer#"):
                pointers[key] = _pointer(row)
                owners[pointers[key]] = key
                touched.append(key)
            elif row is None:
                live.pop(key, None)
                touched += [owners[key]] if key in owners else []
            elif key not in live:
                # A write on its own has no other row to guard it, so its retry can land after a delete.
                if key in used and not (len(commit.rows) == 1 and used[key] == commit.rows):
                    yield f"the key of the timer {key} was used twice"
                used[key] = commit.rows
                live[key] = (*bucket_and_shard(key), commit.paused_for > LONG_PAUSE)
                filed.append(key)

        for key in touched:
            timer = pointers[key]
            # An unreadable row's timer is set aside, until the auditor files a new one.
            # So it does for one that was written ahead of its job, if the writer then froze for minutes.
            excused = timer in used and timer not in pointed_at and commit.paused_for > LONG_PAUSE
            pointed_at.add(timer)
            if timer is not None and timer not in live and not excused and not _damaged(evidence, key):
                yield f"at {commit.at:.4f}, {key.partition} {key.sort} is unfinished and has no timer"
        for key in filed:
            bucket, shard, excused = live[key]
            if bucket < open_from.get(shard, bucket + 1) and not excused:
                yield f"at {commit.at:.4f}, the timer {key} is where no sweep will look"

    for key, timer in pointers.items():
        if timer is not None:
            yield f"{key.partition} {key.sort} never finished"
    yield from (
        f"the timer {key} was never cleared away" for key, (*_, excused) in live.items() if not excused
    )


def _damaged(evidence, key):
    return (key if kind_of(key) in OWNERS else JobRef.of(key)) in evidence.damaged


def _pointer(row):
    """The timer of an owner that needs one: () if it has none. None if it needs none."""
    if isinstance(row, TimerOwner):
        return row.timer or (() if row.needs_timer else None)
    if isinstance(row, Run):
        return row.timer or (() if row.unfinished else None)
    if row is None or row.get("paused") or "next_due" not in row:
        return None
    return tuple(row.get("timer", ()))
