"""What connections to AWS targets cost a process."""

import ssl
from contextlib import closing

import pytest
from botocore.exceptions import SSLError

from duly.keepalive import IDLE_SECONDS
from duly.targets.aws.calls import Aws, _Identity
from tests.support.certificates import self_signed, server_context
from tests.unit.targets.kit import DECLARED, Clock, Server

KEPT = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}"


def serving_as(address, tmp_path, monkeypatch):
    path = self_signed(tmp_path, address)
    server = Server(KEPT, server_context(path))
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("AWS_CA_BUNDLE", str(path))
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.url.replace("http", "https"))
    return closing(server)


def client(aws, name):
    return aws._client_of(
        _Identity({"aws_access_key_id": name, "aws_secret_access_key": "secret"}), "sqs", None
    )


def test_namespaces_share_connections_and_the_certificates_are_read_once(tmp_path, monkeypatch):
    reads, load = [], ssl.SSLContext.load_verify_locations
    monkeypatch.setattr(ssl.SSLContext, "load_verify_locations", lambda *a, **k: reads.append(load(*a, **k)))
    aws = Aws(DECLARED, clock := Clock())
    with serving_as("127.0.0.1", tmp_path, monkeypatch) as server:
        for name in ("first", "second", "third"):
            client(aws, name).list_queues()
        assert len(server.connections) == 1
        clock.time += IDLE_SECONDS + 1
        client(aws, "fourth").list_queues()
        assert (len(server.connections), len(reads)) == (2, 1)
        signers = [each.headers["Authorization"].split("=")[1].split("/")[0] for each in server.requests]
        assert signers == ["first", "second", "third", "fourth"]


@pytest.mark.parametrize(("address", "trusted"), [("127.0.0.2", True), ("127.0.0.1", False)])
def test_the_shared_pool_still_needs_a_trusted_certificate_for_the_host(
    tmp_path, monkeypatch, address, trusted
):
    with serving_as(address, tmp_path, monkeypatch) as server:
        if not trusted:
            monkeypatch.delenv("AWS_CA_BUNDLE")
        with pytest.raises(SSLError):
            client(Aws(DECLARED, Clock()), "first").list_queues()
        assert server.requests == []
