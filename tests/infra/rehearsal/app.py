"""The rehearsal's CDK app: the stand-alone stack, two teams, and the bends that the emulator needs.

It writes three assemblies under the folder that it is given: `upgrade`, which has more shards than the
release's; `broken`, the same with a last resource that is refused; and `failing`, a new stack with one.
"""

import shutil
import sys
from pathlib import Path

from aws_cdk import App, CfnOutput, CliCredentialsStackSynthesizer, Stack
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_iam as iam
from aws_cdk import aws_logs as logs
from aws_cdk import aws_sns as sns
from aws_cdk import aws_sqs as sqs
from aws_cdk.aws_sns_subscriptions import SqsSubscription

from duly_cdk import bundle
from duly_cdk.standalone.settings import read_settings
from duly_cdk.standalone.stack import DulyStack
from tests.infra.rehearsal.archive import ARCHIVE

KEYS = {"duly:api_keys": True, "duly:api_key_concurrency": "unreserved"}


def new_app(folder):
    # With IAM enforced, ministack denies the bootstrap's publishing role its bucket. So deploy as the caller.
    return App(outdir=str(folder), default_stack_synthesizer=CliCredentialsStackSynthesizer())


def add_refused_job(stack):
    namespace = stack.scheduler.namespace("billing")
    job = namespace.add_job("refused", schedule={"every": "1h"}, target={"type": "noop"}, flow="missing")
    job.node.add_dependency(*map(stack.scheduler.node.find_child, ("Provisioned", "Functions", "Gateway")))


def synthesize_failing(folder):
    app = new_app(folder)
    stack = DulyStack(app, read_settings({"duly:stack_name": "Failing", "duly:monitoring": "minimal"}))
    add_refused_job(stack)
    bend(stack)
    app.synth()


def synthesize(folder, shards, declared, broken=False):
    app = new_app(folder)
    archive = {"duly:archive_bucket": f"arn:aws:s3:::{ARCHIVE}"}
    stack = DulyStack(app, read_settings({"duly:shards": shards} | KEYS | archive))
    billing, reports = stack.scheduler.namespace("billing"), stack.scheduler.namespace("reports")
    billing.add_alarms()
    queues = {name: sqs.Queue(stack, name) for name in ("Billing", "Reports", "Declared", "Notices")}
    queues["Billing"].grant_send_messages(billing)
    queues["Reports"].grant_send_messages(reports)
    stack.scheduler.notice_topic.add_subscription(
        SqsSubscription(queues["Notices"], raw_message_delivery=True)
    )
    for name, queue in queues.items():
        CfnOutput(stack, f"{name}Url", value=queue.queue_url)
        CfnOutput(stack, f"{name}Arn", value=queue.queue_arn)
    for name, grant in {
        "Manager": billing.grant_manage,
        "Reader": billing.grant_read,
        "Admin": stack.scheduler.grant_admin,
    }.items():
        role = iam.Role(stack, name, assumed_by=iam.AccountRootPrincipal())
        grant(role)
        CfnOutput(stack, f"{name}Role", value=role.role_arn)
    for job in declared:
        payload = {"queue": queues["Declared"].queue_name, "nothing": None}
        billing.add_job(job, schedule={"every": "5s"}, target=queues["Declared"], payload=payload)
    if broken:
        add_refused_job(stack)
    bend(stack)
    app.synth()


def bend(stack):
    for construct in stack.node.find_all():
        # ministack does not know saved queries, and speaks plain HTTP, which Duly's queues and topics refuse.
        tls_only = (
            isinstance(construct, sqs.CfnQueuePolicy | sns.CfnTopicPolicy)
            and "/Scheduler/" in construct.node.path
        )
        if tls_only or isinstance(construct, logs.CfnQueryDefinition):
            construct.node.scope.node.try_remove_child(construct.node.id)
        # It has no metric math. It emits no metrics, so the rehearsal proves nothing about alarms either way.
        if isinstance(construct, cloudwatch.CfnAlarm) and construct.metrics:
            construct.metrics = None
            construct.namespace, construct.metric_name = "Rehearsal", "Unused"
            construct.statistic, construct.period = "Sum", 60
        # AWS allows a batch under the rights for its entries, and ministack wants it named.
        if isinstance(construct, iam.CfnPolicy):
            statements = Stack.of(construct).resolve(construct.policy_document)["Statement"]
            for statement in [each for each in statements if each["Effect"] == "Allow"]:
                actions = (
                    statement["Action"] if isinstance(statement["Action"], list) else [statement["Action"]]
                )
                batches = [
                    f"{each}Batch" for each in actions if each in ("sqs:SendMessage", "sqs:DeleteMessage")
                ]
                statement["Action"] = [*actions, *batches]
                if "dynamodb:PartiQLUpdate" in actions:
                    statements.append(
                        {"Effect": "Allow", "Action": "dynamodb:BatchExecuteStatement", "Resource": "*"}
                    )
            construct.add_property_override("PolicyDocument.Statement", statements)


if __name__ == "__main__":
    # ministack runs functions on its own interpreter.
    bundle.LAMBDA = bundle.Platform(f"{sys.version_info.major}.{sys.version_info.minor}", None)
    code = bundle.build(Path(sys.argv[1], "code"), bundle.LAMBDA)
    bundle.build = lambda folder, platform: shutil.copy(code, folder)  # The same bytes for all three.
    synthesize(Path(sys.argv[1], "broken"), shards=4, declared=["kept", "added"], broken=True)
    synthesize(Path(sys.argv[1], "upgrade"), shards=4, declared=["kept", "added"])
    synthesize_failing(Path(sys.argv[1], "failing"))
