"""The ports and settings of one process, and the loop that turns a decision into a commit."""

from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass
from typing import Any, Final, TypeVar

from duly.core.codec import NewerFormat, Unreadable
from duly.core.draft import Draft
from duly.core.errors import Refusal
from duly.core.metrics import Metric
from duly.core.rows import ABSENT, Key, Put
from duly.core.sharing import Namespace
from duly.core.timer import SHARDS, Shard, bucket_of
from duly.core.times import DAY
from duly.engine.reporting import report_run
from duly.engine.table import Table
from duly.ports import Clock, Conflict, Parallel, Store, Telemetry, Tokens, Unavailable

T = TypeVar("T")

CACHE_SECONDS: Final = 2
"""How stale a quota, a signing key or the list of shards may be."""
MAX_CACHED: Final = 10_000
SHARED_LOAD_WAIT: Final = 1
"""How long a thread waits for another's load of the same thing, before it tries for itself."""
MAX_CLOCK_SKEW: Final = 2
MAX_CLOCK_STEP: Final = 0.5
MAX_DRAFT_AGE: Final = 10
"""An older decision is made again, so that its timers and its lease rest on a fresh reading of the clock."""
CONFLICT_TRIES: Final = 10


@dataclass(frozen=True, kw_only=True)
class Settings:
    shards: int = 2
    retention: int = 30 * DAY
    callback_url: str | None = None
    """Ends in `/v1/callbacks`."""
    restored_at: float | None = None
    """When the table was put back in service from a backup. Nothing from before then starts."""


class ClockOff(Unavailable):
    """This machine's clock disagrees with AWS's by seconds."""


class Context:
    def __init__(
        self,
        *,
        store: Store,
        clock: Clock,
        tokens: Tokens,
        parallel: Parallel,
        telemetry: Telemetry,
        settings: Settings,
    ) -> None:
        self.table = Table(store, clock, tokens, telemetry)
        self.clock, self.tokens, self.parallel = clock, tokens, parallel
        self.telemetry, self.settings = telemetry, settings
        self._cache: dict[Hashable, tuple[float, Any]] = {}
        self._loading: set[Hashable] = set()
        self._wall_lead = clock.now() - clock.monotonic()

    def trusted_now(self) -> float:
        """The time, if the store's last reply did not contradict it. Call it after a read."""
        while abs((lead := self.clock.now() - self.clock.monotonic()) - self._wall_lead) > MAX_CLOCK_STEP:
            # The clock has been set, and only a call made since then can vouch for it. Any read will do.
            self.table.row(Shard.key_of(0))
            self._check_skew()
            self._wall_lead = lead
        self._check_skew()
        return self.clock.now()

    def cached(self, key: Hashable, load: Callable[[], T]) -> T:
        """One thread loads for all: if each did, a large burst would throttle these few rows' partitions."""
        asked = self.clock.monotonic()
        while True:
            now, entry = self.clock.monotonic(), self._cache.get(key)
            if entry and now - entry[0] < CACHE_SECONDS:
                value: T = entry[1]
                return value
            if key not in self._loading or now - asked >= SHARED_LOAD_WAIT:
                break
            self.clock.sleep(0.005)  # Not a lock, which a simulated clock could not turn.
        self._loading.add(key)
        try:
            value = load()
            if len(self._cache) >= MAX_CACHED:
                self._cache.clear()
            self._cache[key] = now, value
        finally:
            self._loading.discard(key)
        return value

    def forget(self, key: Hashable) -> None:
        self._cache.pop(key, None)

    def namespace(self, name: str) -> Namespace:
        blank = Namespace(name=name)
        return self.cached(blank.key, lambda: self.table.refresh(blank))

    def draft(self, namespace: str, taken: Collection[Key] = ()) -> Draft:
        shards = self.cached(SHARDS, self._writable_shards)
        retention = self.namespace(namespace).retention or self.settings.retention
        return Draft(self.clock.now(), self.tokens.mint(), shards, retention, taken)

    def transact(self, namespace: str, decide: Callable[[Draft], T], *, dry_run: bool = False) -> T:
        """Calls `decide`, which reads and drafts, until its draft commits."""
        taken: set[Key] = set()
        for tries in range(CONFLICT_TRIES):
            if tries > 1:
                self.table.back_off(tries)
            draft = self.draft(namespace, taken)
            try:
                result = decide(draft)
                if not dry_run:
                    self.commit(draft)
            except Conflict as conflict:
                created = {w.key for w in draft.writes() if isinstance(w, Put) and w.expect == ABSENT}
                taken |= {key for key in created if conflict.found.get(key, ABSENT) != ABSENT}
            except Refusal:
                # A wrong clock must not tell a worker that its time is up, or a user that a schedule is over.
                self.trusted_now()
                raise
            else:
                return result
        raise Unavailable("the rows kept changing")

    def commit(self, draft: Draft) -> None:
        if not (writes := draft.writes()):
            return
        if abs(self.trusted_now() - draft.now) > MAX_DRAFT_AGE:
            raise Conflict({})
        self.table.commit(writes)
        for run in draft.moved.values():
            report_run(self.telemetry, run)
        for key in draft.released():
            self.table.discard(key)

    def report_unreadable(self, error: Unreadable | NewerFormat, key: Key) -> None:
        self.telemetry.measure(Metric.UNREADABLE_ROWS, 1)
        event = "newer_format" if isinstance(error, NewerFormat) else "unreadable_row"
        self.telemetry.warn(event, partition=key.partition, sort=key.sort, error=str(error))

    def open_shard(self, number: int) -> None:
        # One bucket back, for a writer whose clock is a moment behind this one.
        self.table.replace(Shard(number=number, oldest_open_bucket=bucket_of(self.trusted_now()) - 1))

    def _check_skew(self) -> None:
        skew = self.table.store.clock_skew()
        if abs(skew) > MAX_CLOCK_SKEW:
            self.telemetry.measure(Metric.CLOCK_SKEW, abs(skew))
            self.telemetry.warn("clock_off", seconds=round(skew, 1))
            raise ClockOff(f"this machine's clock is {abs(skew):.0f} s {'ahead' if skew > 0 else 'behind'}")

    def _writable_shards(self) -> list[int]:
        """Only shards that are being swept, so that one added by a deploy gets no timer too soon."""
        shards = list(self.table.each(Shard, SHARDS))
        if not any(shard.number == 0 for shard in shards):
            # A job made before the first tick needs the bucket that it lands in to be on record as open.
            self.open_shard(0)
        return [s.number for s in shards if s.last_sweep is not None and s.number < self.settings.shards] or [
            0
        ]
