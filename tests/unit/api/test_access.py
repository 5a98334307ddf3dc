"""Every route in the OpenAPI document, against every kind of caller."""

import base64
import json
import re

import pytest

from duly.api import Api, callers
from duly.handlers import api as main_api
from duly.handlers import wiring
from tests.support.access import ACCESS, ALLOWS, path_of
from tests.support.api import NS, Service, event, job

CLAIM = "custom:duly"
ROUTES = [
    f"{method.upper()} {path}"
    for path, operations in Service().get("/v1/openapi.json")["paths"].items()
    for method in operations
]


def with_key(role, namespace="billing", then=lambda api, keys: None):
    def prepare(api):
        keys = f"/v1/admin/namespaces/{namespace}/api-keys"
        key = api.post(keys, {"name": "caller", "role": role, "expires": "1m"})["key"]
        then(api, keys)
        return callers.by_key, {"Authorization": f"Bearer {key}"}, {}

    return prepare


def at_the_key_url(**headers):
    return lambda api: (callers.by_key, headers, {})


def token(claims):
    payload = json.dumps({"iss": "https://id.example.com", "sub": "u1"} | claims).encode()
    return f"e30.{base64.urlsafe_b64encode(payload).decode().rstrip('=')}.c2ln"


def with_jwt(claims, admit=None, header="Authorization", **others):
    """As API Gateway passes a verified token on: each list as one text."""
    flat = {name: f"[{' '.join(each)}]" if isinstance(each, list) else each for name, each in claims.items()}
    verified = {"jwt": {"claims": {"iss": "https://id.example.com", "sub": "u1"} | flat}}
    return lambda api: (
        admit or callers.by_claim(CLAIM),
        {header: f"Bearer {token(claims)}"} | others,
        verified,
    )


def with_scope(scope):
    return with_jwt({"scope": scope}, callers.by_claim("scope", "https://duly.example.com"))


NOTHING, CALLBACK = set(), {"callback"}
CALLERS = {
    "no key": (at_the_key_url(), NOTHING, 401),
    "a signature for a key": (at_the_key_url(Authorization="AWS4-HMAC-SHA256 Credential=x"), NOTHING, 401),
    "an unknown key": (at_the_key_url(Authorization=f"Bearer duly_billing_x_{'0' * 64}"), NOTHING, 401),
    "a revoked key": (with_key("manage", then=lambda api, keys: api.delete(f"{keys}/caller")), NOTHING, 401),
    "an expired key": (with_key("manage", then=lambda api, keys: api.world.advance(60)), NOTHING, 401),
    "a read key": (with_key("read"), ALLOWS["read"], 403),
    "a manage key": (with_key("manage"), ALLOWS["manage"], 403),
    "another namespace's key": (with_key("manage", "bill"), {"shared"}, 403),
    "a JWT without the claim": (with_jwt({"other": "*:admin"}), CALLBACK, 403),
    "a JWT with odd entries": (
        with_jwt({CLAIM: ["admin", "*:manage", "bill*:read", "billing:admin", "duly/billing:read"]}),
        CALLBACK,
        403,
    ),
    "a JWT that reads": (with_jwt({CLAIM: ["other:manage", "billing:read"]}), ALLOWS["read"] | CALLBACK, 403),
    "a JWT that manages": (with_jwt({CLAIM: "staff, billing:manage"}), ALLOWS["manage"] | CALLBACK, 403),
    "a group with a space in its name": (with_jwt({CLAIM: ["staff", "my *:admin"]}), CALLBACK, 403),
    "an only group with a space in its name": (with_jwt({CLAIM: "my *:admin"}), CALLBACK, 403),
    "another namespace's JWT": (with_jwt({CLAIM: "billing-eu:manage"}), {"shared"} | CALLBACK, 403),
    "an administrator's JWT": (with_jwt({CLAIM: "*:admin"}), ALLOWS["admin"] | CALLBACK, 403),
    "a Cognito scope": (
        with_scope("openid https://duly.example.com/billing:manage"),
        ALLOWS["manage"] | CALLBACK,
        403,
    ),
    "another server's scope": (with_scope("https://shop.example.com/*:admin"), CALLBACK, 403),
    "a JWT in another header, beside a proxy's own": (
        with_jwt({CLAIM: "billing:read"}, header="X-Token", Proxy=token({"iss": "proxy", CLAIM: "*:admin"})),
        ALLOWS["read"] | CALLBACK,
        403,
    ),
    "an unverified JWT beside the verified one": (
        with_jwt({CLAIM: "staff"}, header="X-Token", Authorization=f"Bearer {token({CLAIM: '*:admin'})}"),
        NOTHING,
        403,
    ),
    "a JWT where no claim is named": (with_jwt({}, callers.by_gateway), NOTHING, 403),
}


def test_someone_has_decided_who_may_call_each_route():
    assert sorted(ROUTES) == sorted(ACCESS), "give each new route a line in tests/support/access.py"


@pytest.mark.parametrize("caller", CALLERS)
def test_a_caller_reaches_the_routes_that_are_open_to_it_and_no_other(api, caller):
    prepare, allowed, refusal = CALLERS[caller]
    admit, headers, authorizer = prepare(api)
    api.api = Api(api.world.context, api.world, admit)
    wrong = []
    for route in ROUTES:
        request = event(route.split()[0], path_of(route, "billing"), b"{}", headers)
        request["requestContext"]["authorizer"] = authorizer
        before = dict(api.world.store.rows)
        answer = api.resolve(request)
        # A callback that is let through gives 401 too, for want of its own token.
        is_refused = answer.status in (401, 403) and not re.search("callback token", answer.text)
        if ACCESS.get(route) in allowed:
            is_right = not is_refused and "no route" not in answer.text
        else:
            is_right = is_refused and answer.status == refusal and api.world.store.rows == before
        wrong += [] if is_right else [(route, answer.status)]
    assert wrong == []


def test_the_change_log_names_a_tokens_subject(api):
    admit, headers, authorizer = with_jwt({CLAIM: "default:manage"})(api)
    api.put("jobs/a", job())
    request = event("POST", f"{NS}/jobs/a/pause", b"{}", headers)
    request["requestContext"]["authorizer"] = authorizer
    Api(api.world.context, api.world, admit).resolve(request, None)
    assert api.items("jobs/a/changes")[0]["by"] == "u1"


def test_a_callback_needs_no_jwt(api):
    api.api = Api(api.world.context, api.world, callers.by_claim(CLAIM))
    request = event("POST", "/v1/callbacks/start")
    del request["requestContext"]["authorizer"]
    assert "callback token is missing" in api.resolve(request).text


@pytest.mark.parametrize(("claim", "status"), [(CLAIM, 403), ("", 200)])
def test_the_deployed_function_takes_the_claims_name_from_its_environment(api, monkeypatch, claim, status):
    monkeypatch.setenv("DULY_JWT_CLAIM", claim)
    monkeypatch.setattr(wiring, "context", lambda: api.world.context)
    monkeypatch.setattr(wiring, "targets", lambda: api.world)
    api.api = main_api._api.__wrapped__()
    assert api.get("jobs").status == status
