"""How a delivery that goes wrong becomes a result."""

import re
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import Final

from duly.core.model.delivery import Result

# The first three are what a receiver answers while it is being deployed, or while a key changes.
_RETRIED: Final = (401, 403, 404, 408, 425, 429)
_LONGEST_WAIT: Final = 365 * 86400


class Failure(Exception):
    """Ends a delivery early. The detail stays out of the message, which a traceback would log."""

    def __init__(self, result: Result) -> None:
        super().__init__(result.outcome)
        self.result = result


def not_sent(detail: str, *, rejected: bool = False) -> Failure:
    return Failure(Result("unreachable", detail=detail, rejected=rejected))


def worth_retrying(status: int) -> bool:
    return status in _RETRIED or 500 <= status <= 599


def read_retry_after(value: str | None, now: float) -> float | None:
    """Seconds to wait, from a number of them or from a date. None if it is neither."""
    text = (value or "").strip()
    try:
        if re.fullmatch(r"[0-9]+(\.[0-9]+)?", text):
            seconds = float(text)
        else:
            moment = parsedate_to_datetime(text)
            seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - now
    except (ValueError, OverflowError):
        return None
    return min(max(seconds, 0), _LONGEST_WAIT)
