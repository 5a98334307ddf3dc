"""The one pass for rows that must move, and the wait for a deploy to settle."""

import pytest

from duly.core.model.migration import Migration
from duly.core.storage.rows import ANY, Delete, Key, Put, Row
from duly.engine.migration import runner
from duly.engine.store.rollout import has_settled
from duly.ports import Conflict, Unavailable
from tests.support.upgrades import as_upgraded, audit_for, settle
from tests.support.world import World

OLD = [Key("old", f"{n}") for n in range(7)]


@pytest.fixture
def world(monkeypatch):
    """With rows that a made-up step moves. `world.looks` counts its calls, and `world.trouble` upsets it."""
    world = World()
    world.put(every=3600)
    as_upgraded(world)
    world.store.commit([Put(Row(key, "r", "{}"), ANY) for key in OLD])
    world.looks, world.trouble = 0, []

    def step(context, rows):
        world.looks += 1
        old = [row for row in rows if row.key in OLD]
        if old and world.trouble:
            raise world.trouble.pop()
        for row in old:
            context.table.commit([Put(Row(Key("new", row.key.sort), "r", "{}"), ANY), Delete(row.key, "r")])
        return bool(old)

    monkeypatch.setattr(runner, "steps", lambda: [step])
    monkeypatch.setattr(runner, "SLICE", 3)
    return world


def left(world):
    return [key for key in OLD if key in world.store.rows]


def test_a_new_table_is_settled_from_the_start_and_gets_no_pass(monkeypatch):
    monkeypatch.setattr(runner, "steps", pytest.fail)
    world = World()
    world.put(every=60)
    assert has_settled(world.context)
    world.auditor.audit(20)


def test_nothing_moves_for_an_hour_and_then_everything_does(world):
    audit_for(world, 3300)
    assert (left(world), world.looks, has_settled(world.context)) == (OLD, 0, False)
    audit_for(world, 300)
    assert (left(world), has_settled(world.context)) == ([], True)


def test_the_hour_starts_again_after_a_time_in_which_this_release_did_not_run(world):
    audit_for(world, 3000)
    world.advance(600)
    audit_for(world, 3300)
    assert left(world) == OLD


def test_a_pass_that_has_ended_is_not_run_again(world):
    settle(world)
    looks = world.looks
    world.deploy()
    audit_for(world, 7200)
    assert world.looks == looks


@pytest.mark.parametrize("trouble", [Conflict({}), Unavailable("throttled")])
def test_the_pass_does_not_end_while_a_row_is_left(world, trouble):
    audit_for(world, 3300)
    world.trouble = [trouble] * 40
    while world.trouble:
        assert not world.context.table.refresh(Migration()).finished
        world.advance(300)
        try:
            world.auditor.audit(20)
        except Unavailable:
            assert left(world)
    world.auditor.audit(20)
    assert (left(world), world.context.table.refresh(Migration()).finished) == ([], True)
