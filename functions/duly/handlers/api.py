"""Called by API Gateway for each request."""

from functools import cache
from typing import Any

from duly.api import Api
from duly.handlers import wiring


@cache
def _api() -> Api:
    return Api(wiring.context(), wiring.targets())


@wiring.flushing()
def handler(event: dict[str, Any], context: Any) -> dict[str, Any]:
    return _api().resolve(event, context)
