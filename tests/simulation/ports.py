"""DynamoDB, SQS and SNS as one process sees them. Every call lets other actors run, and may go wrong."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import count

from duly.core.storage.rows import Put
from duly.ports import Conflict, Page, Unavailable
from duly.testing.store import MemoryStore, try_alone

LATE_COMMIT = 1
"""Seconds after its caller gave up within which a commit may still land."""


class Database:
    """The table that all processes share. `watch(writes, process)` hears of each commit as it is decided."""

    def __init__(self, scheduler, weather, watch=lambda writes, process: None):
        self.memory = MemoryStore()
        self.down_until = 0.0
        self.damaged = {}
        """What a read gives in place of a row, by key, for as long as the row has that revision."""
        self.seen_late = {}
        """By key and revision, when a row of a half-visible transaction could first be read."""
        self.half_written = []
        """For each such row: its key, when its transaction committed, and when it could be read."""
        self._scheduler, self._weather, self._watch = scheduler, weather, watch
        self._locked = set()

    def admit(self, call, subject):
        """Raises `Unavailable` for a throttled call. `subject` is its key, range or writes."""
        if self._scheduler.now < self.down_until or self._weather.strikes("throttle"):
            raise Unavailable("throttled")

    @property
    def locked(self):
        """The keys of transactions that are under way."""
        return self._locked

    def as_read(self, row):
        damaged = row and self.damaged.get(row.key)
        return damaged if damaged and damaged.revision == row.revision else row

    def commit(self, writes, process):
        keys = [write.key for write in writes]
        if not self._locked.isdisjoint(keys):
            self._weather.struck["transaction_conflict"] += 1
            raise Unavailable("a transaction is under way")
        self.memory.check(writes)
        self._watch(writes, process)
        if len(writes) < 2 or not self._weather.strikes("half_visible"):
            for write in writes:
                self.memory.apply(write)
            return
        random, committed = self._weather.random, self._scheduler.now
        self._locked.update(keys)
        # Far slower than DynamoDB at times, so that a whole sweep and dispatch can fit in between two rows.
        gap = random.choice((0.05, 0.05, 1, 8)) / len(writes)
        for write in random.sample(writes, len(writes)):
            self._scheduler.sleep(random.random() * gap)
            self.memory.apply(write)
            self._locked.remove(write.key)
            if isinstance(write, Put):
                self.seen_late[write.key, write.row.revision] = self._weather.lasts_until(self._scheduler.now)
                self.half_written.append((write.key, committed, self._scheduler.now))


class SimulatedStore:
    def __init__(self, database, process):
        self._database, self._process, self._weather = database, process, process.weather
        self._call_numbers, self._proof = count(1), (0, 0.0)

    def get(self, key):
        asked = self._ask("get", key)
        return self._answer(asked, self._database.as_read(self._database.memory.get(key)))

    def get_many(self, keys):
        asked = self._ask("get_many", keys)
        return self._answer(asked, list(map(self._database.as_read, self._database.memory.get_many(keys))))

    def query(self, range, limit, after=None):
        asked = self._ask("query", range)
        if self._weather.strikes("empty_page"):
            edge = (range.high or "~") if range.descending else (range.low or "!")
            return self._answer(asked, Page([], after or edge))
        page = self._database.memory.query(range, self._shortened(limit), after)
        return self._answer(asked, self._as_read(page))

    def query_index(self, range, limit, after=None):
        asked = self._ask("query_index", range)
        return self._answer(asked, self._database.memory.query_index(range, self._shortened(limit), after))

    def scan(self, limit, after=None):
        asked = self._ask("scan", after)
        page = self._database.memory.scan(self._shortened(limit, 40), after)
        return self._answer(asked, self._as_read(page))

    def commit(self, writes):
        asked, weather = self._ask("commit", writes), self._weather
        if weather.strikes("late_commit"):
            self._process.scheduler.spawn(partial(self._land, writes), weather.random.random() * LATE_COMMIT)
            raise Unavailable("no answer")
        try:
            self._database.commit(writes, self._process)
        except Conflict:
            self._answer(asked, None)
            raise
        if weather.strikes("lost_reply"):
            self._process.sleep(weather.random.random() * weather.random.choice((0.05, 3)))
            raise Unavailable("no answer")
        self._answer(asked, None)

    def try_each(self, writes):
        asked = self._ask("try_each", writes)

        def commit(alone):
            self._database.admit("commit", alone)
            self._database.commit(alone, self._process)

        done = [try_alone(commit, write) for write in writes]
        if self._weather.strikes("lost_reply"):
            raise Unavailable("no answer")
        return self._answer(asked, done)

    def clock_skew(self):
        return self._proof[1]

    def _begin(self):
        return next(self._call_numbers), self._process.now()

    def _ask(self, call, subject):
        asked = self._begin()
        self._process.send(call)
        self._database.admit(call, subject)
        return asked

    def _answer(self, asked, answer):
        # All that the adapter can prove from a `Date` header, which names a whole second.
        second = int(self._process.scheduler.now)
        self._process.receive()
        number, began = asked
        skew = max(began - (second + 1), 0) + min(self._process.now() - second, 0)
        self._proof = max(self._proof, (number, skew))
        return answer

    def _shortened(self, limit, most=3):
        short = self._weather.strikes("short_page")
        return min(limit, self._weather.random.randint(1, most)) if short else limit

    def _as_read(self, page):
        database = self._database
        return replace(page, items=list(map(database.as_read, page.items))) if database.damaged else page

    def _land(self, writes):
        with suppress(Conflict, Unavailable):
            self._database.commit(writes, self._process)


class SimulatedQueues:
    """`broker` has `post(message, delay, lane)` and a `Mapping` for each of its `lanes`."""

    def __init__(self, broker, process):
        self._broker, self._process, self._weather = broker, process, process.weather

    def send_ticks(self, ticks):
        return self._send("send_ticks", ticks, "lost_tick", "doubled_tick")

    def send_dispatches(self, dispatches, lane=None):
        return self._send("send_dispatches", dispatches, "lost_message", "doubled_message", lane)

    def receive(self, lane, wait):
        self._process.send("receive")
        if self._weather.strikes("refused_receive"):
            raise Unavailable("throttled")
        queue = self._broker.lanes[lane]
        messages = [] if not wait and self._weather.misses(len(queue.visible)) else queue.receive(wait)
        self._process.receive()
        return messages

    def delete(self, lane, messages):
        for _ in range(0, len(messages), 10):
            self._process.send("delete")
        self._broker.lanes[lane].delete(messages)

    def backlog(self, priority):
        self._process.send("backlog")
        return 1000 if self._weather.strikes("backlog") else len(self._broker.lanes[priority].visible)

    def _send(self, call, messages, lost, doubled, lane=None):
        weather, refused = self._weather, []
        self._process.send(call)
        for position, (message, delay) in enumerate(messages):
            copies = 0 if weather.strikes(lost) else 2 if weather.strikes(doubled) else 1
            if not 0 <= delay <= 900:
                refused.append(position)
                continue
            if weather.strikes("refused_message"):
                refused.append(position)
                # A send that timed out is reported as refused too, and may have gone through.
                copies = int(weather.random.random() < 0.2)
            for _ in range(copies):
                late = weather.random.random() ** 3 * 90 if weather.strikes("late_message") else 0
                late += weather.overrun() if delay else 0
                self._broker.post(message, delay + late + weather.latency("receive"), lane)
        self._process.receive()
        return refused


class SimulatedNotices:
    def __init__(self, published, process):
        self._published, self._process = published, process

    def publish(self, notice):
        self._process.send("publish")
        if self._process.weather.strikes("refused_notice"):
            raise Unavailable("throttled")
        self._published.append((self._process.scheduler.now, notice))
        self._process.receive()


class CountingTelemetry:
    def __init__(self):
        self.warnings = Counter()

    def measure(self, metric, value, namespace=None):
        pass

    def info(self, event, **fields):
        pass

    def flush(self):
        pass

    def warn(self, event, **fields):
        self.warnings[event] += 1
