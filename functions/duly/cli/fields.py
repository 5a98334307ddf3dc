"""A flag for each field of a job, and how the flags change one."""

import copy
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from string import Template
from typing import Annotated, Any

from duly.api.inputs.limits import KIB, PAYLOAD_BYTES
from duly.cli.options import Flags, flags_for, option
from duly.cli.output.terminal import Failure, reading
from duly.client.calls import given
from duly.core.arns import Arn
from duly.core.errors import Invalid
from duly.core.model import spec
from duly.core.schedule.checks import carried_over
from duly.core.schedule.definition import Schedule
from duly.core.suggestions import did_you_mean
from duly.formats.exact_json import dumps, parse_json
from duly.formats.text import read_text
from duly.wire.fields import Duration, Field, fields_of
from duly.wire.jobs import SCHEDULE_KINDS, Job, JobSpec
from duly.wire.targets import RESOURCES, Auth

_ARN_SERVICES = {resource.service: type for type, resource in RESOURCES.items()}
# AWS's own, or an emulator's on this machine. Posting to one as plain HTTP could never work.
_QUEUE_URL = re.compile(
    r"https?://(?:(?:[\w-]+\.)*(?:sqs(?:-fips)?\.[\w.-]+|queue)\.amazonaws\.com(?:\.cn)?"
    r"|(?:localhost|127\.0\.0\.1):\d+)/\d{12}/[\w.-]+"
)
_STORED = {"schedule": Schedule, "retry": spec.Retry}


def _with_help(shape: Any, stored: type | None) -> dict[str, Field]:
    """The shape's fields, with their limits and their stored defaults written into their help."""
    fields = {}
    for name, field in fields_of(shape).items():
        default: Any = getattr(stored, name, field.default)
        if field.type == Duration and default:
            default = f"{default}s" if default % 3600 else f"{default // 3600}h"
        help = Template(field.help).safe_substitute(default=default, low=field.low, high=field.high)
        fields[name] = replace(field, help=help)
    return fields


_FIELDS = {"": _with_help(JobSpec, spec.JobSpec)} | {
    name: _with_help(field.type, _STORED.get(name)) for name, field in fields_of(JobSpec).items()
}
_POLICIES = {
    name: field
    for outer, each in _FIELDS[""].items()
    if outer not in ("schedule", "target")
    for name, field in (_FIELDS[outer] or {outer: each}).items()
}
_PATHS = {f"{outer}.{name}".lstrip("."): field for outer in _FIELDS for name, field in _FIELDS[outer].items()}
_PATHS |= {f"target.auth.{name}": field for name, field in fields_of(Auth).items() if not field.required}
_MAPS = [path for path, field in _PATHS.items() if field.type == dict[str, str]]


def _where(name: str, metavar: str, help: str) -> Any:
    return option(name, metavar=metavar, help=help, panel="Target")


class _Schedule(Flags):
    def over(self, schedule: Mapping[str, Any]) -> dict[str, Any]:
        """The schedule with these flags laid over it. A new kind replaces the old."""
        changes = given(**vars(self))
        kinds = [kind for kind in SCHEDULE_KINDS if kind in changes]
        if len(kinds) > 1 or not (kinds or schedule):
            *others, last = (f"--{kind}" for kind in SCHEDULE_KINDS)
            raise Failure(f"say when: give exactly one of {', '.join(others)} and {last}")
        return carried_over(schedule, changes) | changes


_WHEN = {kind: _FIELDS["schedule"][kind] for kind in SCHEDULE_KINDS} | _FIELDS["schedule"]


@flags_for(_WHEN, "Schedule")
class ScheduleFlags(_Schedule): ...


@flags_for(_WHEN | {"count": replace(_WHEN["count"], flag="--total")}, "Schedule")
class PreviewFlags(_Schedule):
    """A preview's own --count is how many times to show."""


def _oauth(name: str, metavar: str, help: str) -> Any:
    return option(f"--{name}", metavar=metavar, help=help, panel="OAuth 2")


@flags_for(_FIELDS["target"], "Target")
@dataclass
class TargetFlags(Flags):
    to: Annotated[
        str | None, _where("--to", "ADDRESS", "A URL, an ARN, target:NAME or aws:SERVICE:ACTION.")
    ] = None
    type: Annotated[str | None, _where("--type", "TYPE", "The target's type, where --to misleads.")] = None
    aws_region: Annotated[str | None, _where("--target-region", "NAME", "AWS call: its Region.")] = None
    token_url: Annotated[
        str | None, _oauth("token-url", "URL", "Where an HTTP target's token comes from.")
    ] = None
    client_id: Annotated[str | None, _oauth("client-id", "ID", "The client's id.")] = None
    client_secret: Annotated[
        str | None, _oauth("client-secret", "NAME|ARN", "Its secret's name in Secrets Manager, not the text.")
    ] = None
    scope: Annotated[str | None, _oauth("scope", "TEXT", "Scopes, with spaces between them.")] = None
    audience: Annotated[str | None, _oauth("audience", "TEXT", "For a server that needs one.")] = None
    token_parameters: Annotated[
        list[str] | None, _oauth("token-parameter", "NAME=VALUE", "Another form field to send. Repeatable.")
    ] = None
    credentials_in: Annotated[
        str | None, _oauth("credentials-in", "header|body", "Where the id and secret go. Else header.")
    ] = None

    def over(self, target: Mapping[str, Any]) -> dict[str, Any]:
        """The target with these flags laid over it. A new type keeps none of the old options."""
        if self.to is None and not (target or self.type):
            raise Failure("say where: give --to with a URL or an ARN")
        kind = self.type or (target["type"] if self.to is None else _type_of(self.to))
        result: dict[str, Any] = dict(target) if target.get("type") == kind else {"type": kind}
        if self.to is not None:
            result = {name: value for name, value in result.items() if name not in ("url", "arn")}
            result |= _address(kind, self.to)
        options = given(
            **vars(self) | {"to": None, "type": None, "aws_region": None, "region": self.aws_region}
        )
        if added := _pairs("--token-parameter", options.pop("token_parameters", ()), "=", "resource=crm"):
            options["parameters"] = result.get("auth", {}).get("parameters", {}) | added
        if auth := {name: options.pop(name) for name in fields_of(Auth) if name in options}:
            result["auth"] = result.get("auth", {"type": "oauth2"}) | auth
        for name, value in options.items():
            if not isinstance(value, list):
                result[name] = value
                continue
            flag = _FIELDS["target"][name].flag
            for header, text in _pairs(flag, value, ":=", "'X-Team: billing'").items():
                kept = {k: v for k, v in result.get(name, {}).items() if k.lower() != header.lower()}
                result[name] = kept | {header: text.strip()}
        return result


def _address(kind: str, text: str) -> dict[str, str]:
    if kind == "named":
        return {"name": text.removeprefix("target:")}
    if kind == "aws":
        service, _, action = text.removeprefix("aws:").partition(":")
        if not (service and action):
            raise Failure("--to: an AWS call needs a service and an action, as in aws:ecs:RunTask")
        return {"service": service, "action": action}
    return {"url" if kind == "http" else "arn": text}


def _type_of(address: str) -> str:
    if address.startswith(("target:", "aws:")):
        return "aws" if address.startswith("aws:") else "named"
    if arn := Arn.parse(address):
        if arn.service not in _ARN_SERVICES:
            raise Failure(
                f"--to: Duly cannot call {arn.service!r} by an ARN; use one of {', '.join(_ARN_SERVICES)}, "
                "or name an action, as in aws:ecs:RunTask"
            )
        return _ARN_SERVICES[arn.service]
    if "://" not in address:
        raise Failure(
            f"--to: {address!r} is neither a URL nor an ARN; start it with https://, arn:, target: or aws:"
        )
    return "sqs" if _QUEUE_URL.fullmatch(address) else "http"


def _pairs(flag: str, values: Iterable[str] | None, separators: str, example: str) -> dict[str, str]:
    pairs = {}
    for text in values or ():
        name, *rest = re.split(f"[{separators}]", text, maxsplit=1)
        if not rest:  # The text is not repeated: it may be a credential.
            raise Failure(f"{flag} needs a name and a value, as in {flag} {example}")
        pairs[name.strip()] = rest[0]
    return pairs


@dataclass
class PayloadFlags:
    payload: Annotated[
        str | None, _where("--payload", "JSON", "JSON, or plain text; @FILE reads a file.")
    ] = None
    payload_text: Annotated[
        str | None, _where("--payload-text", "TEXT", "Text sent exactly as it is; @FILE reads a file.")
    ] = None

    def fields(self) -> dict[str, Any]:
        if self.payload is not None and self.payload_text is not None:
            raise Failure("give --payload or --payload-text, not both")
        if self.payload_text is not None:
            return {"payload": _payload("--payload-text", self.payload_text)}
        return {} if self.payload is None else {"payload": _payload("--payload", self.payload)}


def _payload(flag: str, value: str) -> Any:
    path = value[1:] if value.startswith("@") else None
    where = flag if path is None else f"{flag} {value}"
    with reading(where):
        text = value if path is None else read_text(path)
    payload: Any = text
    try:
        payload = text if flag == "--payload-text" else parse_json(text)
    except Invalid as error:
        # Broken JSON, sent as text, would fail only when the job fires.
        if path is not None or text.lstrip().startswith(("{", "[", "'{", "'[")):
            raise Failure(f"{where}: {error}. To send it as it is, use --payload-text") from None
    # The API checks this too, but it refuses a far larger request without saying which field made it so.
    try:
        sent = payload if isinstance(payload, str) else dumps(payload, ensure_ascii=False, separators=",:")
    except RecursionError:
        raise Failure(f"{where}: the payload is nested too deeply; flatten it") from None
    if (size := len(sent.encode(errors="replace"))) > PAYLOAD_BYTES:
        raise Failure(
            f"{where}: the payload is {size:,} bytes, and the limit is "
            f"{PAYLOAD_BYTES // KIB} KiB; store the data elsewhere and send a reference"
        )
    return payload


@flags_for(_POLICIES, "Policies")
class PolicyFlags(Flags):
    def over(self, job: Mapping[str, Any]) -> dict[str, Any]:
        changes = given(**vars(self))
        if retry := {name: changes.pop(name) for name in _FIELDS["retry"] if name in changes}:
            changes["retry"] = job.get("retry", {}) | retry
        if tags := _pairs("--tag", changes.pop("tags", None), "=", "team=billing"):
            changes["tags"] = job.get("tags", {}) | tags
        return {**job, **changes}


def spec_of(job: Job) -> dict[str, Any]:
    """What the job's owner stated. Leaving `paused` out keeps an operator's pause when it is put back."""
    return {name: value for name, value in job.items() if name in _FIELDS[""] and name != "paused"}


def without(job: Mapping[str, Any], names: Iterable[str], *, strict: bool = True) -> dict[str, Any]:
    """The job with the named fields back at their defaults. A flag's name will do for a field's path.

    With `strict`, a tag or header that the job does not have is taken for a slip.
    """
    result = copy.deepcopy(dict(job))
    for name in names:
        *parents, last = _path_of(name)
        holder = result
        for parent in parents:
            holder = holder.get(parent, {})
        if strict and ".".join(parents) in _MAPS and last not in holder:
            raise Failure(f"--unset {name}: the job has no such entry; see `duly show`")
        holder.pop(last, None)
    return result


def _path_of(name: str) -> list[str]:
    known: dict[str, str] = {}
    for each in _PATHS:
        field = each.rpartition(".")[2]
        if field not in (
            "schedule",
            "target",
            "type",
            "url",
            "arn",
            "name",
            "service",
            "action",
            "paused",
            *SCHEDULE_KINDS,
        ):
            known[field] = known[each] = each
    known["target_region"] = "target.region"
    if path := known.get(name.replace("-", "_")):
        return path.split(".")
    for alias, path in known.items():
        if path in _MAPS and name.startswith(f"{alias}."):
            return [*path.split("."), name.removeprefix(f"{alias}.")]
    fix = did_you_mean(name, known) or "name one such as payload, end, flow or tags.team"
    raise Failure(f"--unset {name}: not a field that can be unset; {fix}")
