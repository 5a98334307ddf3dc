"""A request's body: one JSON object in UTF-8, of limited depth, with no text that UTF-8 cannot carry."""

import json
import re
from collections.abc import Iterator
from typing import Any, Final

from duly.api.inputs import limits
from duly.core.errors import Invalid
from duly.core.schedule.times import quoted
from duly.formats.exact_json import NotJson, Verbatim, loads_strictly, syntax_hint

_SURROGATE: Final = re.compile(r"[\ud800-\udfff]")
_ESCAPED_SURROGATE: Final = re.compile(r"\\u[dD][89a-fA-F]")
_LONGEST_INT: Final = 18


def decode(data: bytes) -> str:
    if not (encoding := json.detect_encoding(data)).startswith("utf-8"):
        raise NotJson(f"looks like {encoding.upper()}; send it as UTF-8", "body")
    try:
        return data.decode().removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        raise NotJson(f"byte {error.start + 1:,} is not UTF-8; send it as UTF-8", "body") from None


def read(text: str) -> Any:
    """A number that Python would respell, or that is too long for any field, is left as `Verbatim`."""
    try:
        return loads_strictly(text, keep=Verbatim, longest_int=_LONGEST_INT)
    except json.JSONDecodeError as error:
        where, hint = f"line {error.lineno}, column {error.colno}", syntax_hint(error)
        cause = f"is not JSON at {where} ({error.msg}){hint or '; send one JSON object'}"
        raise NotJson(cause, "body") from None
    except RecursionError:
        raise _too_deep(limits.BODY_DEPTH, "body") from None
    except Invalid as error:
        raise type(error)(error.cause, "body") from None


def read_object(text: str) -> dict[str, Any]:
    document = read(text)
    if not isinstance(document, dict):
        twice = isinstance(document, str) and document.startswith("{")
        fix = "it looks encoded twice, so encode it once" if twice else "put its fields between { and }"
        raise Invalid(f"must be a JSON object; {fix}", "body")
    check_depth(document, limits.BODY_DEPTH, "body")
    if _ESCAPED_SURROGATE.search(text):
        for place, string in _strings(document, ""):
            check_unicode(string, place or "body")
    return document


def check_depth(value: object, limit: int, field: str = "") -> None:
    level = [value]
    for _ in range(limit + 1):
        containers = [item for item in level if isinstance(item, dict | list | tuple)]
        if not containers:
            return
        level = [
            child for item in containers for child in (item.values() if isinstance(item, dict) else item)
        ]
    raise _too_deep(limit, field)


def check_unicode(text: str, field: str = "") -> None:
    if not text.isascii() and (half := _SURROGATE.search(text)):
        raise Invalid(
            f"holds half of a surrogate pair, U+{ord(half[0]):04X}, which UTF-8 cannot carry; "
            "remove it, or encode binary data as base64",
            field,
        )


def place_of(*parts: object) -> str:
    """A dotted path that is safe to repeat in a message, whatever its keys hold."""
    names = (str(part) for part in parts)
    return ".".join(name if 0 < len(name) <= 128 and name.isprintable() else quoted(name) for name in names)


def _strings(value: object, place: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield place, value
    elif isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(key, str):
                yield place, key
            # Past a few levels a longer path helps nobody, and would cost its length for every value.
            yield from _strings(child, place if len(place) > 200 else f"{place}.{place_of(key)}".lstrip("."))


def _too_deep(limit: int, field: str) -> Invalid:
    return Invalid(f"is nested deeper than the limit of {limit} levels; flatten it", field)
