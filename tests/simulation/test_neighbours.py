"""Scenes on the default stack, with threads on a virtual clock and no faults but the one named."""

import math
import random
from contextlib import closing
from dataclasses import replace
from itertools import pairwise
from statistics import mean

import pytest

from duly.core.decisions import room
from duly.core.model.executor_status import Seat
from duly.core.model.flow import Flow
from duly.core.model.job import JobRef
from duly.core.model.namespace.settings import Namespace
from duly.core.model.namespace.signing_keys import SigningKeys
from duly.core.model.spec import JobSpec, Retry
from duly.core.schedule.definition import Schedule
from duly.engine.operations.health import lanes
from duly.engine.store.context import Settings
from tests.bench.model import Speeds
from tests.simulation.cluster import Cluster
from tests.simulation.evidence import Evidence
from tests.simulation.ports import Database, SimulatedQueues
from tests.simulation.scheduler import Scheduler
from tests.simulation.target import Target
from tests.simulation.weather import Weather
from tests.support.world import START, World

DEAD = {"type": "http", "url": "https://dead.example.com"}
QUICK = {"type": "http", "url": "https://quick.example.com"}


def dead(number):
    return {"type": "http", "url": f"https://dead{number}.example.com"}


class Scene:
    """`world` shares the table and the time, and stands in for the API."""

    def __init__(self):
        self.scheduler, self.world = Scheduler(START), World()
        self.weather, self.evidence = Weather(random.Random(0)), Evidence(self.scheduler)
        self.database = Database(self.scheduler, self.weather)
        self.database.memory = self.world.store
        target = Target(self.evidence, lambda delivery: math.inf if "dead" in delivery.target["url"] else 0.1)
        self.cluster = Cluster(self.scheduler, self.weather, self.database, target.port, Settings(shards=2))
        self.world.send_ticks = lambda ticks: [self.cluster.post(*each) for each in ticks] and []
        self.cluster.start()

    def put(self, id, namespace="default", target=QUICK, timeout=30, flow=None, grace=5, **schedule):
        policies = {"jitter": 0, "missed": "skip", "grace": grace, "retry": Retry(max_attempts=1)}
        spec = JobSpec(schedule=Schedule(**schedule), target=target, timeout=timeout, flow=flow, **policies)
        self.world.jobs.put(JobRef(namespace, id), spec, by="tester")

    def keep_every_long_executor(self):
        """It takes two hosts: the first cannot have the spare."""
        for n, at in enumerate((10, 70, 131)):
            self.put(f"hangs-{n}", "other", dead(n // 2), 840, at=START + at)

    def run_until(self, seconds):
        self.scheduler.run(START + seconds)
        self.world.clock.time = self.scheduler.now

    def lags(self, prefix):
        arrivals = [each for each in self.evidence.arrivals if each.delivery.job_id.startswith(prefix)]
        return [each.at - each.delivery.due_at for each in arrivals]

    def close(self):
        self.scheduler.close()


@pytest.fixture
def scene():
    with closing(Scene()) as scene:
        yield scene


@pytest.mark.parametrize("timeout", [240, 840])
def test_quick_work_is_on_time_through_two_lives_of_executors_that_never_rest(scene, timeout):
    for n in range(12):
        scene.put(f"hangs-{n}", "other", DEAD, timeout, every=60, start=START + 10 + 5 * (n // 6))
    scene.put("quick", every=5)
    scene.run_until(1901)
    assert (len(scene.lags("quick")), max(scene.lags("quick")) < 1) == (380, True)
    attempts = [run.attempts[0] for run in scene.world.history("hangs-0", "other") if run.state == "failed"]
    assert {round(each.ended_at - each.started_at) for each in attempts} == {timeout}


def test_work_over_its_share_waits_with_a_reason_and_is_never_missed(scene, monkeypatch):
    monkeypatch.setattr(room, "ROOM", 20)
    for n in range(60):
        scene.put(f"hangs-{n}", target=DEAD, at=START + 10)
    scene.put("quick", at=START + 12)
    scene.run_until(25)
    waiting = [why for n in range(60) if (why := scene.world.why(f"hangs-{n}")).run.state == "pending"]
    assert len(waiting) == 60 - len(scene.lags("hangs")) > 0
    assert {(why.code, "has used up its share" in why.summary, why.next_step) for why in waiting} == {
        ("held", True, "duly doctor")
    }
    assert sum(lane.in_flight for lane in lanes(scene.world.context)) > 0
    scene.run_until(900)
    assert (len(scene.lags("hangs")), max(scene.lags("quick")) < 1) == (60, True)
    assert sum(lane.executors for lane in lanes(scene.world.context)) == 0


@pytest.mark.parametrize(("wave", "hosts"), [(1, 1), (40, 4)])
def test_long_jobs_start_on_time_beside_waves_that_hang_and_none_of_those_is_cut_short(scene, wave, hosts):
    for n in range(3 * wave):
        scene.put(f"hangs-{n}", target=dead(n % hosts), timeout=840, at=START + 10 + 60 * (n // wave))
    scene.put("long", timeout=840, every=10, end=START + 1000)
    scene.run_until(1800)
    assert (len(scene.lags("long")), max(scene.lags("long")) < 2) == (100, True)
    runs = [run for n in range(3 * wave) for run in scene.world.history(f"hangs-{n}")]
    assert [round(run.attempts[0].ended_at - run.attempts[0].started_at) for run in runs] == [840] * 3 * wave
    # Those that had to wait come back thinly, or other hosts' runs would queue behind them.
    returned = [run.started_at for run in runs if run.started_at > START + 800]
    assert wave == 1 or 30 < max(returned) - min(returned) < 50
    assert [key for key in scene.world.store.rows if key.partition == "seats"] == []


@pytest.mark.parametrize(
    ("first_wave", "due", "all_come_back"), [(20, 140, False), (1, 140, True), (20, 640, True)]
)
def test_runs_come_back_for_the_next_free_executor_unless_they_are_an_old_backlog(
    scene, monkeypatch, first_wave, due, all_come_back
):
    monkeypatch.setattr(room, "ROOM", 20)
    for n, at in enumerate((*[10] * first_wave, 70)):
        scene.put(f"first-{n}", target=DEAD, timeout=840, at=START + at)
    for n in range(40):
        scene.put(f"hangs-{n}", target=DEAD, timeout=840, at=START + due)
    scene.run_until(845)
    back = sum(scene.world.history(f"hangs-{n}")[0].wake_at < START + 900 for n in range(40))
    assert back == 40 if all_come_back else back < 20


def test_a_long_job_that_keeps_the_spare_busy_is_on_time_from_one_spare_to_the_next(scene):
    scene.world.named.put(Namespace(name="default", min_interval=1))
    for n, at in enumerate((10, 70)):
        scene.put(f"hangs-{n}", target=DEAD, timeout=840, at=START + at)
    scene.put("long", timeout=840, every=1, start=START + 130, end=START + 429)
    scene.run_until(440)
    assert (len(scene.lags("long")), max(scene.lags("long")) < 3) == (300, True)


def test_one_slow_attempt_does_not_delay_its_own_hosts_next_long_job(scene):
    for n, at in enumerate((10, 100)):
        scene.put(f"hangs-{n}", target=DEAD, timeout=840, at=START + at)
    scene.run_until(110)
    assert (len(scene.lags("hangs")), max(scene.lags("hangs")) < 1) == (2, True)


def test_two_hosts_that_keep_one_executor_each_leave_the_spare_to_a_third(scene):
    for n, at in enumerate((10, 80, 200, 201)):
        scene.put(f"hangs-{n}", "other", dead(n % 2), 840, at=START + at)
    scene.put("long", timeout=840, at=START + 300)
    scene.run_until(310)
    assert (len(scene.lags("hangs")), [lag < 2 for lag in scene.lags("long")]) == (2, [True])


def test_a_burst_of_long_jobs_for_a_healthy_host_is_not_held_by_the_spare(scene):
    for n in range(100):
        scene.put(f"long-{n}", timeout=840, at=START + 20)
    scene.run_until(30)
    assert (len(scene.lags("long")), max(scene.lags("long")) < 2) == (100, True)


@pytest.mark.parametrize("damaged", [False, True])
def test_the_seats_of_executors_that_crashed_lose_no_long_job(scene, damaged):
    for number in (1, 2, 3):
        scene.world.context.table.replace(
            seat := Seat(number=number, drains_at=START + 50, expires_at=START + 30)
        )
        if damaged:
            scene.world.store.rows[seat.key] = replace(scene.world.store.rows[seat.key], data="{")
    for at in (12, 31):
        scene.put(f"long-{at}", timeout=840, at=START + at, grace=60)
    scene.run_until(50)
    during, after = scene.lags("long")
    assert (during < 16, after < 1) == (True, True)


def test_a_seat_that_was_dated_an_hour_ahead_delays_no_long_job(scene):
    for n, at in enumerate((10, 70)):
        scene.put(f"hangs-{n}", target=DEAD, timeout=840, at=START + at)
    scene.put("long", timeout=840, at=START + 150, grace=60)
    scene.run_until(140)
    scene.world.context.table.replace(Seat(number=3, drains_at=START + 3790, expires_at=START + 3770))
    scene.run_until(180)
    assert [lag < 1 for lag in scene.lags("long")] == [True]


def test_executors_that_came_to_share_a_seat_part_again_and_see_that_all_are_draining(scene):
    scene.keep_every_long_executor()
    scene.put("long", timeout=840, at=START + 220)
    scene.run_until(68)
    # As when the table was out of reach for so long that the first seat expired.
    scene.world.context.table.discard(Seat(number=1, drains_at=0).key)
    scene.run_until(230)
    assert len([key for key in scene.world.store.rows if key.partition == "seats"]) == 3
    assert [run.held_by for run in scene.world.history("long")] == ["room"]


def test_a_long_job_that_finds_all_executors_draining_is_held_and_starts_when_one_is_replaced(scene):
    scene.keep_every_long_executor()
    scene.put("fits", timeout=300, at=START + 200)
    scene.put("long", timeout=840, at=START + 200)
    scene.run_until(210)
    assert "no executor for long timeouts has room or time" in scene.world.why("long").summary
    scene.run_until(1000)
    assert scene.lags("fits")[0] < 5
    assert 650 < scene.lags("long")[0] < 765
    assert scene.world.history("long")[0].state == "succeeded"


def test_a_stream_of_leftovers_does_not_keep_a_draining_executor_from_being_replaced(scene):
    for n, at in enumerate((10, 70, 131)):
        scene.put(f"hangs-{n}", "other", dead(n // 2), 300, at=START + at)
    for n in range(180):
        scene.put(f"long-{n}", timeout=840, at=START + 305 + n // 3)
    scene.run_until(365)
    assert len(scene.lags("long")) > 150


def test_a_job_due_every_second_does_not_fall_behind_on_draining_executors(scene):
    scene.world.named.put(Namespace(name="default", min_interval=1))
    scene.keep_every_long_executor()
    scene.put("fast", timeout=300, every=1, start=START + 200, end=START + 259)
    scene.run_until(270)
    assert (len(scene.lags("fast")), max(scene.lags("fast")) < 5) == (60, True)


def test_a_long_job_that_is_behind_takes_a_step_with_every_sweep_on_draining_executors(scene):
    scene.keep_every_long_executor()
    scene.run_until(300)
    scene.world.clock.time = START + 180
    spec = JobSpec(schedule=Schedule(every=5), target=QUICK, timeout=300, jitter=0, grace=200)
    scene.world.jobs.put(JobRef("default", "behind"), spec, by="tester")
    scene.run_until(420)
    lags = scene.lags("behind")
    gained = [earlier - later for earlier, later in pairwise(lags[1:]) if later > 10]
    # A step every 2 s gains 3 s on average. One can start a second late, but a missed sweep would gain 1 s.
    assert (len(gained) > 20, mean(gained) > 3, min(gained) > 1.5, lags[-1] < 2) == (True,) * 4


@pytest.mark.parametrize("begins", [19.5, 19.99, 20.02, 21])
def test_a_table_that_refuses_everything_for_three_seconds_makes_no_run_eight_seconds_late(scene, begins):
    for n in range(60):
        scene.put(f"job-{n}", at=START + 18 + n // 10)
    scene.world.jobs.put(
        JobRef("default", "job-near"),
        JobSpec(schedule=Schedule(every=5, end=START + 40), target=QUICK, jitter=0),
        by="a",
    )
    scene.run_until(begins)
    scene.database.down_until = START + begins + 3
    scene.run_until(60)
    assert (len(scene.lags("job")), max(scene.lags("job")) < 8) == (68, True)


@pytest.mark.parametrize(
    "shared",
    [Namespace(name="default"), SigningKeys(namespace="default"), Flow(namespace="default", name="f")],
)
def test_a_damaged_shared_row_sets_no_timer_aside_and_mending_it_restarts_the_jobs(scene, shared):
    scene.world.named.put(Flow(namespace="default", name="f"))
    scene.put("job", every=10, flow="f")
    scene.run_until(15)
    scene.database.damaged[shared.key] = replace(scene.world.store.rows[shared.key], data="{")
    scene.run_until(35)
    scene.database.damaged.clear()
    scene.run_until(71)
    assert [key for key in scene.world.store.rows if key.partition == "quarantine"] == []
    assert scene.world.history()[-1].due_at == START + 70


@pytest.mark.parametrize("slower", [1, 30])
def test_a_slow_table_wastes_few_turns(scene, slower):
    speeds = Speeds(scene.weather.random)
    table = {"get": "get", "get_many": "get_many", "query": "query", "commit": "transaction"}
    scene.weather.latency = lambda call: speeds.latency(table.get(call)) * (slower if call in table else 1)
    scene.world.named.put(Flow(namespace="default", name="f", rate=1))
    for n in range(300):
        scene.put(f"job-{n}", flow="f", at=START + 30)
    scene.run_until(400)
    assert len(scene.lags("job")) == 300
    assert max(scene.lags("job")) < (301 if slower == 1 else 320)


def test_runs_for_a_dead_host_do_not_go_round_and_round_on_their_namespaces_turns(scene, monkeypatch):
    monkeypatch.setattr(room, "ROOM", 20)
    scene.world.named.put(Namespace(name="default", rate=1))
    for n in range(100):
        scene.put(f"hangs-{n}", target=DEAD, timeout=240, at=START + 10)
    scene.put("quick", at=START + 200)
    scene.run_until(230)
    assert scene.lags("quick")[0] < 25


@pytest.mark.parametrize("due", range(840, 900, 7))
def test_a_long_job_is_not_missed_in_the_last_seconds_of_all_executors(scene, due):
    for n in range(20):
        scene.put(f"hangs-{n}", "other", DEAD, 840, at=START + 10 + 48 * (n % 2) + n // 10)
    scene.put("hangs-too", "other", dead(1), 840, at=START + 120)
    scene.put("long", timeout=840, at=START + due)
    scene.run_until(1000)
    assert [run.state for run in scene.world.history("long")] == ["succeeded"]


def test_a_long_job_runs_where_it_is_if_the_long_lane_cannot_be_reached(scene, monkeypatch):
    send = SimulatedQueues.send_dispatches
    monkeypatch.setattr(
        SimulatedQueues,
        "send_dispatches",
        lambda queues, each, lane=None: [0] if lane else send(queues, each),
    )
    scene.put("long", timeout=300, at=START + 20)
    scene.run_until(30)
    assert scene.lags("long")[0] < 1


def test_an_executor_whose_batch_is_quick_returns_without_polling(scene, monkeypatch):
    monkeypatch.setattr(SimulatedQueues, "receive", lambda *_: 1 / 0)
    for n in range(30):
        scene.put(f"job-{n}", at=START + 20 + n // 3)
    scene.run_until(40)
    assert (len(scene.lags("job")), max(scene.lags("job")) < 0.3) == (30, True)


def test_executors_that_are_given_single_messages_poll_once_those_come_late(scene):
    scene.cluster.lanes["normal"]._batch_size = 1
    for n in range(200):
        scene.put("job", f"team-{n}", at=START + 20)
    scene.run_until(40)
    assert (len(scene.lags("job")), max(scene.lags("job")) < 3) == (200, True)


def test_an_invocation_that_fails_still_waits_for_its_attempts(scene, monkeypatch):
    monkeypatch.setattr(SimulatedQueues, "receive", lambda *_: 1 / 0)
    scene.put("hangs", target=DEAD, at=START + 20)
    with pytest.raises(ZeroDivisionError):
        scene.run_until(100)
    assert [run.state for run in scene.world.history("hangs")] == ["failed"]


def test_a_job_that_runs_every_second_is_on_time_from_one_executor_to_the_next(scene):
    scene.world.named.put(Namespace(name="default", min_interval=1))
    scene.put("job", every=1, end=START + 1500)
    scene.run_until(1510)
    lags = sorted(scene.lags("job"))
    assert (len(lags), lags[1485] < 0.5, lags[-1] < 3) == (1500, True, True)
