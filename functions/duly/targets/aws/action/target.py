"""Targets that call any action of AWS, with the payload as its parameters."""

from dataclasses import replace
from typing import Any

from botocore import xform_name
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError
from botocore.response import StreamingBody

from duly.core.errors import Invalid
from duly.core.model.delivery import Delivery, Result
from duly.core.model.run import Work
from duly.core.model.spec import is_trackable
from duly.targets.aws.action.catalog import MORE_MODELS, check_region, find_action
from duly.targets.aws.action.parameters import read_parameters
from duly.targets.aws.action.replies import result_of
from duly.targets.aws.calls import Aws, Refused
from duly.targets.aws.endpoints import request_made
from duly.targets.base import TargetUse
from duly.targets.deadline import Deadline
from duly.targets.facts import deduplication_id
from duly.targets.outcomes import Failure, not_sent


class Action:
    def __init__(self, aws: Aws) -> None:
        self._aws = aws
        aws.add_models(MORE_MODELS)

    def check(self, use: TargetUse) -> None:
        settings, target = self._aws.settings, use.target
        settings.check_declared(use.namespace, "target.type")
        operation = find_action(target.get("service"), target.get("action"))
        check_region(target.get("region"))
        if use.target_only:
            return
        settings.check_names_nothing_own(read_parameters(operation, use.payload, call_id=""))
        if use.callback and not use.callback_in_payload:
            raise Invalid(
                'must carry the callback, which has no other place in a call; set "template": true, '
                "and put <duly.callback_url> and <duly.callback_token> in the parameters",
                "payload",
            )

    def send(self, delivery: Delivery, deadline: Deadline) -> Result:
        service, region = delivery.target["service"], delivery.target.get("region")
        operation = find_action(service, delivery.target["action"])
        # AWS answers a repeated token with its first reply, so a failure under a 200 uses the token up.
        renewal = f"-f{delivery.last_declined}" if delivery.last_declined else ""
        parameters = read_parameters(operation, delivery.payload, deduplication_id(delivery) + renewal)
        try:
            reply = self._aws.call(
                delivery.namespace,
                service,
                region,
                deadline,
                lambda client: _call(client, operation, parameters),
            )
        except Refused as refused:
            # Each service has its own name for an internal error, after which the work may have been done.
            if refused.result.status == 500 and "Capacity" not in refused.code:
                return replace(refused.result, outcome="lost")
            raise
        result = result_of(operation, reply)
        if not (delivery.track and is_trackable(delivery.target)):
            return result
        arns = tuple(task["taskArn"] for task in reply.get("tasks", ()) if "taskArn" in task)
        work = Work(arns=arns, cluster=parameters.get("cluster", "default"))
        if result.outcome != "accepted":
            # Only some were placed. The run will fail, but not while they are at work.
            work = replace(work, ran=True, failure=result.detail)
        return replace(result, work=work) if arns else result


def _call(client: Any, operation: Any, parameters: dict[str, Any]) -> dict[str, Any]:
    try:
        reply: dict[str, Any] = getattr(client, xform_name(operation.name))(**parameters)
    except (ClientError, NoCredentialsError, Failure):
        raise
    except Exception as error:
        # botocore has code of its own for many actions, which may raise anything at a value it cannot use.
        kind = type(error).__name__
        if not request_made.get():
            raise not_sent(
                f"the AWS SDK could not make the request ({kind}: {error})", rejected=True
            ) from None
        if isinstance(error, BotoCoreError):
            raise
        raise Failure(Result("lost", detail=f"no readable reply came ({kind})")) from None
    for value in reply.values():
        if isinstance(value, StreamingBody):
            value.close()
    return reply
