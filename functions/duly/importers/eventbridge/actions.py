"""EventBridge Scheduler's ECS and universal targets, as the target and parameters of an `aws` job."""

import json
import re
from typing import Any

from duly.core.errors import Invalid
from duly.core.schedule.times import quoted
from duly.formats.exact_json import parse_json
from duly.importers.eventbridge.fields import Fields
from duly.importers.result import Document, Refused, present
from duly.targets.aws.action.catalog import service_model, services
from duly.targets.aws.action.parameters import token_names

PER_RUN = re.compile(r"<aws\.scheduler\.(execution-id|scheduled-time)>")
# EventBridge names a service by its SDK id. These are the ids that differ from botocore's names.
SERVICE_IDS = {
    "applicationdiscoveryservice": "discovery",
    "cloudwatchevents": "events",
    "cloudwatchlogs": "logs",
    "cognitoidentityprovider": "cognito-idp",
    "configservice": "config",
    "costandusagereportservice": "cur",
    "costexplorer": "ce",
    "databasemigrationservice": "dms",
    "directoryservice": "ds",
    "directoryservicedata": "ds-data",
    "elasticloadbalancing": "elb",
    "elasticloadbalancingv2": "elbv2",
    "elasticsearchservice": "es",
    "eventbridge": "events",
    "iotdataplane": "iot-data",
    "iotjobsdataplane": "iot-jobs-data",
    "lexmodelbuildingservice": "lex-models",
    "lexmodelsv2": "lexv2-models",
    "lexruntimeservice": "lex-runtime",
    "lexruntimev2": "lexv2-runtime",
    "marketplacemetering": "meteringmarketplace",
    "migrationhub": "mgh",
    "serverlessapplicationrepository": "serverlessrepo",
    "sfn": "stepfunctions",
}


def read_input(text: str | None) -> Document:
    try:
        value = parse_json(text or "{}")
    except Invalid as error:
        raise Refused(f"Target.Input: {error.cause}") from None
    if not isinstance(value, dict):
        raise Refused("Target.Input must be a JSON object")
    return value


def any_action(
    service_id: str, action: str, region: str | None, given: Document
) -> tuple[Document, Document]:
    """EventBridge spells names in its own way, such as DbInstanceIdentifier for DBInstanceIdentifier."""
    # Some of its ids lack the word Service at the end.
    names = SERVICE_IDS | {name.replace("-", ""): name for name in services()}
    if not (service := names.get(service_id.lower()) or names.get(f"{service_id.lower()}service")):
        raise Refused(f"its target is in {quoted(service_id)}, a service that Duly's AWS SDK does not know")
    model = service_model(service)
    if not (name := next((each for each in model.operation_names if each.lower() == action.lower()), None)):
        raise Refused(f"{service} has no action {quoted(action)} in Duly's AWS SDK")
    operation = model.operation_model(name)
    parameters = _respelled(given, operation.input_shape)
    for token in token_names(operation):
        if (value := parameters.pop(token, None)) and not PER_RUN.search(str(value)):
            raise Refused(f"Duly sets Target.Input.{token} from the run id, so a fixed one cannot be kept")
    return present(type="aws", service=service, action=name, region=region), parameters


def run_task(cluster: str, region: str, target: Fields, text: str | None) -> tuple[Document, Document]:
    """The schedule's Input is the task's overrides."""
    options = target.take("EcsParameters")
    if not isinstance(options, dict):
        raise Refused("Target.EcsParameters is missing; give what `aws scheduler get-schedule` prints")
    renamed = {"TaskDefinitionArn": "taskDefinition", "TaskCount": "count"}
    given = {renamed.get(name, str(name)): value for name, value in options.items() if value != []}
    if isinstance(tags := given.get("Tags"), list):
        given["Tags"] = [pair for tag in tags for pair in _tag_pairs(tag)]
    return any_action(
        "ecs", "RunTask", region, {"cluster": cluster} | given | present(overrides=read_input(text))
    )


def _tag_pairs(tag: object) -> list[object]:
    """A tag is a map, which tools write both as {"key": "team", "value": "a"} and as {"team": "a"}."""
    if not isinstance(tag, dict) or {str(name).lower() for name in tag} in ({"key"}, {"key", "value"}):
        return [tag]
    return [{"key": key, "value": value} for key, value in tag.items()]


def _respelled(value: Any, shape: Any) -> Any:
    """What does not fit the shape is left as it is, for the job's check to name."""
    match shape and shape.type_name, value:
        case "structure", dict() if not shape.is_document_type:
            known = {name.lower(): name for name in shape.members}
            found = {known.get(str(name).lower(), name): each for name, each in value.items()}
            if len(found) < len(value):
                raise Refused("its target has a parameter twice, in different letter case; keep one")
            return {
                name: _respelled(each, shape.members.get(name))
                for name, each in found.items()
                if each is not None
            }
        case "map", dict():
            return {key: _respelled(each, shape.value) for key, each in value.items()}
        case "list", list():
            return [_respelled(each, shape.member) for each in value]
        case "string" | "blob", dict() | list():
            return json.dumps(value)
    return value
