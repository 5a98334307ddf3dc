"""The API's routes, as API Gateway names them: `GET /v1/namespaces/{namespace}/jobs`."""

from typing import Final

from duly.api.routes.groups import ROUTES

_BRACES: Final = str.maketrans("<>", "{}")
_ROLES: Final = {f"{route.method} {route.path.translate(_BRACES)}": route.role for route in ROUTES}

CALLBACKS: Final = [key for key, role in _ROLES.items() if role == "callback"]
"""These carry a token of Duly's own in place of a signature."""
SIGNED: Final = [key for key, role in _ROLES.items() if role != "callback"]
