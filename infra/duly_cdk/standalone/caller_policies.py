"""The policies through which the stand-alone stack gives an existing role its grants."""

from typing import Final

from aws_cdk import Stack
from aws_cdk import aws_iam as iam

from duly.core.errors import Invalid
from duly_cdk.http_api.gateway import check_role_takes_policies

_PATHS: Final = 36
"""With the longest names, as many as fit a managed policy's 6,144 characters."""


class CallerPolicies:
    """One role's. They are managed, because its inline policies share one limit with those of its owner."""

    def __init__(self, stack: Stack, name: str) -> None:
        if ":" in name or "/" in name:
            raise Invalid(f"{name!r} is not a role's name. Give the name alone, of a role in this account.")
        check_role_takes_policies(
            name, "Remove it here, use the AdminPolicy output or a namespace's managed_policies"
        )
        self._stack, self._name = stack, name
        self._role = iam.Role.from_role_name(stack, f"Role-{name}", name)
        self._policies: list[iam.ManagedPolicy] = []
        self._room = 0

    def with_room_for(self, paths: int) -> iam.IGrantable:
        if paths > self._room:
            id = f"Caller-{self._name} {len(self._policies) + 1}"
            managed = iam.ManagedPolicy(self._stack, id, roles=[self._role])
            if self._policies:
                # A grant that moves on to the next policy is then never missing during a deploy.
                self._policies[-1].node.add_dependency(managed)
            self._policies.append(managed)
            self._room = _PATHS
        self._room -= paths
        return self._policies[-1]
