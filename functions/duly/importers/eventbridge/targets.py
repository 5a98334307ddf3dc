"""An EventBridge Scheduler target, templated or universal, as a Duly target and payload."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from duly.core.arns import Arn
from duly.core.model.placeholders import PLACEHOLDER
from duly.core.schedule.times import quoted
from duly.importers.eventbridge.actions import PER_RUN, any_action, read_input, run_task
from duly.importers.eventbridge.fields import Fields
from duly.importers.grants import resource_arn
from duly.importers.result import LONGEST_TIMEOUT, Document, Refused, present

_PLACEHOLDER = re.compile(r"<aws\.scheduler\.[\w.-]*>")
_FACTS = {
    "<aws.scheduler.scheduled-time>": "<duly.due_at>",
    "<aws.scheduler.execution-id>": "<duly.run_id>",
    "<aws.scheduler.attempt-number>": "<duly.attempt>",
}


@dataclass(frozen=True)
class Call:
    target: Document
    payload: str | Document | None
    timeout: int | None = None
    template: bool = False


def read_target(target: Fields, schedule_arn: Arn | None, constants: dict[str, str]) -> Call:
    """`constants` holds the placeholders whose value is the same at every run."""
    arn, text = target.required("Arn"), target.text("Input")
    if not (parts := Arn.parse(arn)):
        raise Refused("Target.Arn is not an ARN")
    if parts.service == "scheduler" and (action := re.fullmatch(r"aws-sdk:(\w+):(\w+)", parts.resource)):
        call = _universal(action[1], action[2], read_input(text), schedule_arn, constants)
    elif parts.service == "ecs":
        call = Call(*run_task(arn, parts.region, target, text))
    else:
        call = Call(_translated(_templated(parts.service, arn, target), constants), text)

    payload = _translated(call.payload, _FACTS | constants)
    template = any(name not in constants for name in _PLACEHOLDER.findall(str(call.payload)))
    if template and (own := PLACEHOLDER.search(text or "")):
        raise Refused(f"its input has the text {own[0]}, which Duly would take for a placeholder; reword it")
    return replace(call, payload=payload, template=template)


def _translated(value: Any, known: dict[str, str]) -> Any:
    def translate(match: re.Match[str]) -> str:
        if match[0] not in known:
            raise Refused(f"it uses {match[0]}, which Duly cannot fill in there; write its value instead")
        return known[match[0]]

    if isinstance(value, dict):
        return {_translated(key, known): _translated(each, known) for key, each in value.items()}
    if isinstance(value, list):
        return [_translated(each, known) for each in value]
    return _PLACEHOLDER.sub(translate, value) if isinstance(value, str) else value


def _universal(
    service: str, action: str, given: Document, schedule_arn: Arn | None, constants: dict[str, str]
) -> Call:
    # A type of Duly's own also carries the facts of the run, so it is used if it can say the same.
    if read := _ACTIONS.get(f"{service}:{action}".lower()):
        with suppress(Refused):
            parameters = Fields(given, "Target.Input")
            call = read(parameters, schedule_arn)
            parameters.finish()
            return replace(call, target=_translated(call.target, constants))
    return Call(*any_action(service, action, schedule_arn.region if schedule_arn else None, given))


def _templated(service: str, arn: str, target: Fields) -> Document:
    match service:
        case "lambda":
            return {"type": "lambda", "arn": arn, "invocation": "async"}
        case "sqs":
            options = target.inner("SqsParameters")
            found = present(type="sqs", arn=arn, message_group_id=options.text("MessageGroupId"))
        case "sns":
            return {"type": "sns", "arn": arn}
        case "states":
            return {"type": "stepfunctions", "arn": arn}
        case "events":
            options = target.inner("EventBridgeParameters")
            found = _event(arn, options)
        case _:
            raise Refused(
                f"its templated target in {quoted(service)} is not converted; "
                "write the call as a job with a target of the type aws"
            )
    options.finish()
    return found


def _event(bus: str, options: Fields) -> Document:
    source, detail_type = options.required("Source"), options.required("DetailType")
    if source.startswith("$"):
        raise Refused("its event's Source is a JSON path; write the source itself")
    return {"type": "eventbridge", "arn": bus, "source": source, "detail_type": detail_type}


def _send_message(parameters: Fields, _: Arn | None) -> Call:
    queue = resource_arn(parameters.required("QueueUrl"))
    _drop_unique(parameters, "MessageDeduplicationId")
    if parameters.take("DelaySeconds") not in (None, 0, "0"):
        raise Refused("an sqs target has no delay")
    target = present(type="sqs", arn=queue, message_group_id=parameters.text("MessageGroupId"))
    return Call(target, _body(parameters, "MessageBody"))


def _publish(parameters: Fields, _: Arn | None) -> Call:
    topic = parameters.text("TargetArn") or parameters.required("TopicArn")
    _drop_unique(parameters, "MessageDeduplicationId")
    target = present(type="sns", arn=topic, message_group_id=parameters.text("MessageGroupId"))
    return Call(target, _body(parameters, "Message"))


def _invoke(parameters: Fields, schedule_arn: Arn | None) -> Call:
    name = parameters.required("FunctionName")
    if partial := re.fullmatch(r"(\d{12}):function:(.*)", name):
        arn = _beside(schedule_arn, "lambda", f"function:{partial[2]}", partial[1])
    else:
        arn = name if Arn.parse(name) else _beside(schedule_arn, "lambda", f"function:{name}")
    if (qualifier := parameters.text("Qualifier")) and not arn.endswith(f":{qualifier}"):
        arn += f":{qualifier}"
    waits = parameters.choice("InvocationType", "RequestResponse", "Event") != "Event"
    parameters.take("LogType")
    target = {"type": "lambda", "arn": arn, "invocation": "sync" if waits else "async"}
    return Call(target, _body(parameters, "Payload"), LONGEST_TIMEOUT if waits else None)


def _start_execution(parameters: Fields, _: Arn | None) -> Call:
    _drop_unique(parameters, "Name")
    target = {"type": "stepfunctions", "arn": parameters.required("StateMachineArn")}
    return Call(target, _body(parameters, "Input"))


def _put_events(parameters: Fields, schedule_arn: Arn | None) -> Call:
    entries = parameters.take("Entries")
    if not isinstance(entries, list) or len(entries) != 1:
        raise Refused("an eventbridge target puts exactly one event")
    entry = Fields(entries[0], "Target.Input.Entries")
    name = entry.text("EventBusName") or "default"
    bus = name if Arn.parse(name) else _beside(schedule_arn, "events", f"event-bus/{name}")
    call = Call(_event(bus, entry), _body(entry, "Detail"))
    entry.finish()
    return call


def _body(parameters: Fields, name: str) -> str:
    value = parameters.take(name)
    if value is None and name in ("MessageBody", "Message"):
        raise Refused(f"Target.Input.{name} is missing")
    return value if isinstance(value, str) else json.dumps({} if value is None else value)


def _drop_unique(parameters: Fields, name: str) -> None:
    """Duly sets this parameter from the run id, which is all that a per-run placeholder in it asks for."""
    if (value := parameters.text(name)) and not PER_RUN.search(value):
        raise Refused(f"Duly sets Target.Input.{name} from the run id, so a fixed one cannot be kept")


def _beside(schedule_arn: Arn | None, service: str, resource: str, account: str | None = None) -> str:
    """The ARN of something that the schedule names without a Region."""
    if schedule_arn is None:
        raise Refused(f"it has no Arn to tell the Region and account of {quoted(resource)}; give a full ARN")
    account = account or schedule_arn.account
    return str(replace(schedule_arn, service=service, account=account, resource=resource))


_ACTIONS: dict[str, Callable[[Fields, Arn | None], Call]] = {
    "sqs:sendmessage": _send_message,
    "sns:publish": _publish,
    "lambda:invoke": _invoke,
    "sfn:startexecution": _start_execution,
    "eventbridge:putevents": _put_events,
}
