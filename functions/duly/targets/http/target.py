"""HTTP targets."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from http import HTTPStatus
from typing import Final

from duly.core.errors import BareSecret, Invalid
from duly.core.model.credentials import credentials_in
from duly.core.model.delivery import Delivery, Result
from duly.core.model.failures import failure_outcome
from duly.core.model.spec import Target
from duly.core.schedule.times import quoted
from duly.targets.aws.calls import Aws
from duly.targets.base import TargetUse
from duly.targets.deadline import Deadline
from duly.targets.details import masked
from duly.targets.http.addresses import BARE_SECRET, AddressGuard
from duly.targets.http.connections import Connections
from duly.targets.http.exchange import Reply, Request
from duly.targets.http.headers import check_headers, fits_in_header, request_headers
from duly.targets.http.oauth import Tokens
from duly.targets.http.secrets import Secrets, check_secret_id
from duly.targets.http.urls import read_url
from duly.targets.outcomes import Failure, not_sent, read_retry_after, worth_retrying
from duly.targets.payloads import encoded

METHODS: Final = ("POST", "PUT", "PATCH", "DELETE", "GET", "HEAD", "OPTIONS")
_REFUSED: Final = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
_NAMING_SECRETS: Final = ("secret_headers", "auth", "secret_routing_key")
_URL: Final = "the URL"
_ROUTING_KEY: Final = "the routing key"
"""Their purposes among the secrets. No header has a space in its name."""


class Http:
    def __init__(self, aws: Aws) -> None:
        self._settings, self._clock = aws.settings, aws.clock
        self.guard = AddressGuard(aws.settings)
        self.connections = Connections(self.guard, aws.clock)
        self._secrets = Secrets(aws, aws.clock)
        self._tokens = Tokens(self._exchange, self._secrets, aws.clock)

    def check(self, use: TargetUse) -> None:
        target = use.target
        if "secret_url" in target:
            self._check_secret(use.namespace, "secret_url", target["secret_url"], "target.secret_url")
        else:
            has_secret = any(map(target.get, _NAMING_SECRETS)) or bool(credentials_in(target, "headers"))
            self._check_url(target.get("url"), "target.url", has_secret=has_secret)
        if key := target.get("secret_routing_key"):
            self._check_secret(use.namespace, "secret_routing_key", key, "secret_routing_key")
        method = _method(target)
        if method not in METHODS:
            raise Invalid(f"{quoted(method)} is not a method; use {', '.join(METHODS)}", "target.method")
        if use.payload and encoded(use.payload.text) and method in ("GET", "HEAD"):
            raise Invalid(f"cannot be sent with {method}; remove it, or use POST", "payload")
        headers = target.get("headers") or {}
        check_headers(headers, _secret_ids(target))
        for header, secret_id in _secret_ids(target).items():
            self._check_secret(use.namespace, header, secret_id, "target.secret_headers")
        if auth := target.get("auth"):
            self._check_url(auth["token_url"], "target.auth.token_url", has_secret=True)
            _check_parameters(auth)
            self._check_secret(
                use.namespace, "client_secret", auth["client_secret"], "target.auth.client_secret"
            )
            if "authorization" in map(str.lower, (*headers, *_secret_ids(target))):
                raise Invalid("sets the Authorization header, which is also given; keep one", "target.auth")

    def _check_url(self, text: object, field: str, *, has_secret: bool) -> None:
        try:
            url = read_url(text)
        except Invalid as error:
            raise Invalid(error.cause, field) from None
        bare_secret = has_secret and not url.secure
        refusals = [self.guard.refusal(address, bare_secret=bare_secret) for address in url.addresses]
        # Where a name could lead to a private address, it is judged when it is looked up.
        if bare_secret and ({*refusals} == {BARE_SECRET} if refusals else self.guard.only_public):
            raise BareSecret(BARE_SECRET, field)
        if refusals and all(refusals):
            raise Invalid(str(refusals[0]), field)

    def _check_secret(self, namespace: str, purpose: str, secret_id: str, field: str) -> None:
        check_secret_id(purpose, secret_id, field)
        self._settings.check_declared(namespace, field)

    def send(self, delivery: Delivery, deadline: Deadline) -> Result:
        namespace, auth, ids = delivery.namespace, delivery.target.get("auth"), _secret_ids(delivery.target)
        for purpose, option in ((_URL, "secret_url"), (_ROUTING_KEY, "secret_routing_key")):
            if option in delivery.target:
                ids = {**ids, purpose: delivery.target[option]}
        secrets = self._secrets.read(namespace, ids, deadline)
        tokens = [self._tokens.get(namespace, auth, deadline)] if auth else []
        reply = self._ask(delivery, secrets, tokens, deadline)
        if auth and reply.status in _REFUSED:
            # A refusal did no work, so asking again is safe, and saves a job that has only one attempt.
            try:
                tokens.append(self._tokens.get(namespace, auth, deadline, refused=tokens[0]))
            except Failure as failure:
                detail = f"the token was refused, and Duly {failure.result.detail}"
                return replace(failure.result, outcome="error", status=reply.status, detail=detail)
            reply = self._ask(delivery, secrets, tokens, deadline)

        if reply.status in (*_REFUSED, HTTPStatus.NOT_FOUND) or (_ROUTING_KEY in ids and reply.status >= 400):
            self._secrets.forget(namespace, ids)  # They may have been rotated since they were read.
        own = credentials_in(delivery.target, "headers", "url")
        return result_of(reply, self._clock.now(), [*secrets.values(), *tokens, *own])

    def _ask(
        self, delivery: Delivery, secrets: Mapping[str, str], tokens: Sequence[str], deadline: Deadline
    ) -> Reply:
        request = request_for(delivery, secrets, tokens, self._clock.now())
        return self._exchange(delivery.namespace, request, deadline)

    def _exchange(self, namespace: str, request: Request, deadline: Deadline) -> Reply:
        return self.connections.send(namespace, request, deadline)


def request_for(delivery: Delivery, secrets: Mapping[str, str], tokens: Sequence[str], now: float) -> Request:
    """`secrets` has each secret header's value. The last of `tokens`, if any, is the bearer token."""
    target = delivery.target
    own = {**(target.get("headers") or {}), **secrets}
    url = read_url(own.pop(_URL, None) or target["url"])
    if tokens:
        own["Authorization"] = f"Bearer {tokens[-1]}"
    body = delivery.payload.text.encode() if delivery.payload else b""
    if key := own.pop(_ROUTING_KEY, None):
        body = json.dumps(json.loads(body) | {"routing_key": key}).encode()
    headers = request_headers(delivery, own, body, now)
    if not all(map(fits_in_header, headers.values())):
        raise not_sent("a fact of the run holds a character that a header cannot carry", rejected=True)
    has_secret = bool(secrets or tokens or credentials_in(target, "headers"))
    return Request(_method(target), url, headers, body, has_secret=has_secret)


def result_of(reply: Reply, now: float, hidden: Sequence[str] = ()) -> Result:
    status, detail = reply.status, masked(_describe(reply), hidden)
    if 200 <= status <= 299:
        return Result("accepted" if status == 202 else "succeeded", status, detail)
    wait = read_retry_after(reply.retry_after, now)
    if worth_retrying(status):
        return Result(failure_outcome(status), status, detail, wait)
    return Result("error", status, detail, wait, rejected=True)


def _check_parameters(auth: Mapping[str, str]) -> None:
    for name in ("client_id", "client_secret", "scope", "audience"):
        if name in auth and name in auth.get("parameters", {}):
            raise Invalid(f"holds {name}, which auth.{name} gives; remove it here", "target.auth.parameters")


def _method(target: Target) -> str:
    method = target.get("method")
    return "POST" if method is None else str(method).upper()


def _secret_ids(target: Target) -> Mapping[str, str]:
    return target.get("secret_headers") or {}


def _describe(reply: Reply) -> str:
    if 300 <= reply.status <= 399 and reply.location:
        return f"redirects are not followed; put the final URL in the job. Location: {reply.location[:2000]}"
    # Without its zero bytes, a reply in UTF-16 can be read, and a secret in it recognised.
    return reply.start.replace(b"\0", b"").decode(errors="replace")
