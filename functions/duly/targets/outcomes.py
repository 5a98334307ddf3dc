"""How a delivery that goes wrong becomes a result."""

from typing import Final

from duly.core.delivery import Result

_RETRIED: Final = (408, 425, 429)


class Failure(Exception):
    """Ends a delivery early. The detail stays out of the message, which a traceback would log."""

    def __init__(self, result: Result) -> None:
        super().__init__(result.outcome)
        self.result = result


def not_sent(detail: str, *, rejected: bool = False) -> Failure:
    return Failure(Result("unreachable", detail=detail, rejected=rejected))


def worth_retrying(status: int) -> bool:
    return status in _RETRIED or 500 <= status <= 599
