"""What each role allows, as `METHOD/path` patterns. IAM policies, API keys and JWT claims all use these.

As in a policy, `*` also matches slashes. So the method is always spelled out, and `*` comes only last, after
the namespace: nothing that a caller chooses, such as a job's id, can stand before the part that is granted.
"""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Final

from duly.api.routes.groups import ROUTES
from duly.api.routing import NAMESPACE, Role

_METHODS: Final = ("GET", "PUT", "POST", "PATCH", "DELETE")
_ANY_NAMESPACE: Final = "/v1/namespaces/{}"


def _patterns(role: Role) -> tuple[str, ...]:
    """The role's own routes. Those with an id in the path share one pattern with the list above them."""
    paths = [
        route.method + route.path.replace(NAMESPACE, _ANY_NAMESPACE) for route in ROUTES if route.role == role
    ]
    stems = tuple(path.partition("/<")[0] for path in paths if "/<" in path)
    return tuple(
        dict.fromkeys(next((f"{stem}*" for stem in stems if path.startswith(stem)), path) for path in paths)
    )


SHARED: Final = _patterns("any")
"""Every role has these too."""
CALLBACKS: Final = _patterns("callback")
# Listed, rather than `*` with a Deny for the signing key: a Deny would also beat the caller's other grants.
_READABLE: Final = _patterns("read")


def to_read(namespace: str) -> list[str]:
    return [pattern.format(namespace) for pattern in _READABLE]


def to_manage(namespace: str) -> list[str]:
    return [f"{method}/v1/namespaces/{namespace}/*" for method in _METHODS]


def to_administer() -> list[str]:
    return [f"{method}/v1/*" for method in _METHODS]


def of_role(role: str, namespace: str) -> list[str]:
    """Nothing for a role that is not known."""
    patterns = {"read": to_read, "manage": to_manage}.get(role)
    return [*patterns(namespace), *SHARED] if patterns else []


def allow(patterns: Iterable[str], method: str, path: str) -> bool:
    return any(fnmatchcase(method + path, pattern) for pattern in patterns)
