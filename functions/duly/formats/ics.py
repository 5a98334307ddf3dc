"""The days of the all-day events in an iCalendar (.ics) file."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from itertools import islice
from typing import Any, Final

import icalendar

from duly.core.errors import Invalid, TooLarge
from duly.core.schedule.holidays import holidays_in
from duly.core.schedule.rrule.days import days_in
from duly.core.schedule.rrule.parse import parse
from duly.core.schedule.rrule.wall import RuleWall
from duly.core.schedule.times import DAY, date_of, day_of, quoted
from duly.formats.day_marks import ListedDays, Mark, mark_of

MOST_CHARACTERS: Final = 2_000_000
MOST_DAYS: Final = 100_000
"""Of all events together, before those that overlap are merged."""
MOST_RULE_YEARS: Final = 15_000
"""That all rules together are followed through. One with a COUNT is followed from its start."""
YEARS_AHEAD: Final = 10
"""A repeating event is written out from last year to this many years ahead."""
MOST_HOLIDAYS: Final = 30
"""On the weekdays of one year. No country has so many."""
MOST_EXTRA_HOLIDAYS: Final = 4
"""Beyond those of the country that a feed names."""

_IDLE: Final = re.compile(
    r'^BEGIN:VTIMEZONE$.*?(?:^END:VTIMEZONE\n|\Z)|;TZID=(?:"[^"\n]*"|[^:;\n]*)'
    r"|^(?:RRULE|RDATE|EXDATE|DTEND|DURATION)[^:\n]*:\n",
    re.IGNORECASE | re.MULTILINE | re.DOTALL,
)
# In every language, Google follows an observance's label with a line on how to hide such events.
_HOW_TO_HIDE: Final = re.compile(r"[^\n]+\n[^\n]{0,200}Google[^\n]{0,200}>")
_TIMES_AND_ENDS: Final = ("BYHOUR", "BYMINUTE", "BYSECOND", "COUNT", "UNTIL")


def read_events(text: str, this_year: int) -> ListedDays:
    events = _events(text)
    years = range(this_year - 1, this_year + YEARS_AHEAD + 1)
    replaced = defaultdict[str, set[int]](set)
    for event in events:
        replaced[str(event.get("UID"))].update(_listed(event, "RECURRENCE-ID"))
    marks = [_mark(event) for event in events]
    # A feed that marks its days off lists its other festivals only for interest.
    unmarked: Mark | None = "observance" if "holiday" in marks else None

    found, holidays = ListedDays(), set[tuple[int, int]]()
    timed = days = rule_years = 0
    for event, mark in zip(events, marks, strict=True):
        if str(event.get("STATUS")).upper() == "CANCELLED":
            continue
        name = str(event.get("SUMMARY", ""))
        try:
            if (span := _span(event)) is None:
                timed += 1
                continue
            firsts = {span.start, *_listed(event, "RDATE")}
            for rule in _all(event, "RRULE"):
                walked = range(date_of(span.start).year if "COUNT" in rule else years.start, years.stop)
                if (rule_years := rule_years + len(walked)) > MOST_RULE_YEARS:
                    raise Invalid(f"it takes the file past {MOST_RULE_YEARS:,} years of repeats; remove some")
                firsts |= {day for day in _repeats(rule, span.start, walked) if date_of(day).year in years}
            firsts -= set(_listed(event, "EXDATE"))
            firsts -= set() if "RECURRENCE-ID" in event else replaced[str(event.get("UID"))]
            if (days := days + len(firsts) * len(span)) > MOST_DAYS:
                raise Invalid(f"it takes the file past {MOST_DAYS:,} days; export only the holidays")
            filled = (date_of(first + n) for first in firsts for n in range(len(span)))
            found.add(filled, name, mark or unmarked)
        except (ValueError, OverflowError) as error:
            raise Invalid(f"the event {quoted(name)}: {error}") from None
        # A long break, or a day that is closed every week, counts once a year.
        holidays |= {date_of(first).year: first for first in firsts if date_of(first).weekday() < 5}.items()

    if not {"holiday", "observance"} & set(marks):
        _check_count(Counter(year for year, _ in holidays if year >= this_year), text)
    if timed:
        found.notes.append(f"left out {timed:,} event{'s' * (timed > 1)} with a time of day")
    if any("RRULE" in event for event in events) and any(day.year >= years[-1] for day in found.closed):
        found.notes.append(f"repeating events are written out to the end of {years[-1]}")
    return found


def _mark(event: Any) -> Mark | None:
    description = str(event.get("DESCRIPTION", ""))
    if _HOW_TO_HIDE.match(description):
        return "observance"
    categories = [str(each) for line in _all(event, "CATEGORIES") for each in line.cats]
    special, name = (str(event.get(each, "")) for each in ("X-APPLE-SPECIAL-DAY", "SUMMARY"))
    # Only a description's first words, because a holiday's may go on to tell of its working days.
    labels = ([special], [name], categories, re.findall(r"^[A-Za-z -]+", description))
    return next(filter(None, map(mark_of, labels)), None)


def _check_count(by_year: Counter[int], text: str) -> None:
    region = re.search(r"^X-APPLE-REGION:(\w+)", text, re.MULTILINE)
    for year, count in by_year.most_common(1):
        most, code, place = MOST_HOLIDAYS, "US", "any country"
        with suppress(Invalid):
            if region and (own := holidays_in((region[1],), year).off):
                most = sum(day.weekday() < 5 for day in own) + MOST_EXTRA_HOLIDAYS
                code = place = region[1]
        if count > most:
            raise Invalid(
                f"it closes {count} weekdays in {year}, far more than {place} has, and does not say which "
                f"are only observances; use --holidays {code} instead, or list the dates in a file"
            )


def _events(text: str) -> list[Any]:
    if len(text) > MOST_CHARACTERS:
        raise TooLarge(f"it has more than {MOST_CHARACTERS:,} characters; export only the holidays")
    if not text.rstrip().upper().endswith("END:VCALENDAR"):
        raise Invalid("it does not end with END:VCALENDAR; check that it was not cut short")
    lines = "\n".join(line.rstrip() for line in re.split(r"\r\n?|\n", text.strip()))
    # Only the dates count, so a zone is never looked up, and an empty line of dates says nothing.
    lines = _IDLE.sub("", re.sub(r"\n[ \t]", "", lines))
    try:
        # As bytes, because the library may take text for the name of a file.
        calendars = icalendar.Calendar.from_ical(lines.encode(), multiple=True)
    except ValueError as error:
        raise Invalid(f"it is not valid iCalendar ({str(error)[:200]!a}); export it again") from None
    if not calendars:
        raise Invalid("a BEGIN line has no END; export it again")
    events = [event for calendar in calendars for event in calendar.walk("VEVENT")]
    for event in events:
        for name, _ in [*event.errors, *(() if "DTSTART" in event else [("DTSTART", "")])]:
            if name in (None, "DTSTART", "DTEND", "DURATION", "RRULE", "RDATE", "EXDATE", "RECURRENCE-ID"):
                title = quoted(str(event.get("SUMMARY", "")))
                raise Invalid(f"the event {title} has a {name or 'line'} that cannot be read; correct it")
    return events


def _span(event: Any) -> range | None:
    """The days that an event fills. An all-day one may be written from 00:00 to 00:00, or to 23:59."""
    start = event.decoded("DTSTART")
    first = datetime.combine(start, time.min)
    end = event.decoded("DTEND", None) or first + event.decoded("DURATION", timedelta())
    last = datetime.combine(end, end.time() if isinstance(end, datetime) else time.min)
    if last.time() >= time(23, 59):
        last = datetime.combine(last, time.min) + timedelta(days=1)
    if isinstance(start, datetime) and not start.time() == last.time() == time.min:
        return None
    return range(day_of(first), max(day_of(last), day_of(first) + 1))


def _repeats(written: Any, start: int, years: range) -> Iterator[int]:
    parts = {name: value for name, value in written.items() if name not in _TIMES_AND_ENDS}
    wall = RuleWall(parse(type(written)(parts).to_ical().decode()), start * DAY)
    if wall.real_time:
        raise Invalid("it repeats more often than daily; correct its RRULE")
    if not any(days_in(wall.rule, year) for year in range(2001, 2029)):
        raise Invalid("its RRULE matches no date; correct it")
    until = day_of(written.get("UNTIL", [date.max])[0])
    days = (day for year in years for day, _ in wall.matches_in(year) if start <= day <= until)
    return islice(days, written.get("COUNT", [0])[0] or None)


def _listed(event: Any, name: str) -> Iterator[int]:
    for line in _all(event, name):
        yield from (day_of(each.dt) for each in getattr(line, "dts", [line]) if isinstance(each.dt, date))


def _all(event: Any, name: str) -> list[Any]:
    found = event.get(name, [])
    return found if isinstance(found, list) else [found]
