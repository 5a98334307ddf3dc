"""The OpenAPI document: Powertools describes the requests, and the routes' own types the replies."""

import json
import re
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any, Final, get_type_hints

from aws_lambda_powertools.event_handler import APIGatewayHttpResolver
from pydantic import TypeAdapter

from duly.api import problems
from duly.api.routing import Route

_SCHEMAS: Final = "#/components/schemas/"
_SECURITY: Final = {
    "iam": {
        "type": "apiKey",
        "in": "header",
        "name": "Authorization",
        "description": "AWS Signature Version 4, for the service execute-api.",
        "x-amazon-apigateway-authtype": "awsSigv4",
    },
    "api_key": {"type": "http", "scheme": "bearer", "description": "An API key, at the URL for keys."},
    "callback": {"type": "http", "scheme": "bearer", "description": "The attempt's callback token."},
}


def document(app: APIGatewayHttpResolver, routes: Sequence[Route]) -> dict[str, Any]:
    described = app.get_openapi_schema(
        title="Duly", version="1", description="A job scheduler for your own AWS account."
    ).model_dump(mode="json", by_alias=True, exclude_none=True)
    shapes = dict.fromkeys(
        [problems.Problem, *(shape for route in routes for shape in route.replies.values())]
    )
    references, definitions = TypeAdapter.json_schemas(
        [(shape, "serialization", TypeAdapter(shape)) for shape in shapes], ref_template=_SCHEMAS + "{model}"
    )
    schema_of = {shape: schema for (shape, _), schema in references.items()}

    schemas = described["components"]["schemas"]
    for route in routes:
        operation = described["paths"][re.sub(r"<(\w+)>", r"{\1}", route.path)][route.method.lower()]
        _complete_request(operation, route, schemas)
        operation["responses"] = _responses(route, schema_of)

    # Powertools also lists the models of queries, and of its own error replies.
    schemas |= definitions["$defs"]
    _for_generators(described["paths"], schemas)
    used = _referred_to(described["paths"], schemas)
    described["components"] = {
        "schemas": {name: schemas[name] for name in sorted(used)},
        "securitySchemes": _SECURITY,
    }
    return described | {"security": [{"iam": []}]}


def _complete_request(operation: dict[str, Any], route: Route, schemas: dict[str, Any]) -> None:
    """Adds what Powertools leaves out: a query's limits, that a body is optional, and who may call."""
    models = get_type_hints(route.handler)
    if route.role in ("any", "read", "manage"):
        operation["security"] = [{"iam": []}, {"api_key": []}]
    for parameter in list(operation.get("parameters", ())):
        if parameter["name"] == "authorization":
            operation["parameters"].remove(parameter)
            operation["security"] = [{"callback": []}]
        elif parameter["in"] != "path":
            is_query = parameter["in"] == "query"
            schema = (
                schemas[models["query"].__name__]["properties"][parameter["name"]]
                if is_query
                else parameter["schema"]
            )
            # Only JSON has a null.
            parameter["schema"] = schema["anyOf"][0] | {k: v for k, v in schema.items() if k != "anyOf"}
    if body := operation.get("requestBody"):
        model = schemas.get(models["body"].__name__)
        body["required"] = model is None or "required" in model


def _for_generators(paths: dict[str, Any], schemas: dict[str, Any]) -> None:
    """Says the same things in the forms from which code generators make good types."""
    for schema in schemas.values():
        for field in schema.get("properties", {}).values():
            field.pop("title", None)
            # openapi-typescript makes a field with a default required, in requests too.
            if (default := field.pop("default", None)) not in (None, "", [], {}):
                field["description"] = (
                    f"{field.get('description', '')} Default: {json.dumps(default)}.".lstrip()
                )
    put, _ = schemas["Batch"]["properties"]["put"]["anyOf"]
    put["additionalProperties"] = {"$ref": _SCHEMAS + "JobDocument"}

    schemas["JobPatch"] = _as_patch(schemas["JobDocument"], schemas) | {
        "title": "JobPatch",
        "description": "A JSON merge patch of a job. Null removes a field.",
    }
    patch, _ = schemas["Batch"]["properties"]["patch"]["anyOf"]
    body = paths["/v1/namespaces/{namespace}/jobs/{id}"]["patch"]["requestBody"]["content"][
        "application/json"
    ]
    patch["additionalProperties"] = body["schema"] = {"$ref": _SCHEMAS + "JobPatch"}


def _as_patch(schema: dict[str, Any], schemas: dict[str, Any]) -> dict[str, Any]:
    """Nothing is required, at any depth, and a null removes an entry."""
    if "$ref" in schema:
        return _as_patch(schemas[schema["$ref"].removeprefix(_SCHEMAS)], schemas)
    patch = {key: value for key, value in schema.items() if key != "required"}
    if "anyOf" in schema:
        patch["anyOf"] = [_as_patch(each, schemas) for each in schema["anyOf"]]
    if "properties" in schema:
        patch["properties"] = {name: _as_patch(each, schemas) for name, each in schema["properties"].items()}
    if isinstance(values := schema.get("additionalProperties"), dict):
        patch["additionalProperties"] = {"anyOf": [values, {"type": "null"}]}
    return patch


def _referred_to(root: object, schemas: dict[str, Any]) -> set[str]:
    found, waiting = set[str](), [root]
    while waiting:
        names = set(re.findall(rf'"{_SCHEMAS}(\w+)"', json.dumps(waiting.pop()))) - found
        found |= names
        waiting += [schemas[name] for name in names]
    return found


def _responses(route: Route, schema_of: dict[Any, Any]) -> dict[str, Any]:
    problem = {problems.MEDIA_TYPE: {"schema": schema_of[problems.Problem]}}
    return {
        str(status): {
            "description": HTTPStatus(status).phrase,
            "content": {"application/json": {"schema": schema_of[shape]}}
            | (problem if status >= 400 else {}),
        }
        for status, shape in route.replies.items()
    } | {"default": {"description": "What was wrong, and what to do about it.", "content": problem}}
