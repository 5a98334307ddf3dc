"""The IAM permissions that a namespace's role needs in order to reach imported jobs' targets."""

from collections.abc import Iterable, Iterator

from duly.core.arns import Arn
from duly.importers.result import Document
from duly.wire.targets import RESOURCES

_GRANTED_AS = {
    "lambda:Invoke": "lambda:InvokeFunction",
    "sqs:SendMessageBatch": "sqs:SendMessage",
    "sns:PublishBatch": "sns:Publish",
}


def grants(jobs: Iterable[Document]) -> dict[str, list[str]]:
    """Each action, with the resources that it is needed on."""
    found: dict[str, set[str]] = {}
    for job in jobs:
        for action, resource in _needs(job["target"], job.get("payload") or {}):
            found.setdefault(action, set()).add(resource)
    return {action: sorted(resources) for action, resources in sorted(found.items())}


def _needs(target: Document, parameters: Document) -> Iterator[tuple[str, str]]:
    if resource := RESOURCES.get(target["type"]):
        yield resource.action, resource_arn(target["arn"])
        if target["type"] == "stepfunctions" and (machine := Arn.parse(target["arn"])):
            yield "states:DescribeExecution", machine.of_execution("*")
    elif target["type"] == "aws" and (target["service"], target["action"]) == ("ecs", "RunTask"):
        definition = parameters["taskDefinition"]
        # Without a revision the latest runs, and IAM is asked about that one.
        yield "ecs:RunTask", definition if definition.rpartition(":")[2].isdigit() else f"{definition}:*"
        yield "iam:PassRole", f"the task role and execution role of {definition}"
        tasks = f"the tasks of {parameters.get('cluster', 'the default cluster')}"
        yield from (("ecs:DescribeTasks", tasks), ("ecs:DescribeTaskDefinition", "*"))
        if any(parameters.get(name) for name in ("tags", "propagateTags", "enableECSManagedTags")):
            yield "ecs:TagResource", tasks
    elif target["type"] == "aws":
        from duly.targets.aws.action.catalog import service_model  # Not for every command's start-up.

        prefix = service_model(target["service"]).signing_name
        action = f"{'cloudwatch' if prefix == 'monitoring' else prefix}:{target['action']}"
        yield _GRANTED_AS.get(action, action), "the resources that the job's payload names"


def resource_arn(name: str) -> str:
    """A queue's URL as its ARN. Anything else is left as it is."""
    return str(Arn.of_queue_url(name) or name)
