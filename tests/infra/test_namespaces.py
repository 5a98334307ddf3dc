import json
import re
from fnmatch import fnmatchcase

import pytest
from aws_cdk import Stack
from aws_cdk import aws_iam as iam
from aws_cdk import aws_secretsmanager as secretsmanager
from aws_cdk.assertions import Template

from duly.api import grants
from duly_cdk.http_api import routes
from duly_cdk.namespaces.access import read_target
from tests.infra.stacks import THERE, configured, default, platform, team, text

API = "arn:<Partition>:execute-api:<Region>:<AccountId>:<LargeGatewayApi>/$default/"
BILLING = "/v1/namespaces/billing"


def may(caller, request):
    """As IAM decides: `*` matches any text, slashes included."""
    method, path = request.split()
    rights = platform().rights(f"User{caller}")
    return any(
        fnmatchcase(f"{API}{method}{path}", arn) for action, arn in rights if action == "execute-api:Invoke"
    )


@pytest.mark.parametrize(
    ("request_", "callers"),
    [
        (f"GET {BILLING}/jobs", "Reader Manager"),
        (f"GET {BILLING}/jobs/x/runs/y", "Reader Manager"),
        (f"GET {BILLING}/jobs/signing-key", "Reader Manager"),
        (f"GET {BILLING}/flows/signing-key", "Reader Manager"),
        (f"GET {BILLING}/failed-runs", "Reader Manager"),
        (f"GET {BILLING}/maintenance", "Reader Manager"),
        (f"PUT {BILLING}/maintenance", "Manager"),
        (f"GET {BILLING}/runs", "Reader Manager"),
        (f"GET {BILLING}/upcoming", "Reader Manager"),
        (f"GET {BILLING}/calendars", "Reader Manager"),
        ("GET /v1/health", "Reader Manager"),
        ("POST /v1/preview", "Reader Manager"),
        (f"GET {BILLING}/signing-key", "Manager"),
        (f"POST {BILLING}/signing-key/rotate", "Manager"),
        (f"PUT {BILLING}/jobs/GET", "Manager"),
        (f"PATCH {BILLING}/jobs/x", "Manager"),
        (f"DELETE {BILLING}/jobs/x", "Manager"),
        (f"POST {BILLING}/failed-runs/redrive", "Manager"),
        ("GET /v1/namespaces/billing-eu/jobs", ""),
        ("GET /v1/namespaces/reports/jobs/billing/runs", ""),
        ("GET /v1/namespaces/reports/jobs/v1/namespaces/billing/jobs", ""),
        ("PUT /v1/namespaces/reports/jobs/GET/v1/namespaces/billing/jobs/x", ""),
        ("GET /v1/namespaces/jobs/signing-key", ""),
        ("PUT /v1/admin/namespaces/billing", ""),
    ],
)
def test_a_caller_reaches_only_what_it_was_granted(request_, callers):
    assert [caller for caller in ("Reader", "Manager") if may(caller, request_)] == callers.split()
    assert may("Admin", request_)


def test_each_route_of_a_namespace_is_granted_and_a_reader_may_get_all_but_credentials():
    for key in routes.SIGNED:
        request = re.sub(r"{\w+}", "x", key.replace("{namespace}", "billing"))
        assert may("Admin", request)
        assert may("Manager", request) == ("/v1/admin/" not in key), key
        if key.startswith("GET /v1/namespaces/"):
            assert may("Reader", request) == ("subscriptions" not in key and "signing-key" not in key), key


def test_a_permission_set_can_attach_the_same_rights_by_name():
    template = configured()
    policies = template.of_type("AWS::IAM::ManagedPolicy").values()
    by_name = {
        text(each["ManagedPolicyName"]): each["PolicyDocument"]
        for each in policies
        if "ManagedPolicyName" in each
    }
    for output, name, callers in [
        ("AdminPolicy", "admin", None),
        ("ManagePolicybilling", "manage-billing", "Callerbillingservice"),
        ("ReadPolicybilling", "read-billing", "Callersupport"),
    ]:
        assert text(template.document["Outputs"][output]["Value"]) == f"duly-Jobs-<Region>-{name}"
        document = by_name[f"duly-Jobs-<Region>-{name}"]
        if callers:
            assert document == template.one("AWS::IAM::ManagedPolicy", callers)["PolicyDocument"]
        else:
            assert "$default/PUT/v1/*" in json.dumps(document)


def test_the_role_that_doctor_assumes_can_only_list_doctors_own_jobs():
    paths = {arn.partition("$default/")[2] for _, arn in default().rights("SchedulerDoctorCaller")}
    assert paths == {"GET/v1/namespaces/duly-doctor/jobs", *grants.SHARED}


def test_only_its_schedulers_executor_may_act_as_a_namespace():
    template = platform()
    role = template.one("AWS::IAM::Role", "LargeNamespacebilling")
    (trust,) = role["AssumeRolePolicyDocument"]["Statement"]
    assert text(trust["Principal"]["AWS"]) == "<LargeFunctionsExecutorRole>"

    environment = template.environment("Executor", "Large")
    prefix = environment["DULY_NAMESPACE_ROLE_PREFIX"]
    assert f"{prefix}billing" == f"arn:<Partition>:iam::<AccountId>:role/{text(role['RoleName'])}"
    assumed = {arn for action, arn in template.rights("LargeFunctions") if action == "sts:AssumeRole"}
    assert assumed == {f"{prefix}billing", f"{prefix}reports", f"{prefix}duly-doctor"}
    for name in ("Api", "Executor", "DeclaredJobs"):
        assert template.environment(name, "Large")["DULY_NAMESPACES"] == "billing,duly-doctor,reports"


def test_the_longest_namespace_fits_a_role_name_in_the_longest_region():
    name = text(platform().one("AWS::IAM::Role", "LargeNamespacebilling")["RoleName"])
    assert len(name.replace("<Region>", "ap-southeast-2").replace("billing", "x" * 32)) <= 64


def test_a_declared_job_grants_its_namespace_the_target_and_the_secrets():
    assert platform().rights("LargeNamespacebilling") >= {
        ("sqs:SendMessage", "<UserQueue>"),
        ("sqs:SendMessage", f"arn:<Partition>:sqs:{THERE}:named"),
        ("sns:Publish", "<UserTopic>"),
        ("lambda:InvokeFunction", f"arn:aws:lambda:{THERE}:function:close"),
        ("events:PutEvents", "<UserBus>"),
        ("states:StartExecution", "arn:<Partition>:states:<Region>:<AccountId>:stateMachine:close"),
        ("secretsmanager:GetSecretValue", "<UserSecret>"),
        (
            "secretsmanager:GetSecretValue",
            "arn:<Partition>:secretsmanager:<Region>:<AccountId>:secret:billing/key-??????",
        ),
    }
    assert not [arn for _, arn in platform().rights("LargeFunctions") if "User" in arn and arn != "<UserKey>"]


def test_a_secrets_key_is_in_the_job_and_not_in_the_grant():
    stack = Stack()
    role = iam.Role(stack, "Role", assumed_by=iam.AccountRootPrincipal())
    arn = f"arn:aws:secretsmanager:{THERE}:secret:erp-AbCdEf"
    secret = secretsmanager.Secret.from_secret_complete_arn(stack, "Secret", arn.replace("erp", "crm"))
    headers = {"A": "billing/keys#a", "B": f"{arn}#b", "C": (secret, "c")}
    target = read_target("https://example.com/", {"secret_headers": headers})
    target.grant(role)
    assert target.document["secret_headers"] == headers | {"C": f"{secret.secret_arn}#c"}
    policy = json.dumps(Template.from_stack(stack).find_resources("AWS::IAM::Policy"))
    assert [
        name for name in ("billing/keys-??????", arn, secret.secret_arn) if f'{name}"' not in policy
    ] == []
    assert "#" not in policy


def test_a_declared_subscription_is_granted_its_secret_and_waits_for_the_target_that_it_names():
    template = platform()
    for secret in ("<UserWebhook>", "<UserPager>"):
        assert ("secretsmanager:GetSecretValue", secret) in template.rights("LargeNamespacebilling")
    properties = template.one("Custom::DulySubscription", "LargeNamespacebillingSubscriptionchat")
    assert json.loads(properties["Document"]) == {
        "format": "slack",
        "target": {"type": "http", "secret_url": None},
    }
    assert [text(each["Value"]) for each in properties["Resolved"]] == ["<UserWebhook>"]
    (named,) = (each for id, each in template.document["Resources"].items() if "Subscriptionnamed" in id)
    assert any("Targetcrm" in id for id in named["DependsOn"])


def test_a_declared_payload_keeps_what_the_cdk_would_drop_or_round():
    properties = platform().one("Custom::DulyJob", "LargeNamespacebillingJobqueue")
    job = json.loads(properties["Job"])
    assert job["payload"] == {"queue": None, "none": None, "big": 2**70, "list": [1.5, 'a"b']}
    assert job["timeout"] == 60
    assert {each["Path"]: text(each["Value"]) for each in properties["Resolved"]} == {
        '["payload", "queue"]': "<UserQueue>",
        '["target", "arn"]': "<UserQueue>",
    }


def test_a_declared_job_waits_for_its_grants_the_executor_and_the_job_before_it():
    template = platform()
    (id,) = template.of_type("Custom::DulyJob", "LargeNamespacebillingJobtopic")
    waits_for = {name[:-8] for name in template.resources[id]["DependsOn"]}
    assert waits_for >= {
        "LargeNamespacebillingRoleDefaultPolicy",
        "LargeFunctionsExecutorFunction",
        "LargeFunctionsExecutorRoleDefaultPolicy",
        "LargeNamespacebillingJobqueue",
    }


def test_a_namespace_in_a_teams_stack_leaves_the_schedulers_stack_free_of_it():
    assert {arn for action, arn in team().rights("Largereports") if action == "sqs:SendMessage"} == {
        "<UserQueue>",
        "<UserOther>",
    }
    assert team().one("Custom::DulyJob")["Table"] == "own"
    assert "Fn::ImportValue" not in json.dumps(platform().document)


def test_context_declares_namespaces_with_their_grants_callers_and_jobs():
    template = configured()
    assert template.rights("SchedulerNamespacebilling") == {
        ("events:DescribeEventBus", "*"),
        ("sns:Publish", f"arn:aws:sns:{THERE}:invoices"),
        ("sqs:SendMessage", f"arn:aws:sqs:{THERE}:nightly"),
    }
    for role, prefix, request in [
        ("billing-service", "Callerbillingservice", f"PUT{BILLING}/*"),
        ("support", "Callersupport", f"GET{BILLING}/jobs*"),
        ("ops", "Callerops", "PUT/v1/*"),
    ]:
        assert template.one("AWS::IAM::ManagedPolicy", prefix)["Roles"] == [role]
        assert ("execute-api:Invoke", API.replace("Large", "Scheduler") + request) in template.rights(prefix)
    assert not [arn for _, arn in template.rights("Callersupport") if "PUT" in arn]
