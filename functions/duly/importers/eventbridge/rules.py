"""EventBridge's scheduled rules as jobs. Each target is rewritten as the schedule that would do the same."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from duly.core.arns import Arn
from duly.core.schedule.times import quoted
from duly.importers.eventbridge.actions import read_input
from duly.importers.eventbridge.fields import Fields
from duly.importers.eventbridge.schedules import NAME, Identity, import_each, job_of
from duly.importers.result import Check, Document, Import, LeftOut, Refused, present

_TIME, _EVENT_ID = "<aws.scheduler.scheduled-time>", "<aws.scheduler.execution-id>"
_VARIABLE = re.compile(r"<([\w.-]+)>")
_TEXT_OR_VARIABLE = re.compile(rf'"(?:\\.|[^"\\])*+"|{_VARIABLE.pattern}')
_TAKE_AN_EVENT = ("lambda", "sqs", "sns", "states")


def import_rules(rules: Iterable[object], check: Check, *, now: float, start: int | None = None) -> Import:
    def convert(entry: tuple[object, object], identity: Identity | None) -> tuple[Document, list[str]]:
        rule, target = Fields(entry[0]), entry[1]
        if identity is None or identity.arn is None:
            raise Refused("it has no valid Name and rule's Arn; give what `aws events describe-rule` prints")
        schedule = _as_schedule(rule, target, identity.arn)
        job, warnings = job_of(Fields(schedule), identity, now, start)
        if rule.take("EventPattern"):
            warnings.append("the rule also matches events, which Duly does not; keep a rule for its pattern")
        return job | {"tags": {"source": "eventbridge-rules", "rule": rule.required("Name")}}, warnings

    return import_each([each for rule in rules for each in _by_target(rule)], convert, check)


def _by_target(rule: object) -> Iterator[tuple[tuple[object, object], Identity | None]]:
    """A rule's only target takes the rule's name. Several each add their own id to it."""
    if (
        not isinstance(rule, dict)
        or not isinstance(name := rule.get("Name"), str)
        or not NAME.fullmatch(name)
    ):
        yield (rule, None), None
        return
    arn = Arn.of_service("events", str(rule.get("Arn")), "rule/.+")
    targets = rule["Targets"] if isinstance(rule.get("Targets"), list) else []
    if len(targets) < 2:
        yield (rule, next(iter(targets), None)), Identity("default", name, arn)
        return
    for number, target in enumerate(targets, 1):
        id = str(target.get("Id", "")) if isinstance(target, dict) else ""
        yield (rule, target), Identity(name, id if NAME.fullmatch(id) else str(number), arn)


def _as_schedule(rule: Fields, target: object, arn: Arn) -> Document:
    if not (expression := rule.text("ScheduleExpression")):
        raise LeftOut("it matches events, and has no schedule")
    if service := rule.text("ManagedBy"):
        raise LeftOut(f"{quoted(service)} manages it")
    if target is None and rule.take("Targets") == []:
        raise LeftOut("it has no target")
    if not isinstance(target, dict):
        raise Refused("its Targets are missing; add what `aws events list-targets-by-rule` prints after it")
    state = rule.choice("State", "ENABLED", "DISABLED", "ENABLED_WITH_ALL_CLOUDTRAIL_MANAGEMENT_EVENTS")
    return {
        "ScheduleExpression": expression,
        "State": "DISABLED" if state == "DISABLED" else "ENABLED",
        "Description": rule.text("Description"),
        "Target": _as_target(Fields(target, "Target"), arn),
    }


def _as_target(target: Fields, rule: Arn) -> Document:
    if not (arn := Arn.parse(target.required("Arn"))):
        raise Refused("Target.Arn is not an ARN")
    target.take("Id")
    text = _input(target, rule, takes_event=arn.service in _TAKE_AN_EVENT)
    kept = ("RoleArn", "DeadLetterConfig", "RetryPolicy", "SqsParameters", "EcsParameters")
    found = {name: target.take(name) for name in kept}
    if arn.service in (*_TAKE_AN_EVENT, "ecs"):
        found |= {"Arn": str(arn), "Input": text}
    else:
        action, parameters = _action(arn, target)
        called = f"arn:{arn.partition}:scheduler:::aws-sdk:{arn.service}:{action}"
        found |= {"Arn": called, "Input": json.dumps(read_input(text) | parameters)}
    target.finish()
    return found


def _action(arn: Arn, target: Fields) -> tuple[str, Document]:
    match arn.service:
        case "codebuild":
            return "StartBuild", {"projectName": str(arn)}
        case "codepipeline":
            return "StartPipelineExecution", {"name": arn.resource}
        case "batch" if isinstance(options := target.take("BatchParameters"), dict):
            return "SubmitJob", present(jobQueue=str(arn)) | options
    raise Refused(
        f"its target in {quoted(arn.service)} is not converted; write the call as a job with a target of the "
        "type aws, or http for an API destination"
    )


def _input(target: Fields, rule: Arn, takes_event: bool) -> str | None:
    """What the target got: fixed text, or all or part of the event that EventBridge made for each firing."""
    event = {
        "version": "0",
        "id": _EVENT_ID,
        "detail-type": "Scheduled Event",
        "source": "aws.events",
        "account": rule.account,
        "time": _TIME,
        "region": rule.region,
        "resources": [str(rule)],
        "detail": {},
    }
    text, path, transformer = target.text("Input"), target.text("InputPath"), target.inner("InputTransformer")
    template, paths = transformer.text("InputTemplate"), transformer.take("InputPathsMap")
    if "<aws.scheduler." in (text or template or ""):
        raise Refused("its input has a placeholder of Scheduler's, which a rule never filled in; reword it")
    if template:
        values = {name: _at(event, each) for name, each in (paths if isinstance(paths, dict) else {}).items()}
        return _transformed(template, values | _predefined(event, rule))
    return text or (json.dumps(_at(event, path or "$")) if path or takes_event else None)


def _predefined(event: Document, rule: Arn) -> Document:
    return {
        "aws.events.rule-arn": str(rule),
        "aws.events.rule-name": rule.resource.rpartition("/")[2],
        "aws.events.event.ingestion-time": _TIME,
        "aws.events.event": {name: value for name, value in event.items() if name != "detail"},
        "aws.events.event.json": event,
    }


def _at(event: Document, path: object) -> Any:
    found: Any = event
    try:
        for step in re.findall(r"[^.\[\]]+", str(path).removeprefix("$")):
            found = found[int(step) if isinstance(found, list) else step]
    except (LookupError, TypeError, ValueError):
        raise Refused(f"its input reads {quoted(path)}, which a scheduled event does not have") from None
    return found


def _transformed(template: str, values: Document) -> str:
    """A variable is JSON where it stands alone, and loses its quotes inside a text."""

    def inside(match: re.Match[str]) -> str:
        return json.dumps(values[match[1]]).replace('"', "") if match[1] in values else match[0]

    def fill(match: re.Match[str]) -> str:
        return json.dumps(values[match[1]]) if match[1] in values else _VARIABLE.sub(inside, match[0])

    return _TEXT_OR_VARIABLE.sub(fill, template)
