"""Seeded random schedules, compared with the brute-force model in tests/reference.py."""

import json
from datetime import date, timedelta
from itertools import pairwise
from pathlib import Path
from random import Random

import pytest

from duly.core.schedule.definition import Schedule
from duly.core.schedule.timeline import Timeline
from duly.core.schedule.times import DAY, parse_instant, parse_time
from tests import reference

# Between them: changes at midnight, of 30 minutes, two hours and a day, at odd minutes, and for Ramadan.
ZONE_YEARS = [
    ("America/New_York", 2027),
    ("America/Santiago", 2027),
    ("America/Havana", 2028),
    ("America/Nuuk", 2029),
    ("America/St_Johns", 2006),
    ("Europe/Berlin", 2027),
    ("Europe/London", 2045),
    ("Europe/Dublin", 2027),
    ("Atlantic/Azores", 2027),
    ("Africa/Cairo", 2027),
    ("Africa/Casablanca", 2024),
    ("Asia/Beirut", 2027),
    ("Australia/Lord_Howe", 2027),
    ("Pacific/Chatham", 2027),
    ("Pacific/Apia", 2011),
    ("Antarctica/Troll", 2027),
    # These two change their clocks right at the edge of a block in stretches.py.
    ("Asia/Hebron", 2029),
    ("Asia/Jerusalem", 2039),
]


def random_field(rng: Random, low: int, high: int, near: int | None = None) -> str:
    def value() -> int:
        if near is None:
            return rng.randint(low, high)
        return (near + rng.randint(-2, 1) - low) % (high - low + 1) + low

    a, b, step = value(), value(), rng.choice([2, 3, 5, 7, 15, 30])
    return rng.choice(
        ["*", f"*/{step}", f"{a}", f"{a}", f"{a},{b}", f"{a}-{b}", f"{a}-{b}/{step}", f"{a}/{step}"]
    )


def random_cron_near(rng: Random, change: int, timezone: str) -> str:
    reading = reference.wall_clock(change, timezone)
    return " ".join(
        [
            rng.choice(["", "", "0", "59", "*/20", "10,40"]),
            rng.choice(["0", random_field(rng, 0, 59), random_field(rng, 0, 59)]),
            random_field(rng, 0, 23, reading.hour),
            rng.choice(["*", "*", "*", random_field(rng, 1, 31, reading.day)]),
            "*",
            rng.choice(["*", "*", "*", random_field(rng, 0, 7, reading.isoweekday())]),
        ]
    )


def assert_agrees(rng: Random, timeline: Timeline, expected: list[int], first: int, last: int, focus: int):
    """`expected` is every occurrence from `first` to `last`; the probes crowd around `focus`."""

    def in_window(t: int | None) -> int | None:
        return t if t is not None and first <= t <= last else None

    nearest = sorted(expected, key=lambda t: abs(t - focus))[:6]
    probes = [t + nudge for t in nearest for nudge in (-1, -0.5, 0, 0.5)]
    probes += [focus + rng.randint(-8, 8) * 900 + rng.randint(-1, 1) for _ in range(10)]
    assert timeline.count(first, last) == len(expected), timeline
    for t in (t for t in [first, last, *probes] if first <= t <= last):
        past = [due for due in expected if due <= t]
        assert in_window(timeline.after(t)) == next(iter(expected[len(past) :]), None), (timeline, t)
        assert in_window(timeline.latest(t)) == (past[-1] if past else None), (timeline, t)
        assert timeline.count(first, int(t)) == len(past), (timeline, t)
        assert timeline.count(int(t) + 1, last) == len(expected) - len(past), (timeline, t)
        if past:
            n = rng.randint(1, len(past))
            assert timeline.nth_latest(t, n) == past[-n], (timeline, t, n)


@pytest.mark.parametrize("dst_gap", ["shift", "skip"])
@pytest.mark.parametrize(("timezone", "year"), ZONE_YEARS)
def test_cron_agrees_with_the_reference_around_clock_changes(timezone, year, dst_gap):
    rng = Random(f"{timezone} {dst_gap}")
    changes = reference.clock_changes(timezone, year)
    assert len(changes) >= 2
    for change in changes * 6:
        fields = {"cron": random_cron_near(rng, change, timezone), "timezone": timezone, "dst_gap": dst_gap}
        first, last = change - DAY - 7200, change + DAY + 7200
        expected = reference.occurrences(first, last, **fields)
        assert_agrees(rng, Timeline(Schedule(**fields), 0), expected, first, last, change)


def random_days(rng: Random) -> str:
    day, weekday, nth = rng.choice([1, 2, 15, 28, 29, 30, 31]), rng.randint(1, 7), rng.randint(1, 5)
    dates = rng.choice(
        ["L", "LW", f"{day}W", f"L-{day - 1}", f"L-{nth}W", f"{day},L", random_field(rng, 1, 31)]
    )
    weekdays = rng.choice(
        [f"{weekday}L", f"{weekday}#{nth}", f"FRI#{nth},{weekday}", "L", "FRI-TUE/2", random_field(rng, 1, 7)]
    )
    months = rng.choice(["*", "NOV-FEB", random_field(rng, 1, 12)])
    years = rng.choice(["*", "2028", "2027/2", "2026-2027"])
    return rng.choice(
        [
            f"0 0 {dates} {months} {weekdays}",
            f"0 0 {dates} {months} *",
            f"0 0 ? {months} {weekdays}",
            f"cron(0 0 {dates} {months} ? {years})",
            f"cron(0 0 ? {months} {weekdays} {years})",
        ]
    )


def test_every_form_of_day_field_agrees_with_the_reference():
    rng, first = Random(1), parse_time("2027-01-01T00:00Z")
    days = {first + n * DAY: date(2027, 1, 1) + timedelta(days=n) for n in range(2 * 365)}
    for _ in range(50):
        cron = random_days(rng)
        line = reference.Line(cron)
        expected = [t for t, day in days.items() if line.matches_day(day)]
        timeline = Timeline(Schedule(cron=cron), 0)
        assert_agrees(rng, timeline, expected, first, max(days), rng.choice(list(days)))
        assert all(timeline.after(a) == b for a, b in pairwise(expected)), cron
        shortest, longest = timeline.typical_period(), timeline.longest_period()
        assert all(shortest <= b - a <= longest for a, b in pairwise(expected)), cron


def test_intervals_one_offs_and_bounds_agree_with_the_reference():
    rng = Random(2)
    for _ in range(300):
        anchor = 1_800_000_000 + rng.randint(0, 999)
        bounds = {name: anchor + rng.randint(-900, 900) for name in ("start", "end") if rng.random() < 0.5}
        fields = rng.choice(
            [
                {"every": rng.randint(5, 400), **bounds},
                {"cron": "*/10 */2 * * * *", **bounds},
                {"at": anchor + rng.randint(-900, 900)},
                {"delay": rng.randint(0, 900)},
            ]
        )
        first, last = anchor - 1000, anchor + 1000
        expected = reference.occurrences(first, last, anchor=anchor, **fields)
        assert_agrees(rng, Timeline(Schedule(**fields), anchor), expected, first, last, anchor)


def test_the_reference_itself_gives_the_labelled_answers():
    cases = map(json.loads, (Path(__file__).parents[2] / "cases/cron.jsonl").read_text().splitlines())
    for case in (case for case in cases if "expect" in case):
        expected, first = [parse_time(text) for text in case["expect"]], int(parse_instant(case["after"])) + 1
        last = min(expected[-1], first + 4 * DAY)  # Years of minutes would take too long.
        found = reference.occurrences(first, last, cron=case["cron"], timezone=case["timezone"])
        assert found == [t for t in expected if t <= last], case["name"]
