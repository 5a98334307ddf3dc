"""The ways in: IAM, API keys and JWTs."""

import json
import re
from fnmatch import fnmatchcase
from functools import cache

import pytest
from aws_cdk import Stack
from aws_cdk.aws_apigatewayv2_authorizers import HttpJwtAuthorizer

from duly.core.errors import Invalid
from duly_cdk import Scheduler
from duly_cdk.standalone.settings import read_settings
from duly_cdk.standalone.stack import DulyStack
from tests.infra import stacks
from tests.infra.refusals import refusals
from tests.infra.stacks import Template, default, new_app, platform, text
from tests.support.access import ACCESS, ALLOWS, path_of

ROUTE, STAGE = "AWS::ApiGatewayV2::Route", "AWS::ApiGatewayV2::Stage"
JWT = {"issuer": "https://id.example.com", "audience": ["duly"]}


@cache
def keyed_app():
    return stacks.synthesize(lambda app: DulyStack(app, read_settings({"duly:api_keys": "true"})))


def keyed():
    return Template(keyed_app(), "Duly")


@pytest.mark.parametrize(("user", "role"), [("Reader", "read"), ("Manager", "manage"), ("Admin", "admin")])
@pytest.mark.parametrize("namespace", ["billing", "billing-eu"])
def test_an_iam_grant_opens_the_routes_of_its_role_and_no_other(user, role, namespace):
    rights = platform().rights(f"User{user}")
    patterns = [arn.partition("$default/")[2] for action, arn in rights if action == "execute-api:Invoke"]
    allowed = ALLOWS[role] if role == "admin" or namespace == "billing" else {"shared"}
    signed = {route: least for route, least in ACCESS.items() if least != "callback"}
    assert {
        route
        for route in signed
        if any(fnmatchcase(route.split()[0] + path_of(route, namespace), each) for each in patterns)
    } == {route for route, least in signed.items() if least in allowed}


def test_the_main_api_takes_no_unsigned_request_but_callbacks():
    guards = {route["RouteKey"]: route["AuthorizationType"] for route in default().of_type(ROUTE).values()}
    assert guards == {"ANY /{proxy+}": "AWS_IAM"} | {
        route: "NONE" if least == "callback" else "AWS_IAM" for route, least in ACCESS.items()
    }


def test_keys_are_off_by_default_and_turning_them_on_leaves_the_main_api_as_it_is():
    off, on = default(), keyed()
    assert not re.search("KeyApi|KeyGateway|ApiKeysUrl", json.dumps(off.document))
    for id, resource in off.resources.items():
        if id.startswith(("SchedulerGateway", "SchedulerFunctionsApi")):
            assert on.resources[id] == resource, id
    assert refusals(off.document, on.document) == refusals(on.document, off.document) == []
    assert stacks.findings(keyed_app()) == set()


def test_the_url_for_keys_reaches_only_the_function_that_checks_them():
    template = keyed()
    assert template.one(ROUTE, "SchedulerKeyGateway")["RouteKey"] == "ANY /{proxy+}"
    integration = template.one("AWS::ApiGatewayV2::Integration", "SchedulerKeyGateway")
    assert text(integration["IntegrationUri"]) == "<SchedulerFunctionsKeyApiFunction>"
    assert template.function("KeyApi")["Handler"] == "duly.handlers.key_api.handler"
    assert template.environment("KeyApi") == template.environment("Api")
    outputs = template.document["Outputs"]
    assert text(outputs["ApiKeysUrl"]["Value"]) == "<SchedulerKeyGatewayApi>"
    # Clients, the release's too, take the one output whose name contains this.
    assert [name for name in outputs if "ApiUrl" in name] == ["ApiUrl"]


def test_requests_with_bad_keys_have_one_throttle_and_a_hard_limit_on_concurrency():
    stage = keyed().one(STAGE, "SchedulerKeyGateway")
    assert stage["DefaultRouteSettings"] == {"ThrottlingRateLimit": 50, "ThrottlingBurstLimit": 50}
    assert keyed().function("KeyApi")["ReservedConcurrentExecutions"] == 10
    assert not re.search("(?i)header|authoriz|query", stage["AccessLogSettings"]["Format"])


def test_jobs_are_denied_the_api_for_keys_and_its_errors_raise_the_alarm():
    template = keyed()
    denied = json.dumps(template.one("AWS::IAM::ManagedPolicy", "SchedulerOwnResourcesControl"))
    assert "SchedulerKeyGatewayApi" in denied
    assert "SchedulerFunctionsKeyApiFunction" in denied
    alarm = template.one("AWS::CloudWatch::Alarm", "SchedulerAlarmsAPIerrors")
    assert {*re.findall(r"Scheduler(\w*)GatewayApi", json.dumps(alarm))} == {"", "Key"}


def built(**context):
    app = new_app()
    DulyStack(app, read_settings({f"duly:{name}": value for name, value in context.items()}))
    app.synth()
    return Template(app, "Duly")


def test_a_jwt_authorizer_without_a_claim_is_refused():
    with pytest.raises(Invalid, match=r"jwt_claim: is required .* every valid token"):
        built(jwt_authorizer=JWT)


def test_the_key_function_reserves_what_its_throttle_needs():
    template = built(api_keys=True, api_key_requests_per_second=200)
    assert template.function("KeyApi")["ReservedConcurrentExecutions"] == 40


def test_a_jwt_claim_reaches_the_api_and_a_small_account_can_reserve_nothing():
    jwt = JWT | {"claim": "scope", "resource_server": "duly"}
    template = built(jwt_authorizer=jwt, api_keys=True, api_key_concurrency="unreserved")
    environment = template.environment("Api")
    assert (environment["DULY_JWT_CLAIM"], environment["DULY_JWT_RESOURCE_SERVER"]) == ("scope", "duly")
    assert "ReservedConcurrentExecutions" not in template.function("KeyApi")


@pytest.mark.parametrize(
    ("props", "message"),
    [
        ({"api_keys": "false"}, "api_keys: must be True or False"),
        ({"api_key_concurrency": 5}, "api_key_concurrency: applies only with API keys"),
        ({"api_keys": True, "api_key_concurrency": 0}, "api_key_concurrency: must be a whole number"),
        ({"api_keys": True, "api_key_requests_per_second": "unreserved"}, "per_second: must be a whole"),
        ({"jwt_resource_server": "duly"}, "jwt_resource_server: .* needs jwt_claim too"),
        ({"jwt_claim": "groups"}, "jwt_claim: applies only with a JWT authorizer"),
        (
            {"jwt_claim": "", "authorizer": HttpJwtAuthorizer("Jwt", JWT["issuer"], jwt_audience=["a"])},
            "jwt_claim: '' is not a claim's name",
        ),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused(props, message):
    with pytest.raises(Invalid, match=message):
        Scheduler(Stack(new_app(), "Stack"), "Scheduler", **props)
