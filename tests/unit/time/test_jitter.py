from collections import Counter

import pytest

from duly.core.schedule.definition import Schedule
from duly.core.schedule.jitter import MARGIN, fire_time, jitter_window, offset_of
from duly.core.schedule.timeline import Timeline
from duly.core.schedule.times import DAY, parse_time

DUE = parse_time("2027-01-04T00:00Z")
JOBS = [f"default/job-{n}" for n in range(500)]


def timeline(**fields) -> Timeline:
    return Timeline(Schedule(**fields), DUE)


def offsets(line: Timeline, jitter: float | None, due: int = DUE) -> list[int]:
    return [fire_time(line, due, jitter, job) - due for job in JOBS]


@pytest.mark.parametrize(
    ("fields", "window"),
    [({"cron": "@daily"}, 60), ({"every": 300}, 30), ({"every": 5}, 0.5), ({"at": DUE}, 0)],
)
def test_the_default_window_is_a_tenth_of_the_period_up_to_a_minute(fields, window):
    assert jitter_window(timeline(**fields), None) == window
    assert jitter_window(timeline(**fields), 0) == 0


def test_100000_midnight_jobs_spread_evenly_and_stop_short_of_the_end_of_the_window():
    line = timeline(cron="0 0 * * *")
    counts = Counter(fire_time(line, DUE, None, f"default/job-{n}") - DUE for n in range(100_000))
    assert sorted(counts) == list(range(56))
    assert all(count == pytest.approx(100_000 / 56, rel=0.1) for count in counts.values())


def test_a_window_of_five_seconds_or_less_gives_no_offset():
    assert {offset for window in (0, 1, 5) for offset in offsets(timeline(cron="@daily"), window)} == {0}


def test_a_one_off_takes_an_explicit_window():
    assert set(offsets(timeline(at=DUE), 10)) == set(range(6))


def test_an_offset_is_the_same_at_every_occurrence_however_uneven_the_gaps():
    line = timeline(cron="0 0,1 * * *")
    assert offsets(line, DAY) == offsets(line, DAY, DUE + 3600) == offsets(line, DAY, DUE + 90 * DAY)
    assert max(offsets(line, DAY)) <= 3595


def test_an_offset_does_not_change_between_processes_or_releases():
    # The SHA-256 of the identity starts 6c5f, which is 42% of the way through 56 seconds.
    assert fire_time(timeline(cron="@daily"), DUE, None, "default/report") == DUE + 23


def test_an_offset_never_reaches_an_occurrence_that_a_clock_change_brought_closer():
    line, due = timeline(cron="59 1,2 * * *", timezone="America/New_York"), parse_time("2027-03-14T06:59Z")
    assert line.after(due) == due + 60
    assert max(offsets(line, 3600, due)) == 55


@pytest.mark.parametrize("timezone", ["UTC", "Europe/Berlin", "Australia/Lord_Howe", "Africa/Casablanca"])
@pytest.mark.parametrize("cron", ["30 2 * * *", "0 12 * * *", "45 1,2,3 * * *", "0 0 28,1 * *"])
def test_the_widest_jitter_stops_short_of_the_next_occurrence_all_year(cron, timezone):
    line, due = timeline(cron=cron, timezone=timezone), DUE
    latest = max(JOBS, key=lambda job: offset_of(line, DAY, job))
    while (due := line.after(due)) < DUE + 365 * DAY:
        assert fire_time(line, due, DAY, latest) <= max(line.after(due) - MARGIN, due)
