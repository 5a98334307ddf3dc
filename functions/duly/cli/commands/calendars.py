"""What `duly calendar` does beyond the commands of every named thing."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date
from typing import Annotated, Any

import typer

from duly.cli.options import Common, option
from duly.cli.output import views
from duly.cli.output.terminal import Failure, counted, reading, some_of, table, warn
from duly.client import NotFound
from duly.core.errors import Invalid
from duly.core.schedule.calendars import ClosedDays
from duly.core.schedule.times import local_time
from duly.formats.day_marks import ListedDays
from duly.formats.text import decode, read_bytes
from duly.wire.named import CALENDAR, Calendar

_DATES = typer.Argument(metavar="DATE...", help="Such as 2030-12-25; @FILE reads a list, CSV or .ics file.")
Name = Annotated[str, typer.Argument(metavar="NAME", help="Its name.")]
Dates = Annotated[list[str], _DATES]
Weekdays = Annotated[
    str | None, option("--weekdays", metavar="DAYS", help="Closed each week, such as SAT,SUN; or none.")
]
Holidays = Annotated[
    str | None,
    option("--holidays", metavar="CODES", help="Public holidays, such as US, DE-BY or XNYS; or none."),
]
Open = Annotated[
    str | None, option("--open", metavar="DATES", help="Working days despite the rest; or none.")
]


def _today() -> date:
    return local_time(views.clock.now(), "UTC").date()


def running_out(calendar: Calendar) -> str | None:
    return ClosedDays.of(calendar).running_out(calendar["name"], _today())


def _words(text: str) -> list[str]:
    return [] if text.lower() == "none" else re.findall(r"[^\s,;]+", text)


def _read_file(path: str) -> ListedDays:
    from duly.formats import date_list, ics  # Their libraries are slow to import.

    with reading(path):
        # Dates are ASCII, so names in another encoding cost nothing but their accents.
        text = decode(read_bytes(path), "replace")
        is_ics = re.search(r"^\s*BEGIN:VCALENDAR", text[:2000], re.IGNORECASE | re.MULTILINE)
        if not is_ics and re.match(r"\s*[<{\[]|PK\x03|%PDF", text):
            raise Invalid("it has no dates to take, for it is not a list or an .ics file; save it as CSV")
        found = ics.read_events(text, _today().year) if is_ics else date_list.read_dates(text)
        if found.observances:
            found.notes.append(f"left out as observances: {_names(found.observances)}")
        if not found.closed and not found.open:
            why = "".join(f" ({note})" for note in found.notes[:1])
            raise Invalid(f"it has no dates to take{why}; check the file. To clear the dates, give none")
    for note in found.notes[:20]:
        warn(f"{path}: {note}")
    return found


def _names(days: Mapping[date, str]) -> str:
    return some_of(list(dict.fromkeys(days[day][:80] or str(day) for day in sorted(days))), 100)


def _given(arguments: Sequence[str]) -> tuple[set[str], set[str], list[str]]:
    """The closed dates, the open ones, and lines that name what was taken from files."""
    closed, opened, taken = set[str](), set[str](), []
    for argument in arguments:
        if not argument.startswith("@"):
            closed.update(_words(argument))
            continue
        found = _read_file(argument[1:])
        for label, days, kept in (("Closed", found.closed, closed), ("Open", found.open, opened)):
            kept.update(map(str, days))
            taken += [f"{label}: {_names(days)}"] * any(days.values())
    return closed, opened, taken


def _put(common: Common, name: str, fields: Mapping[str, Any], taken: Iterable[str] = ()) -> None:
    calendar = common.client.named(CALENDAR).put(name, fields)
    last = f", up to {max(calendar['dates'])}" if calendar["dates"] else ""
    summary = "; ".join(
        [f"The calendar {name} has {counted(len(calendar['dates']), 'date')}{last}", *_rest(calendar)]
    )
    common.print(calendar, lambda _: table((), [(line,) for line in (*taken, f"{summary}.")]))
    if warning := running_out(calendar):
        warn(warning)


def _rest(calendar: Calendar) -> list[str]:
    parts = {"closed every": "weekdays", "closed on the holidays of": "holidays", "open on": "open"}
    fields: Mapping[str, Any] = calendar
    return [f"{words} {some_of(fields[name], 10)}" for words, name in parts.items() if fields.get(name)]


def rows(*calendars: Calendar) -> None:
    lines = [
        (
            each["name"],
            len(each["dates"]),
            min(each["dates"], default=None),
            max(each["dates"], default=None),
            "; ".join(_rest(each)) or None,
        )
        for each in calendars
    ]
    table(("CALENDAR", "DATES", "FIRST", "LAST", "ALSO"), lines)


def show_calendar(name: Name, common: Common) -> None:
    """Show a calendar's weekdays, holidays and dates."""
    calendar = common.client.get_calendar(name)
    common.print(calendar, lambda each: table((), [(line,) for line in (*_rest(each), *each["dates"])]))
    if warning := running_out(calendar):
        warn(warning)


def set_calendar(
    name: Name,
    common: Common,
    dates: Annotated[list[str] | None, _DATES] = None,
    weekdays: Weekdays = None,
    holidays: Holidays = None,
    open: Open = None,
) -> None:
    """Create a calendar, or replace the parts of it that you give."""
    flags = {"weekdays": weekdays, "holidays": holidays, "open": open}
    fields = {field: _words(text) for field, text in flags.items() if text}
    if not fields and not any(map(str.strip, dates or ())):
        raise Failure("say what is closed: give --holidays, dates, @FILE or --weekdays")
    closed, opened, taken = _given(dates or ())
    old: Mapping[str, Any] = {"dates": []}
    with suppress(NotFound):
        old = common.client.get_calendar(name)
    if any(map(str.strip, dates or ())):
        kept = () if opened else set(old.get("open", ())) - closed
        fields |= {"dates": sorted(closed), "open": sorted({*opened, *fields.get("open", kept)})}
    _put(common, name, {**old, **fields}, taken)


def add_dates(name: Name, dates: Dates, common: Common) -> None:
    """Add dates to a calendar."""
    old, (closed, opened, taken) = common.client.get_calendar(name), _given(dates)
    opened |= set(old["open"]) - closed
    _put(common, name, {**old, "dates": sorted({*closed, *old["dates"]}), "open": sorted(opened)}, taken)


def remove_dates(name: Name, dates: Dates, common: Common) -> None:
    """Remove dates from a calendar."""
    old, (unwanted, _, _) = common.client.get_calendar(name), _given(dates)
    if absent := sorted(unwanted.difference(old["dates"])):
        hint = "to work on a holiday, set --open" if old["holidays"] else f"see `duly calendar show {name}`"
        raise Failure(f"the calendar {name} does not list {absent[0]}; {hint}")
    _put(common, name, {**old, "dates": [day for day in old["dates"] if day not in unwanted]})
