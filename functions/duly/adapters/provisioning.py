"""Changes to the table and the queues' triggers that depend on what they are now, which no template knows."""

from collections.abc import Callable, Mapping
from typing import Any, Final

from duly.adapters import aws
from duly.core.errors import Refusal
from duly.ports import Clock

_POLLING_MODES: Final = ("ScalingConfig", "ProvisionedPollerConfig")
_CHANGING: Final = ("Creating", "Enabling", "Disabling", "Updating")
_BUSY: Final = ("ResourceInUseException", "ResourceConflictException")
_DENIED: Final = ("AccessDenied", "AccessDeniedException")
_NEW_RIGHTS_SECONDS: Final = 60
"""The deploy has only just granted this function its rights, and IAM takes a while to spread them."""
_PAUSE_SECONDS: Final = 3


class Provisioning:
    def __init__(self, client: Callable[[str], Any], clock: Clock, patience: float) -> None:
        self._client, self._clock = client, clock
        self._began, self._patience = clock.monotonic(), patience

    def switch_polling(self, function: str, queue: str, mode: Mapping[str, Mapping[str, int]]) -> None:
        """`mode` is a concurrency cap or provisioned pollers. Lambda refuses either while the other is set,
        and leaves pollers running, and billed, when an update merely omits them."""
        mapping = self._settled_mapping(function, queue)
        unwanted = [name for name in _POLLING_MODES if name not in mode]
        if not mapping:
            return
        changes: list[Mapping[str, Any]] = [{name: {}} for name in unwanted if mapping.get(name)]
        # The new mode too: if the deploy fails before it reaches the mapping, nothing else would set one.
        if not all(map(mapping.get, mode)):
            changes.append(mode)
        for change in changes:
            self._call("lambda", "update_event_source_mapping", UUID=mapping["UUID"], **change)
            self._settled_mapping(function, queue)

    def protect(self, table: str, on: bool) -> None:
        if self._table(table).get("DeletionProtectionEnabled", False) != on:
            self._call("dynamodb", "update_table", TableName=table, DeletionProtectionEnabled=on)

    def warm(self, table: str, wanted: Mapping[str, int]) -> None:
        """DynamoDB raises warm throughput by itself, and refuses to lower it.

        An index gets the table's write units too. Every run writes to it, and while one of its partitions is
        throttled the table refuses those writes, so its busy keys need enough partitions not to meet.
        """
        described, changes = self._table(table), dict[str, Any]()
        if higher := _above(described, wanted):
            changes["WarmThroughput"] = higher
        writes = {name: units for name, units in wanted.items() if name == "WriteUnitsPerSecond"}
        if updates := [
            {"Update": {"IndexName": index["IndexName"], "WarmThroughput": higher}}
            for index in described.get("GlobalSecondaryIndexes", [])
            if (higher := _above(index, writes))
        ]:
            changes["GlobalSecondaryIndexUpdates"] = updates
        if changes:
            self._call("dynamodb", "update_table", TableName=table, **changes)

    def is_rolling_back(self, stack: str) -> bool:
        (found,) = self._call("cloudformation", "describe_stacks", StackName=stack)["Stacks"]
        return "ROLLBACK" in found["StackStatus"]

    def is_undoing_creation(self, stack: str, logical_id: str) -> bool:
        """Whether the deploy that made the table, and not one that updated it, is being rolled back."""
        if not self.is_rolling_back(stack):
            return False
        table = self._call(
            "cloudformation", "describe_stack_resource", StackName=stack, LogicalResourceId=logical_id
        )
        return bool(table["StackResourceDetail"]["ResourceStatus"] == "CREATE_COMPLETE")

    def _table(self, name: str) -> Any:
        return self._call("dynamodb", "describe_table", TableName=name)["Table"]

    def _settled_mapping(self, function: str, queue: str) -> Any:
        while True:
            found = self._call(
                "lambda", "list_event_source_mappings", FunctionName=function, EventSourceArn=queue
            )
            mapping = next(
                (each for each in found["EventSourceMappings"] if each["State"] != "Deleting"), None
            )
            if not mapping or mapping["State"] not in _CHANGING:
                return mapping
            self._pause(self._patience, f"The trigger of {queue} is still {mapping['State']}. Deploy again.")

    def _call(self, service: str, operation: str, **request: Any) -> Any:
        while True:
            try:
                return getattr(self._client(service), operation)(**request)
            except aws.FAILURES as error:
                code = aws.error_code(error)
                passing = isinstance(error, aws.NO_REPLY) or aws.is_transient(error) or code in _BUSY
                limit = self._patience if passing else _NEW_RIGHTS_SECONDS if code in _DENIED else 0
                self._pause(limit, str(error))

    def _pause(self, limit: float, reason: str) -> None:
        if self._clock.monotonic() - self._began >= limit:
            raise Refusal(reason)
        self._clock.sleep(_PAUSE_SECONDS)


def _above(described: Mapping[str, Any], wanted: Mapping[str, int]) -> dict[str, int]:
    now = described.get("WarmThroughput", {})
    return {name: units for name, units in wanted.items() if units > now.get(name, 0)}
