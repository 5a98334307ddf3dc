"""Which requests each kind of caller may make, as `METHOD/path` patterns for IAM.

In a policy `*` also matches slashes. So the method is always spelled out, and `*` comes only last, after the
namespace: nothing that a caller chooses, such as a job's id, can stand before the part that is being granted.
"""

from typing import Final

CALLBACKS: Final = tuple(f"/v1/callbacks/{action}" for action in ("start", "heartbeat", "succeed", "fail"))
"""These carry a token of Duly's own in place of a signature."""

_METHODS: Final = ("GET", "PUT", "POST", "PATCH", "DELETE")
SHARED: Final = ("GET/v1/health", "GET/v1/openapi.json", "POST/v1/preview")
# Listed, rather than `*` with a Deny for the signing key: a Deny would also beat the caller's other grants.
_READABLE: Final = ("jobs*", "failed-runs", "flows*", "calendars*")


def to_read(namespace: str) -> list[str]:
    base = f"/v1/namespaces/{namespace}"
    return [*(f"GET{base}/{path}" for path in _READABLE), f"POST{base}/preview"]


def to_manage(namespace: str) -> list[str]:
    return [f"{method}/v1/namespaces/{namespace}/*" for method in _METHODS]


def to_administer() -> list[str]:
    return [f"{method}/v1/*" for method in _METHODS]
