"""Splits many changes into requests that the API will take."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from duly.client.calls import encode

MOST_ITEMS = 100
# Lambda takes a 6 MB event, in which the body is a JSON string: escaping can double its size.
MOST_BYTES = 2_000_000


def split(put: Mapping[str, object], delete: Iterable[str]) -> Iterator[dict[str, Any]]:
    """Request bodies, puts first. Every job is encoded before the first body is given."""
    entries = [("put", name, len(encode({name: job}))) for name, job in put.items()]
    entries += [("delete", name, len(encode(name)) + 1) for name in dict.fromkeys(delete)]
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
