"""The right to follow a run's work comes with the target."""

import json
from functools import cache

from aws_cdk import Stack
from aws_cdk import aws_stepfunctions as stepfunctions

from duly_cdk import Scheduler
from tests.infra import stacks

DAILY = {"cron": "0 9 * * *"}
THERE = "arn:aws:states:eu-west-1:111122223333"


@cache
def app():
    def build(app):
        stack = Stack(app, "Tracked")
        billing = Scheduler(stack, "Scheduler").namespace("billing")
        body = stepfunctions.DefinitionBody.from_chainable(stepfunctions.Pass(stack, "UserStep"))
        billing.add_target("own", stepfunctions.StateMachine(stack, "UserMachine", definition_body=body))
        billing.add_job("named", schedule=DAILY, target="target:own", timeout="2h")
        billing.add_job("alias", schedule=DAILY, target=f"{THERE}:stateMachine:close:live")
        task = {"type": "aws", "service": "ecs", "action": "RunTask"}
        billing.add_job("task", schedule=DAILY, target=task, payload={"taskDefinition": "export"})

    return stacks.synthesize(build)


def test_a_namespace_may_look_at_its_machines_executions_and_at_tasks():
    policy = stacks.Template(app(), "Tracked").one("AWS::IAM::Policy", "SchedulerNamespacebilling")
    granted = {}
    for each in policy["PolicyDocument"]["Statement"]:
        for action in stacks.listed(each["Action"]):
            granted.setdefault(action, []).extend(map(json.dumps, stacks.listed(each["Resource"])))
    own, alias = granted["states:DescribeExecution"]
    assert '":execution:", {"Fn::Select": [6, {"Fn::Split": [":", {"Ref": "UserMachine' in own
    assert alias == f'"{THERE}:execution:close:*"'
    assert granted["ecs:DescribeTasks"][0].endswith('":task/*"]]}')
    assert granted["ecs:DescribeTaskDefinition"] == ['"*"']


def test_cdk_nag_finds_no_fault_with_those_grants():
    assert {path for _, path in stacks.findings(app()) if "/User" not in path} == set()
