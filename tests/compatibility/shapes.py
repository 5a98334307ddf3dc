"""Stored classes and values as plain JSON, by their stored names. It runs on the release's code too."""

import dataclasses
import inspect
import json
import pkgutil
from functools import cache
from importlib import import_module
from typing import Literal, get_args, get_origin, get_type_hints

import duly.core

REQUIRED = "<required>"


@cache
def kinds(base):
    """By name, each kind of `Record` or of `Message`."""
    found = {}
    for module in pkgutil.walk_packages(duly.core.__path__, "duly.core."):
        for _, kind in inspect.getmembers(import_module(module.name), inspect.isclass):
            if base in [each.__name__ for each in kind.__mro__[1:]] and not inspect.isabstract(kind):
                assert found.setdefault(kind.__name__, kind) is kind, f"two classes are named {kind.__name__}"
    return found


def classes():
    """By name, the kinds and whatever is stored inside them."""
    found, waiting = {}, [*kinds("Record").values(), *kinds("Message").values()]
    while waiting:
        kind = waiting.pop()
        waiting += get_args(kind)
        if dataclasses.is_dataclass(kind) or hasattr(kind, "_fields"):
            waiting += [] if kind.__name__ in found else get_type_hints(kind).values()
            assert found.setdefault(kind.__name__, kind) is kind, f"two classes are named {kind.__name__}"
    return dict(sorted(found.items()))


def fields(kind):
    return {
        field.metadata.get("name") or field.name: field
        for field in dataclasses.fields(kind)
        if field.metadata.get("stored", True)
    }


def shape():
    """Each class's `defaults` and the `choices` of its fields, or a named tuple's `parts` in order."""
    return json.loads(json.dumps({name: _shape_of(kind) for name, kind in classes().items()}))


def _shape_of(kind):
    if not dataclasses.is_dataclass(kind):
        return {"parts": kind._fields}
    hints = get_type_hints(kind)
    choices = {name: _choices(hints[field.name]) for name, field in fields(kind).items()}
    return {
        "defaults": {name: _default(field) for name, field in fields(kind).items()},
        "choices": {name: values for name, values in choices.items() if values},
    }


def _default(field):
    """What it means when the field is missing."""
    if (was := field.metadata.get("was", dataclasses.MISSING)) is not dataclasses.MISSING:
        return values(was)
    if dataclasses.is_dataclass(field.default_factory):
        return {}  # Its own class has the defaults.
    if field.default_factory is not dataclasses.MISSING:
        return values(field.default_factory())
    return REQUIRED if field.default is dataclasses.MISSING else values(field.default)


def _choices(hint):
    if get_origin(hint) is Literal:
        return list(get_args(hint))
    return [choice for each in get_args(hint) for choice in _choices(each)]


def values(value):
    """Every field's value, with no default left out."""
    if dataclasses.is_dataclass(value):
        return {name: values(getattr(value, field.name)) for name, field in fields(value).items()}
    if isinstance(value, dict):
        return {name: values(each) for name, each in value.items()}
    return [values(each) for each in value] if isinstance(value, tuple | list) else value


if __name__ == "__main__":
    print(json.dumps(shape()))
