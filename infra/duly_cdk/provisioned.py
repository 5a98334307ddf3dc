"""Custom resources for the settings that a template cannot change safely."""

import json
from collections.abc import Mapping
from typing import Any, cast

from aws_cdk import ArnFormat, CfnResource, CustomResource, Duration, Stack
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
        self._table_settings = self._table(sizing, store)
        # First, so that a deploy which it refuses has not pointed any function at another table.
        for each in functions.standing:
            # Not the role itself, which the policy of the table's key may name.
            for part in (each.function.node.default_child, each.role.node.find_child("DefaultPolicy")):
                cast(Construct, part).node.add_dependency(self._table_settings)
        self._polling(sizing, messaging, functions)

    def remember(self, given: Mapping[str, object]) -> None:
        """Fails a later deploy that does not mention one of these settings, if only as None."""
        resource = cast(CfnResource, self._table_settings.node.default_child)
        names = {name: value is not None for name, value in sorted(given.items())}
        resource.add_property_override("Given", json.dumps(names))

    def _table(self, sizing: Sizing, store: Store) -> CustomResource:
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
            "Restored": store.table is not store.own,
            "WarmThroughput": {name: units for name, units in warm.items() if units},
            # So that protection is checked again after each update that adds one.
            "Indexes": store.indexes,
        }
        return self._resource("Table", settings)

    def _polling(self, sizing: Sizing, messaging: Messaging, functions: Functions) -> None:
        """Every stack has this, because a template cannot know whether the one before it had pollers."""
        executor = functions.executor.function
        # Apart from the role's other rights, which are needed before the executor may exist.
        policy = iam.Policy(self._provisioner, "Polling", roles=[self._provisioner.role])
        mappings = Stack.of(self).format_arn(
            service="lambda",
            resource="event-source-mapping",
            resource_name="*",
            arn_format=ArnFormat.COLON_RESOURCE_NAME,
        )
        policy.add_statements(
            iam.PolicyStatement(actions=["lambda:ListEventSourceMappings"], resources=["*"])
        )
        policy.add_statements(
            iam.PolicyStatement(
                actions=["lambda:UpdateEventSourceMapping"],
                resources=[mappings],
                conditions={"ArnEquals": {"lambda:FunctionArn": executor.function_arn}},
            )
        )
        acknowledge_wildcards(
            policy, ["*", mappings], "It runs before the executor's triggers exist, so it cannot name them."
        )
        lanes = [
            {"Queue": queue.queue_arn, "Mode": _mode(sizing.lanes[lane])}
            for lane, queue in messaging.dispatch.items()
        ]
        polling = self._resource("Polling", {"Function": executor.function_name, "Lanes": lanes})
        polling.node.add_dependency(policy)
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
        resource.node.add_dependency(self._provisioner.function, self._provisioner.role)
        return resource


def _mode(size: LaneSize) -> dict[str, dict[str, int]]:
    if size.pollers:
        return {"ProvisionedPollerConfig": {"MinimumPollers": size.pollers, "MaximumPollers": size.pollers}}
    return {"ScalingConfig": {"MaximumConcurrency": size.concurrency}}
