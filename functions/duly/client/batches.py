"""Splits many changes into requests that the API will take."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, combinations
from typing import Any
from uuid import uuid4

from duly.client.calls import Calls, encode
from duly.client.errors import InvalidRequest
from duly.client.types import BatchItem

MOST_ITEMS = 100
# Lambda takes a 6 MB event, in which the body is a JSON string: escaping can double its size.
MOST_BYTES = 2_000_000


def split(
    put: Mapping[str, object],
    patch: Mapping[str, object],
    delete: Iterable[str],
    if_version: Mapping[str, int],
) -> Iterator[dict[str, Any]]:
    """Request bodies, puts first. Every job is encoded before the first body is given."""
    actions = {"put": put, "patched": patch, "deleted": dict.fromkeys(delete)}
    for (one, first), (other, second) in combinations(actions.items(), 2):
        if both := first.keys() & second.keys():
            raise InvalidRequest(422, f"{min(both)} is both {one} and {other}; choose one")
    sizes = {name: len(encode({name: each})) for jobs in actions.values() for name, each in jobs.items()}
    if stray := if_version.keys() - sizes.keys():
        raise InvalidRequest(422, f"if_version names {min(stray)}, which is not in the batch; check the id")
    whole = {"put": put, "patch": patch, "delete": actions["deleted"], "if_version": if_version}
    names, size = list[str](), 0
    for name, length in sizes.items():
        if len(names) == MOST_ITEMS or (names and size + length > MOST_BYTES):
            yield _part(whole, names)
            names, size = [], 0
        names.append(name)
        size += length
    if names:
        yield _part(whole, names)


def _part(body: Mapping[str, Any], names: Sequence[str]) -> dict[str, Any]:
    part: dict[str, Any] = {"put": {}, "delete": [name for name in names if name in body["delete"]]}
    for field in ("put", "patch", "if_version"):
        if entries := {name: body[field][name] for name in names if name in body.get(field, ())}:
            part[field] = entries
    return part


def send(call: Calls, path: str, body: dict[str, Any], flags: Mapping[str, bool]) -> list[BatchItem]:
    """Sends one body, and then again the items that met a busy table, which the reply's own status hides."""
    items: dict[str, BatchItem] = {}
    headers = {"Idempotency-Key": uuid4().hex}
    for _ in chain([None], call.again()):
        items |= {
            item["id"]: item for item in call("POST", path, {**body, **flags}, headers=headers)["items"]
        }
        busy = [name for name, item in items.items() if item["status"] == 429 or item["status"] >= 500]
        if not busy:
            break
        body = _part(body, busy)
    return list(items.values())
