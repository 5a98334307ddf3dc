"""The shapes of requests and replies. At run time each is a plain dict with the API's own field names.

Replies give times as UTC ISO 8601 text and durations as seconds.
"""

from datetime import datetime, timedelta
from typing import Any, Literal, NotRequired, Required, TypedDict

Time = str | datetime
Duration = float | str | timedelta

JobState = Literal["active", "paused", "done"]
RunState = Literal["pending", "running", "retrying", "succeeded", "failed", "skipped", "cancelled"]
Outcome = Literal["succeeded", "accepted", "unreachable", "error", "timeout", "lost"]


class ScheduleSpec(TypedDict, total=False):
    at: Time
    delay: Duration
    cron: str
    every: Duration
    timezone: str
    start: Time
    end: Time
    dst_gap: Literal["shift", "skip"]
    exclude: str


class Target(TypedDict, total=False):
    type: Required[Literal["http", "sqs", "sns", "lambda", "eventbridge", "stepfunctions", "noop"]]
    url: str
    method: str
    headers: dict[str, str]
    secret_headers: dict[str, str]
    arn: str
    message_group_id: str
    invocation: Literal["sync", "async"]
    source: str
    detail_type: str


class RetrySpec(TypedDict, total=False):
    max_attempts: int
    backoff: Duration
    max_backoff: Duration
    max_age: Duration
    on_unknown: Literal["retry", "fail"]


class JobSpec(TypedDict, total=False):
    schedule: Required[ScheduleSpec]
    target: Required[Target]
    payload: Any
    timeout: Duration
    retry: RetrySpec
    jitter: Duration | None
    missed: Literal["skip", "once", "all"]
    grace: Duration
    catch_up_limit: int
    overlap: Literal["allow", "skip", "queue", "replace"]
    priority: Literal["high", "normal", "low"]
    flow: str | None
    completion: Literal["response", "callback"]
    heartbeat_timeout: Duration | None
    paused: bool
    owner: str | None
    description: str | None
    tags: dict[str, str]
    managed_by: str | None


class Schedule(TypedDict, total=False):
    at: str
    delay: float
    cron: str
    every: float
    timezone: str
    start: str
    end: str
    dst_gap: Literal["shift", "skip"]
    exclude: str


class Retry(TypedDict):
    max_attempts: int
    backoff: float
    max_backoff: float
    max_age: float
    on_unknown: Literal["retry", "fail"]


class Job(TypedDict):
    id: str
    namespace: str
    version: int
    state: JobState
    next_due_at: str | None
    next_fire_at: str | None
    created_at: str
    updated_at: str
    schedule: Schedule
    target: Target
    payload: Any
    timeout: float
    retry: Retry
    jitter: float | None
    missed: Literal["skip", "once", "all"]
    grace: float
    catch_up_limit: int
    overlap: Literal["allow", "skip", "queue", "replace"]
    priority: Literal["high", "normal", "low"]
    flow: str | None
    completion: Literal["response", "callback"]
    heartbeat_timeout: float | None
    paused: bool
    owner: str | None
    description: str | None
    tags: dict[str, str]
    managed_by: str | None
    warnings: NotRequired[list[str]]


class Attempt(TypedDict):
    number: int
    started_at: str
    ended_at: str | None
    outcome: Outcome | None
    status: int | None
    exit_code: int | None
    detail: str | None
    job_version: int


class Run(TypedDict):
    id: str
    namespace: str
    job_id: str
    origin: Literal["schedule", "trigger", "backfill"]
    state: RunState
    reason: str | None
    due_at: str
    fire_at: str | None
    dispatched_at: str | None
    started_at: str | None
    ended_at: str | None
    next_attempt_at: str | None
    count: int
    last_due_at: str | None
    held_by: str | None
    redrives: int
    checkpoint: Any
    attempts: list[Attempt]


class Deletion(TypedDict):
    prevented: bool | None
    """Whether the delete beat the firing. None if the job is gone but the reply that said so was lost."""
    run: Run | None


class FieldError(TypedDict):
    field: str
    detail: str


class Problem(TypedDict):
    type: str
    title: str
    status: int
    detail: str
    errors: NotRequired[list[FieldError]]


class BatchItem(TypedDict):
    id: str
    status: int
    changed: bool
    fields: list[str]
    warnings: list[str]
    error: Problem | None


class Backfill(TypedDict):
    count: int
    first_due_at: str | None
    last_due_at: str | None
    already_run: int
    excluded: int
    dry_run: bool


class Explanation(TypedDict):
    code: str
    summary: str
    rerun_safe: bool | None
    next_step: str | None
    run: Run | None


class Change(TypedDict):
    at: str
    action: str
    by: str | None
    version: int
    fields: list[str]
    note: str | None


class Redrive(TypedDict):
    job_id: str
    run_id: str
    redriven: bool
    detail: str | None


class Flow(TypedDict):
    name: str
    rate: float | None
    concurrency: int | None
    paused: bool


class Calendar(TypedDict):
    name: str
    dates: list[str]


class Quotas(TypedDict):
    name: str
    rate: float | None
    min_interval: float | None
    retention: float | None


class Preview(TypedDict):
    times: list[str]
    local_times: list[str]
    weekdays: list[str]
    timezone: str
    description: str
    warnings: list[str]


class ShardHealth(TypedDict):
    shard: int
    age: float | None
    backlog: int
    oldest_open_at: str | None


class Health(TypedDict):
    status: Literal["ok", "degraded"]
    shards: list[ShardHealth]


class Lease(TypedDict):
    namespace: str
    job_id: str
    due_at: str
    run_id: str
    attempt: int
    lease_expires_at: str | None
    heartbeat_timeout: float | None
    deadline_at: str | None
