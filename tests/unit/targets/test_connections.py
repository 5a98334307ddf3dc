"""A slow server sets `stopped` when it tires, so a clear flag proves that the delivery gave up first."""

import socket
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import pytest

from duly.core.model.spec import Payload
from duly.targets.http.pool import IDLE_SECONDS
from tests.support.certificates import self_signed, server_context
from tests.unit.targets.kit import PATIENCE, delivery, reply, targets_with

BRIEF = 0.7
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"


def on_loopback(host, port):
    return ["127.0.0.1"]


@pytest.mark.parametrize(
    "answer",
    [
        reply(200, "ok"),
        reply(202, "queued"),
        reply(500, "no"),
        CHUNKED + b"2\r\nok\r\n0\r\n\r\n",
        b"HTTP/1.1 102 Processing\r\n\r\n" * 3 + reply(200, "ok"),
    ],
)
def test_a_connection_is_used_again(targets, serve, answer):
    server = serve(answer)
    details = {targets.deliver(delivery(server.url)).detail for _ in range(3)}
    assert (len(server.requests), len(server.connections), len(details)) == (3, 1, 1)


@pytest.mark.parametrize("answer", [reply(200, "a" * 9000), reply(200, Connection="close")])
def test_a_connection_with_an_unread_or_last_reply_is_not(targets, serve, answer):
    server = serve(answer)
    assert [targets.deliver(delivery(server.url)).outcome for _ in range(2)] == ["succeeded"] * 2
    assert len(server.connections) == 2


def test_namespaces_share_no_connection(targets, serve):
    server = serve(reply())
    for namespace in ("billing", "search", "billing"):
        targets.deliver(delivery(server.url, namespace=namespace))
    assert len(server.connections) == 2


def test_threads_each_get_the_reply_to_their_own_request(targets, serve):
    server = serve(lambda request: reply(200, request.headers["Duly-Run-Id"]))
    ids = [f"run-{number}" for number in range(200)]
    with ThreadPoolExecutor(8) as pool:
        details = list(pool.map(lambda id: targets.deliver(delivery(server.url, run_id=id)).detail, ids))
    assert details == ids
    assert len(server.requests) == 200
    assert len(server.connections) <= 8


@pytest.mark.parametrize(
    "spoil", [lambda sock: sock.shutdown(socket.SHUT_RDWR), lambda sock: sock.sendall(reply(408))]
)
def test_a_connection_that_went_stale_costs_nothing(targets, serve, spoil):
    server = serve(reply())
    targets.deliver(delivery(server.url))
    server.connections[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    spoil(server.connections[0])
    assert targets.deliver(delivery(server.url)).outcome == "succeeded"
    assert (len(server.requests), len(server.connections)) == (2, 2)


def test_a_connection_is_given_up_before_a_server_would_close_it(targets, serve, clock):
    server = serve(reply())
    targets.deliver(delivery(server.url))
    clock.time += IDLE_SECONDS + 0.01
    targets.deliver(delivery(server.url))
    assert len(server.connections) == 2


def test_a_request_on_a_used_connection_that_gets_no_reply_is_not_sent_again(targets, serve):
    server = serve(reply())
    targets.deliver(delivery(server.url))
    server.answer = None
    assert targets.deliver(delivery(server.url)).outcome == "lost"
    assert (len(server.requests), len(server.connections)) == (2, 1)


def test_a_reply_that_is_not_http_leaves_the_outcome_unknown(targets, serve):
    result = targets.deliver(delivery(serve(b"220 mail ready\r\n").url))
    assert (result.outcome, result.rejected) == ("lost", False)


def test_a_refusal_that_comes_before_the_body_is_read_is_heard(serve):
    def refuse(request):
        request.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        request.sock.sendall(reply(413, "too large"))

    server = serve(refuse, reads_body=False)
    result = targets_with().deliver(delivery(server.url, payload=Payload("a" * 16_000_000)))
    assert (result.status, result.rejected) == (413, True)


def test_a_refused_connection_is_unreachable_and_worth_retrying(targets, refusing_port):
    result = targets.deliver(delivery(f"http://127.0.0.1:{refusing_port}/?token=hunter2"))
    assert (result.outcome, result.rejected) == ("unreachable", False)
    assert result.detail == f"could not connect to 127.0.0.1:{refusing_port}: Connection refused"


def test_a_silent_address_leaves_time_for_the_next(serve):
    server, waits = serve(reply()), []

    def connect(address, timeout):
        waits.append(timeout)
        if address[0] == "::1":
            raise TimeoutError
        return socket.create_connection(address, timeout)

    targets = targets_with(resolve=lambda host, port: ["::1", "127.0.0.1"], connect=connect)
    assert targets.deliver(delivery(f"http://target.test:{server.port}", timeout=4)).outcome == "succeeded"
    assert waits[0] <= 2


def test_an_unknown_name_is_unreachable_and_worth_retrying():
    def unknown(host, port):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    result = targets_with(resolve=unknown).deliver(delivery("http://target.test/"))
    assert (result.outcome, result.rejected) == ("unreachable", False)
    assert result.detail == "could not look up target.test: Name or service not known"


def test_the_timeout_bounds_the_look_up():
    release = threading.Event()
    targets = targets_with(resolve=lambda host, port: [] if release.wait(PATIENCE) else release.set())
    result = targets.deliver(delivery("http://target.test/", timeout=BRIEF))
    assert (result.outcome, release.is_set()) == ("unreachable", False)
    release.set()


@pytest.mark.parametrize(
    ("start", "outcome"),
    [
        (b"", "timeout"),
        (b"HTTP/1.1 200 O", "timeout"),
        (b"HTTP/1.1 103 Early Hints\r\nX-Slow: ", "timeout"),
        (b"HTTP/1.1 200 OK\r\nX-Slow: ", "succeeded"),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 4000\r\n\r\n", "succeeded"),
        (b"HTTP/1.1 500 No\r\n\r\n", "error"),
        (CHUNKED + b"1;", "succeeded"),
    ],
)
def test_the_timeout_bounds_a_target_that_drips_bytes(targets, serve, start, outcome):
    server = serve(lambda request: server.drip(request.sock, start))
    result = targets.deliver(delivery(server.url, timeout=BRIEF))
    assert (result.outcome, server.stopped.is_set()) == (outcome, False)


def test_the_timeout_bounds_a_target_that_does_not_read(targets, serve):
    server = serve(lambda request: server.stall(request), reads_body=False)
    result = targets.deliver(delivery(server.url, timeout=1, payload=Payload("a" * 16_000_000)))
    assert (result.outcome, server.stopped.is_set()) == ("timeout", False)


def test_the_timeout_bounds_a_handshake_that_drips_bytes(serve):
    class Dripping:
        def wrap_socket(self, sock, server_side):
            with sock:
                server.drip(sock, b"\x16\x03\x03\x30\x00")  # The start of a long TLS record.
            raise OSError

    server = serve(reply(), tls=Dripping())
    result = targets_with().deliver(delivery(f"https://127.0.0.1:{server.port}", timeout=BRIEF))
    assert (result.outcome, server.stopped.is_set()) == ("unreachable", False)
    assert result.detail.endswith("timed out")


@pytest.fixture
def certificate(tmp_path):
    return self_signed(tmp_path, "target.test")


def test_https_needs_a_trusted_certificate_for_the_name_in_the_url(serve, certificate):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    server = serve(reply(200, "ok"), tls=context)
    trusting = targets_with(resolve=on_loopback, tls=lambda: ssl.create_default_context(cafile=certificate))
    right, wrong = (delivery(f"https://{host}:{server.port}") for host in ("target.test", "other.test"))

    assert [trusting.deliver(right).detail for _ in range(2)] == ["ok", "ok"]
    assert len(server.connections) == 1
    for result in (trusting.deliver(wrong), targets_with(resolve=on_loopback).deliver(right)):
        assert result.outcome == "unreachable"
        assert "certificate is not trusted" in result.detail
    assert len(server.requests) == 2


def test_a_cold_burst_reads_the_trusted_certificates_once(serve, certificate):
    server, loads = serve(reply(200), tls=server_context(certificate)), []

    @cache
    def slow_to_load():
        loads.append(None)
        time.sleep(0.1)
        return ssl.create_default_context(cafile=certificate)

    targets = targets_with(resolve=on_loopback, tls=slow_to_load)
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(targets.deliver, [delivery(f"https://target.test:{server.port}")] * 8)
    assert ({result.outcome for result in results}, len(loads)) == ({"succeeded"}, 1)


def test_waiting_for_a_connection_takes_nothing_from_the_targets_time(targets, serve, monkeypatch):
    monkeypatch.setattr("duly.targets.http.pool.PLENTY", 1)
    monkeypatch.setattr("duly.targets.http.pool.SLOW", PATIENCE)
    clock, arrived = targets.types["http"]._clock, threading.Event()
    real, skipped = clock.monotonic, [0.0]
    monkeypatch.setattr(clock, "monotonic", lambda: real() + skipped[0])

    def answer(request):
        if request.headers["Duly-Run-Id"] == "first":
            arrived.set()
            return server.stall(request)
        skipped[0] += 4.6
        request.sock.sendall(b"HTTP/1.1 ")
        time.sleep(0.02)  # So that the rest needs a read of its own.
        return reply().removeprefix(b"HTTP/1.1 ")

    server = serve(answer)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(targets.deliver, delivery(server.url, run_id="first"))
        assert arrived.wait(PATIENCE)
        outcome = targets.deliver(delivery(server.url, timeout=5)).outcome
        server.stopped.set()
    assert outcome == "succeeded"
