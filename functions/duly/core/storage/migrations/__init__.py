"""Steps that bring stored JSON up to date as it is read.

A module named `format_3_waits` holds steps from format 2 to format 3, as `STEPS`. Those of one format run
in the order of their modules' names, and a class's steps run before those of the classes inside it.
"""

import pkgutil
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

Data = dict[str, Any]
"""One object by its stored field names. A field at its default may be missing."""
Step = Callable[[Data], Data]
"""Returns the object as the next format has it, and does not change its argument."""
Steps = dict[str, list[Step]]
"""By the name that the class has today."""


def rename(old: str, new: str) -> Step:
    return lambda data: {new if name == old else name: value for name, value in data.items()}


def drop(*names: str) -> Step:
    return lambda data: {name: value for name, value in data.items() if name not in names}


@cache
def declared() -> list[tuple[int, Steps]]:
    """Each module's steps, with the format that they lead to."""
    modules = sorted((int(each.name.split("_")[1]), each.name) for each in pkgutil.iter_modules(__path__))
    return [(format, import_module(f"{__name__}.{name}").STEPS) for format, name in modules]


def steps_after(kind: str, format: int) -> list[tuple[int, Step]]:
    return [(later, step) for later, steps in declared() if later > format for step in steps.get(kind, ())]
