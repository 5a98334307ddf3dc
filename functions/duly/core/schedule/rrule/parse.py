"""Reads a rule's text: a bare rule, or DTSTART, RRULE and EXDATE lines."""

import re
from calendar import timegm
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, Final, NamedTuple

from duly.core.errors import Invalid
from duly.core.schedule.occurrences import LONGEST_RULE, MOST_OCCURRENCES
from duly.core.schedule.times import DAY, FIRST_YEAR, LAST_YEAR, instant_of, quoted, zone, zone_in_any_case
from duly.core.storage.frozen import replace
from duly.core.suggestions import did_you_mean

UNITS: Final = {"SECONDLY": 1, "MINUTELY": 60, "HOURLY": 3600}
FREQUENCIES: Final = (*UNITS, "DAILY", "WEEKLY", "MONTHLY", "YEARLY")
WEEKDAYS: Final = ("MO", "TU", "WE", "TH", "FR", "SA", "SU")
LONGEST_INTERVAL: Final = 10_000

# Each list's attribute and range. A range that reaches below zero counts from the end, and has no 0.
_LISTS: Final = {
    "BYSECOND": ("seconds", 0, 59),
    "BYMINUTE": ("minutes", 0, 59),
    "BYHOUR": ("hours", 0, 23),
    "BYMONTHDAY": ("month_days", -31, 31),
    "BYYEARDAY": ("year_days", -366, 366),
    "BYWEEKNO": ("weeks", -53, 53),
    "BYMONTH": ("months", 1, 12),
    "BYSETPOS": ("positions", -366, 366),
}
_PARTS: Final = ("FREQ", "INTERVAL", "COUNT", "UNTIL", "WKST", "BYDAY", *_LISTS)
_ONLY_WITH: Final = {
    "BYWEEKNO": ("YEARLY",),
    "BYYEARDAY": (*UNITS, "YEARLY"),
    "BYMONTHDAY": (*UNITS, "DAILY", "MONTHLY", "YEARLY"),
}
_EXAMPLE: Final = "write it like FREQ=WEEKLY;INTERVAL=2;BYDAY=TU"
# Indented lines, and lines that a shell has joined with a space or a literal \n, are still lines.
_BEFORE_A_LINE: Final = re.compile(
    r"(?<!\s)(?:\s|\\[rn])++(?=(?:DT[A-Z]+|(?:R|EX)(?:RULE|DATE)|DURATION)[:;])", re.IGNORECASE
)
_STAMP: Final = re.compile(r"(\d{4})(\d\d)(\d\d)(?:T(\d\d)(\d\d)(\d\d)(Z)?)?", re.ASCII)


class Stamp(NamedTuple):
    """A time as the text gives it."""

    reading: int
    timezone: str | None
    whole_day: bool

    def instants(self, timezone: str) -> tuple[int, int]:
        """The first and the last second that it names. `timezone` is for a time that has none."""
        rules = zone(self.timezone or timezone)
        first = instant_of(self.reading, rules)
        return first, instant_of(self.reading + DAY, rules) - 1 if self.whole_day else first


class Weekday(NamedTuple):
    day: int  # Monday is 0.
    nth: int  # 0 for every one.


@dataclass(frozen=True)
class Rule:
    """Each tuple is sorted, and empty if the text leaves that part out."""

    frequency: str
    interval: int = 1
    count: int | None = None
    until: Stamp | None = None
    week_start: int = 0
    seconds: tuple[int, ...] = ()
    minutes: tuple[int, ...] = ()
    hours: tuple[int, ...] = ()
    weekdays: tuple[Weekday, ...] = ()
    month_days: tuple[int, ...] = ()
    year_days: tuple[int, ...] = ()
    weeks: tuple[int, ...] = ()
    months: tuple[int, ...] = ()
    positions: tuple[int, ...] = ()
    start: Stamp | None = None
    exceptions: tuple[Stamp, ...] = ()
    or_last_day: bool = False
    """A month's last day stands in for the dates that it lacks. The schedule says this, not the text."""


@lru_cache(maxsize=2048)
def parse(text: str) -> Rule:
    if len(text) > LONGEST_RULE:
        raise Invalid(f"has {len(text):,} characters, and the limit is {LONGEST_RULE:,}; shorten it")
    rules: list[Rule] = []
    starts: list[Stamp] = []
    exceptions: list[Stamp] = []
    for line in _lines(text):
        head, _, value = line.partition(":")
        name, *parameters = (each.strip() for each in head.split(";"))
        if "=" in name:
            rules.append(_rule(line))
        elif name.upper() == "RRULE":
            rules.append(_rule(value))
        elif name.upper() in ("DTSTART", "EXDATE"):
            found = starts if name.upper() == "DTSTART" else exceptions
            found += _stamps(name.upper(), parameters, value)
        else:
            raise Invalid(f"{quoted(name)} is not supported; give only DTSTART, RRULE and EXDATE lines")
    if not rules:
        raise Invalid(f"it has no RRULE; {_EXAMPLE}")
    if len(rules) > 1 or len(starts) > 1:
        raise Invalid(f"it has more than one {'RRULE' if rules[1:] else 'DTSTART'}; make a job for each")
    return replace(rules[0], start=starts[0] if starts else None, exceptions=tuple(exceptions))


def _lines(text: str) -> list[str]:
    text = _BEFORE_A_LINE.sub("\n", "\n".join(text.lstrip("\ufeff").strip().splitlines()))
    unfolded = re.sub(r"\n[ \t]", "", text)
    return [line.strip() for line in unfolded.splitlines() if line.strip()]


def _rule(text: str) -> Rule:
    parts = _parts(text)
    if "FREQ" not in parts:
        raise Invalid(f"it has no FREQ; {_EXAMPLE}")
    frequency = FREQUENCIES[_choice("FREQ", parts["FREQ"], FREQUENCIES)]
    for name, allowed in _ONLY_WITH.items():
        if name in parts and frequency not in allowed:
            raise Invalid(f"{name} cannot go with FREQ={frequency}; remove it, or use FREQ={allowed[-1]}")
    if "COUNT" in parts and "UNTIL" in parts:
        raise Invalid("it has both COUNT and UNTIL; keep one")
    if [name for name in parts if name.startswith("BY")] == ["BYSETPOS"]:
        raise Invalid("BYSETPOS has nothing to choose from; add a part such as BYDAY")

    lists: dict[str, Any] = {
        attribute: tuple(sorted({_number(name, each, low, high) for each in parts[name].split(",")}))
        for name, (attribute, low, high) in _LISTS.items()
        if name in parts
    }
    days = parts["BYDAY"].split(",") if "BYDAY" in parts else ()
    return Rule(
        frequency,
        interval=_number("INTERVAL", parts.get("INTERVAL", "1"), 1, LONGEST_INTERVAL),
        count=_number("COUNT", parts["COUNT"], 1, MOST_OCCURRENCES) if "COUNT" in parts else None,
        until=_stamp("UNTIL", parts["UNTIL"], None, last_year=9999) if "UNTIL" in parts else None,
        week_start=_choice("WKST", parts.get("WKST", "MO"), WEEKDAYS),
        weekdays=tuple(sorted({_weekday(each, parts) for each in days})),
        **lists,
    )


def _parts(text: str) -> dict[str, str]:
    parts: dict[str, str] = {}
    for part in filter(str.strip, text.upper().split(";")):
        name, _, value = (each.strip() for each in part.partition("="))
        if name in ("DTSTART", "TZID", "EXDATE"):
            raise Invalid(f"{name} is no part of RRULE; use a line like DTSTART;TZID=UTC:20270302T090000")
        if name not in _PARTS:
            hint = did_you_mean(name, _PARTS) or _EXAMPLE
            raise Invalid(f"{quoted(name)} is not a supported rule part; {hint}")
        if name in parts:
            raise Invalid(f"{name} is given twice; keep one")
        parts[name] = value
    return parts


def _choice(name: str, text: str, choices: tuple[str, ...]) -> int:
    if text not in choices:
        raise Invalid(f"{name} cannot be {quoted(text)}; use one of {', '.join(choices)}")
    return choices.index(text)


def _number(name: str, text: str, low: int, high: int) -> int:
    number = int(text) if re.fullmatch(r"[+-]?\d{1,9}", text.strip(), re.ASCII) else None
    if number is None or not low <= number <= high or (low < 0 and number == 0):
        wanted = f"from {low:,} to {high:,}" + ", but not 0" * (low < 0)
        raise Invalid(f"{name} cannot be {quoted(text)}; use a whole number {wanted}")
    return number


def _weekday(text: str, parts: dict[str, str]) -> Weekday:
    text = text.strip()
    name = text.lstrip("+-0123456789")
    day, place = _choice("BYDAY", name, WEEKDAYS), text.removesuffix(name)
    if not place:
        return Weekday(day, 0)
    if parts["FREQ"] not in ("MONTHLY", "YEARLY") or "BYWEEKNO" in parts:
        raise Invalid(
            f"BYDAY={quoted(text)} needs FREQ=MONTHLY, or YEARLY without BYWEEKNO; remove its number"
        )
    most = 5 if parts["FREQ"] == "MONTHLY" or "BYMONTH" in parts else 53
    return Weekday(day, _number("the number in BYDAY", place, -most, most))


def _stamps(name: str, parameters: list[str], values: str) -> list[Stamp]:
    timezone = None
    for parameter in parameters:
        key, _, value = parameter.partition("=")
        if key.upper() == "TZID":
            try:
                timezone = zone_in_any_case(value.strip('"'))
            except Invalid as error:
                raise Invalid(f"the TZID of {name}: {error.cause}") from None
        elif parameter.upper() not in ("VALUE=DATE", "VALUE=DATE-TIME"):
            raise Invalid(f"{quoted(parameter)} is not supported on {name}; remove it")
    return [_stamp(name, value.strip().upper(), timezone) for value in values.split(",")]


def _stamp(name: str, text: str, timezone: str | None, last_year: int = LAST_YEAR) -> Stamp:
    if match := _STAMP.fullmatch(text):
        if match[7] and timezone not in (None, "UTC", "Etc/UTC"):
            raise Invalid(f"{name} has both a TZID and a Z; keep one")
        year, month, day, hour, minute, second = (int(part or 0) for part in match.groups()[:6])
        with suppress(ValueError):
            moment = datetime(year, month, day, hour, minute, second, tzinfo=UTC)
            if FIRST_YEAR <= year <= last_year:
                # Some libraries write "for ever" as an UNTIL in the year 9999.
                reading = timegm(min(moment, datetime(LAST_YEAR + 1, 1, 2, tzinfo=UTC)).timetuple())
                return Stamp(reading, "UTC" if match[7] else timezone, match[4] is None)
    raise Invalid(
        f"{name} cannot be {quoted(text)}; write a time from {FIRST_YEAR} to {LAST_YEAR} like 20270302T090000"
    )
