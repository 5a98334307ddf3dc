"""OAuth 2 against Authlib's servers on loopback, and against servers that misbehave."""

import json
import logging
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import flask
import pytest
from authlib.integrations.flask_oauth2 import AuthorizationServer, ResourceProtector
from authlib.oauth2.rfc6749 import grants
from authlib.oauth2.rfc6750 import BearerTokenValidator
from werkzeug.serving import make_server

from duly.core.errors import Invalid
from duly.targets import build_targets
from duly.targets.http.oauth import UNSTATED_LIFETIME
from tests.unit.targets.kit import DECLARED, OPEN, delivery, reply, targets_with

CLIENT_ID, SECRET, LIFETIME = "duly:billing", "s3+cr/et %41&=:Zq81xLmP", 3600
TOKEN = "Kx93vPq0LmZ7aBc41TtYw"


class Grant(grants.ClientCredentialsGrant):
    TOKEN_ENDPOINT_AUTH_METHODS = ("client_secret_basic", "client_secret_post")


class Provider:
    """Issues tokens at /token, and wants one with the scope `remind` at /remind."""

    def __init__(self):
        self.secret, self.method = SECRET, "client_secret_basic"
        self.asked, self.valid, self.served = [], {}, []
        client = SimpleNamespace(
            check_client_secret=lambda secret: secret == self.secret,
            check_endpoint_auth_method=lambda method, endpoint: method == self.method,
            check_grant_type=lambda grant: grant == "client_credentials",
            get_allowed_scope=lambda scope: scope or "",
        )
        app = flask.Flask(__name__)
        app.config["OAUTH2_TOKEN_EXPIRES_IN"] = {"client_credentials": LIFETIME}
        issuer = AuthorizationServer(app, {CLIENT_ID: client}.get, self._save)
        issuer.register_grant(Grant)
        validator, protected = BearerTokenValidator(), ResourceProtector()
        validator.authenticate_token = self.valid.get
        protected.register_token_validator(validator)

        @app.post("/token")
        def token():
            self.asked.append(flask.request.form.to_dict())
            return issuer.create_token_response()

        @app.post("/remind")
        @protected("remind")
        def remind():
            self.served.append(flask.request.headers["Authorization"])
            return f"thanks for {self.served[-1]}"

        self.server = make_server("127.0.0.1", 0, app, threaded=True)
        self.url = f"http://127.0.0.1:{self.server.port}"
        threading.Thread(target=self.server.serve_forever, args=[0.01], daemon=True).start()

    def _save(self, token, request):
        self.valid[token["access_token"]] = SimpleNamespace(
            is_expired=lambda: False, is_revoked=lambda: False, get_scope=lambda: token.get("scope")
        )


@pytest.fixture
def provider(monkeypatch):
    monkeypatch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")
    provider = Provider()
    yield provider
    provider.server.shutdown()


@pytest.fixture(autouse=True)
def vault(serve, monkeypatch):
    stored = {"SecretString": SECRET}
    server = serve(lambda request: reply(200, json.dumps(stored)))
    monkeypatch.setenv("AWS_ENDPOINT_URL_SECRETS_MANAGER", server.url)
    return stored


def target(server, issuer=None, **auth):
    usual = {"type": "oauth2", "client_id": CLIENT_ID, "client_secret": "crm/secret", "scope": "remind"}
    token_url = f"{(issuer or server).url}/token"
    return {"type": "http", "url": f"{server.url}/remind", "auth": usual | {"token_url": token_url} | auth}


def issued(**fields):
    return reply(200, json.dumps({"access_token": TOKEN, "token_type": "bearer"} | fields))


def test_a_burst_shares_one_token_which_stays_out_of_history_and_logs(targets, provider, caplog):
    caplog.set_level(logging.DEBUG, "duly")
    with ThreadPoolExecutor(20) as pool:
        results = list(pool.map(targets.deliver, [delivery(target(provider))] * 20))
    assert {(each.outcome, each.detail) for each in results} == {("succeeded", "thanks for Bearer [secret]")}
    assert provider.asked == [{"grant_type": "client_credentials", "scope": "remind"}]
    assert next(iter(provider.valid)) not in caplog.text


def test_credentials_go_in_the_body_for_a_server_that_wants_them_there(targets, provider):
    provider.method = "client_secret_post"
    result = targets.deliver(delivery(target(provider, credentials_in="body", audience="https://crm/")))
    assert (result.outcome, provider.asked[0]["audience"]) == ("succeeded", "https://crm/")


def test_no_token_is_shared_between_namespaces_or_scopes(targets, provider):
    targets.deliver(delivery(target(provider)))
    targets.deliver(delivery(target(provider), namespace="search"))
    assert len(set(provider.served)) == 2
    result = targets.deliver(delivery(target(provider, scope="other")))
    assert (result.status, result.rejected) == (403, False)


def test_a_token_is_renewed_before_it_expires(targets, provider, clock):
    for seconds, tokens in (0, 1), (LIFETIME - 61, 1), (2, 2):
        clock.time += seconds
        assert targets.deliver(delivery(target(provider))).outcome == "succeeded"
        assert len(provider.asked) == tokens


def test_after_a_401_a_burst_renews_the_token_once_and_each_attempt_succeeds(targets, provider):
    targets.deliver(delivery(target(provider)))
    provider.valid.clear()
    with ThreadPoolExecutor(10) as pool:
        results = list(pool.map(targets.deliver, [delivery(target(provider))] * 10))
    assert {each.outcome for each in results} == {"succeeded"}
    assert (len(provider.asked), len(provider.served)) == (2, 11)


def test_a_target_that_refuses_a_new_token_too_is_asked_no_more_in_that_attempt(targets, provider, serve):
    server = serve(lambda request: reply(401, " ".join(provider.valid)))
    result = targets.deliver(delivery(target(server, provider)))
    assert (result.status, result.rejected, result.detail) == (401, False, "[secret] [secret]")
    assert len(server.requests) == 2


def test_a_401_is_retried_later_if_no_new_token_can_be_had(targets, serve):
    answers = [reply(503), issued()]
    server = serve(reply(401))
    result = targets.deliver(delivery(target(server, serve(lambda request: answers.pop()))))
    assert (result.outcome, result.status, result.rejected, len(server.requests)) == ("error", 401, False, 1)


def test_a_wrong_secret_is_retried_until_it_is_mended(targets, provider, vault):
    provider.secret = "rotated-secret"
    result = targets.deliver(delivery(target(provider)))
    assert (result.outcome, result.rejected) == ("unreachable", False)
    assert "invalid_client" in result.detail
    vault["SecretString"] = provider.secret
    assert not targets.deliver(delivery(target(provider))).rejected
    assert targets.deliver(delivery(target(provider))).outcome == "succeeded"


@pytest.mark.parametrize(
    ("answer", "rejected", "cause"),
    [
        (reply(504), False, "answered 504"),
        (None, False, "connection ended"),
        (reply(302, Location="/elsewhere"), True, "answered 302"),
        (reply(400, json.dumps({"error": "bad", "error_description": SECRET})), True, "bad: [secret]"),
        (reply(200, f"access_token={TOKEN}"), False, "not JSON"),
        (issued(access_token=f"{TOKEN}\r\nX-More: 1"), False, "not JSON"),
        (reply(200, '{"error":"bad_client"}'), False, "answered 200 bad_client"),
        (reply(200, json.dumps({"errors": [{"code": 601, "message": SECRET}]})), False, "601: [secret]"),
        (reply(400, '{"errorCode":"E01","errorSummary":"No such app"}'), True, "E01: No such app"),
        (reply(401, '{"ErrorCode":"invalid_client","Error":"Bad id"}'), False, "invalid_client: Bad id"),
        (reply(400, json.dumps({"error": {"message": "no", "token": TOKEN}})), True, "400 no"),
        (issued(token_type="DPoP"), True, "not Bearer"),
    ],
)
def test_a_failure_to_get_a_token_sent_nothing(targets, serve, answer, rejected, cause):
    server = serve(reply())
    result = targets.deliver(delivery(target(server, serve(answer))))
    assert (result.outcome, result.status, result.rejected) == ("unreachable", None, rejected)
    assert cause in result.detail
    assert TOKEN not in result.detail
    assert server.requests == []


def test_the_token_counts_toward_the_timeout(targets, serve):
    server, issuer = serve(reply()), serve(issued())
    targets.deliver(delivery(target(server, issuer, scope="reads the secret")))
    issuer.answer = issuer.stall
    result = targets.deliver(delivery(target(server, issuer), timeout=0.3))
    assert (result.outcome, issuer.stopped.is_set(), len(server.requests)) == ("unreachable", False, 1)


def test_a_token_serves_until_it_expires_while_its_server_is_down(targets, serve, clock):
    server, issuer = serve(reply()), serve(issued(expires_in="600", access_token="t" * 9000))
    job = delivery(target(server, issuer))
    targets.deliver(job)
    issuer.answer = reply(429, Retry_After=7)
    clock.time += 570
    assert (targets.deliver(job).outcome, len(issuer.requests)) == ("succeeded", 2)
    clock.time += 30
    result = targets.deliver(job)
    assert (result.outcome, result.retry_after) == ("unreachable", 7)


def test_a_token_server_that_hangs_leaves_time_to_use_the_old_token(targets, serve, clock):
    server, issuer = serve(reply()), serve(issued(expires_in=600))
    job = delivery(target(server, issuer), timeout=4)
    targets.deliver(delivery(job.target))
    issuer.answer = issuer.stall
    clock.time += 550
    assert (targets.deliver(job).outcome, len(issuer.requests)) == ("succeeded", 2)


@pytest.mark.parametrize("expires_in", [None, "soon", -1, float("nan")])
def test_a_token_with_no_usable_lifetime_is_kept_for_a_short_while(targets, serve, clock, expires_in):
    issuer = serve(issued(expires_in=expires_in))
    job = delivery(target(serve(reply()), issuer))
    for seconds in 0, 1, UNSTATED_LIFETIME:
        clock.time += seconds
        targets.deliver(job)
    assert len(issuer.requests) == 2


@pytest.mark.parametrize("expires_in", [0, "0"])
def test_a_token_with_no_time_left_is_not_kept(targets, serve, expires_in):
    issuer = serve(issued(expires_in=expires_in))
    job = delivery(target(serve(reply()), issuer))
    assert [targets.deliver(job).outcome for _ in range(2)] == ["succeeded"] * 2
    assert len(issuer.requests) == 2


@pytest.mark.parametrize("token_type", ["BearerToken", "bearer_token", "JWT", None])
def test_any_spelling_of_a_bearer_token_is_sent_as_one(targets, serve, token_type):
    server = serve(reply())
    targets.deliver(delivery(target(server, serve(issued(token_type=token_type)))))
    assert server.requests[0].headers["Authorization"] == f"Bearer {TOKEN}"


def test_a_token_that_gets_a_403_is_dropped(targets, serve):
    tokens = ["second-token", "first-token"]
    server = serve(lambda request: reply(403 if "first" in request.headers["Authorization"] else 200))
    job = delivery(target(server, serve(lambda request: issued(access_token=tokens.pop()))))
    assert [targets.deliver(job).outcome for _ in range(2)] == ["succeeded"] * 2
    assert len(server.requests) == 3


def test_parameters_are_added_to_the_form_and_each_set_has_its_own_token(targets, provider):
    for resource in "https://crm/?a=1&b", "https://erp/":
        targets.deliver(delivery(target(provider, parameters={"resource": resource})))
    assert [each["resource"] for each in provider.asked] == ["https://crm/?a=1&b", "https://erp/"]


def test_a_key_picks_the_client_secret(targets, provider, vault):
    vault["SecretString"] = json.dumps({"id": CLIENT_ID, "secret": SECRET})
    assert targets.deliver(delivery(target(provider, client_secret="crm#secret"))).outcome == "succeeded"


@pytest.mark.parametrize("place", ["url", "token_url", "headers", "secret_headers", "secret_url"])
def test_no_secret_goes_over_http_to_a_name_that_leads_to_a_public_host(serve, vault, place):
    connected, issuer, bare = [], serve(issued()), "http://crm.example.com/"
    vault["SecretString"] = bare

    def connect(to, timeout):
        connected.append(to[0])
        assert to[0] == "127.0.0.1"
        return socket.create_connection(to, timeout)

    given = {
        "url": target(issuer) | {"url": bare},
        "token_url": target(issuer, token_url=bare),
        "headers": {"type": "http", "url": bare, "headers": {"Authorization": "Bearer abc"}},
        "secret_headers": {"type": "http", "url": bare, "secret_headers": {"X-Key": "crm"}},
        "secret_url": {"type": "http", "secret_url": "crm"},
    }[place]
    targets = targets_with(OPEN, resolve=lambda *_: ["93.184.216.34"], connect=connect)
    result = targets.deliver(delivery(given))
    assert (result.outcome, result.rejected, "use https://" in result.detail) == ("unreachable", True, True)
    assert set(connected) <= {"127.0.0.1"}


def test_a_token_urls_name_must_lead_to_an_allowed_address(serve):
    connected, server = [], serve(reply())
    targets = targets_with(OPEN, resolve=lambda *_: ["192.0.2.1"], connect=lambda *to: connected.append(to))
    result = targets.deliver(delivery(target(server, token_url="https://login.example.com/token")))
    assert (result.outcome, result.rejected, connected) == ("unreachable", True, [])
    assert "not a public address" in result.detail


PUBLIC = SimpleNamespace(url="https://example.com")


@pytest.mark.parametrize(
    ("namespace", "given", "field"),
    [
        ("billing", target(PUBLIC, token_url="https://10.0.0.1/token"), "target.auth.token_url"),
        ("billing", target(PUBLIC, token_url="example.com/token"), "target.auth.token_url"),
        ("billing", target(PUBLIC, client_secret=SECRET), "target.auth.client_secret"),
        ("billing", target(PUBLIC) | {"secret_headers": {"authorization": "a"}}, "target.auth"),
        ("billing", target(PUBLIC, client_secret="crm#"), "target.auth.client_secret"),
        ("billing", target(PUBLIC, parameters={"client_secret": SECRET}), "target.auth.parameters"),
        ("billing", target(PUBLIC, token_url="http://example.com/token"), "target.auth.token_url"),
        ("billing", target(PUBLIC) | {"url": "http://example.com/"}, "target.url"),
        (
            "billing",
            {"type": "http", "url": "http://example.com", "secret_headers": {"A": "b"}},
            "target.url",
        ),
        ("undeclared", target(PUBLIC), "target.auth.client_secret"),
    ],
)
def test_a_bad_auth_is_refused_by_name(clock, namespace, given, field):
    with pytest.raises(Invalid) as caught:
        build_targets(replace(DECLARED, allowed_ranges=()), clock).check_target(namespace, given)
    assert caught.value.field == field
    assert SECRET not in str(caught.value)
