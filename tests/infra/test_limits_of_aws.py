"""What AWS refuses, and an emulator would let through."""

import json

import pytest
from aws_cdk import Stack

from duly_cdk import Scheduler
from duly_cdk.namespaces import namespace
from tests.infra.stacks import default, new_app
from tests.infra.templates_of import templates_of


def resources(template, type):
    return {id: each for id, each in template["Resources"].items() if each["Type"] == type}


def test_at_most_four_routes_are_made_at_once():
    routes = resources(default().document, "AWS::ApiGatewayV2::Route")
    before = [
        earlier for route in routes.values() for earlier in route.get("DependsOn", []) if earlier in routes
    ]
    assert len(before) == len(set(before)) == len(routes) - 4


def test_no_function_or_its_rights_change_before_the_settings_have_been_checked():
    template = default().document
    (check,) = resources(template, "Custom::DulyTable")
    changed = resources(template, "AWS::Lambda::Function") | resources(template, "AWS::IAM::Policy")
    for name in ("Api", "Ticker", "Sweeper", "Executor", "Auditor"):
        own = [each for id, each in changed.items() if id.startswith(f"SchedulerFunctions{name}")]
        assert [check in each["DependsOn"] for each in own] == [True, True]


def test_a_large_stack_fits_a_small_regions_throttle_and_remembers_its_settings():
    template = templates_of({"large": {"peak_runs_per_second": 2_000, "admins": "null"}})["large"]
    (stage,) = resources(template, "AWS::ApiGatewayV2::Stage").values()
    assert stage["Properties"]["DefaultRouteSettings"] == {
        "ThrottlingRateLimit": {"Fn::If": ["DulySmallApiQuota", 2_500, 4_000]},
        "ThrottlingBurstLimit": {"Fn::If": ["DulySmallApiQuota", 1_250, 5_000]},
    }
    assert stage["Properties"]["RouteSettings"]["POST /v1/callbacks/start"] == {
        "ThrottlingRateLimit": 2_000,
        "ThrottlingBurstLimit": {"Fn::If": ["DulySmallApiQuota", 1_250, 2_000]},
    }
    assert "eu-south-1" in json.dumps(template["Conditions"]["DulySmallApiQuota"])
    (check,) = resources(template, "Custom::DulyTable").values()
    assert json.loads(check["Properties"]["Given"]) == {"admins": False, "peak_runs_per_second": True}


def test_more_declarations_than_a_stack_holds_are_refused_with_the_ways_out(monkeypatch):
    monkeypatch.setattr(namespace, "_MOST_RESOURCES", 100)
    app = new_app()
    Scheduler(Stack(app, "Stack"), "Scheduler").namespace("billing").add_flow("mail", rate=1)
    with pytest.raises(RuntimeError, match=r"CloudFormation allows 100\. Move jobs to a jobs file"):
        app.synth()
