"""Warnings about a saved job whose document holds a likely slip."""

import re
from collections.abc import Iterator
from typing import Final

from duly.core.model.placeholders import PLACEHOLDER, placeholders_in
from duly.core.model.spec import JobSpec, Target
from duly.engine.operations.jobs import Saved

_CREDENTIAL_NAME: Final = re.compile(
    r"(auth|authorization|authentication|cookie|token|secret|passw(or)?d|credentials?|jwt"
    r"|(access|admin|api|app|application|auth|functions|license|master|private|subscription)[-_]?key)"
    r"([-_]|$)",
    re.IGNORECASE,
)
_CREDENTIAL_VALUE: Final = re.compile(r"\s*(basic|bearer) +\S+\s*", re.IGNORECASE)


def warnings_about(saved: Saved) -> list[str]:
    warnings = list(saved.warnings)
    if saved.created or "target" in saved.fields:
        warnings += _plain_credentials(saved.job.spec.target)
    if saved.created or {"target", "payload", "template"} & {*saved.fields}:
        warnings += _unfilled(saved.job.spec)
    return warnings


def _unfilled(spec: JobSpec) -> Iterator[str]:
    texts = {"payload": spec.payload and spec.payload.text, "target": spec.target}
    found = (each for name, value in texts.items() for each in placeholders_in(value, name))
    if not spec.template and (first := next(found, None)):
        field, text = first
        yield f'{field} holds {text}, which is sent as it is. To have it filled in, set "template": true.'


def _plain_credentials(target: Target) -> Iterator[str]:
    for name, value in target.get("headers", {}).items():
        holds_only_a_fact = PLACEHOLDER.fullmatch(value.removeprefix("Bearer "))
        if (
            value
            and not holds_only_a_fact
            and (_CREDENTIAL_NAME.search(name) or _CREDENTIAL_VALUE.fullmatch(value))
        ):
            yield (
                f"The {name} header looks like a credential, and anyone who can read the job can see it. "
                "Store it in Secrets Manager, and name the secret in target.secret_headers."
            )
