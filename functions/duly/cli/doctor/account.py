"""The checks of `duly doctor --deep` that look at access, the table's settings and the alarms' metrics."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from typing import Any, Final

import boto3

from duly.cli.doctor.checks import Finding
from duly.cli.output import views
from duly.cli.output.terminal import counted
from duly.client import Client, ConfigurationError
from duly.client.aws import doing
from duly.client.transport import Transport
from duly.core.metrics import Metric
from duly.core.model.namespace.api_key import token_for
from duly.wire.doctor import DOCTOR_NAMESPACE

SPARSE: Final = {
    Metric.RUNS_FAILED.metric_name,
    Metric.RUNS_MISSED.metric_name,
    Metric.RUNS_OVERDUE.metric_name,
    Metric.UNREADABLE_ROWS.metric_name,
    Metric.AUDITOR_REPAIRS.metric_name,
    Metric.CLOCK_SKEW.metric_name,
    Metric.STORE_FAILURES.metric_name,
    Metric.CAUGHT_ERRORS.metric_name,
    "RecursiveInvocationsDropped",
    # Of a dead-letter queue. SQS stops reporting on a queue that has been empty for six hours.
    "ApproximateNumberOfMessagesVisible",
}
"""Metrics that have no data while all is well."""
_LOOK_BACK: Final = 1800
_METRICS_PATIENCE: Final = 360
"""On a new stack, the auditor's first run may be five minutes away."""
_METRICS_POLL: Final = 15
_REFUSED: Final = (401, 403)


def _jobs(namespace: str) -> str:
    return f"/v1/namespaces/{namespace}/jobs"


class _Stranger(Transport):
    """Goes through the same proxy as the client, and signs nothing."""

    def __init__(self, url: str) -> None:
        super().__init__(url, session=None, token=None, timeout=35)
        self._signs = False


def unsigned(url: str) -> Finding:
    with closing(_Stranger(url)) as stranger:
        statuses = {
            "listing jobs": stranger.send("GET", _jobs(DOCTOR_NAMESPACE), None, {}).status,
            "a callback": stranger.send("POST", "/v1/callbacks/heartbeat", b"{}", {}).status,
        }
    facts = ", ".join(f"{what} got {status}" for what, status in statuses.items())
    if any(status not in _REFUSED for status in statuses.values()):
        return "failed", f"{facts}; each should be refused with 401 or 403"
    return "ok", facts


def bad_key(url: str) -> Finding:
    """The call also gives that API's metrics their first data."""
    key = {"Authorization": f"Bearer {token_for(DOCTOR_NAMESPACE, 'never-issued', '')}"}
    with closing(_Stranger(url)) as stranger:
        status = stranger.send("GET", _jobs(DOCTOR_NAMESPACE), None, key).status
    facts = f"a key that was never issued got {status}"
    return ("ok", facts) if status == 401 else ("failed", f"{facts}; it should get 401")


def grant(url: str, session: boto3.Session, output: Callable[[str], str]) -> Finding:
    try:
        role = output("DoctorRoleArn")
    except ConfigurationError:
        return "skipped", "the stack has an authorizer of its own, in place of IAM"
    with doing("assume the stack's DoctorRoleArn"):
        keys = session.client("sts").assume_role(RoleArn=role, RoleSessionName="duly-doctor")["Credentials"]
    assumed = boto3.Session(
        keys["AccessKeyId"], keys["SecretAccessKey"], keys["SessionToken"], session.region_name
    )
    with Client(url, session=assumed) as caller:
        own, other = (caller.request("GET", _jobs(name)).status for name in (DOCTOR_NAMESPACE, "default"))
    facts = f"a role that is granted one namespace got {own} from it, and {other} from another"
    return ("ok", facts) if (own, other) == (200, 403) else ("failed", f"{facts}; it should get 200 and 403")


def table(session: boto3.Session, name: str) -> Finding:
    with doing("read the table's settings"):
        dynamodb = session.client("dynamodb")
        described = dynamodb.describe_table(TableName=name)["Table"]
        ttl = dynamodb.describe_time_to_live(TableName=name)["TimeToLiveDescription"]
        backups = dynamodb.describe_continuous_backups(TableName=name)["ContinuousBackupsDescription"]
    recovery = backups.get("PointInTimeRecoveryDescription", {}).get("PointInTimeRecoveryStatus")
    settings = {
        "TTL": ttl.get("TimeToLiveStatus") in ("ENABLED", "ENABLING"),
        "point-in-time recovery": recovery == "ENABLED",
        "deletion protection": described.get("DeletionProtectionEnabled"),
    }
    if off := [setting for setting, on in settings.items() if not on]:
        return "failed", f'off: {", ".join(off)}; the runbook\'s "Restoring the table" has the commands'
    return "ok", f"on: {', '.join(settings)}"


def metrics(session: boto3.Session, prefix: str, wait: bool) -> Finding:
    """An alarm whose metric is misnamed never fires, and looks just like one that has nothing to say."""
    deadline = views.clock.monotonic() + (_METRICS_PATIENCE if wait else 0)
    with doing("read the alarms and their metrics"):
        cloudwatch = session.client("cloudwatch")
        pages = cloudwatch.get_paginator("describe_alarms").paginate(AlarmNamePrefix=prefix)
        read = [
            (alarm, metric) for page in pages for alarm in page["MetricAlarms"] for metric in _read_by(alarm)
        ]
        silent = steady = [(alarm, metric) for alarm, metric in read if metric["MetricName"] not in SPARSE]
        while (
            silent := [each for each in silent if not _has_data(cloudwatch, each[1])]
        ) and views.clock.monotonic() < deadline:
            views.clock.sleep(_METRICS_POLL)
    if not read:
        return "failed", "the stack's alarms are gone; deploy it again"
    if silent:
        names = {
            f"{metric['MetricName']} ({alarm['AlarmName'].removeprefix(prefix)})" for alarm, metric in silent
        }
        return "failed", f"no data in the last {_LOOK_BACK // 60} minutes for {', '.join(sorted(names))}"
    return (
        "ok",
        f"{counted(len(steady), 'metric')} with data, and {len(read) - len(steady)} known to be sparse",
    )


def _read_by(alarm: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    terms = [each["MetricStat"]["Metric"] for each in alarm.get("Metrics", []) if "MetricStat" in each]
    for metric in terms or [alarm]:
        yield {name: metric[name] for name in ("Namespace", "MetricName", "Dimensions") if name in metric}


def _has_data(cloudwatch: Any, metric: Mapping[str, Any]) -> bool:
    now = views.clock.now()
    reply = cloudwatch.get_metric_statistics(
        **metric, StartTime=now - _LOOK_BACK, EndTime=now + 60, Period=300, Statistics=["SampleCount"]
    )
    return bool(reply["Datapoints"])
