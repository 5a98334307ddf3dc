"""Called by API Gateway for each request."""

import os
from functools import cache
from typing import Any

from duly.api import Api, callers
from duly.handlers import wiring


@cache
def _api() -> Api:
    claim = os.environ.get("DULY_JWT_CLAIM")
    admit = (
        callers.by_claim(claim, os.environ.get("DULY_JWT_RESOURCE_SERVER")) if claim else callers.by_gateway
    )
    return Api(wiring.context(), wiring.targets(), admit)


@wiring.flushing()
def handler(event: dict[str, Any], context: Any) -> dict[str, Any]:
    return _api().resolve(event, context)
