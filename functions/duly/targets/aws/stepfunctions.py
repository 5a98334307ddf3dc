"""Step Functions targets."""

from typing import Final

from duly.core.arns import ArnKind
from duly.core.model.delivery import Delivery, Result
from duly.core.model.run import Work
from duly.targets.aws.calls import Aws, Refused
from duly.targets.base import TargetUse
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
    def __init__(self, aws: Aws) -> None:
        self._aws = aws

    def check(self, use: TargetUse) -> None:
        self._aws.settings.check_resource(use.namespace, _MACHINE.read(use.target.get("arn")))
        check_size(use.payload, "Step Functions", 256 * KIB)
        value = check_json(use.payload, "Step Functions")
        if use.callback:
            check_room_for_facts(value, "an execution has no other place for a callback token")

    def send(self, delivery: Delivery, deadline: Deadline) -> Result:
        machine, name = _MACHINE.read(delivery.target["arn"]), deduplication_id(delivery)
        if delivery.last_declined and not delivery.callback_token:
            name += f"-f{delivery.last_declined}"  # The execution that failed keeps the old name.
        work = Work(arns=(machine.of_execution(name),)) if delivery.track else None
        request = {"stateMachineArn": str(machine), "name": name, "input": json_body(delivery)}
        try:
            reply = self._aws.call(
                delivery.namespace,
                "stepfunctions",
                machine.region,
                deadline,
                lambda client: client.start_execution(**request),
            )
        except Refused as refused:
            if refused.code != "ExecutionAlreadyExists":
                raise
            return Result("accepted", None, f"execution {name}, which an earlier attempt started", work=work)
        if not reply.get("executionArn"):
            return Result("lost", 200, "the reply names no execution")
        if work and reply["executionArn"].split(":")[5:6] == ["express"]:
            return Result("accepted", 200, f"execution {name}; an Express execution cannot be followed")
        return Result("accepted", 200, f"execution {name}", work=work)
