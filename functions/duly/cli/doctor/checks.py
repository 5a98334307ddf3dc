"""What one of `duly doctor`'s checks finds."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Final, Literal

from duly.client import DulyError

Status = Literal["ok", "warning", "failed", "skipped"]
Finding = tuple[Status, str]

PROMISED_LAG: Final = 5


@dataclass(frozen=True)
class Check:
    name: str
    status: Status
    detail: str


def check(name: str, look: Callable[[], Finding]) -> Check:
    try:
        return Check(name, *look())
    except DulyError as error:
        return Check(name, "failed", str(error))
