from hashlib import sha256

import pytest

from duly.core.model.delivery import Result
from tests.support.api import job


@pytest.fixture
def busy(api):
    api.world.answer = lambda d: Result("error", 503) if d.job_id == "b" else Result("succeeded", 200)
    api.put("jobs/a", job(schedule={"every": 20}, jitter=0, owner="billing", tags={"tier": "gold"}))
    api.put("jobs/b", job(schedule={"delay": 30}, retry={"backoff": "1h"}, tags={"tier": "iron"}))
    api.world.advance(65)
    return api


def shown(items):
    return " ".join(f"{item['job_id']}{item['due_at'][14:19]}" for item in items)


@pytest.mark.parametrize(
    ("query", "wanted"),
    [
        ({}, "a01:00 a00:40 b00:30 a00:20"),
        ({"limit": 1}, "a01:00 a00:40 b00:30 a00:20"),
        ({"since": "2027-06-01T08:00:30Z", "until": "2027-06-01T10:00:40+02:00"}, "a00:40 b00:30"),
        ({"state": "retrying"}, "b00:30"),
        ({"state": "failed,waiting"}, "b00:30"),
        ({"prefix": "b"}, "b00:30"),
        ({"owner": "billing", "until": "2027-06-01T08:00:30Z"}, "a00:20"),
        ({"tag": "tier=iron"}, "b00:30"),
        ({"tag": "other"}, ""),
    ],
)
def test_runs_are_listed_across_jobs_by_any_filter(busy, query, wanted):
    assert shown(busy.items("runs", **query)) == wanted


def test_a_listed_run_is_the_same_as_in_its_job_s_history(busy):
    assert busy.items("runs", prefix="a") == busy.items("jobs/a/runs")
    assert busy.items("/v1/namespaces/other/runs") == []


def test_upcoming_lists_each_repeat_and_keeps_its_end_while_time_passes(busy):
    first = busy.get("upcoming", within="1m", limit=2, owner="billing")
    assert first["items"][0] == {"job_id": "a"} | dict.fromkeys(("due_at", "fire_at"), "2027-06-01T08:01:20Z")
    busy.world.advance(30)
    rest = busy.get("upcoming", within="1m", cursor=first["next_cursor"])
    assert (shown(rest["items"]), rest["next_cursor"], rest["cut_off_at"]) == ("a02:00", None, None)
    assert len(busy.items("upcoming")) == 180
    assert busy.items("upcoming", tag="tier=iron") == []


@pytest.mark.parametrize(
    ("path", "field"),
    [
        ("runs?state=retryng", "state"),
        ("runs?state=", "state"),
        ("runs?since=yesterday", "since"),
        ("runs?since=2027-06-02T00:00Z&until=2027-06-01T00:00Z", "until"),
        ("runs?cursor=abc", "cursor"),
        ("upcoming?within=32d", "within"),
        ("upcoming?within=0", "within"),
        ("upcoming?within=soon", "within"),
        ("upcoming?cursor=abc", "cursor"),
    ],
)
def test_a_bad_filter_is_named(api, path, field):
    api.refused(422, field, "GET", path)


def test_only_a_traced_job_s_runs_show_a_trace_id(api):
    api.put("jobs/traced", job(schedule={"delay": 10}, trace=True))
    api.put("jobs/plain", job(schedule={"delay": 20}))
    api.world.advance(30)
    plain, traced = api.items("runs")
    assert (plain["trace_id"], traced["trace_id"]) == (None, sha256(traced["id"].encode()).hexdigest()[:32])
    assert [arrival.delivery.trace for arrival in api.world.arrivals] == [True, False]


@pytest.mark.parametrize(
    ("jobs", "limit", "pause"), [(1, 1, 2), (3, 2, 1), (7, 3, 4), (30, 7, 2), (30, 40, 3)]
)
def test_paging_during_a_catch_up_gives_each_occurrence_once(api, jobs, limit, pause):
    for number in range(jobs):
        api.put(f"jobs/{number}", job(schedule={"cron": "0 * * * *"}, jitter=0, missed="all"))
    api.world.outage(9 * 3600 + 1800)
    while len(api.items("runs", limit=1000)) < 2 * jobs:
        api.world.advance(1)
    assert any(run["count"] > 3 for run in api.items("runs"))
    seen, cursor = [], ""
    while cursor is not None:
        page = api.get("runs", limit=limit, cursor=cursor)
        cursor = page["next_cursor"]
        for run in page["items"]:
            first = int(run["due_at"][11:13])
            seen += [(run["job_id"], hour) for hour in range(first, first + run["count"])]
        api.world.advance(pause)
    assert sorted(seen) == sorted((str(number), hour) for number in range(jobs) for hour in range(9, 18))
