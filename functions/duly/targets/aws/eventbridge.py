"""EventBridge targets."""

from datetime import UTC, datetime
from typing import Final

from duly.cache import Cache
from duly.core.arns import Arn, ArnKind
from duly.core.errors import Invalid
from duly.core.model.delivery import Delivery, Result
from duly.targets.aws.calls import Aws, Refused
from duly.targets.base import TargetUse
from duly.targets.deadline import Deadline
from duly.targets.facts import named_facts
from duly.targets.outcomes import Failure, not_sent
from duly.targets.payloads import check_json, check_room_for_facts, check_size, json_body

_BUS: Final = ArnKind("an event bus", "events", r"event-bus/[\w.-]{1,256}", "event-bus/default")
DEFAULT_SOURCE: Final = "duly"
DEFAULT_DETAIL_TYPE: Final = "Scheduled Run"
BUS_CHECK_SECONDS: Final = 60
_RETRIED: Final = ("InternalFailure", "InternalException", "ThrottlingException")


class EventBridge:
    def __init__(self, aws: Aws) -> None:
        self._aws = aws
        self._buses = Cache(aws.clock, BUS_CHECK_SECONDS)

    def check(self, use: TargetUse) -> None:
        self._aws.settings.check_resource(use.namespace, _BUS.read(use.target.get("arn")))
        for option, longest in (("source", 256), ("detail_type", 128)):
            text = use.target.get(option)
            if text is not None and not (text.strip() and len(text) <= longest and text.isprintable()):
                raise Invalid(f"must be 1 to {longest} printable characters, or left out", f"target.{option}")
        if (use.target.get("source") or "").startswith("aws."):
            raise Invalid("starts with aws., which only AWS may use; choose another", "target.source")
        check_size(use.payload, "EventBridge", 1_000_000)
        value = check_json(use.payload, "EventBridge")
        if not isinstance(value, dict):
            raise Invalid('must be a JSON object to be an event\'s detail; use {"value": ...}', "payload")
        if use.callback:
            check_room_for_facts(value, "an event has no other place for a callback token")

    def send(self, delivery: Delivery, deadline: Deadline) -> Result:
        bus, namespace = _BUS.read(delivery.target["arn"]), delivery.namespace
        try:
            seen = deadline.run(
                lambda: self._buses.get((namespace, bus), lambda: self._look_for(namespace, bus, deadline))
            )
        except TimeoutError:
            raise not_sent(f"could not check the bus within {deadline}") from None
        entry = {
            "EventBusName": str(bus),
            "Source": delivery.target.get("source") or DEFAULT_SOURCE,
            "DetailType": delivery.target.get("detail_type") or DEFAULT_DETAIL_TYPE,
            "Detail": json_body(delivery),
            "Time": datetime.fromtimestamp(delivery.due_at, UTC),
            "Resources": [f"{name}={value}" for name, value in named_facts(delivery, callback=False).items()],
        }
        reply = self._aws.call(
            namespace, "events", bus.region, deadline, lambda client: client.put_events(Entries=[entry])
        )
        answer = (reply.get("Entries") or [{}])[0]
        if reply.get("FailedEntryCount") or answer.get("ErrorCode"):
            code = answer.get("ErrorCode") or "InternalFailure"
            return Result(
                "error", None, f"{code}: {answer.get('ErrorMessage', '')}", rejected=code not in _RETRIED
            )
        if not answer.get("EventId"):
            return Result("lost", 200, "the reply names no event")
        doubt = "" if seen else "; events:DescribeEventBus failed, so the bus is not known to exist"
        return Result("accepted", 200, f"event {answer['EventId']}{doubt}")

    def _look_for(self, namespace: str, bus: Arn, deadline: Deadline) -> bool:
        """`PutEvents` reports success for a bus that does not exist. False if AWS would not say."""
        # A name means a bus in the caller's account. AWS would take the ARN too, but the emulator does not.
        at_home = self._aws.settings.is_home_account(namespace, bus.account)
        name = bus.resource.removeprefix("event-bus/") if at_home else str(bus)
        try:
            self._aws.call(
                namespace,
                "events",
                bus.region,
                deadline,
                lambda client: client.describe_event_bus(Name=name),
            )
        except Refused as refused:
            if refused.code == "ResourceNotFoundException":
                raise not_sent(f"{bus} does not exist; create it, or correct target.arn") from None
            return False
        except Failure as failure:
            raise not_sent(f"could not check the bus: {failure.result.detail}") from None
        return True
