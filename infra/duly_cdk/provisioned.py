"""Custom resources for the settings that a template cannot change safely."""

import json
from collections.abc import Mapping
from typing import Any

from aws_cdk import ArnFormat, CustomResource, Duration, Stack
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from constructs import Construct

from duly_cdk.functions import Functions
from duly_cdk.messaging import Messaging
from duly_cdk.nag_exceptions import acknowledge_wildcards
from duly_cdk.sizing import LaneSize, Sizing
from duly_cdk.table import Store


class Provisioned(Construct):
    def __init__(
        self,
        scope: Construct,
        id: str,
        sizing: Sizing,
        store: Store,
        messaging: Messaging,
        functions: Functions,
    ) -> None:
        super().__init__(scope, id)
        self._provisioner = functions.provisioner
        self._table(sizing, store)
        self._polling(sizing, messaging, functions)

    def _table(self, sizing: Sizing, store: Store) -> None:
        stack, role = Stack.of(self), self._provisioner.role
        store.grant_settings(role)
        role.add_to_policy(
            iam.PolicyStatement(
                actions=["cloudformation:DescribeStacks", "cloudformation:DescribeStackResource"],
                resources=[stack.stack_id],
            )
        )
        warm = {"ReadUnitsPerSecond": sizing.warm_read_units, "WriteUnitsPerSecond": sizing.warm_write_units}
        settings = {
            "Own": store.own.table_name,
            "LogicalId": store.logical_id,
            "InUse": store.table.table_name,
            "WarmThroughput": {name: units for name, units in warm.items() if units},
            # So that protection is checked again after each update that adds one.
            "Indexes": store.indexes,
        }
        self._resource("Table", settings)

    def _polling(self, sizing: Sizing, messaging: Messaging, functions: Functions) -> None:
        """Every stack has this, because a template cannot know whether the one before it had pollers."""
        executor, role = functions.executor.function, self._provisioner.role
        mappings = Stack.of(self).format_arn(
            service="lambda",
            resource="event-source-mapping",
            resource_name="*",
            arn_format=ArnFormat.COLON_RESOURCE_NAME,
        )
        role.add_to_policy(iam.PolicyStatement(actions=["lambda:ListEventSourceMappings"], resources=["*"]))
        role.add_to_policy(
            iam.PolicyStatement(
                actions=["lambda:UpdateEventSourceMapping"],
                resources=[mappings],
                conditions={"ArnEquals": {"lambda:FunctionArn": executor.function_arn}},
            )
        )
        acknowledge_wildcards(
            role, ["*", mappings], "It runs before the executor's triggers exist, so it cannot name them."
        )
        lanes = [
            {"Queue": queue.queue_arn, "Mode": _mode(sizing.lanes[lane])}
            for lane, queue in messaging.dispatch.items()
        ]
        polling = self._resource("Polling", {"Function": executor.function_name, "Lanes": lanes})
        # First, so that CloudFormation finds each trigger already in the mode that the template gives it.
        for child in executor.node.children:
            if isinstance(child, lambda_.EventSourceMapping):
                child.node.add_dependency(polling)

    def _resource(self, id: str, settings: Mapping[str, Any]) -> CustomResource:
        resource = CustomResource(
            self,
            id,
            resource_type=f"Custom::Duly{id}",
            service_token=self._provisioner.function.function_arn,
            service_timeout=Duration.minutes(20),
            properties={"Settings": json.dumps(settings)},
        )
        resource.node.add_dependency(self._provisioner)
        return resource


def _mode(size: LaneSize) -> dict[str, dict[str, int]]:
    if size.pollers:
        return {"ProvisionedPollerConfig": {"MinimumPollers": size.pollers, "MaximumPollers": size.pollers}}
    return {"ScalingConfig": {"MaximumConcurrency": size.concurrency}}
