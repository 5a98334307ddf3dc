"""The namespace's signing key, as a receiver keeps it."""

import math
import threading
from contextlib import suppress
from typing import Final

from duly.client import Client, DulyError, Facts, VerificationError, verify
from duly.client.headers import Headers
from duly.ports import Clock
from duly.tasks.attempt import log

KEPT: Final = 300
"""Seconds for which a key is trusted, so that one which was rotated away stops working soon."""
BETWEEN_FETCHES: Final = 5


class NoKey(DulyError):
    """The key has never been fetched, so no request can be judged."""


class SigningKey:
    def __init__(self, client: Client, clock: Clock) -> None:
        self._client, self._clock = client, clock
        self._key: str | None = None
        self._asked_at = -math.inf
        self._fetching = threading.Lock()

    def verify(self, body: bytes, headers: Headers) -> Facts:
        if self._key and self._clock.monotonic() - self._asked_at < KEPT:
            with suppress(VerificationError):
                return verify(body, headers, self._key)
        self._fetch()
        if self._key is None:
            raise NoKey("this server cannot fetch the signing key; its log says why")
        return verify(body, headers, self._key)

    def _fetch(self) -> None:
        with self._fetching:
            if self._clock.monotonic() - self._asked_at < BETWEEN_FETCHES:
                return
            # Set first too, so that other deliveries go on with the old key while the API is slow.
            self._asked_at = self._clock.monotonic()
            try:
                self._key = self._client.get_signing_key()
            except DulyError as error:
                log.error("cannot fetch the signing key of %s: %s", self._client.namespace, error)
            self._asked_at = self._clock.monotonic()
