"""A job's JSON document, to a `JobSpec` and back. It needs no store, and does not load Powertools."""

import math
from typing import Any, Final, Self

from pydantic import ModelWrapValidatorHandler, PrivateAttr, ValidationError, model_validator

from duly.api.inputs import limits, request_body
from duly.api.inputs.fields import TIME, Declared, Rule, follows, inside, mapping, text
from duly.api.inputs.targetspec import TARGET, stored_target
from duly.api.inputs.validation_errors import refusal_of
from duly.core.errors import Invalid, TooLarge
from duly.core.model.choices import Completion
from duly.core.model.spec import JobSpec, Payload, Retry, Target, is_trackable
from duly.core.schedule.checks import check_form, zone_in_rule
from duly.core.schedule.definition import Schedule
from duly.core.schedule.times import format_duration, format_time, parse_time, zone
from duly.formats import exact_json
from duly.formats.exact_json import Verbatim
from duly.wire import jobs as wire
from duly.wire.fields import Time, fields_of

_TIMES: Final = [name for name, field in fields_of(wire.ScheduleSpec).items() if field.type == Time]
_TAG_KEY: Final = text(limits.TAG_KEY, shortest=1)


def read_spec(document: object) -> JobSpec:
    """Raises `Invalid`. What depends on the date or the deployment is checked when the job is stored."""
    return read_job(document).spec()


def read_job(document: object) -> "JobDocument":
    try:
        return JobDocument.model_validate(document)
    except ValidationError as error:
        raise refusal_of(error.errors()) from None


def document_of(spec: JobSpec) -> dict[str, Any]:
    """What `read_spec` turns into the same spec again."""
    schedule = {
        name: format_time(value) if name in _TIMES else value
        for name, value in vars(spec.schedule).items()
        if value is not None and (name, value) not in (("on_excluded", "skip"), ("short_month", "skip"))
    }
    payload = spec.payload and (Verbatim(spec.payload.text) if spec.payload.is_json else spec.payload.text)
    return vars(spec) | {"schedule": schedule, "payload": payload, "retry": dict(vars(spec.retry))}


def check_trackable(target: Target) -> None:
    if target["type"] != "named" and not is_trackable(target):
        raise Invalid(
            "only a state machine or an ECS RunTask can be tracked; use response or callback", "completion"
        )


def _payload(value: object) -> Payload:
    try:
        payload = (
            Payload(value, is_json=False) if isinstance(value, str) else Payload(exact_json.compact(value))
        )
    except (TypeError, ValueError, RecursionError) as error:
        raise Invalid(f"cannot be written as JSON ({error}); use only what JSON can hold") from None
    request_body.check_unicode(payload.text)
    if (size := len(payload.text.encode())) > limits.PAYLOAD_BYTES:
        raise TooLarge(
            f"is {size:,} bytes, and the limit is {limits.PAYLOAD_BYTES:,} "
            f"({limits.PAYLOAD_BYTES // limits.KIB} KiB); store the data elsewhere and send a reference"
        )
    request_body.check_depth(value, limits.PAYLOAD_DEPTH)
    return payload


def _tag_key(value: object) -> object:
    if "=" in _TAG_KEY.read(value):
        raise Invalid("holds =, which a filter puts between a key and its value; remove it")
    return value


def _zone_name(value: Any) -> str:
    return zone(value).key


_ZONE: Final = Rule(_zone_name, type="string", examples=["Europe/Berlin"])
_PARSED_LATER: Final[dict[str, Any]] = dict.fromkeys(_TIMES, TIME)


# A time without an offset needs a zone that was stated, so the default one is not filled in.
@follows(wire.ScheduleSpec, Schedule, unset=["timezone"], timezone=_ZONE, **_PARSED_LATER)
class ScheduleDocument(Declared):
    """Exactly one of `at`, `delay`, `cron`, `rrule` and `every`."""

    def stated_zone(self) -> str | None:
        timezone: str | None = self.timezone
        return timezone or (None if self.rrule is None else zone_in_rule(self.rrule))

    def schedule(self) -> Schedule:
        timezone = self.stated_zone()
        given: dict[str, Any] = dict(self) | {"timezone": timezone}
        given = {name: value for name, value in given.items() if value is not None}
        for name in _TIMES:
            if name in given:
                given[name] = inside(f"schedule.{name}", parse_time, given[name], timezone)
        if self.delay is not None:
            given["delay"] = math.ceil(self.delay)
        schedule = Schedule(**given)
        check_form(schedule)
        return schedule


@follows(wire.RetrySpec, Retry)
class RetryDocument(Declared):
    @model_validator(mode="after")
    def _defaults_give_way(self) -> Self:
        backoff, most = self.backoff, self.max_backoff
        if backoff > most and {"backoff", "max_backoff"} <= self.model_fields_set:
            raise Invalid(
                f"{format_duration(most)} is less than the backoff, "
                f"{format_duration(backoff)}; raise it, or lower the backoff",
                "max_backoff",
            )
        if backoff > most:
            given = backoff if "backoff" in self.model_fields_set else most
            return self.model_copy(update={"backoff": given, "max_backoff": given})
        return self


@follows(
    wire.JobSpec,
    JobSpec,
    unset=["timeout", "completion"],
    schedule=ScheduleDocument,
    target=TARGET,
    payload=Rule(_payload, description="Any JSON. A string is sent as it is."),
    retry=RetryDocument,
    tags=mapping(Rule(_tag_key), text(limits.TAG_VALUE), limits.TAGS),
)
class JobDocument(Declared):
    """A job as its owner states it. Null means unset."""

    read_only = tuple(name for name in fields_of(wire.Job) if name not in fields_of(wire.JobSpec))
    _as_read: dict[str, object] = PrivateAttr(default_factory=dict)

    @model_validator(mode="wrap")
    @classmethod
    def _note_reply_fields(cls, value: Any, read: ModelWrapValidatorHandler[Self]) -> Self:
        document = read(value)
        if isinstance(value, dict):
            document._as_read = {name: value[name] for name in cls.read_only if name in value}
        return document

    @property
    def as_read(self) -> dict[str, object]:
        """The fields of the reply that this document was made from, if it was. They are not checked."""
        return self._as_read

    def spec(self, completion: Completion | None = None) -> JobSpec:
        """`completion` is for a document that leaves it out. Without either, the document alone decides."""
        target = stored_target(self.target)
        # No other completion allows such a timeout, so the name must be of a target that can be tracked.
        implied = target["type"] == "named" and (self.timeout or 0) > limits.TIMEOUT
        how = self.completion or completion or ("track" if implied or is_trackable(target) else "response")
        if how == "track":
            check_trackable(target)
        timeout = self.timeout or wire.DEFAULT_TIMEOUTS[how]
        if how == "response" and timeout > limits.TIMEOUT:
            raise Invalid(
                f"{format_duration(timeout)} is too long; the limit is "
                f"{format_duration(limits.TIMEOUT)}, or "
                f'{format_duration(wire.CALLBACK_TIMEOUT)} with "completion": "callback" or "track"',
                "timeout",
            )
        if self.completion != "callback" and self.heartbeat_timeout is not None:
            raise Invalid(
                'only a callback has heartbeats; set "completion": "callback", or remove it',
                "heartbeat_timeout",
            )
        if self.completion != "callback" and self.start_required:
            raise Invalid('needs a worker; set "completion": "callback", or remove it', "start_required")
        given = {name: value for name, value in self if value is not None and name != "paused"}
        given["timeout"], given["completion"] = timeout, how
        given["schedule"] = self.schedule.schedule()
        given["target"] = target
        given["retry"] = Retry(**dict(self.retry))
        return JobSpec(**given)
