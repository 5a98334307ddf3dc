"""The apps that the template tests read. Each is synthesized once in a process, most under cdk-nag."""

import json
import tempfile
from datetime import date
from functools import cache
from pathlib import Path

from aws_cdk import App, Duration, Stack, Validations
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_events as events
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_logs as logs
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_secretsmanager as secretsmanager
from aws_cdk import aws_sns as sns
from aws_cdk import aws_sqs as sqs
from aws_cdk import aws_stepfunctions as stepfunctions
from cdk_nag import AwsSolutionsChecks

from duly_cdk import Scheduler
from duly_cdk.standalone.settings import read_settings
from duly_cdk.standalone.stack import DulyStack
from tests.infra.templates_of import without_code

DAILY = {"cron": "0 9 * * *"}
THERE = "us-east-1:111122223333"
STREAM = f"arn:aws:dynamodb:{THERE}:table/duly-restored/stream/2027-03-01T15:00:00.000"
CONTEXT = {
    "duly:stack_name": "Jobs",
    "duly:shards": "3",
    "duly:executor_concurrency": 40,
    "duly:api_concurrency": 25,
    "duly:callback_requests_per_second": 30,
    "duly:history_retention": "90d",
    "duly:log_retention": "7d",
    "duly:vpc": json.dumps(
        {"id": "vpc-0abc1234", "subnet_ids": ["subnet-0abc1234"], "security_group_ids": ["sg-0abc1234"]}
    ),
    "duly:allowed_ranges": ["10.0.0.0/16"],
    "duly:encryption_key": f"arn:aws:kms:{THERE}:key/11111111-2222-3333-4444-555555555555",
    "duly:alarm_topic": f"arn:aws:sns:{THERE}:pager",
    "duly:restored_table": {"name": "duly-restored", "at": "2027-03-01T14:30:00Z", "stream_arn": STREAM},
    "duly:archive_bucket": "arn:aws:s3:::audit-trail",
    "duly:admins": ["ops"],
    "duly:namespaces": {
        "billing": {
            "grants": [f"arn:aws:sns:{THERE}:invoices"],
            "managers": ["billing-service"],
            "readers": ["support", "ops"],
            "managed_policies": True,
            "alarm_topic": f"arn:aws:sns:{THERE}:billing-pager",
            "jobs": {"nightly": {"schedule": DAILY, "target": f"arn:aws:sqs:{THERE}:nightly"}},
        }
    },
}

_scratch = tempfile.TemporaryDirectory(prefix="duly-stacks-")


def new_app():
    """Without the CDK's linter, which only warns. `synthesize` is for tests that read its report."""
    return App(outdir=tempfile.mkdtemp(dir=_scratch.name), builtin_cloud_formation_validation=False)


class Template:
    def __init__(self, app, name):
        self.path = Path(app.outdir, f"{name}.template.json")
        self.document = json.loads(self.path.read_text())
        self.resources = self.document["Resources"]

    def of_type(self, type, prefix=""):
        """Properties by logical id."""
        return {
            id: resource.get("Properties", {})
            for id, resource in self.resources.items()
            if resource["Type"] == type and id.startswith(prefix)
        }

    def one(self, type, prefix=""):
        (found,) = self.of_type(type, prefix).values()
        return found

    def function(self, name, scheduler="Scheduler"):
        return self.one("AWS::Lambda::Function", f"{scheduler}Functions{name}Function")

    def environment(self, name, scheduler="Scheduler"):
        variables = self.function(name, scheduler)["Environment"]["Variables"]
        return {key: text(value) for key, value in variables.items()}

    def rights(self, prefix, effect="Allow"):
        """Each (action, resource) in the policies whose logical ids start so."""
        return {
            (action, text(resource))
            for type in ("AWS::IAM::Policy", "AWS::IAM::ManagedPolicy")
            for policy in self.of_type(type, prefix).values()
            for statement in policy["PolicyDocument"]["Statement"]
            if statement["Effect"] == effect
            for action in listed(statement["Action"])
            for resource in listed(statement["Resource"])
        }


def listed(value):
    return value if isinstance(value, list) else [value]


def text(value):
    """A template's value with each reference shown as <name>, less its hash."""
    match value:
        case {"Fn::Join": [separator, parts]}:
            return separator.join(map(text, parts))
        case {"Ref": str(name)} if name.startswith("AWS::"):
            return f"<{name.removeprefix('AWS::')}>"
        case {"Ref": name} | {"Fn::GetAtt": [name, _]}:
            return f"<{name[:-8]}>"
        case {"Fn::ImportValue": _}:
            return "<imported>"
    assert isinstance(value, str), value
    return value


def findings(app):
    """What cdk-nag and the CDK itself report, less what is acknowledged, as (rule, construct path)."""
    report = json.loads(Path(app.outdir, "validation-report.json").read_text())
    return {
        (violation["ruleName"], construct["constructPath"])
        for plugin in report["pluginReports"]
        for violation in plugin["violations"]
        if violation["severity"] != "info"
        for construct in violation["violatingConstructs"]
    }


def synthesize(build):
    # The report is wanted, rather than an exception at the first finding.
    app = App(
        outdir=tempfile.mkdtemp(dir=_scratch.name),
        context={"@aws-cdk/core:failSynthOnValidationErrors": False},
    )
    with without_code():
        build(app)
    Validations.of(app).add_plugins(AwsSolutionsChecks(app))
    app.synth()
    return app


@cache
def default_app():
    return synthesize(lambda app: DulyStack(app, read_settings({})))


@cache
def context_app():
    return synthesize(lambda app: DulyStack(app, read_settings(CONTEXT)))


@cache
def minimal():
    app = new_app()
    DulyStack(app, read_settings({"duly:monitoring": "minimal"}))
    app.synth()
    return Template(app, "Duly")


@cache
def own_app():
    """Two schedulers in a user's stack, one with every option, and a team's stack that uses one."""
    return synthesize(_build_own)


def _build_own(app):
    stack = Stack(app, "Platform")
    vpc = ec2.Vpc(stack, "UserVpc", max_azs=1)
    large = Scheduler(
        stack,
        "Large",
        peak_runs_per_second=1000,
        executor_concurrency=125,
        history_retention=Duration.days(7),
        log_retention=logs.RetentionDays.ONE_WEEK,
        vpc=vpc,
        allowed_ranges=[vpc.vpc_cidr_block, "192.168.0.0/24"],
        encryption_key=kms.Key(stack, "UserKey", enable_key_rotation=True),
        alarm_email="oncall@example.com",
        archive_bucket=s3.Bucket(stack, "UserArchive", encryption=s3.BucketEncryption.KMS),
    )
    small = Scheduler(stack, "Small")
    small.namespace("billing")

    billing = large.namespace("billing")
    billing.grant_manage(_role(stack, "UserManager"))
    billing.grant_read(_role(stack, "UserReader"))
    large.grant_admin(_role(stack, "UserAdmin"))
    queue = sqs.Queue(stack, "UserQueue")
    function = lambda_.Function.from_function_arn(
        stack, "UserFunction", f"arn:aws:lambda:{THERE}:function:close"
    )
    machine = stepfunctions.StateMachine.from_state_machine_name(stack, "UserMachine", "close")
    payload = {"queue": queue.queue_url, "none": None, "big": 2**70, "list": [1.5, 'a"b']}
    billing.add_job("queue", schedule=DAILY, target=queue, payload=payload, timeout=Duration.minutes(1))
    billing.add_job("topic", schedule=DAILY, target=sns.Topic(stack, "UserTopic"))
    billing.add_job("function", schedule=DAILY, target=function, target_options={"invocation": "async"})
    billing.add_job("bus", schedule=DAILY, target=events.EventBus(stack, "UserBus"))
    billing.add_job("machine", schedule=DAILY, target=machine)
    billing.add_job("url", schedule=DAILY, target="https://sqs.us-east-1.amazonaws.com/111122223333/named")
    secrets = {"Authorization": secretsmanager.Secret(stack, "UserSecret"), "X-Key": "billing/key"}
    billing.add_job(
        "http", schedule=DAILY, target=f"{small.api_url}/hook", target_options={"secret_headers": secrets}
    )

    crm = {"target": "target:crm", "target_options": {"path": "/remind"}}
    webhook = {"type": "http", "secret_url": secretsmanager.Secret(stack, "UserWebhook")}
    billing.add_subscription("chat", webhook, format="slack")
    pager = {"format": "pagerduty", "secret_routing_key": (secretsmanager.Secret(stack, "UserPager"), "key")}
    billing.add_subscription("pager", "https://events.pagerduty.com/v2/enqueue", **pager)
    billing.add_subscription("named", on=["failing"], **crm)
    billing.add_flow("early", rate=5)
    billing.add_job("named", schedule=DAILY | {"exclude": "closed"}, flow="early", **crm)
    billing.add_calendar("closed", [date(2027, 12, 25)], weekdays=["SUN"])
    # A secret under Duly's own key makes that key's policy name the namespace's role.
    secret = secretsmanager.Secret(stack, "UserClient", encryption_key=stack.node.find_child("UserKey"))
    auth = {"type": "oauth2", "token_url": f"{small.api_url}/t", "client_id": "a", "client_secret": secret}
    billing.add_target("crm", "https://crm.example.com", target_options={"auth": auth})
    call = {"type": "aws", "service": "ecs", "action": "RunTask"}
    billing.add_job("call", schedule=DAILY, target=call, payload={"taskDefinition": queue.queue_name})

    team = Stack(app, "Team")
    reports = large.namespace("reports", scope=team)
    reports.add_job("weekly", schedule=DAILY, target=sqs.Queue(team, "UserQueue"))
    sqs.Queue(team, "UserOther").grant_send_messages(large.namespace("reports"))
    reports.add_alarms(alarm_email="reports@example.com")
    reports.grant_manage(_role(team, "UserManager"))


def _role(stack, id):
    return iam.Role(stack, id, assumed_by=iam.AccountRootPrincipal())


def default():
    return Template(default_app(), "Duly")


def configured():
    return Template(context_app(), "Jobs")


def platform():
    return Template(own_app(), "Platform")


def team():
    return Template(own_app(), "Team")
