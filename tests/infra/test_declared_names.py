"""Flows, calendars and targets that a stack declares, from the synth to the custom resource's handler."""

import json

import pytest
from aws_cdk import Aws, Fn, Token

from duly.core.errors import Invalid
from duly.handlers import api, custom_resource, declared_job, wiring
from duly.wire.named import CALENDAR, FLOW
from duly_cdk.namespaces.declaration import validate, validate_named, validate_target
from tests.infra.stacks import DAILY, platform
from tests.support.api import Service

URL = "https://example.com/"


def check(target, named=None, **fields):
    validate("default", "a", {"schedule": DAILY, "target": target, **fields}, URL, (), named)


def test_a_job_waits_for_what_it_names_whichever_was_declared_first():
    (id,) = platform().of_type("Custom::DulyJob", "LargeNamespacebillingJobnamed")
    waits_for = {
        name[:-8].removeprefix("LargeNamespacebilling") for name in platform().resources[id]["DependsOn"]
    }
    assert waits_for >= {"Flowearly", "Calendarclosed", "Targetcrm"}
    calendar = json.loads(platform().one("Custom::DulyCalendar")["Document"])
    assert calendar == {"dates": ["2027-12-25"], "weekdays": ["SUN"]}


def test_a_declared_target_is_granted_its_client_secret_and_an_aws_call_only_what_tracks_it():
    rights = platform().rights("LargeNamespacebilling")
    assert ("secretsmanager:GetSecretValue", "<UserClient>") in rights
    granted = {action for action, _ in rights if action.startswith("ecs:")}
    assert granted == {"ecs:DescribeTasks", "ecs:DescribeTaskDefinition"}


def test_what_is_declared_is_checked_at_synth():
    validate_named(FLOW, "crm", {"rate": Token.as_number(Aws.REGION)})
    validate_named(CALENDAR, "closed", {"dates": Fn.split(",", Aws.REGION)})
    for holidays in ("US", Aws.REGION, ["DE-BY", Aws.REGION]):
        validate_named(CALENDAR, "closed", {"holidays": holidays})
    with pytest.raises(Invalid, match=r"^holidays.*not a known part of DE"):
        validate_named(CALENDAR, "closed", {"holidays": "DE-XX"})
    with pytest.raises(Invalid, match=r"^concurrency"):
        validate_named(FLOW, "crm", {"concurrency": 0})
    with pytest.raises(Invalid, match=r"^dates\.0"):
        validate_named(CALENDAR, "closed", {"dates": ["Christmas"]})
    with pytest.raises(Invalid, match=r"^target\.url"):
        validate_target("default", "crm", {"type": "http", "url": "http://10.0.0.7/"}, URL, ())
    crm = validate_target("default", "crm", {"type": "http", "url": Aws.REGION, "method": "GET"}, URL, ())
    check({"type": "named", "name": "elsewhere"}, {"crm": crm}, payload="hello")
    with pytest.raises(Invalid, match="cannot be sent with GET"):
        check({"type": "named", "name": "crm"}, {"crm": crm}, payload="hello")


def test_a_calls_parameters_may_be_placeholders_of_any_type():
    run = {"type": "aws", "service": "ecs", "action": "RunTask", "region": Aws.REGION}
    network = {"awsvpcConfiguration": {"subnets": Fn.split(",", Aws.REGION)}}
    payload = {
        "taskDefinition": Aws.REGION,
        "count": Token.as_number(Aws.REGION),
        "networkConfiguration": network,
    }
    check(run, payload=payload)
    check(run, payload=Aws.REGION)
    # This ARN must have at least 20 characters.
    check(
        {"type": "aws", "service": "acm", "action": "RenewCertificate"},
        payload={"CertificateArn": Aws.REGION},
    )
    with pytest.raises(Invalid, match='Unknown parameter in input: "clutser"'):
        check(run, payload=payload | {"clutser": Aws.REGION})


@pytest.fixture
def service(monkeypatch):
    service = Service()
    monkeypatch.setattr(api, "_api", lambda: service.api)
    monkeypatch.setattr(wiring, "context", lambda: service.world.context)
    monkeypatch.setattr(custom_resource, "answer", lambda event, name, what, work: work())
    monkeypatch.setenv("DULY_SCHEDULER", "test")
    yield service
    wiring.telemetry.cache_clear()


def send(request, kind, document, logical_id="Crm"):
    properties = {"Namespace": "default", "Id": "crm", "Kind": kind, "Document": json.dumps(document)}
    event = {"RequestType": request, "RequestId": "r", "LogicalResourceId": logical_id}
    declared_job.handler(event | {"StackId": "arn:stack/App/1", "ResourceProperties": properties}, None)


@pytest.mark.parametrize(
    ("kind", "first", "second"),
    [
        ("flow", {"rate": 1}, {"rate": 2}),
        ("calendar", {"dates": []}, {"dates": ["2027-12-25"]}),
        ("calendar", {"holidays": ["US"]}, {"holidays": ["DE-BY", "XNYS"], "open": ["2027-01-06"]}),
        ("target", {"type": "noop"}, {"type": "http", "url": URL}),
    ],
)
def test_each_kind_is_created_updated_and_deleted_even_if_each_request_comes_twice(
    service, kind, first, second
):
    for request, document in (("Create", first), ("Update", second)):
        send(request, kind, document)
        send(request, kind, document)
        assert service.get(f"{kind}s/crm").json.items() >= document.items()
    send("Delete", kind, second)
    send("Delete", kind, second)
    assert service.items(f"{kind}s") == []
    assert not [key for key in service.world.store.rows if key.partition.startswith("declarations")]


@pytest.mark.parametrize("owner", ["no stack", "cdk:App/Other"])
def test_one_that_is_in_the_way_survives_the_failed_create_and_its_rollback(service, owner):
    service.put("flows/crm", {"rate": 1}) if owner == "no stack" else send(
        "Create", "flow", {"rate": 1}, "Other"
    )
    with pytest.raises(declared_job.Refusal, match=f"exists already, managed by {owner}"):
        send("Create", "flow", {"rate": 2})
    send("Delete", "flow", {"rate": 2})
    assert service.get("flows/crm")["rate"] == 1


def test_one_that_a_job_still_uses_outlasts_its_declaration_and_can_be_declared_again(service):
    send("Create", "calendar", {"dates": ["2027-12-25"]})
    service.put("jobs/payroll", {"schedule": DAILY | {"exclude": "crm"}, "target": {"type": "noop"}})
    send("Delete", "calendar", {})
    assert service.get("calendars/crm")["dates"] == ["2027-12-25"]
    (said,) = [fields for event, fields in service.world.telemetry.warnings if event == "declaration_kept"]
    assert "the job payroll" in said["detail"]
    send("Create", "calendar", {"dates": []})
    assert service.get("calendars/crm")["dates"] == []
