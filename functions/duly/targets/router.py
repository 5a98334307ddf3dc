"""The `Targets` port: finds a target's type, and applies the rules that all types share."""

from collections.abc import Callable
from dataclasses import replace
from typing import Final

from duly.core.delivery import Delivery, Result
from duly.core.errors import Invalid
from duly.core.spec import JobSpec
from duly.core.times import quoted
from duly.targets.base import Means, TargetType, Usage
from duly.targets.deadline import Deadline
from duly.targets.details import clipped, masked
from duly.targets.eventbridge import EventBridge
from duly.targets.http import Http
from duly.targets.lambda_ import Lambda
from duly.targets.noop import Noop
from duly.targets.outcomes import Failure, not_sent
from duly.targets.sns import Sns
from duly.targets.sqs import Sqs
from duly.targets.stepfunctions import StepFunctions

TYPES: Final[dict[str, Callable[[Means], TargetType]]] = {
    "http": Http,
    "sqs": Sqs,
    "sns": Sns,
    "lambda": Lambda,
    "eventbridge": EventBridge,
    "stepfunctions": StepFunctions,
    "noop": lambda means: Noop(),
}
# A successful run's row must stay under 1 KB, which is one write unit.
SUCCESS_DETAIL_BYTES: Final = 200
FAILURE_DETAIL_BYTES: Final = 1000


class Router:
    def __init__(self, means: Means) -> None:
        self._clock = means.clock
        self._types = {name: build(means) for name, build in TYPES.items()}

    def check(self, namespace: str, spec: JobSpec) -> None:
        self._checked(Usage(namespace, spec.target, spec.payload, spec.completion == "callback"))

    def deliver(self, delivery: Delivery) -> Result:
        deadline = Deadline(self._clock, delivery.timeout)
        token = delivery.callback_token
        try:
            # Checked again, because a later deployment may have withdrawn what the job relied on.
            usage = Usage(delivery.namespace, delivery.target, delivery.payload, token is not None)
            result = self._checked(usage).send(delivery, deadline)
        except Invalid as refusal:
            result = not_sent(str(refusal), rejected=True).result
        except Failure as failure:
            result = failure.result
        limit = SUCCESS_DETAIL_BYTES if result.outcome in ("succeeded", "accepted") else FAILURE_DETAIL_BYTES
        # A token starts by naming its run, and those names are worth keeping in a detail.
        detail = masked(result.detail or "", [token.rpartition(delivery.run_id)[2]] if token else [])
        return replace(result, detail=clipped(detail, limit) or None)

    def _checked(self, usage: Usage) -> TargetType:
        name = usage.target.get("type")
        if not isinstance(name, str) or name not in self._types:
            raise Invalid(f"{quoted(name)} is not a type of target; use {', '.join(TYPES)}", "target.type")
        self._types[name].check(usage)
        return self._types[name]
