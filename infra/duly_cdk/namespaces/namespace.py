"""A declared namespace: its role, its callers' grants and what is declared in it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date
from functools import partial
from typing import Any, Final

import jsii
from aws_cdk import CfnResource, CustomResource, Duration, Stack
from aws_cdk import aws_iam as iam
from aws_cdk import aws_sns as sns
from constructs import Construct, IValidation

from duly.api import grants
from duly.core.errors import Invalid
from duly.core.model.spec import Target
from duly.wire.fields import references
from duly.wire.jobs import JobSpec
from duly.wire.named import CALENDAR, FLOW, SUBSCRIPTION, TARGET, NamedKind
from duly_cdk.functions import Functions
from duly_cdk.http_api.gateway import Gateway
from duly_cdk.monitoring.alarms import Alarms
from duly_cdk.nag_exceptions import acknowledge
from duly_cdk.namespaces import access, declaration

_MOST_RESOURCES: Final = 500


@jsii.implements(iam.IGrantable)
class Namespace(Construct):
    """Get one from `Scheduler.namespace`. What is granted to it, its jobs and no others may reach."""

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        name: str,
        role_name: str,
        functions: Functions,
        gateway: Gateway,
        restored_table: str | None,
        allowed_ranges: Sequence[str],
        watch: Callable[["Namespace", sns.ITopic | None, str | None], Alarms],
    ) -> None:
        super().__init__(scope, id)
        self.name = name
        self._functions, self._gateway, self._restored_table = functions, gateway, restored_table
        self._allowed_ranges, self._watch = allowed_ranges, watch
        self._declared: dict[str, dict[str, CustomResource]] = defaultdict(dict)
        self._targets: dict[str, Target] = {}
        self._named_by: dict[tuple[str, str], list[tuple[str, str, Callable[[], None]]]] = defaultdict(list)
        """For each kind and name, the kind, name and check of each thing that names it."""
        self.role = iam.Role(
            self,
            "Role",
            role_name=role_name,
            description=f"Duly: what the jobs of the namespace {name} may reach",
            assumed_by=iam.ArnPrincipal(functions.executor.role.role_arn),
        )
        functions.own_resources.deny_to(self.role)
        self.role.add_to_policy(iam.PolicyStatement(actions=["events:DescribeEventBus"], resources=["*"]))
        acknowledge(
            self.role,
            "IAM5[Resource::*]",
            "PutEvents reports success for a missing bus, so Duly first looks for whichever is named.",
        )

    @property
    def grant_principal(self) -> iam.IPrincipal:
        return self.role

    def grant_manage(self, grantee: iam.IGrantable) -> iam.Grant:
        """Every route of this namespace, the signing key included."""
        return self._gateway.grant(grantee, grants.to_manage(self.name))

    def grant_read(self, grantee: iam.IGrantable) -> iam.Grant:
        """Jobs, runs, flows, calendars and targets, but not the signing key or subscriptions."""
        return self._gateway.grant(grantee, grants.to_read(self.name))

    def add_alarms(self, *, alarm_topic: sns.ITopic | None = None, alarm_email: str | None = None) -> Alarms:
        """Gives it metrics and alarms of its own, for failed, missed, overdue and late runs.

        They notify `alarm_topic`, or else a new topic. The result has that `topic`, and `all` the alarms.
        """
        return self._watch(self, alarm_topic, alarm_email)

    def add_job(
        self,
        id: str,
        *,
        schedule: Mapping[str, Any],
        target: access.Resource | str | Mapping[str, Any],
        target_options: Mapping[str, Any] | None = None,
        **fields: Any,
    ) -> CustomResource:
        """Declares a job, and grants this namespace its target and secrets. `fields` are the API's own."""
        with self._declaring("job", id):
            reached = access.read_target(target, target_options or {})
            job = {**fields, "schedule": schedule, "target": reached.document}
            check = partial(
                declaration.validate,
                self.name,
                id,
                job,
                reached.stand_in,
                self._allowed_ranges,
                self._targets,
            )
            check()
            reached.grant(self.role)
        resource = self._declare("job", id, declaration.properties_of(job, "Job"))
        self._follow_references("job", id, references(JobSpec, job), check)
        return resource

    def add_target(
        self,
        name: str,
        target: access.Resource | str | Mapping[str, Any],
        *,
        target_options: Mapping[str, Any] | None = None,
    ) -> CustomResource:
        """Declares a target that jobs can name, and grants this namespace the target and its secrets."""
        with self._declaring("target", name):
            reached = access.read_target(target, target_options or {})
            self._targets[name] = declaration.validate_target(
                self.name, name, reached.document, reached.stand_in, self._allowed_ranges
            )
            reached.grant(self.role)
        return self._declare_named(TARGET, name, reached.document)

    def add_subscription(
        self,
        name: str,
        target: access.Resource | str | Mapping[str, Any],
        *,
        target_options: Mapping[str, Any] | None = None,
        **fields: Any,
    ) -> CustomResource:
        """Declares who hears of failures, and grants its target and secrets. `fields` are the API's."""
        with self._declaring("subscription", name):
            # Read along with the target, which grants it like its other secrets.
            key = {"secret_routing_key": fields.get("secret_routing_key")}
            reached = access.read_target(target, {**(target_options or {}), **key})
            document = {**fields, "target": reached.document}
            if secret := reached.document.pop("secret_routing_key"):
                document["secret_routing_key"] = secret
            check = partial(
                declaration.validate_subscription,
                self.name,
                name,
                document,
                reached.stand_in,
                self._allowed_ranges,
            )
            check()
            reached.grant(self.role)
        resource = self._declare_named(SUBSCRIPTION, name, document)
        self._follow_references("subscription", name, references(SUBSCRIPTION.spec, document), check)
        return resource

    def add_flow(
        self,
        name: str,
        *,
        rate: float | None = None,
        concurrency: int | None = None,
        paused: bool | None = None,
    ) -> CustomResource:
        """Declares a flow. If `paused` is left out, a deploy keeps an operator's pause."""
        return self._add_named(FLOW, name, rate=rate, concurrency=concurrency, paused=paused)

    def add_calendar(
        self,
        name: str,
        dates: Sequence[str | date] | None = None,
        *,
        weekdays: Sequence[str] | None = None,
        holidays: str | Sequence[str] | None = None,
        open: Sequence[str | date] | None = None,
    ) -> CustomResource:
        """Declares a calendar. `holidays` has codes such as US, and the `open` dates override the rest."""
        dates, open = (
            [each.isoformat() if isinstance(each, date) else each for each in days]
            if isinstance(days, list | tuple)
            else days
            for days in (dates, open)
        )
        return self._add_named(CALENDAR, name, dates=dates, weekdays=weekdays, holidays=holidays, open=open)

    def _add_named(self, kind: NamedKind[Any], name: str, **fields: object) -> CustomResource:
        given = {field: value for field, value in fields.items() if value is not None}
        with self._declaring(kind.noun, name):
            declaration.validate_named(kind, name, given)
        return self._declare_named(kind, name, given)

    def _declare_named(self, kind: NamedKind[Any], name: str, document: Mapping[str, Any]) -> CustomResource:
        properties = {"Kind": kind.noun, **declaration.properties_of(document, "Document")}
        resource = self._declare(kind.noun, name, properties)
        # Those that were declared first. CloudFormation also deletes them before what they depend on.
        for user, id, check in self._named_by[kind.noun, name]:
            with self._placing(user, id):
                check()
            self._declared[user][id].node.add_dependency(resource)
        return resource

    def _follow_references(
        self, user: str, id: str, found: Iterator[tuple[str, str, str]], check: Callable[[], None]
    ) -> None:
        for kind, name, _ in found:
            self._named_by[kind, name].append((user, id, check))
            if named := self._declared[kind].get(name):
                self._declared[user][id].node.add_dependency(named)

    @contextmanager
    def _declaring(self, kind: str, name: str) -> Iterator[None]:
        with self._placing(kind, name):
            if name in self._declared[kind]:
                field = "id" if kind == "job" else "name"
                raise Invalid(f"is declared twice. Give each {kind} its own {field}.", field)
            yield

    @contextmanager
    def _placing(self, kind: str, name: str) -> Iterator[None]:
        try:
            yield
        except Invalid as error:
            raise Invalid(f"{error.cause} (in the {kind} {self.name}/{name})", error.field) from None

    def _declare(self, kind: str, name: str, properties: Mapping[str, Any]) -> CustomResource:
        provider = self._functions.declared_jobs
        if not any(self._declared.values()):
            self.node.add_validation(_RoomInStack(Stack.of(self)))
        resource = CustomResource(
            self,
            f"{kind.title()}-{name}",
            resource_type=f"Custom::Duly{kind.title()}",
            service_token=provider.function.function_arn,
            service_timeout=Duration.minutes(10),
            # Adopting a restored table applies each one again. A reference here would be an export that a
            # team's stack holds, and the restore could not drop it.
            properties={
                "Namespace": self.name,
                "Id": name,
                "Table": self._restored_table or "own",
                **properties,
            },
        )
        # A job may fire at once, so the executor must know the namespace, and the role have its policies.
        resource.node.add_dependency(
            self.role, self._functions.executor, provider, self._functions.own_resources
        )
        # One of a kind at a time: a hundred at once would take all of a small account's concurrency.
        if earlier := self._declared[kind]:
            resource.node.add_dependency(next(reversed(earlier.values())))
        earlier[name] = resource
        return resource


@jsii.implements(IValidation)
class _RoomInStack:
    def __init__(self, stack: Stack) -> None:
        self._stack = stack

    def validate(self) -> list[str]:
        stack = self._stack
        count = sum(isinstance(each, CfnResource) and each.stack is stack for each in stack.node.find_all())
        return [
            f"With its declarations the stack has {count} resources, and CloudFormation allows "
            f"{_MOST_RESOURCES}. Move jobs to a jobs file for `duly apply`, or give a namespace a stack of "
            "its own with `scope`."
        ] * (count > _MOST_RESOURCES)
