"""The API's routes, as API Gateway names them."""

from typing import Final

from duly.api.app import GROUPS
from duly.api.routes import callbacks
from duly.api.routing import Routes


def _keys(*groups: Routes) -> list[str]:
    """As API Gateway writes a route: `GET /v1/namespaces/{namespace}/jobs`."""
    braces = str.maketrans("<>", "{}")
    return [f"{route.method} {route.path.translate(braces)}" for group in groups for route in group.all]


CALLBACKS: Final = _keys(callbacks.routes)
"""These carry a token of Duly's own in place of a signature."""
SIGNED: Final = [key for key in _keys(*GROUPS) if key not in CALLBACKS]
