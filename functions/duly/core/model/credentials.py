"""Where a target holds a credential itself, and where it names a secret."""

import re
from collections.abc import Mapping
from typing import Final

from duly.core.model.placeholders import PLACEHOLDER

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
