"""Which failures leave it unknown whether the work was done. Codes decide that, and never a message."""

import re
from typing import Final

from duly.core.model.choices import Outcome

_LAST_SIGNAL: Final = 64

# A gateway passed the request on, and got no usable reply. 520 and 524 are Cloudflare's, and 598 a proxy's.
_GATEWAY: Final[dict[int, Outcome]] = {
    502: "lost",
    520: "lost",
    504: "timeout",
    524: "timeout",
    598: "timeout",
}
_AWS_BROKE: Final = re.compile(r"Internal\w*|ServiceException|500")
# Lambda gives these the status 502, though they mean that the function could not be started.
_NOT_STARTED: Final = re.compile(
    r"((EC2|ENI|KMS|Subnet)\w+|Invalid(Runtime|SecurityGroupID|SubnetID|ZipFile)|ResourceNotReady)Exception"
)
# It was killed, or it finished and its result could not be returned. Neither is the function saying no.
_FUNCTION_LOST: Final = re.compile(
    r"Runtime\.(OutOfMemory|ExitError|NodeJsExit|MarshalError|TruncatedResponse|Unknown)"
    r"|Sandbox\.Failure|Extension\.Crash|Function\.ResponseSizeTooLarge"
)


def was_killed(exit_code: int) -> bool:
    """By a signal, which a shell reports as 128 plus its number, and Python as its negative."""
    return 128 < exit_code <= 128 + _LAST_SIGNAL or -_LAST_SIGNAL <= exit_code < 0


def failure_outcome(status: int | None, aws_code: str = "") -> Outcome:
    """`error` if the target itself said no; else `timeout` or `lost`."""
    if status == 500 and _AWS_BROKE.fullmatch(aws_code):
        return "lost"
    return "error" if _NOT_STARTED.fullmatch(aws_code) else _GATEWAY.get(status or 0, "error")


def function_outcome(error_type: str | None) -> Outcome:
    """For a Lambda function that failed. A function's own error has a type, and some of Lambda's do not."""
    if error_type == "Sandbox.Timedout":
        return "timeout"
    return "lost" if not error_type or _FUNCTION_LOST.fullmatch(error_type) else "error"
