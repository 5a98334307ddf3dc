"""Recurrence rules: the RFC's examples, a plain walk from the start, clock changes, and what is refused."""

import random
from datetime import UTC, datetime
from itertools import islice, takewhile

import pytest
from dateutil.rrule import rrulestr

from duly.core.errors import Invalid
from duly.core.schedule.checks import check_schedule
from duly.core.schedule.definition import Schedule
from duly.core.schedule.preview import describe, preview
from duly.core.schedule.rrule import wall
from duly.core.schedule.timeline import Timeline
from duly.core.schedule.times import DAY, LATEST, format_time, local_time, parse_time
from tests import reference

NEW_YORK = "America/New_York"
NOW = parse_time("2027-01-01T00:00Z")
FORTNIGHTLY = "DTSTART;TZID=America/New_York:20270302T090000\nRRULE:FREQ=WEEKLY;INTERVAL=2;BYDAY=TU;COUNT=3"


def first(timeline, n):
    times = [timeline.after(0)]
    while len(times) < n and (due := timeline.after(times[-1])):
        times.append(due)
    return times


# RFC 5545, section 3.8.5.3. Each is at 09:00 in New York; "..." marks a list that goes on.
@pytest.mark.parametrize(
    ("start", "rule", "dates"),
    [
        ("970902", "DAILY;INTERVAL=10;COUNT=5", "970902 970912 970922 971002 971012"),
        (
            "970902",
            "WEEKLY;UNTIL=19971007T000000Z;WKST=SU;BYDAY=TU,TH",
            "970902 970904 970909 970911 970916 970918 970923 970925 970930 971002",
        ),
        (
            "970902",
            "WEEKLY;INTERVAL=2;COUNT=8;WKST=SU;BYDAY=TU,TH",
            "970902 970904 970916 970918 970930 971002 971014 971016",
        ),
        (
            "970905",
            "MONTHLY;COUNT=10;BYDAY=1FR",
            "970905 971003 971107 971205 980102 980206 980306 980403 980501 980605",
        ),
        (
            "970907",
            "MONTHLY;INTERVAL=2;COUNT=10;BYDAY=1SU,-1SU",
            "970907 970928 971102 971130 980104 980125 980301 980329 980503 980531",
        ),
        ("970922", "MONTHLY;COUNT=6;BYDAY=-2MO", "970922 971020 971117 971222 980119 980216"),
        ("970928", "MONTHLY;BYMONTHDAY=-3", "970928 971029 971128 971229 980129 980226 ..."),
        (
            "970910",
            "MONTHLY;INTERVAL=18;COUNT=10;BYMONTHDAY=10,11,12,13,14,15",
            "970910 970911 970912 970913 970914 970915 990310 990311 990312 990313",
        ),
        (
            "970310",
            "YEARLY;INTERVAL=2;COUNT=10;BYMONTH=1,2,3",
            "970310 990110 990210 990310 010110 010210 010310 030110 030210 030310",
        ),
        (
            "970101",
            "YEARLY;INTERVAL=3;COUNT=10;BYYEARDAY=1,100,200",
            "970101 970410 970719 000101 000409 000718 030101 030410 030719 060101",
        ),
        ("970519", "YEARLY;BYDAY=20MO", "970519 980518 990517 ..."),
        ("970512", "YEARLY;BYWEEKNO=20;BYDAY=MO", "970512 980511 990517 ..."),
        (
            "970902",
            "MONTHLY;BYDAY=FR;BYMONTHDAY=13\nEXDATE;TZID=America/New_York:19970902T090000",
            "980213 980313 981113 990813 001013 ...",
        ),
        (
            "961105",
            "YEARLY;INTERVAL=4;BYMONTH=11;BYDAY=TU;BYMONTHDAY=2,3,4,5,6,7,8",
            "961105 001107 041102 ...",
        ),
        ("970904", "MONTHLY;COUNT=3;BYDAY=TU,WE,TH;BYSETPOS=3", "970904 971007 971106"),
        (
            "970929",
            "MONTHLY;BYDAY=MO,TU,WE,TH,FR;BYSETPOS=-2",
            "970929 971030 971127 971230 980129 980226 980330 ...",
        ),
        ("970805", "WEEKLY;INTERVAL=2;COUNT=4;BYDAY=TU,SU;WKST=MO", "970805 970810 970819 970824"),
        ("970805", "WEEKLY;INTERVAL=2;COUNT=4;BYDAY=TU,SU;WKST=SU", "970805 970817 970819 970831"),
    ],
)
def test_the_rfcs_examples_give_its_dates(start, rule, dates):
    text = f"DTSTART;TZID={NEW_YORK}:19{start}T090000\nRRULE:FREQ={rule}"
    wanted = dates.removesuffix("...").split()
    found = first(Timeline(Schedule(rrule=text, timezone=NEW_YORK), 0), len(wanted) + ("." not in dates))
    assert [f"{local_time(t, NEW_YORK):%y%m%d %H:%M}" for t in found] == [f"{day} 09:00" for day in wanted]


def drawn_rule(draw):
    frequency = draw.choice(["SECONDLY", "MINUTELY", "HOURLY", "DAILY", "WEEKLY", "MONTHLY", "YEARLY"])
    parts = {
        "SECONDLY": ["INTERVAL=7001", "INTERVAL=601;BYHOUR=9,10", "INTERVAL=97;BYSECOND=0,1,2"],
        "MINUTELY": [
            "INTERVAL=20;BYHOUR=9,16",
            "INTERVAL=701;BYDAY=MO,FR",
            "INTERVAL=7;BYSECOND=1,2,3;BYSETPOS=-1",
        ],
        "HOURLY": ["INTERVAL=5;BYMINUTE=0,30", "INTERVAL=31;BYMONTH=2,3", "BYHOUR=3;BYYEARDAY=1,-1,60"],
        "DAILY": ["BYMONTH=1,12", "BYHOUR=8,12,17;BYSETPOS=1,-1", "BYMONTHDAY=1,2,-1"],
        "WEEKLY": ["BYDAY=SU,WE", "BYDAY=MO,TH,SA;BYSETPOS=2,-1", "BYMONTH=1,12;BYDAY=TU,SU;BYSETPOS=1"],
        "MONTHLY": ["BYMONTHDAY=31,-30", "BYDAY=2TU,-5FR", "BYDAY=SA,SU;BYHOUR=1,2;BYSETPOS=3,-2"],
        "YEARLY": [
            # dateutil counts an interval in calendar years, and finds a week 53 in some years that have none.
            "BYWEEKNO=1,-1;BYDAY=MO,SU;INTERVAL=1",
            "BYWEEKNO=3,-2;BYDAY=MO,SU",
            "BYDAY=53FR,-10MO",
            "BYMONTH=2,8;BYDAY=-1TH",
            "BYYEARDAY=366,-366",
        ],
    }[frequency]
    part = draw.choice(parts)
    interval = "" if "INTERVAL" in part else f";INTERVAL={draw.choice([1, 5])}"
    return f"FREQ={frequency};{part}{interval};WKST={draw.choice(['MO', 'SU', 'TH'])}"


@pytest.mark.parametrize("seed", range(80))
def test_any_stretch_of_a_rule_agrees_with_a_walk_from_its_start(seed):
    draw = random.Random(seed)
    rule, start = drawn_rule(draw), NOW + draw.randrange(3000 * DAY)
    walk = (int(each.timestamp()) for each in rrulestr(rule, dtstart=datetime.fromtimestamp(start, UTC)))
    # dateutil counts the first week's positions from the start, and the RFC from the week's beginning.
    times = [
        t
        for t in islice(takewhile(lambda t: t <= LATEST, walk), 150)
        if t > start + 7 * DAY * ("WEEKLY" in rule)
    ]
    timeline = Timeline(Schedule(rrule=rule, start=start), NOW)
    for _ in range(8):
        low, high = sorted(draw.sample(range(len(times)), 2))
        assert timeline.after(times[low]) == times[low + 1], rule
        assert timeline.latest(times[high] - 1) == times[high - 1], rule
        assert timeline.count(times[low], times[high]) == high - low + 1, rule
        assert timeline.nth_latest(times[high], high - low + 1) == times[low], rule


@pytest.mark.parametrize("timezone", [NEW_YORK, "Australia/Lord_Howe", "America/Santiago", "America/Nuuk"])
@pytest.mark.parametrize("dst_gap", ["shift", "skip"])
def test_rules_and_counts_agree_with_the_reference_around_clock_changes(timezone, dst_gap):
    for change in reference.clock_changes(timezone, 2027):
        start, end = change - 30 * 3600, change + 20 * 3600
        for rule in ("FREQ=DAILY;BYHOUR=0,1,2,3,23;BYMINUTE=15,45", "FREQ=MINUTELY;INTERVAL=50"):
            for count in (None, 16):
                fields = {"rrule": rule, "timezone": timezone, "start": start, "end": end, "dst_gap": dst_gap}
                timeline = Timeline(Schedule(**fields, count=count), NOW)
                wanted = reference.occurrences(start, end, **fields, count=count)
                assert first(timeline, 500) == wanted
                assert (timeline.count(0, LATEST), timeline.last()) == (len(wanted), wanted[-1])


def test_plain_and_numbered_weekdays_add_up():
    timeline = Timeline(Schedule(rrule="FREQ=MONTHLY;BYDAY=MO,1FR", start=NOW), NOW)
    assert [local_time(t, "UTC").day for t in first(timeline, 6)] == [1, 4, 11, 18, 25, 1]


@pytest.mark.parametrize(
    "text",
    [
        FORTNIGHTLY,
        FORTNIGHTLY.lower(),
        "\ufeff" + FORTNIGHTLY.replace("\n", "\r\n") + ";\r\n",
        FORTNIGHTLY.replace("\n", "\r"),
        FORTNIGHTLY.replace("\n", "\\n"),
        FORTNIGHTLY.replace("\n", "\n  "),
        FORTNIGHTLY.replace("RVAL", "\r\n RVAL"),
        "\n".join(reversed(FORTNIGHTLY.replace(NEW_YORK, f'"{NEW_YORK}"').splitlines())),
        FORTNIGHTLY.replace("COUNT=3", "UNTIL=20270330"),
        FORTNIGHTLY.replace("COUNT=3", "UNTIL=20270330T130000Z"),
    ],
)
def test_a_rule_means_the_same_however_it_is_written(text):
    times = preview(Schedule(rrule=text, timezone=NEW_YORK), NOW, 9).times
    assert [format_time(t)[5:16] for t in times] == ["03-02T14:00", "03-16T13:00", "03-30T13:00"]


@pytest.mark.parametrize("line", [":20270316T130000Z", ":20270316T090000", ";VALUE=DATE:20270316"])
def test_an_exdate_removes_its_occurrence_and_still_counts(line):
    timeline = Timeline(Schedule(rrule=f"{FORTNIGHTLY}\nEXDATE{line}", timezone=NEW_YORK), NOW)
    times = first(timeline, 9)
    assert [format_time(t)[5:10] for t in times] == ["03-02", "03-30"]
    assert (timeline.count(0, LATEST), timeline.nth_latest(LATEST, 2)) == (2, times[0])


@pytest.mark.parametrize(
    ("rule", "fields", "words"),
    [
        ("FREQ=DAILY;INTERVAL=0", {}, "INTERVAL cannot be '0'"),
        ("FREQ=SECONDLY;BYMONTH=2;BYMONTHDAY=30", {}, "never fire"),
        ("FREQ=WEEKLY;BYDAY=MO;BYSETPOS=2", {}, "never fire"),
        ("FREQ=SECONDLY;BYSECOND=1;BYSETPOS=2", {}, "never fire"),
        ("FREQ=HOURLY;INTERVAL=2;BYHOUR=2", {"start": NOW}, "never fire"),
        ("FREQ=DAILY;INTERVAL=7;BYDAY=MO", {"start": NOW}, "never fire"),
        ("FREQ=YEARLY;BYMONTH=3;BYDAY=2SU;BYHOUR=2", {"dst_gap": "skip"}, "jump over"),
        ("FREQ=DAILY;UNTIL=20200101", {}, "UNTIL"),
        ("FREQ=DAILY;COUNT=2", {"start": NOW - 9 * DAY}, "last of its 2"),
        ("FREQ=SECONDLY;INTERVAL=4", {}, "4s apart"),
        ("FREQ=DAILY;COUNT=2;UNTIL=20300101", {}, "both COUNT and UNTIL"),
        ("FREQ=WEEKLY;BYDAY=2TU", {}, "needs FREQ=MONTHLY"),
        ("FREQ=MONTHLY;BYDAY=53TU", {}, "number in BYDAY"),
        ("FREQ=MONTHLY;BYWEEKNO=2", {}, "BYWEEKNO"),
        ("FREQ=YEARLY;BYEASTER=0", {}, "BYEASTER"),
        ("FREQ=DAILY\nRDATE:20270101T000000", {}, "RDATE"),
        ("RRULE:FREQ=DAILY;INTERVAL=1 EXRULE:FREQ=WEEKLY;BYDAY=SU", {}, "'EXRULE' is not supported"),
        ("RRULE:FREQ=DAILY RDATE;VALUE=DATE:20270101", {}, "'RDATE' is not supported"),
        ("FREQ=DAILY\nRRULE:FREQ=WEEKLY", {}, "more than one RRULE"),
        ("DTSTART;TZID=Eastern Standard Time:20270101T000000\nFREQ=DAILY", {}, "TZID"),
        ("DTSTART:20270230T000000\nFREQ=DAILY", {}, "DTSTART cannot be"),
        ("DTSTART:20270301T000000Z\nFREQ=DAILY", {}, "but timezone is America/New_York"),
        (FORTNIGHTLY, {"start": NOW}, "but start is"),
        (FORTNIGHTLY, {"count": 4}, "but count is 4"),
        ("FREQ=DAILY" + " " * 4000, {}, "limit is 4,000"),
        ("", {}, "no RRULE"),
        ("FREQ=DAILY", {"on_excluded": "next"}, "name a calendar"),
        ("FREQ=MINUTELY", {"on_excluded": "next", "exclude": "closed"}, "at most 48"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_what_cannot_work_is_refused_by_name(rule, fields, words):
    with pytest.raises(Invalid, match=words):
        check_schedule(Schedule(rrule=rule, timezone=NEW_YORK, **fields), NOW)


def test_the_twentieth_year_is_found_without_the_years_before_it():
    timeline = Timeline(Schedule(rrule="FREQ=DAILY;INTERVAL=90", start=NOW + 1), NOW)
    wall._year.cache_clear()
    assert timeline.after(NOW + 81 * 90 * DAY - 5 * DAY) == NOW + 1 + 81 * 90 * DAY
    assert wall._year.cache_info().misses == 2  # That year's days, and its times.


@pytest.mark.parametrize(
    ("start", "parts", "dates"),
    [
        ("2029-12-31", "INTERVAL=2;BYWEEKNO=1;BYDAY=MO", "2029-12-31 2031-12-29 2034-01-02"),
        ("2027-01-01", "INTERVAL=2;BYWEEKNO=20;BYDAY=MO", "2027-05-17 2029-05-14 2031-05-12"),
        ("2027-01-01", "INTERVAL=6;BYWEEKNO=53;BYDAY=SA", "2027-01-02 2033-01-01 2117-01-02"),
        ("2029-01-01", "BYWEEKNO=1;BYDAY=MO,FR;BYSETPOS=-1", "2029-01-05 2030-01-04 2031-01-03"),
    ],
)
def test_a_rule_of_week_numbers_counts_the_years_that_weeks_belong_to(start, parts, dates):
    timeline = Timeline(Schedule(rrule=f"FREQ=YEARLY;{parts}", start=parse_time(f"{start}T09:00Z")), NOW)
    assert [format_time(due)[:10] for due in first(timeline, 3)] == dates.split()


@pytest.mark.parametrize(
    ("rule", "words", "gaps"),
    [
        ("FREQ=WEEKLY;INTERVAL=2;BYDAY=TU", "Every 2 weeks on Tuesday at 09:00", (14, 14)),
        ("FREQ=MONTHLY;BYMONTHDAY=-1", "Every month on the last day of the month at 09:00", (28, 31)),
        ("FREQ=MONTHLY;BYDAY=2TU", "Every month on the 2nd Tuesday at 09:00", (28, 35)),
        ("FREQ=HOURLY;INTERVAL=12", "Every 12 hours at minute 0", (0.5, 0.5)),
    ],
)
def test_a_rule_has_words_and_periods(rule, words, gaps):
    timeline = Timeline(Schedule(rrule=rule, start=NOW + 9 * 3600), NOW)
    assert describe(timeline.schedule).startswith(f"{words} (UTC), from 1 January 2027")
    assert (timeline.typical_period() / DAY, timeline.longest_period() / DAY) == gaps
