"""Puts the routes on Powertools' resolver, and answers whatever they raise with a problem document."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any, Final, get_type_hints
from urllib.parse import quote, unquote

from aws_lambda_powertools.event_handler import APIGatewayHttpResolver
from aws_lambda_powertools.event_handler.middlewares import NextMiddleware
from aws_lambda_powertools.event_handler.openapi.exceptions import RequestValidationError
from aws_lambda_powertools.utilities.data_classes import APIGatewayProxyEventV2

from duly.api import callers, events, openapi, problems
from duly.api.inputs import request_body
from duly.api.inputs.fields import suggestion
from duly.api.inputs.validation_errors import refusal_of
from duly.api.problems import Problem
from duly.api.routes.groups import GROUPS, ROUTES
from duly.api.routing import CALL, Call, Reply, Route, reply
from duly.core.errors import Invalid
from duly.core.schedule.times import quoted
from duly.engine.operations.jobs import Jobs
from duly.engine.operations.namespace.maintenance import refuse_if_retired
from duly.engine.operations.namespace.named import NamedThings
from duly.engine.operations.runs import Runs
from duly.engine.store.context import Context
from duly.formats import exact_json
from duly.ports import Targets

_PATHS: Final = [(route, re.compile(re.sub(r"<\w+>", "[^/]+", re.escape(route.path)))) for route in ROUTES]
_WRITES_WHEN_RETIRED: Final = ("retire", "undo_retirement", "revoke_api_key", "cancel_run")
"""A key can still read, so it must be possible to revoke it. A move waits for each run in flight."""
DESPITE_RETIREMENT: Final = "dulyDespiteRetirement"
"""A key of the event itself, where API Gateway puts nothing that a caller sends."""
_HEADERS_OF: Final = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "5"},
}


class Api:
    """Serves one request at a time in a process, because Powertools keeps the event on a class."""

    def __init__(self, context: Context, targets: Targets, admit: callers.Admit = callers.by_gateway) -> None:
        self._admit = admit
        context = self._context = context.for_api()
        self._engine = Jobs(context, targets), Runs(context), NamedThings(context), targets

    def resolve(self, event: dict[str, Any], lambda_context: Any) -> dict[str, Any]:
        try:
            # First, so that a caller who is refused costs little, and learns nothing about the request.
            by = self._admit(event, self._context)
        except Exception as error:
            return _result(_answer(problems.problem_for(error, self._context.telemetry)))
        outside = CALL.set(Call(self._context, *self._engine, by, _document))
        try:
            request = APIGatewayProxyEventV2(events.as_json_request(event))
            allowed = {route.method: route for route, path in _PATHS if path.fullmatch(request.path)}
            if route := allowed.get(request.http_method.upper()):
                if _is_closed_by_retirement(route) and not event.get(DESPITE_RETIREMENT):
                    refuse_if_retired(self._context)
                # Unescaped, an id with an odd character matches no route, and a final line break is dropped.
                path = quote(request.raw_path, errors="surrogatepass")
                return _resolver().resolve(request.raw_event | {"rawPath": path}, lambda_context)
            refused = _answer_no_route(request, ", ".join(allowed))
        except Exception as error:
            refused = _answer_error(error)
        finally:
            CALL.reset(outside)
        return _result(refused)


def _result(refused: Reply) -> dict[str, Any]:
    return {"statusCode": refused.status_code, "headers": refused.headers, "body": refused.body}


@cache
def _resolver() -> APIGatewayHttpResolver:
    app = APIGatewayHttpResolver(
        enable_validation=True, debug=False, json_body_deserializer=request_body.read_object
    )
    for group in GROUPS:
        for route in group.all:
            app.route(
                route.path,
                route.method,
                operation_id=route.handler.__name__,
                summary=route.handler.__doc__,
                tags=[group.name],
                middlewares=[_stray_check(get_type_hints(route.handler))],
            )(route.handler)
    app.exception_handler(Exception)(_answer_error)
    return app


@cache
def _document() -> str:
    return exact_json.compact(openapi.document(_resolver(), ROUTES))


def _is_closed_by_retirement(route: Route) -> bool:
    writes = route.method != "GET" and route.role in ("manage", "admin")
    return writes and route.handler.__name__ not in _WRITES_WHEN_RETIRED


def _stray_check(models: dict[str, Any]) -> Callable[..., Reply]:
    """A `dry_run` that is misspelt, or is in the wrong part of the request, must not be a real run."""
    in_query, in_body = (list(getattr(models.get(part), "model_fields", ())) for part in ("query", "body"))

    def refuse_strays(app: APIGatewayHttpResolver, next_middleware: NextMiddleware) -> Reply:
        for name in app.current_event.query_string_parameters:
            if name not in in_query:
                fix = "put it in the body" if name in in_body else suggestion(name, in_query)
                raise Invalid(f"is not a query parameter of this route; {fix}", request_body.place_of(name))
        if "body" not in models:
            for name in app.current_event.json_body:
                fix = "put it in the query" if name in in_query else "remove it"
                raise Invalid(
                    f"is in the body, and this route takes none; {fix}", request_body.place_of(name)
                )
        return next_middleware(app)

    return refuse_strays


def _as_sent(error: dict[str, Any]) -> dict[str, Any]:
    # A location starts with the part of the request, and in a query goes on with the model's own name.
    part, *place = error["loc"]
    if part == "path":
        error = error | {"input": unquote(error["input"], errors="surrogatepass")}
    return error | {"loc": place[1:] if part == "query" else place}


def _answer_error(error: Exception) -> Reply:
    if isinstance(error, RequestValidationError):
        error = refusal_of(map(_as_sent, error.errors()))
    return _answer(problems.problem_for(error, CALL.get().context.telemetry))


def _answer_no_route(event: APIGatewayProxyEventV2, allowed: str) -> Reply:
    if allowed:
        detail = f"This path does not take {quoted(event.http_method)}. Use {allowed}."
        return _answer(problems.problem(405, detail), Allow=allowed)
    fix = "Remove the final slash." if event.path[1:].endswith("/") else "GET /v1/openapi.json lists them."
    return _answer(problems.problem(404, f"There is no route at {event.path[:300]!a}. {fix}"))


def _answer(problem: Problem, **headers: str) -> Reply:
    status = problem["status"]
    return reply(problem, status, _HEADERS_OF.get(status, {}) | headers, problems.MEDIA_TYPE)
