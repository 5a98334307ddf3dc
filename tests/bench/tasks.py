"""The CPU time that `duly.tasks` adds to the client's call and to `verify`."""

import asyncio
import io
import statistics
import time
from functools import partial
from uuid import UUID, uuid4

from duly import Client, verify
from duly.client import in_process
from duly.tasks import Tasks
from duly.testing import Sandbox
from tests.bench.figures import table

URL = "https://app.example.com/duly"


def report(calls=1000, rounds=7):
    with Sandbox() as box:
        tasks, customer = Tasks(URL, client=box.client), uuid4()

        @tasks.task(timeout="2m")
        def remind(customer: UUID, about: str = "trial"): ...

        @tasks.task
        async def remind_async(customer: UUID, about: str = "trial"): ...

        remind.schedule(customer)
        (sent,) = box.advance(1)
        remind_async.schedule(customer)
        (sent_async,) = box.advance(1)
        bare = partial(verify, sent.body, sent.headers, box.client.get_signing_key())
        deliveries = {
            "A delivery through WSGI": _repeating(partial(_wsgi, tasks, sent)),
            "A delivery through ASGI": partial(_asgi, tasks, sent),
            "A delivery through ASGI, to an async function": partial(_asgi, tasks, sent_async),
        }
        rows = {name: _compared(_repeating(bare), each, calls, rounds) for name, each in deliveries.items()}

    # An API that does nothing, because the real one's work would drown the difference.
    stop = in_process.serve(url := f"{in_process.SCHEME}bench", lambda *_: (200, {}, b"{}"))
    client = tasks.client = Client(url)
    job = {"schedule": {"delay": "3d"}, "target": {"type": "http", "url": URL}, "timeout": "2m"}
    put = _repeating(lambda: client.put_job("a", job | {"payload": {"customer": customer}}, restart=True))
    schedule = _repeating(lambda: remind.using(delay="3d", key="user:ann@example.com").schedule(customer))
    rows = {"A schedule": _compared(put, schedule, calls, rounds)} | rows
    stop()
    heads = ("CPU time of", "`put_job` or `verify` alone", "Added by the layer")
    return table(heads, [(name, *(f"{each * 1000:.2f} ms" for each in row)) for name, row in rows.items()])


def _compared(bare, layered, calls, rounds):
    """Medians over the rounds, for one call, of all threads' time."""

    def spent(work):
        start = time.process_time()
        work(calls)
        return (time.process_time() - start) / calls

    pairs = [(spent(bare), spent(layered)) for _ in range(rounds)]
    return statistics.median(a for a, _ in pairs), statistics.median(b - a for a, b in pairs)


def _repeating(call):
    return lambda calls: [call() for _ in range(calls)]


def _wsgi(tasks, sent):
    def start(status, headers):
        assert status == "200 OK"

    environ = {f"HTTP_{name.upper().replace('-', '_')}": value for name, value in sent.headers.items()}
    body = {"wsgi.input": io.BytesIO(sent.body), "CONTENT_LENGTH": str(len(sent.body))}
    tasks.wsgi(environ | body | {"REQUEST_METHOD": "POST"}, start)


def _asgi(tasks, sent, calls):
    scope = {"type": "http", "headers": [(k.encode(), v.encode()) for k, v in sent.headers.items()]}

    async def read():
        return {"body": sent.body}

    async def send(message):
        assert message.get("status", 200) == 200

    async def main():
        for _ in range(calls):
            await tasks.asgi(scope, read, send)

    asyncio.run(main())
