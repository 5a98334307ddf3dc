"""What the functions' environments hold once CloudFormation has filled in the names."""

import json
import re

import pytest

from duly_cdk.scheduler import _NAMES_LIMIT
from tests.infra import stacks

STACK, REGION, ACCOUNT = "s" * 128, "ap-southeast-2", "1" * 12
QUEUE = "q" * 80


def longest(reference, variable):
    """CloudFormation names a resource by its stack, its logical id and a random suffix."""
    generated = f"{STACK}-{reference}12345678-{'r' * 13}"
    if reference.endswith("Notices"):
        return f"arn:aws:sns:{REGION}:{ACCOUNT}:{generated}"
    if "Messaging" in reference:
        if variable == "DULY_OWN_ARNS":
            return f"arn:aws:sqs:{REGION}:{ACCOUNT}:{QUEUE}"
        return f"https://sqs.{REGION}.amazonaws.com/{ACCOUNT}/{QUEUE}"
    if "Gateway" in reference:
        return f"https://0123456789.execute-api.{REGION}.amazonaws.com"
    return {"Partition": "aws", "Region": REGION, "AccountId": ACCOUNT}.get(reference, generated)


def filled(variable, text):
    return re.sub(r"<(\w+)>", lambda found: longest(found[1], variable), text)


@pytest.mark.parametrize("function", ["Api", "Executor"])
def test_the_longest_names_fit_in_lambdas_4_kb(function):
    variables = {name: filled(name, text) for name, text in stacks.default().environment(function).items()}
    variables["DULY_SCHEDULER"] = f"{STACK}/Scheduler"
    variables["DULY_NAMESPACES"] += "," + "n" * _NAMES_LIMIT
    variables["DULY_WATCHED"] = ""  # Its names come out of the same limit.
    variables["DULY_RESTORED_AT"] = "2027-03-01T14:30:00Z"
    variables["DULY_ALLOWED_RANGES"] = ",".join(["192.168.100.0/24"] * 8)
    assert len(json.dumps(variables, separators=(",", ":"))) <= 4096


@pytest.mark.parametrize("function", ["Api", "Executor"])
def test_a_function_that_checks_targets_is_told_of_each_queue_and_the_topic(function):
    template = stacks.default()
    kinds = ("AWS::SQS::Queue", "AWS::SNS::Topic")
    own = {id[:-8] for kind in kinds for id in template.of_type(kind, "SchedulerMessaging")}
    named = re.findall(r"<(SchedulerMessaging\w+)>", " ".join(template.environment(function).values()))
    assert sorted(named) == sorted(own)
