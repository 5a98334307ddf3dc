"""What an attempt hands to a target, and what comes back."""

from dataclasses import dataclass, field

from duly.core.model.choices import Outcome
from duly.core.model.run import Lacking, Work
from duly.core.model.spec import Payload, Target


@dataclass(frozen=True, kw_only=True)
class Delivery:
    namespace: str
    job_id: str
    run_id: str
    due_at: int
    timezone: str = "UTC"
    """The job's."""
    attempt: int
    redrives: int = 0
    last_declined: int = 0
    """The number of the latest attempt that got a failure under a 2xx status, or whose work failed."""
    target: Target = field(repr=False)
    payload: Payload | None = field(default=None, repr=False)
    template: bool = False
    trace: bool = False
    track: bool = False
    """The result is to name the work that was started."""
    timeout: float
    """Bounds the whole delivery."""
    signing_keys: tuple[str, ...] = field(default=(), repr=False)
    """`whsec_...` keys, the current one first."""
    callback_url: str | None = None
    """Ends in `/v1/callbacks`; the worker adds `/start`, `/heartbeat`, `/succeed` or `/fail`."""
    callback_token: str | None = field(default=None, repr=False)
    checkpoint: str | None = field(default=None, repr=False)
    """As JSON text in printable ASCII, so that it fits in a header."""


@dataclass(frozen=True)
class Result:
    outcome: Outcome
    status: int | None = None
    detail: str | None = None
    """The start of the reply, or what went wrong. It is stored in history and never logged."""
    retry_after: float | None = None
    rejected: bool = False
    """Trying again cannot help."""
    exit_code: int | None = None
    lacking: Lacking | None = None
    work: Work | None = None
    """What was started, for the run to track."""
    ran: bool = False
    """Tracked work ran, and did not succeed."""
