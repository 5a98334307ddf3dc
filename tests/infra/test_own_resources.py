"""What every namespace's role is denied."""

import re

from tests.infra.stacks import configured, platform, team, text

KINDS = {
    "AWS::DynamoDB::Table",
    "AWS::SQS::Queue",
    "AWS::KinesisFirehose::DeliveryStream",
    "AWS::SNS::Topic",
    "AWS::Logs::LogGroup",
    "AWS::Lambda::Function",
    "AWS::Lambda::EventSourceMapping",
    "AWS::Events::Rule",
    "AWS::IAM::Role",
    "AWS::ApiGatewayV2::Api",
}


def policies(template, scheduler):
    return template.of_type("AWS::IAM::ManagedPolicy", f"{scheduler}OwnResources").values()


def denied(policy):
    """The resources on which every action is denied."""
    (statement,) = (each for each in policy["PolicyDocument"]["Statement"] if "Action" in each)
    assert (statement["Effect"], statement["Action"]) == ("Deny", "*")
    return [text(each) for each in statement["Resource"]]


def test_every_resource_of_the_scheduler_is_denied_but_doctors_queue_and_the_alarm_topic():
    arns = [arn for policy in policies(platform(), "Large") for arn in denied(policy)]
    own = {
        id[:-8]
        for id, resource in platform().resources.items()
        if resource["Type"] in KINDS and id.startswith("Large") and not id.startswith("LargeNamespace")
    }
    named = set(re.findall(r"<(\w+)>", " ".join(arns))) - {"Partition", "Region", "AccountId"}
    assert named == own - {"LargeDoctorQueue", "LargeAlarmsTopic"}
    assert "<LargeStoreTable>/*" in arns
    assert platform().environment("Executor", "Large")["DULY_NAMESPACE_ROLE_PREFIX"] + "*" in arns


def test_a_job_may_publish_to_the_alarm_topic_and_do_nothing_else_to_it():
    statements = [
        each for policy in policies(platform(), "Large") for each in policy["PolicyDocument"]["Statement"]
    ]
    (only,) = (each for each in statements if "NotAction" in each)
    assert (only["Effect"], only["NotAction"]) == ("Deny", "sns:Publish")
    assert text(only["Resource"]) == "<LargeAlarmsTopic>"


def test_a_restored_table_is_denied_too():
    arns = [arn for policy in policies(configured(), "Scheduler") for arn in denied(policy)]
    assert len([arn for arn in arns if "table/duly-restored" in arn]) == 2


def test_each_namespace_has_both_policies_in_whichever_stack_it_is():
    roles = [[text(role) for role in policy["Roles"]] for policy in policies(platform(), "Large")]
    assert roles == [["<LargeNamespacedulydoctorRole>", "<LargeNamespacebillingRole>"]] * 2
    assert len(team().one("AWS::IAM::Role", "Largereports")["ManagedPolicyArns"]) == 2


def test_each_policy_fits_iams_limit_with_the_longest_names():
    # A generated name is the stack's name, the logical id and a suffix, cut to what the service allows.
    longest = {"Messaging": 80, "Functions": 64, "Doctor": 64, "Gateway": 10}

    def length(arn):
        name = re.search(r"<Large(\w+)>", arn)
        if not name:
            return len(arn) + 20
        capped = [most for unit, most in longest.items() if name[1].startswith(unit) and "Notices" not in arn]
        return 75 + (capped[0] if capped else 128 + len(name[0]) + 8 + 14)

    for policy in policies(platform(), "Large"):
        frame = 100 + 60 + length("<LargeAlarmsTopic>")
        assert frame + sum(length(arn) + 3 for arn in denied(policy)) <= 6144
