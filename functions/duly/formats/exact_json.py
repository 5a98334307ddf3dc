"""JSON whose numbers keep their spelling, so that a payload's 19.90 is not edited into 19.9 on its way."""

import json
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from itertools import islice
from typing import Any, NoReturn

import simplejson

from duly.core.errors import Invalid
from duly.core.schedule.times import quoted
from duly.formats import limits
from duly.formats.text import hint_for, line_at

# Left to itself, simplejson would also write bytes and a Decimal NaN, and a named tuple as an object.
_dumps = partial(simplejson.dumps, encoding=None, use_decimal=False, namedtuple_as_object=False)
# Up to the comma or bracket before the next value, past strings and empty lists and objects.
_TO_NEXT_VALUE = re.compile(
    # `(?>`, because before Python 3.11.5 a repeat with `*+` keeps what its last, failed turn has consumed.
    r'(?>[^",\[{]++|"(?:[^"\\]++|\\.)*+"?|[\[{]\s*+[\]}])*+(?:([,\[{])|\Z)',
    re.DOTALL,
)


class NotJson(Invalid):
    """Text that cannot be parsed at all."""


class RepeatedKey(Invalid):
    @classmethod
    def of(cls, key: str, where: str = "") -> "RepeatedKey":
        return cls(f"{where}the key {quoted(key)} appears twice in one object; remove or rename one")


@dataclass(frozen=True)
class Verbatim(simplejson.RawJSON):
    """JSON text that is written out as it is, such as a stored payload."""

    text: str
    encoded_json = property(lambda self: self.text)


class Spelled(float):
    """A float that Python would write differently from how it was read."""

    def __init__(self, text: str) -> None:
        self.text = text


def loads(
    text: str | bytes, keep: Callable[[str], object] = Spelled, longest_int: int = 4300, **options: Any
) -> Any:
    """`keep` wraps each number that Python would respell. By default, `int` refuses over 4,300 digits."""
    return json.loads(
        text,
        parse_float=lambda digits: number if repr(number := float(digits)) == digits else keep(digits),
        parse_int=lambda digits: keep(digits) if digits == "-0" or len(digits) > longest_int else int(digits),
        **options,
    )


def loads_strictly(text: str, **options: Any) -> Any:
    """Also raises `Invalid`, for NaN, Infinity and a repeated key."""
    return loads(text, object_pairs_hook=_unique, parse_constant=_constant, **options)


def parse_json(text: str) -> Any:
    """For a file or an argument. Raises only `Invalid`, with the place and the remedy."""
    if not text.strip():
        raise Invalid("it is empty")
    check_size(text)
    try:
        return loads_strictly(text)
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise NotJson(f"{where}: not valid JSON ({error.msg}){syntax_hint(error)}") from None
    except RecursionError:
        raise Invalid("it is nested too deeply") from None


def check_size(text: str) -> None:
    """Counts the values without building them: each takes many times more memory than its text."""
    if sum(map(text.count, ",[{")) >= limits.VALUES:
        last = next(islice(_TO_NEXT_VALUE.finditer(text), limits.VALUES - 1, None), None)
        if last and last[1]:
            raise limits.too_many("values", limits.VALUES)


def dumps(value: object, *, allow_nan: bool = True, **options: Any) -> str:
    """Writes what `loads` read, and a `Decimal` with all its digits."""
    return _dumps(_with_verbatim_numbers(value), allow_nan=allow_nan, **options)


def compact(value: object, *, ascii_only: bool = False) -> str:
    """Quicker, for plain values and `Verbatim`. Raises `ValueError` or `TypeError` for anything else."""
    return _dumps(value, allow_nan=False, ensure_ascii=ascii_only, separators=(",", ":"))


def _with_verbatim_numbers(value: object) -> object:
    # The encoder has no hook for a subclass of float.
    if isinstance(value, dict):
        return {key: _with_verbatim_numbers(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_with_verbatim_numbers(each) for each in value]
    if isinstance(value, Decimal) and value.is_finite():
        return Verbatim(str(value))
    return Verbatim(value.text) if isinstance(value, Spelled) else value


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        key = next(key for key, count in Counter(key for key, _ in pairs).items() if count > 1)
        raise RepeatedKey.of(key)
    return found


def _constant(name: str) -> NoReturn:
    raise NotJson(f"{name} is not a number that JSON can carry; use null, or put it in quotes")


def syntax_hint(error: json.JSONDecodeError) -> str:
    text, found = error.doc, error.doc[error.pos : error.pos + 1]
    if found in ("'", "\u2018", "\u2019", "\u201c", "\u201d"):
        return '; put text between straight double quotes (")'
    if found in ("/", "#"):
        return "; JSON has no comments, so remove it"
    # Python 3.13 points at the comma, and earlier releases at the bracket after it.
    if text[: error.pos + 1].rstrip("}]").rstrip().endswith(","):
        return "; remove the comma, or add what should follow it"
    return hint_for(line_at(text, error.pos), error.colno - 1)
