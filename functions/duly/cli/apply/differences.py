"""How two versions of an entry differ, field by field, in words that are safe to print."""

from collections.abc import Collection, Iterator, Mapping
from itertools import takewhile
from typing import Any, Final, NamedTuple

from duly.cli.apply.credentials import hide
from duly.core.model.credentials import HIDDEN
from duly.formats import exact_json

_LONGEST: Final = 200
_CONTEXT: Final = 40
_SETS: Final = ("dates", "weekdays", "on")


class Difference(NamedTuple):
    field: str
    old: Any
    """None where there is no value."""
    new: Any

    def text(self, *, created: bool) -> str:
        old, new = ("(none)" if each is None else _json(each) for each in (self.old, self.new))
        if created:
            return f"{self.field}: {_from(new, 0)}"
        if old == new:
            return f"{self.field}: {_from(new, 0)} ({'the hidden part' if HIDDEN in new else 'null'} changes)"
        # Two long values are shown from just before the place where they part.
        shared = sum(takewhile(bool, map(str.__eq__, old, new)))
        start = max(shared - _CONTEXT, 0) if max(len(old), len(new)) > _LONGEST else 0
        return f"{self.field}: {_from(old, start)} -> {_from(new, start)}"


class _Side(NamedTuple):
    """A value is compared as it is, and shown as it may be."""

    value: Any
    shown: Any

    def __call__(self, key: Any) -> "_Side":
        has = key in self.value if isinstance(self.value, dict) else self.value is not None
        return _Side(self.value[key], self.shown[key]) if has else _Side(None, None)


def differences(
    kind: str, old: Mapping[str, Any], new: Mapping[str, Any], secrets: Collection[str] = ()
) -> Iterator[Difference]:
    """A field that holds one of `secrets` is hidden, and so is its old value, which held the last one."""
    before, after = (_Side(dict(each), hide(dict(each), kind)) for each in (old, new))
    for name in {**new, **old}:
        for field, was, becomes in _between(before(name), after(name), name):
            if _holds(becomes, secrets):
                yield Difference(field, None if was.value is None else HIDDEN, HIDDEN)
            else:
                yield Difference(field, HIDDEN if _holds(was, secrets) else was.shown, becomes.shown)


def _holds(side: _Side, secrets: Collection[str]) -> bool:
    return side.value is not None and any(_json(secret)[1:-1] in _json(side.value) for secret in secrets)


def _between(old: _Side, new: _Side, field: str) -> list[tuple[str, _Side, _Side]]:
    # As text, because 1, 1.0 and true are three payloads.
    if _json(old.value) == _json(new.value):
        return []
    keys: Collection[Any] = ()
    match old.value, new.value:
        case list(before), list(after) if field in _SETS:
            gone, added = ({*one} - {*other} for one, other in ((before, after), (after, before)))
            sides = [(each, None) for each in sorted(gone)] + [(None, each) for each in sorted(added)]
            return [(field, _Side(was, was), _Side(becomes, becomes)) for was, becomes in sides]
        case list(before), list(after) if len(before) == len(after):
            keys = range(len(after))
        case dict() | None, dict() | None:
            keys = {**(old.value or {}), **(new.value or {})}
    inner = [each for key in keys for each in _between(old(key), new(key), f"{field}.{key}")]
    # With no difference inside, it is in the order of the keys, or in a null.
    return inner or [(field, old, new)]


def _json(value: object) -> str:
    return exact_json.dumps(value, ensure_ascii=False)


def _from(text: str, start: int) -> str:
    return "..." * (start > 0) + text[start : start + _LONGEST] + "..." * (len(text) > start + _LONGEST)
