"""`duly import eventbridge-rules`, as a user runs it."""

import json

import boto3
import pytest
import yaml
from moto import mock_aws

from duly.cli import app
from tests.support.served import Outcome

HOME = "us-east-1:123456789012"
RULE = {
    "Name": "nightly",
    "Arn": f"arn:aws:events:{HOME}:rule/nightly",
    "ScheduleExpression": "cron(0 2 ? * 2 *)",
}
FUNCTION = {"Id": "report", "Arn": f"arn:aws:lambda:{HOME}:function:report"}
QUEUE = {"Id": "work", "Arn": f"arn:aws:sqs:{HOME}:work"}


@pytest.fixture
def run(tmp_path, capsys):
    def run(*documents):
        (tmp_path / "rules").write_text("\n".join(map(json.dumps, documents)))
        file = [str(tmp_path / "rules")] if documents else []
        return Outcome(app.run(["import", "eventbridge-rules", *file]), *capsys.readouterr())

    return run


def jobs(outcome):
    assert outcome.code == 0, outcome.err
    return yaml.safe_load(outcome.out)["jobs"]


def test_a_target_with_no_input_gets_the_event_that_eventbridge_made(run):
    job = jobs(run(RULE | {"State": "DISABLED", "Targets": [FUNCTION]}))["nightly"]
    assert job["schedule"] == {"cron": "cron(0 2 ? * 2 *)", "timezone": "UTC", "dst_gap": "skip"}
    assert job["target"] == {"type": "lambda", "arn": FUNCTION["Arn"], "invocation": "async"}
    assert (job["template"], job["paused"], job["jitter"], job["retry"]["max_attempts"]) == (
        True,
        True,
        0,
        186,
    )
    assert json.loads(job["payload"]) == {
        "version": "0",
        "id": "<duly.run_id>",
        "detail-type": "Scheduled Event",
        "source": "aws.events",
        "account": "123456789012",
        "time": "<duly.due_at>",
        "region": "us-east-1",
        "resources": [RULE["Arn"]],
        "detail": {},
    }


def test_a_rule_with_several_targets_becomes_several_jobs_from_a_shell_loops_output(run):
    other = {"Name": "b", "Arn": f"arn:aws:events:{HOME}:rule/b", "ScheduleExpression": "rate(5 minutes)"}
    outcome = run(RULE, {"Targets": [FUNCTION, QUEUE]}, other, {"Targets": [QUEUE]})
    found = jobs(outcome)
    assert {id: job["target"]["type"] for id, job in found.items()} == {
        "nightly.report": "lambda",
        "nightly.work": "sqs",
        "b": "sqs",
    }
    assert found["b"]["schedule"]["every"] == "5m"
    assert f"sqs:SendMessage on {QUEUE['Arn']}" in outcome.err


def transformer(template):
    paths = {"t": "$.time", "first": "$.resources[0]"}
    return {"InputTransformer": {"InputPathsMap": paths, "InputTemplate": template}}


@pytest.mark.parametrize(
    ("given", "payload"),
    [
        ({"Input": '{"price": 19.90}'}, '{"price": 19.90}'),
        ({"InputPath": "$.detail"}, "{}"),
        (
            transformer('{"at": <t>, "say": "<aws.events.rule-name> <b> <t>"}'),
            '{"at": "<duly.due_at>", "say": "nightly <b> <duly.due_at>"}',
        ),
        (transformer("[<first>]"), f'["{RULE["Arn"]}"]'),
    ],
)
def test_each_form_of_input_is_kept(run, given, payload):
    assert jobs(run(RULE | {"Targets": [QUEUE | given]}))["nightly"]["payload"] == payload


@pytest.mark.parametrize(
    ("target", "action", "payload"),
    [
        (
            {
                "Arn": f"arn:aws:ecs:{HOME}:cluster/c",
                "EcsParameters": {"TaskDefinitionArn": "report:3", "TaskCount": 1},
            },
            "RunTask",
            {"cluster": f"arn:aws:ecs:{HOME}:cluster/c", "taskDefinition": "report:3", "count": 1},
        ),
        ({"Arn": f"arn:aws:codepipeline:{HOME}:ship"}, "StartPipelineExecution", {"name": "ship"}),
        (
            {"Arn": f"arn:aws:codebuild:{HOME}:project/p"},
            "StartBuild",
            {"projectName": f"arn:aws:codebuild:{HOME}:project/p"},
        ),
        (
            {
                "Arn": f"arn:aws:batch:{HOME}:job-queue/q",
                "BatchParameters": {"JobDefinition": "d", "JobName": "n"},
            },
            "SubmitJob",
            {"jobQueue": f"arn:aws:batch:{HOME}:job-queue/q", "jobDefinition": "d", "jobName": "n"},
        ),
    ],
)
def test_a_task_build_or_pipeline_becomes_a_call(run, target, action, payload):
    job = jobs(run(RULE | {"Targets": [target]}))["nightly"]
    assert (job["target"]["action"], job["payload"]) == (action, payload)


@pytest.mark.parametrize(
    ("documents", "said"),
    [
        ([{"Rules": [RULE]}], "refused: its Targets are missing"),
        ([{"Rules": [RULE, RULE | {"Name": "b"}]}, {"Targets": [QUEUE]}], "does not follow exactly one rule"),
        ([{"Targets": [QUEUE]}], "does not follow exactly one rule"),
        ([RULE | {"Targets": []}], "left out: it has no target"),
        ([RULE | {"ScheduleExpression": None, "EventPattern": "{}"}], "left out: it matches events"),
        ([RULE | {"ManagedBy": "ssm.amazonaws.com", "Targets": [QUEUE]}], "manages it"),
        ([RULE | {"Targets": [QUEUE | {"InputPath": "$.detail.id"}]}], "a scheduled event does not have"),
        ([RULE | {"Targets": [QUEUE | {"HttpParameters": {"a": 1}}]}], "nothing like"),
        (
            [RULE | {"Targets": [{"Arn": f"arn:aws:events:{HOME}:api-destination/a/1"}]}],
            "http for an API destination",
        ),
        ([{"Schedules": []}], "use duly import eventbridge"),
        ([7], "must be an object"),
    ],
)
def test_what_cannot_become_a_job_is_named_with_its_cause(run, documents, said):
    outcome = run(*documents)
    assert (outcome.code, outcome.out, said in outcome.err) == (1, "", True), outcome.err


def test_an_accounts_scheduled_rules_are_read_with_their_targets(run):
    with mock_aws():
        events = boto3.client("events")
        events.put_rule(Name="nightly", ScheduleExpression=RULE["ScheduleExpression"])
        events.put_rule(Name="uploads", EventPattern='{"source": ["aws.s3"]}')
        events.put_targets(Rule="nightly", Targets=[FUNCTION, QUEUE])
        assert list(jobs(run())) == ["nightly.report", "nightly.work"]
