"""The real API over the in-memory world, on a loopback port, with a network that can be made to fail."""

import json
import shlex
import socket
import threading
from collections import deque
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

from duly.api import Api, callers
from duly.cli import app
from duly.cli.output import views
from duly.client import Client, calls
from duly.local.gateway import Gateway
from duly.loopback import ADDRESS, LoopbackServer, Response, listen, url_of
from duly.targets import TargetSettings, build_targets
from tests.support.world import VirtualClock, World

HOOK = "https://example.com/hook"
QUEUE = "arn:aws:sqs:us-east-1:123456789012:work"


def job(**fields):
    """Schedule fields and job fields side by side; hourly unless one says otherwise."""
    when = {name: fields.pop(name) for name in ("at", "delay", "cron", "every") if name in fields}
    return {
        "schedule": when or {"every": "1h"},
        "target": {"type": "http", "url": HOOK},
        "jitter": 0,
    } | fields


class _HangUp(dict):
    def items(self):
        raise ConnectionResetError


@contextmanager
def serving(application, listener=None):
    """The URL of `application`, by default on a free port."""
    # As many threads as a browser makes requests at a time. Starting 32 takes longer than most tests.
    with LoopbackServer(listener or listen(0), application, threads=6) as server:
        thread = threading.Thread(target=server.serve_forever, args=[0.005])
        thread.start()
        try:
            yield server.url
        finally:
            server.shutdown()
            thread.join()


@cache
def _lasting_connection():
    listener = listen(0)
    return listener, socket.create_connection(listener.getsockname(), source_address=(ADDRESS, 0))


def closed_url():
    """The port of a client's socket. Another worker's server could take one that was merely free."""
    _, client = _lasting_connection()
    return url_of(client)


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


class Served:
    """Also the CLI's clock: while a command sleeps, the world runs."""

    def __init__(self, capsys):
        targets = build_targets(TargetSettings(open_access=True), VirtualClock(0))
        self.world = World(targets=targets)
        self.requests, self.waits = [], []
        apis = (Api(self.world.context, targets, admit) for admit in (callers.by_gateway, callers.by_key))
        self._api = Gateway(*(api.resolve for api in apis))
        self._faults = deque()
        self._capsys = capsys

    def lose_reply(self, method, ending="", then=lambda: None):
        """The next such request takes effect, `then` happens, and the connection is cut."""

        def fault(request):
            self._api(request)
            then()
            return Response(200, _HangUp())

        self._faults.append((method, ending, fault))

    def lose_request(self, method, ending=""):
        self._faults.append((method, ending, lambda request: Response(200, _HangUp())))

    def answer(self, method, ending, response):
        """The next such request is answered by something in front of Duly."""
        self._faults.append((method, ending, lambda request: response))

    def before(self, method, ending, action):
        self._faults.append((method, ending, lambda request: (action(), self._api(request))[1]))

    def sent(self, method, ending=""):
        return [each for each in self.requests if each.method == method and each.path.endswith(ending)]

    def __call__(self, request):
        self.requests.append(request)
        if (
            self._faults
            and request.method == self._faults[0][0]
            and request.path.endswith(self._faults[0][1])
        ):
            return self._faults.popleft()[2](request)
        return self._api(request)

    def now(self):
        return self.world.now

    monotonic = now

    def sleep(self, seconds):
        self.world.advance(seconds)

    def run(self, command, *more):
        """Runs `duly` with a command line as a shell would split it."""
        self._capsys.readouterr()
        code = app.run([*shlex.split(command), *map(str, more)])
        return Outcome(code, *self._capsys.readouterr())

    def ok(self, command, *more):
        outcome = self.run(command, *more)
        assert outcome.code == 0, outcome.err
        return outcome


@contextmanager
def served(monkeypatch, capsys):
    duly = Served(capsys)
    with serving(duly) as duly.url, Client(duly.url) as duly.client:
        monkeypatch.setattr(calls, "sleep", duly.waits.append)
        monkeypatch.setattr(views, "clock", duly)
        monkeypatch.setenv("DULY_URL", duly.url)
        yield duly
