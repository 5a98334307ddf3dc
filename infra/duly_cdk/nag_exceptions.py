"""Records why a cdk-nag finding does not apply, so that an app which runs cdk-nag needs no exceptions."""

import json
from collections.abc import Iterable
from typing import Any

from aws_cdk import Acknowledgment, Stack, Validations
from constructs import IConstruct


def acknowledge(construct: IConstruct, rule: str, reason: str) -> None:
    Validations.of(construct).acknowledge(Acknowledgment(id=f"AwsSolutions-{rule}", reason=reason))


def acknowledge_wildcards(construct: IConstruct, arns: Iterable[str], reason: str) -> None:
    for arn in arns:
        acknowledge(construct, f"IAM5[Resource::{_as_reported(Stack.of(construct).resolve(arn))}]", reason)


def _as_reported(value: Any) -> str:
    match value:
        case {"Fn::Join": [separator, parts]}:
            return str(separator).join(map(_as_reported, parts))
        case {"Ref": name}:
            return f"<{name}>"
        case {"Fn::GetAtt": [name, attribute]}:
            return f"<{name}.{attribute}>"
        case dict():
            return json.dumps(value, separators=(",", ":"))
    return str(value)
