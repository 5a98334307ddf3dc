"""Before format 3, an attempt's `detail` also told its outcome, its `Retry-After` and what it lacked.

These rules are those of format 2, and stay as they are when `failures.py` changes.
"""

import re
from typing import Final

from duly.core.storage.migrations import Data, Steps

_WAIT: Final = re.compile(r"\[Retry-After: ((?:\d{1,3}[dhms]){1,4})\] ?(.*)", re.DOTALL)
_SECONDS: Final = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_NO_TARGET: Final = ("there is no target named", "a path only extends an HTTP URL")
_FUNCTION: Final = "None the function failed:"
# The first that matches the status, a space and the detail gives the outcome.
_OUTCOMES: Final = {
    r"502 ((EC2|ENI|KMS|Subnet|Invalid)\w+|ResourceNotReady)Exception:": "error",
    rf"(504|524|598) |{_FUNCTION}.*(Sandbox\.Timedout|Task timed out after)": "timeout",
    rf"(502|520) |500 (Internal\w*|ServiceException|500):|{_FUNCTION}($|.*(Runtime exited"
    r"|Runtime\.(OutOfMemory|ExitError|NodeJsExit|MarshalError|TruncatedResponse|Unknown)"
    r"|Process exited before|Sandbox\.Failure|Extension\.Crash|Function\.ResponseSizeTooLarge))": "lost",
}


def _attempt(data: Data) -> Data:
    if data.get("outcome") == "error" and data.get("exit_code") is None:
        told = f"{data.get('status')} {data.get('detail') or ''}"
        found = (outcome for pattern, outcome in _OUTCOMES.items() if re.match(pattern, told))
        return data | {"outcome": next(found, "error")}
    if data.get("outcome") == "unreachable" and (data.get("detail") or "").startswith(_NO_TARGET):
        return data | {"lacking": "target"}
    return data


def _retry_after(run: Data) -> Data:
    *earlier, last = run.get("attempts") or [{}]
    if run.get("reason") != "too_old" or not (noted := _WAIT.fullmatch(last.get("detail") or "")):
        return run
    wait = sum(int(number) * _SECONDS[unit] for number, unit in re.findall(r"(\d+)(.)", noted[1]))
    last = last | {"retry_after": wait, "detail": noted[2] or None}
    return run | {"attempts": [*earlier, last]}


def _uncertain(run: Data) -> Data:
    """Format 1 left it unset after a 504 and the like."""
    for each in map(_attempt, run.get("attempts") or ()):
        code = each.get("exit_code") or 0
        killed = each.get("outcome") == "error" and (128 < code <= 192 or -64 <= code < 0)
        if killed or each.get("outcome") in ("timeout", "lost") or each.get("status") == 303:
            return run | {"uncertain": True}
    return run


STEPS: Final[Steps] = {"Attempt": [_attempt], "Run": [_retry_after, _uncertain]}
