"""Instants, durations and time zones, as people write them and as Duly writes them back."""

import math
import re
from bisect import bisect_left
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta
from functools import cache
from pathlib import Path
from zoneinfo import ZoneInfo

import tzdata  # type: ignore[import-untyped]

from duly.core.errors import Invalid
from duly.core.schedule.zone_hints import USE_A_NAME, zone_hint

DAY = 86_400

# EventBridge's range of years. A last year is also what ends every search for an occurrence.
FIRST_YEAR, LAST_YEAR = 1970, 2199
EARLIEST, LATEST = 0, 7_258_118_399
LONGEST_DURATION = 36_525 * DAY

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EPOCH_ORDINAL = _EPOCH.toordinal()
_TZDATA = Path(tzdata.__file__).parent
# Longer than any real time, duration or zone name; it keeps hostile text away from the patterns.
_LONGEST_TEXT = 100

_TIME = re.compile(
    r"(\d{4})-?(\d\d)-?(\d\d)[T ](\d\d):?(\d\d)(?::?(\d\d)(?:[.,](\d+))?)?"
    r" ?(?:(Z|UTC)|([+-])(\d\d)(?::?(\d\d))?)?",
    re.ASCII | re.IGNORECASE,
)
_NUMBER = r"(\d+(?:\.\d+)?|\.\d+)"
_ISO_DURATION = re.compile(
    rf"P(?=.)(?:{_NUMBER}W)?(?:{_NUMBER}D)?(?:T(?=.)(?:{_NUMBER}H)?(?:{_NUMBER}M)?(?:{_NUMBER}S)?)?",
    re.ASCII | re.IGNORECASE,
)
_DURATION_PART = re.compile(rf"{_NUMBER} *([A-Za-z]+)(?:,? *(?=[\d.])|\Z)", re.ASCII)
_UNIT_MILLISECONDS = {
    name: size
    for size, names in (
        (1, "ms millisecond milliseconds"),
        (1000, "s sec secs second seconds"),
        (60_000, "m min mins minute minutes"),
        (3_600_000, "h hr hrs hour hours"),
        (DAY * 1000, "d day days"),
        (7 * DAY * 1000, "w week weeks"),
    )
    for name in names.split()
}
_DURATION_FORM = 'write a number of seconds, or text like "90s", "1h30m", "2 days" or "PT5M"'


def quoted(value: object) -> str:
    """Input as it is safe to repeat in a message: short, and with no control characters."""
    if isinstance(value, str):
        return ascii(value[:40]) + ("..." if len(value) > 40 else "")
    if value is None or isinstance(value, float) or (isinstance(value, int) and abs(value) < 10**20):
        return repr(value)
    return f"this {type(value).__name__}"


def zone(name: str) -> ZoneInfo:
    """The rules of an IANA zone, from the tzdata package, so that every machine agrees on them."""
    if not isinstance(name, str) or name not in _zone_names():
        is_text = isinstance(name, str) and len(name) <= _LONGEST_TEXT
        hint = zone_hint(name, _zone_names(), _load_zone) if is_text else USE_A_NAME
        raise Invalid(f"{quoted(name)} is not a time zone; {hint}")
    return _load_zone(name)


def zone_in_any_case(name: str) -> str:
    """The zone's name as IANA writes it."""
    return zone(next((each for each in _zone_names() if each.lower() == name.lower()), name)).key


@cache
def _zone_names() -> frozenset[str]:
    return frozenset((_TZDATA / "zones").read_text(encoding="ascii").split())


@cache
def _load_zone(name: str) -> ZoneInfo:
    with (_TZDATA / "zoneinfo" / name).open("rb") as file:
        return ZoneInfo.from_file(file, key=name)


def utc_offset(rules: ZoneInfo, t: int) -> int:
    """Seconds by which the zone's clocks are ahead of UTC at an instant."""
    return _offset_of(datetime.fromtimestamp(t, rules))


def _offset_of(moment: datetime) -> int:
    return int((moment.utcoffset() or timedelta()).total_seconds())


def next_offset_change(rules: ZoneInfo, before: int, after: int) -> int:
    """The first instant of the new offset, given an instant on each side of one clock change."""
    old = utc_offset(rules, before)
    return before + bisect_left(range(before, after), True, key=lambda t: utc_offset(rules, t) != old)


def instant_of(reading: int, rules: ZoneInfo) -> int:
    """When the clocks first show a reading, or else when they jump over it."""
    moment = _EPOCH + timedelta(seconds=reading)
    old, new = (_offset_of(moment.replace(tzinfo=rules, fold=fold)) for fold in (0, 1))
    return next_offset_change(rules, reading - new, reading - old) if old < new else reading - old


def day_of(when: date) -> int:
    """Days since 1970-01-01."""
    return when.toordinal() - _EPOCH_ORDINAL


def date_of(day: int) -> date:
    return date.fromordinal(day + _EPOCH_ORDINAL)


def local_time(t: float, timezone: str) -> datetime:
    """What the zone's clocks and calendars show at an instant."""
    rules = zone(timezone)
    try:
        return (_EPOCH + timedelta(seconds=t)).astimezone(rules)
    except (OverflowError, ValueError):
        raise _out_of_range(t) from None


def parse_time(value: object, timezone: str | None = None) -> int:
    """A due time. A fraction rounds up, so that nothing fires early."""
    whole, fraction = _read_time(value, timezone)
    if fraction and whole == LATEST:
        raise _out_of_range(value)
    return whole + (fraction > 0)


def parse_instant(value: object, timezone: str | None = None) -> float:
    """An instant, with its fraction of a second."""
    whole, fraction = _read_time(value, timezone)
    return whole + fraction


def seconds_named(text: str) -> int:
    """How long a written time lasts: 09:30 is a whole minute, and 09:30:00 one second."""
    match = _TIME.fullmatch(text.strip())
    return 60 if match and match[6] is None else 1


def _read_time(value: object, timezone: str | None) -> tuple[int, float]:
    # Whoever copied an example with Z would be off by their zone's offset.
    example = "09:30:00Z" if timezone in (None, "UTC") else f"09:30, which is read in {quoted(timezone)}"
    form = f"write it like 2027-03-14T{example}"
    if isinstance(value, date):  # YAML turns an unquoted time into an object.
        value = value.isoformat()
    if not isinstance(value, str) or len(value) > _LONGEST_TEXT:
        raise Invalid(f"{quoted(value)} is not a time; {form}")
    text = value.strip()
    if re.fullmatch(r"\d{4}-\d\d-\d\d", text, re.ASCII):
        example = f"{text}T00:00" if timezone else f"{text}T00:00Z for midnight in UTC"
        raise Invalid(f"{quoted(text)} has no time of day; add one, as in {example}")
    if not (match := _TIME.fullmatch(text)):
        raise Invalid(f"{quoted(value)} is not an ISO 8601 time; {form}")

    year, month, day, hour, minute, second = (int(part or 0) for part in match.groups()[:6])
    digits, utc, sign, offset_hours, offset_minutes = match.groups()[6:]
    if not FIRST_YEAR - 1 <= year <= LAST_YEAR + 1:
        raise _out_of_range(value)
    try:
        reading = datetime(year, month, day, hour, minute, second, tzinfo=UTC)
    except ValueError as error:
        raise Invalid(f"{quoted(value)} is not a real time ({error}); {form}") from None

    whole, fraction = int(reading.timestamp()), float(f"0.{digits or 0}")
    if sign:
        if int(offset_hours) > 23 or int(offset_minutes or 0) > 59:
            raise Invalid(f"{quoted(value)} has an impossible offset; write one like +02:00, or Z")
        whole -= int(f"{sign}1") * (int(offset_hours) * 3600 + int(offset_minutes or 0) * 60)
    elif not utc:
        if timezone is None:
            raise Invalid(f"{quoted(value)} is ambiguous; add Z or an offset like +02:00, or give a timezone")
        rules = zone(timezone)
        shown, whole = whole, instant_of(whole, rules)
        if whole + utc_offset(rules, whole) != shown:  # The clocks jump over this reading.
            fraction = 0.0
    if not EARLIEST <= whole <= LATEST:
        raise _out_of_range(value)
    return whole, fraction


def _out_of_range(value: object) -> Invalid:
    return Invalid(f"{quoted(value)} is out of range; use a time in the years {FIRST_YEAR} to {LAST_YEAR}")


def format_time(t: float) -> str:
    """UTC with `Z`: whole seconds for a whole `t`, else milliseconds."""
    return format_local(t, "UTC").removesuffix("+00:00") + "Z"


def format_local(t: float, timezone: str) -> str:
    """ISO 8601 in a zone, with the offset."""
    return local_time(t, timezone).isoformat(timespec="milliseconds" if t % 1 else "seconds")


def parse_duration(value: object) -> float:
    """Seconds, from a number or from text such as `90s`, `1h30m`, `2 days` or `PT5M`."""
    seconds: float
    if isinstance(value, str) and len(value) <= _LONGEST_TEXT:
        text = value.strip()
        seconds = _read_duration(text.removeprefix("-")) * (-1 if text.startswith("-") else 1)
    elif isinstance(value, int | float) and not isinstance(value, bool):
        seconds = value
    else:
        seconds = math.nan
    if seconds < 0:
        raise Invalid(f"{quoted(value)} is negative; use a duration of zero or more")
    if seconds > LONGEST_DURATION:
        raise Invalid(f"{quoted(value)} is too long; use a duration of at most 100 years")
    if math.isnan(seconds):
        raise Invalid(f"{quoted(value)} is not a duration; {_DURATION_FORM}")
    return abs(float(seconds))


def _read_duration(text: str) -> float:
    """NaN for text that is no duration."""
    if re.fullmatch(_NUMBER, text, re.ASCII):
        return float(text)
    if match := _ISO_DURATION.fullmatch(text):
        return _total(zip(match.groups("0"), "wdhms", strict=True))
    if re.fullmatch(r"P[\d.]+[YM].*|.*\d *(M|(?i:mo|months?|y|yrs?|years?))(?![A-Za-z]).*", text, re.ASCII):
        raise Invalid(
            f"{quoted(text)} counts months or years, whose length varies; "
            'use days ("30d"), or a cron schedule for calendar dates; minutes are "m"'
        )
    parts, position = [], 0
    while (match := _DURATION_PART.match(text, position)) and match[2].lower() in _UNIT_MILLISECONDS:
        parts.append((match[1], match[2].lower()))
        position = match.end()
    return _total(parts) if parts and position == len(text) else math.nan


def _total(parts: Iterable[tuple[str, str]]) -> float:
    # Rounded, or 1.1h would come to a hair over 3,960 s and a due time would gain a second.
    return round(sum(float(number) * _UNIT_MILLISECONDS[unit] for number, unit in parts) / 1000, 6)


def format_duration(seconds: float) -> str:
    """A duration for a message, such as `1h30m`, to the millisecond."""
    if not abs(seconds) < 1e15:
        raise Invalid(f"{quoted(seconds)} is not a duration; {_DURATION_FORM}")
    left = round(abs(seconds) * 1000)
    text = "-" if seconds < 0 and left else ""
    for unit in "dhm":
        number, left = divmod(left, _UNIT_MILLISECONDS[unit])
        text += f"{number}{unit}" if number else ""
    return f"{text}{left / 1000:g}s" if left or not text else text
