"""The commands of `duly subscription` that other named things do not have."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Annotated, Any, Final, cast, get_args

import typer

from duly.cli.fields import TargetFlags, without
from duly.cli.options import Common, Flags, flags_for, option
from duly.cli.output import views
from duly.cli.output.terminal import Failure, State, counted, progress, reading, table
from duly.client import NotFound
from duly.client.calls import given
from duly.client.types import Subscription, SubscriptionSpec, SubscriptionTarget, Target
from duly.core.model.choices import EventKind
from duly.formats.exact_json import dumps, parse_json
from duly.formats.text import read_text
from duly.wire.fields import fields_of

Name = Annotated[str, typer.Argument(metavar="NAME", help="Its name.")]

_TEST_WAIT: Final = 45
_POLL: Final = 0.5
_UNSETTABLE: Final = [name for name in fields_of(SubscriptionSpec) if name != "target"]
_EVENTS_HELP: Final = f"Some of {', '.join(get_args(EventKind))}. Else all but the last."


@flags_for({name: replace(field, panel="Notices") for name, field in fields_of(SubscriptionSpec).items()})
@dataclass
class NoticeFlags(Flags):
    on: Annotated[str | None, option("--on", metavar="EVENTS", help=_EVENTS_HELP, panel="Notices")] = None
    parameters: Annotated[
        str | None,
        option("--parameters", metavar="JSON", help="AWS call: its parameters, or @FILE.", panel="Target"),
    ] = None

    def fields(self) -> dict[str, Any]:
        fields = given(**vars(self))
        if self.on is not None:
            fields["on"] = self.on.replace(",", " ").split()
        if (text := self.parameters) is not None:
            with reading("--parameters"):
                fields["parameters"] = parse_json(read_text(text[1:]) if text.startswith("@") else text)
        return fields


def set_subscription(
    name: Name,
    where: TargetFlags,
    flags: NoticeFlags,
    common: Common,
    secret_url: Annotated[
        str | None,
        option("--secret-url", metavar="SECRET", help="The secret that holds the URL.", panel="Target"),
    ] = None,
    unset: Annotated[
        list[str] | None,
        option("--unset", metavar="FIELD", help="Back to its default: on, tag, headers.X-Team. Repeatable."),
    ] = None,
) -> None:
    """Create a subscription, or change the given fields."""
    of_target = [field for field in unset or () if field not in _UNSETTABLE]
    for field in of_target:
        if field.partition(".")[0].replace("-", "_") not in fields_of(Target):
            raise Failure(
                f"--unset {field}: it cannot be unset; use one of {', '.join(_UNSETTABLE)}, "
                "or an option of the target, such as headers"
            )
    old: Mapping[str, Any] = {}
    with suppress(NotFound):
        old = common.client.get_subscription(name)
    kept = {field: old.get(field) for field in _UNSETTABLE if field not in (unset or ())}
    old_target = without({"target": old.get("target", {})}, of_target)["target"]
    spec = kept | flags.fields() | {"target": _target(where, secret_url, old_target)}
    common.print(common.client.put_subscription(name, cast(SubscriptionSpec, spec)), _details)


def _target(where: TargetFlags, secret_url: str | None, old: Mapping[str, Any]) -> dict[str, Any]:
    if secret_url is None:
        return {
            name: value for name, value in where.over(old).items() if not (where.to and name == "secret_url")
        }
    if where.to is not None:
        raise Failure("give --to or --secret-url, not both")
    target = where.over(old if old.get("type") == "http" else {"type": "http"})
    return {name: value for name, value in target.items() if name != "url"} | {"secret_url": secret_url}


def show_subscription(name: Name, common: Common) -> None:
    """Show a subscription, and whether its target is taking notices."""
    common.print(common.client.get_subscription(name), _details)


def send_test(name: Name, common: Common) -> None:
    """Send a test notice, and wait until the target has taken it."""
    client, deadline = common.client, views.clock.monotonic() + _TEST_WAIT
    subscription = client.test_subscription(name)
    before = subscription["status"]
    with progress("Waiting for the target"):
        while (status := subscription["status"])["testing"]:
            if status["down_since"] and any(status[key] != before[key] for key in ("failures", "down_since")):
                raise Failure(f"{name} is down ({status['last_error']}); Duly will go on trying")
            if views.clock.monotonic() >= deadline:
                raise Failure(
                    f"the notice is still queued after {_TEST_WAIT} s; see `{common.here('duly doctor')}`"
                )
            views.clock.sleep(_POLL)
            subscription = client.get_subscription(name)
    common.print(subscription, lambda _: f"The target of {name} took a test notice.")


def rows(*subscriptions: Subscription) -> None:
    lines = [
        (each["name"], _state(each), ",".join(each["on"]), _jobs(each), _destination(each["target"]))
        for each in subscriptions
    ]
    table(("SUBSCRIPTION", "STATE", "ON", "JOBS", "SENDS TO"), lines)


def _details(subscription: Subscription) -> None:
    status, parameters = subscription["status"], subscription["parameters"]
    lines = {
        "Name": subscription["name"],
        "State": _state(subscription),
        "Sends to": _destination(subscription["target"]),
        "Parameters": parameters and views.shortened(dumps(parameters)),
        "Format": subscription["format"],
        "On": ", ".join(subscription["on"]),
        "Jobs": _jobs(subscription),
        "Last sent": views.when(status["last_sent_at"]),
        "Down since": views.when(status["down_since"]),
        "Last error": status["last_error"],
        "Waiting": status["waiting"] and counted(status["waiting"], "event"),
        "Dropped": status["dropped"] and counted(status["dropped"], "event"),
    }
    table((), [(label, value) for label, value in lines.items() if value])


def _state(subscription: Subscription) -> State:
    return State("down" if subscription["status"]["down_since"] else "ok")


def _jobs(subscription: Mapping[str, Any]) -> str:
    return (
        ", ".join(f"{key} {subscription[key]}" for key in ("owner", "tag", "prefix") if subscription[key])
        or "all"
    )


def _destination(target: SubscriptionTarget) -> str:
    """A webhook's path is its credential, so only --json prints it."""
    if "secret_url" in target:
        return f"the URL in the secret {target['secret_url']}"
    if target["type"] == "http":
        return "/".join(target["url"].partition("?")[0].split("/")[:3]) + "/..."
    return views.target_text(target)
