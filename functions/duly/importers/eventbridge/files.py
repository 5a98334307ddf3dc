"""Finds the schedules or rules in saved output of the AWS CLI, however it was gathered."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from duly.core.errors import Invalid
from duly.formats import limits
from duly.formats.exact_json import check_size, parse_json
from duly.formats.strict_yaml import Place, yaml_documents

RULES = "EventBridge rules, which are not Scheduler's schedules; use duly import eventbridge-rules"
_BLANK = re.compile(r"\s*")
_TEMPLATE = "it is a CloudFormation template; leave out the file to import what is deployed"
_NOT_SCHEDULES = {
    "Rules": f"it lists {RULES}",
    "ScheduleGroups": "it lists schedule groups; give what `aws scheduler get-schedule` prints",
    "Resources": _TEMPLATE,
}
_NOT_RULES = {
    "Schedules": "it lists Scheduler's schedules; use duly import eventbridge",
    "Resources": _TEMPLATE,
}


def read_schedules(text: str) -> list[object]:
    return _read(text, "scheduler get-schedule", "Schedules", _NOT_SCHEDULES)


def read_rules(text: str) -> list[object]:
    """Each rule with its `Targets`. A list of targets names no rule, so it belongs to the one before it."""
    rules: list[Any] = []
    for entry in _read(text, "events describe-rule", "Rules", _NOT_RULES):
        if not isinstance(entry, dict) or "Name" in entry or "Targets" not in entry:
            rules.append(entry)
            continue
        # After a listing of several rules, only their order would say whose targets these are.
        waiting = [rule for rule in rules[-2:] if isinstance(rule, dict) and "Targets" not in rule]
        if len(waiting) != 1 or waiting[0] is not rules[-1]:
            raise Invalid(
                "a list of Targets does not follow exactly one rule; save each rule's "
                "`aws events describe-rule`, and then its `aws events list-targets-by-rule`"
            )
        rules[-1]["Targets"] = entry["Targets"]
    return rules


def _read(text: str, command: str, listing: str, others: dict[str, str]) -> list[object]:
    """From one reply, a list of them, several in a row as a shell loop leaves them, or the same in YAML."""
    if not text.strip():
        raise Invalid(f"it is empty; save the output of `aws {command}` in it")
    found = list(islice(_entries(text, listing, others), limits.ENTRIES + 1))
    if len(found) > limits.ENTRIES:
        raise limits.too_many("entries", limits.ENTRIES)
    return found


def _entries(text: str, listing: str, others: dict[str, str]) -> Iterator[object]:
    for count, document in enumerate(_documents(text)):
        if count == limits.ENTRIES:
            raise limits.too_many("documents", limits.ENTRIES)
        # A page of a listing stands alone, or in a list of pages, as with `--output yaml-stream`.
        for each in document if isinstance(document, list) else [document]:
            if not isinstance(each, dict) or "Name" in each:
                yield each
            elif listing in each:
                yield from each[listing] if isinstance(each[listing], list) else [each[listing]]
            elif other := next((key for key in others if key in each), None):
                raise Invalid(others[other])
            else:
                yield each


def _documents(text: str) -> Iterator[Any]:
    """JSON, or YAML if the JSON parser finds no list or object to begin with.

    Broken JSON is not tried as YAML, which would take a slip such as a curly quote for part of a value.
    """
    check_size(text)
    first = start = _skip(text, 0)
    decoder = json.JSONDecoder(parse_int=str)
    while start < len(text):
        try:
            value, end = decoder.raw_decode(text, start)
            is_json = isinstance(value, list | dict)
            del value
        except (json.JSONDecodeError, RecursionError) as error:
            # A // comment belongs to neither format, but people put it only in JSON.
            end, is_json = None, getattr(error, "pos", None) != first or text[first] == "/"
        if start == first and not is_json:
            yield from (document for _, document in yaml_documents(text, _typing))
            return
        if end is None:
            # Read again for the sake of the message, with the lines before it left blank.
            yield parse_json("\n" * text.count("\n", 0, start) + text[start:])
            return
        yield parse_json(text[start:end])
        start = _skip(text, end)


def _typing(place: Place) -> type | None:
    return (
        str
        if place and place[-1] in ("Name", "GroupName", "Description", "Input", "Id", "InputTemplate")
        else None
    )


def _skip(text: str, position: int) -> int:
    match = _BLANK.match(text, position)
    return match.end() if match else position
