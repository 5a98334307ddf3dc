"""A target that calls nothing, with which `duly doctor` measures the scheduler alone."""

from duly.core.errors import Invalid
from duly.core.model.delivery import Delivery, Result
from duly.targets.base import TargetUse
from duly.targets.deadline import Deadline


class Noop:
    def __init__(self, aws: object) -> None:
        pass

    def check(self, use: TargetUse) -> None:
        if use.callback:
            raise Invalid(
                "a noop target calls nothing, so no callback would come; use response", "completion"
            )

    def send(self, delivery: Delivery, deadline: Deadline) -> Result:
        return Result("succeeded", detail="nothing was called: the target is noop")
