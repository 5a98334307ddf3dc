"""Tracking as a user meets it: the default, edits, and the sandbox's `Work`."""

import pytest

from duly.client import InvalidRequest
from duly.testing import Sandbox, Work

MACHINE = {"type": "stepfunctions", "arn": "arn:aws:states:us-east-1:123456789012:stateMachine:close"}
RUN_TASK = {"type": "aws", "service": "ecs", "action": "RunTask"}
HOOK = {"type": "http", "url": "https://example.com/hook"}
NAMED = {"type": "named", "name": "close"}


@pytest.fixture
def duly():
    sandbox = Sandbox()
    sandbox.client.put_target("close", MACHINE)
    return sandbox


def put(duly, target, **fields):
    job = {"schedule": {"every": "1d"}, "target": target, "payload": {"taskDefinition": "t"}}
    return duly.client.put_job("a", job | fields)


def ending(job):
    return job["completion"], job["timeout"]


@pytest.mark.parametrize("target", [MACHINE, RUN_TASK, NAMED])
def test_a_new_job_tracks_with_the_callbacks_timeout(duly, target):
    assert ending(put(duly, target)) == ("track", 43200)
    assert ending(put(duly, target, timeout="2h")) == ("track", 7200)


@pytest.mark.parametrize("target", [MACHINE, NAMED])
def test_a_stored_job_keeps_its_completion_when_it_is_put_again_without_one(duly, target):
    put(duly, target, completion="response")
    again = put(duly, target)
    assert (ending(again), again["version"]) == (("response", 30), 1)
    assert ending(duly.client.update_job("a", {"completion": "track"})) == ("track", 43200)


def test_tracking_follows_a_change_of_target(duly):
    assert ending(put(duly, HOOK)) == ("response", 30)
    assert ending(put(duly, MACHINE)) == ("track", 43200)
    assert ending(duly.client.update_job("a", {"owner": "me"})) == ("track", 43200)
    assert ending(duly.client.update_job("a", {"target": HOOK})) == ("response", 30)


@pytest.mark.parametrize("target", [HOOK, NAMED])
def test_another_target_cannot_be_tracked(duly, target):
    duly.client.put_target("close", HOOK)
    with pytest.raises(InvalidRequest, match="completion: only a state machine"):
        put(duly, target, completion="track")


def test_a_timeout_that_was_meant_for_the_start_is_warned_of(duly):
    assert "whole of the tracked work" in put(duly, MACHINE, timeout=10)["warnings"][0]


@pytest.mark.parametrize(("exit_code", "state"), [(0, "succeeded"), (3, "failed")])
def test_a_test_says_how_long_work_takes_and_how_it_ends(duly, exit_code, state):
    duly.answer = Work("10m", exit_code=exit_code)
    put(duly, RUN_TASK, schedule={"delay": 0})
    duly.advance("9m")
    assert [run["state"] for run in duly.client.list_runs("a")] == ["running"]
    duly.advance("2m")
    (run,) = duly.client.list_runs("a")
    assert (run["state"], [each["exit_code"] for each in run["attempts"]]) == (state, [exit_code])
