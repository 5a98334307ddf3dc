"""The metrics that the dashboard and the alarms share."""

from collections.abc import Sequence
from dataclasses import dataclass

from aws_cdk import Duration
from aws_cdk import aws_apigatewayv2 as apigateway
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_sqs as sqs

from duly.core.metrics import METRIC_DIMENSION, METRIC_NAMESPACE, NAMESPACE_DIMENSION, Metric
from duly_cdk.functions import Functions, LambdaFunction
from duly_cdk.messaging import Messaging
from duly_cdk.monitoring.archive import Archive
from duly_cdk.table import Store


@dataclass(frozen=True)
class Signals:
    scheduler: str
    store: Store
    messaging: Messaging
    functions: Functions
    apis: Sequence[apigateway.HttpApi]
    archive: Archive | None

    def own(self, metric: Metric, statistic: str = "Sum", label: str | None = None) -> cloudwatch.Metric:
        return _metric(
            METRIC_NAMESPACE, metric.metric_name, METRIC_DIMENSION, self.scheduler, statistic, label
        )

    def of_namespace(self, metric: cloudwatch.Metric, namespace: str) -> cloudwatch.Metric:
        return metric.with_(dimensions_map={METRIC_DIMENSION: self.scheduler, NAMESPACE_DIMENSION: namespace})

    def function(self, fn: LambdaFunction, name: str, statistic: str = "Sum") -> cloudwatch.Metric:
        return _metric("AWS/Lambda", name, "FunctionName", fn.function.function_name, statistic, fn.node.id)

    def each_function(self, name: str) -> list[cloudwatch.Metric]:
        return [self.function(each, name) for each in self.functions.standing]

    def each_dispatch_queue(self, name: str) -> list[cloudwatch.Metric]:
        return [_queue(queue, name) for queue in self.messaging.dispatch.values()]

    def dead_letters(self) -> list[cloudwatch.Metric]:
        queues = self.messaging.dead_letters.values()
        return [_queue(queue, "ApproximateNumberOfMessagesVisible") for queue in queues]

    def table(self, name: str) -> list[cloudwatch.Metric]:
        """The table's own leaves out its indexes, though a throttled index refuses writes to the table."""
        own = _metric("AWS/DynamoDB", name, "TableName", self.store.table.table_name, "Sum")
        return [own] + [
            own.with_(
                dimensions_map={"TableName": self.store.table.table_name, "GlobalSecondaryIndexName": index},
                label=f"{name} of {index}",
            )
            for index in self.store.indexes
        ]

    def api(self, name: str) -> cloudwatch.IMetric:
        metrics = [_metric("AWS/ApiGateway", name, "ApiId", each.api_id, "Sum") for each in self.apis]
        # The terms' ids must differ among the expressions of one graph.
        return total(metrics, name, f"api{name.lower()}") if len(metrics) > 1 else metrics[0]


def total(metrics: Sequence[cloudwatch.Metric], label: str, prefix: str = "m") -> cloudwatch.MathExpression:
    terms = {f"{prefix}{number}": metric for number, metric in enumerate(metrics)}
    return cloudwatch.MathExpression(
        expression=f"SUM([{','.join(terms)}])", using_metrics=terms, label=label, period=Duration.minutes(1)
    )


def _queue(queue: sqs.Queue, name: str) -> cloudwatch.Metric:
    return _metric("AWS/SQS", name, "QueueName", queue.queue_name, "Maximum", queue.node.id)


def _metric(
    namespace: str, name: str, dimension: str, value: str, statistic: str, label: str | None = None
) -> cloudwatch.Metric:
    return cloudwatch.Metric(
        namespace=namespace,
        metric_name=name,
        dimensions_map={dimension: value},
        statistic=statistic,
        period=Duration.minutes(1),
        label=label,
    )
