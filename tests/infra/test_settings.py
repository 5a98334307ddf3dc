import json
import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from aws_cdk import Duration, Stack, Token
from aws_cdk import aws_iam as iam
from aws_cdk import aws_logs as logs
from aws_cdk import aws_sqs as sqs

from duly.api import grants
from duly.core.errors import Invalid
from duly_cdk import RestoredTable, Scheduler, SchedulerProps
from duly_cdk.standalone.settings import Settings, read_settings
from duly_cdk.standalone.stack import GRANTS_PER_ROLE, DulyStack
from tests.infra.stacks import DAILY, THERE, Template, configured, new_app, text

ROOT = Path(__file__).parents[2]
URL = "https://example.com/hook"
SSO_ROLE = "AWSReservedSSO_AdministratorAccess_0123456789abcdef"


@pytest.fixture(scope="module")
def scheduler():
    return Scheduler(Stack(new_app(), "Stack"), "Scheduler")


@pytest.mark.parametrize(
    ("props", "message"),
    [
        ({"shard": 4}, "shard: .*Did you mean shards"),
        ({"shards": 0}, "shards: .*from 1 to 256"),
        ({"shards": 2.5}, "shards: .*whole number"),
        ({"shards": True}, "shards: .*whole number"),
        ({"peak_runs_per_second": float("nan")}, "peak_runs_per_second: "),
        ({"peak_runs_per_second": "100"}, "peak_runs_per_second: "),
        ({"executor_concurrency": 5}, "executor_concurrency: .*from 6"),
        ({"history_retention": 30}, r"history_retention: .*Duration.days\(30\)"),
        ({"history_retention": Duration.minutes(5)}, "history_retention: .*from 1"),
        ({"log_retention": logs.RetentionDays.INFINITE}, "log_retention: "),
        ({"monitoring": "none"}, 'monitoring: must be "full" or "minimal"'),
        ({"allowed_ranges": "10.0.0.0/8"}, "allowed_ranges: must be a list"),
        ({"allowed_ranges": ["10.0.0.1/8"]}, "allowed_ranges: .*host bits"),
        ({"security_groups": []}, "security_groups: .*Set vpc"),
        ({"alarm_email": "a@example.com,b@example.com"}, "alarm_email: .*one email address"),
        ({"restored_table": RestoredTable("t-1", "2027-03-01 14:30")}, "restored_table.at: .*offset"),
        ({"restored_table": RestoredTable("arn:aws:x", "2027-03-01T14:30Z")}, "restored_table.name: "),
    ],
)
def test_a_bad_property_is_refused_by_name_before_anything_is_built(props, message):
    stack = Stack(new_app(), "Stack")
    with pytest.raises(Invalid, match=message):
        Scheduler(stack, "Scheduler", **props)
    assert stack.node.children == []


@pytest.mark.parametrize("name", ["", "Billing", "a_b", "a/*", "x" * 33, "billing\n"])
def test_a_bad_namespace_is_refused(scheduler, name):
    with pytest.raises(Invalid, match="namespace: "):
        scheduler.namespace(name)


def test_an_identity_center_role_is_refused_a_grant(scheduler):
    with pytest.raises(Invalid, match=r"Identity Center.*ManagedPolicy"):
        scheduler.grant_admin(iam.Role.from_role_name(Stack.of(scheduler), "Sso", SSO_ROLE))


def test_a_namespace_is_declared_once_and_cannot_be_moved(scheduler):
    assert scheduler.namespace("once") is scheduler.namespace("once")
    with pytest.raises(Invalid, match="already declared"):
        scheduler.namespace("once", scope=Stack.of(scheduler))


@pytest.mark.parametrize(
    ("id", "job", "message"),
    [
        ("a", {"schedule": {"cron": "61 * * * *"}}, "schedule.cron: .*61.*billing/a"),
        ("a", {"schedule": {**DAILY, "timezone": "Berlin"}}, "schedule.timezone: .*Europe/Berlin"),
        ("a", {"overlaps": "skip"}, "overlaps: .*overlap"),
        ("a", {"timeout": Duration.hours(1)}, "timeout: "),
        ("a", {"payload": {"when": object()}}, "payload.when: .*JSON"),
        ("a", {"payload": "x" * 300_000}, "payload: "),
        ("a", {"managed_by": "me"}, "managed_by: "),
        ("a", {"target": "http://10.0.0.1/"}, "target.url: "),
        ("a", {"target": "arn:aws:s3:::bucket"}, "target: .*not the ARN of a queue"),
        ("a", {"target": 7}, "target: .*cannot be a target"),
        ("a", {"target": {"type": "sqs", "arn": "queue"}}, "target.arn: "),
        ("a", {"target": Token.as_string({"Ref": "Unknown"})}, "target: is a placeholder"),
        ("a/b", {}, "id: "),
    ],
)
def test_a_bad_job_is_refused_at_synth_and_adds_nothing(scheduler, id, job, message):
    namespace = scheduler.namespace("billing")
    with pytest.raises(Invalid, match=message):
        namespace.add_job(id, **{"schedule": DAILY, "target": URL, **job})
    assert [child.node.id for child in namespace.node.children] == ["Role"]


def test_a_placeholder_excuses_only_its_own_field(scheduler):
    namespace, token = scheduler.namespace("tokens"), Token.as_string({"Ref": "Unknown"})
    queue = sqs.Queue(Stack.of(scheduler), "Fifo", fifo=True)
    namespace.add_job("cron", schedule={"cron": token, "timezone": token}, target=URL, priority=token)
    namespace.add_job("fifo", schedule=DAILY, target=queue, target_options={"message_group_id": "g"})
    namespace.add_job("number", schedule=DAILY, target=URL, timeout=Token.as_number({"Ref": "Unknown"}))
    with pytest.raises(Invalid, match="overlap: "):
        namespace.add_job("bad", schedule={"cron": token}, target=queue, overlap="never")
    with pytest.raises(Invalid, match=r"schedule\.cron: "):
        namespace.add_job("bad", schedule={"cron": "61 * * * *"}, target=queue, priority=token)
    with pytest.raises(Invalid, match="declared twice"):
        namespace.add_job("cron", schedule=DAILY, target=URL)


def test_context_sets_the_same_properties_as_code():
    template = configured()
    environment = template.environment("Executor")
    assert (environment["DULY_SHARDS"], environment["DULY_RETENTION"]) == ("3", "7776000")
    assert environment["DULY_ALLOWED_RANGES"] == "10.0.0.0/16"
    assert template.function("Executor")["VpcConfig"] == {
        "SubnetIds": ["subnet-0abc1234"],
        "SecurityGroupIds": ["sg-0abc1234"],
    }
    assert template.document["Outputs"]["ExecutorConcurrency"]["Value"] == "40"
    assert template.one("AWS::Logs::LogGroup", "SchedulerLogsApi")["RetentionInDays"] == 7
    assert template.one("AWS::SQS::Queue", "SchedulerMessagingTicks")["KmsMasterKeyId"].startswith(
        "arn:aws:kms"
    )
    alarms = template.of_type("AWS::CloudWatch::Alarm").values()
    shared = [alarm for alarm in alarms if "/billing/" not in alarm["AlarmName"]]
    assert {action for alarm in shared for action in alarm["AlarmActions"]} == {f"arn:aws:sns:{THERE}:pager"}


@pytest.mark.parametrize(
    ("context", "kind"),
    [
        (
            {
                "duly:jwt_authorizer": {
                    "issuer": "https://id.example.com",
                    "audience": ["duly"],
                    "claim": "groups",
                }
            },
            "JWT",
        ),
        ({"duly:lambda_authorizer": f"arn:aws:lambda:{THERE}:function:gate"}, "CUSTOM"),
    ],
)
def test_the_users_authorizer_replaces_iam_and_a_grant_is_then_refused(context, kind):
    app = new_app()
    stack = DulyStack(app, read_settings(context))
    with pytest.raises(Invalid, match="authorizer: it replaces IAM"):
        stack.scheduler.namespace("billing").grant_read(iam.Role.from_role_name(stack, "Role", "support"))
    app.synth()
    routes = Template(app, "Duly").of_type("AWS::ApiGatewayV2::Route").values()
    assert Counter(route["AuthorizationType"] for route in routes) == {kind: len(routes) - 4, "NONE": 4}


@pytest.mark.parametrize(
    ("context", "message"),
    [
        ({"shards": "4"}, "Write duly:shards"),
        ({"duly:shrads": "4"}, "shrads: .*Did you mean shards"),
        ({"duly:shards": "four"}, "shards: .*integer"),
        ({"duly:log_retention": "10d"}, "log_retention: must be one of 1d, 3d, 7d"),
        ({"duly:history_retention": "long"}, "history_retention: "),
        ({"duly:vpc": {"id": "vpc-1"}}, "vpc.subnet_ids: "),
        ({"duly:encryption_key": "alias/mine"}, "encryption_key: "),
        ({"duly:namespaces": {"a": {"reader": []}}}, "namespaces.a.reader: there is no such setting"),
        ({"duly:namespaces": {"a": {"grants": ["arn:aws:s3:::b"]}}}, "namespaces.a.grants: "),
        ({"duly:namespaces": {"a": {"jobs": {"j": {"target": URL}}}}}, "namespaces.a.jobs.j.schedule: "),
        ({"duly:admins": ["arn:aws:iam::111122223333:role/ops"]}, "admins: .*name alone"),
        ({"duly:admins": [SSO_ROLE]}, "admins: .*Identity Center.*AdminPolicy.*permission set"),
    ],
)
def test_bad_context_is_refused_by_name(context, message):
    with pytest.raises(Invalid, match=message):
        DulyStack(new_app(), read_settings(context))


def test_the_app_ends_on_bad_context_with_one_line_and_no_template(tmp_path):
    environment = {**os.environ, "CDK_CONTEXT_JSON": json.dumps({"duly:shards": "0"})}
    command = [sys.executable, "-m", "duly_cdk"]
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == 1
    assert "duly:shards: must be a whole number from 1 to 256" in result.stderr
    assert "Traceback" not in result.stderr
    assert not list(tmp_path.rglob("*.template.json"))


def test_the_guides_examples_and_cdk_json_synthesize_and_it_names_every_setting(monkeypatch):
    guide = (ROOT / "docs" / "deploy.md").read_text()
    for document in (re.search(r"```json\n(.*?)```", guide, re.S)[1], (ROOT / "cdk.json").read_text()):
        DulyStack(new_app(), read_settings(json.loads(document)["context"]))
    app = new_app()
    monkeypatch.setattr("aws_cdk.App", lambda: app)
    exec(re.search(r"```python\n(.*?)```", guide, re.S)[1], {})
    assert len(Template(app, "Platform").of_type("Custom::DulyJob")) == 1
    names = {*Settings.model_fields, *SchedulerProps.__optional_keys__}
    assert {name for name in names if not re.search(rf"[`:]{name}[`\"]", guide)} == set()


def test_a_role_in_as_many_namespaces_as_allowed_fits_iams_limits_and_one_more_is_refused():
    def stack_with(count):
        names = {f"{n:032}": {"readers": ["support"], "managers": ["team"]} for n in range(count)}
        return DulyStack(app := new_app(), read_settings({"duly:namespaces": names})) and app

    app = stack_with(GRANTS_PER_ROLE)
    app.synth()
    template = Template(app, "Duly")
    longest = "arn:aws-us-gov:execute-api:ap-southeast-2:123456789012:a1b2c3d4e5/$default/"
    assert not template.of_type("AWS::IAM::Policy", "Caller")
    for role, granted in (("support", grants.to_read), ("team", grants.to_manage)):
        managed, paths = template.of_type("AWS::IAM::ManagedPolicy", f"Caller{role}").values(), set()
        assert len(managed) <= 6
        for policy in managed:
            assert policy["Roles"] == [role]
            for statement in policy["PolicyDocument"]["Statement"]:
                paths.update(own := [text(arn).partition("$default/")[2] for arn in statement["Resource"]])
                statement["Resource"] = [longest + path for path in own]
            assert len(json.dumps(policy["PolicyDocument"], separators=(",", ":"))) <= 6_144
        assert paths == {*grants.SHARED}.union(*(granted(f"{n:032}") for n in range(GRANTS_PER_ROLE)))
    with pytest.raises(Invalid, match=r"the role (support|team) is named more than 12 times"):
        stack_with(GRANTS_PER_ROLE + 1)
