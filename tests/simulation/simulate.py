"""One seed, from an empty table to the last timer."""

import math
import random
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from unittest.mock import patch

from duly.core.decisions import draft, room
from duly.core.storage import codec
from duly.core.storage.formats import FORMAT
from duly.engine.store.context import Settings
from tests.simulation.cluster import Cluster
from tests.simulation.evidence import Evidence
from tests.simulation.judge.timing import has_frozen
from tests.simulation.judge.verdict import judge
from tests.simulation.plan import Plan
from tests.simulation.ports import Database
from tests.simulation.scheduler import Scheduler
from tests.simulation.shortcuts import shortcuts
from tests.simulation.target import Target
from tests.simulation.upkeep import remove_expired_rows, restore_from_backup
from tests.simulation.weather import Weather
from tests.simulation.workload import Users

SHARED_ROWS = ("shards", "flows#", "slots#", "waiters#", "rate#", "namespace#", "keys#", "calendars#")
SHARED_ROWS += ("gates#", "executors", "destination#")
SETTLES_WITHIN = 2 * 3600
"""Seconds after the last fault and the last occurrence. It allows for what users' limits hold back."""


@dataclass(frozen=True)
class Outcome:
    seed: int
    violations: list
    figures: Counter
    trace: list[str] | None = None


def simulate(seed, faults=None, *, noisy=None, trace=False):
    """`faults` and `noisy` replace what the seed would draw."""
    simulation = Simulation(seed, faults, noisy)
    periods = 1 if simulation.plan.short_retention else draft.PERIODS_OF_HISTORY
    try:
        with (
            shortcuts(),
            patch.object(room, "ROOM", simulation.plan.room),
            patch.object(draft, "PERIODS_OF_HISTORY", periods),
        ):
            simulation.run()
    finally:
        simulation.scheduler.close()
    violations, figures = judge(simulation.plan, simulation.evidence)
    figures.update({f"fault {name}": count for name, count in simulation.weather.struck.items()})
    return Outcome(seed, violations, figures, _trace(simulation.evidence) if trace else None)


class Simulation:
    def __init__(self, seed, faults, noisy=None):
        chance = random.Random(seed)
        plan = self.plan = Plan(chance, faults, noisy)
        self.scheduler = Scheduler(plan.start)
        self.weather = Weather(chance, plan.rates, plan.skew)
        self.evidence = Evidence(self.scheduler)
        self.evidence.subscriber_down_until = plan.faults_end
        self.evidence.targets_down = plan.down
        self.database = Database(self.scheduler, self.weather, self.evidence.watch)
        target = Target(self.evidence, lambda delivery: self.users.work_time(delivery))
        settings = Settings(
            shards=plan.shards, retention=plan.retention, callback_url="https://duly.example.com/v1/callbacks"
        )
        self.cluster = target.cluster = Cluster(
            self.scheduler, self.weather, self.database, target.port, settings
        )
        self.evidence.notices, self.evidence.seen_late = self.cluster.notices, self.database.seen_late
        self.users = Users(plan, self.cluster, target.port(None), self.evidence)
        self._swept = {}
        if plan.skips_idle_sweeps:
            self.cluster.is_idle = self._is_idle

    def run(self):
        plan, scheduler, weather = self.plan, self.scheduler, self.weather
        self.users.set_up()
        self.cluster.start()
        self.users.start()
        scheduler.spawn(self._cause_incidents)
        if plan.outage:
            scheduler.spawn(self._cause_outage, plan.outage_at - plan.start)
        if plan.short_retention:
            scheduler.spawn(partial(remove_expired_rows, plan, self.cluster, self.evidence))
        if plan.backup_at:
            restore = partial(restore_from_backup, plan, self.cluster, self.evidence, self.users)
            scheduler.spawn(restore, plan.backup_at - plan.start)
        if plan.new_shards:
            scheduler.spawn(self._change_shards, weather.random.uniform(10, 60))

        scheduler.run(plan.faults_end)
        weather.clear(scheduler.now)
        if not plan.aws_is_sound:
            self.evidence.calm = weather.troubled_until
        settled_by = max(plan.end, weather.troubled_until)
        scheduler.run(settled_by + 5)
        while self._is_busy() and scheduler.now < settled_by + SETTLES_WITHIN:
            scheduler.run(scheduler.now + 30)

    def _is_busy(self):
        evidence = self.evidence
        if evidence.timers or self.users.busy:
            return True
        # What has lost its timer waits for the auditor.
        rows = self.database.memory.rows.values()
        return (evidence.damaged or has_frozen(evidence)) and any('"timer":[' in row.data for row in rows)

    def _is_idle(self, tick):
        """Most of a long simulation is sweeps that find nothing. One in ten of those is enough."""
        now = self.scheduler.now
        if now - self._swept.get(tick.shard, -math.inf) < 19 and not any(
            timer["shard"] == tick.shard
            and max(timer["wake"] - 60, timer.get("claimed_until", 0)) < now + 0.1
            for timer in self.evidence.timers.values()
        ):
            return True
        self._swept[tick.shard] = now
        return False

    def _cause_outage(self):
        self.weather.struck["outage"] += 1
        self.cluster.outage(self.plan.outage, api_too=self.weather.random.random() < 0.5)

    def _change_shards(self):
        self.weather.struck["shards_changed"] += 1
        self.cluster.deploy(shards=self.plan.new_shards)

    def _cause_incidents(self):
        plan, scheduler, weather = self.plan, self.scheduler, self.weather
        while weather.rates:
            in_outage = plan.outage_at < scheduler.now < plan.outage_at + plan.outage
            scheduler.sleep_until(plan.outage_at + plan.outage + 1 if in_outage else scheduler.now + 7.3)
            if weather.strikes("brownout"):
                self.database.down_until = weather.lasts_until(scheduler.now + weather.random.uniform(1, 40))
            if weather.strikes("damaged_timer"):
                self._damage("timer#", mended=False)
            if weather.strikes("damaged_row"):
                own = ("namespace#",) if plan.maintained else ()
                own += ("targets#",) if plan.naming else ()
                kind = weather.random.choice(("job#", "job#", "timer#", *SHARED_ROWS, *own))
                self._damage(kind, mended=True)

    def _damage(self, kind, *, mended):
        """A row that is mended stands for one that an operator repairs, or that a newer release wrote."""
        database, weather = self.database, self.weather
        if not (rows := [row for key, row in database.memory.rows.items() if key.partition.startswith(kind)]):
            return
        row = weather.random.choice(rows)
        newer = mended and weather.random.random() < 0.5
        database.damaged[row.key] = replace(row, format=FORMAT + 1) if newer else replace(row, data="{")
        if mended:
            seconds = weather.random.uniform(5, 60)
            weather.lasts_until(self.scheduler.now + seconds)
            self.scheduler.spawn(lambda: database.damaged.pop(row.key, None), seconds)


def _trace(evidence):
    lines = [(a.at, f"target {a.job.id} {a.label} said={a.said} work={a.work}") for a in evidence.arrivals]
    lines += [
        (at, f"notice {notice.job_id} {notice.run_id} +{notice.others}") for at, notice in evidence.notices
    ]
    lines += [(gone.at, f"removed {job.id} {name} {gone}") for (job, name), gone in evidence.removed.items()]
    if restore := evidence.restore:
        lines.append((restore.at, f"restore with the cut-off {restore.cut_off}"))
        lines += [(a.at, f"forgotten {a.job.id} {a.label} said={a.said}") for a in restore.forgotten]
    for commit in evidence.commits:
        lines += [
            (commit.at, f"commit {key.partition} {key.sort} {_shown(row)}")
            for key, row in commit.rows.items()
        ]
    for subject, requests in evidence.requests.items():
        for request in requests:
            name = f"{subject[1]} {request.action}"
            asked = {field: _shown(value) for field, value in request.asked.items()}
            lines.append((request.began, f"ask {name} {asked}"))
            lines.append(
                (request.ended, f"reply {name} {request.acknowledged} {type(request.reply).__name__}")
            )
    return [f"{at:.4f} {line}" for at, line in sorted(lines, key=lambda line: line[0])]


def _shown(value):
    return " ".join(codec.encode(value)[0].split())
