"""Frozen dataclasses to compact JSON and back.

Fields at their default are left out, to keep rows under the 1 KB that DynamoDB bills as one unit.
A default is therefore part of the stored format.
"""

import dataclasses
import json
from collections.abc import Callable
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from duly.core.rows import FORMAT

T = TypeVar("T")
_Reader = Callable[[Any], Any]


class Unreadable(Exception):
    """Stored data that is damaged."""


class NewerFormat(Exception):
    """Stored data written by a later release."""


def dumps(value: object) -> str:
    return json.dumps(value, default=_stored_fields, separators=(",", ":"), ensure_ascii=False)


def loads(kind: type[T], text: str, format: int) -> T:
    if format > FORMAT:
        raise NewerFormat(f"a {kind.__name__} is in format {format}, and this release reads up to {FORMAT}")
    try:
        value: T = _reader(kind)(json.loads(text))  # type: ignore[arg-type]
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        # Only the error's type: its text could quote a payload.
        raise Unreadable(f"a {kind.__name__} cannot be read ({type(error).__name__})") from None
    return value


def _stored_fields(value: object) -> dict[str, object]:
    return {
        name: held
        for name, default in _defaults(type(value))  # type: ignore[arg-type]
        if (held := getattr(value, name)) != default
    }


@cache
def _defaults(kind: Any) -> list[tuple[str, object]]:
    return [
        (
            field.name,
            field.default if field.default_factory is dataclasses.MISSING else field.default_factory(),
        )
        for field in dataclasses.fields(kind)
        if field.metadata.get("stored", True)
    ]


@cache
def _reader(kind: Any) -> _Reader:
    origin, arguments = get_origin(kind), get_args(kind)
    if kind is Any:
        return lambda value: value
    if dataclasses.is_dataclass(kind):
        build: Any = kind
        readers = {name: _reader(hint) for name, hint in get_type_hints(kind).items()}
        return lambda value: build(**{name: readers[name](held) for name, held in value.items()})
    if origin in (Union, UnionType):
        (present,) = (_reader(argument) for argument in arguments if argument is not NoneType)
        return lambda value: None if value is None else present(value)
    if origin is Literal:
        return {choice: choice for choice in arguments}.__getitem__
    if origin is tuple:
        item = _reader(arguments[0])
        return lambda value: tuple(item(held) for held in _expect(list, value))
    if origin is dict:
        entry = _reader(arguments[1])
        return lambda value: {name: entry(held) for name, held in value.items()}
    if issubclass(kind, tuple):
        parts = [_reader(hint) for hint in get_type_hints(kind).values()]
        return lambda value: kind(*(part(held) for part, held in zip(parts, value, strict=True)))
    accepted = (int, float) if kind is float else kind
    return lambda value: _expect(accepted, value)


def _expect(kind: Any, value: Any) -> Any:
    if not isinstance(value, kind):
        raise TypeError
    return value
