"""A key with which a caller outside AWS reaches one namespace."""

import hashlib
import hmac
import re
from dataclasses import dataclass
from typing import Final, Literal

from duly.core.storage.codec import stored
from duly.core.storage.record import Record
from duly.core.storage.rows import Key, Range

Role = Literal["read", "manage"]

PREFIX: Final = "duly_"
# It names its own row, so a check takes one read, and whoever finds a leaked key knows which to revoke.
_FORM: Final = re.compile(PREFIX + r"([a-z0-9-]{1,32})_([A-Za-z0-9._-]{1,128})_[0-9a-f]{64}")


@dataclass(frozen=True, kw_only=True)
class ApiKey(Record):
    namespace: str
    name: str
    digest: str = ""
    role: Role = "read"
    created_at: float = 0
    created_by: str = ""
    valid_until: int | None = None
    """Not the row's TTL: an expired key stays listed, so that its owner can see why calls fail."""
    restored_at: float | None = stored(None, since=3)
    """The cut-off of the table's restore, if the key was issued in the restored table before that time."""

    @staticmethod
    def all_in(namespace: str) -> Range:
        # Under `keys#`, which few functions may touch, but apart from the signing key that executors read.
        return Range(f"keys#{namespace}#api")

    @property
    def key(self) -> Key:
        return Key(self.all_in(self.namespace).partition, self.name)

    def predates(self, restored_at: float | None) -> bool:
        """Whether it came out of the backup, which does not know of any later revocation."""
        return restored_at is not None and self.created_at < restored_at and self.restored_at != restored_at

    def matches(self, token: str) -> bool:
        return hmac.compare_digest(self.digest, digest_of(token))


def token_for(namespace: str, name: str, randomness: str) -> str:
    return f"{PREFIX}{namespace}_{name}_{digest_of(randomness)}"


def row_of(token: str) -> Key | None:
    """Where its record would be. None if it does not have a key's form."""
    form = _FORM.fullmatch(token)
    return ApiKey(namespace=form[1], name=form[2]).key if form else None


def digest_of(text: str) -> str:
    """A key is random and cannot be guessed, so a salt or a slow hash would add nothing."""
    return hashlib.sha256(text.encode()).hexdigest()
