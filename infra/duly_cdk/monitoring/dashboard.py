"""The dashboard. From the top: is it on time, is anything failing, is it keeping up."""

from collections.abc import Sequence
from typing import Final

from aws_cdk import Aws, CfnCondition, Duration, Fn, Stack
from aws_cdk import aws_cloudwatch as cloudwatch
from constructs import Construct

from duly.core.metrics import Metric
from duly_cdk.monitoring.alarms import PROMISED_LAG_SECONDS
from duly_cdk.monitoring.signals import Signals
from duly_cdk.sizing import Sizing

_CONSOLES: Final = {"aws-cn": "console.amazonaws.cn", "aws-us-gov": "console.amazonaws-us-gov.com"}


class Dashboard(Construct):
    def __init__(
        self, scope: Construct, id: str, signals: Signals, sizing: Sizing, alarms: Sequence[cloudwatch.IAlarm]
    ) -> None:
        super().__init__(scope, id)
        dashboard = cloudwatch.Dashboard(self, "Dashboard", default_interval=Duration.hours(3))
        dashboard.add_widgets(cloudwatch.AlarmStatusWidget(alarms=alarms, title="Alarms", width=24, height=4))
        for question, graphs in (
            ("Is it on time?", _on_time(signals)),
            ("Is anything failing?", _failing(signals)),
            ("Is it keeping up?", _keeping_up(signals, sizing)),
        ):
            dashboard.add_widgets(cloudwatch.TextWidget(markdown=f"## {question}", width=24, height=1))
            dashboard.add_widgets(*graphs)
        region, host = Stack.of(self).region, _console_host(Stack.of(self))
        self.url = (
            f"https://{host}/cloudwatch/home?region={region}#dashboards/dashboard/{dashboard.dashboard_name}"
        )


def _console_host(stack: Stack) -> str:
    host = "console.aws.amazon.com"
    for partition, other in _CONSOLES.items():
        # On the stack, so that its schedulers share one.
        id = f"DulyIn-{partition}"
        inside = stack.node.try_find_child(id) or CfnCondition(
            stack, id, expression=Fn.condition_equals(Aws.PARTITION, partition)
        )
        assert isinstance(inside, CfnCondition)
        host = Fn.condition_if(inside.logical_id, other, host).to_string()
    return host


def _on_time(signals: Signals) -> list[cloudwatch.IWidget]:
    return [
        _graph(
            "Schedule lag (s)",
            _spread(signals, Metric.SCHEDULE_LAG),
            line=("Promised at p99", PROMISED_LAG_SECONDS),
        ),
        _graph(
            "Overdue timers, and the oldest one's age",
            [signals.own(Metric.OVERDUE_TIMERS, "Maximum", "Most in one sweep")],
            [signals.own(Metric.OLDEST_OVERDUE_AGE, "Maximum", "Oldest (s)")],
        ),
        _graph(
            "Sweep heartbeats (6 a minute per shard), and the stalest shard",
            [signals.own(Metric.SWEEPS)],
            [signals.own(Metric.STALEST_SWEEP_AGE, "Maximum", "Stalest (s)")],
        ),
    ]


def _failing(signals: Signals) -> list[cloudwatch.IWidget]:
    trouble = (Metric.RUNS_FAILED, Metric.RUNS_MISSED, Metric.RUNS_OVERDUE, Metric.RETRIES)
    ends = (Metric.RUNS_SUCCEEDED, Metric.RUNS_FAILED, Metric.RUNS_SKIPPED, Metric.RUNS_CANCELLED)
    faults = (Metric.UNREADABLE_ROWS, Metric.AUDITOR_REPAIRS, Metric.STORE_FAILURES)
    return [
        _graph("Runs by outcome", [signals.own(metric) for metric in ends]),
        _graph("Failed, missed, overdue and retried", [signals.own(metric) for metric in trouble]),
        _failing_attempts(signals),
        _graph("Function errors", [*signals.each_function("Errors"), signals.own(Metric.CAUGHT_ERRORS)]),
        _graph("Dead-letter queues", signals.dead_letters()),
        _graph(
            "Duly's own faults",
            [signals.own(metric) for metric in faults],
            [signals.own(Metric.CLOCK_SKEW, "Maximum", "Clock skew (s)")],
        ),
        _graph("API requests", [signals.api(name) for name in ("Count", "4xx", "5xx")]),
    ]


def _keeping_up(signals: Signals, sizing: Sizing) -> list[cloudwatch.IWidget]:
    return [
        _in_flight(signals),
        _graph(
            "Executors in use",
            [signals.function(signals.functions.executor, "ConcurrentExecutions", "Maximum")],
            line=(
                "Cap: " + ", ".join(f"{each.concurrency} {name}" for name, each in sizing.lanes.items()),
                sizing.executors,
            ),
        ),
        _graph("Queue depth", signals.each_dispatch_queue("ApproximateNumberOfMessagesVisible")),
        _graph(
            "Queue age (s; runs are queued up to 60 s early)",
            signals.each_dispatch_queue("ApproximateAgeOfOldestMessage"),
        ),
        _graph("Attempt duration (s)", _spread(signals, Metric.ATTEMPT_DURATION)),
        _graph("Function throttles", signals.each_function("Throttles")),
        _graph(
            "Table throttles", [*signals.table("ReadThrottleEvents"), *signals.table("WriteThrottleEvents")]
        ),
    ]


def _failing_attempts(signals: Signals) -> cloudwatch.IWidget:
    """From the log, which can name the jobs. Callbacks report their outcomes in the API's."""
    return cloudwatch.LogQueryWidget(
        title="Failing attempts by job",
        log_group_names=[
            each.log_group.log_group_name for each in (signals.functions.executor, signals.functions.api)
        ],
        query_lines=[
            'filter message = "run" and state in ["retrying", "failed"]',
            "stats count(*) as failures, latest(outcome) as last_outcome,"
            " latest(status) as last_status by namespace, job_id",
            "sort failures desc",
            "limit 20",
        ],
        width=8,
    )


def _in_flight(signals: Signals) -> cloudwatch.IWidget:
    """From the log, because a metric would be billed each month whether or not anyone looked."""
    return cloudwatch.LogQueryWidget(
        title="Attempts in flight in the fullest executor, and its room",
        log_group_names=[signals.functions.executor.log_group.log_group_name],
        query_lines=['filter event = "executor"', "stats max(in_flight), max(room) by bin(1m)"],
        view=cloudwatch.LogQueryVisualizationType.LINE,
        width=8,
    )


def _spread(signals: Signals, metric: Metric) -> list[cloudwatch.Metric]:
    return [signals.own(metric, statistic, statistic) for statistic in ("p50", "p99", "Maximum")]


def _graph(
    title: str,
    left: Sequence[cloudwatch.IMetric],
    right: Sequence[cloudwatch.IMetric] = (),
    line: tuple[str, float] | None = None,
) -> cloudwatch.GraphWidget:
    axis = cloudwatch.YAxisProps(min=0, show_units=False)
    return cloudwatch.GraphWidget(
        title=title,
        left=list(left),
        right=list(right),
        left_y_axis=axis,
        right_y_axis=axis,
        left_annotations=[cloudwatch.HorizontalAnnotation(label=line[0], value=line[1])] if line else None,
        width=8,
    )
