import json

import pytest

from duly.core.model.spec import Payload
from tests.unit.targets.kit import delivery, reply

TARGET = {"type": "http", "secret_url": "chat/webhook"}


@pytest.fixture
def vault(serve, monkeypatch):
    stored = {}
    server = serve(lambda request: reply(200, json.dumps(stored)))
    monkeypatch.setenv("AWS_ENDPOINT_URL_SECRETS_MANAGER", server.url)
    return stored


def test_the_url_comes_from_the_secret_and_stays_out_of_headers_and_results(targets, serve, vault):
    server = serve(lambda request: reply(404, f"nothing at {request.line}"))
    vault["SecretString"] = f"{server.url}/services/T0KEN-0F-THE-CHANNEL\n"
    result = targets.deliver(delivery(TARGET))
    (request,) = server.requests
    assert request.line == "POST /services/T0KEN-0F-THE-CHANNEL HTTP/1.1"
    assert "T0KEN" not in str(request.headers)
    assert (result.status, "T0KEN" in result.detail) == (404, False)


def test_a_routing_key_goes_from_its_secret_into_the_body_and_nowhere_else(targets, serve, vault):
    server = serve(lambda request: reply(400, f"no such key in {request.body}"))
    vault["SecretString"] = "R0UTING"
    target = {"type": "http", "url": server.url, "secret_routing_key": "pager/key"}
    result = targets.deliver(delivery(target, payload=Payload('{"routing_key": null, "dedup_key": "a"}')))
    (request,) = server.requests
    assert json.loads(request.body) == {"routing_key": "R0UTING", "dedup_key": "a"}
    assert "R0UTING" not in f"{request.headers} {result.detail}"


def test_a_key_picks_the_url(targets, serve, vault):
    vault["SecretString"] = json.dumps({"url": serve(reply()).url})
    assert targets.deliver(delivery(TARGET | {"secret_url": "chat#url"})).outcome == "succeeded"


def test_a_secret_that_is_no_url_sends_nothing_and_is_not_repeated(targets, vault):
    vault["SecretString"] = "T0KEN"
    result = targets.deliver(delivery(TARGET))
    assert (result.outcome, "T0KEN" in result.detail) == ("unreachable", False)
    assert "must start with https://" in result.detail
