"""Today's code takes over a busy table and its queues from each release's own code."""

import json
import re
from collections import Counter
from functools import cache

import pytest

from duly.adapters.items import to_item, to_row
from duly.core.model.messages import Dispatch, Tick
from duly.core.model.run import UNFINISHED
from duly.core.storage.rows import ANY, Put
from tests.compatibility import busy_table, release
from tests.compatibility.busy_table import HELD_FOR
from tests.support.api import Service, job
from tests.support.upgrades import settle
from tests.support.world import World

each_release = pytest.mark.parametrize("format", release.COMMITS)
each_moment = pytest.mark.parametrize("settles", ["first", "meanwhile", "later"])
CHANGED_ON_PURPOSE = [
    r"detail: \[Retry-After: \w+\] slow down is slow down$",
    # A subscription to every kind of event also gets the kinds that have been added.
    r"subscriptions items \d on length: 5 is",
    # A run that waits for its turn has no start time yet.
    r"held-by-rate/runs .* next_attempt_at: .* is None$",
]


@cache
def left_by(format):
    return release.run("busy_table.py", ["hand_over", format], release.COMMITS[format])


def taken_over(left, seed=1):
    world = World(left["now"], shards=2)
    # The release drew its ids from the same seed.
    world.ids = type(world.ids)(seed)
    world.deploy(shards=2)
    for item in left["items"]:
        world.store.commit([Put(to_row(item), ANY)])
    for kind, body, delay in left["queued"]:
        world.enqueue({"Tick": Tick, "Dispatch": Dispatch}[kind].from_body(body), delay)
    return Service(world)


@cache
def carried_on(format, settles):
    service = taken_over(left_by(format))
    world = service.world
    if settles == "first":
        settle(world)
    meanwhile = (lambda: settle(world)) if settles == "meanwhile" else (lambda: world.auditor.audit(20))
    outcome = busy_table.carry_on(service, left_by(format)["frees"], meanwhile)
    settle(world)
    world.auditor.audit(20)
    return world, outcome


def facts(value, path=""):
    """Each plain value by its path, so that fields added since a release can be passed over."""
    if isinstance(value, list):
        value = dict(enumerate(value)) | {"length": len(value)}
    if not isinstance(value, dict):
        return {path: value}
    return {at: fact for name, each in value.items() for at, fact in facts(each, f"{path} {name}").items()}


def starts(outcome, prefix, namespace="default"):
    return [at for space, id, *_, at in outcome["deliveries"] if space == namespace and id.startswith(prefix)]


def test_the_table_of_format_2_has_every_kind_of_wait_and_notice_under_way():
    rows = [to_row(item) for item in left_by(2)["items"]]
    kinds = {row.key.partition.partition("#")[0] for row in rows}
    assert {"waiters", "rate", "slots", "maintenance", "events", "outboxes", "streak"} <= kinds
    pages = [page["items"] for path, page in left_by(2)["shown"].items() if path.endswith("/runs")]
    holds = {run["held_by"] for page in pages for run in page}
    assert holds == {None, "overlap", "flow", "rate", "room", "maintenance"}
    assert any("/redrive" in json.dumps(item) for item in left_by(2)["items"])
    assert {kind for kind, *_ in left_by(2)["queued"]} == {"Tick", "Dispatch"}


@each_release
@pytest.mark.parametrize("settled", [False, True])
def test_every_job_run_and_setting_is_shown_as_the_release_showed_it(format, settled):
    service = taken_over(left_by(format))
    if settled:
        settle(service.world)
    today, then = facts(busy_table.shown(service, format)), facts(left_by(format)["shown"])
    changed = [
        f"{path}: {fact} is {today.get(path)}" for path, fact in then.items() if today.get(path) != fact
    ]
    assert [each for each in changed if not re.search("|".join(CHANGED_ON_PURPOSE), each)] == []


@each_release
@each_moment
def test_the_same_runs_are_delivered_once_and_end_as_they_would_have(format, settles):
    world, outcome = carried_on(format, settles)
    expected = left_by(format)["outcome"]
    today, then = (Counter(tuple(sent[:4]) for sent in each["deliveries"]) for each in (outcome, expected))
    assert (today - then, then - today) == (Counter(), Counter())
    assert outcome["runs"] == expected["runs"]
    assert world.telemetry.warnings == []


@each_release
@each_moment
def test_each_wait_is_kept_and_ends_on_time(format, settles):
    _, outcome = carried_on(format, settles)
    for held in ("held-by-flow", "also-held-by-flow", "held-by-pause"):
        assert HELD_FOR <= min(starts(outcome, held)) <= max(starts(outcome, held)) < HELD_FOR + 90, held
    for waiting in ("told-to-wait", "retrying", "large"):
        assert starts(outcome, waiting) == pytest.approx(starts(left_by(format)["outcome"], waiting), abs=2)
    assert 60 < max(starts(outcome, "held-by-rate")) < 120
    under_quota = starts(outcome, "under-quota", "limited")
    assert (len(under_quota) - 2) * 5 <= max(under_quota) - min(under_quota) < 60
    assert max(starts(outcome, "bulk", "bulk")) < 60


@each_moment
def test_maintenance_stays_on_until_it_is_ended_or_its_time_is_up(settles):
    _, outcome = carried_on(2, settles)
    for namespace in ("closed", "closed-for-now"):
        ends = HELD_FOR if namespace == "closed" else min(starts(left_by(2)["outcome"], "", namespace)) - 10
        assert ends <= min(starts(outcome, "", namespace)) <= max(starts(outcome, "", namespace)) < ends + 60


@each_moment
def test_subscriptions_are_told_all_that_they_had_yet_to_hear(settles):
    _, outcome = carried_on(2, settles)
    expected = left_by(2)["outcome"]["notices"]
    assert ["up", "failed", "just-failed"] in expected
    assert ["down", "failed", "dead"] in expected
    assert [notice for notice in expected if notice not in outcome["notices"]] == []


def test_a_deploy_that_fails_keeps_ordinary_jobs_firing_and_loses_nothing():
    left = left_by(2)
    service, start = taken_over(left), left["now"]
    world = service.world
    assert service.put("jobs/ordinary", job(schedule={"cron": "* * * * *"})).status == 201
    assert service.patch("jobs/large", {"owner": "someone"})["owner"] == "someone"
    callbacks = [request for request in left["frees"] if "callbacks" in request[1]]
    assert service.request(*callbacks[0]).status == 200
    world.advance(100)
    world.auditor.audit(20)
    before = [[each.delivery.job_id, each.delivery.due_at] for each in world.arrivals]

    items = [to_item(row) for row in world.store.rows.values()]
    back = release.run("busy_table.py", ["take_back", world.now, items, 400], release.COMMITS[2])
    assert {*back["warnings"]} <= {"newer_format"}
    minutes = [due for id, due in before + back["deliveries"] if id == "ordinary"]
    assert minutes == list(range(int(start) // 60 * 60 + 60, int(back["now"]) + 1, 60))
    assert "large" in [id for id, _ in back["deliveries"]]

    frees = [request for request in left["frees"] if request not in callbacks]
    after = busy_table.carry_on(taken_over(back, seed=3), frees)
    delivered = {id for id, _ in before + back["deliveries"]} | {sent[1] for sent in after["deliveries"]}
    assert {sent[1] for sent in left["outcome"]["deliveries"]} <= delivered
    assert [path for path, runs in after["runs"].items() if any(run[1] in UNFINISHED for run in runs)] == []
