"""Step Functions targets."""

from typing import Final

from duly.core.delivery import Delivery, Result
from duly.targets.arns import ArnKind
from duly.targets.aws import Refused
from duly.targets.base import Means, Usage
from duly.targets.deadline import Deadline
from duly.targets.facts import deduplication_id
from duly.targets.payloads import KIB, check_json, check_room_for_facts, check_size, json_body

_MACHINE: Final = ArnKind(
    "a state machine",
    "states",
    r"stateMachine:[\w.+!@()='-]{1,80}(:[\w.-]{1,80})?",
    "stateMachine:my-machine",
)


class StepFunctions:
    def __init__(self, means: Means) -> None:
        self._means = means

    def check(self, usage: Usage) -> None:
        self._means.settings.check_resource(usage.namespace, _MACHINE.read(usage.target.get("arn")))
        check_size(usage.payload, "Step Functions", 256 * KIB)
        value = check_json(usage.payload, "Step Functions")
        if usage.callback:
            check_room_for_facts(value, "an execution has no other place for a callback token")

    def send(self, delivery: Delivery, deadline: Deadline) -> Result:
        machine, name = _MACHINE.read(delivery.target["arn"]), deduplication_id(delivery)
        request = {"stateMachineArn": str(machine), "name": name, "input": json_body(delivery)}
        try:
            reply = self._means.aws.call(
                delivery.namespace,
                "stepfunctions",
                machine.region,
                deadline,
                lambda client: client.start_execution(**request),
            )
        except Refused as refused:
            if refused.code != "ExecutionAlreadyExists":
                raise
            return Result("accepted", None, f"execution {name}, which an earlier attempt started")
        if not reply.get("executionArn"):
            return Result("lost", 200, "the reply names no execution")
        return Result("accepted", 200, f"execution {name}")
