"""A group of commands for each kind of named thing, such as `duly flow`."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any, TypeVar

import typer

from duly.cli.commands import calendars, subscriptions
from duly.cli.fields import TargetFlags, without
from duly.cli.options import Commands, Common, Flags, flags_for, option
from duly.cli.output import views
from duly.cli.output.terminal import Failure, State, table
from duly.client import NotFound
from duly.wire.fields import Duration, fields_of
from duly.wire.named import CALENDAR, FLOW, SUBSCRIPTION, TARGET, Flow, FlowSpec, NamedKind
from duly.wire.targets import Target

T = TypeVar("T")

Name = Annotated[str, typer.Argument(metavar="NAME", help="Its name.")]
Force = Annotated[bool, option("--force", help="Even if it is in use.")]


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
        calendars.rows,
        show=(calendars.show_calendar,),
        set=(
            calendars.set_calendar,
            "--holidays US --weekdays SAT,SUN",
            "2030-12-24 2030-12-31",
            "@days.ics",
        ),
        add=(calendars.add_dates, "2031-01-01"),
        remove=(calendars.remove_dates, "2030-12-31"),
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
