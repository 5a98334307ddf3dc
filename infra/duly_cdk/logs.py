"""Log groups that expire, and the saved queries over them."""

from collections.abc import Sequence
from typing import Final

from aws_cdk import ArnFormat, RemovalPolicy, Stack
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_logs as logs
from constructs import Construct

QUERIES: Final = {
    "Failures by job": (
        'filter message = "run" and state = "failed"',
        "stats count(*) as failures, latest(reason) as last_reason, latest(status) as last_status,"
        " latest(run_id) as last_run by namespace, job_id",
        "sort failures desc",
    ),
    "Durations by job": (
        'filter message = "run" and ispresent(duration)',
        "stats count(*) as attempts, pct(duration, 50) as p50, pct(duration, 99) as p99,"
        " max(duration) as longest, sum(duration) as total by namespace, job_id",
        "sort total desc",
    ),
    "Lag by job": (
        'filter message = "run" and ispresent(lag)',
        "stats pct(lag, 99) as p99, max(lag) as worst by namespace, job_id",
        "sort worst desc",
    ),
    "Warnings and errors": (
        'filter level in ["WARNING", "ERROR"] or @message like /\\[ERROR\\]|Status: (timeout|error)/',
        "fields @timestamp, @log, @message",
        "sort @timestamp desc",
    ),
}


class Logs(Construct):
    def __init__(
        self, scope: Construct, id: str, retention: logs.RetentionDays, key: kms.IKey | None
    ) -> None:
        super().__init__(scope, id)
        self._retention = retention
        self._key = key
        if key:
            _let_logs_use(key, Stack.of(self))

    def group(self, id: str) -> logs.LogGroup:
        """It outlives the stack, so that a deploy that fails and rolls back leaves the log that says why."""
        return self._group(id, None, RemovalPolicy.RETAIN)

    def access_group(self, name: str) -> logs.LogGroup:
        """Under any other prefix it would need a line in a small account-wide policy, which may be full."""
        # Nothing writes here, but a stack may have lines in it, which removing it would delete.
        self._group("Access", None, RemovalPolicy.DESTROY)
        # Not retained, because its name would then stop the next deploy.
        return self._group("Requests", f"/aws/vendedlogs/{name}", RemovalPolicy.DESTROY)

    def grant_write(self, group: logs.ILogGroup, role: iam.Role) -> None:
        group.grant_write(role)
        if self._key:
            # CloudWatch Logs uses the key with the writer's rights as well as its own.
            actions = ("Encrypt", "Decrypt", "ReEncryptFrom", "ReEncryptTo", "GenerateDataKey", "DescribeKey")
            through_logs = {"kms:ViaService": f"logs.{Stack.of(self).region}.amazonaws.com"}
            role.add_to_policy(
                iam.PolicyStatement(
                    actions=[f"kms:{action}" for action in actions],
                    resources=[self._key.key_arn],
                    conditions={"StringEquals": through_logs},
                )
            )

    def save_queries(self, scheduler: str, groups: Sequence[logs.ILogGroup]) -> None:
        for title, lines in QUERIES.items():
            logs.CfnQueryDefinition(
                self,
                title,
                name=f"{scheduler}/{title}",
                query_string="\n| ".join(lines),
                log_group_names=[group.log_group_name for group in groups],
            )

    def _group(self, id: str, name: str | None, removal: RemovalPolicy) -> logs.LogGroup:
        return logs.LogGroup(
            self,
            id,
            log_group_name=name,
            retention=self._retention,
            encryption_key=self._key,
            removal_policy=removal,
        )


def _let_logs_use(key: kms.IKey, stack: Stack) -> None:
    # A pattern, because naming the groups would make them and the key depend on each other.
    groups = stack.format_arn(
        service="logs", resource="log-group", resource_name="*", arn_format=ArnFormat.COLON_RESOURCE_NAME
    )
    key.add_to_resource_policy(
        iam.PolicyStatement(
            principals=[iam.ServicePrincipal(f"logs.{stack.region}.amazonaws.com")],
            actions=["kms:Encrypt", "kms:Decrypt", "kms:ReEncrypt*", "kms:GenerateDataKey*", "kms:Describe*"],
            resources=["*"],
            conditions={"ArnLike": {"kms:EncryptionContext:aws:logs:arn": groups}},
        )
    )
