"""The alarms, and the topic that they notify. CloudWatch evaluates them, so they fire when Duly is dead."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Final

from aws_cdk import Duration, RemovalPolicy, Stack
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_sns as sns
from aws_cdk.aws_cloudwatch_actions import SnsAction
from constructs import Construct

from duly.core.metrics import BY_NAMESPACE, Metric
from duly_cdk.monitoring.signals import Signals, total

PROMISED_LAG_SECONDS: Final = 5
ARCHIVE_DELAY_SECONDS: Final = 900


@dataclass(frozen=True)
class Watch:
    title: str
    """Also the heading of its section in the runbook."""
    metric: cloudwatch.IMetric
    advice: str
    above: float | None = 0
    """None alarms on silence."""
    minutes: int = 1
    of: int = 5
    """It fires when `minutes` of the last `of` breach, so a single event stays in view for that long."""


def watches(signals: Signals) -> list[Watch]:
    firing = (signals.functions.sweeper, signals.functions.executor)
    return [
        Watch(
            "Sweep silence",
            signals.own(Metric.SWEEPS),
            "No sweep has run for 5 minutes, so no job fires. Check the ticker's trigger, then the logs of "
            "the ticker and the sweeper.",
            above=None,
            minutes=5,
        ),
        Watch(
            "Stale shard",
            signals.own(Metric.STALEST_SWEEP_AGE, "Maximum"),
            "A shard has not been swept for 2 minutes, so its jobs do not fire. Find it with GET /v1/health "
            "and read the sweeper's log.",
            above=120,
            minutes=3,
        ),
        Watch(
            "Schedule lag",
            signals.own(Metric.SCHEDULE_LAG, "p99"),
            f"Runs start more than {PROMISED_LAG_SECONDS} s late. If executors are at their cap, raise "
            "executor_concurrency or peak_runs_per_second.",
            above=PROMISED_LAG_SECONDS,
            minutes=3,
        ),
        Watch(
            # Hourly or nightly work has too few minutes of data for the alarm above.
            "Late start",
            signals.own(Metric.SCHEDULE_LAG, "Maximum"),
            "A run started more than a minute late. Find it with the saved query 'Lag by job'. If others "
            "were due with it, raise peak_runs_per_second.",
            above=60,
        ),
        Watch(
            "Overdue timers",
            signals.own(Metric.OLDEST_OVERDUE_AGE, "Maximum"),
            "Work has been overdue for more than a minute. Add executors if the queues are deep, and shards "
            "if they are not.",
            above=60,
            minutes=3,
        ),
        Watch(
            "Failed runs",
            signals.own(Metric.RUNS_FAILED),
            "A run failed for good. Find it with the saved query 'Failures by job', fix the cause, then use "
            "duly redrive.",
        ),
        Watch(
            "Missed runs",
            signals.own(Metric.RUNS_MISSED),
            "Occurrences were skipped because Duly was late. Fix the delay, then run those that matter with "
            "duly backfill.",
        ),
        Watch(
            "Overdue runs",
            signals.own(Metric.RUNS_OVERDUE),
            "A job has not succeeded within its succeed_within. See duly failing, then duly why.",
        ),
        Watch(
            "Dead-letter queues",
            total(signals.dead_letters(), "Dead-letter queues"),
            "Executors failed on a dispatch message five times. Its timer recovers the run. Read the "
            "executor's log, then purge the dead-letter queue.",
        ),
        Watch(
            "Unreadable rows",
            signals.own(Metric.UNREADABLE_ROWS),
            "A row could not be read, and its job may not fire. Find its key with the saved query 'Warnings "
            "and errors'.",
        ),
        Watch(
            "Auditor repairs",
            signals.own(Metric.AUDITOR_REPAIRS),
            "Unfinished work had no timer, and the auditor filed one. Find out who else writes to the table.",
        ),
        Watch(
            "Clock skew",
            signals.own(Metric.CLOCK_SKEW, "SampleCount"),
            "A function's clock is seconds off, so it refuses to work. If this lasts, replace its instances "
            "by updating its configuration.",
        ),
        Watch(
            "Store failures",
            signals.own(Metric.STORE_FAILURES),
            "Calls to the table keep failing, so runs are delayed. Check its throttles and AWS Health.",
            minutes=3,
        ),
        Watch(
            "Function errors",
            total([*signals.each_function("Errors"), signals.own(Metric.CAUGHT_ERRORS)], "Errors"),
            "Functions are crashing, timing out or being refused. Read the saved query 'Warnings and "
            "errors', and check whether a deploy came just before.",
            minutes=2,
            # Lambda dates an error by the start of its invocation, which can be 15 minutes earlier.
            of=20,
        ),
        Watch(
            "Function throttles",
            # Each metric is billed. A throttled API shows as API errors, and a throttled ticker as silence.
            total([signals.function(each, "Throttles") for each in firing], "Throttles"),
            "Lambda refuses to start Duly's functions. Raise the account's concurrency quota, or lower "
            "executor_concurrency.",
            minutes=2,
        ),
        Watch(
            "API errors",
            signals.api("5xx"),
            "The API keeps answering 5xx. Find the paths in the access log, then read the function's log.",
            minutes=3,
        ),
        Watch(
            "Recursion stopped",
            total(
                [signals.function(each, "RecursiveInvocationsDropped") for each in firing],
                "Dropped invocations",
            ),
            "Lambda took a chain of invocations for a loop and stopped it. Find what else sends to Duly's "
            "queues or invokes its functions.",
        ),
    ]


def archive_watches(signals: Signals) -> list[Watch]:
    if not (signals.archive and (archiver := signals.functions.archiver)):
        return []
    delivery = partial(signals.archive.stream.metric, statistic="Maximum", period=Duration.minutes(1))
    terms = {
        "read": signals.function(archiver, "IteratorAge", "Maximum"),
        "written": delivery("DeliveryToS3.DataFreshness"),
        "crowded": delivery("PartitionCountExceeded"),
    }
    behind = cloudwatch.MathExpression(
        expression=f"MAX([read / 1000, written, crowded * {2 * ARCHIVE_DELAY_SECONDS}])",
        using_metrics=terms,
        label="Archive delay",
        period=Duration.minutes(1),
    )
    advice = (
        "History is over 15 minutes late for the archive, and is dropped after a day. Read the logs of the "
        "archiver and of Firehose, and look in the bucket's errors folder."
    )
    return [Watch("Archive behind", behind, advice, above=ARCHIVE_DELAY_SECONDS, of=15)]


def namespace_watches(signals: Signals, namespace: str) -> list[Watch]:
    names = [each.metric_name for each in BY_NAMESPACE]
    return [
        replace(watch, metric=signals.of_namespace(watch.metric, namespace))
        for watch in watches(signals)
        if isinstance(watch.metric, cloudwatch.Metric) and watch.metric.metric_name in names
    ]


class Alarms(Construct):
    def __init__(
        self,
        scope: Construct,
        id: str,
        prefix: str,
        wanted: Sequence[Watch],
        topic: sns.ITopic | None,
        email: str | None,
        minimal: bool,
    ) -> None:
        super().__init__(scope, id)
        self.topic = topic or self._own_topic(encrypted=not minimal)
        if email:
            sns.Subscription(
                self, "Email", topic=self.topic, protocol=sns.SubscriptionProtocol.EMAIL, endpoint=email
            )
        self.all = [self._alarm(prefix, watch) for watch in wanted]

    def _alarm(self, prefix: str, watch: Watch) -> cloudwatch.Alarm:
        compare, missing = cloudwatch.ComparisonOperator, cloudwatch.TreatMissingData
        silence = watch.above is None
        section = watch.title.lower().replace(" ", "-")
        alarm = cloudwatch.Alarm(
            self,
            watch.title,
            alarm_name=f"{prefix}/{watch.title}",
            alarm_description=f"{watch.advice} See Duly's docs/runbook.md#{section}",
            metric=watch.metric,
            threshold=watch.above or 0,
            comparison_operator=compare.LESS_THAN_OR_EQUAL_TO_THRESHOLD
            if silence
            else compare.GREATER_THAN_THRESHOLD,
            datapoints_to_alarm=watch.minutes,
            evaluation_periods=watch.of,
            treat_missing_data=missing.BREACHING if silence else missing.NOT_BREACHING,
        )
        alarm.add_alarm_action(SnsAction(self.topic))
        alarm.add_ok_action(SnsAction(self.topic))
        return alarm

    def _own_topic(self, encrypted: bool) -> sns.Topic:
        alarms = iam.ServicePrincipal("cloudwatch.amazonaws.com").with_conditions(
            {"StringEquals": {"aws:SourceAccount": Stack.of(self).account}}
        )
        topic = sns.Topic(
            self, "Topic", master_key=self._key(alarms) if encrypted else None, enforce_ssl=True
        )
        # The policy that enforces TLS replaces the default one, which let CloudWatch publish.
        topic.add_to_resource_policy(
            iam.PolicyStatement(principals=[alarms], actions=["sns:Publish"], resources=[topic.topic_arn])
        )
        return topic

    def _key(self, alarms: iam.IPrincipal) -> kms.Key:
        # CloudWatch cannot publish under SNS's own key, and the user's key may not allow it: either way the
        # alarms would be lost without a sign.
        key = kms.Key(
            self,
            "Key",
            description="Duly: encrypts the alarm topic",
            enable_key_rotation=True,
            removal_policy=RemovalPolicy.DESTROY,
        )
        key.add_to_resource_policy(
            iam.PolicyStatement(
                principals=[alarms], actions=["kms:Decrypt", "kms:GenerateDataKey*"], resources=["*"]
            )
        )
        return key
