"""Reads every schedule, or every scheduled rule, of one Region. It changes nothing there."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from botocore.exceptions import BotoCoreError, ClientError

from duly.client import ConfigurationError

if TYPE_CHECKING:
    from mypy_boto3_events import EventBridgeClient
    from mypy_boto3_scheduler import EventBridgeSchedulerClient


def fetch_schedules(scheduler: "EventBridgeSchedulerClient") -> Iterator[dict[str, Any]]:
    """One that cannot be read comes as its summary with an `Error`, so that it still gets a verdict."""
    try:
        for page in scheduler.get_paginator("list_schedules").paginate():
            for summary in page["Schedules"]:
                try:
                    reply = scheduler.get_schedule(Name=summary["Name"], GroupName=summary["GroupName"])
                except ClientError as error:
                    yield {**summary, "Error": error.response["Error"]["Code"]}
                else:
                    yield {name: value for name, value in reply.items() if name != "ResponseMetadata"}
    except (BotoCoreError, ClientError) as error:
        raise ConfigurationError(
            f"cannot list the account's schedules ({error}); "
            "this needs scheduler:ListSchedules and scheduler:GetSchedule"
        ) from error


def fetch_rules(events: "EventBridgeClient") -> Iterator[dict[str, Any]]:
    """Each with its targets. Only the default bus can have scheduled rules."""
    try:
        for page in events.get_paginator("list_rules").paginate():
            for rule in page["Rules"]:
                if rule.get("ScheduleExpression"):
                    pages = events.get_paginator("list_targets_by_rule").paginate(Rule=rule["Name"])
                    yield {**rule, "Targets": [target for each in pages for target in each["Targets"]]}
    except (BotoCoreError, ClientError) as error:
        raise ConfigurationError(
            f"cannot list the account's rules ({error}); "
            "this needs events:ListRules and events:ListTargetsByRule"
        ) from error
