"""Reads API Gateway's event (payload format 2.0) before Powertools does, which is more forgiving."""

import base64
from collections import Counter
from typing import Any
from urllib.parse import parse_qsl

from duly.api.inputs import limits
from duly.api.inputs.request_body import decode, place_of
from duly.core.errors import Invalid, TooLarge
from duly.formats.exact_json import NotJson


def as_json_request(event: dict[str, Any]) -> dict[str, Any]:
    """The event with its body as JSON text, whatever its content type: curl's default is a form's."""
    names = Counter(name for name, _ in parse_qsl(event.get("rawQueryString") or "", keep_blank_values=True))
    for name, count in names.items():
        if count > 1:
            raise Invalid("is given more than once; give it once", place_of(name))
    headers = {name.lower(): value for name, value in (event.get("headers") or {}).items()}
    return event | {
        "headers": headers | {"content-type": "application/json"},
        "body": _body(event),
        "isBase64Encoded": False,
    }


def caller_of(event: dict[str, Any]) -> str:
    """Who the gateway says is calling. A deployment may have an authorizer of its own in place of IAM."""
    authorizer = event["requestContext"].get("authorizer") or {}
    iam, own = (authorizer.get(kind) or {} for kind in ("iam", "lambda"))
    caller = iam.get("userArn") or claims_of(event).get("sub") or own.get("principalId")
    return str(caller or "unknown")[:512]


def claims_of(event: dict[str, Any]) -> dict[str, Any]:
    """Those of a JWT that the gateway has verified."""
    return ((event["requestContext"].get("authorizer") or {}).get("jwt") or {}).get("claims") or {}


def bearer_token(authorization: str | None) -> str | None:
    scheme, _, token = (authorization or "").strip().partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


def _body(event: dict[str, Any]) -> str:
    body = event.get("body") or ""
    try:
        data = base64.b64decode(body) if event.get("isBase64Encoded") else body.encode(errors="surrogatepass")
    except ValueError:
        raise NotJson("is marked as base64, but is not; send it again", "body") from None
    path = event["rawPath"].split("/")
    is_batch = path[4:] == ["batch"] or (path[2:3], path[-1]) == (["admin"], "restore")
    if len(data) > (limit := limits.BATCH_BYTES if is_batch else limits.BODY_BYTES):
        fix = "split the batch" if is_batch else "store large data elsewhere and send a reference"
        raise TooLarge(
            f"is {len(data):,} bytes, and the limit is {limit:,} ({limit // limits.MIB} MiB); {fix}", "body"
        )
    text = decode(data)
    return text if text.strip() else "{}"
