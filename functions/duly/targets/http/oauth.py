"""Bearer tokens for HTTP targets, by OAuth 2's client credentials grant (RFC 6749, section 4.4)."""

import base64
import json
import math
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, Final
from urllib.parse import quote, urlencode

from duly.cache import Cache
from duly.core.model.credentials import credentials_among
from duly.core.model.delivery import Result
from duly.ports import Clock
from duly.targets.deadline import Deadline
from duly.targets.details import masked
from duly.targets.http.exchange import Reply, Request
from duly.targets.http.secrets import Secrets
from duly.targets.http.urls import read_url
from duly.targets.outcomes import Failure, not_sent, read_retry_after, worth_retrying

Auth = Mapping[str, Any]
"""A target's `auth`."""

RENEW_EARLY_SECONDS: Final = 60
UNSTATED_LIFETIME: Final = 300
LONGEST_LIFETIME: Final = 86_400
_REPLY_BYTES: Final = 64 * 1024
_TOKEN: Final = re.compile(r"[!-~]{1,16384}")
_ERROR_DEPTH: Final = 3
_SECRET: Final = "auth.client_secret"
# These need a proof with each request. Servers spell Bearer in too many ways to list.
_NOT_BEARER: Final = ("dpop", "pop", "mac", "n_a")
_TELLS_ERROR: Final = re.compile(r"(errors?|fault)_?(code|description|message|summary|string)?|message|code")


class _Grant:
    """One client's token, and the lock that lets one attempt at a time ask for the next."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.token = ""
        self.lifetime = 0.0
        self.asked_at = (0.0, 0.0)
        self.failure: Result | None = None
        """The latest, as an object that an attempt which was waiting can tell from an earlier one."""


class Tokens:
    def __init__(
        self, send: Callable[[str, Request, Deadline], Reply], secrets: Secrets, clock: Clock
    ) -> None:
        self._send, self._secrets, self._clock = send, secrets, clock
        self._grants = Cache(clock, math.inf)

    def get(self, namespace: str, auth: Auth, deadline: Deadline, refused: str | None = None) -> str:
        """`refused` is a token that has just got a 401 or 403. Raises `Failure`, always as `unreachable`."""
        # Kept by namespace, so that one cannot use what another's secret earned.
        grant = self._grants.get((namespace, json.dumps(auth, sort_keys=True)), _Grant)
        # Safe without the lock, because a renewal stores the token before its lifetime.
        if refused is None and self._is_new(grant):
            return grant.token
        earlier_failure = grant.failure
        with suppress(TimeoutError):
            # While the token serves, a server that hangs must leave time for the request itself.
            if self._serves(grant, refused):
                deadline = deadline.within(deadline.left() / 2)
            if grant.lock.acquire(timeout=deadline.left()):
                try:
                    if grant.token == refused:
                        grant.lifetime = 0
                    if self._is_new(grant):
                        return grant.token
                    # A burst shares a failure too, or a server that is down would be asked once by each.
                    if grant.failure is earlier_failure:
                        failure = self._renew(grant, namespace, auth, deadline)
                    else:
                        failure = grant.failure
                    if failure and self._time_left(grant) <= 0:
                        raise Failure(failure)
                    return grant.token
                finally:
                    grant.lock.release()
        if self._serves(grant, refused):
            return grant.token
        raise not_sent(f"could not get a token within {deadline}")

    def _is_new(self, grant: _Grant) -> bool:
        return self._time_left(grant) > min(RENEW_EARLY_SECONDS, grant.lifetime / 2)

    def _serves(self, grant: _Grant, refused: str | None) -> bool:
        return grant.token != refused and self._time_left(grant) > 0

    def _time_left(self, grant: _Grant) -> float:
        # Both clocks count: the wall clock can be set back, and the monotonic one stops in a freeze.
        monotonic, wall = grant.asked_at
        return grant.lifetime - max(self._clock.monotonic() - monotonic, abs(self._clock.now() - wall))

    def _renew(self, grant: _Grant, namespace: str, auth: Auth, deadline: Deadline) -> Result | None:
        asked_at = self._clock.monotonic(), self._clock.now()
        try:
            grant.token, grant.lifetime = self._fetch(namespace, auth, deadline)
        except Failure as failure:
            # Whatever became of the token's request, the target was sent nothing.
            cause = failure.result
            detail = f"could not get a token: {cause.detail}"
            grant.failure = Result("unreachable", None, detail, cause.retry_after, cause.rejected)
            return grant.failure
        grant.asked_at = asked_at
        return None

    def _fetch(self, namespace: str, auth: Auth, deadline: Deadline) -> tuple[str, float]:
        ids = {_SECRET: auth["client_secret"]}
        secrets = self._secrets.read(namespace, ids, deadline)
        request = _request(auth, secrets[_SECRET])
        reply = self._send(namespace, request, deadline)
        fields, is_ok = _fields(reply), 200 <= reply.status <= 299
        error = ": ".join(_errors_in(fields))
        if is_ok and (fields.get("access_token") or not error):
            return _read_token(fields)
        sent = [secrets[_SECRET], request.headers.get("Authorization", "")]
        hidden = [*sent, *credentials_among(auth.get("parameters", {})).values()]
        rotated = self._secrets.changed(namespace, ids, secrets, deadline)
        passing = is_ok or rotated or worth_retrying(reply.status)
        detail = f"{request.url.authority} answered {reply.status} {masked(error[:4000], hidden)}"
        wait = read_retry_after(reply.retry_after, self._clock.now())
        raise Failure(Result("unreachable", None, detail, wait, rejected=not passing))


def _request(auth: Auth, secret: str) -> Request:
    form = {"grant_type": "client_credentials"}
    form |= {name: auth[name] for name in ("scope", "audience") if auth.get(name)}
    form |= auth.get("parameters", {})
    headers = {
        "User-Agent": "Duly",
        "Accept": "application/json",
        "Accept-Encoding": "identity",
        "Content-Type": "application/x-www-form-urlencoded",
    }
    if auth.get("credentials_in") == "body":
        form |= {"client_id": auth["client_id"], "client_secret": secret}
    else:
        pair = f"{quote(auth['client_id'], safe='')}:{quote(secret, safe='')}"
        headers["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
    body = urlencode(form).encode()
    return Request("POST", read_url(auth["token_url"]), headers, body, _REPLY_BYTES, has_secret=True)


def _fields(reply: Reply) -> dict[str, Any]:
    try:
        value = json.loads(reply.start, parse_int=float)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def _read_token(fields: Mapping[str, Any]) -> tuple[str, float]:
    """No message quotes the reply, which may hold a token in a form that was not expected."""
    token = fields.get("access_token")
    if not isinstance(token, str) or not _TOKEN.fullmatch(token):
        raise not_sent("the reply is not JSON with an access_token of up to 16 KB; check auth.token_url")
    if str(fields.get("token_type")).lower() in _NOT_BEARER:
        raise not_sent("its token_type is not Bearer, which is the only kind that Duly sends", rejected=True)
    try:
        seconds = float(fields["expires_in"])  # Some servers put the number in quotes.
    except (KeyError, TypeError, ValueError):
        seconds = math.nan
    # With no time left, it serves the attempt that asked for it and no other.
    return token, min(seconds, LONGEST_LIFETIME) if seconds >= 0 else UNSTATED_LIFETIME


def _errors_in(value: object, depth: int = 0) -> Iterator[str]:
    """Only members that are named like an error, since any other may hold a token."""
    match value:
        case dict() if depth < _ERROR_DEPTH:
            for name, each in value.items():
                if _TELLS_ERROR.fullmatch(name.lower()):
                    yield from _errors_in(each, depth + 1)
        case list() if depth < _ERROR_DEPTH:
            for each in value:
                yield from _errors_in(each, depth + 1)
        case str() if value:
            yield value
        case float():
            yield f"{value:.15g}"
