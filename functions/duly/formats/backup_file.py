"""A backup as JSON lines: a header, a line for each entry, and a last line with the checksum of the rest."""

import codecs
import hashlib
from collections.abc import Iterable, Iterator
from functools import partial
from typing import IO, Any, Final

from duly.core.errors import Invalid
from duly.formats import exact_json

VERSION: Final = 1
LONGEST_LINE: Final = 8 * 2**20
"""More than one reply of the API can hold."""
_KIND: Final = "duly_backup"


def write(file: IO[bytes], made_at: str, entries: Iterable[dict[str, Any]], *, signing_keys: bool) -> None:
    checksum = hashlib.sha256()

    def add(document: dict[str, Any]) -> None:
        line = exact_json.dumps(document, separators=(",", ":")).encode()
        checksum.update(line)
        file.write(line + b"\n")

    add({_KIND: VERSION, "made_at": made_at, "signing_keys": signing_keys})
    for entry in entries:
        add(entry)
    add({"sha256": checksum.hexdigest()})


def read(file: IO[bytes]) -> Iterator[dict[str, Any]]:
    """The header, and then the entries. Damage may show only at the end, so read it through before use."""
    file.seek(0)
    checksum, ended = hashlib.sha256(), False
    for number, raw in enumerate(iter(partial(file.readline, LONGEST_LINE), b""), 1):
        # A copy in text mode may have gained a byte order mark, or other line ends.
        line = raw.removeprefix(codecs.BOM_UTF8).strip()
        if number == 1:
            yield _header(line)
        elif not line:
            continue
        elif ended:
            raise _damaged(f"line {number:,} comes after its end")
        elif (document := _object(line)) is None:
            raise _damaged(f"line {number:,} is cut off, or is not JSON")
        elif ended := "sha256" in document:
            if document["sha256"] != checksum.hexdigest():
                raise _damaged("its checksum does not match")
        elif all(isinstance(document.get(name), str) for name in ("namespace", "section", "name")):
            yield document
        else:
            raise _damaged(f"line {number:,} is not an entry")
        checksum.update(line)
    if not ended:
        raise _damaged("it is cut off before its last line" if file.tell() else "it is empty")


def _header(line: bytes) -> dict[str, Any]:
    header = _object(line) or {}
    if _KIND not in header:
        raise Invalid(
            "it does not begin as `duly backup` writes it. If it was compressed or saved as UTF-16, undo "
            "that; for a jobs file, use `duly apply`"
        )
    if header[_KIND] != VERSION:
        raise Invalid(f"it is not in version {VERSION} of the backup format; upgrade duly")
    return header


def _object(line: bytes) -> dict[str, Any] | None:
    try:
        document = exact_json.loads(line.decode())
    except (ValueError, RecursionError):
        return None
    return document if isinstance(document, dict) else None


def _damaged(cause: str) -> Invalid:
    return Invalid(f"the backup is damaged: {cause}. Use another copy, or make it again")
