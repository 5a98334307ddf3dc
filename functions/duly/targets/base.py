"""The interface of a type of target, and what each is given to work with."""

from dataclasses import dataclass
from typing import Protocol

from duly.core.delivery import Delivery, Result
from duly.core.spec import Payload, Target
from duly.ports import Clock
from duly.targets.addresses import AddressGuard
from duly.targets.aws import Aws
from duly.targets.connections import Connections
from duly.targets.deadline import Deadline
from duly.targets.trust import TargetSettings


@dataclass(frozen=True)
class Usage:
    """What the checks look at, taken from a job when it is stored and from a delivery when it is sent."""

    namespace: str
    target: Target
    payload: Payload | None
    callback: bool


@dataclass(frozen=True)
class Means:
    settings: TargetSettings
    clock: Clock
    guard: AddressGuard
    connections: Connections
    aws: Aws

    @staticmethod
    def build(settings: TargetSettings, clock: Clock) -> "Means":
        guard = AddressGuard(settings)
        return Means(settings, clock, guard, Connections(guard, clock), Aws(settings, clock))


class TargetType(Protocol):
    def check(self, usage: Usage) -> None:
        """Raises `Invalid`. Uses no network."""

    def send(self, delivery: Delivery, deadline: Deadline) -> Result:
        """Sends a delivery that passed `check`, once. May raise `Failure` in place of returning it."""
