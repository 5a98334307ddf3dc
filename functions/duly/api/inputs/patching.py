"""JSON merge patch (RFC 7396) of a job's document."""

from typing import Any

from duly.api.inputs import request_body
from duly.api.inputs.completion import spec_to_store
from duly.api.inputs.jobspec import document_of, read_job
from duly.core.decisions.conditions import Conditions, check_version
from duly.core.errors import Invalid
from duly.core.model.credentials import hidden
from duly.core.model.job import Job, JobRef
from duly.core.model.spec import JobSpec
from duly.core.schedule.checks import carried_over
from duly.engine.operations.revision import Revise
from duly.engine.store.context import Context
from duly.engine.store.reads import no_such_job
from duly.formats.exact_json import Verbatim
from duly.wire.jobs import DEFAULT_TIMEOUTS


def patching(context: Context, ref: JobRef, patch: dict[str, Any], if_version: int | None) -> Revise:
    """The revision that applies the patch. It never creates a job."""

    def revise(job: Job | None) -> tuple[JobSpec, bool | None]:
        if job is None:
            raise no_such_job(ref)
        check_version(job, if_version)
        # As a reply has it, so that a patch cannot take a credential to another host either.
        stated = document_of(job.spec) | {"target": hidden(job.spec.target)}
        if job.spec.timeout == DEFAULT_TIMEOUTS[job.spec.completion]:
            stated["timeout"] = None  # It follows a change of `completion`.
        if job.spec.completion == "track":
            stated["completion"] = None  # It lasts as long as the target can be tracked.
        document = read_job(patched(stated, patch))
        spec = spec_to_store(context, ref, document)
        Conditions(if_version, as_read=document.as_read).check(ref, job, spec, document.paused)
        if patch.get("state", job.state) != job.state and "paused" not in patch:
            raise Invalid('cannot be set; send "paused": true or false', "state")
        return spec, document.paused

    return revise


def patched(document: dict[str, Any], patch: dict[str, Any]) -> dict[str, Any]:
    """A field's null is kept, since null means unset, so that a misspelt field is still seen and refused."""
    result = dict(document)
    for name, change in patch.items():
        if name in ("schedule", "target", "retry") and isinstance(change, dict):
            kept = _kept(name, document[name], change)
            result[name] = kept | {key: _merged(kept.get(key), value) for key, value in change.items()}
        else:
            result[name] = _merged(document.get(name), change)
    return result


def _kept(name: str, old: dict[str, Any], change: dict[str, Any]) -> dict[str, Any]:
    """What is left of a schedule or a target once the patch has said what kind it is to be."""
    if name == "schedule":
        return carried_over(old, change)
    if name == "target" and change.get("type", old["type"]) != old["type"]:
        return {}
    if name == "target" and old["type"] == "sqs" and (change.get("arn") or change.get("url")):
        # Either one names the queue.
        return {key: value for key, value in old.items() if key not in ("arn", "url")}
    return old


def _merged(old: object, change: object) -> object:
    if not isinstance(change, dict):
        return change
    if isinstance(old, Verbatim):
        old = request_body.read(old.text)
    result = dict(old) if isinstance(old, dict) else {}
    for key, value in change.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = _merged(result.get(key), value)
    return result
