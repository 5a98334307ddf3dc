import json
import re
from pathlib import Path

import pytest

import duly
from duly.adapters.telemetry import PowertoolsTelemetry
from duly.core.metrics import Metric
from tests.infra.stacks import configured, default, minimal, platform, text

RUNBOOK = Path(__file__).parents[2] / "docs" / "runbook.md"
# The one dimension used for each service, and metrics that AWS publishes under that dimension alone.
AWS_PUBLISHES = {
    ("AWS/Lambda", "FunctionName", "AWS::Lambda::Function"): (
        "Invocations Errors Throttles Duration ConcurrentExecutions RecursiveInvocationsDropped"
    ),
    ("AWS/SQS", "QueueName", "AWS::SQS::Queue"): (
        "ApproximateNumberOfMessagesVisible ApproximateAgeOfOldestMessage NumberOfMessagesSent"
    ),
    ("AWS/DynamoDB", "TableName", "AWS::DynamoDB::Table"): "ReadThrottleEvents WriteThrottleEvents",
    ("AWS/ApiGateway", "ApiId", "AWS::ApiGatewayV2::Api"): "Count 4xx 5xx Latency",
}


def alarms():
    return list(default().of_type("AWS::CloudWatch::Alarm").values())


def widgets():
    return json.loads(text(default().one("AWS::CloudWatch::Dashboard")["DashboardBody"]))["widgets"]


def metrics_in_alarms():
    found = []
    for alarm in alarms():
        terms = [each["MetricStat"]["Metric"] for each in alarm.get("Metrics", []) if "MetricStat" in each]
        for metric in terms or [alarm]:
            dimensions = [
                part for each in metric["Dimensions"] for part in (each["Name"], text(each["Value"]))
            ]
            found.append((metric["Namespace"], metric["MetricName"], *dimensions))
    return found


def metrics_on_dashboard():
    rows = [row for widget in widgets() for row in widget["properties"].get("metrics", [])]
    return [tuple(part for part in row if isinstance(part, str)) for row in rows]


@pytest.fixture
def emitted(capsys):
    """What the real adapter writes, as deployed, for each metric that the code measures."""
    package = Path(duly.__file__).parent
    source = "".join(file.read_text() for file in package.rglob("*.py") if file.parent.name != "local")
    (scheduler,) = {
        function["Environment"]["Variables"]["DULY_SCHEDULER"]
        for function in default().of_type("AWS::Lambda::Function").values()
    }
    telemetry = PowertoolsTelemetry(scheduler)
    for name in set(re.findall(r"\bMetric\.([A-Z_]+)\b", source)):
        telemetry.measure(Metric[name], 1)
    capsys.readouterr()
    telemetry.flush()
    line = json.loads(capsys.readouterr().out)
    return {
        (group["Namespace"], metric["Name"], *(part for name in names for part in (name, line[name])))
        for group in line["_aws"]["CloudWatchMetrics"]
        for names in group["Dimensions"]
        for metric in group["Metrics"]
    }


def test_every_metric_shown_or_watched_is_emitted_or_published_with_the_same_dimensions(emitted):
    published = {
        (namespace, name, dimension, text({"Ref": id}))
        for (namespace, dimension, type), names in AWS_PUBLISHES.items()
        for name in names.split()
        for id in default().of_type(type)
    }
    indexes = {
        ("AWS/DynamoDB", name, "GlobalSecondaryIndexName", index["IndexName"], "TableName", text({"Ref": id}))
        for id, table in default().of_type("AWS::DynamoDB::Table").items()
        for index in table["GlobalSecondaryIndexes"]
        for name in ("ReadThrottleEvents", "WriteThrottleEvents")
    }
    assert {*metrics_in_alarms(), *metrics_on_dashboard()} - emitted - published == indexes


@pytest.mark.parametrize(
    ("partition", "host"),
    [
        ("aws", "console.aws.amazon.com"),
        ("aws-cn", "console.amazonaws.cn"),
        ("aws-us-gov", "console.amazonaws-us-gov.com"),
    ],
)
def test_the_dashboards_address_is_in_the_partitions_own_console(partition, host):
    document = default().document
    found = document["Outputs"]["DashboardUrl"]["Value"]["Fn::Join"][1][1]
    while isinstance(found, dict):
        condition, yes, no = found["Fn::If"]
        holds = document["Conditions"][condition] == {"Fn::Equals": [{"Ref": "AWS::Partition"}, partition]}
        found = yes if holds else no
    assert found == host


def test_every_alarm_also_says_when_it_is_over():
    assert [alarm["OKActions"] for alarm in alarms()] == [alarm["AlarmActions"] for alarm in alarms()]


def test_minimal_monitoring_keeps_only_the_alarm_on_silence():
    alarm = minimal().one("AWS::CloudWatch::Alarm")
    assert (alarm["MetricName"], text(alarm["AlarmActions"][0])) == ("Sweeps", "<SchedulerAlarmsTopic>")
    assert not minimal().of_type("AWS::CloudWatch::Dashboard") | minimal().of_type("AWS::KMS::Key")


def test_every_metric_that_is_paid_for_is_on_the_dashboard(emitted):
    assert len(emitted) == len(Metric)
    assert emitted <= set(metrics_on_dashboard())


def test_the_dashboard_asks_its_three_questions_in_order():
    headings = sorted(
        (each["y"], each["properties"]["markdown"]) for each in widgets() if each["type"] == "text"
    )
    assert [title for _, title in headings] == [
        "## Is it on time?",
        "## Is anything failing?",
        "## Is it keeping up?",
    ]


def test_silence_alarms_and_no_other_alarm_fires_for_want_of_data():
    breaching = [alarm for alarm in alarms() if alarm["TreatMissingData"] != "notBreaching"]
    assert [(alarm["MetricName"], alarm["TreatMissingData"]) for alarm in breaching] == [
        ("Sweeps", "breaching")
    ]


def test_every_alarm_names_a_section_of_the_runbook():
    sections = {
        title.lower().replace(" ", "-") for title in re.findall(r"^### (.+)", RUNBOOK.read_text(), re.M)
    }
    every = configured().of_type("AWS::CloudWatch::Alarm").values()
    assert {alarm["AlarmDescription"].partition("docs/runbook.md#")[2] for alarm in every} == sections


def test_every_alarm_notifies_a_topic_that_cloudwatch_may_publish_to():
    assert {text(action) for alarm in alarms() for action in alarm["AlarmActions"]} == {
        "<SchedulerAlarmsTopic>"
    }
    key = default().one("AWS::KMS::Key")["KeyPolicy"]
    topic = default().one("AWS::SNS::TopicPolicy", "SchedulerAlarms")["PolicyDocument"]
    allowed = [
        statement["Action"]
        for statement in key["Statement"] + topic["Statement"]
        if statement["Principal"] == {"Service": "cloudwatch.amazonaws.com"}
    ]
    assert allowed == [["kms:Decrypt", "kms:GenerateDataKey*"], "sns:Publish"]
    email = platform().one("AWS::SNS::Subscription")
    assert (email["Endpoint"], text(email["TopicArn"])) == ("oncall@example.com", "<LargeAlarmsTopic>")


def test_saved_queries_read_only_fields_that_the_engine_logs():
    reporting = (Path(duly.__file__).parent / "engine/store/log_lines.py").read_text()
    logged = {*re.findall(r"^ +(\w+)=", reporting, re.M), "message"}
    queries = [each["QueryString"] for each in default().of_type("AWS::Logs::QueryDefinition").values()]
    about_runs = " ".join(query for query in queries if 'message = "run"' in query)
    read = re.findall(r"\((\w+)|(\w+) =|by (\w+), (\w+)", about_runs)
    fields = {field for groups in read for field in groups if field}
    assert {"duration", "job_id", "reason"} <= fields <= logged


def test_the_errors_alarm_looks_back_past_the_start_of_the_longest_invocation():
    (alarm,) = [each for each in alarms() if "runbook.md#function-errors" in each["AlarmDescription"]]
    periods = {each["MetricStat"]["Period"] for each in alarm["Metrics"] if "MetricStat" in each}
    longest = max(each["Timeout"] for each in default().of_type("AWS::Lambda::Function").values())
    assert (alarm["EvaluationPeriods"] - alarm["DatapointsToAlarm"]) * min(periods) > longest
