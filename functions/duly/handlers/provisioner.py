"""Called by CloudFormation for the settings that a template cannot change safely."""

import json
from collections.abc import Mapping
from typing import Any, Final

from duly.adapters import aws
from duly.adapters.clock import SystemClock
from duly.adapters.provisioning import Provisioning
from duly.core.errors import Refusal
from duly.handlers import custom_resource, wiring

_SECONDS_TO_REPLY: Final = 60


def handler(event: Mapping[str, Any], context: wiring.Invocation) -> None:
    patience = context.get_remaining_time_in_millis() / 1000 - _SECONDS_TO_REPLY
    provisioning = Provisioning(aws.client, SystemClock(), patience)
    # The id never changes, or CloudFormation would follow an update with a Delete.
    custom_resource.answer(
        event, event["LogicalResourceId"], "The settings", lambda: apply(event, provisioning)
    )


def apply(event: Mapping[str, Any], provisioning: Provisioning) -> None:
    # As JSON text, because CloudFormation turns every number into text.
    wanted = json.loads(event["ResourceProperties"]["Settings"])
    match event["ResourceType"], event["RequestType"]:
        case "Custom::DulyPolling", "Create" | "Update":
            for lane in wanted["Lanes"]:
                provisioning.switch_polling(wanted["Function"], lane["Queue"], lane["Mode"])
        case "Custom::DulyTable", "Create" | "Update":
            # A rollback also arrives as an update, from the settings that failed to the earlier ones.
            if (loss := _loss(event)) and not provisioning.is_rolling_back(event["StackId"]):
                raise Refusal(loss)
            provisioning.protect(wanted["Own"], True)
            provisioning.warm(wanted["InUse"], wanted["WarmThroughput"])
        case "Custom::DulyTable", "Delete":
            if provisioning.is_undoing_creation(event["StackId"], wanted["LogicalId"]):
                provisioning.protect(wanted["Own"], False)


def _loss(event: Mapping[str, Any]) -> str | None:
    """What this deploy would undo only because it leaves a setting out, as happens to one passed with -c."""
    if event["RequestType"] == "Create":
        return None
    old, new = event["OldResourceProperties"], event["ResourceProperties"]
    before = json.loads(old["Settings"])
    if before["InUse"] != before["Own"] and not json.loads(new["Settings"]).get("Restored"):
        return (
            f"Duly runs on the restored table {before['InUse']}, and this deploy has no restored_table, so "
            "it would fire the jobs in the old table. Set restored_table again."
        )
    given, mentioned = (json.loads(each.get("Given", "{}")) for each in (old, new))
    if dropped := [f"duly:{name}" for name, is_set in given.items() if is_set and name not in mentioned]:
        return (
            f"This deploy leaves out {', '.join(dropped)}, which the last one set. Keep each setting in "
            "cdk.json. To go back to its default, set it to null."
        )
    return None
