"""The loop that turns a decision into a commit."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Final, TypeVar

from duly.core.decisions.draft import Draft
from duly.core.decisions.gate import keep_awake
from duly.core.decisions.rate import Turn
from duly.core.errors import Refusal
from duly.core.model.gate import Gate, Waiter, is_for_a_gate
from duly.core.model.timer import SHARDS, TICK_SECONDS, Timer, bucket_and_shard
from duly.core.storage.rows import ABSENT, Key, Put, Range
from duly.engine.store import dispatching, reads, ticks
from duly.engine.store.context import Context
from duly.engine.store.dispatching import Ready
from duly.engine.store.event_rows import record_events
from duly.engine.store.log_lines import report_run
from duly.engine.store.run_spread import run_partitions
from duly.engine.store.shards import writable_shards
from duly.engine.store.unreadable import if_possible
from duly.ports import Conflict, Stuck, Unavailable

T = TypeVar("T")

MAX_DRAFT_AGE: Final = 10
"""An older decision is made again, so that its timers and its lease rest on a fresh reading of the clock."""
CONFLICT_TRIES: Final = 10
SLOW_COMMIT: Final = 20
"""With a draft's age, this is the least time for which a gate stays awake for one who joins it."""


def transact(context: Context, namespace: str, decide: Callable[[Draft], T], *, dry_run: bool = False) -> T:
    """Calls `decide`, which reads and drafts, until its draft commits."""
    taken: set[Key] = set()
    met: list[Mapping[Key, str]] = []
    for tries in range(CONFLICT_TRIES):
        if tries > 1:
            context.table.back_off(tries)
        draft = new_draft(context, namespace, taken, dry_run=dry_run)
        try:
            result = decide(draft)
            if not dry_run:
                commit(context, draft, contended=tries > 1)
        except Conflict as conflict:
            created = {w.key for w in draft.writes() if isinstance(w, Put) and w.expect == ABSENT}
            found = {key for key in created if conflict.found.get(key, ABSENT) != ABSENT}
            taken |= found | (_runs_after(context, found) if taken else set())
            met.append(conflict.found)
            context.table.forget_ahead()
        except Refusal:
            # A wrong clock must not tell a worker that its time is up, or a user that a schedule is over.
            context.clock_guard.now()
            raise
        else:
            return result
    if met[-1] and all(each == met[-1] for each in met[CONFLICT_TRIES // 2 :]):
        raise Stuck(", ".join(f"{key.partition} {key.sort}" for key in met[-1]))
    raise Unavailable("the rows kept changing")


def _runs_after(context: Context, keys: Collection[Key]) -> set[Key]:
    """A job that is behind its own history would otherwise need a try for each run in it."""
    later = (Range(key.partition, key.sort, "run#~") for key in keys if key.sort.startswith("run#"))
    return {row.key for range in later for row in context.table.each_row(range)}


def new_draft(
    context: Context, namespace: str, taken: Collection[Key] = (), *, dry_run: bool = False
) -> Draft:
    # Looking for shards would set up a new table.
    shards = [0] if dry_run else context.cache.get(SHARDS, lambda: writable_shards(context))
    retention = reads.namespace(context, namespace).retention or context.settings.retention
    partitions, restored_at = run_partitions(context, namespace), context.settings.restored_at
    return Draft(context.clock.now(), context.ids.new(), shards, retention, taken, restored_at, partitions)


def commit(context: Context, draft: Draft, *, contended: bool = False) -> None:
    record_events(context, draft, contended=contended)
    near = [draft.claim(timer) for timer in draft.timers() if _can_dispatch(context, timer, draft.now)]
    writes = draft.writes()
    first, sent = draft.timer_to_write_first(), context.clock.monotonic()
    # If the second part fails, the first is a stray timer, which is cleared away after it wakes.
    for part in filter(None, ([w for w in writes if w.key == first], [w for w in writes if w.key != first])):
        if abs(context.clock_guard.now() - draft.now) > MAX_DRAFT_AGE:
            raise Conflict({})
        context.table.commit(part)
    if context.clock.monotonic() - sent > SLOW_COMMIT:
        context.parallel.map(partial(_wake_gate_of, context), draft.waiters())

    unsent = [timer for timer in draft.timers() if not (timer.claims or is_for_a_gate(timer))]
    if near and context.queues:
        unsent += dispatching.send(
            context, context.queues, [Ready(timer, Turn(timer.wake)) for timer in near]
        )
    soon = [timer.key for timer in unsent if timer.wake < draft.now + ticks.TOO_NEAR] + draft.hurried
    for shard in sorted({bucket_and_shard(timer)[1] for timer in soon}):
        ticks.keep_quick(context, shard, ticks.TOO_NEAR)
    for run in draft.moved.values():
        report_run(context.telemetry, run)
    context.parallel.map(context.table.discard, draft.released())


def _wake_gate_of(context: Context, waiter: Waiter) -> None:
    """It may have opened, emptied and gone before the commit that joined it landed."""
    blank = Gate(namespace=waiter.job.namespace, id=waiter.gate)

    def decide(draft: Draft) -> None:
        draft.hurry(keep_awake(draft, context.table.refresh_or_reset(blank)).timer)

    with if_possible(context):
        transact(context, blank.namespace, decide)


def _can_dispatch(context: Context, timer: Timer, now: float) -> bool:
    """Under a rate it is left to the sweep, which books the turns of many runs in one write."""
    if not context.dispatches_near or timer.claims or timer.flow or timer.wake > now + TICK_SECONDS + 1:
        return False
    return not is_for_a_gate(timer) and not reads.namespace(context, timer.namespace).rate
