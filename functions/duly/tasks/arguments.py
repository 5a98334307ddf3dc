"""A function's arguments as JSON, and back to the types that it is annotated with."""

import inspect
from collections.abc import Callable
from functools import cached_property
from typing import Any, Final, NotRequired, cast, get_type_hints

from pydantic import ConfigDict, PydanticSchemaGenerationError, TypeAdapter
from typing_extensions import TypedDict

from duly.formats.exact_json import Verbatim

_CONFIG: Final = ConfigDict(
    extra="forbid", ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="strings"
)
_MASK: Final = b'"**********"'
"""What pydantic writes in place of a secret."""


class Arguments:
    """They travel by name, so a parameter may be moved, or added with a default, while jobs wait."""

    def __init__(self, name: str, function: Callable[..., object]) -> None:
        self._name, self._function = name, function
        self._signature = inspect.signature(function)

    def payload(self, /, *args: object, **kwargs: object) -> Verbatim:
        """Raises `TypeError` or pydantic's `ValidationError` for arguments that would not arrive."""
        try:
            given = self._signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise TypeError(f"{self._name}: {error}") from None
        checked = self._payloads.validate_python({"task": self._name, "args": given})
        text = self._payloads.dump_json(checked, by_alias=True, round_trip=True, warnings="error")
        # Read back as the receiver will, since pydantic takes a dataclass or a model on trust.
        arriving = self._payloads.validate_json(text)
        if _MASK in text and arriving != checked:
            raise TypeError(f"{self._name}: a secret would arrive as asterisks; let the task look it up")
        return Verbatim(text.decode())

    def call(self, payload: bytes) -> object:
        bound = inspect.BoundArguments(self._signature, self._payloads.validate_json(payload)["args"])
        bound.apply_defaults()
        return self._function(*bound.args, **bound.kwargs)

    @cached_property
    def _payloads(self) -> TypeAdapter[Any]:
        # Built at first use, because an annotation may name a class that is defined further down.
        hints = get_type_hints(self._function, include_extras=True)
        fields = {
            name: _field(each, hints.get(name, Any)) for name, each in self._signature.parameters.items()
        }
        shape = cast(Any, TypedDict)
        payload = shape("payload", {"task": str, "args": shape("args", fields)})
        try:
            # A union, because an adapter takes no configuration for a bare TypedDict.
            return TypeAdapter(payload | None, config=_CONFIG | ConfigDict(title=self._name))
        except PydanticSchemaGenerationError as error:
            raise TypeError(
                f"{self._name}: a parameter has a type that cannot travel as JSON; "
                "pass an id, and let the task load the object"
            ) from error


def _field(parameter: inspect.Parameter, hint: Any) -> object:
    if parameter.kind is parameter.VAR_POSITIONAL:
        return NotRequired[tuple[hint, ...]]
    if parameter.kind is parameter.VAR_KEYWORD:
        return NotRequired[dict[str, hint]]
    return hint if parameter.default is parameter.empty else NotRequired[hint]
