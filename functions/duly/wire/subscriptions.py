"""Who is told when a namespace's jobs fail, and how that is going."""

from typing import Annotated, Any, Required

from typing_extensions import TypedDict

from duly.core.model.choices import EventKind, NoticeFormat
from duly.wire.fields import Field
from duly.wire.targets import SubscriptionTarget


class SubscriptionSpec(TypedDict, total=False):
    target: Required[SubscriptionTarget]
    format: Annotated[NoticeFormat, Field("The body of a notice. Else json.")]
    routing_key: Annotated[str | None, Field("PagerDuty: the integration's key.", high=256, metavar="KEY")]
    secret_routing_key: Annotated[
        str | None, Field("PagerDuty: the secret that holds that key.", high=2048, metavar="SECRET")
    ]
    on: Annotated[list[EventKind], Field(description="Left out, it is all but `succeeded`.")]
    owner: Annotated[str | None, Field("Only jobs with this owner.", high=256)]
    tag: Annotated[str | None, Field("Only jobs with this tag.", high=400, metavar="KEY[=VALUE]")]
    prefix: Annotated[str | None, Field("Only jobs whose id starts so.")]
    parameters: dict[str, Any] | None


class SubscriptionStatus(TypedDict):
    waiting: int
    """Events that it has yet to be told of, those held back in a quiet time included."""
    testing: bool
    failures: int
    down_since: str | None
    last_error: str | None
    last_sent_at: str | None
    dropped: int


class Subscription(TypedDict):
    name: str
    target: SubscriptionTarget
    format: NoticeFormat
    routing_key: str | None
    secret_routing_key: str | None
    on: list[EventKind]
    owner: str | None
    tag: str | None
    prefix: str | None
    parameters: dict[str, Any] | None
    status: SubscriptionStatus
