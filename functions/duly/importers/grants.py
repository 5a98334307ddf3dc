"""The IAM permissions that a namespace's role needs in order to reach imported jobs' targets."""

import re
from collections.abc import Iterable

from duly.importers.result import Document

_ACTIONS = {
    "sqs": "sqs:SendMessage",
    "sns": "sns:Publish",
    "lambda": "lambda:InvokeFunction",
    "eventbridge": "events:PutEvents",
    "stepfunctions": "states:StartExecution",
}
_QUEUE_URL = re.compile(r"https://sqs\.([a-z0-9-]+)\.amazonaws\.com(\.cn)?/(\d{12})/([\w.-]+)/?")


def grants(jobs: Iterable[Document]) -> dict[str, list[str]]:
    """Each action, with the resources that it is needed on."""
    found: dict[str, set[str]] = {}
    for job in jobs:
        if action := _ACTIONS.get(job["target"]["type"]):
            found.setdefault(action, set()).add(resource_arn(job["target"]["arn"]))
    return {action: sorted(resources) for action, resources in sorted(found.items())}


def resource_arn(name: str) -> str:
    """A queue's URL as its ARN. Anything else is left as it is."""
    if not (url := _QUEUE_URL.fullmatch(name)):
        return name
    partition = "aws-cn" if url[2] else "aws-us-gov" if url[1].startswith("us-gov-") else "aws"
    return f"arn:{partition}:sqs:{url[1]}:{url[3]}:{url[4]}"
