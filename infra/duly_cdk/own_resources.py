"""Denies Duly's own resources to every namespace's role, whatever else that role is granted."""

from aws_cdk import ArnFormat, Stack
from aws_cdk import aws_apigatewayv2 as apigateway
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_events as events
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kinesisfirehose as firehose
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_logs as logs
from aws_cdk import aws_sns as sns
from aws_cdk import aws_sqs as sqs
from constructs import Construct, IConstruct


class OwnResources(Construct):
    """Managed policies, which leave a role's inline 10 KB to its grants. Two, since each holds only 6 KB."""

    def __init__(self, scope: Construct, id: str, namespace_roles: str) -> None:
        super().__init__(scope, id)
        self._format_arn = Stack.of(self).format_arn
        self._data, self._control = (iam.PolicyStatement(effect=iam.Effect.DENY, actions=["*"]) for _ in "12")
        self._control.add_resources(namespace_roles)
        self.policies = [
            iam.ManagedPolicy(self, name, description=f"Duly: keeps jobs from its {what}", statements=[each])
            for name, what, each in (
                ("Data", "table, queues, topics and logs", self._data),
                ("Control", "functions, API and roles", self._control),
            )
        ]

    def deny_to(self, role: iam.Role) -> None:
        for policy in self.policies:
            if Stack.of(role) is Stack.of(self):
                # The policy names the role. The other way, a key whose own policy names the role would
                # depend on the table that it encrypts.
                policy.attach_to_role(role)
            else:
                role.add_managed_policy(policy)

    def cover(self, *units: IConstruct) -> None:
        """Adds every resource that is in them."""
        for unit in units:
            for each in unit.node.find_all():
                self._cover(each)

    def cover_table(self, table: dynamodb.ITable) -> None:
        """With its indexes, streams, backups and exports."""
        self._data.add_resources(table.table_arn, f"{table.table_arn}/*")

    def cover_alarm_topic(self, topic: sns.ITopic) -> None:
        """It leads to people and not back into Duly, so a job that is granted it may still publish there."""
        data, _ = self.policies
        data.add_statements(
            iam.PolicyStatement(
                effect=iam.Effect.DENY, not_actions=["sns:Publish"], resources=[topic.topic_arn]
            )
        )

    def _cover(self, resource: IConstruct) -> None:
        arn = self._format_arn
        match resource:
            case dynamodb.Table():
                self.cover_table(resource)
            case sqs.Queue():
                self._data.add_resources(resource.queue_arn)
            case sns.Topic():
                self._data.add_resources(resource.topic_arn)
            case firehose.DeliveryStream():
                self._data.add_resources(resource.delivery_stream_arn)
            case logs.LogGroup():
                # Each name ends in random text, so the * adds only its streams, or a function's versions.
                name, form = f"{resource.log_group_name}*", ArnFormat.COLON_RESOURCE_NAME
                self._data.add_resources(
                    arn(service="logs", resource="log-group", resource_name=name, arn_format=form)
                )
            case lambda_.Function():
                self._control.add_resources(f"{resource.function_arn}*")
            case lambda_.EventSourceMapping():
                self._control.add_resources(resource.event_source_mapping_arn)
            case events.Rule():
                self._control.add_resources(resource.rule_arn)
            case iam.Role():
                self._control.add_resources(resource.role_arn)
            case apigateway.HttpApi():
                self._control.add_resources(
                    arn(service="execute-api", resource=resource.api_id, resource_name="*"),
                    arn(
                        service="apigateway",
                        account="",
                        resource="/apis",
                        resource_name=f"{resource.api_id}*",
                    ),
                )
