"""The labelled cases in tests/cases/cron.jsonl."""

import json
from pathlib import Path

import pytest

from duly.core.errors import Invalid
from duly.core.schedule.checks import check_schedule
from duly.core.schedule.definition import Schedule
from duly.core.schedule.timeline import Timeline
from duly.core.schedule.times import format_time, parse_instant, parse_time

CASES = [
    json.loads(line) for line in (Path(__file__).parents[2] / "cases/cron.jsonl").read_text().splitlines()
]
GOOD = [pytest.param(case, id=case["name"]) for case in CASES if "expect" in case]
BAD = [pytest.param(case, id=case["name"]) for case in CASES if "error" in case]


@pytest.mark.parametrize("case", GOOD)
def test_a_schedule_is_accepted_and_fires_at_the_labelled_times(case):
    schedule, t = Schedule(cron=case["cron"], timezone=case["timezone"]), parse_instant(case["after"])
    check_schedule(schedule, t)
    found = []
    for _ in case["expect"]:
        t = Timeline(schedule, 0).after(t)
        found.append(format_time(t))
    assert found == case["expect"], case["why"]


@pytest.mark.parametrize("case", GOOD)
def test_counting_and_looking_back_find_the_same_times(case):
    timeline = Timeline(Schedule(cron=case["cron"], timezone=case["timezone"]), 0)
    times = [parse_time(text) for text in case["expect"]]
    assert timeline.count(int(parse_instant(case["after"])) + 1, times[-1]) == len(times)
    assert [timeline.latest(t - 0.5) for t in times[1:]] == times[:-1]
    assert [timeline.nth_latest(times[-1], n) for n in range(len(times), 0, -1)] == times


@pytest.mark.parametrize("case", BAD)
def test_a_bad_schedule_is_refused_with_its_field(case):
    with pytest.raises(Invalid) as refusal:
        check_schedule(
            Schedule(cron=case["cron"], timezone=case["timezone"]), parse_time("2027-01-01T00:00Z")
        )
    assert refusal.value.field == ("schedule.timezone" if case["name"] == "refuse-zone" else "schedule.cron")
