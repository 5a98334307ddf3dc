"""The `Targets` port: finds a target's type, and applies the rules that all types share."""

from dataclasses import replace
from pkgutil import resolve_name
from typing import Final

from duly.core.decisions.tracking import LOOK_TIMEOUT
from duly.core.errors import Invalid
from duly.core.model.delivery import Delivery, Result
from duly.core.model.run import Work
from duly.core.model.spec import JobSpec, Target
from duly.core.schedule.times import quoted
from duly.targets.aws.calls import Aws
from duly.targets.aws.work import Look
from duly.targets.base import TargetType, TargetUse
from duly.targets.deadline import Deadline
from duly.targets.details import clipped, masked
from duly.targets.outcomes import Failure
from duly.targets.templates import filled, longest_delivery, refuse_near_misses
from duly.wire.targets import TARGET_TYPES

TYPES: Final = {kind.type: f"duly.targets.{kind.sender}" for kind in TARGET_TYPES if kind.sender}
# A successful run's row must stay under 1 KB, which is one write unit.
SUCCESS_DETAIL_BYTES: Final = 200
FAILURE_DETAIL_BYTES: Final = 1000


def build_type(name: str, aws: Aws) -> TargetType:
    kind: TargetType = resolve_name(TYPES[name])(aws)
    return kind


def _with_detail(result: Result, detail: str) -> Result:
    limit = SUCCESS_DETAIL_BYTES if result.outcome in ("succeeded", "accepted") else FAILURE_DETAIL_BYTES
    return replace(result, detail=clipped(detail, limit) or None)


class Router:
    def __init__(self, aws: Aws) -> None:
        self._aws, self._clock = aws, aws.clock
        # The aws type is built at first use, so that no other job's cold start pays for its imports.
        self.types = {name: build_type(name, aws) for name in TYPES if name != "aws"}

    def check(self, namespace: str, spec: JobSpec) -> None:
        refuse_near_misses(spec)
        self._prepared(longest_delivery(namespace, spec))

    def check_target(self, namespace: str, target: Target) -> None:
        self._checked(TargetUse(namespace, target, None, callback=False, target_only=True))

    def deliver(self, delivery: Delivery) -> Result:
        deadline = Deadline(self._clock, delivery.timeout)
        token = delivery.callback_token
        try:
            # Checked again, because a later deployment may have withdrawn what the job relied on.
            kind, ready = self._prepared(delivery)
            result = kind.send(ready, deadline)
        except Invalid as refusal:
            result = Result("unreachable", detail=str(refusal), rejected=True, lacking="target")
        except Failure as failure:
            result = failure.result
        # A token starts by naming its run, and those names are worth keeping in a detail.
        detail = masked(result.detail or "", [token.rpartition(delivery.run_id)[2]] if token else [])
        return _with_detail(result, detail)

    def look(self, namespace: str, work: Work, age: float) -> Work | Result:
        seen = Look(self._aws, namespace, work, age, Deadline(self._clock, LOOK_TIMEOUT)).take()
        return _with_detail(seen, seen.detail or "") if isinstance(seen, Result) else seen

    def _prepared(self, delivery: Delivery) -> tuple[TargetType, Delivery]:
        ready, token = filled(delivery), delivery.callback_token
        in_payload = bool(token and ready.payload and token in ready.payload.text)
        use = TargetUse(ready.namespace, ready.target, ready.payload, token is not None, in_payload)
        return self._checked(use), ready

    def _checked(self, use: TargetUse) -> TargetType:
        name = use.target.get("type")
        if not isinstance(name, str) or name not in TYPES:
            raise Invalid(f"{quoted(name)} is not a type of target; use {', '.join(TYPES)}", "target.type")
        kind = self.types.get(name) or self.types.setdefault(name, build_type(name, self._aws))
        kind.check(use)
        return kind
