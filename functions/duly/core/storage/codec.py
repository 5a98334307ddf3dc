"""Frozen dataclasses to compact JSON and back.

Fields at their default are left out, to keep rows under the 1 KB that DynamoDB bills as one unit.
A default is therefore part of the stored format: to change one, see `stored`.
"""

import dataclasses
import json
from collections.abc import Callable
from functools import cache, partial
from itertools import starmap
from operator import call
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, TypeVar, Union, get_args, get_origin, get_type_hints

from duly.core.storage import formats, frozen, migrations
from duly.core.storage.rows import Key

T = TypeVar("T")
_Reader = Callable[[Any], Any]
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, RecursionError)
_SCALARS = (str, int, float, NoneType)
_to_text = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, check_circular=False).encode


class Unreadable(Exception):
    key: Key | None = None
    """The row, if it was read as one."""


class Damaged(Unreadable):
    """Stored data that no release could read."""


class NewerFormat(Unreadable):
    """Stored data written by a later release, which must be left alone."""


class _Field(NamedTuple):
    attribute: str
    name: str
    omitted: Any
    """The value that is left out, and that a missing field therefore has."""
    since: int | Callable[[Any], int]


def stored(
    default: Any = dataclasses.MISSING,
    *,
    name: str = "",
    since: int | Callable[[Any], int] = 1,
    was: Any = dataclasses.MISSING,
) -> Any:
    """A field that is stored under another `name`, that format 1 cannot express, or whose default changed.

    `was` is the default that the field was first released with. A missing field keeps that meaning for good.
    `since` is the format that any other value needs, or a function from the value to that.
    """
    return dataclasses.field(default=default, metadata={"name": name, "since": since, "was": was})


def encode(value: object) -> tuple[str, int]:
    """The JSON text, and the lowest format that can express it, so that it outlives a deploy that fails."""
    needed = {1}
    text, format = _to_text(_as_json(value, needed)), max(needed)
    if format > formats.FORMAT:
        raise ValueError(f"this release could not read what it wrote: raise FORMAT to {format}")
    return text, format


def _as_json(value: Any, needed: set[int]) -> Any:
    """Adds to `needed` the formats that its parts need."""
    if isinstance(value, _SCALARS):
        return value
    if isinstance(value, (tuple, list)):
        return [each if isinstance(each, _SCALARS) else _as_json(each, needed) for each in value]
    if isinstance(value, dict):
        return {name: _as_json(each, needed) for name, each in value.items()}
    data, held = {}, vars(value)
    fields, steps = _layout(type(value))  # type: ignore[arg-type]
    for attribute, name, omitted, since in fields:
        if (each := held[attribute]) is not omitted and each != omitted:
            data[name] = each if isinstance(each, _SCALARS) else _as_json(each, needed)
            if since != 1:
                needed.add(since(each) if callable(since) else since)
    for format, step in steps:
        # Under a lower stamp the step would run on it when it is read.
        if format not in needed and _would_change(step, data):
            needed.add(format)
    return data


def _would_change(step: migrations.Step, data: migrations.Data) -> bool:
    try:
        return step(data) != data
    except _MALFORMED:
        return True


def decode(kind: type[T], text: str, format: int) -> T:
    return _read(kind, text, format, json.loads)


def from_data(kind: type[T], data: object, format: int) -> T:
    """As `decode`, for JSON that has been parsed."""
    return _read(kind, data, format, lambda parsed: parsed)


def _read(kind: type[T], source: Any, format: int, parse: _Reader) -> T:
    if format > formats.FORMAT:
        limit = f"this release reads up to {formats.FORMAT}"
        raise NewerFormat(f"a {kind.__name__} is in format {format}, and {limit}")
    try:
        value: T = _reader(kind, format)(parse(source))  # type: ignore[arg-type]
    except _MALFORMED as error:
        # Only the error's type: its text could quote a payload.
        raise Damaged(f"a {kind.__name__} cannot be read ({type(error).__name__})") from None
    return value


@cache
def _layout(kind: Any) -> tuple[list[_Field], list[tuple[int, migrations.Step]]]:
    fields = [
        _Field(
            each.name, each.metadata.get("name") or each.name, _omitted(each), each.metadata.get("since", 1)
        )
        for each in dataclasses.fields(kind)
        if each.metadata.get("stored", True)
    ]
    return fields, migrations.steps_after(kind.__name__, 1)


def _omitted(field: dataclasses.Field[Any]) -> Any:
    factory: Any = field.default_factory
    if (was := field.metadata.get("was", dataclasses.MISSING)) is not dataclasses.MISSING:
        return was
    if dataclasses.is_dataclass(field.default_factory):
        return _reader(factory, formats.FORMAT)({})
    return field.default if factory is dataclasses.MISSING else factory()


def _object_reader(kind: Any, format: int) -> _Reader:
    fields, hints = _layout(kind)[0], get_type_hints(kind)
    steps = [step for _, step in migrations.steps_after(kind.__name__, format)]
    readers = {
        each.name: (
            each.attribute,
            _taken_as_is(hints[each.attribute]),
            _reader(hints[each.attribute], format),
        )
        for each in fields
    }
    missing: dict[str, Any] = {each.name: each.default for each in dataclasses.fields(kind)}
    missing |= {each.attribute: each.omitted for each in fields}
    missing = {name: value for name, value in missing.items() if value is not dataclasses.MISSING}
    mutable = [name for name, value in missing.items() if isinstance(value, dict | list | set)]

    def read(data: migrations.Data) -> Any:
        for step in steps:
            data = step(data)
        values = missing.copy()
        for name in mutable:
            values[name] = values[name].copy()
        for name, value in data.items():
            attribute, plain, reader = readers[name]
            values[attribute] = value if type(value) in plain else reader(value)
        return frozen.build(kind, values)

    return read


def _taken_as_is(kind: Any) -> set[type]:
    """The types of value that need no call of the field's reader. Most values are of one."""
    choices = get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)
    return {each for each in choices if each in (*_SCALARS, bool)}


@cache
def _reader(kind: Any, format: int) -> _Reader:
    origin, arguments = get_origin(kind), get_args(kind)
    if kind is Any:
        return lambda value: value
    if dataclasses.is_dataclass(kind):
        return _object_reader(kind, format)
    if origin in (Union, UnionType):
        (present,) = (_reader(argument, format) for argument in arguments if argument is not NoneType)
        return lambda value: None if value is None else present(value)
    if origin is Literal:
        return {choice: choice for choice in arguments}.__getitem__
    if origin is tuple:
        item = _reader(arguments[0], format)
        return lambda value: tuple(map(item, _expect(list, value)))
    if origin is dict:
        entry = _reader(arguments[1], format)
        return lambda value: {name: entry(each) for name, each in value.items()}
    if issubclass(kind, tuple):
        parts = [_reader(hint, format) for hint in get_type_hints(kind).values()]
        return lambda value: kind._make(starmap(call, zip(parts, value, strict=True)))
    return partial(_expect, (int, float) if kind is float else kind)


def _expect(kind: Any, value: Any) -> Any:
    if not isinstance(value, kind):
        raise TypeError
    return value
