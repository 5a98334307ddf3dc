"""Calls to AWS under a namespace's role: one try, within the deadline.

botocore is imported at first use, because the API and the CDK construct only check targets.
"""

import logging
import ssl
import threading
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Final, TypeVar

from duly.cache import Cache
from duly.core.model.delivery import Result
from duly.core.model.failures import failure_outcome
from duly.ports import Clock
from duly.targets.aws.endpoints import guard_endpoint
from duly.targets.deadline import Deadline, NotBegun
from duly.targets.outcomes import Failure, not_sent, read_retry_after, worth_retrying
from duly.targets.trust import TargetSettings

T = TypeVar("T")

# One role may assume another for an hour at most.
_ROLE_SECONDS: Final = 3600
REFRESH_SECONDS: Final = 2700
_CONNECT_SECONDS: Final = 3
_STS_READ_SECONDS: Final = 10
_STALE_CREDENTIALS: Final = ("ExpiredToken", "InvalidClientTokenId", "UnrecognizedClient")
# Parts of the codes of refusals that pass with time, though their status is 400 or the like.
_PASSING: Final = (
    "Throttl",
    "LimitExceeded",
    "RequestExpired",
    "RequestTimeout",
    "NotReady",
    "Pending",
    "ResourceConflict",
    "SnapStartTimeout",
    "TooManyRequests",
    "ThroughputExceeded",
    "PriorRequestNotComplete",
    "ConcurrentModification",
    "TransactionConflict",
    "AccessDenied",
    "NotFound",
    "NonExistent",
    "DoesNotExist",
    *_STALE_CREDENTIALS,
)

_read_seconds: ContextVar[float] = ContextVar("read_seconds", default=_STS_READ_SECONDS)


class Refused(Failure):
    """AWS answered with an error."""

    def __init__(self, result: Result, code: str) -> None:
        super().__init__(result)
        self.code = code


@dataclass
class _Identity:
    credentials: dict[str, str] = field(default_factory=dict, repr=False)
    """Empty for the process's own."""
    clients: dict[tuple[str, str | None], Any] = field(default_factory=dict)


class Aws:
    def __init__(self, settings: TargetSettings, clock: Clock) -> None:
        self.settings = settings
        self.clock = clock
        self._own = _Identity()
        self._assumed = Cache(clock, REFRESH_SECONDS)
        self._session: Any = None
        self._pools: dict[bool, Any] = {}
        self._model_folders: list[str] = []
        self._lock = threading.Lock()

    def add_models(self, folder: str) -> None:
        with self._lock:
            if folder not in self._model_folders:
                self._model_folders.append(folder)
                self._session = None  # It remembers which services it found.

    def call(
        self, namespace: str, service: str, region: str | None, deadline: Deadline, work: Callable[[Any], T]
    ) -> T:
        """Runs `work` on a boto3 client, for one request. Raises `Failure` with an honest outcome."""
        from botocore.exceptions import BotoCoreError, ClientError
        from botocore.parsers import ResponseParserError

        try:
            client = deadline.run(lambda: self.client(namespace, service, region, deadline))
            seconds = deadline.left()
        except (BotoCoreError, ClientError, ResponseParserError, TimeoutError) as error:
            raise not_sent(f"could not act as the role of the namespace {namespace!r}: {error}") from None

        def bounded() -> T:
            _read_seconds.set(seconds)
            return work(client)

        try:
            return deadline.run(bounded)
        except ClientError as error:
            refused = _refusal(error.response, self.clock.now())
            if refused.code.startswith(_STALE_CREDENTIALS):
                self._assumed.forget(namespace)
            raise refused from None
        except (BotoCoreError, ResponseParserError, TimeoutError) as error:
            raise _unanswered(error, deadline) from None

    def client(
        self, namespace: str, service: str, region: str | None, deadline: Deadline | None = None
    ) -> Any:
        if self.settings.open_access:
            return self._client_of(self._own, service, region)
        identity = self._assumed.get(namespace, lambda: self._assume(namespace, deadline))
        return self._client_of(identity, service, region)

    def _assume(self, namespace: str, deadline: Deadline | None) -> _Identity:
        if deadline:
            deadline.left()  # Or the abandoned threads would pile up, each waiting for its turn to ask.
        granted = self._client_of(self._own, "sts", None).assume_role(
            RoleArn=self.settings.namespace_roles[namespace],
            RoleSessionName=f"duly-{namespace}",
            DurationSeconds=_ROLE_SECONDS,
        )["Credentials"]
        return _Identity(
            {
                "aws_access_key_id": granted["AccessKeyId"],
                "aws_secret_access_key": granted["SecretAccessKey"],
                "aws_session_token": granted["SessionToken"],
            }
        )

    def _client_of(self, identity: _Identity, service: str, region: str | None) -> Any:
        if made := identity.clients.get((service, region)):
            return made
        # Clients are safe under threads, but the session that makes them is not.
        with self._lock:
            if (service, region) not in identity.clients:
                self._session = self._session or _new_session(self._model_folders)
                boto = self._session.create_client(service, region_name=region, **identity.credentials)
                guard_endpoint(boto)
                self._share_pool(boto._endpoint)
                identity.clients[service, region] = boto
            return identity.clients[service, region]

    def _share_pool(self, endpoint: Any) -> None:
        from duly.targets.aws.pool import Pool, proxies_of

        # An endpoint that the environment exempts from its proxy has none.
        route = bool(proxies_of(endpoint.http_session))
        if route not in self._pools:
            self._pools[route] = Pool(endpoint.http_session, self.clock.now)
        endpoint.http_session = self._pools[route]


def _new_session(model_folders: list[str]) -> Any:
    from botocore.config import Config
    from botocore.session import Session

    # At the debug level botocore logs payloads, tokens and secrets.
    logger = logging.getLogger("botocore")
    logger.setLevel(max(logger.getEffectiveLevel(), logging.INFO))
    session = Session()
    session.get_component("data_loader").search_paths.extend(model_folders)
    session.set_default_client_config(
        Config(
            # A retry by the SDK would be a delivery that no attempt records.
            retries={"mode": "standard", "total_max_attempts": 1},
            connect_timeout=_CONNECT_SECONDS,
            read_timeout=900,
        )
    )
    session.register("before-call", _limit_read)
    return session


def _limit_read(**event: Any) -> None:
    """Hangs up on a call that its attempt has given up on, so that its thread and socket are freed."""
    event["context"]["read_timeout"] = _read_seconds.get()


def _refusal(response: Any, now: float) -> Refused:
    error, metadata = response.get("Error", {}), response.get("ResponseMetadata", {})
    code, status = str(error.get("Code") or ""), metadata.get("HTTPStatusCode", 0)
    result = Result(
        failure_outcome(status, code),
        status or None,
        f"{code}: {error.get('Message') or ''}",
        read_retry_after(metadata.get("HTTPHeaders", {}).get("retry-after"), now),
        rejected=not (worth_retrying(status) or any(part in code for part in _PASSING)),
    )
    return Refused(result, code)


def _unanswered(error: Exception, deadline: Deadline) -> Failure:
    from botocore import exceptions

    if isinstance(error, exceptions.ParamValidationError):
        return not_sent("the AWS SDK refused the request's parameters", rejected=True)
    never_sent = (
        NotBegun,
        exceptions.EndpointConnectionError,
        exceptions.ConnectTimeoutError,
        exceptions.ProxyConnectionError,
        exceptions.NoCredentialsError,
        exceptions.BaseEndpointResolverError,
    )
    if isinstance(error, never_sent) or _is_untrusted(error):
        return not_sent(str(error))
    if isinstance(error, TimeoutError | exceptions.ReadTimeoutError):
        return Failure(Result("timeout", detail=f"no complete reply within {deadline}"))
    return Failure(Result("lost", detail=f"no readable reply came ({type(error).__name__})"))


def _is_untrusted(error: BaseException | None) -> bool:
    """Of TLS errors, only a bad certificate is sure to have come before the request."""
    while error and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error is not None
