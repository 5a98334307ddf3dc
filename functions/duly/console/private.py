"""Keeps the machine's other users out of `duly ui`."""

import hmac
from typing import Final

from duly.loopback import App, Request, Response, problem

PARAMETER: Final = "secret"
# Not a cookie, which a browser would also send to every other port of this machine.
_HEADER: Final = "duly-console-secret"
_REFUSAL: Final = (
    "This console is private. In this browser, open the whole address that `duly ui` printed, "
    "then come back here and reload. That address changes each time the command starts."
)


def require(secret: str, app: App) -> App:
    def guard(request: Request) -> Response:
        given = request.headers.get(_HEADER, "")
        return (
            app(request) if hmac.compare_digest(given.encode(), secret.encode()) else problem(403, _REFUSAL)
        )

    return guard
