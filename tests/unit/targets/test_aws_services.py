"""What each service receives, from moto, and the replies that moto never gives, from botocore's Stubber."""

import base64
import io
import json
from datetime import UTC, datetime

import boto3
import pytest
from botocore.response import StreamingBody
from botocore.stub import Stubber
from moto import mock_aws

from duly.core.model.spec import Payload
from duly.targets.aws.calls import Aws
from duly.targets.router import Router
from tests.unit.targets.kit import ACCOUNT, CALLBACK, DECLARED, FACTS, OPEN, RUN_ID, Clock, arn, delivery

FACTS_MEMBER = {
    "run_id": RUN_ID,
    "namespace": "billing",
    "job_id": "invoices",
    "due_at": "2027-01-15T08:00:00Z",
    "attempt": 1,
}
FUNCTION = {"type": "lambda", "arn": arn("lambda", "function:bill:live")}
BUS = {"type": "eventbridge", "arn": arn("events", "event-bus/orders")}
MACHINE = {"type": "stepfunctions", "arn": arn("states", "stateMachine:close")}


@pytest.fixture(scope="module")
def emulated():
    with mock_aws():
        yield Router(Aws(DECLARED, Clock()))


@pytest.fixture(scope="module")
def aws():
    return Aws(OPEN, Clock())


@pytest.fixture
def stubbed(aws):
    stubbers = []

    def stub(service):
        stubbers.append(Stubber(aws.client("billing", service, "us-east-1")))
        stubbers[-1].activate()
        return Router(aws), stubbers[-1]

    yield stub
    for stubber in stubbers:
        stubber.deactivate()
        stubber.assert_no_pending_responses()


class Queue:
    def __init__(self, name, region="us-east-1"):
        self.client = boto3.client("sqs", region)
        fifo = {"FifoQueue": "true"} if name.endswith(".fifo") else {}
        self.url = self.client.create_queue(QueueName=name, Attributes=fifo)["QueueUrl"]
        self.arn = arn("sqs", name, region)

    def messages(self):
        return self.client.receive_message(
            QueueUrl=self.url, MaxNumberOfMessages=10, MessageAttributeNames=["All"], AttributeNames=["All"]
        ).get("Messages", [])


def attributes(message):
    return {name: value["StringValue"] for name, value in message["MessageAttributes"].items()}


def subscribed(queue, name):
    sns = boto3.client("sns")
    fifo = {"FifoTopic": "true"} if name.endswith(".fifo") else {}
    topic = sns.create_topic(Name=name, Attributes=fifo)["TopicArn"]
    sns.subscribe(
        TopicArn=topic, Protocol="sqs", Endpoint=queue.arn, Attributes={"RawMessageDelivery": "true"}
    )
    return {"type": "sns", "arn": topic}


def test_a_queue_in_another_region_is_reached_by_arn_or_url(emulated):
    queue = Queue("plain", "eu-west-1")
    for address in ({"arn": queue.arn}, {"arn": queue.url}, {"url": queue.url}):
        result = emulated.deliver(delivery({"type": "sqs", **address}))
        [message] = queue.messages()
        assert (result.outcome, result.detail) == ("accepted", f"message {message['MessageId']}")
        assert (message["Body"], attributes(message)) == ('{"kind":"daily"}', FACTS)


@pytest.mark.parametrize("service", ["sqs", "sns"])
def test_a_message_carries_the_callback_in_attributes_and_braces_for_no_payload(emulated, service):
    queue = Queue(f"callback-{service}")
    target = subscribed(queue, "callback") if service == "sns" else {"type": "sqs", "arn": queue.arn}
    assert (
        emulated.deliver(delivery(target, payload=None, checkpoint="[7]", **CALLBACK)).outcome == "accepted"
    )
    [message] = queue.messages()
    assert message["Body"] == "{}"
    assert attributes(message) == FACTS | {
        "Duly-Callback-Url": CALLBACK["callback_url"],
        "Duly-Callback-Token": CALLBACK["callback_token"],
        "Duly-Checkpoint": "[7]",
    }


@pytest.mark.parametrize("service", ["sqs", "sns"])
def test_fifo_drops_a_retry_but_not_a_redrive_or_an_attempt_with_a_new_callback(emulated, service):
    queue = Queue(f"{service}.fifo")
    target = subscribed(queue, "ordered.fifo") if service == "sns" else {"type": "sqs", "arn": queue.arn}
    for changes in (
        {"attempt": 1},
        {"attempt": 2},
        {"attempt": 3, "redrives": 1},
        {"attempt": 4, "redrives": 1},
        {"attempt": 5, "redrives": 1, **CALLBACK},
        {"attempt": 6, "redrives": 1, **CALLBACK},
    ):
        assert emulated.deliver(delivery(target, **changes)).outcome == "accepted"
    messages = queue.messages()
    assert [attributes(message)["Duly-Attempt"] for message in messages] == ["1", "3", "5", "6"]
    assert messages[0]["Attributes"]["MessageDeduplicationId"] == RUN_ID
    assert {message["Attributes"]["MessageGroupId"] for message in messages} == {"invoices"}


def test_a_job_may_choose_its_message_group(emulated):
    queue = Queue("grouped.fifo")
    emulated.deliver(delivery({"type": "sqs", "arn": queue.arn, "message_group_id": "ledger"}))
    assert queue.messages()[0]["Attributes"]["MessageGroupId"] == "ledger"


@pytest.mark.parametrize("service", ["sqs", "sns"])
def test_a_missing_queue_or_topic_is_retried(emulated, service):
    result = emulated.deliver(delivery({"type": service, "arn": arn(service, "missing")}))
    assert (result.outcome, result.rejected) == ("error", False)
    assert "not exist" in result.detail


def test_a_missing_bus_is_noticed_before_an_event_is_sent_and_a_new_one_at_once(emulated):
    missing = emulated.deliver(delivery(BUS))
    assert (missing.outcome, missing.rejected) == ("unreachable", False)
    assert "does not exist" in missing.detail
    boto3.client("events").create_event_bus(Name="orders")
    sent = emulated.deliver(delivery(BUS))
    assert sent.outcome == "accepted"
    assert "not known to exist" not in sent.detail


def test_an_event_has_the_payload_as_its_detail_and_the_run_in_its_time_and_resources(stubbed):
    targets, stubber = stubbed("events")
    stubber.add_response("describe_event_bus", {}, {"Name": "orders"})
    entry = {
        "EventBusName": BUS["arn"],
        "Detail": '{"kind":"daily"}',
        "Time": datetime(2027, 1, 15, 8, tzinfo=UTC),
        "Resources": [f"{name}={value}" for name, value in FACTS.items()],
    }
    for options, labels in [
        ({}, {"Source": "duly", "DetailType": "Scheduled Run"}),
        ({"source": "shop", "detail_type": "Nightly"}, {"Source": "shop", "DetailType": "Nightly"}),
    ]:
        stubber.add_response("put_events", {"Entries": [{"EventId": "e1"}]}, {"Entries": [entry | labels]})
        assert targets.deliver(delivery(BUS | options)).detail == "event e1"


def test_a_role_that_may_not_describe_the_bus_still_sends_and_history_says_so(stubbed):
    targets, stubber = stubbed("events")
    stubber.add_client_error("describe_event_bus", "AccessDeniedException")
    stubber.add_response("put_events", {"Entries": [{"EventId": "e1"}]})
    result = targets.deliver(delivery(BUS))
    assert result.outcome == "accepted"
    assert "not known to exist" in result.detail


@pytest.mark.parametrize(
    ("code", "rejected"),
    [("ThrottlingException", False), ("InternalFailure", False), ("MalformedDetail", True)],
)
def test_an_entry_that_fails_under_a_200_is_an_error(stubbed, code, rejected):
    targets, stubber = stubbed("events")
    stubber.add_response("describe_event_bus", {})
    entries = [{"ErrorCode": code, "ErrorMessage": "no"}]
    stubber.add_response("put_events", {"FailedEntryCount": 1, "Entries": entries})
    result = targets.deliver(delivery(BUS))
    assert (result.outcome, result.rejected, result.detail) == ("error", rejected, f"{code}: no")


def test_a_run_starts_one_execution_and_a_redrive_or_new_callback_another(emulated):
    client = boto3.client("stepfunctions")
    definition = json.dumps({"StartAt": "End", "States": {"End": {"Type": "Succeed"}}})
    client.create_state_machine(name="close", definition=definition, roleArn=f"arn:aws:iam::{ACCOUNT}:role/x")
    for changes in ({}, {"attempt": 2}, {"attempt": 3, "redrives": 1}, {"attempt": 2, **CALLBACK}):
        assert emulated.deliver(delivery(MACHINE, **changes)).outcome == "accepted"
    inputs = {
        item["name"]: json.loads(client.describe_execution(executionArn=item["executionArn"])["input"])
        for item in client.list_executions(stateMachineArn=MACHINE["arn"])["executions"]
    }
    assert inputs == {
        RUN_ID: {"kind": "daily"},
        f"{RUN_ID}-r1": {"kind": "daily"},
        f"{RUN_ID}-a2": {"kind": "daily", "duly": FACTS_MEMBER | CALLBACK | {"attempt": 2}},
    }


@pytest.mark.parametrize(
    ("code", "outcome", "rejected"),
    [
        ("ExecutionAlreadyExists", "accepted", False),
        ("ExecutionLimitExceeded", "error", False),
        ("StateMachineDoesNotExist", "error", False),
        ("InvalidExecutionInput", "error", True),
    ],
)
def test_an_execution_that_exists_already_counts_as_accepted(stubbed, code, outcome, rejected):
    targets, stubber = stubbed("stepfunctions")
    stubber.add_client_error("start_execution", code)
    result = targets.deliver(delivery(MACHINE))
    assert (result.outcome, result.rejected) == (outcome, rejected)


def invoked(stubbed, sent, body=b"", **answer):
    """The result, and the parameters of the call."""
    targets, stubber = stubbed("lambda")
    stubber.add_response(
        "invoke", {"StatusCode": 200, "Payload": StreamingBody(io.BytesIO(body), None), **answer}
    )
    request = {}
    stubber.client.meta.events.register("provide-client-params", lambda params, **_: request.update(params))
    return targets.deliver(sent), request


def test_a_sync_function_gets_the_payload_unchanged_and_the_facts_in_its_client_context(stubbed):
    result, request = invoked(stubbed, delivery(FUNCTION, payload=Payload("[1]")), b'{"sent":3}')
    assert (result.outcome, result.detail) == ("succeeded", '{"sent":3}')
    assert (request["FunctionName"], request["Payload"]) == (FUNCTION["arn"], "[1]")
    assert json.loads(base64.b64decode(request["ClientContext"])) == {"custom": FACTS}


@pytest.mark.parametrize("members", ["", '"amount":0.10000000000000000001'])
def test_an_async_function_gets_the_facts_beside_the_payloads_own_members(stubbed, members):
    sent = delivery(FUNCTION | {"invocation": "async"}, payload=Payload(f" {{ {members} }}\n"))
    result, request = invoked(stubbed, sent, StatusCode=202, ResponseMetadata={"RequestId": "r1"})
    assert (result.outcome, result.detail, request["InvocationType"]) == ("accepted", "request r1", "Event")
    assert json.loads(request["Payload"])["duly"] == FACTS_MEMBER
    assert request["Payload"].startswith("{" + members)


def test_the_largest_checkpoint_reaches_a_function_without_overflowing_the_client_context(stubbed):
    checkpoint = ["a"] * 500
    _, request = invoked(stubbed, delivery(FUNCTION, checkpoint=json.dumps(checkpoint), **CALLBACK))
    assert json.loads(request["Payload"])["duly"] == FACTS_MEMBER | CALLBACK | {"checkpoint": checkpoint}
    assert len(request["ClientContext"]) <= 3583


@pytest.mark.parametrize(
    ("kind", "outcome"),
    [
        ("KeyError", "error"),
        ("Runtime.ImportModuleError", "error"),
        ("Sandbox.Timedout", "timeout"),
        ("Runtime.OutOfMemory", "lost"),
        ("Runtime.ExitError", "lost"),
        ("Runtime.MarshalError", "lost"),
        ("Function.ResponseSizeTooLarge", "lost"),
    ],
)
def test_a_function_that_fails_under_a_200_has_not_succeeded(stubbed, kind, outcome):
    body = json.dumps({"errorType": kind}).encode()
    result, _ = invoked(stubbed, delivery(FUNCTION), body, FunctionError="Unhandled")
    assert (result.outcome, result.rejected) == (outcome, False)
    assert kind in result.detail


@pytest.mark.parametrize(
    ("body", "outcome"),
    [
        ({"errorMessage": "Task timed out after 3 s: Runtime.ExitError", "errorType": "ValueError"}, "error"),
        ({"errorMessage": "x" * 9000, "errorType": "ValueError"}, "error"),
        ({"errorMessage": "2027-01-02T00:00:00Z r1 Task timed out after 3.00 seconds"}, "lost"),
    ],
)
def test_a_functions_error_is_judged_by_its_type_and_not_its_message(stubbed, body, outcome):
    result, _ = invoked(stubbed, delivery(FUNCTION), json.dumps(body).encode(), FunctionError="Unhandled")
    assert result.outcome == outcome
