"""Fills a job's placeholders with the facts of the run, escaped for the place that each is in."""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Final
from urllib.parse import quote

from duly.core.errors import Invalid
from duly.core.model.delivery import Delivery
from duly.core.model.placeholders import PLACEHOLDER, placeholders_in
from duly.core.model.spec import JobSpec, Payload, Target
from duly.core.schedule.times import format_local, quoted
from duly.core.suggestions import did_you_mean
from duly.targets.facts import all_facts

MOST_PLACEHOLDERS: Final = 1000
_OF_A_CALLBACK: Final = ("<duly.callback_url>", "<duly.callback_token>")
_OF_ANY_RUN: Final = tuple(
    f"<duly.{name}>"
    for name in ("due_at", "due_date", "due_local", "run_id", "job_id", "namespace", "attempt")
)
_NEAR_MISS: Final = re.compile(
    r"""(?:<|&lt;|%3C|\{)\s*(?:duly|aws\.scheduler|aws\.events)\s*\.[^<>{}"]{0,64}[>}]?""", re.IGNORECASE
)
_ORIGIN: Final = re.compile(r"[^/?#]*(//[^/?#]*)?")


def filled(delivery: Delivery) -> Delivery:
    """Raises `Invalid` for a placeholder that has no value, or that is where none is filled."""
    if not delivery.template:
        return delivery
    _check(delivery)
    local = format_local(delivery.due_at, delivery.timezone)
    facts = all_facts(delivery) | {"due_date": local.partition("T")[0], "due_local": local}
    values = {f"<duly.{name}>": str(value) for name, value in facts.items()}

    def fill(text: str, escape: Callable[[str], str]) -> str:
        return PLACEHOLDER.sub(lambda found: escape(values[found[0]]), text)

    target, payload = dict(delivery.target), delivery.payload
    if "url" in target:
        target["url"] = fill(target["url"], _for_url)
    if "headers" in target:
        target["headers"] = {name: fill(value, str) for name, value in target["headers"].items()}
    if payload:
        # Filled as text, so that no number is rounded. In JSON, only a string can hold a <.
        payload = replace(payload, text=fill(payload.text, _escape_for(payload, target)))
    return replace(delivery, target=target, payload=payload)


def refuse_near_misses(spec: JobSpec) -> None:
    """Text that was meant as a placeholder would be sent as it stands."""
    for name, value in {"payload": spec.payload and spec.payload.text, "target": spec.target}.items():
        for field, text in placeholders_in(value, name, _NEAR_MISS):
            if spec.template and not PLACEHOLDER.fullmatch(text):
                raise Invalid(
                    f"{quoted(text)} is not a placeholder. Write one exactly, with no spaces and no format: "
                    f"{', '.join(_OF_ANY_RUN)}. due_date and due_local are in the job's time zone",
                    field,
                )


def longest_delivery(namespace: str, spec: JobSpec) -> Delivery:
    """Stands for a job's attempts when it is stored. Each fact is at its longest, so what passes will fit."""
    job_id, run_id, by_callback = "j" * 128, "r" * 64, spec.completion == "callback"
    return Delivery(
        namespace=namespace,
        job_id=job_id,
        run_id=run_id,
        due_at=0,
        attempt=999_999,
        target=spec.target,
        payload=spec.payload,
        template=spec.template,
        timeout=spec.timeout,
        callback_url=f"https://{'h' * 128}/v1/callbacks" if by_callback else None,
        callback_token=f"{namespace}~{job_id}~{run_id}~{'t' * 32}" if by_callback else None,
    )


def _check(delivery: Delivery) -> None:
    target = delivery.target
    found = [*placeholders_in(delivery.payload and delivery.payload.text, "payload")]
    found += placeholders_in(target, "target")
    if len(found) > MOST_PLACEHOLDERS:
        raise Invalid(
            f"the job has {len(found):,} placeholders, and the limit is {MOST_PLACEHOLDERS:,}; remove some",
            found[0][0],
        )
    known = _OF_ANY_RUN + _OF_A_CALLBACK
    for field, name in found:
        if name not in known:
            fix = did_you_mean(name, known, cutoff=0.8) or f"use one of {', '.join(known)}"
            raise Invalid(f"{name} is not a placeholder; {fix}", field)
        if name in _OF_A_CALLBACK and not (delivery.callback_url and delivery.callback_token):
            raise Invalid(f'{name} has a value only with "completion": "callback"; set that', field)
        if not _is_filled(field, target):
            raise Invalid(
                f"{name} is not filled in here; put it in the payload, in a header's value, "
                "or in the path or query of an HTTP target's URL",
                field,
            )


def _is_filled(field: str, target: Target) -> bool:
    if field == "target.url":
        origin = _ORIGIN.match(target["url"])
        return target["type"] == "http" and not (origin and PLACEHOLDER.search(origin[0]))
    return field == "payload" or field.startswith("target.headers.")


def _escape_for(payload: Payload, target: Target) -> Callable[[str], str]:
    if payload.is_json:
        return lambda value: json.dumps(value)[1:-1]
    headers = {name.lower(): value.lower() for name, value in target.get("headers", {}).items()}
    return _for_url if "x-www-form-urlencoded" in headers.get("content-type", "") else str


def _for_url(value: str) -> str:
    return quote(value, safe="")
