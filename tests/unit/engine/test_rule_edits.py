"""Which days a rule with no start keeps when it is edited."""

import pytest

from duly.core.errors import Invalid
from duly.core.schedule.calendars import ALL_OPEN
from duly.core.schedule.definition import Schedule
from duly.core.schedule.timeline import Timeline
from duly.core.schedule.times import local_time, parse_time

FORTNIGHTLY = "FREQ=WEEKLY;INTERVAL=2;BYDAY=TU;BYHOUR="
NEW_YORK, TOKYO = {"timezone": "America/New_York"}, {"timezone": "Asia/Tokyo"}


def at(text):
    return parse_time(f"2027-{text}", "UTC")


def coming(timeline, now):
    times = []
    while len(times) < 2 and (now := timeline.after(now)):
        times.append(f"{local_time(now, timeline.schedule.timezone):%m-%d %H}")
    return ", ".join(times)


@pytest.mark.parametrize(
    ("old", "new", "times"),
    [
        (FORTNIGHTLY + "10", FORTNIGHTLY + "11", "06-15 11, 06-29 11"),
        (FORTNIGHTLY + "10", "FREQ=WEEKLY;INTERVAL=2;BYDAY=TH", "06-17 00, 07-01 00"),
        (FORTNIGHTLY + "10;COUNT=2", FORTNIGHTLY + "11;COUNT=2", "06-15 11"),
        ("FREQ=WEEKLY;BYHOUR=10", "FREQ=WEEKLY;BYHOUR=11", "06-15 11, 06-22 11"),
        ("FREQ=MONTHLY;BYHOUR=10", "FREQ=MONTHLY;BYHOUR=11", "07-01 11, 08-01 11"),
        ("FREQ=DAILY;INTERVAL=90", "FREQ=DAILY;INTERVAL=90;BYHOUR=6", "08-30 06, 11-28 06"),
        (FORTNIGHTLY + "10", "FREQ=WEEKLY;INTERVAL=3;BYDAY=TU", "06-29 00, 07-20 00"),
        ("FREQ=WEEKLY;INTERVAL=2", "FREQ=DAILY;INTERVAL=2", "06-11 00, 06-13 00"),
    ],
)
def test_only_a_new_frequency_or_interval_counts_from_the_edit(world, old, new, times):
    world.put(rrule=old)
    world.clock.sleep(at("06-09 08:00") - world.now)
    job = world.put(rrule=new).job
    assert (coming(job.timeline, world.now), job.next_due) == (times, job.timeline.after(world.now))


@pytest.mark.parametrize(
    ("set_on", "old", "new"),
    [
        ("05-31 02:00", {}, NEW_YORK),
        ("06-06 23:00", {}, TOKYO),
        ("05-30 16:00", TOKYO, NEW_YORK),
        ("05-25 08:00", {"start": at("06-01 10:00")}, {}),
        ("05-25 08:00", {"rrule": f"DTSTART:20270601T100000\nRRULE:{FORTNIGHTLY}10"}, TOKYO),
    ],
)
def test_a_rule_keeps_its_weeks_in_another_zone_or_without_its_start(set_on, old, new):
    rule, now = {"rrule": FORTNIGHTLY + "10"}, at("06-09 08:00")
    timeline = Timeline.set_at(Schedule(**rule | old), at(set_on))
    assert coming(timeline, now) == "06-15 10, 06-29 10"
    assert coming(timeline.edited(Schedule(**rule | new), now, ALL_OPEN), now) == "06-15 10, 06-29 10"


@pytest.mark.parametrize(("old", "new"), [({}, NEW_YORK), ({"start": at("07-01 00:00")}, {})])
def test_a_rule_with_no_start_never_waits_for_its_first_day(old, new):
    now = at("06-01 02:00")
    timeline = Timeline.set_at(Schedule(rrule="FREQ=MINUTELY", **old), now)
    assert timeline.edited(Schedule(rrule="FREQ=MINUTELY", **new), now, ALL_OPEN).after(now) == now + 60


def test_a_rule_that_is_put_back_after_a_restart_has_its_own_weeks_again():
    first, now = Timeline.set_at(Schedule(rrule=FORTNIGHTLY + "10"), at("06-01 08:00")), at("06-09 08:00")
    restarted = first.edited(Schedule(rrule=FORTNIGHTLY + "11"), now, ALL_OPEN, afresh=True)
    assert coming(restarted, now) == "06-22 11, 07-06 11"
    reverted = restarted.edited(first.schedule, now, ALL_OPEN, anchor=first.anchor)
    assert coming(reverted, now) == "06-15 10, 06-29 10"


def test_an_edit_that_matches_none_of_the_days_that_the_rule_keeps_is_refused(world):
    world.put(rrule="FREQ=DAILY;INTERVAL=7")
    world.clock.sleep(at("06-09 08:00") - world.now)
    with pytest.raises(Invalid, match=r"can never fire.*2027-06-01.*give a start"):
        world.put(rrule="FREQ=DAILY;INTERVAL=7;BYDAY=WE")


def test_an_edit_is_warned_about_as_it_will_run(world):
    world.put("fortnightly", rrule=FORTNIGHTLY + "10")
    world.put("monthly", rrule="FREQ=MONTHLY;BYHOUR=10")
    world.clock.sleep(at("07-31 12:00") - world.now)
    assert world.put("fortnightly", rrule=FORTNIGHTLY + "11").warnings == ()
    assert (
        "no start" in world.put("fortnightly", rrule="FREQ=WEEKLY;INTERVAL=3;BYDAY=TU;BYHOUR=9").warnings[0]
    )
    assert not any("31" in each for each in world.put("monthly", rrule="FREQ=MONTHLY;BYHOUR=11").warnings)
