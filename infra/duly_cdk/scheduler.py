"""The `Scheduler` construct, which joins the units."""

import hashlib
import math
import re
from collections.abc import Collection
from typing import Final, Unpack

import jsii
from aws_cdk import CfnOutput, Duration, IStableStringProducer, Lazy, Stack
from aws_cdk import aws_iam as iam
from aws_cdk import aws_sns as sns
from constructs import Construct

from duly.api import grants
from duly.core.errors import Invalid
from duly.wire.doctor import DOCTOR_NAMESPACE
from duly_cdk import props as properties
from duly_cdk import quotas
from duly_cdk.functions import Functions
from duly_cdk.http_api.gateway import Gateway
from duly_cdk.http_api.key_gateway import KeyGateway
from duly_cdk.http_api.throttles import throttle
from duly_cdk.logs import Logs
from duly_cdk.messaging import Messaging
from duly_cdk.monitoring.alarms import Alarms, archive_watches, namespace_watches, watches
from duly_cdk.monitoring.archive import Archive
from duly_cdk.monitoring.dashboard import Dashboard
from duly_cdk.monitoring.signals import Signals
from duly_cdk.namespaces.namespace import Namespace
from duly_cdk.own_resources import OwnResources
from duly_cdk.probe import Probe
from duly_cdk.props import SchedulerProps
from duly_cdk.provisioned import Provisioned
from duly_cdk.sizing import size_for
from duly_cdk.table import Store

_NAMES_LIMIT: Final = 1_800
"""What is left for the namespaces' names of the 4 KB that Lambda allows an environment."""


class Scheduler(Construct):
    """A whole Duly deployment. Its id and place in the stack name its table, so never change either."""

    def __init__(self, scope: Construct, id: str, **props: Unpack[SchedulerProps]) -> None:
        properties.check(props)
        super().__init__(scope, id)
        stack = Stack.of(self)
        key, bucket = props.get("encryption_key"), props.get("archive_bucket")
        self.name = _name_of(self)
        """The value of the metrics' `Scheduler` dimension, and the start of each alarm's name."""
        self.sizing = size_for(
            props.get("peak_runs_per_second", properties.DEFAULT_PEAK),
            shards=props.get("shards"),
            executor_concurrency=props.get("executor_concurrency"),
            long_executor_concurrency=props.get("long_executor_concurrency"),
            api_requests_per_second=props.get("api_requests_per_second"),
        )
        self._props = props
        self._namespaces: dict[str, Namespace] = {}
        self._watched: list[str] = []
        # Role names are global, so the Region is part of them. With a namespace's name this fits IAM's 64.
        short_name = f"duly-{hashlib.sha256(self.name.encode()).hexdigest()[:8]}"
        self._role_prefix = f"{short_name}-{stack.region}-"

        store = Store(self, "Store", key, props.get("restored_table"), stream=bucket is not None)
        messaging = Messaging(self, "Messaging", key)
        logs = Logs(self, "Logs", props.get("log_retention", properties.DEFAULT_LOG_RETENTION), key)
        own = OwnResources(self, "OwnResources", self._role_arn("*"))
        self._functions = Functions(
            self,
            "Functions",
            props=props,
            sizing=self.sizing,
            store=store,
            messaging=messaging,
            logs=logs,
            own_resources=own,
            environment=self._environment(store),
            target_environment=self._target_environment(messaging),
        )
        access_log, rate = logs.access_group(short_name), self.sizing.api_requests_per_second
        self._gateway = Gateway(
            self,
            "Gateway",
            name=self.name,
            function=self._functions.api.function,
            authorizer=props.get("authorizer"),
            limits=throttle(self, rate, 2 * rate, chosen=bool(props.get("api_requests_per_second"))),
            callback_limits=self._callback_limits(),
            access_log=access_log,
        )
        self._apply_jwt_claim()
        apis = [self._gateway.api]
        self.api_keys_url: str | None = None
        if key_api := self._functions.key_api:
            keyed = KeyGateway(
                self,
                "KeyGateway",
                name=self.name,
                function=key_api.function,
                requests_per_second=properties.key_rate(props),
                access_log=access_log,
            )
            apis.append(keyed.api)
            self.api_keys_url = keyed.api.api_endpoint
        self._functions.executor.function.add_environment("DULY_API_URL", self._gateway.api.api_endpoint)
        self.provisioned = Provisioned(self, "Provisioned", self.sizing, store, messaging, self._functions)
        probe = Probe(self, "Doctor", self.namespace(DOCTOR_NAMESPACE), self._gateway)

        logs.save_queries(self.name, [each.log_group for each in self._functions.standing])
        archive = None
        if bucket and (archiver := self._functions.archiver):
            archive = Archive(
                self, "Archive", folder=self.name, bucket=bucket, store=store, logs=logs, archiver=archiver
            )
            own.cover(archive)
        self._signals = signals = Signals(self.name, store, messaging, self._functions, apis, archive)
        minimal = props.get("monitoring") == "minimal"
        wanted = [each for each in watches(signals) if each.above is None or not minimal]
        wanted += archive_watches(signals)
        alarms = Alarms(
            self, "Alarms", self.name, wanted, props.get("alarm_topic"), props.get("alarm_email"), minimal
        )

        # Not the probe's queue, which is a target.
        own.cover(store, messaging, logs, self._functions, *apis, *probe.roles)
        if not props.get("alarm_topic"):
            own.cover_alarm_topic(alarms.topic)
        if store.table is not store.own:
            own.cover_table(store.table)

        self.api = self._gateway.api
        self.api_url = self.api.api_endpoint
        self.table = store.table
        self.executor = self._functions.executor.function
        self.notice_topic = messaging.notices
        self.alarm_topic = alarms.topic
        self.alarms = alarms.all
        values = {
            "ApiUrl": self.api_url,
            "NoticeTopicArn": self.notice_topic.topic_arn,
            "AlarmTopicArn": self.alarm_topic.topic_arn,
            "TableName": self.table.table_name,
            "ExecutorConcurrency": str(self.sizing.executors),
            "DeadLetterQueues": ",".join(queue.queue_url for queue in messaging.dead_letters.values()),
            "AlarmPrefix": f"{self.name}/",
            **probe.outputs,
            **quotas.announce(self, self.sizing),
        }
        if self.api_keys_url:
            # Clients find the main API by the one output whose name contains ApiUrl.
            values["ApiKeysUrl"] = self.api_keys_url
        if archive:
            values["ArchiveRoleArn"] = archive.role.role_arn
        if not minimal:
            values["DashboardUrl"] = Dashboard(self, "Dashboard", signals, self.sizing, alarms.all).url
        self.outputs = [CfnOutput(self, name, value=value) for name, value in values.items()]

    def namespace(self, name: str, *, scope: Construct | None = None) -> Namespace:
        """Declares a namespace, or returns the one already declared.

        Its role and jobs go in `scope`, by default here. Give a team's own stack, so that the scheduler's
        stack never refers to that team's resources.
        """
        if not isinstance(name, str) or not re.fullmatch(r"[a-z0-9-]{1,32}", name):
            raise Invalid(f"{name!r} is not a name. Use 1 to 32 of a-z, 0-9 and -.", "namespace")
        if declared := self._namespaces.get(name):
            if scope is not None and scope is not declared.node.scope:
                raise Invalid(
                    f"{name} is already declared at {declared.node.path}. Give scope in the first call.",
                    "namespace",
                )
            return declared
        self._check_room_for(name)
        restored = self._props.get("restored_table")
        self._namespaces[name] = Namespace(
            scope or self,
            f"Namespace-{name}" if scope in (None, self) else f"{self.node.id}-{name}",
            name=name,
            role_name=self._role_prefix + name,
            functions=self._functions,
            gateway=self._gateway,
            restored_table=restored.name if restored else None,
            allowed_ranges=self._props.get("allowed_ranges", ()),
            watch=self._watch,
        )
        # By name, because a reference to the role could tie this stack to the one that holds it.
        self._functions.executor.role.add_to_policy(
            iam.PolicyStatement(actions=["sts:AssumeRole"], resources=[self._role_arn(name)])
        )
        return self._namespaces[name]

    def grant_admin(self, grantee: iam.IGrantable) -> iam.Grant:
        """Every route: all namespaces, with their quotas and API keys."""
        return self._gateway.grant(grantee, grants.to_administer())

    def _watch(self, namespace: Namespace, topic: sns.ITopic | None, email: str | None) -> Alarms:
        name, minimal = namespace.name, self._props.get("monitoring") == "minimal"
        if name in self._watched:
            raise Invalid(f"{name} has its alarms already. Call add_alarms once.", "namespace")
        properties.check_email(email)
        self._check_room_for(name)
        self._watched.append(name)
        wanted = namespace_watches(self._signals, name)
        return Alarms(namespace, "Alarms", f"{self.name}/{name}", wanted, topic, email, minimal)

    def _check_room_for(self, name: str) -> None:
        names = [each for each in (*self._namespaces, *self._watched, name) if each != DOCTOR_NAMESPACE]
        if len(",".join(names)) > _NAMES_LIMIT:
            raise Invalid(
                f"the declared names pass {_NAMES_LIMIT} characters in all, which is more than a function's "
                "environment holds, and one with alarms counts twice. Declare only those that need AWS "
                "targets, or add a second Scheduler.",
                "namespace",
            )

    def _apply_jwt_claim(self) -> None:
        claim = self._props.get("jwt_claim")
        if claim and not self._gateway.uses_jwt:
            raise Invalid("applies only with a JWT authorizer. Set authorizer too.", "jwt_claim")
        if self._gateway.uses_jwt and not claim:
            raise Invalid(
                "is required with a JWT authorizer, or every valid token would be an administrator. Name "
                "the claim that lists a caller's access, here or as claim in duly:jwt_authorizer. "
                "See docs/callers.md#jwts.",
                "jwt_claim",
            )
        for name in ("jwt_claim", "jwt_resource_server"):
            if value := self._props.get(name):
                self._functions.api.function.add_environment(f"DULY_{name.upper()}", str(value))

    def _callback_limits(self) -> dict[str, float]:
        props = self._props
        peak = math.ceil(props.get("peak_runs_per_second", properties.DEFAULT_PEAK))
        chosen = props.get("callback_requests_per_second") or props.get("api_requests_per_second")
        rate = chosen or min(max(peak, properties.MIN_CALLBACK_RATE), self.sizing.api_requests_per_second)
        return throttle(self, rate, rate, chosen=bool(chosen))

    def _role_arn(self, name: str) -> str:
        return Stack.of(self).format_arn(
            service="iam", region="", resource="role", resource_name=self._role_prefix + name
        )

    def _environment(self, store: Store) -> dict[str, str]:
        history = self._props.get("history_retention", Duration.days(properties.DEFAULT_HISTORY_DAYS))
        restored = self._props.get("restored_table")
        return {
            "DULY_SCHEDULER": self.name,
            "DULY_TABLE": store.table.table_name,
            "DULY_SHARDS": str(self.sizing.shards),
            "DULY_RETENTION": str(round(history.to_seconds(integral=False))),
            "DULY_WATCHED": Lazy.string(_CommaList(self._watched)),
            **({"DULY_RESTORED_AT": restored.at} if restored else {}),
        }

    def _target_environment(self, messaging: Messaging) -> dict[str, str]:
        return {
            "DULY_ALLOWED_RANGES": ",".join(self._props.get("allowed_ranges", ())),
            "DULY_NAMESPACES": Lazy.string(_CommaList(self._namespaces)),
            "DULY_NAMESPACE_ROLE_PREFIX": self._role_arn(""),
            "DULY_OWN_ARNS": ",".join(messaging.arns),
        }


@jsii.implements(IStableStringProducer)
class _CommaList:
    def __init__(self, names: Collection[str]) -> None:
        self._names = names

    def produce(self) -> str | None:
        return ",".join(sorted(self._names)) or None


def _name_of(scheduler: Construct) -> str:
    """The stack's name and the path below it, which no other scheduler in the Region can share."""
    stack = Stack.of(scheduler)
    while stack.nested_stack_parent:
        stack = stack.nested_stack_parent
    return stack.stack_name + scheduler.node.path.removeprefix(stack.node.path)
