"""A job as its owner states it. Durations are seconds."""

from dataclasses import dataclass, field
from typing import Any, Final, Literal

from duly.core.model.choices import Completion, Missed, OnFailedWork, OnUnknown, Overlap, Priority
from duly.core.schedule.definition import Schedule
from duly.core.storage.codec import stored
from duly.core.storage.formats import FORMAT

PRIORITIES: Final[tuple[Priority, ...]] = ("high", "normal", "low")
Lane = Literal[Priority, "long"]
"""A dispatch queue with its executors: one for each priority, and one for jobs with a long timeout."""
LANES: Final[tuple[Lane, ...]] = (*PRIORITIES, "long")

Target = dict[str, Any]
"""`type` and that type's options. The engine looks up a `named` one, and hands on any other unread."""
_TYPES_SINCE: Final = {"aws": 2, "named": 2} | dict.fromkeys(
    ("http", "sqs", "sns", "lambda", "eventbridge", "stepfunctions", "noop"), 1
)
"""A type that is not listed is taken to need the newest format."""


def target_format(target: Target) -> int:
    """The lowest format that can express it. A reader that knew only some of its options must not send."""
    auth = target.get("auth", {})
    secrets = (
        *target.get("secret_headers", {}).values(),
        auth.get("client_secret"),
        target.get("secret_url"),
    )
    if "parameters" in auth or any("#" in each for each in secrets if each):
        return 3
    return max(_TYPES_SINCE.get(target.get("type", "noop"), FORMAT), 2 if auth else 1)


def is_trackable(target: Target) -> bool:
    """It starts work that AWS can be asked about later."""
    call = target.get("service"), target.get("action")
    return target.get("type") == "stepfunctions" or call == ("ecs", "RunTask")


def has_tag(tags: dict[str, str], wanted: str) -> bool:
    """`wanted` is `key` or `key=value`."""
    key, has_value, value = wanted.partition("=")
    return key in tags and (not has_value or tags[key] == value)


@dataclass(frozen=True)
class Payload:
    text: str
    """Exactly what the target receives."""
    is_json: bool = True
    """False for a payload given as a string, which is sent as it is."""


@dataclass(frozen=True)
class Retry:
    max_attempts: int = 10
    backoff: float = 10
    max_backoff: float = 3600
    max_age: float = 86400
    """Counted from the first attempt, so that a backfill or a redrive has the whole of it."""
    on_unknown: OnUnknown = "retry"
    on_failed_work: OnFailedWork = stored("fail", since=3)


@dataclass(frozen=True, kw_only=True)
class JobSpec:
    schedule: Schedule
    target: Target = stored(since=target_format)
    payload: Payload | None = None
    template: bool = stored(False, since=2)
    """Placeholders in the payload and the target are filled in for each attempt."""
    trace: bool = stored(False, since=2)
    """Each HTTP attempt carries a `traceparent`."""
    keep_replies: bool = stored(True, since=3)
    timeout: float = 30
    retry: Retry = field(default_factory=Retry)
    jitter: float | None = None
    """None takes the default window for the schedule."""
    missed: Missed = "once"
    grace: float = 60
    catch_up_limit: int = 1000
    overlap: Overlap = "allow"
    priority: Priority = "normal"
    flow: str | None = None
    completion: Completion = stored("response", since=lambda how: 3 if how == "track" else 1)
    heartbeat_timeout: float | None = None
    start_required: bool = stored(False, since=3)
    """Its worker calls back before it begins, so an attempt with no callback has done nothing."""
    succeed_within: float | None = stored(None, since=3)
    pause_after_failures: int | None = stored(None, since=3)
    owner: str | None = None
    description: str | None = None
    tags: dict[str, str] = field(default_factory=dict)
    managed_by: str | None = None
    """Who may prune the job: a jobs file's label, or a stack."""
