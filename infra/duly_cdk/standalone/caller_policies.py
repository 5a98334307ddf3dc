"""The policies through which the stand-alone stack gives an existing role its grants."""

from typing import Final

from aws_cdk import Stack
from aws_cdk import aws_iam as iam

from duly.core.errors import Invalid
from duly_cdk.http_api.gateway import check_role_takes_policies

# With the longest names, as many as fit a role's 10,240 inline characters, and a managed policy's 6,144.
_INLINE_PATHS: Final = 60
_MANAGED_PATHS: Final = 36


class CallerPolicies:
    """One role's. Grants go in an inline policy until that is full, and then in managed ones."""

    def __init__(self, stack: Stack, name: str) -> None:
        if ":" in name or "/" in name:
            raise Invalid(f"{name!r} is not a role's name. Give the name alone, of a role in this account.")
        check_role_takes_policies(
            name, "Remove it here, use the AdminPolicy output or a namespace's managed_policies"
        )
        # Named for this stack and Region, or two deployments would overwrite each other's policy on the role.
        self._inline = iam.Policy(
            stack, f"Caller-{name}", policy_name=f"duly-{stack.stack_name[:100]}-{stack.region}"
        )
        self._role = iam.Role.from_role_name(stack, f"Role-{name}", name)
        self._inline.attach_to_role(self._role)
        self._policies: list[iam.Policy | iam.ManagedPolicy] = [self._inline]
        self._room = _INLINE_PATHS

    def with_room_for(self, paths: int) -> iam.IGrantable:
        if paths > self._room:
            id = f"{self._inline.node.id} {len(self._policies)}"
            managed = iam.ManagedPolicy(Stack.of(self._inline), id, roles=[self._role])
            # A grant that moves out of the inline policy is then never missing during a deploy.
            self._inline.node.add_dependency(managed)
            self._policies.append(managed)
            self._room = _MANAGED_PATHS
        self._room -= paths
        return self._policies[-1]
