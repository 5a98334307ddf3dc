"""The OpenAPI document: Powertools describes the requests, and the routes' own types the replies."""

import re
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any, Final

from aws_lambda_powertools.event_handler import APIGatewayHttpResolver
from pydantic import TypeAdapter

from duly.api import problems
from duly.api.routing import Route, Routes

_SCHEMAS: Final = "#/components/schemas/"
_SECURITY: Final = {
    "iam": {
        "type": "apiKey",
        "in": "header",
        "name": "Authorization",
        "description": "AWS Signature Version 4, for the service execute-api.",
        "x-amazon-apigateway-authtype": "awsSigv4",
    },
    "callback": {"type": "http", "scheme": "bearer", "description": "The attempt's callback token."},
}


def document(app: APIGatewayHttpResolver, groups: Sequence[Routes]) -> dict[str, Any]:
    described = app.get_openapi_schema(
        title="Duly", version="1", description="A job scheduler for your own AWS account."
    ).model_dump(mode="json", by_alias=True, exclude_none=True)
    routes = [route for group in groups for route in group.all]
    shapes = dict.fromkeys(
        [problems.Problem, *(shape for route in routes for shape in route.replies.values())]
    )
    references, definitions = TypeAdapter.json_schemas(
        [(shape, "serialization", TypeAdapter(shape)) for shape in shapes], ref_template=_SCHEMAS + "{model}"
    )
    schema_of = {shape: schema for (shape, _), schema in references.items()}

    for route in routes:
        operation = described["paths"][re.sub(r"<(\w+)>", r"{\1}", route.path)][route.method.lower()]
        operation["responses"] = _responses(route, schema_of)
        if "/callbacks/" in route.path:
            operation["security"] = [{"callback": []}]
        parameters = operation.get("parameters", [])
        parameters[:] = [each for each in parameters if each["name"] != "authorization"]

    schemas = described["components"]["schemas"]
    del schemas["HTTPValidationError"], schemas["ValidationError"]
    described["components"] = {"schemas": schemas | definitions["$defs"], "securitySchemes": _SECURITY}
    return described | {"security": [{"iam": []}]}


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
