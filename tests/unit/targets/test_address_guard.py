"""Every address here but loopback meets only an injected connector, which opens nothing."""

import socket
from unittest.mock import Mock

import pytest

from duly.core.errors import Invalid
from duly.targets import TargetSettings, build_targets
from tests.unit.targets.kit import OPEN, delivery, reply, targets_with

PRIVATE = ["127.0.0.1", "10.1.2.3", "172.16.0.1", "192.168.1.1", "::1", "fd12::1", "::ffff:10.0.0.1"]
LINK_LOCAL = [
    "169.254.7.7",
    "fe80::1",
    "fe80::1%eth0",
    "fd00:ec2::7",
    "::ffff:169.254.7.7",
    "::ffff:0:169.254.7.7",
    "64:ff9b::169.254.7.7",
    "2002:a9fe:707::1",
]
SPECIAL = [
    "0.0.0.0",
    "100.64.0.1",
    "192.0.0.100",
    "198.18.0.1",
    "224.0.0.1",
    "255.255.255.255",
    "::",
    "::10.0.0.1",
    "64:ff9b:1::10.0.0.1",
    "2001:0:a00:1::1",
    "fec0::1",
    "ff0e::1",
]
WRAPPED_PRIVATE = ["64:ff9b::10.0.0.1", "2002:a00:1::1"]
PUBLIC = ["93.184.215.14", "2606:4700::1", "::ffff:93.184.215.14", "64:ff9b::93.184.215.14"]


def addresses_tried(found, settings):
    connect = Mock(side_effect=ConnectionRefusedError())
    targets = targets_with(settings, resolve=lambda host, port: found, connect=connect)
    result = targets.deliver(delivery("http://target.test/"))
    assert (result.outcome, result.rejected) == ("unreachable", not connect.called)
    return [call.args[0][0] for call in connect.call_args_list]


@pytest.mark.parametrize("address", PRIVATE + WRAPPED_PRIVATE + LINK_LOCAL + SPECIAL)
def test_a_name_that_resolves_to_a_non_public_address_is_never_connected_to(address):
    assert addresses_tried([address], TargetSettings()) == []


def test_only_the_public_addresses_of_a_name_are_tried():
    assert addresses_tried(PRIVATE + PUBLIC + LINK_LOCAL, TargetSettings()) == PUBLIC


def test_a_listed_range_opens_that_range_alone():
    found = ["10.0.0.1", "10.1.0.1", "::ffff:10.0.0.2", "127.0.0.1"]
    listed = TargetSettings(allowed_ranges=("10.0.0.0/16",))
    assert addresses_tried(found, listed) == ["10.0.0.1", "::ffff:10.0.0.2"]


def test_open_access_allows_private_addresses_but_never_link_local_ones():
    assert addresses_tried(PRIVATE + LINK_LOCAL + SPECIAL, OPEN) == PRIVATE
    everything = TargetSettings(allowed_ranges=("0.0.0.0/0", "::/0"), open_access=True)
    assert addresses_tried(LINK_LOCAL, everything) == []


def test_the_address_really_connected_to_is_checked_before_anything_is_sent(serve):
    server = serve(reply())
    targets = targets_with(
        TargetSettings(),
        resolve=lambda host, port: PUBLIC[:1],
        connect=lambda address, timeout: socket.create_connection(("127.0.0.1", server.port)),
    )
    result = targets.deliver(delivery("http://target.test/"))
    assert (result.outcome, result.rejected, server.requests) == ("unreachable", True, [])
    assert "127.0.0.1 is not a public address" in result.detail


def test_loopback_is_reached_only_when_it_is_listed(serve, clock):
    server = serve(reply())
    assert build_targets(TargetSettings(), clock).deliver(delivery(server.url)).outcome == "unreachable"
    assert server.connections == []
    listed = build_targets(TargetSettings(allowed_ranges=("127.0.0.1/32",)), clock)
    assert listed.deliver(delivery(f"http://localhost:{server.port}")).outcome == "succeeded"


@pytest.mark.parametrize("text", ["intranet", "10.0.0.1/8", ""])
def test_a_malformed_range_is_refused_at_once(text, clock):
    with pytest.raises(Invalid, match=r"allowed_ranges: .* not a CIDR range"):
        build_targets(TargetSettings(allowed_ranges=(text,)), clock)
