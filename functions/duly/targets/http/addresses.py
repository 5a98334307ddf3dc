"""Which addresses an HTTP target may be at."""

from collections.abc import Iterable
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import Final

from duly.core.errors import Invalid
from duly.core.schedule.times import quoted
from duly.targets.trust import TargetSettings

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network


def _networks(*ranges: str) -> tuple[Network, ...]:
    return tuple(ip_network(text) for text in ranges)


# Mapped, translated and NAT64 addresses end in the IPv4 address that they lead to.
_ENDS_IN_IPV4: Final = _networks("::ffff:0:0/96", "::ffff:0:0:0/96", "64:ff9b::/96")
_IPV6_UNICAST: Final = _networks("2000::/3")
# Some supported versions of Python take these for public.
_SPECIAL: Final = _networks("192.0.0.0/24", "192.88.99.0/24", "2001::/23", "3fff::/20")
_LOCAL: Final = _networks("127.0.0.0/8", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "::1", "fc00::/7")
# The last is where EC2 serves its link-local services over IPv6.
_LINK_LOCAL: Final = _networks("169.254.0.0/16", "fe80::/10", "fd00:ec2::/32")
BARE_SECRET: Final = "a secret or a token is never sent over http:// to a public host; use https://"


class AddressGuard:
    def __init__(self, settings: TargetSettings) -> None:
        self._open = settings.open_access
        self._listed = tuple(map(_read_range, settings.allowed_ranges)) + (_LOCAL if self._open else ())
        self.only_public = not self._listed

    def refusal(self, text: str, *, bare_secret: bool = False) -> str | None:
        """Why the address is out of bounds, or None. A `bare_secret` is one that TLS does not protect."""
        address = _destination(ip_address(text))
        if bare_secret and _is_public(address):
            return BARE_SECRET
        if self._open and _within(address, _LINK_LOCAL):
            return f"{address} is a link-local address, which `duly dev` never connects to; use another host"
        if _is_public(address) or _within(address, self._listed):
            return None
        return (
            f"{address} is not a public address; use a public host, "
            "or list its range in the deployment's allowed_ranges"
        )


def _read_range(text: str) -> Network:
    try:
        return ip_network(text.strip())
    except ValueError:
        raise Invalid(
            f"{quoted(text)} is not a CIDR range; give its first address and its length, as in 10.0.0.0/16",
            "allowed_ranges",
        ) from None


def _destination(address: Address) -> Address:
    if isinstance(address, IPv4Address):
        return address
    if _within(address, _ENDS_IN_IPV4):
        return IPv4Address(address.packed[-4:])
    return address.sixtofour or address


def _is_public(address: Address) -> bool:
    if address.version == 6 and not _within(address, _IPV6_UNICAST):
        return False
    return address.is_global and not address.is_multicast and not _within(address, _SPECIAL)


def _within(address: Address, networks: Iterable[Network]) -> bool:
    return any(address in network for network in networks)
