"""Credentials that a target holds itself. They can be written, and are never shown."""

import re
from collections.abc import Callable, Mapping
from typing import Any, Final
from urllib.parse import urlsplit

from duly.core.errors import Invalid
from duly.core.model.placeholders import PLACEHOLDER
from duly.core.model.spec import Target

HIDDEN: Final = "[hidden]"
_NAME: Final = re.compile(
    r"(auth|authorization|authentication|cookie|token|secret|pass(w(or)?d|phrase|code)|credentials?|jwt"
    r"|assertion|(access|admin|api|app|application|auth|functions|license|master|private|subscription)[-_]?key)"
    r"([-_]|$)|(?<!idempotency-)(?<!partition-)(?<!routing-)(?<!cache-)(?<![a-z])key$",
    re.IGNORECASE,
)
_VALUE: Final = re.compile(r"\s*(basic|bearer|token) +\S+\s*", re.IGNORECASE)


def credentials_among(values: Mapping[str, str]) -> dict[str, str]:
    """The headers or form fields that look like a credential, by their name or their value."""
    return {
        name: value
        for name, value in values.items()
        if value
        and not PLACEHOLDER.fullmatch(value.removeprefix("Bearer "))
        and (_NAME.search(name) or _VALUE.fullmatch(value))
    }


def hidden(target: Target) -> Target:
    return _revised(target, lambda values, _: values | dict.fromkeys(credentials_among(values), HIDDEN))


def with_kept(wanted: Target, stored: Target | None, prefix: str = "target.") -> Target:
    """Puts the stored value in the place of each `HIDDEN`. Raises `Invalid`, for a field under `prefix`."""

    def filled(values: dict[str, str], field: str) -> dict[str, str]:
        old, went_to = _held(stored or {}, field)
        kept = {name.lower(): value for name, value in old.items()}
        for name in (name for name, value in values.items() if value == HIDDEN):
            if name.lower() not in kept:
                cause = f"{name} is {HIDDEN}, which keeps a stored value, and none is stored here"
            elif not _is_same_host(went_to, _held(wanted, field)[1]):
                # Else whoever may edit the target could read the value, by sending it to a host of theirs.
                cause = f"the stored value of {name} is not kept when the host changes"
            else:
                values = values | {name: kept[name.lower()]}
                continue
            raise Invalid(f"{cause}; give the value itself, or remove it", prefix + field)
        return values

    return _revised(wanted, filled)


def differ(old: Target, new: Target) -> bool:
    """Whether a credential has a new value, which comparing replies cannot tell."""
    pairs = ((_held(old, field)[0], _held(new, field)[0]) for field in ("headers", "auth.parameters"))
    return any(
        was.get(name, value) != value for was, now in pairs for name, value in credentials_among(now).items()
    )


def _revised(target: Target, revise: Callable[[dict[str, str], str], dict[str, str]]) -> Target:
    if headers := target.get("headers"):
        target = target | {"headers": revise(headers, "headers")}
    if parameters := target.get("auth", {}).get("parameters"):
        target = target | {"auth": target["auth"] | {"parameters": revise(parameters, "auth.parameters")}}
    return target


def _held(target: Target, field: str) -> tuple[dict[str, str], Any]:
    """The values in that field, and where they are sent."""
    if field == "headers":
        return target.get("headers", {}), target.get("url") or target.get("secret_url")
    return target.get("auth", {}).get("parameters", {}), target.get("auth", {}).get("token_url")


def _is_same_host(old: str, new: str) -> bool:
    """A secret's name is the same only as itself. A move from http to https is no change of host."""
    try:
        was, now = urlsplit(old), urlsplit(new)
    except ValueError:
        return False
    is_url = bool(was.netloc) and now.scheme in (was.scheme, "https")
    return old == new or (is_url and was.netloc.lower() == now.netloc.lower())
