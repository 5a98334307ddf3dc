"""One shard's sweep: which buckets are read, in what order, and when one closes."""

import zlib
from collections.abc import Sequence
from typing import Final

from duly.core.metrics import Metric
from duly.core.model.messages import Tick
from duly.core.model.spec import PRIORITIES
from duly.core.model.timer import (
    BUCKET_SECONDS,
    SLOW_TICK_SECONDS,
    TICK_SECONDS,
    Shard,
    bucket_and_shard,
    bucket_of,
    bucket_partition,
    is_high,
    wake_prefix,
)
from duly.core.storage.frozen import replace
from duly.core.storage.rows import Key, Range, Row
from duly.engine.firing.claiming import LOOK_AHEAD, Claiming
from duly.engine.migration import format_3_gates
from duly.engine.store import ticks
from duly.engine.store.context import Context
from duly.engine.store.dispatching import EARLY_ARRIVAL, PER_MESSAGE
from duly.engine.store.rollout import has_settled
from duly.engine.store.shards import open_shard
from duly.ports import Page, Queues

BUDGET: Final = TICK_SECONDS - 0.3
"""A sweep ends before the next tick, so that two seldom race for the same timers."""
STALE_TICK: Final = 6
URGENT: Final = 2 * TICK_SECONDS + 1
"""What wakes within this many seconds of now cannot be left to the next sweep."""
SLOW_PASS_EVERY: Final = SLOW_TICK_SECONDS - 1
"""Less than the gap between slow ticks, which do not come to the millisecond."""
CLOSE_AFTER: Final = 300
"""Seconds after a bucket's end in which a slow writer may still file a timer in it."""
SEND_AHEAD: Final = EARLY_ARRIVAL + 0.1
"""Of a whole second, leaving time for the claims."""
BUCKETS_AT_ONCE: Final = 16
GATES_AT_ONCE: Final = 8


class Sweeper:
    def __init__(self, context: Context, queues: Queues, *, aims: bool = False) -> None:
        """`aims` lets a sweep wait for up to a second, which would hold up everything on a single thread."""
        self._context, self._queues, self._aims = context, queues, aims
        self._settled = False
        self._found_empty: dict[int, int] = {}
        """For each shard, the minute in which a slow pass found every older bucket empty."""

    def sweep(self, tick: Tick) -> None:
        context = self._context
        shard = context.table.get(Shard, Shard.key_of(tick.shard))
        now = context.clock_guard.now()
        if shard is None:
            if tick.shard >= context.settings.shards:
                return  # The shard was retired after this tick was queued.
            open_shard(context, tick.shard)
            shard = context.table.get(Shard, Shard.key_of(tick.shard))
            assert shard is not None
        slow_pass_due = shard.last_sweep is None or now - shard.last_sweep >= SLOW_PASS_EVERY
        # Even a stale tick is used when no sweep is on record: if every tick is late, none may be wasted.
        if now - tick.at > STALE_TICK and not slow_pass_due:
            return

        self._settled = self._settled or has_settled(context)
        if not self._settled:
            # What waits cannot be left until the migration pass, which comes an hour after a deploy.
            format_3_gates.step(context, context.table.page(format_3_gates.BACKLOGS).items)

        # An executor from before the deploy may still be receiving, and could not read a shared message.
        claiming = Claiming(context, self._queues, PER_MESSAGE if self._settled else 1)
        sweep = _Sweep(context, claiming, shard, now)
        swept = replace(shard, near_position=sweep.near_pass(self._aims))
        # Only a writer that was frozen can add to those, and its timer can wait for the next minute.
        if shard.slow_position or (slow_pass_due and self._found_empty.get(shard.number) != bucket_of(now)):
            oldest, position = sweep.slow_pass()
            if not (shard.slow_position or position or sweep.older_timers):
                self._found_empty[shard.number] = bucket_of(now)
            swept = replace(swept, oldest_open_bucket=oldest, slow_position=position)
        sweep.step_gates()
        sweep.claiming.hold_excess(sweep.deadline)

        if slow_pass_due:
            overdue = sweep.claiming.overdue
            swept = replace(swept, last_sweep=round(now, 3), overdue=len(overdue))
            context.telemetry.measure(Metric.SWEEPS, 1)
            if overdue:  # A metric is billed for the hours in which it is sent, and no alarm reads this one.
                context.telemetry.measure(Metric.OVERDUE_TIMERS, len(overdue))
            context.telemetry.measure(Metric.OLDEST_OVERDUE_AGE, max(overdue, default=0))
        if swept != shard:
            context.table.replace(swept)
        self._pace(tick, swept, sweep, now)

    def _pace(self, tick: Tick, shard: Shard, sweep: "_Sweep", now: float) -> None:
        context, claiming = self._context, sweep.claiming
        behind = shard.near_position or shard.slow_position or sweep.gates_behind or claiming.pacing.waiting
        if tick.at % SLOW_TICK_SECONDS:
            # Only a slow tick renews the quick ones, so that they can never keep themselves going.
            return
        # Renewed well ahead, so that no executor has to do it as it starts a run.
        renews = claiming.earliest < now + ticks.TOO_NEAR and ticks.are_quick(context, shard.number, 0)
        if behind or renews or claiming.earliest_left < now + ticks.TOO_NEAR:
            ticks.keep_quick(context, shard.number, ticks.TOO_NEAR + 2 * SLOW_TICK_SECONDS)


class _Sweep:
    def __init__(self, context: Context, claiming: Claiming, shard: Shard, now: float) -> None:
        self._context, self._shard, self._now = context, shard, now
        self._first_near = bucket_of(now) - 1
        self.claiming = claiming
        self.deadline = context.clock.monotonic() + BUDGET
        self.gates_behind = self.older_timers = False
        self._stepped: set[Key] = set()

    def near_pass(self, aims: bool) -> Key | None:
        """Serves the last, this and the next minute. Returns where to go on in those too full for a page."""
        now, claiming = self._now, self.claiming
        buckets = range(self._first_near, bucket_of(now + LOOK_AHEAD) + 1)
        pages = self._context.parallel.map(self._context.table.page, [self._whole(b) for b in buckets])
        crowded = [bucket for bucket, page in zip(buckets, pages, strict=True) if page.next is not None]
        timers = claiming.claimable([row for page in pages if page.next is None for row in page.items])
        # A gate's timer has high priority, and so is near the start even of a crowded bucket.
        claiming.find_gates([row for page in pages if page.next for row in page.items if is_high(row.key)])

        claiming.serve([timer for timer in timers if timer.wake <= now + URGENT], self.deadline)
        # Half of the budget at most: a burst that is already claimed can fill this window with nothing to do.
        for part in sorted(self._parts(crowded, now - URGENT, now + URGENT), key=lambda part: part.low or ""):
            self._walk(part, None, self.deadline - BUDGET / 2)
        self.step_gates()
        later = [timer for timer in timers if timer.wake > now + URGENT]
        if aims and later and not crowded and not ticks.are_quick(self._context, self._shard.number, 0):
            # Delays are whole seconds, so the moment of sending decides how long each executor has to wait.
            self._context.clock.sleep(-(self._context.clock.now() + SEND_AHEAD) % 1)
        claiming.serve(later, self.deadline)

        position = self._shard.near_position
        for part in self._parts(crowded, 0, now + LOOK_AHEAD):
            if position and Key(part.partition, part.high or "") <= position:
                continue
            _, stopped = self._walk(part, _resume_after(position, part), self.deadline)
            if stopped:
                return stopped
        return None

    def slow_pass(self) -> tuple[int, Key | None]:
        """Serves the older open buckets. Returns the oldest that stays open, and where to go on."""
        context, oldest, position = self._context, self._shard.oldest_open_bucket, self._shard.slow_position
        start = max(bucket_and_shard(position)[0], oldest) if position else oldest
        for first in range(start, self._first_near, BUCKETS_AT_ONCE):
            if first > start and context.clock.monotonic() >= self.deadline:
                return oldest, Key(self._whole(first).partition, "")
            buckets = range(first, min(first + BUCKETS_AT_ONCE, self._first_near))
            parts = [(part, _resume_after(position, part)) for part in map(self._whole, buckets)]
            pages = context.parallel.map(lambda part: context.table.page(part[0], after=part[1]), parts)
            for bucket, (part, after), page in zip(buckets, parts, pages, strict=True):
                empty, stopped = self._walk(part, after, self.deadline, page)
                self.older_timers |= not empty
                if stopped:
                    return oldest, stopped
                settled = (bucket + 1) * BUCKET_SECONDS + CLOSE_AFTER <= self._now
                if bucket == oldest and empty and after is None and settled:
                    oldest += 1
                elif (
                    not empty and context.clock.monotonic() >= self.deadline and bucket + 1 < self._first_near
                ):
                    return oldest, Key(self._whole(bucket + 1).partition, "")
        return oldest, None

    def step_gates(self) -> None:
        """Those that this sweep has found, and not yet stepped."""
        context, claiming = self._context, self.claiming
        # In another order each time, and for half of what time is left, so that none can starve the rest.
        found = sorted(
            claiming.gates.keys() - self._stepped, key=lambda key: zlib.crc32(f"{self._now}{key}".encode())
        )
        self._stepped.update(found)
        until = (context.clock.monotonic() + self.deadline) / 2
        for start in range(0, len(found), GATES_AT_ONCE):
            if start and context.clock.monotonic() >= until:
                self.gates_behind = True
                return
            some = [claiming.gates[key] for key in found[start : start + GATES_AT_ONCE]]
            self.gates_behind |= not all(
                context.parallel.map(lambda timer: claiming.step_gate(timer, until), some)
            )

    def _walk(
        self, part: Range, after: str | None, deadline: float, page: Page[Row, str] | None = None
    ) -> tuple[bool, Key | None]:
        """Serves at least one page of a range. Returns whether it was empty, and where it stopped short."""
        empty = True
        while True:
            page = page or self._context.table.page(part, after=after)
            empty = empty and not page.items
            if not self.claiming.serve(self.claiming.claimable(page.items), deadline):
                return False, Key(part.partition, after or part.low or "")
            skip_to = self.claiming.pacing.end_of_group(page.items[-1]) if page.items and page.next else None
            after, page = skip_to or page.next, None
            if after is None:
                return empty, None
            # Empty pages are no progress worth storing: a bucket closes only on a read from its start.
            if not empty and self._context.clock.monotonic() >= deadline:
                return False, Key(part.partition, after)

    def _whole(self, bucket: int) -> Range:
        return Range(bucket_partition(bucket, self._shard.number))

    def _parts(self, buckets: Sequence[int], first: float, last: float) -> list[Range]:
        """A range for each bucket and priority, in key order."""
        return [
            Range(
                self._whole(bucket).partition, wake_prefix(priority, first), wake_prefix(priority, last) + "~"
            )
            for bucket in buckets
            if bucket_of(first) <= bucket <= bucket_of(last)
            for priority in PRIORITIES
        ]


def _resume_after(position: Key | None, part: Range) -> str | None:
    inside = (
        position is not None and position.partition == part.partition and position.sort > (part.low or "")
    )
    return position.sort if position and inside else None
