"""One HTTP exchange on an open socket, under a deadline.

A socket's timeout starts again with every byte, and so do urllib3's. Here each read and write gets only what
is left of the attempt's time. A request is written once: after its first byte, silence means "unknown".
"""

import io
import re
import socket
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from http.client import HTTPException, HTTPResponse
from typing import Any, Final, cast

from duly.core.model.delivery import Result
from duly.targets.deadline import Deadline
from duly.targets.details import REPLY_BYTES
from duly.targets.http.urls import Url
from duly.targets.outcomes import Failure, not_sent

# A 202 says that the work goes on without us, so its body gets only the time to follow its headers.
_ACCEPTED_BODY_SECONDS: Final = 0.25
_MOST_HEADER_LINES: Final = 1000
_LONGEST_LINE: Final = 65_536
_COMPRESSION: Final = re.compile(r"\b(gzip|deflate|br|zstd|compress)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Request:
    method: str
    url: Url = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    """Already checked for line breaks."""
    body: bytes = field(repr=False)
    reply_bytes: int = REPLY_BYTES
    """How much of the reply's body to read."""
    has_secret: bool = False

    @property
    def all_headers(self) -> dict[str, str]:
        has_length = self.body or self.method in ("POST", "PUT", "PATCH")
        length = {"Content-Length": str(len(self.body))} if has_length else {}
        return {"Host": self.url.authority, **length, **self.headers}

    def to_bytes(self) -> bytes:
        lines = [f"{self.method} {self.url.path} HTTP/1.1"]
        lines += [f"{name}: {value}" for name, value in self.all_headers.items()]
        return "\r\n".join([*lines, "", ""]).encode("ascii") + self.body


@dataclass(frozen=True)
class Reply:
    status: int
    retry_after: str | None = None
    location: str | None = None
    start: bytes = field(default=b"", repr=False)
    reusable: bool = False
    """The connection is ready for another request."""


class _Reader(io.RawIOBase):
    def __init__(self, sock: socket.socket, deadline: Deadline) -> None:
        self._sock = sock
        self.deadline = deadline

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._sock.settimeout(self.deadline.left())
        return self._sock.recv_into(buffer)


class _Replies(io.BufferedReader):
    """Stands for the socket to each `HTTPResponse` in turn: any interim replies, and then the final one."""

    retry_after: str | None = None
    """Noted in passing, because `HTTPResponse` keeps no header of a reply that has over 100."""

    def readline(self, size: int | None = -1, /) -> bytes:
        line = super().readline(size)
        name, _, value = line.partition(b":")
        if name.lower() == b"retry-after":
            self.retry_after = value.decode("latin-1")
        return line

    def skip_headers(self) -> None:
        with suppress(OSError):
            for _ in range(_MOST_HEADER_LINES):
                if not self.readline(_LONGEST_LINE).strip():
                    return

    def makefile(self, mode: str) -> "_Replies":
        return self

    def close(self) -> None:
        """A response closes its file, which may already hold the next one's bytes."""


def exchange(sock: socket.socket, request: Request, deadline: Deadline) -> Reply:
    """Raises `Failure` unless a final status came back."""
    whole = _write(sock, request.to_bytes(), deadline)
    reader = _Reader(sock, deadline)
    lines = _Replies(reader)
    replies = cast(socket.socket, lines)
    response = HTTPResponse(replies, method=request.method)
    try:
        response.begin()
        while not _is_final(response):
            response = HTTPResponse(replies, method=request.method)
            response.begin()
    except (OSError, HTTPException, ValueError) as error:
        if _is_final(response):  # The status decides, even when the headers after it cannot be read.
            if response.status >= 400:
                lines.skip_headers()
            return Reply(response.status, lines.retry_after)
        raise Failure(_unanswered(error, deadline)) from None
    if response.status == 202:
        reader.deadline = deadline.within(_ACCEPTED_BODY_SECONDS)
    start, ended = _read_start(response, request.reply_bytes)
    if _COMPRESSION.search(response.getheader("Content-Encoding", "")):
        start = b""
    reusable = whole and ended and response.status >= 200 and not response.will_close
    return Reply(
        response.status, response.headers["Retry-After"], response.headers["Location"], start, reusable
    )


def _is_final(response: HTTPResponse) -> bool:
    """`status` is a number only once its line has been read. No reply follows a 101."""
    return response.status == 101 or response.status in range(200, 1000)


def _unanswered(error: Exception, deadline: Deadline) -> Result:
    if isinstance(error, TimeoutError):
        return Result("timeout", detail=f"no complete reply within {deadline}")
    if isinstance(error, OSError):
        return Result("lost", detail=f"the connection ended before a reply: {error.strerror or error}")
    return Result("lost", detail=f"the reply is not HTTP ({type(error).__name__})")


def _write(sock: socket.socket, data: bytes, deadline: Deadline) -> bool:
    """Whether all of it went. A target may answer and hang up without reading it all."""
    rest = memoryview(data)
    try:
        sock.settimeout(deadline.left())
    except TimeoutError:
        raise not_sent(f"the timeout of {deadline} passed before the request could be sent") from None
    with suppress(OSError):
        while rest := rest[sock.send(rest) :]:
            sock.settimeout(deadline.left())
    return not rest


def _read_start(response: HTTPResponse, most: int) -> tuple[bytes, bool]:
    """The status has settled the outcome, so a body that is slow or broken only shortens the detail."""
    start = b""
    with suppress(OSError, HTTPException, ValueError):
        while len(start) < most:
            piece = response.read1(most - len(start))
            if not piece:
                return start, not response.length
            start += piece
    return start, False
