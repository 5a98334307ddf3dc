"""The console in front of the real API, over the in-memory engine."""

import json
import os
import shutil
import threading
from contextlib import contextmanager

from duly.api import Api
from duly.api.grants import allow, of_role
from duly.console import mount
from duly.core.model.delivery import Result
from duly.local.gateway import Gateway
from duly.loopback import Request, Response, problem
from duly.targets import TargetSettings, build_targets
from tests.support.world import START, TARGET, VirtualClock, World

OK = Result("succeeded", status=200)
REJECTED = Result("error", status=404, detail="No such report.", rejected=True)
BUSY = Result("error", status=503, detail="Try later.")
TIMEOUT = Result("timeout")

# The world makes the deliveries; these only check a job as it is stored.
_CHECKS = build_targets(TargetSettings(open_access=True), VirtualClock(START))

QUIET_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]


def find_chromium():
    chosen = os.environ.get("CHROMIUM")
    names = (
        [chosen] if chosen else ["chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"]
    )
    return next(filter(None, map(shutil.which, names)), None)


class Site:
    """`answers` gives a job's target its result. `intercept` may answer a request in the API's place."""

    def __init__(self):
        self.world, self.answers, self.requests = World(targets=_CHECKS), {}, []
        self.world.answer = lambda delivery: self.answers.get(delivery.job_id, OK)
        self.intercept = lambda request: None
        self._api, self._gateway = Api(self.world.context, self.world), Gateway(self._resolve)
        self.caller = "arn:aws:iam::123456789012:role/on-call"
        self._lock = threading.Lock()
        self.app = mount(self.api)

    def _resolve(self, event, invocation):
        event["requestContext"]["authorizer"]["iam"]["userArn"] = self.caller
        return self._api.resolve(event, invocation)

    def api(self, request):
        self.requests.append(request)
        return self.intercept(request) or self.answer(request)

    def answer(self, request):
        with self._lock:
            return self._gateway(request)

    def advance(self, seconds):
        with self._lock:
            self.world.advance(seconds)

    def call(self, method, path, body=None, namespace="default"):
        """The test's own use of the API, which `requests` leaves out."""
        path, _, query = f"/v1/namespaces/{namespace}/{path}".partition("?")
        data = b"" if body is None else json.dumps(body).encode()
        reply = self.answer(Request(method, path, query, {"content-type": "application/json"}, data))
        assert reply.status < 300, reply.body
        return json.loads(reply.body)

    def put(self, id, schedule=None, answer=OK, namespace="default", **fields):
        self.answers[id] = answer
        job = {"schedule": schedule or {"cron": "* * * * *"}, "target": TARGET, "jitter": 0} | fields
        return self.call("PUT", f"jobs/{id}", job, namespace)

    def report(self, verb, token, body):
        headers = {"content-type": "application/json", "authorization": f"Bearer {token}"}
        reply = self.answer(Request("POST", f"/v1/callbacks/{verb}", "", headers, json.dumps(body).encode()))
        assert reply.status == 200, reply.body

    def runs(self, id):
        """Newest first."""
        return self.call("GET", f"jobs/{id}/runs?limit=100")["items"]

    def lose_next_reply(self, method, ending, unless=b"dry_run"):
        """The API acts on the next such request, and its answer never reaches the browser."""

        def lose(request):
            if request.method != method or not request.path.endswith(ending) or unless in request.body:
                return None
            self.intercept = lambda request: None
            self.answer(request)
            return problem(502, "no reply")

        self.intercept = lose

    @contextmanager
    def slow(self, method, ending):
        """Such requests wait until the block ends."""
        released = threading.Event()

        def hold(request):
            if request.method == method and request.path.endswith(ending):
                released.wait(30)

        self.intercept = hold
        try:
            yield
        finally:
            released.set()

    def let_only_read(self):
        """Refuses what `grant_read` does not cover, as API Gateway would."""
        allowed, forbidden = of_role("read", "default"), Response(403, {}, b'{"message": "Forbidden"}')
        self.intercept = lambda request: None if allow(allowed, request.method, request.path) else forbidden

    def asked(self, ending, method="GET"):
        return [each for each in self.requests if each.method == method and each.path.endswith(ending)]
