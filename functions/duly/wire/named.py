"""What a namespace has besides jobs: things that are stored under a name, and its quotas."""

from dataclasses import dataclass
from typing import Annotated, Any, Final, Generic, TypeVar

from typing_extensions import TypedDict

from duly.wire.fields import DAY, YEAR, Duration, Field
from duly.wire.subscriptions import Subscription, SubscriptionSpec
from duly.wire.targets import Target

T = TypeVar("T")

_LOWEST_RATE: Final = 0.00001  # A little under one a day.
_HIGHEST_RATE: Final = 100_000


class FlowSpec(TypedDict, total=False):
    rate: Annotated[float | None, Field("Attempts a second.", low=_LOWEST_RATE, high=_HIGHEST_RATE)]
    concurrency: Annotated[int | None, Field("Attempts at once.", low=1, high=1000)]
    paused: bool | None


class Flow(TypedDict):
    name: str
    rate: float | None
    concurrency: int | None
    paused: bool


class CalendarSpec(TypedDict, total=False):
    dates: list[str]
    weekdays: list[str]
    holidays: str | list[str]
    open: list[str]


class Calendar(TypedDict):
    name: str
    dates: list[str]
    weekdays: list[str]
    holidays: list[str]
    open: list[str]


class QuotasSpec(TypedDict, total=False):
    rate: Annotated[float | None, Field("Runs a second.", low=_LOWEST_RATE, high=_HIGHEST_RATE)]
    min_interval: Annotated[Duration | None, Field("The shortest gap in a schedule.")]
    retention: Annotated[
        Duration | None, Field("How long history is kept.", low=DAY, high=10 * YEAR, whole=True)
    ]


class JobIndex(TypedDict):
    partitions: Annotated[int, Field("Each takes 1,000 new jobs a second.", low=1, high=64)]


class Quotas(TypedDict):
    name: str
    rate: float | None
    min_interval: int | None
    retention: int | None


@dataclass(frozen=True)
class NamedKind(Generic[T]):
    noun: str
    spec: Any
    reply: type[T]
    kept: tuple[str, ...] = ()
    """Fields that stay as they are when a request leaves them out."""
    reported: tuple[str, ...] = ()
    """Fields of the reply that Duly keeps, and that no request sets."""

    @property
    def plural(self) -> str:
        """Its part of a path, and its section of a jobs file."""
        return f"{self.noun}s"


FLOW: Final = NamedKind("flow", FlowSpec, Flow, kept=("paused",))
CALENDAR: Final = NamedKind("calendar", CalendarSpec, Calendar)
TARGET: Final = NamedKind("target", Target, Target)
SUBSCRIPTION: Final = NamedKind("subscription", SubscriptionSpec, Subscription, reported=("status",))
NAMED_KINDS: Final[tuple[NamedKind[Any], ...]] = (FLOW, CALENDAR, TARGET, SUBSCRIPTION)
"""In the order in which a jobs file applies them."""
