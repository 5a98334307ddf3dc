"""An HTTP server for this machine's own user, behind `duly dev` and `duly ui`.

It asks for no credentials, so it must not answer a web page that the user happens to have open. A page
gives itself away by its `Origin`, or, after DNS rebinding, by its `Host`.
"""

import contextlib
import errno
import json
import re
import socket
import socketserver
import sys
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any, Final

from duly.core.errors import Refusal

ADDRESS: Final = "127.0.0.1"
MAX_BODY: Final = 6 * 1024 * 1024
"""What Lambda takes in one request."""

_IDLE_SECONDS: Final = 75
_OWN_HOST = re.compile(
    r"(127\.0\.0\.1|\[::1\]|([a-z0-9-]+\.)*localhost)(:\d{1,5})?", re.ASCII | re.IGNORECASE
)
_SET_HERE: Final = frozenset({"content-length", "transfer-encoding", "connection", "date"})


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    """As it was sent, still percent-encoded."""
    query: str = ""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Names in lower case; a repeated header's values are joined by commas."""
    body: bytes = field(default=b"", repr=False)


@dataclass(frozen=True)
class Response:
    status: int
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytes = field(default=b"", repr=False)


App = Callable[[Request], Response]


class CannotListen(Refusal):
    """The port is taken, forbidden or no port at all."""


def problem(status: int, detail: str) -> Response:
    """An error in the API's own form."""
    document = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status, "detail": detail}
    return Response(status, {"Content-Type": "application/problem+json"}, json.dumps(document).encode())


def is_foreign(host: str, origin: str | None) -> bool:
    """Whether a request was addressed to another name, or sent by a page that this server did not serve."""
    return not _OWN_HOST.fullmatch(host) or (
        origin is not None and origin.lower() != f"http://{host.lower()}"
    )


def listen(port: int, option: str = "--port") -> socket.socket:
    """A listening socket; port 0 picks a free one. `option` is how the user chooses another."""
    if not 0 <= port <= 65_535:
        raise CannotListen(
            f"{port} is not a port. Give {option} a number from 1 to 65535, or 0 for a free one."
        )
    try:
        listener = socket.create_server((ADDRESS, port), backlog=1024)
    except OSError as error:
        cause = "is already in use" if error.errno == errno.EADDRINUSE else f"is refused ({error.strerror})"
        raise CannotListen(
            f"Port {port} {cause}. Choose another with {option}, or let {option} 0 pick a free one."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    return f"http://{ADDRESS}:{listener.getsockname()[1]}"


class LoopbackServer(socketserver.ThreadingTCPServer):
    """Serves `app` on a socket from `listen`, with a thread for each connection."""

    daemon_threads = True

    def __init__(self, listener: socket.socket, app: App) -> None:
        socketserver.BaseServer.__init__(self, listener.getsockname(), _Connection)
        self.socket = listener
        self.app = app
        self.url = url_of(listener)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # A client that hangs up is no fault of ours.
            super().handle_error(request, client_address)


class _BadRequest(Exception):
    def __init__(self, status: int, detail: str) -> None:
        self.response = problem(status, detail)


class _Connection(BaseHTTPRequestHandler):
    server: LoopbackServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = _IDLE_SECONDS

    def __getattr__(self, name: str) -> Callable[[], None]:
        if name.startswith("do_"):  # Which methods exist is for the app to say.
            return self._answer
        raise AttributeError(name)

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _answer(self) -> None:
        try:
            request = self._read()
        except _BadRequest as error:
            self.close_connection = True
            self._write(error.response)
            self._linger()
            return
        try:
            response = self.server.app(request)
        except Exception as error:
            # Without the exception's text, which could quote the request.
            trace = "".join(traceback.format_tb(error.__traceback__))
            print(f"{trace}{type(error).__name__}", file=sys.stderr, flush=True)
            response = problem(500, "Duly failed to answer; its output has the traceback")
        self._write(response)

    def _read(self) -> Request:
        headers: dict[str, str] = {}
        for name, value in self.headers.items():
            name = name.lower()
            headers[name] = f"{headers[name]},{value}" if name in headers else value
        if is_foreign(headers.get("host", ""), headers.get("origin")):
            raise _BadRequest(
                403, f"this server answers only this machine's own programs; use {self.server.url}"
            )
        path, _, query = self.path.partition("?")
        return Request(self.command, path, query, headers, self._read_body(headers))

    def _read_body(self, headers: Mapping[str, str]) -> bytes:
        encoding, length = headers.get("transfer-encoding"), headers.get("content-length")
        if encoding is None:
            if not re.fullmatch(r"[0-9]{1,18}", (length or "0").strip()):
                raise _BadRequest(400, "Content-Length must be one whole number of bytes")
            return self._take(int(length or 0), already=0)
        if encoding.strip().lower() != "chunked" or length is not None:
            raise _BadRequest(400, "send the body with either Content-Length or Transfer-Encoding: chunked")
        body = bytearray()
        while size := self._chunk_size():
            body += self._take(size, already=len(body))
            self.rfile.readline(2)
        if self.rfile.readline(2).strip():
            raise _BadRequest(400, "trailers are not accepted; send them as headers")
        return bytes(body)

    def _chunk_size(self) -> int:
        match = re.fullmatch(rb"([0-9A-Fa-f]{1,15})(;.*)?\r?\n", self.rfile.readline(1024))
        if not match:
            raise _BadRequest(400, "a chunk of the body does not start with its size")
        return int(match[1], 16)

    def _take(self, size: int, already: int) -> bytes:
        if already + size > MAX_BODY:
            raise _BadRequest(
                413, f"the body is over the limit of {MAX_BODY // 2**20} MiB; send less at once"
            )
        data = self.rfile.read(size)
        if len(data) < size:
            raise _BadRequest(400, "the body ended before its stated length")
        return data

    def _write(self, response: Response) -> None:
        self.send_response_only(response.status)
        self.send_header("Date", self.date_time_string())
        for name, value in response.headers.items():
            if name.lower() not in _SET_HERE:
                self.send_header(name, re.sub(r"[\r\n]", " ", value))
        bodiless = response.status in (HTTPStatus.NO_CONTENT, HTTPStatus.NOT_MODIFIED)
        if not bodiless:
            self.send_header("Content-Length", str(len(response.body)))
        if self.close_connection:
            self.send_header("Connection", "close")
        self.end_headers()
        if self.command != "HEAD" and not bodiless:
            self.wfile.write(response.body)

    def _linger(self) -> None:
        """Closing on unread bytes resets the connection, and the client would never see the refusal."""
        with contextlib.suppress(OSError):
            self.connection.shutdown(socket.SHUT_WR)
            self.connection.settimeout(1)
            left = 10 * MAX_BODY
            while left > 0 and (data := self.connection.recv(2**16)):
                left -= len(data)
