"""Duly's own client beside botocore's, against a server that records what each sends."""

import json
import select
import socket
import zlib
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta

import botocore.session
import pytest
from botocore import exceptions, xform_name
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials, RefreshableCredentials

from duly.adapters import aws, connections
from duly.adapters.endpoints import endpoint_url
from duly.adapters.json_client import DYNAMODB, SQS, JsonClient
from duly.keepalive import IDLE_SECONDS
from tests.support.certificates import self_signed, server_context
from tests.unit.targets.kit import Server

KEY = {"pk": {"S": 'a "key" 🎉\0'}, "sk": {"S": "é"}}
TABLE, QUEUE = {"TableName": "table"}, {"QueueUrl": "https://sqs.example/1/queue"}
CALLS = {
    "GetItem": (TABLE | {"Key": KEY, "ConsistentRead": True}, {"Item": KEY}),
    "BatchGetItem": ({"RequestItems": {"table": {"Keys": [KEY]}}}, {"Responses": {"table": [KEY]}}),
    "Query": (TABLE | {"Limit": 5, "ScanIndexForward": False}, {"Items": [KEY], "LastEvaluatedKey": KEY}),
    "Scan": (TABLE | {"ExclusiveStartKey": KEY}, {"Items": [], "Count": 0}),
    "PutItem": (TABLE | {"Item": KEY | {"ttl": {"N": "7"}}}, {}),
    "DeleteItem": (TABLE | {"Key": KEY}, {}),
    "TransactWriteItems": ({"TransactItems": [{"Delete": TABLE | {"Key": KEY}}]}, {}),
    "BatchExecuteStatement": (
        {"Statements": [{"Statement": "DELETE", "Parameters": [KEY["pk"]]}]},
        {"Responses": [{"Error": {"Code": "ConditionalCheckFailed", "Message": "no"}}]},
    ),
    "SendMessageBatch": (
        QUEUE | {"Entries": [{"Id": "0", "MessageBody": "🎉", "DelaySeconds": 3, "MessageGroupId": "a"}]},
        {"Failed": [{"Id": "0", "Code": "InternalError", "SenderFault": False}]},
    ),
    "ReceiveMessage": (QUEUE | {"WaitTimeSeconds": 1}, {"Messages": [{"MessageId": "m", "Body": "🎉"}]}),
    "DeleteMessageBatch": (QUEUE | {"Entries": [{"Id": "0", "ReceiptHandle": "r"}]}, {"Successful": []}),
    "GetQueueAttributes": (QUEUE | {"AttributeNames": ["All"]}, {"Attributes": {"DelaySeconds": "0"}}),
}
OPERATIONS = {operation: service for service in (DYNAMODB, SQS) for operation in service.operations.split()}


class Clock:
    time = 0

    def now(self):
        return self.time

    def sleep(self, seconds):
        self.time += seconds


@pytest.fixture(autouse=True)
def fresh_botocore(monkeypatch):
    """Its session reads the environment anew, and it does not wait between tries."""
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(aws, "_session", botocore.session.get_session)
    monkeypatch.setattr(aws, "_client", aws._client.__wrapped__)
    monkeypatch.setattr("botocore.endpoint.time", Clock())


@pytest.fixture
def serve(monkeypatch):
    def start(answer, tls=None):
        server = servers.enter_context(closing(Server(answer, tls)))
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url.replace("http", "https") if tls else server.url)
        return server

    with ExitStack() as servers:
        yield start


def reply(status=200, body=None, **headers):
    body = body if isinstance(body, bytes) else json.dumps(body or {}).encode()
    headers |= {"Content-Length": len(body), "Date": "Thu, 01 Jan 2026 00:00:00 GMT", "x-amzn-RequestId": "r"}
    lines = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items())
    return f"HTTP/1.1 {status} Status\r\n{lines}\r\n".encode() + body


def ours(service=DYNAMODB, clock=None):
    return JsonClient(service, botocore.session.get_session(), clock or Clock())


def call(client, operation="PutItem"):
    return getattr(client, xform_name(operation))(**CALLS[operation][0])


def outcome(client, operation):
    """The reply, or the error's, or the kind of silence."""
    try:
        found = call(client, operation)
    except exceptions.ClientError as error:
        found = {name: value for name, value in error.response.items() if name.lower() != "message"}
    except aws.NO_REPLY as error:
        return type(error)
    for count in ("RetryAttempts", "MaxAttemptsReached"):
        found["ResponseMetadata"].pop(count, None)
    return found


@pytest.mark.parametrize("operation", OPERATIONS)
def test_a_call_and_its_reply_are_botocores(serve, monkeypatch, operation):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "token")
    monkeypatch.setenv("AWS_LAMBDA_FUNCTION_NAME", "executor")
    monkeypatch.setenv("_X_AMZN_TRACE_ID", "Root=1-a;Lineage=1:b:0\n")
    monkeypatch.setattr("uuid.uuid4", lambda: "the same id in both")
    monkeypatch.setattr("botocore.auth.get_current_datetime", lambda: datetime(2026, 1, 1, tzinfo=UTC))
    server, service = serve(reply(200, CALLS[operation][1])), OPERATIONS[operation]

    assert outcome(ours(service), operation) == outcome(aws.client(service.name), operation)
    sent, expected = server.requests
    assert (sent.line, json.loads(sent.body)) == (expected.line, json.loads(expected.body))
    headers, wanted = ({k.lower(): v for k, v in each.headers.items()} for each in server.requests)
    assert wanted.keys() - headers.keys() == {"amz-sdk-invocation-id", "amz-sdk-request"}
    assert "x-amzn-trace-id" in headers
    for name in headers.keys() - {"authorization", "content-length", "user-agent"}:
        assert headers[name] == wanted[name]

    # The bodies differ in their spaces, so botocore signs ours as it arrived.
    signed = wanted["authorization"].partition("SignedHeaders=")[2].partition(",")[0].split(";")
    again = AWSRequest("POST", server.url, {name: headers[name] for name in signed}, sent.body)
    SigV4Auth(Credentials("testing", "testing", "token"), service.name, "us-east-1").add_auth(again)
    assert headers["authorization"] == again.headers["Authorization"]


def refusal(status, code, query_error=None, **fields):
    headers = {"x_amzn_query_error": f"{query_error};Sender"} if query_error else {}
    return reply(status, {"__type": f"com.amazonaws#{code}", "message": "no", **fields}, **headers)


REASONS = [{"Code": "None"}, {"Code": "ConditionalCheckFailed", "Item": KEY}]
FAILURES = {
    "guard": ("PutItem", refusal(400, "ConditionalCheckFailedException", Item=KEY), 1),
    "cancelled": (
        "TransactWriteItems",
        refusal(400, "TransactionCanceledException", CancellationReasons=REASONS),
        1,
    ),
    "throttled table": ("PutItem", refusal(400, "ThrottlingException"), 1),
    "broken table": ("PutItem", refusal(500, "InternalServerError"), 1),
    "page": ("PutItem", reply(503, b"<html>Busy</html>"), 1),
    "text": ("PutItem", reply(413, b"Too large"), 1),
    "table hangs up": ("PutItem", None, 1),
    "not HTTP": ("PutItem", b"hello\r\n", 1),
    "no queue": ("SendMessageBatch", refusal(400, "QueueDoesNotExist", "AWS.SQS.NonExistentQueue"), 1),
    "throttled queue": ("SendMessageBatch", refusal(403, "RequestThrottled", "RequestThrottled"), 2),
    "broken queue": ("ReceiveMessage", reply(500, b""), 2),
    "queue hangs up": ("SendMessageBatch", None, 2),
}


@pytest.mark.parametrize(("operation", "answer", "tries"), FAILURES.values(), ids=FAILURES)
def test_a_failure_is_botocores_and_only_a_queues_call_is_repeated(serve, operation, answer, tries):
    server, service = serve(answer), OPERATIONS[operation]
    found = outcome(ours(service), operation)
    assert len(server.requests) == tries
    assert found == outcome(aws.client(service.name), operation)
    assert len(server.requests) == 2 * tries


def test_a_queues_second_try_can_succeed(serve):
    answers = [reply(500), reply(200, {"Messages": []})]
    serve(lambda _: answers.pop(0))
    assert call(ours(SQS), "ReceiveMessage")["Messages"] == []


def cut_short(request):
    request.sock.sendall(reply(200, {"Item": KEY})[:-1])


@pytest.mark.parametrize("answer", [reply(x_amz_crc32=1), reply(200, b"<html>"), cut_short])
def test_a_damaged_reply_counts_as_none(serve, answer):
    answers = [reply(x_amz_crc32=zlib.crc32(b"{}"))]
    server = serve(lambda sent: answers.pop() if answers else answer(sent) if callable(answer) else answer)
    client = ours()
    call(client)
    with pytest.raises(aws.NO_REPLY):
        call(client)
    assert len(server.requests) == 2


def test_a_silent_or_absent_server_fails_the_call_within_botocores_timeouts(serve, monkeypatch):
    config = aws.client("dynamodb").meta.config
    assert config.connect_timeout == connections.CONNECT_TIMEOUT
    assert config.read_timeout == connections.READ_TIMEOUT
    monkeypatch.setattr(connections, "READ_TIMEOUT", 0.05)
    serve(b"")
    assert outcome(ours(), "PutItem") is exceptions.ReadTimeoutError
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{refusing.getsockname()[1]}")
        assert outcome(ours(), "PutItem") is exceptions.EndpointConnectionError


def test_a_connection_is_kept_until_it_has_been_idle_or_the_server_has_closed_it(serve):
    server, clock = serve(reply()), Clock()
    client = ours(clock=clock)
    for pause, opened in [(0, 1), (IDLE_SECONDS, 1), (IDLE_SECONDS + 1, 2)]:
        clock.sleep(pause)
        call(client)
        assert len(server.connections) == opened
    server.connections[-1].shutdown(socket.SHUT_RDWR)
    select.select([client._connections._pool.pool.queue[-1].sock], [], [], 10)  # Until the close has arrived.
    call(client)
    assert (len(server.connections), len(server.requests)) == (3, 4)


def test_credentials_that_run_out_are_refreshed(serve):
    def issue():
        expiry = (datetime.now(UTC) + timedelta(minutes=1)).isoformat()
        return {"access_key": "key", "secret_key": "secret", "token": next(tokens), "expiry_time": expiry}

    server, session, tokens = serve(reply()), botocore.session.get_session(), map(str, range(100))
    session._credentials = RefreshableCredentials.create_from_metadata(issue(), issue, "test")
    client = JsonClient(DYNAMODB, session, Clock())
    call(client)
    call(client)
    assert len({request.headers["X-Amz-Security-Token"] for request in server.requests}) == 2


class Stopped(Exception):
    pass


@pytest.mark.parametrize("service", [DYNAMODB, SQS], ids=["dynamodb", "sqs"])
@pytest.mark.parametrize(
    "variables",
    [
        "DEFAULT_REGION=cn-north-1 ACCOUNT_ID=111122223333",
        "DEFAULT_REGION=us-gov-west-1 USE_FIPS_ENDPOINT=true",
        "USE_FIPS_ENDPOINT=true",
        "USE_DUALSTACK_ENDPOINT=true",
        "ACCOUNT_ID=111122223333",
        "ACCOUNT_ID=111122223333 ACCOUNT_ID_ENDPOINT_MODE=disabled",
        "ENDPOINT_URL=http://127.0.0.1:1 ENDPOINT_URL_SQS=http://127.0.0.1:2/queues",
        "ENDPOINT_URL=http://127.0.0.1:1 IGNORE_CONFIGURED_ENDPOINT_URLS=true",
    ],
)
def test_the_endpoint_is_botocores(monkeypatch, service, variables):
    def stop(request, **_):
        raise Stopped(request.url)

    for variable in variables.split():
        monkeypatch.setenv(*f"AWS_{variable}".split("="))
    theirs = aws.client(service.name)
    theirs.meta.events.register("before-send", stop)
    with pytest.raises(Stopped) as stopped:
        call(theirs, service.operations.split()[0])
    url = endpoint_url(botocore.session.get_session(), service.name, service.version)
    assert url.rstrip("/") == str(stopped.value).rstrip("/")


def test_a_call_goes_through_the_proxy_that_the_environment_names(serve, monkeypatch):
    proxy, server = serve(reply()), serve(reply())
    monkeypatch.setenv("http_proxy", proxy.url.replace("//", "//me:word@"))
    monkeypatch.setenv("no_proxy", "other.test")
    call(JsonClient(DYNAMODB, botocore.session.get_session(), Clock()))
    assert [request.line for request in proxy.requests] == [f"POST {server.url} HTTP/1.1"]
    assert proxy.requests[0].headers["Proxy-Authorization"] == "Basic bWU6d29yZA=="
    assert server.requests == []


@pytest.mark.parametrize(
    ("address", "variable", "accepted"),
    [
        ("127.0.0.1", "AWS_CA_BUNDLE", True),
        ("127.0.0.1", "REQUESTS_CA_BUNDLE", True),
        ("127.0.0.1", "UNREAD", False),
        ("127.0.0.2", "AWS_CA_BUNDLE", False),
    ],
)
def test_https_needs_a_trusted_certificate_for_the_host(
    serve, monkeypatch, tmp_path, address, variable, accepted
):
    path = self_signed(tmp_path, address)
    monkeypatch.delenv("AWS_CA_BUNDLE", raising=False)
    monkeypatch.setenv(variable, str(path))
    server = serve(reply(), server_context(path))

    client = ours()
    found = [outcome(client, "PutItem") for _ in range(2)]
    assert (len(server.requests), len(server.connections)) == ((2, 1) if accepted else (0, 2))
    assert found == [outcome(aws.client("dynamodb"), "PutItem")] * 2
