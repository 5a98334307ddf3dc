"""Whatever goes wrong, as an RFC 9457 problem document."""

import traceback
from http import HTTPStatus
from pathlib import Path
from typing import Final

from duly.api.inputs.validation_errors import Faults
from duly.core.errors import (
    BadToken,
    Forbidden,
    Invalid,
    NotFound,
    Retired,
    StaleVersion,
    TooLarge,
    WrongState,
)
from duly.core.metrics import Metric
from duly.core.storage.codec import NewerFormat, Unreadable
from duly.engine.store.clock_guard import ClockOff
from duly.formats.exact_json import NotJson
from duly.ports import Conflict, Stuck, Telemetry, Unavailable
from duly.wire.replies import FieldError
from duly.wire.replies import Problem as Problem

MEDIA_TYPE: Final = "application/problem+json"
# A subclass comes before its base.
_REFUSALS: Final = {
    NotJson: 400,
    TooLarge: 413,
    Invalid: 422,
    BadToken: 401,
    Forbidden: 403,
    NotFound: 404,
    WrongState: 409,
    Retired: 410,
    StaleVersion: 412,
}
# Python's own phrases for these differ from one version to the next.
_TITLES: Final = {413: "Content Too Large", 422: "Unprocessable Content"}


def problem(status: int, detail: str, errors: list[FieldError] | None = None) -> Problem:
    title = _TITLES.get(status) or HTTPStatus(status).phrase
    return Problem(type="about:blank", title=title, status=status, detail=detail, errors=errors or [])


def problem_for(error: Exception, telemetry: Telemetry) -> Problem:
    """Also reports what is not the caller's doing."""
    faults = error.faults if isinstance(error, Faults) else [error] if isinstance(error, Invalid) else []
    for kind, status in _REFUSALS.items():
        if isinstance(error, kind):
            return problem(status, str(error), [{"field": f.field, "detail": f.cause} for f in faults])
    if isinstance(error, ClockOff):
        return problem(503, f"Duly cannot file a change safely, because {error}. Try again.")
    if isinstance(error, Stuck):
        telemetry.warn("stuck_row", rows=str(error))
        return problem(
            409,
            f"A stored row is missing or in the way ({error}), and waiting will not change that. "
            "Ask an operator to restore or remove it.",
        )
    if isinstance(error, Unavailable | Conflict):
        return problem(429, "The table is busy, or did not answer. Wait a moment, and try again.")
    if isinstance(error, NewerFormat):
        _report_row(telemetry, "newer_format", error)
        return problem(
            503,
            f"A later release of Duly wrote this data: {error}. It has been left alone. "
            "Try again when the deploy has finished, or deploy that release again.",
        )
    if isinstance(error, Unreadable):
        _report_row(telemetry, "unreadable_row", error)
        return problem(500, f"Stored data is damaged: {error}. Ask an operator to restore or remove its row.")
    # Where it was raised, but not its text, which could quote a payload.
    frames = traceback.extract_tb(error.__traceback__)[-8:]
    where = " ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames)
    telemetry.warn("api_error", error=type(error).__name__, where=where)
    return problem(500, "Duly failed to handle this request. Its log says where, under api_error.")


def _report_row(telemetry: Telemetry, event: str, error: Exception) -> None:
    telemetry.measure(Metric.UNREADABLE_ROWS, 1)
    telemetry.warn(event, error=str(error))
