"""Names a job's target and secrets, and grants a namespace what it needs to reach them."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Final, NamedTuple

from aws_cdk import ArnFormat, Aws, Stack, Token
from aws_cdk import aws_events as events
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_sns as sns
from aws_cdk import aws_sqs as sqs
from aws_cdk import aws_stepfunctions as stepfunctions

from duly.core.arns import Arn
from duly.core.errors import Invalid
from duly.core.model.spec import is_trackable
from duly.wire.targets import RESOURCES
from duly_cdk.nag_exceptions import acknowledge_wildcards

Resource = sqs.IQueue | sns.ITopic | lambda_.IFunction | events.IEventBus | stepfunctions.IStateMachine

_ACTIONS: Final = {
    **{kind.service: [kind.action] for kind in RESOURCES.values()},
    "secretsmanager": ["secretsmanager:GetSecretValue"],
    "kms": ["kms:Decrypt", "kms:GenerateDataKey"],
}


class Target(NamedTuple):
    document: dict[str, Any]
    """As the API takes it."""
    stand_in: str
    """A well-formed address, for validation while the real one is a placeholder."""
    grant: Callable[[iam.Role], None]


def read_target(target: Resource | str | Mapping[str, Any], options: Mapping[str, Any]) -> Target:
    """Takes a construct, a URL, an ARN, `target:NAME`, or a target as the API takes it."""
    resource: Any = None
    if isinstance(target, Mapping):
        document = {**target, **options}
    elif isinstance(target, str):
        document = {**_from_text(target), **options}
    else:
        resource, document = target, {**_from_construct(target), **options}
    needed: list[tuple[str, Any]] = []

    def name_of(given: Any, field: str) -> Any:
        """`given` is a secret, its name or its ARN, perhaps with a key: `(secret, "key")` or `NAME#key`."""
        given = tuple(given.split("#", 1)) if isinstance(given, str) else given
        secret, *key = given if isinstance(given, tuple) else (given,)
        needed.append((field, secret))
        name = getattr(secret, "secret_arn", secret)
        return f"{name}#{key[0]}" if key else name

    if isinstance(secrets := document.get("secret_headers"), Mapping):
        document["secret_headers"] = {
            header: name_of(each, "target.secret_headers") for header, each in secrets.items()
        }
    if isinstance(auth := document.get("auth"), Mapping) and (secret := auth.get("client_secret")):
        document["auth"] = {**auth, "client_secret": name_of(secret, "target.auth.client_secret")}
    for option, field in (("secret_url", "target.secret_url"), ("secret_routing_key", "secret_routing_key")):
        if secret := document.get(option):
            document[option] = name_of(secret, field)
    kind = RESOURCES.get(str(document.get("type")))

    def grant(role: iam.Role) -> None:
        if kind and kind.grant_method and resource is not None:
            getattr(resource, kind.grant_method)(role)
        elif kind:
            _allow(role, [kind.action], _arn_of(document))
        if document.get("type") == "stepfunctions":
            _allow_tracking_executions(role, document["arn"])
        elif is_trackable(document):
            tasks = Stack.of(role).format_arn(service="ecs", region="*", resource="task/*")
            _allow_tracking(role, "ecs:DescribeTasks", tasks)
            _allow_tracking(role, "ecs:DescribeTaskDefinition", "*")
        for field, each in needed:
            _grant_secret(role, each, field)

    if kind is None:
        return Target(document, "https://example.com/", grant)
    # Of a queue or topic that is named only by a placeholder, the group is all that tells.
    fifo = ".fifo" if getattr(resource, "fifo", "message_group_id" in document) else ""
    return Target(document, f"arn:aws:{kind.service}:us-east-1:123456789012:{kind.example}{fifo}", grant)


def grant_arn(role: iam.Role, arn: str) -> None:
    """Lets the role use a target, a secret or a key."""
    parts = Arn.parse(arn := arn.partition("#")[0])
    if not parts or str(parts) != arn or parts.service not in _ACTIONS:
        raise Invalid(
            f"{arn!r} is not the ARN of a queue, topic, function, bus, state machine, secret or key."
        )
    _allow(role, _ACTIONS[parts.service], arn)
    if parts.service == "states":
        _allow_tracking_executions(role, arn)


def _allow_tracking_executions(role: iam.Role, machine: str) -> None:
    if not (parts := Arn.parse(machine)):
        split = Stack.of(role).split_arn(machine, ArnFormat.COLON_RESOURCE_NAME)
        resource = f"stateMachine:{split.resource_name}"
        parts = Arn(Aws.PARTITION, "states", str(split.region), str(split.account), resource)
    _allow_tracking(role, "states:DescribeExecution", parts.of_execution("*"))


def _allow_tracking(role: iam.Role, action: str, arn: str) -> None:
    _allow(role, [action], arn)
    acknowledge_wildcards(
        role, [arn], "Duly follows the work that a run starts, which has no ARN until then."
    )


def _from_text(text: str) -> dict[str, Any]:
    if text.startswith("target:"):
        return {"type": "named", "name": text.removeprefix("target:")}
    if not (arn := Arn.parse(text)):
        if re.fullmatch(r"\$\{Token\[[^]]*]}", text):
            raise Invalid(
                "is a placeholder, so it could be a URL or an ARN. Pass a construct, or "
                '{"type": "http", ...}.',
                "target",
            )
        return {"type": "sqs" if Arn.of_queue_url(text) else "http", "url": text}
    for name, kind in RESOURCES.items():
        if arn.service == kind.service:
            return {"type": name, "arn": text}
    raise Invalid(f"{text} is not the ARN of a queue, topic, function, bus or state machine.", "target")


def _from_construct(resource: object) -> dict[str, Any]:
    # By attribute, because jsii's interfaces do not support isinstance.
    for name, kind in RESOURCES.items():
        if hasattr(resource, kind.arn_attribute):
            return {"type": name, "arn": getattr(resource, kind.arn_attribute)}
    raise Invalid(
        f"a {type(resource).__name__} cannot be a target. Give a queue, topic, function, event bus, state "
        "machine, URL or ARN.",
        "target",
    )


def _arn_of(document: Mapping[str, Any]) -> str:
    address: str = document.get("arn") or document["url"]
    if document.get("url") is None and "://" not in address:
        return address
    if queue := Arn.of_queue_url(address):
        return str(replace(queue, partition=Aws.PARTITION))
    raise Invalid("this URL does not tell the ARN to grant. Give the queue, or its ARN as arn.", "target")


def _grant_secret(role: iam.Role, secret: Any, field: str) -> None:
    if not isinstance(secret, str):
        secret.grant_read(role)
    elif Arn.parse(secret):
        _allow(role, _ACTIONS["secretsmanager"], secret)
    elif Token.is_unresolved(secret):
        raise Invalid(
            'a placeholder could be a name or an ARN. Pass the secret itself, or (secret, "key").', field
        )
    else:
        # Secrets Manager ends each ARN with six characters of its own.
        arn = Stack.of(role).format_arn(service="secretsmanager", resource=f"secret:{secret}-??????")
        _allow(role, _ACTIONS["secretsmanager"], arn)


def _allow(role: iam.Role, actions: list[str], arn: str) -> None:
    role.add_to_policy(iam.PolicyStatement(actions=actions, resources=[arn]))
