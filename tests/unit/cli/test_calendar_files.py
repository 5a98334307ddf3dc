"""Holiday files as they are really published, saved and typed."""

from datetime import date, timedelta

import pytest

from duly.core.errors import Invalid
from duly.formats import date_list, ics

BOTH = ["2027-05-31", "2027-12-01"]


def feed(*events, head=""):
    body = "".join(f"BEGIN:VEVENT\nUID:{n}\n{event}\nEND:VEVENT\n" for n, event in enumerate(events))
    return f"BEGIN:VCALENDAR\nVERSION:2.0\n{head}{body}END:VCALENDAR\n"


def on(day, name="Feast", *lines):
    return "\n".join([f"SUMMARY:{name}", f"DTSTART;VALUE=DATE:{day}", *lines])


def closed(found):
    return sorted(map(str, found.closed))


def saved(tmp_path, text, encoding="utf-8"):
    (tmp_path / "file").write_text(text, encoding=encoding)
    return f"@{tmp_path / 'file'}"


@pytest.mark.parametrize(
    ("event", "dates"),
    [
        (on(20270325, "A", "DTEND;VALUE=DATE;TZID=America/Managua:20270326"), "2027-03-25"),
        (on(20280101, "A", "DTEND:20280101T050001Z"), "2028-01-01"),
        (on(20280101, "A", "DTEND:20280102T235959"), "2028-01-01 2028-01-02"),
        (on(20280101, "A", "DTEND;VALUE=DATE:18991231"), "2028-01-01"),
        (on(20280101, "A", "DURATION:P2D"), "2028-01-01 2028-01-02"),
        ("DTSTART:20271224\nDTEND:20271224\nRRULE:\nEXDATE;VALUE=DATE:", "2027-12-24"),
        ("DTSTART;TZID=Asia/Bangkok:20270208T000000\nDTEND:20270209T235900", "2027-02-08 2027-02-09"),
        ("DTSTART;TZID=America:20270208T000000\nDTEND;TZID=America:20270209T000000", "2027-02-08"),
        ("DTSTART:20270208T000000\nDTEND:20270208T120000", ""),
        (on(19600817, "A", "RRULE:FREQ=YEARLY;UNTIL=20270817"), "2026-08-17 2027-08-17"),
        (on(19200601, "A", "RRULE:FREQ=YEARLY;UNTIL=19500601"), ""),
        (on(20251225, "A", "RRULE:FREQ=YEARLY;COUNT=3"), "2025-12-25 2026-12-25 2027-12-25"),
        (on("09000101", "A", "RRULE:FREQ=YEARLY;COUNT=1128"), "2026-01-01 2027-01-01"),
    ],
)
def test_an_untidy_event_gives_the_dates_that_are_there(event, dates):
    assert closed(ics.read_events(feed(event), 2027)) == dates.split()


@pytest.mark.parametrize(
    "mark",
    [
        "DESCRIPTION:Observance",
        "CATEGORIES:Holidays,OBSERVANCE",
        "DESCRIPTION:Observance in Alabama\\, Alaska\\, Arizona\\, Arkansas\\nGoogle Calendar > Holidays",
        "DESCRIPTION:Gedenktag\\nZum Ausblenden: Google Kalender > Feiertage",
    ],
)
def test_an_observance_closes_nothing(mark):
    text = feed(on(20270201, "A", "DESCRIPTION:Observance of Founders Day"), on(20270209, "B", mark))
    assert closed(ics.read_events(text, 2027)) == ["2027-02-01"]


def test_a_feeds_working_days_are_opened_and_what_was_taken_is_named(duly, tmp_path):
    text = feed(
        on(20271001, "Autumn break", "DTEND;VALUE=DATE:20271003", "X-APPLE-SPECIAL-DAY:WORK-HOLIDAY"),
        on(20271009, "Working Saturday", "X-APPLE-SPECIAL-DAY:ALTERNATE-WORKDAY"),
        on(20271023, "First frost"),
    )
    outcome = duly.ok("calendar set off", saved(tmp_path, text))
    calendar = duly.client.get_calendar("off")
    assert (calendar["dates"], calendar["open"]) == (["2027-10-01", "2027-10-02"], ["2027-10-09"])
    assert outcome.out.splitlines()[:2] == ["Closed: Autumn break", "Open: Working Saturday"]
    assert ("up to 2027-10-02" in outcome.out, "observances: First frost" in outcome.err) == (True, True)


@pytest.mark.parametrize(
    ("count", "head"), [(24, "X-APPLE-REGION:US\n"), (17, "X-APPLE-REGION:US\n"), (40, "")]
)
def test_a_feed_with_far_too_many_unmarked_holidays_is_refused(count, head):
    days = [on(f"{date(2027, 1, 4) + timedelta(weeks=n):%Y%m%d}") for n in range(count)]
    with pytest.raises(Invalid, match=f"closes {count} weekdays in 2027.*--holidays US"):
        ics.read_events(feed(*days, head=head), 2027)
    assert len(ics.read_events(feed(*days[:15], head=head), 2027).closed) == 15


def test_a_long_break_and_a_weekly_closure_are_not_too_many_holidays():
    text = feed(
        on(20270701, "Summer", "DURATION:P62D"), on(20270101, "Fridays", "RRULE:FREQ=WEEKLY;COUNT=52")
    )
    assert len(ics.read_events(text, 2027).closed) == 62 + 52 - 9


def test_rules_that_would_take_long_to_follow_are_refused():
    with pytest.raises(Invalid, match="15,000 years of repeats"):
        ics.read_events(feed(*[on("00010101", "A", "RRULE:FREQ=YEARLY;COUNT=1")] * 8), 2027)


@pytest.mark.parametrize(
    "text",
    [
        "2027-05-31, 2027-12-01",
        "2027-05-31 2027-12-01 # both",
        "date,name\n2027-05-31,Spring\n\n,\n2027-12-01,Winter",
        "Holidays, 2027\nExported 2027-01-02\n\nName;Date\nSpring, late;31.05.2027\nWinter;1.12.2027",
        "2027-01-02\nid\tholiday_date\tcreated_at\n1\t5/31/2027\t2026-01-01\n2\t12/1/2027\t2026-01-01",
        'Date,Name\n"Monday, May 31, 2027",Spring\n"Wednesday, December 1st, 2027","Two\nlines"',
        "May 31, 2027\nDec. 1, 2027",
        "| Date | Name |\n|---|---|\n| 31-May-27 | Spring |\n| 01-Dec-27 | Winter |",
        "31/05/27 Spring\n01/12/27 Winter",
        "Spring: 31 May 2027\nWinter: 1 December 2027",
        "2027/5/31\r2027/12/1",
        "日付,名称\n2027年5月31日,春\n2027年12月1日,冬",
        "20270531\n20271201",
        "月日,名称\n1955/1/1,元日\n2027/5/31,春\n2027/12/1,冬",
        "Feiertag;Datum\nA;Montag, 31. Mai 2027\nB;Mittwoch, 1. Dezember 2027",
        "Date;Nom\n31 mai 2027;A\n1er décembre 2027;B",
        "31 de mayo de 2027\n1 de diciembre de 2027",
        "2027-05-31T00:00:00Z\n2027-12-01 00:00:00",
        "date,type\n2027-05-31,Public\n2027-06-20,Observance\n2027-12-01,Public\nTotal,3",
    ],
)
def test_a_list_gives_the_same_dates_however_it_was_saved(text):
    assert closed(date_list.read_dates(text)) == BOTH


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("01/01/2027\n05/04/2027", "line 2: '05/04/2027' could be 2027-04-05 or 2027-05-04"),
        ("31/05/2027\n12/24/2027", "line 2: '12/24/2027' has its day and month in another order"),
        ("25/12/27\n25/12/28\n25/12/29", "line 1: '25/12/27' could be 2025-12-27 or 2027-12-25"),
        ("date,is_holiday\n2027-01-01,1\n2027-01-04,0", "line 3: the column 'is_holiday'"),
        ("Date,Working day\n2027-01-01,No\n2027-10-09,Yes", "line 3: the column 'Working day'"),
        ("date\n2027-02-30", "line 2: '2027-02-30' is no date"),
        ("2027-05-31\n2027-12", "line 2: '2027-12' has no whole date"),
        ("Dec 25,Winter\n2027-05-31,Spring", "line 1: 'Dec 25 Winter' has no whole date"),
        ("2027-12-24 to 2027-12-31", "line 1: .* may be a range"),
        ("2027-05-31\n24-26 Dec 2027", "line 2"),
        ("start,end\n2027-12-24,2027-12-31", "line 2 has different dates in the columns 'start' and 'end'"),
        ('2027-05-31,"Spring\n2027-12-01,Winter', "inside quotes"),
    ],
)
def test_an_ambiguous_list_is_refused_by_its_line_and_cause(text, cause):
    with pytest.raises(Invalid, match=cause):
        date_list.read_dates(text)


def test_names_in_another_encoding_do_not_hide_the_dates(duly, tmp_path):
    duly.ok("calendar set off", saved(tmp_path, "2027-05-31;Frühling\n2027-12-01;Fête", "cp1252"))
    assert duly.client.get_calendar("off")["dates"] == BOTH


@pytest.mark.parametrize(
    "text",
    [
        "",
        "# none yet\n",
        "date,name\n",
        feed(),
        feed("DTSTART:20270802T090000Z"),
        '<html>\n<meta content="2026-11-03">Sign in',
        '["2027-01-01", "2027-12-24"]',
        "PK\x03\x04\n2027-01-01",
    ],
)
def test_a_file_with_no_dates_is_refused_and_the_calendar_kept(duly, tmp_path, text):
    duly.ok("calendar set off", *BOTH)
    outcome = duly.run("calendar set off", saved(tmp_path, text))
    assert (outcome.code, "no dates to take" in outcome.err) == (1, True)
    assert duly.client.get_calendar("off")["dates"] == BOTH
    assert duly.ok("calendar set off none --json").json()["dates"] == []
