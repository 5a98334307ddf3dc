"""Pydantic's errors as Duly's own."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Final

from duly.api.inputs.fields import misnamed
from duly.api.inputs.request_body import place_of
from duly.core.errors import Invalid

_MOST_FAULTS: Final = 20


class Faults(Invalid):
    """Several things wrong with one request. `field` and `cause` are the first one's."""

    def __init__(self, faults: Sequence[Invalid]) -> None:
        super().__init__(faults[0].cause, faults[0].field)
        self.faults = faults

    def __str__(self) -> str:
        return " Also, ".join(str(f) if str(f).endswith("?") else f"{f}." for f in self.faults)


def refusal_of(errors: Iterable[Mapping[str, Any]]) -> Invalid:
    faults = [_fault(error) for error in errors][:_MOST_FAULTS]
    return faults[0] if len(faults) == 1 else Faults(faults)


def _fault(error: Mapping[str, Any]) -> Invalid:
    context = error.get("ctx", {})
    if isinstance(context.get("error"), Invalid):
        fault: Invalid = context["error"]
    elif error["type"] == "missing":
        fault = Invalid("is required; add it")
    elif error["type"] == "string_pattern_mismatch":
        fault = misnamed(error["input"], context["pattern"])
    else:
        fault = Invalid(error["msg"])
    return type(fault)(fault.cause, ".".join(filter(None, (place_of(*error["loc"]), fault.field))))
