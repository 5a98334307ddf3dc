"""`duly ui`: the console on loopback, with its requests signed and passed to one deployment."""

import contextlib
import re
import secrets
from collections.abc import Callable
from typing import Final

from duly.client import Client, DulyError
from duly.client.calls import refusal_by_gateway
from duly.console.private import PARAMETER
from duly.console.site import mount
from duly.loopback import App, LoopbackServer, Request, Response, listen, problem

# No dot segment, escape or doubled slash, so that nothing on the way can read the path as one outside /v1/.
_API_PATH: Final = re.compile(r"/v1(/[A-Za-z0-9][A-Za-z0-9._-]*)+")
_SENT: Final = ("content-type", "idempotency-key", "if-match", "if-none-match")
_RETURNED: Final = ("Content-Type", "ETag", "Retry-After")
_RESTART: Final = (
    "If it still fails once you have renewed them, restart `duly ui`, which reads keys only once"
)


def forward(client: Client) -> App:
    def send(request: Request) -> Response:
        if not _API_PATH.fullmatch(request.path):
            return problem(404, "that is no path of the API; a name holds only letters, digits and . _ -")
        path = f"{request.path}?{request.query}" if request.query else request.path
        headers = {name: request.headers[name] for name in _SENT if name in request.headers}
        try:
            reply = client.request(request.method, path, body=request.body or None, headers=headers)
        except DulyError as error:
            return problem(502, str(error))
        if refusal := refusal_by_gateway(reply):
            return problem(reply.status, f"{client.url} answered {refusal}. {_RESTART}")
        returned = {name: reply.headers[name] for name in _RETURNED if name in reply.headers}
        return Response(reply.status, returned, reply.body)

    return send


def _announce(url: str) -> None:
    print(f"The console is at {url}. Ctrl-C stops it.", flush=True)


def serve(
    client: Client, port: int, ready: Callable[[str], object] = _announce, *, private: bool = True
) -> None:
    """Serves until interrupted. Port 0 picks a free one; `ready` is given the address to open.

    If `private`, that address holds a secret, and a request without it is refused.
    """
    secret = secrets.token_urlsafe(32) if private else None
    app = mount(forward(client), namespace=client.namespace, api_url=client.url, secret=secret)
    with LoopbackServer(listen(port), app) as server, contextlib.suppress(KeyboardInterrupt):
        ready(f"{server.url}/?{PARAMETER}={secret}" if secret else server.url)
        server.serve_forever()
