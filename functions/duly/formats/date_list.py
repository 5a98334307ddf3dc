"""The dates in a list or a table, as people type it or a spreadsheet saves it."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from typing import Final, NamedTuple

from dateutil import parser

from duly.core.errors import Invalid, TooLarge
from duly.core.schedule.times import LAST_YEAR, quoted
from duly.formats import limits
from duly.formats.day_marks import ListedDays, mark_of

MOST_CHARACTERS: Final = 2_000_000
_OLDEST_YEAR: Final = 1900
"""An official list may go back this far. A year before it is a typing error."""

_MONTH: Final = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY: Final = r"\d\d?(?:st|nd|rd|th|\.)?"
_DATE: Final = re.compile(
    r"(?<![\da-z])(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}\.?,? ?)?"
    r"(?P<date>(?:\d{4}|\d\d?)(?:[-/]|[.年년] ?)\d\d?(?:[-/]|[.月월] ?)(?:\d{4}|\d\d?)[日일]?"
    r"|(?:19|2[01])\d\d[01]\d[0-3]\d"
    rf"|(?:{_DAY}(?: of)?[-/ ]?{_MONTH}|{_MONTH}[-/ ]{_DAY}),?[-/ ]?(?:\d{{4}}|(?<=[-/ ])\d\d)"
    rf"|\d{{4}}[-/ ]{_MONTH}[-/ ]\d\d?)(?!\d)"
    r"(?:[T ]\d\d?:\d\d[\d:.]*(?: ?[ap]m)?(?:Z|[+-]\d\d:?\d\d)?)?",
    re.IGNORECASE,
)
_PART_OF_A_DATE: Final = re.compile(
    rf"\d+[-/.]\d[-/.\d]*|\d{{5,}}|\b{_MONTH}[- ]\d\d?\b|\b{_DAY}[- ]{_MONTH}|\d\d?\.? \w+ \d{{4}}",
    re.IGNORECASE,
)
_HEADING: Final = re.compile(r"\b(?:dat(?:e|es|um|a)|fecha|start)\b|日付|月日|日期", re.IGNORECASE)
_BOOKKEEPING: Final = re.compile("creat|updat|modif|export", re.IGNORECASE)
_MONTHS_ABROAD: Final = {
    # German, French, Spanish, Portuguese, Italian and Dutch. A dot is an accent, which may be damaged.
    "Jan": "januari?|j.nner|janvier|enero|janeiro|gennaio",
    "Feb": "februari?|f.vrier|febrero|fevereiro|febbraio",
    "Mar": "m.rz|mars|mar.o|maart",
    "Apr": "avril|abril|aprile",
    "May": "maio?|mayo|maggio|mei",
    "Jun": "junio?|juin|junho|giugno",
    "Jul": "julio?|juillet|julho|luglio",
    "Aug": "ao.t|agosto|augustus",
    "Sep": "sep?tiembre|se[pt]tembre|setembro",
    "Oct": "oktober|octobre|octubre|outubro|ottobre",
    "Nov": "novi?embr[eo]",
    "Dec": "dezember|d.ci?embre|dezembro",
}
_SAYS_IF_CLOSED: Final = re.compile("holiday|closed|open|work|business|放假", re.IGNORECASE)
_ORDERS: Final = ("dmy", "mdy", "ymd")
_ADVICE: Final = "write dates like 2027-12-25"


class _Row(NamedTuple):
    line: int
    cells: list[str]
    dates: dict[int, list[str]]
    """By column, as they are written."""


def read_dates(text: str) -> ListedDays:
    rows, found = _rows(text), ListedDays()
    # Whatever stands above a header is a title, even if it holds a date.
    header = next((row for row in rows[:10] if _is_header(row)), None)
    if header and any(row.dates for row in rows[rows.index(header) :]):
        above = [row for row in rows[: rows.index(header)] if row.dates]
        found.notes += [f"left out line {row.line}, which is above the header" for row in above]
        rows = rows[rows.index(header) + 1 :]
    columns = _date_columns(rows, header)
    if header:
        _check_flags([row for row in rows if row.dates], header)
    written: list[tuple[_Row, str]] = []
    for row in rows:
        own = [each for column in columns for each in row.dates.get(column, ())]
        written += [(row, each) for each in own]
        shown = quoted(" ".join(filter(None, row.cells)))
        if _has_broken_date(row, is_taken=bool(own), may_be_title=not (written or header)):
            is_serial = any(re.fullmatch(r"[3-6]\d{4}", cell) for cell in row.cells)
            cause = "a spreadsheet's number for a date" if is_serial else "no whole date where one belongs"
            raise Invalid(f"line {row.line}: {shown} has {cause}; {_ADVICE}")
        if not own and (written or _PART_OF_A_DATE.search(shown)):
            found.notes.append(f"left out line {row.line}, {shown}, which does not list a date")
    for (row, _), day in zip(written, _read_alike(written), strict=True):
        words = [rest for cell in row.cells if (rest := _DATE.sub("", cell).strip(" -:,"))]
        name = next((each for each in words if not re.fullmatch(r"\d+|[A-Za-z]{3,6}day", each)), "")
        found.add([day], name, mark_of(words))
    return found


def _rows(text: str) -> list[_Row]:
    lines = re.split(r"\r\n?|\n", text, maxsplit=limits.ENTRIES)
    if len(lines) > limits.ENTRIES:
        raise limits.too_many("lines", limits.ENTRIES)
    if len(text) > MOST_CHARACTERS:
        raise TooLarge(f"it has more than {MOST_CHARACTERS:,} characters; keep only the holidays")
    lines = [re.sub(r"[^\S\t]+", " ", line) for line in lines]
    for month, names in _MONTHS_ABROAD.items():
        abroad = re.compile(rf"(\d)(?:\.|er|º)? (?:de )?(?:{names}) (?:de )?(?=\d{{4}})", re.IGNORECASE)
        lines = [abroad.sub(rf"\1 {month} ", line) for line in lines]
    lines = [re.sub(r'^ *#(?![,;\t]).*|^([^"#]*) #.*', r"\1", line) for line in lines]
    # The comma in "May 31, 2027" separates nothing.
    lines = [_DATE.sub(lambda date: date[0].replace(",", " ").replace("  ", " "), line) for line in lines]
    separator = max("\t;|,", key=lambda each: sum(each in line for line in lines))
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True)
    try:
        table = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise Invalid(f"line {reader.line_num}: {error}; save it as CSV") from None
    # Only a file with no cell that starts with a date is taken for lines such as "Christmas: 25 Dec 2027".
    starts = any(_DATE.match(cell.lstrip("-*•'=\" ")) for _, cells in table for cell in cells)
    return [
        _Row(line, cells, {n: dates for n, cell in enumerate(cells) if (dates := _in(cell, line, starts))})
        for line, cells in table
        if any(cells)
    ]


def _in(cell: str, line: int, at_start: bool) -> list[str]:
    if "\n" in cell and _DATE.match(cell.rpartition("\n")[2]):
        raise Invalid(f"line {line} is inside quotes that an earlier line opened; close them there")
    # A weekday may come first, in any language.
    if at_start and not _DATE.match(re.sub(r"^[^\d ]+, ", "", cell.lstrip("-*•'=\" "))):
        return []
    dates = [match["date"] for match in _DATE.finditer(cell)]
    rest = _DATE.sub("", cell).strip(" ,;")
    if (len(dates) > 1 and rest) or (dates and re.match(r"[-/~\u2013] ?\d\d?\b", rest)):
        raise Invalid(f"line {line}: {quoted(cell)} may be a range; give each date a line of its own")
    return dates


def _has_broken_date(row: _Row, *, is_taken: bool, may_be_title: bool) -> bool:
    if is_taken:
        # In a plain list, the line's other dates must be whole too.
        rest = " ".join(_DATE.sub("", cell) for cell in row.cells)
        return bool(re.fullmatch(r"\s*\d{4}-[-\d]+\s*", rest))
    looks = _PART_OF_A_DATE.fullmatch if may_be_title else _PART_OF_A_DATE.match
    return bool(row.dates) or any(map(looks, row.cells))


def _is_header(row: _Row) -> bool:
    short = [cell.replace("_", " ") for cell in row.cells if cell.count(" ") < 3]
    return any(map(_HEADING.search, short)) and not re.search(r"\d", "".join(row.cells))


def _check_flags(rows: Sequence[_Row], header: _Row) -> None:
    """A table of all days, with a column that says which are holidays, must not close them all."""
    for n, name in enumerate(header.cells):
        flags = {"".join(row.cells[n : n + 1]).lower(): row.line for row in reversed(rows)}
        is_flag = all(re.fullmatch(r"[012ynx]?|yes|no|true|false", flag) for flag in flags)
        if is_flag and len(flags) > 1 and _SAYS_IF_CLOSED.search(name):
            raise Invalid(
                f"line {max(flags.values())}: the column {quoted(name)} says that only some of the dates "
                "are closed; keep only those lines"
            )


def _date_columns(rows: Sequence[_Row], header: _Row | None) -> list[int]:
    names = dict(enumerate(header.cells if header else ()))
    counts = Counter(n for row in rows for n in row.dates if not _BOOKKEEPING.search(names.get(n, "")))
    is_list = all(_DATE.match(cell) for row in rows for cell in row.cells if cell)
    if is_list and not header:
        return list(counts)
    columns = [column for column, _ in counts.most_common()]
    for row in rows:
        if len({tuple(row.dates[column]) for column in columns if column in row.dates}) > 1:
            which = " and ".join(quoted(names.get(n, n + 1)) for n in columns if n in row.dates)
            raise Invalid(
                f"line {row.line} has different dates in the columns {which}; "
                "keep one column, with a line for each closed date"
            )
    return columns[:1]


def _read_alike(written: Sequence[tuple[_Row, str]]) -> list[date]:
    """In the one order of day, month and year that fits every date."""
    readings: dict[str, list[date]] = {order: [] for order in _ORDERS}
    for row, text in written:
        days = {order: day for order in readings if (day := _read(text, order))}
        if not days:
            fits_alone = any(_read(text, order) for order in _ORDERS)
            cause = f"is no date from {_OLDEST_YEAR} to {LAST_YEAR}"
            cause = "has its day and month in another order than earlier lines" if fits_alone else cause
            raise Invalid(f"line {row.line}: {quoted(text)} {cause}; {_ADVICE}")
        readings = {order: readings[order] for order in days}
        for order, day in days.items():
            readings[order].append(day)
    # Read the wrong way round, days such as those of 24/12/27 and 31/12/27 leave out years in between.
    years = {order: {day.year for day in days} for order, days in readings.items()}
    gaps = {order: sum(year + 1 not in each for year in each) for order, each in years.items()}
    likely = [days for order, days in readings.items() if gaps[order] == min(gaps.values())]
    for (row, text), *choices in zip(written, *likely, strict=True):
        if len(set(choices)) > 1:
            either = " or ".join(map(str, sorted(set(choices))))
            raise Invalid(f"line {row.line}: {quoted(text)} could be {either}; {_ADVICE}")
    return likely[0]


def _read(text: str, order: str) -> date | None:
    numbers = re.findall(r"\d+", text)
    with suppress(ValueError):
        if len(numbers) < 3:
            day = parser.parse(text, yearfirst=text.isdigit()).date()
        else:
            # Not dateutil, which swaps a day and a month that do not fit.
            parts = dict(zip("ymd" if len(numbers[0]) == 4 else order, numbers, strict=True))
            year = int(parts["y"]) + 2000 * (len(parts["y"]) == 2)
            day = date(year, int(parts["m"]), int(parts["d"]))
        return day if _OLDEST_YEAR <= day.year <= LAST_YEAR else None
    return None
