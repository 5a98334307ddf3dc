"""Opens connections to HTTP targets past the address guard."""

import select
import socket
import ssl
import threading
from collections.abc import Callable, Sequence
from functools import cache
from typing import Final
from weakref import WeakValueDictionary

from duly.brief_lock import BriefLock
from duly.keepalive import PROBE_OPTIONS
from duly.ports import Clock
from duly.targets.deadline import Deadline
from duly.targets.http.addresses import AddressGuard
from duly.targets.http.exchange import Reply, Request, exchange
from duly.targets.http.pool import Pool
from duly.targets.http.urls import Url
from duly.targets.outcomes import not_sent

# How long an address may stay silent while there are others to try.
_TURN_SECONDS: Final = 3
# One that hangs outlasts its attempt, so without a limit one host could take every helper thread.
_LOOKUPS_PER_HOST: Final = 50

Resolver = Callable[[str, int], Sequence[str]]
Connector = Callable[[tuple[str, int], float], socket.socket]


def _resolve(host: str, port: int) -> list[str]:
    return [str(found[4][0]) for found in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]


@cache
def _system_tls() -> ssl.SSLContext:
    return ssl.create_default_context()


class Connections:
    def __init__(
        self,
        guard: AddressGuard,
        clock: Clock,
        resolve: Resolver = _resolve,
        connect: Connector = socket.create_connection,
        tls: Callable[[], ssl.SSLContext] = _system_tls,
    ) -> None:
        self._guard = guard
        self._resolve = resolve
        self._connect = connect
        self._tls = tls
        self._lock, self._loading_tls = BriefLock(), threading.Lock()
        self._pool = Pool(clock, _is_quiet)
        self._lookups = WeakValueDictionary[str, threading.Semaphore]()

    def send(self, namespace: str, request: Request, deadline: Deadline) -> Reply:
        """Raises `Failure` if no reply came."""
        url = request.url
        bare_secret = request.has_secret and not url.secure
        # Namespaces share no connection, so none can read a reply that was meant for another.
        origin = (namespace, url.secure, url.host, url.port, bare_secret)
        return self._pool.ask(
            origin,
            lambda: self._open(url, self._addresses(url, bare_secret, deadline), deadline),
            lambda sock: exchange(sock, request, deadline),
            deadline.extend,
        )

    def _open(self, url: Url, addresses: list[str], deadline: Deadline) -> socket.socket:
        problem = ""
        for position, address in enumerate(addresses):
            try:
                others = len(addresses) - position - 1
                wait = min(_TURN_SECONDS, deadline.left() / 2) if others else deadline.left()
                return self._prepare(self._connect((address, url.port), wait), url, deadline)
            except OSError as error:
                problem = problem or _describe(error)
        raise not_sent(f"could not connect to {url.authority}: {problem}")

    def _addresses(self, url: Url, bare_secret: bool, deadline: Deadline) -> list[str]:
        try:
            found = url.addresses or self._look_up(url, deadline)
        except OSError as error:
            raise not_sent(f"could not look up {url.host}: {_describe(error)}") from None
        refusals = {address: self._guard.refusal(address, bare_secret=bare_secret) for address in found}
        allowed = [address for address, refusal in refusals.items() if not refusal]
        if not allowed:
            raise not_sent(f"{url.host}: {next(iter(refusals.values()), 'has no address')}", rejected=True)
        return allowed

    def _look_up(self, url: Url, deadline: Deadline) -> Sequence[str]:
        with self._lock:
            share = self._lookups.setdefault(url.host, threading.Semaphore(_LOOKUPS_PER_HOST))
        return deadline.run(lambda: self._resolve(url.host, url.port), share)

    def _prepare(self, sock: socket.socket, url: Url, deadline: Deadline) -> socket.socket:
        try:
            if refusal := self._guard.refusal(sock.getpeername()[0]):
                raise not_sent(f"{url.host}: {refusal}", rejected=True)
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for option in PROBE_OPTIONS:
                sock.setsockopt(*option)
            if not url.secure:
                return sock
            with self._loading_tls:  # Or each thread of a cold burst would read all the certificates.
                tls = self._tls()
            sock.settimeout(deadline.left())  # Python applies it to the handshake as a whole.
            return tls.wrap_socket(sock, server_hostname=url.host.rstrip("."))
        except BaseException:
            sock.close()
            raise


def _is_quiet(sock: socket.socket) -> bool:
    """Anything to read on an idle connection is its end, or bytes that answer no request."""
    poll = select.poll()
    poll.register(sock, select.POLLIN)
    return not ((isinstance(sock, ssl.SSLSocket) and sock.pending()) or poll.poll(0))


def _describe(error: OSError) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({error.verify_message})"
    return "timed out" if isinstance(error, TimeoutError) else error.strerror or str(error)
