"""Reports from a worker. The attempt's token stands in for a signature."""

from typing import Annotated, Final

from duly.api import events
from duly.api.inputs import limits, request_body
from duly.api.inputs.fields import FLAG, STRING, Rule, Shape, duration, number, text
from duly.api.routing import CALL, OptionalHeader, Reply, Routes, reply
from duly.api.views import show
from duly.core.errors import BadToken, TooLarge
from duly.core.model.run import Run
from duly.engine.operations.callbacks import Callbacks
from duly.formats import exact_json
from duly.wire.fields import YEAR
from duly.wire.replies import Lease

routes = Routes("Callbacks")

_CALLBACKS: Final = "/v1/callbacks"


def _checkpoint(value: object) -> str:
    """In ASCII, because the next attempt gets it in a header."""
    written = exact_json.compact(value, ascii_only=True)
    if len(written) > limits.CHECKPOINT_BYTES:
        raise TooLarge(
            f"is {len(written):,} bytes as ASCII JSON, and the limit is {limits.CHECKPOINT_BYTES:,}; "
            "store the data elsewhere and send a reference"
        )
    request_body.check_depth(value, limits.PAYLOAD_DEPTH)
    return written


class Start(Shape):
    worker: Annotated[str | None, text(limits.WORKER, shortest=1)] = None


class Heartbeat(Shape):
    checkpoint: Annotated[str | None, Rule(_checkpoint, description="Any JSON, up to 2 KiB.")] = None


class Success(Shape):
    # Windows gives a process's exit code as 32 bits without a sign.
    exit_code: Annotated[int | None, number(-(2**31), 2**32 - 1, whole=True)] = None
    detail: Annotated[str | None, STRING] = None


class Failure(Success):
    retry: Annotated[bool, FLAG] = True
    retry_after: Annotated[float | None, duration(0, YEAR)] = None


@routes.add("POST", f"{_CALLBACKS}/start", Lease, role="callback")
def start(body: Start, authorization: OptionalHeader = None) -> Reply:
    """Take an attempt for one worker"""
    return _lease_reply(_callbacks().start(_token(authorization), body.worker))


@routes.add("POST", f"{_CALLBACKS}/heartbeat", Lease, role="callback")
def heartbeat(body: Heartbeat, authorization: OptionalHeader = None) -> Reply:
    """Say that the work goes on, and how far it has got"""
    return _lease_reply(_callbacks().heartbeat(_token(authorization), body.checkpoint))


@routes.add("POST", f"{_CALLBACKS}/succeed", Lease, role="callback")
def succeed(body: Success, authorization: OptionalHeader = None) -> Reply:
    """End an attempt in success"""
    return _lease_reply(_callbacks().succeed(_token(authorization), **dict(body)))


@routes.add("POST", f"{_CALLBACKS}/fail", Lease, role="callback")
def fail(body: Failure, authorization: OptionalHeader = None) -> Reply:
    """End an attempt in failure"""
    return _lease_reply(_callbacks().fail(_token(authorization), **dict(body)))


def _callbacks() -> Callbacks:
    return Callbacks(CALL.get().context)


def _token(authorization: str | None) -> str:
    if (token := events.bearer_token(authorization)) is None:
        raise BadToken("The callback token is missing. Send it as the header Authorization: Bearer TOKEN.")
    return token


def _lease_reply(run: Run) -> Reply:
    lease = run.lease
    shown = show(
        Lease,
        run,
        namespace=run.job.namespace,
        job_id=run.job.id,
        run_id=run.id,
        attempt=run.attempt_count,
        lease_expires_at=lease.until if lease else None,
        heartbeat_timeout=lease.heartbeat_timeout if lease else None,
        deadline_at=lease.callback_deadline if lease else None,
    )
    return reply(shown)
