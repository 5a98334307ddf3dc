"""How an executor's room for attempts is shared, and when an executor stops taking more."""

import math
from typing import Final
from urllib.parse import urlsplit

from duly.core.model.namespace.named_target import name_in
from duly.core.model.spec import JobSpec, Lane

ROOM: Final = 400
"""Places in one executor. An attempt can use two threads, and Lambda allows 1,024 threads and open files."""
PLACE_BYTES: Final = 64 * 1024
"""A payload takes one more place for each of these, which bounds the executor's memory."""

SHORT_TIMEOUT: Final = 240
"""Three waits of this length fit in an invocation, so two executors need never drain at the same time."""
LONGEST_TIMEOUT: Final = 840
_DRAIN_MARGIN: Final = 10


def longest_timeout(lane: Lane) -> int:
    return LONGEST_TIMEOUT if lane == "long" else SHORT_TIMEOUT


def drain_time(lane: Lane) -> int:
    """How long before its end an executor stops receiving, so that its last attempt is not cut short."""
    return longest_timeout(lane) + _DRAIN_MARGIN


def destination_of(spec: JobSpec) -> str:
    """What may stop answering: an HTTP target's host and port, an AWS resource, or a service in a region."""
    if spec.target.get("type") == "aws":
        return f"{spec.target.get('service')} {spec.target.get('region', '')}"
    address = str(spec.target.get("arn") or spec.target.get("url") or "")
    return urlsplit(address).netloc.lower() if spec.target.get("type") == "http" else address


def destination_name(spec: JobSpec) -> str:
    """As users see it. A named target keeps its name when it moves. It is cut short to fit in a key."""
    return name_in(spec.target) or destination_of(spec)[:400]


def places_for(spec: JobSpec) -> int:
    return 1 + (len(spec.payload.text.encode()) // PLACE_BYTES if spec.payload else 0)


def within_share(places: int, in_use: int, by_namespace: int, by_destination: int) -> bool:
    """The more that a namespace or a host has taken, the more it must leave free.

    Of 400 places, one host alone gets 328. Whoever has less goes first, so busy neighbours even out.
    """
    return ROOM - in_use - places >= math.floor(2 * math.sqrt(by_namespace) + 2 * math.sqrt(by_destination))


def planned_end(lane: Lane, deadline: float, oldest_end: float | None, choice: int, now: float) -> float:
    """When an executor means to be done, such that it does not drain while its lane's oldest one does."""
    drain = drain_time(lane)
    ends = [deadline - drain * ((choice + step) % 3) for step in range(3)]
    fitting = (
        end
        for end in ends
        if end - drain > now and (oldest_end is None or abs(end - oldest_end) >= drain - 1)
    )
    return next(fitting, deadline)
