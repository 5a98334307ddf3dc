"""The same four routes for each kind of named thing."""

import re
from contextlib import suppress
from datetime import date
from functools import partial
from typing import Annotated, Any, Final, Self, cast

from aws_lambda_powertools.event_handler.openapi.params import Query
from pydantic import model_validator

from duly.api.inputs import limits
from duly.api.inputs.fields import Declared, Rule, Shape, a_string, follows, listing
from duly.api.paging import Paging, page_of, paged
from duly.api.routing import CALL, NAMESPACE, SWITCH, Id, Namespace, Reply, Routes, reply
from duly.api.views import show
from duly.core.errors import Invalid
from duly.core.model.flow import Flow
from duly.core.model.namespace.calendar import Calendar
from duly.core.model.namespace.change import NamedRecord
from duly.core.schedule.calendars import WEEKDAY_NAMES, WEEKDAYS
from duly.core.schedule.holidays import holiday_code
from duly.core.schedule.times import FIRST_YEAR, LAST_YEAR, quoted
from duly.wire.named import CALENDAR, FLOW, NamedKind


def _a_date(value: object) -> str:
    if re.fullmatch(r"\d{4}-\d\d-\d\d", text := a_string(value), re.ASCII):
        with suppress(ValueError):
            if FIRST_YEAR <= date.fromisoformat(text).year <= LAST_YEAR:
                return text
    raise Invalid(f"{quoted(text)} is not a date from {FIRST_YEAR} to {LAST_YEAR}; write it like 2027-12-25")


_DATES: Final = listing(Rule(_a_date, type="string", format="date"), limits.CALENDAR_DATES)
_SORTED_DATES: Final = Rule(lambda dates: tuple(sorted(set(_DATES.read(dates)))), **_DATES.schema)


def _a_weekday(value: object) -> str:
    text = a_string(value)
    for short, full in zip(WEEKDAYS, WEEKDAY_NAMES, strict=True):
        if len(text) > 1 and full.upper().startswith(text.upper()):
            return short
    raise Invalid(f"{quoted(text)} is not a weekday; use one of {', '.join(WEEKDAYS)}")


def _weekdays(value: object) -> tuple[str, ...]:
    closed = _WEEKDAY_LIST.read(value)
    if set(closed) == set(WEEKDAYS):
        raise Invalid("it closes every day; list only the weekdays on which nothing may run")
    return tuple(day for day in WEEKDAYS if day in closed)


_WEEKDAY_LIST: Final = listing(Rule(_a_weekday, type="string", enum=list(WEEKDAYS)), len(WEEKDAYS))
_CODES: Final = listing(
    Rule(lambda code: holiday_code(a_string(code)), type="string"), limits.CALENDAR_HOLIDAYS
)


def _holidays(value: object) -> tuple[str, ...]:
    return (holiday_code(value),) if isinstance(value, str) else tuple(sorted(set(_CODES.read(value))))


class DryRun(Shape):
    dry_run: Annotated[bool, SWITCH] = False


class Forcing(Shape):
    force: Annotated[bool, SWITCH] = False


class _Document(Declared):
    read_only = ("name",)


class _CalendarDocument(_Document):
    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if self.dates is None and self.weekdays is None and self.holidays is None and self.open is None:
            raise Invalid(
                "is required, unless there are weekdays or holidays; list the dates, or give []", "dates"
            )
        return self


CalendarDocument = follows(
    CALENDAR.spec,
    title="CalendarDocument",
    dates=_SORTED_DATES,
    weekdays=Rule(_weekdays, **_WEEKDAY_LIST.schema),
    holidays=Rule(_holidays, anyOf=[{"type": "string", "examples": ["US", "DE-BY", "XNYS"]}, _CODES.schema]),
    open=_SORTED_DATES,
)(_CalendarDocument)


def add_named_routes(routes: Routes) -> None:
    _add(routes, FLOW, Flow, follows(FLOW.spec, title="FlowDocument")(_Document))
    _add(routes, CALENDAR, Calendar, CalendarDocument)


def _add(routes: Routes, kind: NamedKind[Any], record: type[NamedRecord], document: type[Shape]) -> None:
    noun, plural, shown = kind.noun, kind.plural, partial(show, kind.reply)

    def put(namespace: Namespace, name: Id, body: Shape, query: Annotated[DryRun, Query()]) -> Reply:
        given = {field: value for field, value in body if value is not None}
        keep = [field for field in kind.kept if field not in given]
        wanted = record(namespace=namespace, name=name, **given)
        stored, created = CALL.get().named.put(wanted, keep=keep, by=CALL.get().by, dry_run=query.dry_run)
        return reply(shown(stored), 201 if created else 200)

    def get(namespace: Namespace, name: Id) -> Reply:
        return reply(shown(CALL.get().named.get(record, namespace, name)))

    def delete(namespace: Namespace, name: Id, query: Annotated[Forcing, Query()]) -> Reply:
        call = CALL.get()
        return reply(
            shown(call.named.delete(record, namespace, name, by=call.by, unless_used=not query.force))
        )

    def list_all(namespace: Namespace, query: Annotated[Paging, Query()]) -> Reply:
        fetch = partial(CALL.get().named.list, record, namespace)
        return reply(paged(f"{plural}/{namespace}", query, fetch, shown, lambda each: each.name))

    put.__annotations__["body"] = document
    for handler, operation, summary in (
        (put, f"put_{noun}", f"Create or replace a {noun}"),
        (get, f"get_{noun}", f"Read a {noun}"),
        (delete, f"delete_{noun}", f"Delete a {noun} that is not in use, or else with force"),
        (list_all, f"list_{plural}", f"List {plural}"),
    ):
        handler.__name__, handler.__doc__ = operation, summary
    path = f"{NAMESPACE}/{plural}"
    routes.add("PUT", f"{path}/<name>", kind.reply, 201, role="manage")(put)
    routes.add("GET", f"{path}/<name>", kind.reply, role="read")(get)
    routes.add("DELETE", f"{path}/<name>", kind.reply, role="manage")(delete)
    routes.add("GET", path, page_of(cast(Any, kind.reply)), role="read")(list_all)
