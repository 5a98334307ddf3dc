"""Reads a claim from the JWT that API Gateway has verified.

The gateway passes a list on as the text `[a b]`, in which a group named `my *:admin` looks like two. So the
claim is read from the token itself.
"""

import base64
import json
import re
from typing import Any, Final

from duly.api import events
from duly.core.errors import Forbidden

_SCOPES: Final = ("scope", "scp")
"""OAuth parts these with spaces. In any other text a space may belong to the name of a user's only group."""


def entries_of(claim: str, event: dict[str, Any]) -> list[str]:
    value = _verified(event).get(claim)
    if isinstance(value, str):
        return value.split(" ") if claim in _SCOPES else [entry.strip() for entry in value.split(",")]
    return [entry for entry in value if isinstance(entry, str)] if isinstance(value, list) else []


def _verified(event: dict[str, Any]) -> dict[str, Any]:
    """The event does not say which header was verified, so the request may hold one token of that issuer."""
    if not (issuer := events.claims_of(event).get("iss")):
        return {}
    words = {word for value in event["headers"].values() for word in re.split(r"[\s,]+", value)}
    found = [claims for claims in map(_claims_in, words) if claims.get("iss") == issuer]
    if len(found) != 1:
        raise Forbidden(f"The request's headers hold {len(found)} tokens from {issuer}. Send exactly one.")
    return found[0]


def _claims_in(word: str) -> dict[str, Any]:
    try:
        _, payload, _ = word.split(".")
        claims = json.loads(base64.urlsafe_b64decode(payload + "=="))
    except (ValueError, RecursionError):
        return {}
    return claims if isinstance(claims, dict) else {}
