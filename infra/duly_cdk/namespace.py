"""A declared namespace: its role, its callers' grants and its declared jobs."""

from collections.abc import Mapping, Sequence
from typing import Any

import jsii
from aws_cdk import CustomResource, Duration
from aws_cdk import aws_iam as iam
from constructs import Construct

from duly.core.errors import Invalid
from duly_cdk import access, declaration, routes
from duly_cdk.findings import acknowledge
from duly_cdk.functions import Functions
from duly_cdk.gateway import Gateway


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
    ) -> None:
        super().__init__(scope, id)
        self.name = name
        self._functions, self._gateway, self._restored_table = functions, gateway, restored_table
        self._allowed_ranges = allowed_ranges
        self._jobs: dict[str, CustomResource] = {}
        self.role = iam.Role(
            self,
            "Role",
            role_name=role_name,
            description=f"Duly: what the jobs of the namespace {name} may reach",
            assumed_by=iam.ArnPrincipal(functions.executor.role.role_arn),
        )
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
        return self._gateway.grant(grantee, routes.to_manage(self.name))

    def grant_read(self, grantee: iam.IGrantable) -> iam.Grant:
        """Jobs, runs, flows and calendars, but not the signing key."""
        return self._gateway.grant(grantee, routes.to_read(self.name))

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
        try:
            if id in self._jobs:
                raise Invalid("is declared twice. Give each job its own id.", "id")
            reached = access.read_target(target, target_options or {})
            job = {**fields, "schedule": schedule, "target": reached.document}
            declaration.validate(self.name, id, job, reached.stand_in, self._allowed_ranges)
            reached.grant(self.role)
        except Invalid as error:
            raise Invalid(f"{error.cause} (in the job {self.name}/{id})", error.field) from None
        resource = CustomResource(
            self,
            f"Job-{id}",
            resource_type="Custom::DulyJob",
            service_token=self._functions.declared_jobs.function.function_arn,
            service_timeout=Duration.minutes(10),
            # Adopting a restored table applies each job again. A reference here would be an export that a
            # team's stack holds, and the restore could not drop it.
            properties={
                "Namespace": self.name,
                "Id": id,
                "Table": self._restored_table or "own",
                **declaration.properties_of(job),
            },
        )
        # The job may fire at once, so the executor must know the namespace, and the role have its grants.
        resource.node.add_dependency(self.role, self._functions.executor, self._functions.declared_jobs)
        # One at a time: a hundred at once would take all of a small account's concurrency.
        if self._jobs:
            resource.node.add_dependency(next(reversed(self._jobs.values())))
        self._jobs[id] = resource
        return resource
