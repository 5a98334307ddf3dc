"""Splits many changes into requests that the API will take."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

from duly.client.calls import Calls, encode
from duly.client.errors import InvalidRequest
from duly.client.types import BatchItem

MOST_ITEMS = 100
# Lambda takes a 6 MB event, in which the body is a JSON string: escaping can double its size.
MOST_BYTES = 2_000_000


def split(put: Mapping[str, object], delete: Iterable[str]) -> Iterator[dict[str, Any]]:
    """Request bodies, puts first. Every job is encoded before the first body is given."""
    delete = dict.fromkeys(delete)
    if both := put.keys() & delete:
        raise InvalidRequest(422, f"{min(both)} is both put and deleted; choose one")
    entries = [("put", name, len(encode({name: job}))) for name, job in put.items()]
    entries += [("delete", name, len(encode(name)) + 1) for name in delete]
    names: dict[str, list[str]] = {"put": [], "delete": []}
    count = size = 0

    def body() -> dict[str, Any]:
        return {"put": {name: put[name] for name in names["put"]}, "delete": names["delete"]}

    for action, name, length in entries:
        if count == MOST_ITEMS or (count and size + length > MOST_BYTES):
            yield body()
            names, count, size = {"put": [], "delete": []}, 0, 0
        names[action].append(name)
        count, size = count + 1, size + length
    if count:
        yield body()


def send(call: Calls, path: str, body: dict[str, Any]) -> list[BatchItem]:
    """Sends one body, and then again the items that met a busy table, which the reply's own status hides."""
    items: dict[str, BatchItem] = {}
    for _ in chain([None], call.again()):
        items |= {item["id"]: item for item in call("POST", path, body)["items"]}
        busy = {name for name, item in items.items() if item["status"] == 429 or item["status"] >= 500}
        if not busy:
            break
        body = body | {
            "put": {name: job for name, job in body["put"].items() if name in busy},
            "delete": [name for name in body["delete"] if name in busy],
        }
    return list(items.values())
