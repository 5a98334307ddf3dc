"""A group of commands for each kind of named thing, such as `duly flow`."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Annotated, Any, TypeVar

import typer

from duly.cli.commands import subscriptions
from duly.cli.fields import TargetFlags, without
from duly.cli.options import Commands, Common, Flags, flags_for, option
from duly.cli.output import views
from duly.cli.output.terminal import Failure, State, counted, reading, table, warn
from duly.client import NotFound
from duly.core.schedule.times import local_time
from duly.formats import limits as file_limits
from duly.formats.text import read_text
from duly.wire.fields import Duration, fields_of
from duly.wire.named import CALENDAR, FLOW, SUBSCRIPTION, TARGET, Calendar, Flow, FlowSpec, NamedKind
from duly.wire.targets import Target

T = TypeVar("T")

_DATE_OR_COMMENT = re.compile(r'#[^\r\n]*|[^\s,;"#]+')

Name = Annotated[str, typer.Argument(metavar="NAME", help="Its name.")]
Force = Annotated[bool, option("--force", help="Even if it is in use.")]
_DATES = typer.Argument(metavar="DATE...", help="Such as 2030-12-25; @FILE reads a list, or an .ics file.")
Dates = Annotated[list[str], _DATES]
Weekdays = Annotated[
    str | None, option("--weekdays", metavar="DAYS", help="Closed each week, such as SAT,SUN; or none.")
]


class Limits(Flags):
    def over(self, spec: Any, read: Callable[[], Mapping[str, Any]]) -> dict[str, Any]:
        """The limits that `read` gives, if there are any, with these flags laid over them."""
        old: Mapping[str, Any] = {}
        with suppress(NotFound):
            old = read()
        return {
            name: old.get(name) if text is None else _limit(name, text, fields_of(spec)[name].type)
            for name, text in vars(self).items()
        }


def limits_of(spec: Any) -> Callable[[type[T]], type[T]]:
    """Flags that take text, so that they can also take `none`."""
    return flags_for(
        {
            name: replace(
                field,
                type=str,
                help=f"{field.help} 'none' lifts it.",
                metavar="DURATION" if field.type == Duration else "N",
            )
            for name, field in fields_of(spec).items()
            if field.help
        }
    )


def _limit(name: str, text: str, kind: Any) -> Any:
    try:
        return None if text.lower() == "none" else kind(text) if kind in (int, float) else text
    except ValueError:
        raise Failure(
            f"--{name}: {text!r} is not a {'whole ' * (kind is int)}number; give one, or none"
        ) from None


def rate_text(rate: float | None) -> str | None:
    return None if rate is None else f"{rate:g}/s"


def _flows(*flows: Flow) -> None:
    rows = [
        (
            each["name"],
            State("paused" if each["paused"] else "active"),
            rate_text(each["rate"]),
            each["concurrency"],
        )
        for each in flows
    ]
    table(("FLOW", "STATE", "RATE", "CONCURRENCY"), rows)


@limits_of(FlowSpec)
class FlowFlags(Limits): ...


def set_flow(name: Name, limits: FlowFlags, common: Common) -> None:
    """Create a flow, or change the given limits."""
    flows = common.client.named(FLOW)
    common.print(flows.put(name, limits.over(FlowSpec, lambda: flows.get(name))), _flows)


def _switch_flow(name: str, common: Common, paused: bool) -> None:
    flows = common.client.named(FLOW)
    common.print(flows.put(name, {**flows.get(name), "paused": paused}), _flows)


def pause_flow(name: Name, common: Common) -> None:
    """Hold every run in a flow. None is skipped."""
    _switch_flow(name, common, True)


def resume_flow(name: Name, common: Common) -> None:
    """Let a flow's runs go."""
    _switch_flow(name, common, False)


def _dates(arguments: Sequence[str]) -> list[str]:
    dates = []
    for argument in arguments:
        with reading(argument[1:]):
            text = read_text(argument[1:]) if argument.startswith("@") else argument
            if text.lstrip()[:15].upper() == "BEGIN:VCALENDAR":
                dates += _event_dates(argument[1:], text)
                continue
            words = [match[0] for match in islice(_DATE_OR_COMMENT.finditer(text), file_limits.ENTRIES + 1)]
            if len(words) > file_limits.ENTRIES:
                raise file_limits.too_many("words", file_limits.ENTRIES)
        found = [word for word in words if not word.startswith("#")]
        if not found and argument.startswith("@"):
            warn(f"{argument[1:]}: it has no dates; check that it was not cut short")
        dates += found
    return dates


def _event_dates(path: str, text: str) -> list[str]:
    from duly.formats import ics  # Its library is slow to import.

    events = ics.read_events(text, local_time(views.clock.now(), "UTC").year)
    if events.timed:
        warn(
            f"{path}: left out {counted(events.timed, 'event')} with a time of day; only all-day events count"
        )
    if events.repeats_until:
        warn(f"{path}: repeating events are written out to the end of {events.repeats_until}")
    if not events.dates:
        warn(f"{path}: it has no all-day events; check that it is the right calendar")
    return events.dates


def _put(common: Common, name: str, dates: Sequence[str], weekdays: Sequence[str] | None) -> None:
    calendar = common.client.put_calendar(name, dates, weekdays=weekdays or None)
    weekly = f", and closes {_weekly(calendar)}" if weekdays else ""
    common.print(
        calendar, lambda _: f"The calendar {name} has {counted(len(calendar['dates']), 'date')}{weekly}."
    )


def _weekly(calendar: Calendar) -> str | None:
    return f"every {', '.join(calendar['weekdays'])}" if calendar.get("weekdays") else None


def _calendars(*calendars: Calendar) -> None:
    rows = [
        (
            each["name"],
            len(each["dates"]),
            min(each["dates"], default=None),
            max(each["dates"], default=None),
            _weekly(each),
        )
        for each in calendars
    ]
    table(("CALENDAR", "DATES", "FIRST", "LAST", "ALSO"), rows)


def show_calendar(name: Name, common: Common) -> None:
    """Show a calendar's weekdays and dates."""
    calendar = common.client.get_calendar(name)
    common.print(calendar, lambda each: table((), [(day,) for day in (_weekly(each), *each["dates"]) if day]))


def set_calendar(
    name: Name, common: Common, dates: Annotated[list[str] | None, _DATES] = None, weekdays: Weekdays = None
) -> None:
    """Create a calendar, or replace its dates, its weekdays or both."""
    if not dates and not weekdays:
        raise Failure("say what is closed: give dates, @FILE or --weekdays")
    new_dates = _dates(dates) if dates else None
    old = Calendar(name=name, dates=[], weekdays=[])
    with suppress(NotFound):
        old = common.client.get_calendar(name)
    days = old.get("weekdays") if weekdays is None else weekdays.replace(",", " ").split()
    cleared = (weekdays or "").lower() == "none"
    _put(common, name, old["dates"] if new_dates is None else new_dates, None if cleared else days)


def add_dates(name: Name, dates: Dates, common: Common) -> None:
    """Add dates to a calendar."""
    old = common.client.get_calendar(name)
    _put(common, name, list(dict.fromkeys([*_dates(dates), *old["dates"]])), old.get("weekdays"))


def remove_dates(name: Name, dates: Dates, common: Common) -> None:
    """Remove dates from a calendar."""
    old, unwanted = common.client.get_calendar(name), set(_dates(dates))
    if absent := sorted(unwanted.difference(old["dates"])):
        raise Failure(f"the calendar {name} does not have {absent[0]}; see `duly calendar show {name}`")
    _put(common, name, [day for day in old["dates"] if day not in unwanted], old.get("weekdays"))


def _targets(*targets: Target) -> None:
    table(("TARGET", "DELIVERS TO"), [(each["name"], views.target_text(each)) for each in targets])


def show_target(name: Name, common: Common) -> None:
    """Show a target."""
    common.print(common.client.get_target(name), views.target_details)


def set_target(
    name: Name,
    flags: TargetFlags,
    common: Common,
    unset: Annotated[
        list[str] | None,
        option("--unset", metavar="FIELD", help="Remove an option: auth, headers.X-Team. Repeatable."),
    ] = None,
) -> None:
    """Create a target, or change the given options for every job that names it."""
    targets, old = common.client.named(TARGET), dict[str, Any]()
    with suppress(NotFound):
        old = dict(targets.get(name))
    kept = without({"target": old}, unset or ())["target"]
    common.print(targets.put(name, flags.over(kept)), views.target_details)


def _group(kind: NamedKind[Any], help: str, example: str, rows: Callable[..., None], **own: Any) -> Commands:
    """`list`, `show` and `delete`, and the kind's `own` commands, each with its examples' arguments."""

    def list_all(common: Common) -> None:
        found = list(common.client.named(kind).list())
        common.print(found, lambda _: rows(*found) if found else f"No {kind.plural}.")

    def show(name: Name, common: Common) -> None:
        common.print(common.client.named(kind).get(name), rows)

    def delete(name: Name, common: Common, force: Force = False) -> None:
        # Nothing refers to a subscription.
        common.client.named(kind).delete(name, force=force and kind is not SUBSCRIPTION)
        common.print({"name": name, "deleted": True}, lambda _: f"Deleted the {kind.noun} {name}.")

    list_all.__doc__ = f"List {kind.plural}."
    show.__doc__, delete.__doc__ = f"Show a {kind.noun}.", f"Delete a {kind.noun}."
    commands = Commands("Namespace", kind.noun, help)
    commands.add("list", f"duly {kind.noun} list")(list_all)
    for verb, (command, *tails) in {"show": (show,), **own, "delete": (delete,)}.items():
        examples = (f"duly {kind.noun} {verb} {example} {tail}".rstrip() for tail in tails or [""])
        commands.add(verb, *examples)(command)
    return commands


GROUPS = (
    _group(
        FLOW,
        "Rate and concurrency limits that jobs share.",
        "crm",
        _flows,
        set=(set_flow, "--rate 5 --concurrency 2", "--rate none"),
        pause=(pause_flow,),
        resume=(resume_flow,),
    ),
    _group(
        CALENDAR,
        "Dates that schedules exclude.",
        "holidays",
        _calendars,
        show=(show_calendar,),
        set=(set_calendar, "2030-12-25 2030-12-26", "@holidays.ics --weekdays SAT,SUN"),
        add=(add_dates, "2031-01-01"),
        remove=(remove_dates, "2030-12-26"),
    ),
    _group(
        TARGET,
        "Targets that jobs share by name.",
        "crm",
        _targets,
        show=(show_target,),
        set=(set_target, "--to https://crm.example.com/v2", "--secret-header Authorization:crm/token"),
    ),
    _group(
        SUBSCRIPTION,
        "Who is told when jobs fail.",
        "on-call",
        subscriptions.rows,
        show=(subscriptions.show_subscription,),
        set=(
            subscriptions.set_subscription,
            "--secret-url slack/webhook --format slack",
            "--on failing,recovered",
        ),
        test=(subscriptions.send_test,),
    ),
)
