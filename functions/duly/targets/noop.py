"""A target that calls nothing, with which `duly doctor` measures the scheduler alone."""

from duly.core.delivery import Delivery, Result
from duly.core.errors import Invalid
from duly.targets.base import Usage
from duly.targets.deadline import Deadline


class Noop:
    def check(self, usage: Usage) -> None:
        if usage.callback:
            raise Invalid(
                "a noop target calls nothing, so no callback would come; use response", "completion"
            )

    def send(self, delivery: Delivery, deadline: Deadline) -> Result:
        return Result("succeeded", detail="nothing was called: the target is noop")
