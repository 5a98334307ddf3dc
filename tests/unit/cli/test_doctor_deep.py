"""`duly doctor --deep` over the real API and engine. The rehearsal runs it through botocore and a stack."""

import json
import re
from types import SimpleNamespace

import pytest
from botocore.exceptions import ClientError

from duly.cli.doctor import deep
from duly.client import aws
from duly.core.model.delivery import Result
from duly.core.model.messages import Dispatch
from duly.loopback import Response
from duly.targets.facts import named_facts
from tests.support.served import QUEUE, serving

OUTPUTS = {
    "DeadLetterQueues": "dead",
    "ExecutorConcurrency": "8",
    "DoctorQueueUrl": "queue",
    "DoctorRoleArn": "role",
    "TableName": "table",
    "AlarmPrefix": "Duly/",
}


class Account:
    """Stands for the session and for each of its clients."""

    region_name = "us-east-1"

    def __init__(self, duly):
        self.duly, self.messages, self.outputs = duly, [], {**OUTPUTS, "ApiUrl": duly.url}
        self.late_by = self.delay_off_by = 0
        self.metrics_from = {"Sweeps": 0, "Errors": 0}
        self.protected, self.open_to_strangers, self.granted = True, False, "/duly-doctor/"

    def client(self, service):
        return self

    def get_credentials(self):
        return aws.boto3.Session("operator", "secret").get_credentials()

    def gateway(self, request, api):
        caller = {name.lower(): value for name, value in request.headers.items()}.get("authorization", "")
        stranger = "Credential=" not in caller and "/callbacks/" not in request.path
        if (stranger and not self.open_to_strangers) or (
            "=assumed" in caller and self.granted not in request.path
        ):
            return Response(403, {})
        return api(request)

    def deliver(self, delivery):
        facts = {name: {"StringValue": value} for name, value in named_facts(delivery).items()}
        if delivery.target["type"] == "sqs":
            self._put(self.duly.now() + self.late_by, 0, Body=delivery.payload.text, MessageAttributes=facts)
        return Result("accepted", 200)

    def send_message(self, MessageBody, DelaySeconds, **_):
        self._put(self.duly.now(), DelaySeconds + self.delay_off_by, Body=MessageBody)

    def _put(self, sent, delay, **message):
        times = {"SentTimestamp": sent, "ApproximateFirstReceiveTimestamp": sent + delay}
        attributes = {name: str(round(at * 1000)) for name, at in times.items()}
        self.messages.append(
            {**message, "Attributes": attributes, "ReceiptHandle": object(), "at": sent + delay}
        )

    def receive_message(self, **_):
        return {"Messages": [each for each in self.messages if each["at"] <= self.duly.now()]}

    def delete_message(self, ReceiptHandle, **_):
        self.messages = [each for each in self.messages if each["ReceiptHandle"] is not ReceiptHandle]

    def get_queue_attributes(self, QueueUrl, **_):
        return {"Attributes": {"QueueArn": QUEUE} if QueueUrl == "queue" else {}}

    def describe_stacks(self, **_):
        return {
            "Stacks": [{"Outputs": [{"OutputKey": k, "OutputValue": v} for k, v in self.outputs.items()]}]
        }

    def get_account_settings(self):
        return {"AccountLimit": {"UnreservedConcurrentExecutions": 1000}}

    def assume_role(self, **_):
        return {
            "Credentials": {"AccessKeyId": "assumed", "SecretAccessKey": "secret", "SessionToken": "token"}
        }

    def describe_table(self, **_):
        return {"Table": {"DeletionProtectionEnabled": self.protected}}

    def describe_time_to_live(self, **_):
        return {"TimeToLiveDescription": {"TimeToLiveStatus": "ENABLED"}}

    def describe_continuous_backups(self, **_):
        recovery = {"PointInTimeRecoveryDescription": {"PointInTimeRecoveryStatus": "ENABLED"}}
        return {"ContinuousBackupsDescription": recovery}

    def get_paginator(self, name):
        terms = [{"MetricStat": {"Metric": {"MetricName": name}}} for name in ("Errors", "CaughtErrors")]
        alarms = [
            {"AlarmName": "Duly/Sweep silence", "MetricName": "Sweeps"},
            {"AlarmName": "Duly/Function errors", "Metrics": [{"Expression": "SUM"}, *terms]},
        ]
        return SimpleNamespace(paginate=lambda **_: [{"MetricAlarms": alarms}])

    def get_metric_statistics(self, MetricName, **_):
        return {"Datapoints": [{}] if self.metrics_from[MetricName] <= self.duly.now() else []}


@pytest.fixture
def account(duly, monkeypatch):
    account, api = Account(duly), duly._api
    monkeypatch.setattr(aws, "open_session", lambda *_: account)
    monkeypatch.setattr(deep, "is_loopback", lambda _: False)
    monkeypatch.setattr(duly, "_api", lambda request: account.gateway(request, api))
    duly.world.deploy(callback_url=f"{duly.url}/v1/callbacks")
    duly.world.answer = account.deliver
    duly.world.advance(10)
    return account


def report(duly):
    outcome = duly.run("doctor --stack Duly --deep --no-canary --json")
    assert not [key for key in duly.world.store.rows if key.partition.startswith("job#")]
    checks = {each["name"]: each for each in json.loads(outcome.out)["checks"] if each["name"] != "canary"}
    assert outcome.code == any(each["status"] == "failed" for each in checks.values())
    return checks


def not_ok(checks):
    return {name: each["status"] for name, each in checks.items() if each["status"] != "ok"}


def test_a_sound_deployment_passes_every_check_and_no_run_fails_or_is_left(duly, account):
    account.metrics_from["Errors"] = duly.now() + 200
    checks = report(duly)
    assert not_ok(checks) == {}
    assert {"lag", "SQS delay", "retry", "callback", "unsigned call", "namespace grant"} <= checks.keys()
    assert checks["alarm metrics"]["detail"] == "2 metrics with data, and 1 known to be sparse"
    assert (account.messages, duly.world.notices) == ([], [])


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ({"late_by": 6}, {"lag": "warning"}),
        ({"late_by": -1}, {"lag": "failed"}),
        ({"delay_off_by": 2}, {"SQS delay": "warning"}),
        ({"open_to_strangers": True}, {"unsigned call": "failed"}),
        ({"granted": "/"}, {"namespace grant": "failed"}),
        ({"granted": "/{namespace}/"}, {"namespace grant": "failed"}),
        ({"protected": False}, {"table": "failed"}),
        ({"metrics_from": {"Sweeps": 0, "Errors": float("inf")}}, {"alarm metrics": "failed"}),
    ],
)
def test_each_fault_is_found_by_its_own_check(duly, account, fault, expected):
    vars(account).update(fault)
    assert not_ok(report(duly)) == expected


def test_a_refused_callback_is_reported_and_its_run_never_fails_afterwards(duly, account):
    duly.answer("POST", "/fail", Response(403, {}))
    assert not_ok(report(duly)) == {"retry": "failed", "callback": "failed"}
    duly.world.advance(1500)
    assert duly.world.notices == []


def test_jobs_that_never_fire_are_reported_and_removed(duly, account):
    duly.world.lose = lambda message: isinstance(message, Dispatch)
    checks = report(duly)
    assert not_ok(checks) == {"test jobs": "failed"}
    assert checks["test jobs"]["detail"].startswith("0 of 21 arrived")


def test_the_report_names_no_account_caller_or_address(duly, account):
    def denied(**_):
        message = (
            "User: arn:aws:sts::123456789012:assumed-role/ops/me@example.com of 123456789012 may not use "
        )
        raise ClientError(
            {"Error": {"Code": "AccessDenied", "Message": message + "https://sqs.example/q"}}, "Call"
        )

    account.get_account_settings = account.send_message = denied
    checks = report(duly)
    assert not_ok(checks) == {"Lambda concurrency": "failed", "test jobs": "failed"}
    assert not re.search(r"123456789012|example", json.dumps(checks))


def test_an_emulator_passes_nothing_that_only_aws_can_show(duly, account, monkeypatch):
    monkeypatch.setattr(deep, "is_loopback", lambda _: True)
    assert not_ok(report(duly)) == dict.fromkeys(["lag", "SQS delay", "table", "alarm metrics"], "skipped")


def test_a_stack_from_before_these_checks_and_no_stack_are_refused_with_the_reason(duly, account):
    del account.outputs["DoctorQueueUrl"]
    assert "a stack of this version" in report(duly)["deep"]["detail"]
    outcome = duly.run("doctor --deep")
    assert (outcome.code, "--stack" in outcome.err) == (1, True)


@pytest.mark.parametrize(("status", "found"), [(401, "ok"), (500, "failed")])
def test_the_url_for_keys_is_called_before_its_metrics_are_looked_for(duly, account, status, found):
    def keys_api(request):
        account.metrics_from["Errors"] = duly.now()
        return Response(status, {})

    account.metrics_from["Errors"] = float("inf")
    with serving(keys_api) as account.outputs["ApiKeysUrl"]:
        checks = report(duly)
    assert (checks["API keys"]["status"], checks["alarm metrics"]["status"]) == (found, "ok")
