"""What Lambda would hand to a handler beside its event."""

import time
import uuid


class Invocation:
    function_name = "duly-dev"
    memory_limit_in_mb = 0
    invoked_function_arn = ""

    def __init__(self, timeout: float = 900) -> None:
        self.aws_request_id = str(uuid.uuid4())
        self._deadline = time.monotonic() + timeout

    def get_remaining_time_in_millis(self) -> int:
        return max(int((self._deadline - time.monotonic()) * 1000), 0)
