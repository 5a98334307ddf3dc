"""The properties of `Scheduler`, and the checks that refuse bad ones at synth."""

import ipaddress
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final, Literal, TypedDict

from aws_cdk import Duration, Token
from aws_cdk import aws_apigatewayv2 as apigateway
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_kms as kms
from aws_cdk import aws_logs as logs
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_sns as sns

from duly.core.errors import Invalid
from duly.core.schedule.times import parse_time
from duly.core.suggestions import did_you_mean
from duly_cdk.sizing import MIN_EXECUTORS, MIN_QUEUE_CONCURRENCY

DEFAULT_PEAK: Final = 10
MIN_CALLBACK_RATE: Final = 10
DEFAULT_KEY_RATE: Final = 50
DEFAULT_HISTORY_DAYS: Final = 30
DEFAULT_LOG_RETENTION: Final = logs.RetentionDays.ONE_MONTH

MAX_PEAK: Final = 20_000
"""Above about 2,200, its warm throughput needs more than DynamoDB's default quota of 40,000 write units."""
_WHOLE_NUMBERS: Final = {
    "shards": (1, 256),
    "executor_concurrency": (MIN_EXECUTORS, 2_000),
    "long_executor_concurrency": (MIN_QUEUE_CONCURRENCY, 1_000),
    "api_requests_per_second": (1, 10_000),
    "callback_requests_per_second": (1, 10_000),
    "api_concurrency": (1, 10_000),
    "api_key_requests_per_second": (1, 10_000),
    "api_key_concurrency": (1, 10_000),
}


@dataclass(frozen=True)
class RestoredTable:
    """A table restored from a backup, which the scheduler uses in place of its own."""

    name: str
    at: str
    """An ISO 8601 time with an offset. Nothing that was due or opened before it starts."""
    stream_arn: str | None = None
    """Needed with an archive, since a restored table has no stream until it is given one."""


class SchedulerProps(TypedDict, total=False):
    peak_runs_per_second: float
    """Sizes the next three, warm throughput and provisioned pollers. Default: 10."""
    shards: int | None
    executor_concurrency: int | None
    """The most executors at once, over all lanes."""
    long_executor_concurrency: int | None
    api_requests_per_second: int | None
    callback_requests_per_second: int | None
    """For each of the unsigned routes. Default: `api_requests_per_second` if that is given, else the peak."""
    api_concurrency: int | None
    """Reserves this much Lambda concurrency for the API, which can then take no more. Default: none."""
    history_retention: Duration
    """How long a finished run is kept. Default: 30 days."""
    archive_bucket: s3.IBucket | None
    """Gets every finished run and every change. Default: no archive."""
    log_retention: logs.RetentionDays
    """Default: one month."""
    vpc: ec2.IVpc | None
    """Where the executor runs. The other functions call only AWS, and stay outside."""
    vpc_subnets: ec2.SubnetSelection | None
    security_groups: Sequence[ec2.ISecurityGroup] | None
    allowed_ranges: Sequence[str]
    """Non-public address ranges, as CIDRs, that HTTP targets may resolve to."""
    encryption_key: kms.IKey | None
    """For the table, the queues, the notice topic and the logs. Default: AWS's own keys."""
    monitoring: Literal["full", "minimal"]
    """Minimal has no dashboard, and only the alarm on silence. Default: full."""
    alarm_topic: sns.ITopic | None
    alarm_email: str | None
    authorizer: apigateway.IHttpRouteAuthorizer | None
    """Replaces IAM on every route but the callbacks."""
    jwt_claim: str | None
    """With a JWT authorizer, the claim that lists a caller's access, in entries such as `billing:read`."""
    jwt_resource_server: str | None
    """The identifier that Cognito puts before each scope, as in `duly/billing:read`."""
    api_keys: bool
    """Adds a second HTTP API, which takes API keys. Default: False."""
    api_key_requests_per_second: int | None
    """That API's throttle, over all of its paths. Default: 50."""
    api_key_concurrency: int | Literal["unreserved"] | None
    """Reserved for that API, which can then take no more. Default: a fifth of its rate, and at least 10."""
    restored_table: RestoredTable | None


def check(props: SchedulerProps) -> None:
    """Raises `Invalid`, naming the property."""
    known = sorted(SchedulerProps.__optional_keys__)
    for name in props.keys() - set(known):
        raise Invalid(f"there is no such property. {suggest(name, known)}", name)
    _check_sizes(props)
    _check_retention(props)
    _check_network(props)
    _check_callers(props)
    if (monitoring := props.get("monitoring", "full")) not in ("full", "minimal"):
        raise Invalid(f'must be "full" or "minimal", not {monitoring!r}.', "monitoring")
    check_email(props.get("alarm_email"))
    if (restored := props.get("restored_table")) is not None:
        _check_restored(restored)
    if (bucket := props.get("archive_bucket")) is not None and not hasattr(bucket, "bucket_arn"):
        raise Invalid("must be a bucket, such as s3.Bucket.from_bucket_arn(...).", "archive_bucket")
    if bucket and restored and f":table/{restored.name}/stream/" not in (restored.stream_arn or ""):
        raise Invalid(
            f"the archive needs the ARN of that table's stream. Run `aws dynamodb update-table --table-name "
            f"{restored.name} --stream-specification StreamEnabled=true,StreamViewType=NEW_AND_OLD_IMAGES`, "
            "and give its LatestStreamArn.",
            "restored_table.stream_arn",
        )


def check_email(email: str | None) -> None:
    if email is not None and not (Token.is_unresolved(email) or re.fullmatch(r"[^@\s,]+@[^@\s,]+", email)):
        raise Invalid(f"{email!r} is not one email address. Write it like oncall@example.com.", "alarm_email")


def key_rate(props: SchedulerProps) -> int:
    return props.get("api_key_requests_per_second") or DEFAULT_KEY_RATE


def key_concurrency(props: SchedulerProps) -> int | None:
    """Anyone can call with a bad key, and a throttle is only a best effort, so this is the hard limit."""
    given = props.get("api_key_concurrency")
    if given is None:
        # Lambda allows ten requests a second for each unit, and this leaves as much again for slow ones.
        return max(10, key_rate(props) // 5)
    return None if given == "unreserved" else given


def suggest(name: str, known: Sequence[str]) -> str:
    offer = did_you_mean(name, known)
    return offer[0].upper() + offer[1:] if offer else f"Use one of: {', '.join(known)}."


def _check_sizes(props: SchedulerProps) -> None:
    peak = props.get("peak_runs_per_second", DEFAULT_PEAK)
    if type(peak) not in (int, float) or not 0 < peak <= MAX_PEAK:
        raise Invalid(
            f"must be a number above 0 and at most {MAX_PEAK}, known at synth, not {peak!r}.",
            "peak_runs_per_second",
        )
    for name, (low, high) in _WHOLE_NUMBERS.items():
        value = key_concurrency(props) if name == "api_key_concurrency" else props.get(name)
        if value is not None and not (type(value) is int and low <= value <= high):
            other = ' or "unreserved"' * (name == "api_key_concurrency")
            raise Invalid(
                f"must be a whole number from {low} to {high}{other}, known at synth, not {value!r}.", name
            )


def _check_retention(props: SchedulerProps) -> None:
    history = props.get("history_retention", Duration.days(DEFAULT_HISTORY_DAYS))
    if not isinstance(history, Duration) or not 1 <= history.to_days(integral=False) <= 3650:
        raise Invalid("must be from 1 to 3650 days, such as Duration.days(30).", "history_retention")
    retention = props.get("log_retention", DEFAULT_LOG_RETENTION)
    if not isinstance(retention, logs.RetentionDays) or retention is logs.RetentionDays.INFINITE:
        raise Invalid("must be a period that ends, such as RetentionDays.ONE_MONTH.", "log_retention")


def _check_network(props: SchedulerProps) -> None:
    for name in ("vpc_subnets", "security_groups"):
        if props.get(name) is not None and props.get("vpc") is None:
            raise Invalid("applies only inside a VPC. Set vpc too.", name)
    ranges = props.get("allowed_ranges", ())
    if isinstance(ranges, str):
        raise Invalid(f"must be a list. Write [{ranges!r}].", "allowed_ranges")
    for cidr in ranges:
        if Token.is_unresolved(cidr):
            continue
        try:
            ipaddress.ip_network(cidr)
        except ValueError as error:
            raise Invalid(f"{error}. Write a range like 10.0.0.0/16.", "allowed_ranges") from None


def _check_callers(props: SchedulerProps) -> None:
    if not isinstance(keys := props.get("api_keys", False), bool):
        raise Invalid(f"must be True or False, not {keys!r}.", "api_keys")
    for name in ("api_key_requests_per_second", "api_key_concurrency"):
        if props.get(name) is not None and not keys:
            raise Invalid("applies only with API keys. Set api_keys too.", name)
    claim = props.get("jwt_claim")
    if claim is not None and not (isinstance(claim, str) and re.fullmatch(r"\S{1,256}", claim)):
        raise Invalid(f"{claim!r} is not a claim's name. Write it like cognito:groups.", "jwt_claim")
    server = props.get("jwt_resource_server")
    if server is not None and not (claim and isinstance(server, str) and re.fullmatch(r"\S{1,256}", server)):
        raise Invalid(
            "must be a resource server's identifier, and needs jwt_claim too.", "jwt_resource_server"
        )


def _check_restored(restored: RestoredTable) -> None:
    if not isinstance(restored, RestoredTable):
        raise Invalid("must be a RestoredTable(name=..., at=...).", "restored_table")
    if not re.fullmatch(r"[\w.-]{3,255}", restored.name, re.ASCII):
        raise Invalid(f"{restored.name!r} is not a table's name. Give the name alone.", "restored_table.name")
    try:
        parse_time(restored.at)
    except Invalid:
        raise Invalid(
            f"{restored.at!r} is not a time with an offset. Write it like 2027-03-01T14:30:00Z.",
            "restored_table.at",
        ) from None
