"""Warnings about a saved job whose document holds a likely slip."""

from collections.abc import Iterator

from duly.core.model.placeholders import placeholders_in
from duly.core.model.spec import JobSpec
from duly.engine.operations.revision import Saved


def warnings_about(saved: Saved) -> list[str]:
    warnings = list(saved.warnings)
    if saved.created or {"target", "payload", "template"} & {*saved.fields}:
        warnings += _unfilled(saved.job.spec)
    spec = saved.job.spec
    if spec.completion == "track" and spec.timeout < 60 and (saved.created or "completion" in saved.fields):
        warnings.append("The timeout is for the whole of the tracked work, not only its start. Is it enough?")
    return warnings


def _unfilled(spec: JobSpec) -> Iterator[str]:
    texts = {"payload": spec.payload and spec.payload.text, "target": spec.target}
    found = (each for name, value in texts.items() for each in placeholders_in(value, name))
    if not spec.template and (first := next(found, None)):
        field, text = first
        yield f'{field} holds {text}, which is sent as it is. To have it filled in, set "template": true.'
