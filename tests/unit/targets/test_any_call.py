"""The aws target, through the real SDK: with moto, Stubber and loopback servers."""

import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import boto3
import botocore
import pytest
import yaml
from botocore.awsrequest import AWSResponse
from botocore.stub import Stubber
from moto import mock_aws
from moto.sts.models import sts_backends

from duly.api.inputs.jobspec import read_spec
from duly.core.decisions.room import destination_of
from duly.core.errors import Invalid
from duly.core.model.spec import JobSpec, Payload
from duly.targets import TargetSettings, build_targets
from duly.targets.aws.action.catalog import service_model
from duly.targets.aws.calls import Aws
from duly.targets.router import Router
from tests.unit.targets.kit import ACCOUNT, CALLBACK, DECLARED, OPEN, Clock, arn, delivery, reply

TASK = arn("ecs", "task/batch/0123456789abcdef")
STARTED = {"tasks": [{"clusterArn": arn("ecs", "cluster/batch"), "taskArn": TASK, "group": "private"}]}
CELL = {"Address": "ingest-cell1.timestream.us-east-1.amazonaws.com", "CachePeriodInMinutes": 1}
NO_ROOM = {"failures": [{"arn": arn("ecs", "container-instance/i"), "reason": "RESOURCE:MEMORY"}]}


def call(name, parameters, **target):
    service, action = name.split(":")
    return {
        "target": {"type": "aws", "service": service, "action": action, **target},
        "payload": Payload(json.dumps(parameters)),
    }


RUN_TASK = call("ecs:RunTask", {"taskDefinition": "export"})


def refusal(job, namespace="billing", settings=DECLARED, **fields):
    with pytest.raises(Invalid) as caught:
        build_targets(settings, Clock()).check(namespace, JobSpec(schedule=None, **job, **fields))
    return str(caught.value)


@pytest.fixture(scope="module")
def aws():
    return Aws(OPEN, Clock())


@pytest.fixture
def ecs(serve, monkeypatch):
    server = serve(reply(200, json.dumps(STARTED)))
    monkeypatch.setenv("AWS_ENDPOINT_URL_ECS", server.url)
    return server


def test_a_call_takes_effect_in_its_region_under_the_namespaces_role():
    with mock_aws():
        targets = Router(Aws(DECLARED, Clock()))
        job = delivery(
            **call("sqs:CreateQueue", {"QueueName": "<duly.job_id>"}, region="eu-west-1"), template=True
        )
        assert targets.deliver(job).outcome == "accepted"
        assert boto3.client("sqs", region_name="eu-west-1").get_queue_url(QueueName="invoices")
        assert [each.role_arn for each in sts_backends[ACCOUNT]["aws"].assumed_roles] == [
            DECLARED.namespace_roles["billing"]
        ]


def test_the_documented_recipe_tracks_its_task(targets, ecs):
    page = (Path(__file__).parents[3] / "docs" / "targets.md").read_text(encoding="utf-8")
    spec = read_spec(yaml.safe_load(re.search(r"```yaml\n(.*?)```", page, re.S)[1])["jobs"]["nightly-export"])
    targets.check("billing", spec)
    work = targets.deliver(delivery(spec.target, payload=spec.payload, track=True)).work
    assert (spec.completion, work.arns, work.cluster) == ("track", (TASK,), "batch")


def test_a_template_gives_a_container_its_callback_and_history_only_ids(targets, ecs):
    environment = [{"name": name.upper(), "value": f"<duly.{name}>"} for name in CALLBACK]
    overrides = {"containerOverrides": [{"name": "app", "environment": environment}]}
    job = call("ecs:RunTask", {"taskDefinition": "export", "overrides": overrides})
    result = targets.deliver(delivery(**job, template=True, **CALLBACK))
    [container] = json.loads(ecs.requests[0].body)["overrides"]["containerOverrides"]
    assert {each["name"].lower(): each["value"] for each in container["environment"]} == CALLBACK
    assert (result.outcome, result.detail) == (
        "accepted",
        f"taskArn={TASK} clusterArn={arn('ecs', 'cluster/batch')}",
    )


def test_the_idempotency_token_repeats_only_where_the_work_must_not(targets, ecs):
    for changes in (
        {},
        {"attempt": 2},
        {"redrives": 1},
        {"run_id": "other"},
        {"attempt": 2, "last_declined": 1},
    ):
        targets.deliver(delivery(**RUN_TASK, **changes))
    first, retry, *others = (json.loads(request.body)["clientToken"] for request in ecs.requests)
    assert (retry, len(first), len({first, *others})) == (first, 36, 4)


@pytest.mark.parametrize(
    ("status", "answer", "outcome", "rejected", "told"),
    [
        (200, NO_ROOM | {"tasks": []}, "error", False, "failures: reason=RESOURCE:MEMORY"),
        (200, NO_ROOM | STARTED, "lost", True, f"only part was done (taskArn={TASK}"),
        (200, STARTED | {"failures": []}, "accepted", False, TASK),
        (500, {"__type": "ServerException"}, "lost", False, "ServerException"),
        (400, {"__type": "ThrottlingException"}, "error", False, "Throttling"),
        (400, {"__type": "ClusterNotFoundException"}, "error", False, "ClusterNotFound"),
        (400, {"__type": "InvalidParameterException"}, "error", True, "InvalidParameter"),
    ],
)
def test_the_outcome_says_whether_a_task_may_have_started(
    targets, ecs, status, answer, outcome, rejected, told
):
    ecs.answer = reply(status, json.dumps(answer))
    result = targets.deliver(delivery(**RUN_TASK))
    assert (result.outcome, result.rejected, len(ecs.requests)) == (outcome, rejected, 1)
    assert told in result.detail


ITEMS = {"orders": [{"PutRequest": {"Item": {"cardId": {"S": "private"}}}}]}
STATEMENTS = call("dynamodb:BatchExecuteStatement", {"Statements": [{"Statement": "UPDATE orders"}]})
THROTTLED = {"Error": {"Code": "ThrottlingError", "Message": "private"}}


@pytest.mark.parametrize(
    ("job", "answer", "outcome", "detail"),
    [
        (
            call("dynamodb:BatchWriteItem", {"RequestItems": ITEMS}),
            {"UnprocessedItems": ITEMS},
            "error",
            "the reply has UnprocessedItems:",
        ),
        (
            call("dynamodb:BatchWriteItem", {"RequestItems": ITEMS}),
            {"UnprocessedItems": {}},
            "accepted",
            None,
        ),
        (STATEMENTS, {"Responses": [{"TableName": "orders"}]}, "accepted", None),
        (
            STATEMENTS,
            {"Responses": [THROTTLED]},
            "error",
            "1 of 1 entries in Responses failed: Code=ThrottlingError",
        ),
        (
            STATEMENTS,
            {"Responses": [THROTTLED, {"TableName": "orders"}]},
            "lost",
            "only part was done, and 1 of 2 entries in Responses failed: Code=ThrottlingError",
        ),
        (
            call("events:PutEvents", {"Entries": [{}]}),
            {"FailedEntryCount": 1, "Entries": [{"ErrorCode": "Throttled", "ErrorMessage": "private"}]},
            "error",
            "the reply has FailedEntryCount: ErrorCode=Throttled",
        ),
        (
            call("lambda:Invoke", {"FunctionName": "f"}),
            {"FunctionError": "Unhandled"},
            "lost",
            "the function failed: Unhandled",
        ),
        (
            call("stepfunctions:StartSyncExecution", {"stateMachineArn": "m"}),
            {"executionArn": "e", "startDate": 0, "stopDate": 0, "status": "FAILED", "cause": "private"},
            "lost",
            "the execution ended as FAILED: executionArn=e",
        ),
        (
            call("rds:StopDBInstance", {"DBInstanceIdentifier": "db"}),
            {
                "DBInstance": {
                    "DBInstanceIdentifier": "db",
                    "PendingModifiedValues": {"MasterUserPassword": "private"},
                }
            },
            "accepted",
            "DBInstanceIdentifier=db",
        ),
    ],
)
def test_each_services_way_to_fail_is_read_and_its_data_is_not_kept(aws, job, answer, outcome, detail):
    client = aws.client("billing", job["target"]["service"], None)
    methods = {action: method for method, action in client.meta.method_to_api_mapping.items()}
    with Stubber(client) as stub:
        stub.add_response(methods[job["target"]["action"]], answer)
        result = Router(aws).deliver(delivery(**job))
    assert (result.outcome, result.detail) == (outcome, detail)


def test_a_value_that_the_sdk_cannot_use_sent_nothing(targets, serve, monkeypatch):
    server = serve(reply())
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", server.url)
    result = targets.deliver(delivery(**call("s3:CreateBucket", {"Bucket": "not a name"})))
    assert (result.outcome, result.rejected, server.requests) == ("unreachable", True, [])


@pytest.fixture
def caught(monkeypatch):
    """Delivers with AWS's real endpoints, to a hook that answers in place of the network."""
    monkeypatch.setenv("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "true")

    def deliver(job):
        aws, urls = Aws(OPEN, Clock()), []

        def answer(request, **_):
            urls.append(request.url)
            response = AWSResponse(request.url, 200, {}, None)
            discovers = b"DescribeEndpoints" in request.headers.get("X-Amz-Target", b"")
            response._content = json.dumps({"Endpoints": [CELL]}).encode() if discovers else b""
            return response

        aws.client("billing", job["target"]["service"], "us-east-1").meta.events.register(
            "before-send", answer
        )
        target = job["target"] | {"region": "us-east-1"}
        return Router(aws).deliver(delivery(target, payload=job["payload"])), urls

    return deliver


def predict(url):
    return call("machinelearning:Predict", {"MLModelId": "m", "Record": {}, "PredictEndpoint": url})


@pytest.mark.parametrize(
    "url",
    [
        "https://example.com",
        "https://abc.execute-api.us-east-1.amazonaws.com",
        "https://machinelearning.us-east-1.amazonaws.com.example.com",
        "https://example.com\\.machinelearning.us-east-1.amazonaws.com",
        "http://realtime.machinelearning.us-east-1.amazonaws.com",
    ],
)
def test_no_parameter_takes_a_call_away_from_its_services_endpoint(caught, url):
    result, urls = caught(predict(url))
    assert (result.outcome, result.rejected, urls) == ("unreachable", True, [])
    assert "not the service's endpoint" in result.detail


@pytest.mark.parametrize(
    ("job", "host"),
    [
        (
            predict("https://realtime.machinelearning.us-east-1.amazonaws.com"),
            "realtime.machinelearning.us-east-1",
        ),
        (call("s3:DeleteObject", {"Bucket": "reports", "Key": "old"}), "reports.s3.us-east-1"),
        (
            call("timestream-write:DeleteDatabase", {"DatabaseName": "old"}),
            "ingest-cell1.timestream.us-east-1",
        ),
        (call("stepfunctions:StartSyncExecution", {"stateMachineArn": "m"}), "sync-states.us-east-1"),
        (call("dynamodb:DeleteTable", {"TableName": arn("dynamodb", "table/t")}), f"{ACCOUNT}.ddb.us-east-1"),
    ],
)
def test_a_services_own_other_hosts_are_allowed(caught, job, host):
    result, [*_, url] = caught(job)
    assert (result.outcome, url.split("/")[2].replace("s3.amazon", "s3.us-east-1.amazon")) == (
        "accepted",
        f"{host}.amazonaws.com",
    )


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        (call("ECS:RunTask", {}), "target.service: .*did you mean ecs"),
        (call("../ecs:RunTask", {}), "target.service"),
        (call("ecs:run_task", {}), "target.action: .*did you mean RunTask"),
        (call("ecs:RunTask", {}, region="example.com/"), "target.region"),
        (call("ecs:RunTask", {}, region="eu-wset-1"), "did you mean eu-west-1"),
        (call("ecs:RunTask", {}), 'payload: .*Missing required parameter in input: "taskDefinition"'),
        (call("ecs:RunTask", {"taskDefinition": "t", "Count": 1}), 'Unknown parameter in input: "Count"'),
        (call("ecs:RunTask", {"taskDefinition": "t", "count": "1"}), "Invalid type for parameter count"),
        (call("ecs:RunTask", {"taskDefinition": "t", "clientToken": "same"}), "Duly fills in"),
        (call("ecs:RunTask", []), "must be a JSON object"),
        (call("ecs:DescribeTasks", {}), "only reads"),
        (call("dynamodb:TransactGetItems", {}), "only reads"),
        (call("sns:CheckIfPhoneNumberIsOptedOut", {}), "only reads"),
        (call("rds:DownloadDBLogFilePortion", {}), "only reads"),
        (call("license-manager:CheckInLicense", {}), "Missing required parameter"),
        (call("ssm:StartSession", {}), "returns credentials"),
        (call("ssm:CreateActivation", {}), "returns credentials"),
        (call("ecs:ExecuteCommand", {}), "returns credentials"),
        (call("iam:CreateVirtualMFADevice", {}), "returns credentials"),
        (call("sts:AssumeRole", {}), "returns credentials"),
        (call("kms:Decrypt", {}), "returns credentials"),
        (call("iam:ResetServiceSpecificCredential", {}), "returns credentials"),
        (call("lambda:InvokeWithResponseStream", {}), "stream"),
    ],
)
def test_a_call_that_cannot_or_may_not_be_made_is_refused_when_it_is_stored(job, cause):
    assert re.search(cause, refusal(job))


def test_a_call_needs_a_declared_namespace_and_a_place_for_its_callback():
    assert "not declared" in refusal(RUN_TASK, "other")
    assert "<duly.callback_token>" in refusal(RUN_TASK, completion="callback", template=True)


def test_a_target_can_be_checked_without_a_job(targets):
    targets.check_target("billing", RUN_TASK["target"])
    with pytest.raises(Invalid, match="only reads"):
        targets.check_target("billing", call("ecs:ListTasks", {})["target"])


@pytest.mark.parametrize("open_access", [False, True])
@pytest.mark.parametrize(
    "job",
    [
        call("sqs:PurgeQueue", {"QueueUrl": "http://127.0.0.1/000000000000/duly%2Dhigh"}),
        call("sns:DeleteTopic", {"TopicArn": arn("sns", "duly-notices")}),
        call("dynamodb:DeleteTable", {"TableName": "duly-table"}),
        call("dynamodb:BatchWriteItem", {"RequestItems": {"duly-table": ITEMS["orders"]}}),
        call("dynamodb:ExecuteStatement", {"Statement": 'DELETE FROM "duly-table" WHERE pk = 1'}),
        call("iam:DeleteRole", {"RoleName": "Duly-Search"}),
    ],
)
def test_dulys_own_resources_are_never_a_target(job, open_access):
    settings = TargetSettings(**vars(DECLARED) | {"open_access": open_access, "own_table": "duly-table"})
    assert "belongs to Duly itself" in refusal(job, settings=settings)


def test_a_name_that_only_a_placeholder_makes_dulys_is_refused_at_the_attempt(clock):
    targets = build_targets(TargetSettings(open_access=True, own_table="duly-table"), clock)
    job = call("dynamodb:DeleteTable", {"TableName": "<duly.job_id>"})
    targets.check(
        "billing", JobSpec(schedule=None, **call("dynamodb:DeleteTable", {"TableName": "duly-table-2"}))
    )
    result = targets.deliver(delivery(**job, job_id="duly-table", template=True))
    assert (result.outcome, result.rejected, "belongs to Duly" in result.detail) == (
        "unreachable",
        True,
        True,
    )


def test_a_model_is_found_in_a_folder_that_is_added_after_the_first_client(tmp_path):
    shutil.copytree(Path(botocore.__file__).with_name("data") / "sqs", tmp_path / "elsewhere")
    aws = Aws(OPEN, Clock())
    aws.client("billing", "sts", None)
    aws.add_models(str(tmp_path))
    assert aws.client("billing", "elsewhere", None).meta.service_model.service_id == "SQS"


def test_a_burst_loads_a_services_model_once(targets):
    service_model.cache_clear()
    with ThreadPoolExecutor(20) as pool:
        list(pool.map(targets.check_target, ["billing"] * 20, [RUN_TASK["target"]] * 20))
    assert service_model.cache_info().misses == 1


def test_calls_share_an_executors_room_by_service_and_region():
    jobs = RUN_TASK, call("ecs:StopTask", {}), call("ecs:RunTask", {}, region="eu-west-1"), call("rds:A", {})
    run, stop, *others = (destination_of(JobSpec(schedule=None, **job)) for job in jobs)
    assert (run, len({run, *others})) == (stop, 3)
