"""Reports on one attempt of a job with `completion: callback`."""

from collections.abc import Mapping
from typing import Any, Self, cast
from uuid import uuid4

from duly.client.calls import Calls, given
from duly.client.errors import ConfigurationError, Conflict
from duly.client.headers import Headers, by_name
from duly.client.transport import Transport
from duly.client.types import Duration, Lease


class Callback:
    """Needs no AWS credentials. Every method raises `Conflict` when the work should stop."""

    def __init__(self, url: str, token: str, *, timeout: float = 35, retries: int = 4) -> None:
        self._call = Calls(Transport(url, session=None, token=token, timeout=timeout), retries)
        self._worker = uuid4().hex

    @classmethod
    def from_headers(cls, headers: Headers) -> Self:
        """From a delivery's HTTP headers, or the attributes of its SQS or SNS message."""
        facts = by_name(headers)

        def fact(name: str) -> str:
            value = facts.get(name.lower())
            if isinstance(value, Mapping):  # boto3, Lambda's SQS event and SNS each spell the key their way.
                value = value.get("StringValue") or value.get("stringValue") or value.get("Value")
            if not isinstance(value, str):
                raise ConfigurationError(f"the delivery has no {name}; set the job's completion to callback")
            return value

        return cls(fact("Duly-Callback-Url"), fact("Duly-Callback-Token"))

    def start(self, worker: str | None = None) -> Lease:
        """Claims the attempt. Only the first worker wins, and it may ask again."""
        return cast(Lease, self._call("POST", "/start", {"worker": worker or self._worker}))

    def heartbeat(self, checkpoint: Any = None) -> Lease:
        """Extends the lease. The next attempt, if there is one, receives the last checkpoint."""
        return cast(Lease, self._call("POST", "/heartbeat", given(checkpoint=checkpoint)))

    def succeed(self, detail: str | None = None, *, exit_code: int | None = None) -> None:
        self._call("POST", "/succeed", given(detail=detail, exit_code=exit_code), done_if=Conflict)

    def fail(
        self,
        detail: str | None = None,
        *,
        exit_code: int | None = None,
        retry: bool = True,
        retry_after: Duration | None = None,
    ) -> None:
        """Ends the attempt. The run is retried under the job's policy, unless `retry` is false."""
        body = given(detail=detail, exit_code=exit_code, retry=retry, retry_after=retry_after)
        self._call("POST", "/fail", body, done_if=Conflict)

    def close(self) -> None:
        self._call.transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
