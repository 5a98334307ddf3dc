"""What `--demo` adds: a target inside the API's server, and jobs that call it."""

import json
from typing import Any, Final

from duly.core.errors import Refusal
from duly.loopback import App, Request, Response

_TEXT: Final = {"Content-Type": "text/plain"}


def with_target(app: App) -> App:
    """Served with or without `--demo`, because the demo's jobs are kept like any others."""

    def route(request: Request) -> Response:
        if request.path not in ("/demo/hello", "/demo/flaky"):
            return app(request)
        if request.path == "/demo/flaky" and request.headers.get("duly-attempt") == "1":
            return Response(503, _TEXT, b"The demo turns down each first attempt, to show a retry.")
        return Response(200, _TEXT, b"Hello from the demo's target.")

    return route


def create_jobs(api: App, url: str) -> None:
    hello, flaky = ({"type": "http", "url": f"{url}/demo/{name}"} for name in ("hello", "flaky"))
    jobs: dict[str, dict[str, Any]] = {
        "demo-hello": {
            "description": "Runs once, just after it is created.",
            "schedule": {"delay": "2s"},
            "target": hello,
            "payload": {"greeting": "hello"},
        },
        "demo-tick": {
            "description": "Runs every five seconds.",
            "schedule": {"cron": "*/5 * * * * *"},
            "target": hello,
            "jitter": 0,
        },
        "demo-flaky": {
            "description": "Fails its first attempt and succeeds on the retry.",
            "schedule": {"every": "15s"},
            "target": flaky,
            "retry": {"backoff": "2s"},
        },
        "demo-report": {
            "description": "Runs on weekday mornings in Berlin.",
            "schedule": {"cron": "0 9 * * MON-FRI", "timezone": "Europe/Berlin"},
            "target": hello,
        },
    }
    for id, job in jobs.items():
        path, body = f"/v1/namespaces/default/jobs/{id}", json.dumps(job).encode()
        reply = api(Request("PUT", path, headers={"content-type": "application/json"}, body=body))
        if reply.status >= 300:
            raise Refusal(f"The demo's job {id} was refused: {json.loads(reply.body)['detail']}")
