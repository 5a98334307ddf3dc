import json
from datetime import UTC, datetime
from pathlib import Path

import boto3
import pytest
import yaml
from botocore.stub import Stubber

from duly.cli.apply.imports import api_check
from duly.client import ConfigurationError
from duly.core.errors import Invalid
from duly.core.schedule.definition import Schedule
from duly.core.schedule.timeline import Timeline
from duly.core.schedule.times import format_time, parse_duration, parse_time
from duly.importers.eventbridge.account import fetch_schedules
from duly.importers.eventbridge.actions import SERVICE_IDS
from duly.importers.eventbridge.files import read_schedules
from duly.importers.eventbridge.schedules import import_eventbridge
from duly.importers.grants import grants
from duly.targets.aws.action.catalog import services

CASES = Path(__file__).parents[2] / "cases"
SAMPLE = json.loads((CASES / "eventbridge.json").read_text())
NOW = parse_time("2027-06-01T00:00:00Z")
CHECK = api_check()
QUEUE, TOPIC, FUNCTION, MACHINE, BUS = (
    f"arn:aws:{service}:eu-central-1:111122223333:{name}"
    for service, name in [
        ("sqs", "q.fifo"),
        ("sns", "t"),
        ("lambda", "function:f"),
        ("states", "stateMachine:m"),
        ("events", "event-bus/default"),
    ]
)
QUEUE_URL = "https://sqs.eu-central-1.amazonaws.com/111122223333/q.fifo"


def schedule(name="s", group="default", **fields):
    return {
        "Name": name,
        "GroupName": group,
        "Arn": f"arn:aws:scheduler:eu-central-1:111122223333:schedule/{group}/{name}",
        "ScheduleExpression": "cron(0 9 * * ? *)",
        "Target": {"Arn": QUEUE, "Input": "go"},
        **fields,
    }


def universal(action, **parameters):
    return {"Arn": f"arn:aws:scheduler:::aws-sdk:{action}", "Input": json.dumps(parameters)}


def one(start=None, **fields):
    result = import_eventbridge([schedule(**fields)], CHECK, now=NOW, start=start and parse_time(start))
    return result.verdicts[0], next(iter(result.jobs.values()), None)


def due_times(job, count=3):
    fields = dict(job["schedule"])
    fields |= {name: parse_time(fields[name]) for name in ("at", "start", "end") if name in fields}
    fields |= {"every": int(parse_duration(fields["every"]))} if "every" in fields else {}
    timeline, times = Timeline(Schedule(**fields), NOW), [NOW]
    while len(times) <= count and (due := timeline.after(times[-1])):
        times.append(due)
    return [format_time(due) for due in times[1:]]


def test_the_sample_gives_the_expected_answers():
    result = import_eventbridge(SAMPLE, CHECK, now=NOW)
    found = []
    for verdict in result.verdicts:
        job = result.jobs.get(verdict.job_id)
        found.append(
            {
                "name": verdict.source.partition("/")[2],
                "kind": verdict.kind,
                "target_type": job and job["target"]["type"],
                "paused": job and job.get("paused", False),
                "jitter_seconds": job and parse_duration(job["jitter"]),
                "times": due_times(job) if job else [],
            }
        )
    assert found == json.loads((CASES / "eventbridge.expect.json").read_text())
    assert not result.complete


def test_the_samples_policies_and_grants_are_carried_over():
    jobs = import_eventbridge(SAMPLE, CHECK, now=NOW).jobs
    report = jobs["weekday-sales-report"]
    assert (report["schedule"]["dst_gap"], report["target"]["invocation"]) == ("skip", "async")
    assert report["payload"] == SAMPLE[0]["Target"]["Input"]
    assert jobs["shipping.poll-carriers"]["retry"] == {"max_attempts": 4, "max_age": 3600}
    assert jobs["billing.month-end-export"]["retry"]["max_attempts"] == 1
    assert jobs["billing.month-end-export"]["tags"]["group"] == "billing"
    arns = [each["Target"]["Arn"] for each in SAMPLE]
    assert grants(jobs.values()) == {
        "lambda:InvokeFunction": [arns[3], arns[0]],
        "sqs:SendMessage": [arns[1], arns[4]],
        "states:DescribeExecution": ["arn:aws:states:eu-central-1:111122223333:execution:start-sale:*"],
        "states:StartExecution": [arns[2]],
    }


@pytest.mark.parametrize("start", ["2027-06-01T05:20:01Z", "2027-06-01T12:20:00Z"])
def test_a_cutover_keeps_a_rates_phase(start):
    job = one(start, ScheduleExpression="rate(7 hours)", StartDate="2026-11-02T09:20:00+01:00")[1]
    assert due_times(job, 2) == ["2027-06-01T12:20:00Z", "2027-06-01T19:20:00Z"]


def test_a_cutover_holds_cron_back_but_never_brings_a_later_start_forward():
    assert due_times(one("2027-06-03T09:00:00Z")[1], 1) == ["2027-06-03T09:00:00Z"]
    assert due_times(one("2027-06-03T09:00:00Z", StartDate="2027-07-01T00:00:00Z")[1], 1) == [
        "2027-07-01T09:00:00Z"
    ]


def test_a_rate_with_no_start_date_counts_from_its_last_change_and_says_so():
    verdict, job = one(
        ScheduleExpression="rate(1 day)", CreationDate=NOW - 999_999, LastModificationDate=NOW - 600.5
    )
    assert due_times(job, 1) == ["2027-06-01T23:49:59Z"]
    assert "no StartDate" in verdict.warnings[0]


def test_a_one_off_ignores_its_bounds_as_in_eventbridge():
    job = one(ScheduleExpression="at(2027-07-01T09:00:00)", EndDate="2020-01-01T00:00:00Z")[1]
    assert due_times(job) == ["2027-07-01T09:00:00Z"]


@pytest.mark.parametrize(
    "fields",
    [
        {"ScheduleExpression": "at(2027-06-01T01:00:00)", "ScheduleExpressionTimezone": "Europe/Berlin"},
        {"ScheduleExpression": "at(2027-06-02T00:00:00)", "start": "2027-06-03T00:00:00Z"},
        {"ScheduleExpression": "cron(0 9 * * ? 2026)"},
        {"ScheduleExpression": "rate(5 minutes)", "EndDate": "2027-05-01T00:00:00Z"},
        {"EndDate": "2027-06-02T12:00:00Z", "start": "2027-06-03T00:00:00Z"},
    ],
)
def test_what_will_never_fire_again_is_left_out_and_is_no_refusal(fields):
    verdict, job = one(**fields)
    assert (verdict.kind, job) == ("left out", None)


@pytest.mark.parametrize(
    ("source", "target", "payload"),
    [
        ({"Arn": TOPIC, "Input": "hi"}, {"type": "sns", "arn": TOPIC}, "hi"),
        (
            {"Arn": QUEUE, "SqsParameters": {"MessageGroupId": "g"}},
            {"type": "sqs", "arn": QUEUE, "message_group_id": "g"},
            None,
        ),
        (
            {"Arn": BUS, "Input": "{}", "EventBridgeParameters": {"Source": "shop", "DetailType": "Tick"}},
            {"type": "eventbridge", "arn": BUS, "source": "shop", "detail_type": "Tick"},
            "{}",
        ),
        (
            universal(
                "sqs:sendMessage",
                QueueUrl=QUEUE_URL,
                MessageBody="hi",
                MessageGroupId="g",
                MessageDeduplicationId="<aws.scheduler.execution-id>",
            ),
            {"type": "sqs", "arn": QUEUE, "message_group_id": "g"},
            "hi",
        ),
        (universal("sns:publish", TopicArn=TOPIC, Message="hi"), {"type": "sns", "arn": TOPIC}, "hi"),
        (
            universal(
                "lambda:invoke", FunctionName="f", Qualifier="live", InvocationType="Event", Payload='{"a":1}'
            ),
            {"type": "lambda", "arn": f"{FUNCTION}:live", "invocation": "async"},
            '{"a":1}',
        ),
        (
            universal("lambda:invoke", FunctionName=FUNCTION),
            {"type": "lambda", "arn": FUNCTION, "invocation": "sync"},
            "{}",
        ),
        (
            universal("sfn:startExecution", StateMachineArn=MACHINE, Input={"a": 1}),
            {"type": "stepfunctions", "arn": MACHINE},
            '{"a": 1}',
        ),
        (
            universal(
                "eventbridge:putEvents", Entries=[{"Source": "shop", "DetailType": "Tick", "Detail": "{}"}]
            ),
            {"type": "eventbridge", "arn": BUS, "source": "shop", "detail_type": "Tick"},
            "{}",
        ),
    ],
)
def test_a_templated_or_universal_target_becomes_the_same_call(source, target, payload):
    job = one(Target=source)[1]
    assert (job["target"], job.get("payload")) == (target, payload)


def test_a_placeholder_whose_value_never_changes_is_filled_in():
    target = {"Arn": QUEUE, "Input": "<aws.scheduler.schedule-arn> <aws.scheduler.scheduled-time>"}
    job = one(
        Target=target, ScheduleExpression="at(2027-07-01T09:00:00)", ScheduleExpressionTimezone="Asia/Tokyo"
    )[1]
    assert job["payload"] == f"{schedule()['Arn']} 2027-07-01T00:00:00Z"


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [("scheduled-time", "due_at"), ("execution-id", "run_id"), ("attempt-number", "attempt")],
)
def test_a_placeholder_that_changes_from_run_to_run_becomes_dulys(theirs, ours):
    text = f"at <aws.scheduler.{theirs}>"
    for target in {"Arn": QUEUE, "Input": text}, universal("sns:publish", TopicArn=TOPIC, Message=text):
        job = one(Target=target)[1]
        assert (job["payload"], job["template"]) == (f"at <duly.{ours}>", True)
    assert "template" not in one()[1]


@pytest.mark.parametrize(
    ("source", "service", "action", "payload"),
    [
        (
            universal("rds:stopDBInstance", DbInstanceIdentifier="db"),
            "rds",
            "StopDBInstance",
            {"DBInstanceIdentifier": "db"},
        ),
        (
            universal("ecs:updateService", Service="web", DesiredCount=0, ForceNewDeployment=False),
            "ecs",
            "UpdateService",
            {"service": "web", "desiredCount": 0, "forceNewDeployment": False},
        ),
        (
            universal(
                "cloudwatchlogs:createLogGroup",
                LogGroupName="<aws.scheduler.execution-id>",
                Tags={"Team": "a"},
            ),
            "logs",
            "CreateLogGroup",
            {"logGroupName": "<duly.run_id>", "tags": {"Team": "a"}},
        ),
        (
            universal("ecs:runTask", TaskDefinition="t", ClientToken="<aws.scheduler.execution-id>"),
            "ecs",
            "RunTask",
            {"taskDefinition": "t"},
        ),
        (
            universal("sqs:sendMessage", QueueUrl=QUEUE_URL, MessageBody={"a": 1}, DelaySeconds=5),
            "sqs",
            "SendMessage",
            {"QueueUrl": QUEUE_URL, "MessageBody": '{"a": 1}', "DelaySeconds": 5},
        ),
        (
            universal("sfn:startExecution", StateMachineArn=MACHINE, Name="once"),
            "stepfunctions",
            "StartExecution",
            {"stateMachineArn": MACHINE, "name": "once"},
        ),
    ],
)
def test_any_other_universal_target_becomes_an_aws_call_in_botocores_spelling(
    source, service, action, payload
):
    job = one(Target=source)[1]
    assert job["target"] == {"type": "aws", "service": service, "action": action, "region": "eu-central-1"}
    assert (job["payload"], job.get("template", False)) == (payload, "<duly." in str(payload))


def test_each_service_id_leads_to_a_service():
    assert set(SERVICE_IDS.values()) <= services()


def test_an_ecs_target_becomes_run_task_with_its_input_as_overrides_and_its_grants():
    cluster, definition = (
        f"arn:aws:ecs:eu-west-1:111122223333:{name}" for name in ("cluster/c", "task-definition/t")
    )
    options = {
        "TaskDefinitionArn": definition,
        "TaskCount": 2,
        "LaunchType": "FARGATE",
        "EnableECSManagedTags": True,
        "PlacementStrategy": [],
        "NetworkConfiguration": {"awsvpcConfiguration": {"Subnets": ["s"], "AssignPublicIp": "DISABLED"}},
        "Tags": [{"key": "a", "value": "1"}, {"Team": "b"}],
    }
    overrides = '{"containerOverrides": [{"name": "app", "command": ["<aws.scheduler.scheduled-time>"]}]}'
    job = one(Target={"Arn": cluster, "EcsParameters": options, "Input": overrides})[1]
    assert job["target"] == {"type": "aws", "service": "ecs", "action": "RunTask", "region": "eu-west-1"}
    assert job["payload"] == {
        "cluster": cluster,
        "taskDefinition": definition,
        "count": 2,
        "launchType": "FARGATE",
        "enableECSManagedTags": True,
        "networkConfiguration": {"awsvpcConfiguration": {"subnets": ["s"], "assignPublicIp": "DISABLED"}},
        "tags": [{"key": "a", "value": "1"}, {"key": "Team", "value": "b"}],
        "overrides": {"containerOverrides": [{"name": "app", "command": ["<duly.due_at>"]}]},
    }
    needed = grants([job, one(Target=universal("sfn:stopExecution", ExecutionArn="e"))[1]])
    assert list(needed) == [
        "ecs:DescribeTaskDefinition",
        "ecs:DescribeTasks",
        "ecs:RunTask",
        "ecs:TagResource",
        "iam:PassRole",
        "states:StopExecution",
    ]
    assert needed["ecs:RunTask"] == [f"{definition}:*"]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"Target": {"Arn": QUEUE, "Input": "<aws.scheduler.something-new>"}}, "something-new"),
        ({"Target": {"Arn": QUEUE, "Input": "<aws.scheduler.execution-id> <duly.job_id>"}}, "<duly.job_id>"),
        ({"Target": universal("nothing:stop")}, "'nothing'"),
        ({"Target": universal("ecs:stopEverything")}, "stopEverything"),
        ({"Target": universal("ecs:listTasks")}, "only reads"),
        ({"Target": universal("ecs:runTask", TaskDefinition="t", ClientToken="same")}, "clientToken"),
        ({"Target": universal("ecs:runTask", TaskDefinition="t", taskDefinition="u")}, "twice"),
        ({"Target": universal("sns:publish", TopicArn=TOPIC, Message="a", Colour="b")}, "Colour"),
        ({"Target": {"Arn": "arn:aws:ecs:eu-central-1:111122223333:cluster/c"}}, "EcsParameters"),
        ({"Target": {"Arn": FUNCTION, "Input": "[1]"}}, "JSON object"),
        ({"Target": {"Arn": QUEUE, "Input": "x" * 250_000}}, "payload"),
        ({"Target": {"Arn": QUEUE, "RetryPolicy": {"MaximumRetryAttempts": "n/a"}}}, "whole number"),
        ({"Target": None}, "Target.Arn is missing"),
        ({"ScheduleExpression": None}, "get-schedule"),
        ({"ScheduleExpression": "cron(0 9 * * * *)"}, "?"),
        ({"ScheduleExpression": "rate(0 minutes)"}, "above zero"),
        ({"ScheduleExpression": "rate(1 week)"}, "minutes, hours or days"),
        ({"ScheduleExpressionTimezone": "Mars/Base"}, "not a time zone"),
        ({"StartDate": "soon"}, "StartDate"),
        ({"State": "off"}, "ENABLED or DISABLED"),
        ({"FlexibleTimeWindow": {"Mode": "FLEXIBLE"}}, "MaximumWindowInMinutes"),
    ],
)
def test_a_schedule_that_would_change_its_meaning_is_refused_with_the_cause(fields, cause):
    verdict, job = one(**fields)
    assert (verdict.kind, job) == ("refused", None)
    assert cause in verdict.detail


def test_a_wrong_type_anywhere_costs_one_schedule_at_most():
    for entry in SAMPLE:
        for holder in entry, entry["Target"]:
            for name, value in list(holder.items()):
                for wrong in None, True, -1, 1e99, "", "arn:", [[]], {"a": 1}:
                    holder[name] = wrong
                    result = import_eventbridge([entry, schedule()], CHECK, now=NOW)
                    holder[name] = value
                    assert (len(result.verdicts), result.verdicts[1].kind) == (2, "imported")


def test_a_file_edited_by_hand_is_read_and_a_stray_field_is_named():
    target = {"Arn": QUEUE, "Input": "go", "RetryPolicy": {"MaximumRetryAttempts": "3"}}
    verdict, job = one(State="disabled ", Target=target, Description="\x1b[32mGreen\x1b[0m", Note="ours")
    assert (job["paused"], job["retry"]["max_attempts"], job["description"]) == (True, 4, "Green")
    assert "'Note'" in verdict.warnings[0]


def test_the_widest_window_and_longest_description_are_accepted():
    window = {"Mode": "FLEXIBLE", "MaximumWindowInMinutes": 1440}
    job = one(FlexibleTimeWindow=window, Description="é" * 512)[1]
    assert (job["jitter"], job["description"]) == ("1440m", "é" * 512)


def test_ids_are_valid_unique_and_the_same_in_any_order():
    entries = [
        schedule("a.b"),
        schedule("b", "a"),
        schedule("b", "c"),
        schedule("_x"),
        schedule("n" * 64, "g" * 64),
    ]
    forward, backward = (
        list(import_eventbridge(each, CHECK, now=NOW).jobs) for each in (entries, entries[::-1])
    )
    assert forward == backward[::-1]
    assert len(forward) == 5
    assert all(job_id[0].isalnum() and len(job_id) <= 128 for job_id in forward)


def test_a_schedule_that_was_saved_twice_is_one_job():
    result = import_eventbridge([schedule(), schedule(), schedule(State="DISABLED"), 7], CHECK, now=NOW)
    assert [verdict.kind for verdict in result.verdicts] == ["imported", "left out", "refused", "refused"]


@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"Schedules": SAMPLE}),
        "\r\n".join(json.dumps(each, indent=4) for each in SAMPLE),
        "".join(map(json.dumps, SAMPLE)) + "\n\n",
        yaml.safe_dump(SAMPLE),
    ],
    ids=["wrapped", "loop", "joined", "yaml"],
)
def test_schedules_read_the_same_however_they_were_gathered(text):
    assert read_schedules(text) == SAMPLE


@pytest.mark.parametrize(("text", "cause"), [(" \n", "empty"), ('{"Name": "a"}\n{"Name":\n', "line 3")])
def test_a_broken_file_is_an_error_that_says_where(text, cause):
    with pytest.raises(Invalid, match=cause):
        read_schedules(text)


def test_the_account_is_read_page_by_page_and_an_unreadable_schedule_gets_a_verdict():
    client = boto3.client("scheduler")
    gone, hidden, good = ({"Name": name, "GroupName": "ops"} for name in ("gone", "hidden", "good"))
    reply = schedule("good", "ops", EndDate=datetime(2027, 6, 2, tzinfo=UTC))
    reply["Target"]["RoleArn"] = "arn:aws:iam::111122223333:role/r"
    with Stubber(client) as stub:
        stub.add_response("list_schedules", {"Schedules": [gone, hidden], "NextToken": "2"}, {})
        stub.add_client_error("get_schedule", "ResourceNotFoundException")
        stub.add_client_error("get_schedule", "AccessDeniedException")
        stub.add_response("list_schedules", {"Schedules": [good]}, {"NextToken": "2"})
        stub.add_response("get_schedule", reply, good)
        result = import_eventbridge(fetch_schedules(client), CHECK, now=NOW)
        stub.add_client_error("list_schedules", "AccessDeniedException")
        with pytest.raises(ConfigurationError, match="scheduler:ListSchedules"):
            list(fetch_schedules(client))
    assert [verdict.kind for verdict in result.verdicts] == ["left out", "refused", "imported"]
    assert due_times(result.jobs["ops.good"]) == ["2027-06-01T09:00:00Z"]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "text",
    [
        yaml.safe_dump(SAMPLE, explicit_start=True),
        yaml.safe_dump_all(SAMPLE, explicit_start=True, explicit_end=True),
        yaml.safe_dump({"Schedules": SAMPLE}, version=(1, 1)),
        yaml.safe_dump([{"Schedules": SAMPLE[:2]}, {"Schedules": SAMPLE[2:]}]),
        "--- # saved today\n" + yaml.safe_dump(SAMPLE),
        yaml.safe_dump({"Schedules": SAMPLE}).replace("Schedules:", '"Schedules":'),
    ],
    ids=["marker", "documents", "directive", "pages", "comment", "quoted key"],
)
def test_yaml_is_read_however_it_starts_and_whatever_ends_its_lines(text, newline):
    assert read_schedules(text.replace("\n", newline)) == SAMPLE


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("---\nName: [a\n", "not valid YAML"),
        ('{"Name": \u201ca\u201d}', "not valid JSON"),
        ('// saved\n{"Name": "a"}', "JSON has no comments"),
        ("- Name:\xa0a\n  State: b", "line 1 has a no-break space"),
    ],
)
def test_a_syntax_error_is_told_in_the_terms_of_the_files_own_format(text, cause):
    with pytest.raises(Invalid, match=cause):
        read_schedules(text)
