"""The values of `secret_headers` and of an OAuth client's secret, from Secrets Manager.

`NAME#key` stands for one value of a key/value secret.
"""

import json
import re
from collections.abc import Mapping
from functools import partial
from typing import Final

from duly.cache import Cache
from duly.core.arns import Arn
from duly.core.errors import Invalid
from duly.core.schedule.times import quoted
from duly.ports import Clock
from duly.targets.aws.calls import Aws
from duly.targets.deadline import Deadline
from duly.targets.http.headers import MOST_BYTES, fits_in_header
from duly.targets.outcomes import Failure, not_sent

CACHE_SECONDS: Final = 300
_LONGEST_KEY: Final = 256
_NAME: Final = re.compile(r"[A-Za-z0-9/_+=.@-]{1,512}")


def check_secret_id(purpose: str, secret_id: str, field: str) -> None:
    secret_id, has_key, key = secret_id.partition("#")
    if has_key and not 0 < len(key) <= _LONGEST_KEY:
        raise Invalid(f"{quoted(purpose)} needs a key of 1 to {_LONGEST_KEY} characters after its #", field)
    arn = Arn.split(secret_id)
    in_secrets_manager = arn and arn.service == "secretsmanager" and arn.resource.startswith("secret:")
    name = arn.resource.removeprefix("secret:") if arn and in_secrets_manager else secret_id
    if not _NAME.fullmatch(name):
        # The text is not repeated: it may be the secret itself, put here by mistake.
        raise Invalid(
            f"{quoted(purpose)} must map to the name or ARN of a Secrets Manager secret; "
            "store the value there, and give the secret's name here",
            field,
        )


class Secrets:
    def __init__(self, aws: Aws, clock: Clock) -> None:
        self._aws = aws
        self._cache = Cache(clock, CACHE_SECONDS)

    def read(self, namespace: str, ids: Mapping[str, str], deadline: Deadline) -> dict[str, str]:
        """The value for each purpose, such as a header. Raises `Failure`, always as `unreachable`."""
        values = {}
        for purpose, reference in ids.items():
            secret_id, _, key = reference.partition("#")
            fetch = partial(self._fetch, namespace, purpose, secret_id, deadline)
            try:
                # Kept by namespace, so that one cannot use what another's role fetched.
                text = deadline.run(partial(self._cache.get, (namespace, secret_id), fetch))
            except TimeoutError:
                raise not_sent(f"could not read the secret for {purpose} within {deadline}") from None
            try:
                values[purpose] = _value_in(text, key, purpose)
            except Failure:
                # The next attempt must see the secret as its owner mends it.
                self._cache.forget((namespace, secret_id))
                raise
        return values

    def forget(self, namespace: str, ids: Mapping[str, str]) -> None:
        for reference in ids.values():
            self._cache.forget((namespace, reference.partition("#")[0]))

    def changed(
        self, namespace: str, ids: Mapping[str, str], sent: Mapping[str, str], deadline: Deadline
    ) -> bool:
        """A run must not fail for good because a cached secret has since been rotated."""
        self.forget(namespace, ids)
        try:
            return self.read(namespace, ids, deadline) != sent
        except Failure:
            return True

    def _fetch(self, namespace: str, purpose: str, secret_id: str, deadline: Deadline) -> str:
        arn = Arn.split(secret_id)
        try:
            reply = self._aws.call(
                namespace,
                "secretsmanager",
                arn.region if arn else None,
                deadline,
                lambda client: client.get_secret_value(SecretId=secret_id),
            )
        except Failure as failure:
            raise not_sent(f"could not read the secret for {purpose}: {failure.result.detail}") from None
        return str(reply.get("SecretString", ""))


def _value_in(text: str, key: str, purpose: str) -> str:
    """No message quotes the secret, not even its keys."""
    secret = f"the secret for {purpose}"
    try:
        pairs = json.loads(text, parse_int=str, parse_float=str, strict=False)
    except (ValueError, RecursionError):
        pairs = None
    if not isinstance(pairs, dict):
        if key:
            raise not_sent(f"{secret} is not a key/value secret; remove #{key} from its name")
    elif not key:
        raise not_sent(f"{secret} is a JSON object, which is never sent whole; pick one value as NAME#key")
    elif not isinstance(text := pairs.get(key, ()), str):
        raise not_sent(f"{secret} has no text under the key {quoted(key)}; add it, or name another key")
    if not (value := text.strip()):
        raise not_sent(f"{secret} is empty or binary; store the value as text")
    if len(value) > MOST_BYTES or not fits_in_header(value):
        raise not_sent(f"{secret} cannot be sent; store one line of printable ASCII, up to 8 KB")
    return value
