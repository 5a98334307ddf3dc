"""Hides what may be a credential, because a plan ends up in CI logs and pull requests."""

import re
from typing import Any, Final

from duly.core.model.credentials import HIDDEN, WELL_KNOWN_KEY, credentials_among

_NAME: Final = r"auth(?!or(?!i[sz]))|token|secret|pass(?:w|phrase|code|\b)|pwd|cookie|session|credential|jwt"
_NAME_OR_KEY: Final = rf"{_NAME}|key|sig(?:nature|\b)|dsn|webhook"
_SECRET_NAME: Final = re.compile(_NAME_OR_KEY, re.IGNORECASE)
_PLAIN_HEADER: Final = re.compile(r"accept(-\w+)?|content-(type|language)|cache-control|user-agent", re.I)
_FREE_FORM: Final = ("payload", "parameters", "tags")
"""Fields whose keys are the user's. Duly's own, such as `client_secret`, hold only a secret's name."""
_IN_TEXT: Final = re.compile(
    r"(\b(?:bearer|basic) +)\S{8,}"
    rf"""|((?:{_NAME_OR_KEY})[\w-]{{0,30}}(?:["']?\s{{0,4}}=|["']\s{{0,4}}:|: |>)\s{{0,4}})"""
    r"""(?:"(?:[^"\\]|\\.)*+"?|'[^']*+'?|(?:(?:bearer|basic|token) +)?[^\s&,;<]++)"""
    rf"|\b{WELL_KNOWN_KEY}"
    r"|-----BEGIN[A-Z ]{0,30}PRIVATE KEY(?s:.*)",
    re.IGNORECASE,
)
_URL: Final = re.compile(r"""(://)(?:([^\s/"'<>]*)@)?([^\s/?#"'<>]*+)([^\s"'<>]*+)""")
_RANDOM: Final = re.compile(r"[A-Za-z0-9]{20}|(?=[A-Za-z]{0,15}\d)[A-Za-z0-9]{16}|-[0-9a-f]{4}-[0-9a-f]{12}")


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def hide(value: Any, kind: str, place: tuple[str, ...] = (), *, wholly: bool = False) -> Any:
    """An entry of a jobs file, in the same shape, with each credential replaced."""
    if isinstance(value, list):
        return [hide(each, kind, (*place, ""), wholly=wholly) for each in value]
    if isinstance(value, dict):
        return {
            key: hide(each, kind, (*place, key), wholly=wholly or _is_secret(key, value, place))
            for key, each in value.items()
        }
    if wholly and value is not None and not isinstance(value, bool):
        return HIDDEN
    if not isinstance(value, str):
        return value
    # Whoever has a subscription's URL can post to it.
    whole_path = kind == "subscription"
    if place == ("target", "path"):
        return HIDDEN if whole_path else _in_path(value)
    text = _URL.sub(lambda url: _in_url(url, whole_path=whole_path), value)
    return _IN_TEXT.sub(lambda found: (found[1] or found[2] or "") + HIDDEN, text)


def _is_secret(key: str, holder: dict[str, Any], place: tuple[str, ...]) -> bool:
    if place and place[-1] == "headers":
        # A credential can have any name, so only well-known headers are shown.
        return not _PLAIN_HEADER.fullmatch(key)
    if place[-2:] == ("auth", "parameters"):
        return bool(credentials_among({key: str(holder[key])})) or is_secret_name(key)
    if not place or place[0] not in _FREE_FORM:
        return not place and key == "routing_key"
    # AWS's calls list their variables as {"name": "DB_PASSWORD", "value": ...}.
    return is_secret_name(str(holder.get("name", holder.get("Name", ""))) if key.lower() == "value" else key)


def _in_url(url: re.Match[str], *, whole_path: bool) -> str:
    mark, user, host, path = url.groups()
    is_hook = whole_path or host.lower().startswith("hooks.")
    shown = f"/{HIDDEN}" if is_hook and path.strip("/") else _in_path(path)
    return mark + (f"{HIDDEN}@" if user else "") + host + shown


def _in_path(path: str) -> str:
    def part(found: re.Match[str]) -> str:
        name, equals, value = found[0].partition("=")
        if equals and not _is_random(name):
            is_secret = is_secret_name(name) or name == "code" or _is_random(value)
            return f"{name}={HIDDEN}" if is_secret else found[0]
        return HIDDEN if _is_random(name) else name

    # A value in a query may hold a slash.
    before, mark, query = path.partition("?")
    return re.sub("[^/#]+", part, before) + mark + re.sub("[^&#]+", part, query)


def _is_random(text: str) -> bool:
    is_base64 = len(text) >= 20 and all(re.search(kind, text) for kind in ("[a-z]", "[A-Z]", "[0-9]"))
    return is_base64 or bool(_RANDOM.search(text))
