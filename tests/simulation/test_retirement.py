"""Lowering the number of shards while jobs fire and AWS misbehaves."""

import random
from contextlib import closing

import pytest

from duly.core.model.job import JobRef
from duly.core.model.spec import JobSpec
from duly.core.model.timer import Shard, bucket_and_shard, is_timer
from duly.core.schedule.definition import Schedule
from duly.core.storage.rows import Delete, Put
from duly.engine.operations.health import health
from duly.engine.store.context import Settings
from tests.simulation.cluster import Cluster
from tests.simulation.evidence import Evidence
from tests.simulation.ports import Database
from tests.simulation.scheduler import Scheduler
from tests.simulation.target import Target
from tests.simulation.weather import Weather
from tests.support.world import START, TARGET, World

FAULTS = {
    "throttle": 0.05,
    "lost_reply": 0.1,
    "late_commit": 0.05,
    "half_visible": 0.5,
    "short_page": 0.3,
    "lost_message": 0.1,
    "doubled_message": 0.2,
    "late_message": 0.2,
    "doubled_trigger": 0.3,
    "crash": 0.001,
}
END = 3600
SURPLUS = Shard.key_of(1)


class Scene:
    """Two shards, with jobs that recur throughout and jobs that are due only at the end."""

    def __init__(self, seed, faults):
        self.scheduler, self.world = Scheduler(START), World(shards=2)
        self.weather, self.evidence = Weather(random.Random(seed)), Evidence(self.scheduler)
        self.database = Database(self.scheduler, self.weather, self._watch)
        self.database.memory = self.world.store
        self.retirements, self.stranded = 0, []
        target = Target(self.evidence, lambda delivery: 0.1)
        self.cluster = Cluster(self.scheduler, self.weather, self.database, target.port, Settings(shards=2))
        self.cluster.is_idle = lambda tick: tick.at % 10 != 0
        self.cluster.start()
        self.run_until(20)
        self.expected = set()
        for n in range(12):
            self._put(f"far-{n}", [END], at=START + END)
        for n in range(3):
            self._put(f"often-{n}", range(400, END + 1, 400), every=400, start=START + 400, end=START + END)
        assert self.timers_in_surplus()
        self.weather.rates, self.weather.is_sound = faults, not faults

    def deploy(self, shards):
        """Half of the warm processes keep the old count, for as long as an invocation can last."""
        self.cluster.deploy(shards=shards)
        self.scheduler.spawn(lambda: self.cluster.outage(0, api_too=True), 900)

    def run_until(self, seconds):
        self.scheduler.run(START + seconds)
        self.world.clock.time = self.scheduler.now

    def timers_in_surplus(self):
        return [key for key in self.world.timers() if bucket_and_shard(key)[1] == 1]

    def finish(self):
        self.run_until(END - 100)
        self.weather.clear(self.scheduler.now)
        self.run_until(END + 100)
        assert {
            (a.delivery.job_id, a.delivery.due_at - START) for a in self.evidence.arrivals
        } == self.expected
        assert (self.stranded, self.cluster.telemetry.warnings["auditor_repair"]) == ([], 0)

    def close(self):
        self.scheduler.close()

    def _put(self, id, due, **schedule):
        spec = JobSpec(schedule=Schedule(**schedule), target=TARGET, jitter=0, missed="all", overlap="allow")
        self.world.jobs.put(JobRef("default", id), spec, by="tester")
        self.expected |= {(id, at) for at in due}

    def _watch(self, writes, process):
        for write in writes:
            if isinstance(write, Delete) and write.key == SURPLUS:
                self.retirements += 1
                self.stranded += self.timers_in_surplus()
            elif isinstance(write, Put) and is_timer(write.key):
                shard = Shard.key_of(bucket_and_shard(write.key)[1])
                if shard not in self.world.store.rows:
                    self.stranded.append(write.key)


@pytest.mark.parametrize("seed", range(3))
def test_under_faults_a_shard_is_retired_for_good_and_every_occurrence_is_delivered(seed):
    with closing(Scene(seed, FAULTS)) as scene:
        scene.deploy(1)
        scene.finish()
        assert (scene.retirements > 0, SURPLUS in scene.world.store.rows) == (True, False)


@pytest.mark.parametrize("raised_at", [1500, 2100, 2700])
def test_under_faults_a_count_that_is_raised_again_strands_no_timer(raised_at):
    with closing(Scene(raised_at, FAULTS)) as scene:
        scene.deploy(1)
        scene.run_until(raised_at)
        scene.deploy(2)
        scene.finish()
        assert [each.shard for each in health(scene.world.context).shards] == [0, 1]


def test_health_is_never_degraded_on_the_way():
    with closing(Scene(0, {})) as scene:
        scene.cluster.deploy(shards=1)
        scene.scheduler.spawn(scene.cluster._warm.clear, 900)
        for seconds in range(30, END - 100, 10):
            scene.run_until(seconds)
            assert health(scene.world.context).ok
        scene.finish()
        assert scene.retirements == 1
