"""The stand-alone stack: one `Scheduler`, configured from settings."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, Final, cast

from aws_cdk import Annotations, CfnOutput, Duration, Fn, Stack
from aws_cdk import aws_apigatewayv2 as apigateway
from aws_cdk import aws_apigatewayv2_authorizers as authorizers
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_sns as sns
from aws_cdk.aws_logs import RetentionDays
from constructs import Construct

from duly.api import grants
from duly.core.errors import Invalid
from duly.core.schedule.times import parse_duration
from duly_cdk.nag_exceptions import acknowledge_wildcards
from duly_cdk.namespaces import access
from duly_cdk.props import RestoredTable, SchedulerProps
from duly_cdk.scheduler import Scheduler
from duly_cdk.standalone.caller_policies import CallerPolicies
from duly_cdk.standalone.settings import NamespaceSettings, Settings, Vpc

_PLAIN: Final = {
    "peak_runs_per_second",
    "shards",
    "executor_concurrency",
    "long_executor_concurrency",
    "api_requests_per_second",
    "callback_requests_per_second",
    "api_concurrency",
    "api_keys",
    "api_key_requests_per_second",
    "api_key_concurrency",
    "allowed_ranges",
    "monitoring",
    "alarm_email",
}
GRANTS_PER_ROLE = 12
"""They take at most six of the ten managed policies that IAM allows a role by default."""
_LOG_DAYS: Final = {
    1: RetentionDays.ONE_DAY,
    3: RetentionDays.THREE_DAYS,
    7: RetentionDays.ONE_WEEK,
    14: RetentionDays.TWO_WEEKS,
    30: RetentionDays.ONE_MONTH,
    60: RetentionDays.TWO_MONTHS,
    90: RetentionDays.THREE_MONTHS,
    180: RetentionDays.SIX_MONTHS,
    365: RetentionDays.ONE_YEAR,
    731: RetentionDays.TWO_YEARS,
    1827: RetentionDays.FIVE_YEARS,
    3653: RetentionDays.TEN_YEARS,
}


class DulyStack(Stack):
    def __init__(self, scope: Construct, settings: Settings) -> None:
        super().__init__(scope, settings.stack_name, description="Duly, a job scheduler")
        self.scheduler = Scheduler(self, "Scheduler", **self._props(settings))
        self.scheduler.provisioned.remember(settings.given)
        for output in self.scheduler.outputs:
            output.override_logical_id(output.node.id)
        if not (settings.alarm_email or settings.alarm_topic):
            Annotations.of(self).add_info(
                "Alarms reach nobody until you set duly:alarm_email or duly:alarm_topic, or subscribe to "
                "the AlarmTopicArn output."
            )
        self._caller: Callable[[str], CallerPolicies] = cache(partial(CallerPolicies, self))
        self._grants = Counter[str]()
        if not (settings.jwt_authorizer or settings.lambda_authorizer):
            self._managed_policy("AdminPolicy", "admin", self.scheduler.grant_admin)
        with _within("admins"):
            for role in settings.admins:
                self.scheduler.grant_admin(self._caller(role).with_room_for(len(grants.to_administer())))
        for name, namespace in settings.namespaces.items():
            with _within(f"namespaces.{name}"):
                self._declare(name, namespace)

    def _props(self, settings: Settings) -> SchedulerProps:
        props = cast(SchedulerProps, settings.model_dump(include=_PLAIN, exclude_none=True))
        if settings.history_retention is not None:
            with _within("history_retention"):
                props["history_retention"] = Duration.seconds(parse_duration(settings.history_retention))
        if settings.log_retention is not None:
            with _within("log_retention"):
                props["log_retention"] = _log_retention(settings.log_retention)
        if settings.vpc:
            props.update(self._network(settings.vpc))
        if settings.encryption_key:
            props["encryption_key"] = kms.Key.from_key_arn(self, "Key", settings.encryption_key)
        if settings.archive_bucket:
            props["archive_bucket"] = s3.Bucket.from_bucket_arn(
                self, "ArchiveBucket", settings.archive_bucket
            )
        if settings.alarm_topic:
            props["alarm_topic"] = sns.Topic.from_topic_arn(self, "AlarmTopic", settings.alarm_topic)
        if settings.restored_table:
            props["restored_table"] = RestoredTable(**settings.restored_table.model_dump())
        props["authorizer"] = self._authorizer(settings)
        if jwt := settings.jwt_authorizer:
            props["jwt_claim"], props["jwt_resource_server"] = jwt.claim, jwt.resource_server
        return props

    def _network(self, vpc: Vpc) -> SchedulerProps:
        subnets = [ec2.Subnet.from_subnet_id(self, id, id) for id in dict.fromkeys(vpc.subnet_ids)]
        for subnet in subnets:
            Annotations.of(subnet).acknowledge_warning("@aws-cdk/aws-ec2:noSubnetRouteTableId")
        groups = [
            ec2.SecurityGroup.from_security_group_id(self, id, id, mutable=False)
            for id in dict.fromkeys(vpc.security_group_ids)
        ]
        return {
            "vpc": ec2.Vpc.from_vpc_attributes(self, "Vpc", vpc_id=vpc.id, availability_zones=Fn.get_azs()),
            "vpc_subnets": ec2.SubnetSelection(subnets=subnets),
            "security_groups": groups or None,
        }

    def _authorizer(self, settings: Settings) -> apigateway.IHttpRouteAuthorizer | None:
        jwt, arn = settings.jwt_authorizer, settings.lambda_authorizer
        if jwt and arn:
            raise Invalid("cannot be set together with lambda_authorizer. Keep one.", "jwt_authorizer")
        if jwt:
            return authorizers.HttpJwtAuthorizer("Jwt", jwt.issuer, jwt_audience=jwt.audience)
        if arn:
            function = lambda_.Function.from_function_attributes(
                self, "Authorizer", function_arn=arn, same_environment=True
            )
            # Not cached: a verdict is cached by token alone, so one namespace's would open every other.
            return authorizers.HttpLambdaAuthorizer(
                "Lambda",
                function,
                response_types=[authorizers.HttpLambdaResponseType.SIMPLE],
                results_cache_ttl=Duration.seconds(0),
            )
        return None

    def _declare(self, name: str, settings: NamespaceSettings) -> None:
        namespace = self.scheduler.namespace(name)
        with _within("grants"):
            for arn in settings.grants:
                access.grant_arn(namespace.role, arn)
        for role in settings.managers:
            namespace.grant_manage(self._caller(role).with_room_for(len(grants.to_manage(name))))
        for role in settings.readers:
            namespace.grant_read(self._caller(role).with_room_for(len(grants.to_read(name))))
        # An output's name takes no hyphen, and a namespace's has no capital.
        id = name.replace("-", "X")
        topic_arn, email = settings.alarm_topic, settings.alarm_email
        if settings.alarms or (settings.alarms is None and (topic_arn or email)):
            topic = sns.Topic.from_topic_arn(namespace, "AlarmTopic", topic_arn) if topic_arn else None
            alarms = namespace.add_alarms(alarm_topic=topic, alarm_email=email)
            CfnOutput(self, f"TopicOf{id}", value=alarms.topic.topic_arn)
        if settings.managed_policies:
            self._managed_policy(f"ManagePolicy{id}", f"manage-{name}", namespace.grant_manage)
            self._managed_policy(f"ReadPolicy{id}", f"read-{name}", namespace.grant_read)
        self._grants.update([*settings.managers, *settings.readers])
        for role, count in self._grants.most_common(1):
            if count > GRANTS_PER_ROLE:
                raise Invalid(
                    f"the role {role} is named more than {GRANTS_PER_ROLE} times, and IAM limits a "
                    "role's policies. Name it under duly:admins, or give it a policy of your own."
                )
        for id, job in settings.jobs.items():
            with _within(f"jobs.{id}"):
                for field in {"schedule", "target"} - job.keys():
                    raise Invalid("is required.", field)
                if "id" in job:
                    raise Invalid("is the job's key in `jobs`. Remove it here.", "id")
                namespace.add_job(id, **job)

    def _managed_policy(self, output: str, suffix: str, grant: Callable[[iam.IGrantable], iam.Grant]) -> None:
        """A permission set refers to a policy by name, so the name is the same in every account."""
        name = f"duly-{self.stack_name[:64]}-{self.region}-{suffix}"
        policy = iam.ManagedPolicy(self, f"Managed{output}", managed_policy_name=name)
        arns = [arn for statement in grant(policy).principal_statements for arn in statement.resources]
        acknowledge_wildcards(
            policy, [arn for arn in arns if "*" in arn], "Paths hold ids that callers choose."
        )
        CfnOutput(self, output, value=name)


def _log_retention(value: Any) -> RetentionDays:
    days, rest = divmod(parse_duration(value), 86400)
    if rest or days not in _LOG_DAYS:
        raise Invalid(f"must be one of {', '.join(f'{each}d' for each in _LOG_DAYS)}, not {value!r}.")
    return _LOG_DAYS[int(days)]


@contextmanager
def _within(setting: str) -> Iterator[None]:
    try:
        yield
    except Invalid as error:
        raise Invalid(error.cause, f"{setting}.{error.field}".rstrip(".")) from None
