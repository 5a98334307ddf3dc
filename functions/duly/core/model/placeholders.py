"""The placeholders that a job with `template` may hold, such as `<duly.due_at>`."""

import re
from collections.abc import Iterator, Mapping
from typing import Final

# Wider than the names, so that a misspelt one is noticed.
PLACEHOLDER: Final = re.compile(r"<duly\.[\w.-]{0,64}>", re.IGNORECASE)


def placeholders_in(
    value: object, field: str, form: re.Pattern[str] = PLACEHOLDER
) -> Iterator[tuple[str, str]]:
    """Each one in a text or in the texts of a target, with the path of the field that holds it."""
    if isinstance(value, str):
        yield from ((field, found[0]) for found in form.finditer(value))
    elif isinstance(value, Mapping):
        for name, each in value.items():
            yield from placeholders_in(each, f"{field}.{name}", form)
