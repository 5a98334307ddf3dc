"""The one table, and each function's rights on it."""

from typing import Final

from aws_cdk import CfnResource, RemovalPolicy
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from constructs import Construct

from duly_cdk.nag_exceptions import acknowledge
from duly_cdk.props import RestoredTable

INDEX: Final = "lists"
READ: Final = ("GetItem", "Query")
BATCHED: Final = ("BatchGetItem", "PartiQLInsert", "PartiQLUpdate", "PartiQLDelete")
COMMIT: Final = ("PutItem", "DeleteItem", "ConditionCheckItem", *BATCHED)


class Store(Construct):
    def __init__(
        self, scope: Construct, id: str, key: kms.IKey | None, restored: RestoredTable | None, *, stream: bool
    ) -> None:
        super().__init__(scope, id)
        self._key = key
        # Warm throughput and deletion protection are set in `Provisioned`. Here the first could ask for less
        # than the table has, and the second would stop a failed first deploy from cleaning up.
        self.own = own = dynamodb.Table(
            self,
            "Table",
            partition_key=_text("pk"),
            sort_key=_text("sk"),
            billing_mode=dynamodb.BillingMode.PAY_PER_REQUEST,
            time_to_live_attribute="ttl",
            encryption_key=key,
            stream=dynamodb.StreamViewType.NEW_AND_OLD_IMAGES if stream else None,
            point_in_time_recovery_specification=dynamodb.PointInTimeRecoverySpecification(
                point_in_time_recovery_enabled=True
            ),
            removal_policy=RemovalPolicy.RETAIN_ON_UPDATE_OR_DELETE,
        )
        own.add_global_secondary_index(
            index_name=INDEX,
            partition_key=_text("ipk"),
            sort_key=_text("isk"),
            projection_type=dynamodb.ProjectionType.KEYS_ONLY,
        )
        self.indexes = [INDEX]
        self._stream_arn = restored.stream_arn if restored else own.table_stream_arn
        resource = own.node.default_child
        assert isinstance(resource, CfnResource)
        self.logical_id = resource.logical_id
        # The stack keeps its own table beside a restored one, so that the switch can be undone.
        self.table: dynamodb.ITable = (
            dynamodb.Table.from_table_name(self, "Restored", restored.name) if restored else own
        )

    def grant(self, role: iam.Role, *actions: str, signing_keys: bool = False, index: bool = False) -> None:
        arn = self.table.table_arn
        role.add_to_policy(
            iam.PolicyStatement(actions=[f"dynamodb:{action}" for action in actions], resources=[arn])
        )
        if index:
            role.add_to_policy(
                iam.PolicyStatement(actions=["dynamodb:Query"], resources=[f"{arn}/index/{INDEX}"])
            )
        if not signing_keys:
            role.add_to_policy(
                iam.PolicyStatement(
                    effect=iam.Effect.DENY,
                    actions=[f"dynamodb:{action}" for action in (*READ, *COMMIT)],
                    resources=[arn],
                    conditions={"ForAnyValue:StringLike": {"dynamodb:LeadingKeys": ["keys#*"]}},
                )
            )
        if self._key:
            self._key.grant(role, "kms:Decrypt")

    def grant_stream(self, role: iam.Role) -> str:
        """Returns the stream's ARN."""
        assert self._stream_arn is not None
        actions = [f"dynamodb:{action}" for action in ("DescribeStream", "GetRecords", "GetShardIterator")]
        role.add_to_policy(iam.PolicyStatement(actions=actions, resources=[self._stream_arn]))
        role.add_to_policy(iam.PolicyStatement(actions=["dynamodb:ListStreams"], resources=["*"]))
        acknowledge(role, "IAM5[Resource::*]", "Lambda asks for ListStreams, which takes no resource.")
        if self._key:
            self._key.grant(role, "kms:Decrypt")
        return self._stream_arn

    def grant_settings(self, role: iam.Role) -> None:
        arns = [self.own.table_arn] + ([] if self.table is self.own else [self.table.table_arn])
        role.add_to_policy(
            iam.PolicyStatement(actions=["dynamodb:DescribeTable", "dynamodb:UpdateTable"], resources=arns)
        )
        if self._key:
            self._key.grant(role, "kms:Decrypt")


def _text(name: str) -> dynamodb.Attribute:
    return dynamodb.Attribute(name=name, type=dynamodb.AttributeType.STRING)
