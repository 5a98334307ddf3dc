"""The receiver as ASGI, WSGI and Lambda call it. A function always starts on a thread that may block."""

import asyncio
import base64
import threading
from collections.abc import Awaitable, Callable, Mapping, MutableMapping
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, Final, TypeVar

from duly.client.headers import Headers
from duly.tasks.attempt import Answer, Wait

T = TypeVar("T")
Receive = Callable[[bytes, Headers, Wait], Answer]
Message = MutableMapping[str, Any]

MOST_BYTES: Final = 2**20
"""Of a request. Duly's largest is a quarter of this."""
# Not the loop's own few threads, which also look up host names. A thread is made only when none is idle.
_threads: Final = ThreadPoolExecutor(1000, thread_name_prefix="duly-task")


def on_a_new_loop(work: Awaitable[object]) -> object:
    # On another thread, because this one may be running a loop already.
    return _threads.submit(copy_context().run, lambda: asyncio.run(awaiting(work))).result()


async def awaiting(work: Awaitable[object]) -> object:
    try:
        return await work
    except SystemExit as error:  # It would end the loop, and so the server.
        raise RuntimeError("the task called sys.exit()") from error


async def _off_the_loop(work: Callable[[], T]) -> T:
    return await asyncio.wrap_future(_threads.submit(copy_context().run, work))


@dataclass(frozen=True)
class Asgi:
    """A class, because servers take a bound method for an application of ASGI's older kind."""

    receive: Receive

    async def __call__(
        self, scope: Message, read: Callable[[], Awaitable[Message]], send: Callable[[Any], Awaitable[None]]
    ) -> None:
        if scope["type"] == "lifespan":
            for _ in ("startup", "shutdown"):
                await send({"type": f"{(await read())['type']}.complete"})
        if scope["type"] != "http":
            return
        body, more, loop = bytearray(), True, asyncio.get_running_loop()
        while more and len(body) <= MOST_BYTES:
            message = await read()
            body += message.get("body", b"")
            more = message.get("more_body", False)

        def wait(work: Awaitable[object]) -> object:
            return asyncio.run_coroutine_threadsafe(awaiting(work), loop).result()

        answer = await _off_the_loop(lambda: self.receive(bytes(body), scope["headers"], wait))
        headers = [(name.lower().encode(), value.encode()) for name, value in answer.headers.items()]
        await send({"type": "http.response.start", "status": answer.status_code, "headers": headers})
        await send({"type": "http.response.body", "body": answer.body})
        if answer.rest:
            await _off_the_loop(answer.rest)


def wsgi(receive: Receive, environ: dict[str, Any], start_response: Callable[..., object]) -> list[bytes]:
    stated = environ.get("CONTENT_LENGTH") or ""
    # A body that a proxy sends in chunks has no length, and only some servers can say where it ends.
    length = int(stated) if stated.isdecimal() else MOST_BYTES * environ.get("wsgi.input_terminated", False)
    answer = receive(environ["wsgi.input"].read(min(length, MOST_BYTES + 1)), environ, on_a_new_loop)
    start_response(f"{answer.status_code} {HTTPStatus(answer.status_code).phrase}", [*answer.headers.items()])
    if answer.rest:
        threading.Thread(target=answer.rest).start()
    return [answer.body]


def lambda_(receive: Receive, event: Mapping[str, Any]) -> dict[str, Any]:
    if "requestContext" not in event:
        raise TypeError("the event is not an HTTP request; give Tasks this function's URL, or an API's")
    text = event.get("body") or ""
    body = base64.b64decode(text) if event.get("isBase64Encoded") else text.encode()
    answer = receive(body, event.get("headers") or event.get("multiValueHeaders") or {}, on_a_new_loop)
    # Lambda freezes a function that has replied. Duly does not need the reply once the work has called back.
    if answer.rest:
        answer.rest()
    return {"statusCode": answer.status_code, "headers": answer.headers, "body": answer.body.decode()}
