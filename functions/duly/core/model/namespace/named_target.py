"""A target that is stored under a name, and what a job that names it delivers to."""

import re
from dataclasses import dataclass, field
from typing import Final
from urllib.parse import unquote

from duly.core.errors import Invalid
from duly.core.model.spec import Target
from duly.core.storage.record import Record
from duly.core.storage.rows import Key, Range

# Some servers take a backslash for a slash, and drop spaces or what follows a semicolon.
_DOT_SEGMENT: Final = re.compile(r"[/\\]\s*\.\.?\s*(?:[/\\;?#\0]|$)")
_BROKEN_ESCAPE: Final = re.compile(r"%(?![0-9A-Fa-f]{2})")


@dataclass(frozen=True, kw_only=True)
class NamedTarget(Record):
    namespace: str
    name: str
    target: Target = field(default_factory=dict)

    @staticmethod
    def all_in(namespace: str) -> Range:
        return Range(f"targets#{namespace}")

    @property
    def key(self) -> Key:
        return Key(self.all_in(self.namespace).partition, self.name)

    def resolve(self, path: str | None) -> Target:
        """Raises `Invalid` if nothing is stored under the name, or if that has no URL for `path`."""
        if not self.target:
            raise Invalid(f"there is no target named {self.name}; create it first", "target.name")
        if not path:
            return self.target
        if (kind := self.target["type"]) != "http":
            raise Invalid(
                f"a path only extends an HTTP URL, and the target {self.name} is of type {kind}; "
                "remove the path",
                "target.path",
            )
        base, _, base_query = self.target["url"].partition("#")[0].partition("?")
        more, _, query = path.partition("?")
        url = base.removesuffix("/") + more if more else base
        query = "&".join(filter(None, (base_query, query)))
        return self.target | {"url": f"{url}?{query}" if query else url}


def name_in(target: Target) -> str | None:
    return target["name"] if target.get("type") == "named" else None


def check_path(path: str) -> None:
    """Refuses what could change the host, or leave the path of the URL that it extends."""
    if not path.startswith(("/", "?")) or path.startswith(("//", "/\\")):
        raise Invalid("must start with one / or with ?, as in /remind; the host comes from the named target")
    if " " in path or "#" in path or not path.isprintable() or _BROKEN_ESCAPE.search(path):
        raise Invalid("holds a space, a # or a stray %; percent-encode it, as in %20, %23 or %25")
    # Each proxy on the way may decode it once more.
    decoded = path.partition("?")[0]
    while (again := unquote(decoded)) != decoded:
        decoded = again
    if _DOT_SEGMENT.search(decoded):
        raise Invalid("has a . or .. segment, which could leave the named target's path; remove it")
