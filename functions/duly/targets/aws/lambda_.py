"""Lambda targets, invoked synchronously or asynchronously."""

import base64
import json
from contextlib import closing, suppress
from typing import Any, Final

from duly.core.arns import ArnKind
from duly.core.errors import Invalid
from duly.core.model.delivery import Delivery, Result
from duly.core.model.failures import function_outcome
from duly.core.model.spec import Target
from duly.core.schedule.times import quoted
from duly.targets.aws.calls import Aws
from duly.targets.base import TargetUse
from duly.targets.deadline import Deadline
from duly.targets.details import REPLY_BYTES
from duly.targets.facts import named_facts
from duly.targets.payloads import MIB, check_json, check_room_for_facts, check_size, json_body

_FUNCTION: Final = ArnKind(
    "a function",
    "lambda",
    r"function:[\w.-]{1,64}(:(\$LATEST(\.PUBLISHED)?|[\w-]{1,128}))?",
    "function:my-function",
)


class Lambda:
    def __init__(self, aws: Aws) -> None:
        self._aws = aws

    def check(self, use: TargetUse) -> None:
        self._aws.settings.check_resource(use.namespace, _FUNCTION.read(use.target.get("arn")))
        is_async = _is_async(use.target)
        check_size(use.payload, "Lambda", MIB if is_async else 6 * MIB)
        value = check_json(use.payload, "Lambda")
        if is_async:
            check_room_for_facts(value, "Lambda passes no client context to an async invocation")
        elif use.callback:
            check_room_for_facts(value, "Lambda's client context is too small for a callback's checkpoint")

    def send(self, delivery: Delivery, deadline: Deadline) -> Result:
        function, is_async = _FUNCTION.read(delivery.target["arn"]), _is_async(delivery.target)
        request = {"FunctionName": str(function), "Payload": json_body(delivery, needs_facts=is_async)}
        if is_async:
            request["InvocationType"] = "Event"
        else:
            context = json.dumps({"custom": named_facts(delivery, callback=False)})
            request["ClientContext"] = base64.b64encode(context.encode()).decode()

        def invoke(client: Any) -> Result:
            reply = client.invoke(**request)
            failed = bool(reply.get("FunctionError"))
            status, body = reply["StatusCode"], _read(reply["Payload"], 6 * MIB if failed else REPLY_BYTES)
            start = body[:REPLY_BYTES].decode(errors="replace")
            if is_async:
                return Result("accepted", status, f"request {reply['ResponseMetadata'].get('RequestId', '')}")
            if not failed:
                return Result("succeeded", status, start)
            return Result(function_outcome(_error_type(body)), None, f"the function failed: {start}")

        return self._aws.call(delivery.namespace, "lambda", function.region, deadline, invoke)


def _is_async(target: Target) -> bool:
    invocation = target.get("invocation")
    if invocation not in (None, "sync", "async"):
        raise Invalid(f"{quoted(invocation)} is not a way to invoke; use sync or async", "target.invocation")
    return bool(invocation == "async")


def _error_type(body: bytes) -> str | None:
    with suppress(ValueError, RecursionError, TypeError, KeyError):
        return str(json.loads(body)["errorType"] or "")
    return None


def _read(body: Any, most: int) -> bytes:
    """The headers have told success from failure, so a broken body is no failure in itself."""
    from botocore.exceptions import BotoCoreError
    from urllib3.exceptions import HTTPError

    with closing(body), suppress(BotoCoreError, HTTPError):
        return bytes(body.read(most))
    return b""
