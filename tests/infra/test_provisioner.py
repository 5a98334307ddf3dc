"""The provisioner, against an account that keeps AWS's documented rules."""

import itertools
import json
from contextlib import nullcontext

import botocore.session
import pytest
from botocore.exceptions import ClientError
from botocore.validate import validate_parameters

from duly.adapters import aws
from duly.adapters.provisioning import Provisioning
from duly.core.errors import Refusal
from duly.handlers import provisioner
from tests.support.receiver import Receiver
from tests.support.world import VirtualClock

CAP = {"ScalingConfig": {"MaximumConcurrency": 20}}
POLLERS = {"ProvisionedPollerConfig": {"MinimumPollers": 5, "MaximumPollers": 5}}
MODELS = botocore.session.get_session()


def refuse(code, message=""):
    raise ClientError({"Error": {"Code": code, "Message": message}}, "Call")


class Account:
    def __init__(self):
        self.clock, self.changes, self.faults = VirtualClock(0), [], []
        self.mode, self.updating_until = None, 0
        self.table = {"WarmThroughput": {"ReadUnitsPerSecond": 12_000, "WriteUnitsPerSecond": 4_000}}
        self.index = {"IndexName": "lists", "WarmThroughput": dict(self.table["WarmThroughput"])}
        self.table["GlobalSecondaryIndexes"] = [self.index]
        self.stack_status, self.table_status = "CREATE_IN_PROGRESS", "CREATE_COMPLETE"

    def client(self, service):
        model, account = MODELS.get_service_model(service), self

        class Client:
            def __getattr__(self, name):
                def call(**request):
                    validate_parameters(
                        request, model.operation_model(name.title().replace("_", "")).input_shape
                    )
                    if account.faults:
                        refuse(account.faults.pop())
                    if name.startswith("update"):
                        account.changes.append(request)
                    return getattr(account, name)(**request)

                return call

        return Client()

    def list_event_source_mappings(self, **_):
        state = "Updating" if self.clock.now() < self.updating_until else "Enabled"
        found = [] if self.mode is None else [{"UUID": "0" * 36, "State": state, **self.mode}]
        return {"EventSourceMappings": found}

    def update_event_source_mapping(self, UUID, **change):
        if self.clock.now() < self.updating_until:
            refuse("ResourceInUseException")
        if any(change.values()) and self.mode.keys() - change.keys():
            refuse("InvalidParameterValueException", "The two modes exclude each other")
        self.mode = {name: value for name, value in (self.mode | change).items() if value}
        self.updating_until = self.clock.now() + 40

    def describe_table(self, **_):
        return {"Table": self.table}

    def update_table(self, TableName, WarmThroughput=(), GlobalSecondaryIndexUpdates=(), **change):
        of_index = [(self.index, each["Update"]["WarmThroughput"]) for each in GlobalSecondaryIndexUpdates]
        for subject, warm in [(self.table, dict(WarmThroughput)), *of_index]:
            for name, units in warm.items():
                if not subject["WarmThroughput"][name] <= units <= 40_000:
                    refuse("ValidationException", "Lower than now, or above the table's quota")
                subject["WarmThroughput"][name] = units
        self.table |= change

    def describe_stacks(self, **_):
        return {"Stacks": [{"StackStatus": self.stack_status}]}

    def describe_stack_resource(self, **_):
        return {"StackResourceDetail": {"ResourceStatus": self.table_status}}

    def send(self, event):
        provisioner.apply(event, Provisioning(self.client, self.clock, 840))


def event(kind, request, settings):
    return {
        "ResourceType": f"Custom::Duly{kind}",
        "RequestType": request,
        "StackId": "stack",
        "RequestId": "request",
        "LogicalResourceId": kind,
        "ResourceProperties": {"Settings": json.dumps(settings)},
        "OldResourceProperties": {"Settings": json.dumps(settings)},
    }


def polling(request, mode):
    return event("Polling", request, {"Function": "executor", "Lanes": [{"Queue": "q" * 20, "Mode": mode}]})


def table(request, **warm):
    warm = {f"{name.title()}UnitsPerSecond": units for name, units in warm.items()}
    return event("Table", request, {"Own": "own", "InUse": "own", "LogicalId": "T", "WarmThroughput": warm})


@pytest.fixture
def account():
    return Account()


@pytest.mark.parametrize("request_", ["Create", "Update"])
@pytest.mark.parametrize(("before", "after"), [*itertools.product([CAP, POLLERS, {}], [CAP, POLLERS])])
def test_a_trigger_is_settled_in_the_new_mode_alone_before_the_deploy_goes_on(
    account, request_, before, after
):
    account.mode = before
    account.send(polling(request_, after))
    assert account.mode == after
    assert account.clock.now() >= account.updating_until
    assert bool(account.changes) == (before != after)


def test_a_first_deploy_and_a_rollback_to_the_release_leave_the_triggers_to_cloudformation(account):
    account.send(polling("Create", POLLERS))
    account.mode = POLLERS
    account.send(polling("Delete", CAP))
    assert account.changes == []


def test_a_trigger_that_never_settles_fails_the_deploy_before_the_function_times_out(account):
    account.mode, account.updating_until = POLLERS, 10_000
    with pytest.raises(Refusal, match="still Updating"):
        account.send(polling("Update", CAP))
    assert account.clock.now() < 900


def test_warm_throughput_is_only_ever_raised(account):
    account.send(table("Create", write=18_000))
    account.table["WarmThroughput"]["WriteUnitsPerSecond"] = 30_000  # DynamoDB's own doing.
    for warm in ({}, {"write": 9_000}, {"write": 27_000, "read": 15_000}):
        account.send(table("Update", **warm))
    assert account.table["WarmThroughput"] == {"ReadUnitsPerSecond": 15_000, "WriteUnitsPerSecond": 30_000}
    assert account.index["WarmThroughput"] == {"ReadUnitsPerSecond": 12_000, "WriteUnitsPerSecond": 27_000}


@pytest.mark.parametrize(
    ("stack", "resource", "protected"),
    [
        pytest.param("ROLLBACK_IN_PROGRESS", "CREATE_COMPLETE", False, id="failed first deploy"),
        pytest.param(
            "UPDATE_ROLLBACK_COMPLETE_CLEANUP_IN_PROGRESS", "CREATE_COMPLETE", False, id="failed add"
        ),
        pytest.param(
            "UPDATE_ROLLBACK_COMPLETE_CLEANUP_IN_PROGRESS", "UPDATE_COMPLETE", True, id="failed upgrade"
        ),
        pytest.param(
            "UPDATE_COMPLETE_CLEANUP_IN_PROGRESS", "UPDATE_COMPLETE", True, id="back to the release"
        ),
        pytest.param("DELETE_IN_PROGRESS", "CREATE_COMPLETE", True, id="destroy"),
    ],
)
def test_the_table_stays_protected_unless_the_deploy_that_made_it_is_undone(
    account, stack, resource, protected
):
    account.send(table("Create"))
    assert account.table["DeletionProtectionEnabled"]
    account.stack_status, account.table_status = stack, resource
    account.send(table("Delete"))
    assert account.table["DeletionProtectionEnabled"] == protected


def test_a_busy_table_and_rights_that_have_not_yet_spread_are_waited_for(account):
    account.faults = ["AccessDeniedException", "ResourceInUseException", "ThrottlingException"]
    account.send(table("Create"))
    assert account.table["DeletionProtectionEnabled"]
    account.faults = ["AccessDeniedException"] * 30
    with pytest.raises(Refusal, match="AccessDenied"):
        account.send(table("Update"))


def test_cloudformation_hears_why_aws_refused(account, monkeypatch):
    class Invocation:
        def get_remaining_time_in_millis(self):
            return 900_000

    monkeypatch.setattr(aws, "client", account.client)
    with Receiver() as cloudformation:
        for units in (18_000, 360_000):
            provisioner.handler(
                {**table("Update", write=units), "ResponseURL": f"{cloudformation.url}/"}, Invocation()
            )
        raised, refused = (each.json() for each in cloudformation.arrivals())
    assert (raised["Status"], refused["Status"]) == ("SUCCESS", "FAILED")
    assert "the table's quota" in refused["Reason"]
    assert raised["PhysicalResourceId"] == refused["PhysicalResourceId"]


def deploy_of(in_use=None, **given):
    settings = {"Own": "own", "InUse": in_use or "own", "Restored": bool(in_use), "WarmThroughput": {}}
    return {"Settings": json.dumps(settings), "Given": json.dumps(given)}


@pytest.mark.parametrize(
    ("old", "new", "refusal"),
    [
        (deploy_of("restored"), deploy_of(), "would fire the jobs in the old table"),
        (deploy_of("restored", restored_table=True), deploy_of(restored_table=False), "the old table"),
        (deploy_of(alarm_email=True, shards=True), deploy_of(shards=True), "leaves out duly:alarm_email,"),
        (deploy_of(), deploy_of("restored"), None),
        (deploy_of("restored"), deploy_of("own"), None),
        (deploy_of(alarm_email=True), deploy_of(alarm_email=False), None),
        (deploy_of(alarm_email=False), deploy_of(), None),
    ],
)
def test_a_deploy_that_forgets_a_setting_fails_but_a_rollback_does_not(account, old, new, refusal):
    update = table("Update") | {"OldResourceProperties": old, "ResourceProperties": new}
    account.stack_status = "UPDATE_IN_PROGRESS"
    with pytest.raises(Refusal, match=refusal) if refusal else nullcontext():
        account.send(update)
    account.stack_status = "UPDATE_ROLLBACK_IN_PROGRESS"
    account.send(update)
