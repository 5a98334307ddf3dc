"""Turns a declaration into a custom resource's properties, and checks it with the API's own code."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Final, get_type_hints

from aws_cdk import Duration, Token
from pydantic import ValidationError

from duly.adapters.clock import SystemClock
from duly.api.inputs.fields import ID, inside
from duly.api.inputs.jobspec import read_spec
from duly.api.inputs.targetspec import stored_target
from duly.api.inputs.validation_errors import refusal_of
from duly.api.routes.groups import ROUTES
from duly.api.routing import NAMESPACE
from duly.core.decisions.attempts import check_heartbeat
from duly.core.errors import Invalid
from duly.core.model.namespace.named_target import NamedTarget, name_in
from duly.core.model.placeholders import PLACEHOLDER
from duly.core.model.spec import Payload, Target
from duly.core.schedule.checks import check_schedule, zone_in_rule
from duly.core.schedule.times import parse_time
from duly.ports import Targets
from duly.targets import TargetSettings, build_targets
from duly.targets.aws.action.catalog import find_action
from duly.wire.named import SUBSCRIPTION, TARGET, NamedKind

Path = tuple[str | int, ...]

_PAST: Final = parse_time("2025-01-01T00:00:00Z")
"""Schedules are judged from a fixed day, so that an app does not stop synthesizing when one of them ends."""
_PRIVATE_RANGES: Final = ("10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7")
# A placeholder (the CDK's `Token`) is checked at deploy. Until then its field counts as unset, unless other
# fields depend on it.
_STAND_INS: Final[dict[Path, object]] = {
    ("schedule", "at"): "2100-01-01T00:00:00Z",
    ("schedule", "cron"): "0 0 * * *",
    ("schedule", "delay"): 60,
    ("schedule", "every"): 60,
    ("schedule", "exclude"): "calendar",
    ("schedule", "rrule"): "FREQ=DAILY",
    ("schedule", "timezone"): "UTC",
    ("completion",): "callback",
    ("target", "message_group_id"): "group",
    ("target", "name"): "target",
}
_INNER: Final = {"list": "member", "map": "value"}


def properties_of(document: Mapping[str, Any], key: str) -> dict[str, Any]:
    """It travels as text, because the CDK drops nulls and CloudFormation turns numbers into text.
    Placeholders travel beside it, because their values may hold quotes."""
    resolved: list[dict[str, Any]] = []

    def set_aside(path: Path, value: object) -> None:
        resolved.append({"Path": json.dumps(path), "Number" if isinstance(value, float) else "Value": value})

    text = json.dumps(_plain(document, (), set_aside), separators=(",", ":"))
    return {key: text, **({"Resolved": resolved} if resolved else {})}


def validate(
    namespace: str,
    id: str,
    job: Mapping[str, Any],
    address: str,
    allowed_ranges: Sequence[str],
    named: Mapping[str, Target] | None = None,
) -> None:
    """Raises `Invalid`. `address` stands in for the target's URL or ARN while that is a placeholder.

    `named` has what `validate_target` gave for each declared target. Any other is looked up at deploy.
    """
    inside("id", ID.read, id)
    if "managed_by" in job:
        raise Invalid("is set by the stack; remove it", "managed_by")

    def stand_in(path: Path, value: object) -> object:
        if path[0] == "target":
            return _in_target(address, path[1:], value)
        if path == ("schedule", "timezone") and isinstance(rule := job["schedule"].get("rrule"), str):
            return (not _unresolved(rule) and zone_in_rule(rule)) or "UTC"
        # Any text will do in a payload or a tag.
        return "value" if path[0] in ("payload", "tags") else _STAND_INS.get(path)

    spec = read_spec(_plain(job, (), stand_in))
    if not _unresolved(job.get("timeout")):
        check_heartbeat(spec)
    check_schedule(spec.schedule, _PAST)
    if name := name_in(spec.target):
        if not named or job["target"]["name"] not in named:
            return
        declared = NamedTarget(namespace=namespace, name=name, target=named[name])
        spec = replace(spec, target=declared.resolve(spec.target.get("path")))
    targets = _targets(namespace, allowed_ranges)
    if spec.target["type"] == "aws" and (payload := job.get("payload")) is not None:
        targets.check_target(namespace, spec.target)
        if _unresolved(payload):
            return
        shape = find_action(spec.target["service"], spec.target["action"]).input_shape
        parameters = _plain(payload, (), partial(_in_parameters, shape))
        if not isinstance(parameters, str):
            spec = replace(spec, payload=Payload(json.dumps(parameters)))
    targets.check(namespace, spec)


def validate_target(
    namespace: str, name: str, target: Mapping[str, Any], address: str, allowed_ranges: Sequence[str]
) -> Target:
    """Raises `Invalid`. Returns the target as it would be stored, with stand-ins for its placeholders."""
    document = _read(TARGET, name, _plain(target, (), partial(_in_target, address)))
    stored = stored_target(document.root)
    _targets(namespace, allowed_ranges).check_target(namespace, stored)
    return stored


def validate_subscription(
    namespace: str, name: str, fields: Mapping[str, Any], address: str, allowed_ranges: Sequence[str]
) -> None:
    """Raises `Invalid`. A named target, and an AWS call's parameters, are checked at deploy."""

    def stand_in(path: Path, value: object) -> object:
        return (
            _in_target(address, path[1:], value)
            if path[0] == "target" and path[1] != "secret_url"
            else "value"
        )

    target = stored_target(_read(SUBSCRIPTION, name, _plain(fields, (), stand_in)).target)
    if not name_in(target):
        _targets(namespace, allowed_ranges).check_target(namespace, target)


def validate_named(kind: NamedKind[Any], name: str, fields: Mapping[str, Any]) -> None:
    """Raises `Invalid`. For a flow or a calendar."""
    some = {"dates": "2100-01-01", "weekdays": "SUN", "holidays": "US", "open": "2100-01-01"}

    def stand_in(path: Path, value: object) -> object:
        item = some.get(str(path[0]))
        return [item] if item and len(path) == 1 else item

    _read(kind, name, _plain(fields, (), stand_in))


def _read(kind: NamedKind[Any], name: str, document: object) -> Any:
    """With the model that the kind's own route reads it with."""
    inside("name", ID.read, name)
    label = ("PUT", f"{NAMESPACE}/{kind.plural}/<name>")
    (route,) = (each for each in ROUTES if (each.method, each.path) == label)
    try:
        return get_type_hints(route.handler)["body"].model_validate(document)
    except ValidationError as error:
        raise refusal_of(error.errors()) from None


def _targets(namespace: str, allowed_ranges: Sequence[str]) -> Targets:
    ranges = [each for cidr in allowed_ranges for each in (_PRIVATE_RANGES if _unresolved(cidr) else [cidr])]
    settings = TargetSettings(allowed_ranges=tuple(ranges), namespace_roles={namespace: "declared"})
    return build_targets(settings, SystemClock())


def _in_target(address: str, path: Path, value: object) -> object:
    if path in (("url",), ("arn",), ("auth", "token_url")):
        return address
    # Any text will do in a header or in the rest of `auth`.
    return "value" if len(path) > 1 else _STAND_INS.get(("target", *path))


def _in_parameters(shape: Any, path: Path, value: object) -> object:
    """The least value of the placeholder's own type that the action's model takes at that place."""
    for step in path:
        kind = shape and shape.type_name
        shape = shape.members.get(step) if kind == "structure" else getattr(shape, _INNER.get(kind, ""), None)
    least = shape.metadata.get("min", 1) if shape else 1
    if isinstance(value, float):
        return least
    if not isinstance(value, str):
        return [_in_parameters(shape, (0,), "")] * max(least, 1)
    if shape and shape.type_name == "timestamp":
        return "2100-01-01T00:00:00Z"
    # Duly's own placeholders are kept, since a callback needs them.
    return "v" * max(int(least), 1) + "".join(PLACEHOLDER.findall(value))


def _plain(value: object, path: Path, substitute: Callable[[Path, object], object]) -> Any:
    if _unresolved(value):
        return substitute(path, value)
    match value:
        case Duration():
            return _plain(value.to_seconds(integral=False), path, substitute)
        case Mapping():
            if not all(isinstance(key, str) and not _unresolved(key) for key in value):
                raise Invalid("has a key that is not plain text; JSON takes no other", _field(path))
            return {key: _plain(each, (*path, key), substitute) for key, each in value.items()}
        case list() | tuple():
            return [_plain(each, (*path, index), substitute) for index, each in enumerate(value)]
        case None | str() | int() | float():
            return value
    raise Invalid(f"is a {type(value).__name__}, which JSON cannot hold; give text or a number", _field(path))


def _unresolved(value: object) -> bool:
    # The first tests spare a call into the CDK for each plain value of a large payload.
    match value:
        case str():
            return "${Token[" in value and Token.is_unresolved(value)
        case float():
            return value < -1e289 and Token.is_unresolved(value)
        case [str(only)]:
            return only.startswith("#{Token[")
    return False


def _field(path: Path) -> str:
    return ".".join(map(str, path))
