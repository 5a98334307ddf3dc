"""Roles, secrets and failures, through the real SDK against loopback servers that stand for AWS."""

import base64
import json
import logging
import re
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qs, quote

import pytest

from duly.keepalive import IDLE_SECONDS
from duly.targets import build_targets
from duly.targets.aws.calls import REFRESH_SECONDS
from duly.targets.http.secrets import CACHE_SECONDS
from tests.unit.targets.kit import CALLBACK, DECLARED, KEY, arn, delivery, reply

QUEUE = {"type": "sqs", "arn": arn("sqs", "work", "eu-west-1")}
SENT = reply(200, '{"MessageId":"m1"}')
TOKEN = 'q7/Zk+2"xW<9>Lm&4Tt=Hs81'
SECRET = f"Bearer {TOKEN}"


def error(status, code):
    return reply(status, json.dumps({"__type": code, "message": "no"}))


def secret(value):
    return reply(200, json.dumps({"SecretString": value}))


def signer(request):
    """The access key, which `grant` makes from the role's name, and the region."""
    return re.search(r"Credential=([^/]+)/\d+/([^/]+)/", request.headers["Authorization"]).groups()


def grant(request):
    role = parse_qs(request.body.decode())["RoleArn"][0].rpartition("/")[2]
    keys = (
        f"<AccessKeyId>{role}</AccessKeyId><SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken>"
    )
    return reply(200, f"<R><AssumeRoleResult><Credentials>{keys}</Credentials></AssumeRoleResult></R>")


@pytest.fixture
def service(serve, monkeypatch):
    def start(name, answer):
        server = serve(answer)
        monkeypatch.setenv(f"AWS_ENDPOINT_URL_{name}", server.url)
        return server

    return start


@pytest.fixture
def sts(service):
    return service("STS", grant)


@pytest.fixture
def targets(sts, clock):
    return build_targets(DECLARED, clock)


def with_secret(server, id="token", **changes):
    return delivery({"type": "http", "url": server.url, "secret_headers": {"Authorization": id}}, **changes)


def test_each_namespace_calls_with_its_own_role_in_the_arns_region(targets, service):
    sqs = service("SQS", SENT)
    for namespace in ("billing", "search", "billing"):
        assert targets.deliver(delivery(QUEUE, namespace=namespace)).outcome == "accepted"
    roles = ["duly-billing", "duly-search", "duly-billing"]
    assert [signer(request) for request in sqs.requests] == [(role, "eu-west-1") for role in roles]


def test_a_role_is_assumed_once_for_many_threads_and_again_before_it_expires(targets, service, sts, clock):
    service("SQS", SENT)
    with ThreadPoolExecutor(8) as pool:
        assert {result.outcome for result in pool.map(targets.deliver, [delivery(QUEUE)] * 16)} == {
            "accepted"
        }
    [request] = sts.requests
    assert int(parse_qs(request.body.decode())["DurationSeconds"][0]) > REFRESH_SECONDS
    clock.time += REFRESH_SECONDS + 1
    targets.deliver(delivery(QUEUE))
    assert len(sts.requests) == 2


def test_credentials_that_aws_calls_expired_are_replaced_for_the_retry(targets, service, sts):
    service("SQS", error(403, "ExpiredTokenException"))
    assert [targets.deliver(delivery(QUEUE)).rejected for _ in range(2)] == [False, False]
    assert len(sts.requests) == 2


def test_without_the_role_nothing_is_sent_under_dulys_own_credentials(targets, service, sts):
    sqs = service("SQS", SENT)
    sts.answer = reply(403, "<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>")
    result = targets.deliver(delivery(QUEUE))
    assert (result.outcome, result.rejected, sqs.requests) == ("unreachable", False, [])
    assert "AccessDenied" in result.detail
    sts.answer = grant
    assert targets.deliver(delivery(QUEUE)).outcome == "accepted"


def test_every_failure_is_one_request_with_an_honest_outcome(targets, service, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "5")
    sqs = service("SQS", SENT)
    for sqs.answer, outcome, rejected in [
        (error(500, "InternalError"), "lost", False),
        (reply(502, "<html>bad gateway</html>"), "lost", False),
        (reply(504, "<html>too slow</html>"), "timeout", False),
        (error(502, "ResourceNotReadyException"), "error", False),
        (reply(503, "<html>busy</html>"), "error", False),
        (error(400, "RequestThrottled"), "error", False),
        (error(400, "KmsThrottled"), "error", False),
        (error(403, "AccessDenied"), "error", False),
        (error(400, "QueueDoesNotExist"), "error", False),
        (error(400, "InvalidMessageContents"), "error", True),
        (reply(200, "{}"), "lost", False),
        (None, "lost", False),
    ]:
        sqs.requests.clear()
        result = targets.deliver(delivery(QUEUE))
        assert (result.outcome, result.rejected, len(sqs.requests)) == (outcome, rejected, 1)


def test_a_bus_in_another_account_is_not_mistaken_for_its_namesake_at_home(targets, service):
    events = service("EVENTBRIDGE", reply(200, '{"Entries":[{"EventId":"e1"}]}'))
    foreign = "arn:aws:events:us-east-1:999999999999:event-bus/orders"
    for bus in (arn("events", "event-bus/orders"), foreign):
        assert targets.deliver(delivery({"type": "eventbridge", "arn": bus})).outcome == "accepted"
    assert [json.loads(request.body).get("Name") for request in events.requests] == [
        "orders",
        None,
        foreign,
        None,
    ]


def test_a_throttled_function_says_when_to_retry(targets, service):
    service("LAMBDA", reply(429, "{}", X_Amzn_ErrorType="TooManyRequestsException", Retry_After="7"))
    result = targets.deliver(delivery({"type": "lambda", "arn": arn("lambda", "function:bill")}))
    assert (result.outcome, result.status, result.rejected, result.retry_after) == ("error", 429, False, 7)


def test_a_service_that_cannot_be_connected_to_is_unreachable(targets, refusing_port, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL_SQS", f"http://127.0.0.1:{refusing_port}")
    result = targets.deliver(delivery(QUEUE))
    assert (result.outcome, result.rejected) == ("unreachable", False)


def test_a_connection_that_sat_idle_is_not_trusted_with_the_only_try(targets, service, clock):
    sqs = service("SQS", SENT)
    for wait, connections in [(0, 1), (1, 1), (IDLE_SECONDS + 1, 2)]:
        clock.time += wait
        assert targets.deliver(delivery(QUEUE)).outcome == "accepted"
        assert len(sqs.connections) == connections


def test_the_timeout_bounds_the_call_and_the_assuming_of_the_role(targets, service, sts):
    sqs = service("SQS", SENT)
    targets.deliver(delivery(QUEUE))
    sqs.answer = lambda request: sqs.drip(request.sock, b"HTTP/1.1 200 OK\r\nX-Slow: ")
    sts.answer = sts.stall
    assert targets.deliver(delivery(QUEUE, timeout=0.7)).outcome == "timeout"
    assert targets.deliver(delivery(QUEUE, timeout=0.7, namespace="search")).outcome == "unreachable"
    assert (sqs.stopped.is_set(), sts.stopped.is_set(), len(sqs.requests)) == (False, False, 2)


def test_a_call_that_timed_out_is_hung_up(targets, service):
    sqs = service("SQS", SENT)
    targets.deliver(delivery(QUEUE))
    sqs.answer = lambda request: request.sock.recv(1) or sqs.stopped.set()
    assert targets.deliver(delivery(QUEUE, timeout=0.7)).outcome == "timeout"
    assert sqs.stopped.wait(10)


def test_a_secret_is_read_with_the_namespaces_role_and_cached_for_it_alone(targets, service, serve, clock):
    def answer(request):
        return secret(SECRET + "\n") if signer(request)[0] == "duly-billing" else error(400, "AccessDenied")

    manager, server = service("SECRETS_MANAGER", answer), serve(reply())
    id = arn("secretsmanager", "secret:token-AbCdEf", "eu-west-1")
    for wait, reads in [(0, 1), (CACHE_SECONDS - 1, 1), (2, 2)]:
        clock.time += wait
        assert targets.deliver(with_secret(server, id)).outcome == "succeeded"
        assert len(manager.requests) == reads
    assert signer(manager.requests[0]) == ("duly-billing", "eu-west-1")
    denied = targets.deliver(with_secret(server, id, namespace="search"))
    assert (denied.outcome, denied.rejected) == ("unreachable", False)
    assert [request.headers["Authorization"] for request in server.requests] == [SECRET] * 3


def test_a_secret_that_is_empty_or_no_header_is_refused_unshown(targets, service, serve):
    manager, server = service("SECRETS_MANAGER", None), serve(reply())
    binary = reply(200, '{"SecretBinary":"YWJj"}')
    for manager.answer in [secret(""), secret(" \n"), binary, secret("hunter2\r\nX: y"), secret("hunter2é")]:
        result = targets.deliver(with_secret(server))
        assert (result.outcome, result.rejected, server.requests) == ("unreachable", False, [])
        assert "hunter2" not in result.detail


PAIRS = json.dumps({"token": "the-token", "pin": 7, "db_password": "hunter2", "nested": {"a": "hunter2"}})


def test_a_key_picks_one_value_of_a_secret_which_is_read_once(targets, service, serve):
    manager, server = service("SECRETS_MANAGER", secret(PAIRS)), serve(reply())
    headers = {"Authorization": "crm#token", "X-Pin": "crm#pin"}
    targets.deliver(delivery({"type": "http", "url": server.url, "secret_headers": headers}))
    (request,), (asked,) = server.requests, manager.requests
    assert (request.headers["Authorization"], request.headers["X-Pin"]) == ("the-token", "7")
    assert (json.loads(asked.body), "hunter2" in str(request.headers)) == ({"SecretId": "crm"}, False)


@pytest.mark.parametrize(
    ("stored", "name", "cause"),
    [
        (PAIRS, "crm", "pick one value as NAME#key"),
        (PAIRS, "crm#other", "no text under the key"),
        (PAIRS, "crm#nested", "no text under the key"),
        ("hunter2", "crm#token", "remove #token"),
    ],
)
def test_a_secret_with_no_one_value_sends_nothing_and_says_why(targets, service, serve, stored, name, cause):
    manager, server = service("SECRETS_MANAGER", secret(stored)), serve(reply())
    result = targets.deliver(with_secret(server, name))
    assert (result.outcome, result.rejected, server.requests) == ("unreachable", False, [])
    assert (cause in result.detail, "hunter2" in result.detail) == (True, False)
    key = name.partition("#")[2]
    manager.answer = secret(json.dumps({key: "mended"}) if key else "mended")
    assert targets.deliver(with_secret(server, name)).outcome == "succeeded"


def test_a_401_caused_by_a_rotated_secret_is_retried_with_the_new_one(targets, service, serve):
    manager = service("SECRETS_MANAGER", secret("old-value"))
    server = serve(lambda request: reply(200 if request.headers["Authorization"] == "new-value" else 401))
    stale = targets.deliver(with_secret(server))
    assert (stale.status, stale.rejected) == (401, False)
    manager.answer = secret("new-value")
    assert targets.deliver(with_secret(server)).outcome == "succeeded"


def test_an_echoed_secret_never_reaches_the_detail(targets, service, serve):
    service("SECRETS_MANAGER", secret(SECRET))
    server = serve(None)
    for server.answer, detail in [
        (reply(200, f"got {SECRET}."), "got [secret]."),
        (reply(500, f"bad token={TOKEN}"), "bad token=[secret]"),
        (reply(500, f"bad token={TOKEN[:10]}..."), "bad token=[secret]..."),
        (reply(500, TOKEN.upper()), "[secret]"),
        (reply(500, json.dumps([SECRET])), '["[secret]"]'),
        (reply(500, quote(SECRET, safe="")), "[secret]"),
        (reply(500, SECRET.encode("utf-16-le")), "[secret]"),
        (reply(500, base64.b64encode(b"a" + SECRET.encode())), "YUJl[secret]"),
        (reply(200, "." * 188 + SECRET), "." * 188 + "[secret]"),
    ]:
        assert targets.deliver(with_secret(server)).detail == detail
    server.answer = reply(302, Location=f"/login?token={quote(TOKEN, safe='')}")
    assert targets.deliver(with_secret(server)).detail.endswith("?token=[secret]")
    server.answer = f"{SECRET}\r\n".encode()
    assert targets.deliver(with_secret(server)).detail == "the reply is not HTTP (BadStatusLine)"


def test_no_secret_token_or_payload_reaches_a_log_even_at_the_debug_level(targets, service, serve, caplog):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.NOTSET, "botocore")
    service("SECRETS_MANAGER", secret("hunter2hunter2"))
    service("SQS", SENT)
    assert (
        targets.deliver(with_secret(serve(reply(200, "hunter2hunter2")), **CALLBACK)).outcome == "succeeded"
    )
    assert targets.deliver(delivery(QUEUE, **CALLBACK)).outcome == "accepted"
    assert caplog.text
    for private in ("hunter2", CALLBACK["callback_token"], "daily", KEY):
        assert private not in caplog.text
