"""The four calls that every kind of named thing has."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar, cast

from duly.client.calls import Calls
from duly.client.errors import NotFound

T = TypeVar("T")


@dataclass(frozen=True)
class Named(Generic[T]):
    _call: Calls
    _path: Callable[..., str]

    def put(self, name: str, spec: Mapping[str, object], *, dry_run: bool = False) -> T:
        query = {"dry_run": "true"} if dry_run else {}
        return cast(T, self._call("PUT", self._path(name), dict(spec), query=query))

    def get(self, name: str) -> T:
        return cast(T, self._call("GET", self._path(name)))

    def delete(self, name: str, *, force: bool = False) -> None:
        """Raises `Conflict` if it is in use, unless you give `force`."""
        self._call("DELETE", self._path(name), query={"force": "true"} if force else {}, done_if=NotFound)

    def list(self) -> Iterator[T]:
        return self._call.items(self._path())
