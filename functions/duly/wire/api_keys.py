"""API keys as an administrator sees them."""

from typing_extensions import TypedDict

from duly.core.model.namespace.api_key import Role


class ApiKey(TypedDict):
    name: str
    namespace: str
    role: Role
    expires: str | None
    created_at: str
    created_by: str


class NewApiKey(ApiKey):
    key: str
    """Given this once."""
