"""The store, on one DynamoDB table."""

from collections.abc import Callable, Mapping, Sequence
from email.utils import mktime_tz, parsedate_tz
from itertools import count
from typing import TYPE_CHECKING, Any, Final

from botocore.exceptions import ClientError

from duly.adapters import aws
from duly.adapters.items import INDEX, guard, key_attributes, key_of, revision_of, statement, to_item, to_row
from duly.brief_lock import BriefLock
from duly.core.metrics import Metric
from duly.core.storage.rows import ANY, MAX_BATCH, MAX_WRITES, Check, Delete, Key, Put, Range, Row, Write
from duly.ports import Clock, Conflict, IndexEntry, Page, Telemetry, Unavailable

if TYPE_CHECKING:
    from mypy_boto3_dynamodb import DynamoDBClient

_TRANSIENT_REASONS: Final = frozenset(
    {"TransactionConflict", "ProvisionedThroughputExceeded", "ThrottlingError", "RequestLimitExceeded"}
)
_BATCH_REFUSALS: Final = frozenset(
    {"AccessDeniedException", "AccessDenied", "ValidationException", "ValidationError"}
)
"""Of a whole call, or of one statement in it. A plain call may yet make those writes."""
_HTTP_DATE_LENGTH: Final = len("Thu, 01 Jan 1970 00:00:00 GMT")


class DynamoStore:
    def __init__(self, client: "DynamoDBClient", table: str, clock: Clock, telemetry: Telemetry) -> None:
        self._client = client
        self._table = table
        self._clock = clock
        self._telemetry = telemetry
        self._call_numbers, self._lock = count(1), BriefLock()
        self._latest_reply = (0, 0.0, "", 0.0)
        """Its call's number, when it was asked for, its `Date` header, and when it came."""

    def get(self, key: Key) -> Row | None:
        item = self._get_item(key)
        return to_row(item) if item else None

    def get_many(self, keys: Sequence[Key], *, consistent: bool = True) -> list[Row]:
        rows: list[Row] = []
        wanted = [key_attributes(key) for key in keys]
        while wanted:
            request = {self._table: {"Keys": wanted, "ConsistentRead": consistent}}
            reply = self._call(self._client.batch_get_item, RequestItems=request)
            rows += map(to_row, reply["Responses"].get(self._table, []))
            left = reply.get("UnprocessedKeys", {}).get(self._table, {}).get("Keys", [])
            if len(left) == len(wanted):
                raise Unavailable("UnprocessedKeys")
            wanted = left
        return rows

    def query(self, range: Range, limit: int, after: str | None = None) -> Page[Row, str]:
        # DynamoDB refuses a query that has nothing left to read, where the port wants an empty page.
        if _is_empty(range) or (
            after is not None and after == (range.low if range.descending else range.high)
        ):
            return Page([], None)
        request = _key_condition(range, "pk", "sk")
        if after is not None:
            request["ExclusiveStartKey"] = key_attributes(Key(range.partition, after))
        reply = self._call(
            self._client.query, TableName=self._table, ConsistentRead=True, Limit=limit, **request
        )
        last = reply.get("LastEvaluatedKey")
        return Page([to_row(item) for item in reply["Items"]], key_of(last).sort if last else None)

    def query_index(
        self, range: Range, limit: int, after: IndexEntry | None = None
    ) -> Page[IndexEntry, IndexEntry]:
        if _is_empty(range):
            return Page([], None)
        request = _key_condition(range, "ipk", "isk")
        if after is not None:
            position = {"ipk": {"S": range.partition}, "isk": {"S": after.sort}}
            request["ExclusiveStartKey"] = key_attributes(after.key) | position
        reply = self._call(self._client.query, TableName=self._table, IndexName=INDEX, Limit=limit, **request)
        last = reply.get("LastEvaluatedKey")
        return Page([_entry(item) for item in reply["Items"]], _entry(last) if last else None)

    def scan(self, limit: int, after: Key | None = None) -> Page[Row, Key]:
        request = {} if after is None else {"ExclusiveStartKey": key_attributes(after)}
        reply = self._call(
            self._client.scan, TableName=self._table, ConsistentRead=True, Limit=limit, **request
        )
        last = reply.get("LastEvaluatedKey")
        return Page([to_row(item) for item in reply["Items"]], key_of(last) if last else None)

    def commit(self, writes: Sequence[Write]) -> None:
        if len(writes) > MAX_WRITES or len({write.key for write in writes}) < len(writes):
            raise ValueError(f"a commit takes up to {MAX_WRITES} writes, each on its own key")
        writes = [write for write in writes if not (isinstance(write, Check) and write.expect == ANY)]
        if len(writes) == 1:  # A transaction would cost double.
            self._write(writes[0])
        elif writes:
            self._transact(writes)

    def try_each(self, writes: Sequence[Write]) -> list[bool]:
        """Whether each of these independent writes was applied. `commit` says why one was not."""
        if len(writes) > MAX_BATCH or len({write.key for write in writes}) < len(writes):
            raise ValueError(f"a batch takes up to {MAX_BATCH} writes, each on its own key")
        statements = {write.key: found for write in writes if (found := statement(self._table, write))}
        if not statements:
            return [False] * len(writes)
        try:
            reply = self._call(self._client.batch_execute_statement, Statements=list(statements.values()))
        except ClientError as error:
            if (code := aws.error_code(error)) not in _BATCH_REFUSALS:
                raise
            reply = {"Responses": [{"Error": {"Code": code}}] * len(statements)}
        codes = {result.get("Error", {}).get("Code") for result in reply["Responses"]}
        for code in codes & _BATCH_REFUSALS:
            # The writes still go, one by one, at many times the calls.
            self._telemetry.warn("batch_refused", error=code)
            self._telemetry.measure(Metric.CAUGHT_ERRORS, 1)
        results = dict(zip(statements, reply["Responses"], strict=True))
        return [write.key in results and "Error" not in results[write.key] for write in writes]

    def clock_skew(self) -> float:
        _, asked, date, answered = self._latest_reply
        # Cut, because the header comes doubled from some emulators.
        parsed = parsedate_tz(date[:_HTTP_DATE_LENGTH])
        if parsed is None:
            return 0
        # The header names the second that DynamoDB's clock was in, at some moment between the two readings.
        second = mktime_tz(parsed)
        return max(asked - (second + 1), 0) + min(answered - second, 0)

    def _get_item(self, key: Key) -> Any:
        reply = self._call(
            self._client.get_item, TableName=self._table, Key=key_attributes(key), ConsistentRead=True
        )
        return reply.get("Item")

    def _write(self, write: Write) -> None:
        if isinstance(write, Check):
            if (found := revision_of(self._get_item(write.key))) != write.expect:
                raise Conflict({write.key: found})
            return
        operation = self._client.delete_item if isinstance(write, Delete) else self._client.put_item
        try:
            self._call(operation, **self._parameters(write))
        except ClientError as error:
            if aws.error_code(error) != "ConditionalCheckFailedException":
                raise
            reply: Mapping[str, Any] = error.response
            raise Conflict({write.key: revision_of(reply.get("Item"))}) from None

    def _transact(self, writes: Sequence[Write]) -> None:
        names = {Put: "Put", Delete: "Delete", Check: "ConditionCheck"}
        items = [{names[type(write)]: self._parameters(write)} for write in writes]
        try:
            self._call(self._client.transact_write_items, TransactItems=items)
        except ClientError as error:
            if aws.error_code(error) != "TransactionCanceledException":
                raise
            raise _cancellation(error, writes) from None

    def _parameters(self, write: Write) -> dict[str, Any]:
        subject = (
            {"Item": to_item(write.row)} if isinstance(write, Put) else {"Key": key_attributes(write.key)}
        )
        return {"TableName": self._table, **subject, **guard(write.expect)}

    def _call(self, operation: Callable[..., Any], **request: Any) -> Any:
        number, asked = next(self._call_numbers), self._clock.now()
        try:
            reply = operation(**request)
        except aws.NO_REPLY as error:
            raise Unavailable(aws.error_code(error)) from None
        except ClientError as error:
            self._note_date(number, asked, error.response)
            # AWS refuses the signature of a clock that is minutes off. That is for the clock guard to report.
            if aws.is_transient(error) or (
                aws.error_code(error) == "InvalidSignatureException" and self.clock_skew()
            ):
                raise Unavailable(aws.error_code(error)) from None
            raise
        self._note_date(number, asked, reply)
        return reply

    def _note_date(self, number: int, asked: float, reply: Mapping[str, Any]) -> None:
        date = reply.get("ResponseMetadata", {}).get("HTTPHeaders", {}).get("date", "")
        with self._lock:
            # A slow reply to an earlier call proves nothing about a clock that has been set since.
            self._latest_reply = max(self._latest_reply, (number, asked, date, self._clock.now()))


def _cancellation(error: ClientError, writes: Sequence[Write]) -> Exception:
    reply: Mapping[str, Any] = error.response
    reasons = reply.get("CancellationReasons", [])
    codes = {reason.get("Code", "None") for reason in reasons} - {"None"}
    if codes - _TRANSIENT_REASONS - {"ConditionalCheckFailed"}:
        return error
    # Even beside a failed guard: a throttled row was not looked at, and may be the one that shows that
    # an earlier try of this commit succeeded.
    if codes != {"ConditionalCheckFailed"}:
        return Unavailable(", ".join(sorted(codes)) or aws.error_code(error))
    return Conflict(
        {
            write.key: revision_of(reason.get("Item"))
            for write, reason in zip(writes, reasons, strict=True)
            if reason.get("Code") == "ConditionalCheckFailed"
        }
    )


def _is_empty(range: Range) -> bool:
    return range.high is not None and (range.high == "" or (range.low or "") > range.high)


def _key_condition(range: Range, partition: str, sort: str) -> dict[str, Any]:
    condition = f"{partition} = :partition"
    if range.low and range.high:
        condition += f" AND {sort} BETWEEN :low AND :high"
    elif range.low:
        condition += f" AND {sort} >= :low"
    elif range.high:
        condition += f" AND {sort} <= :high"
    values = {":partition": range.partition, ":low": range.low, ":high": range.high}
    return {
        "KeyConditionExpression": condition,
        "ExpressionAttributeValues": {name: {"S": value} for name, value in values.items() if value},
        "ScanIndexForward": not range.descending,
    }


def _entry(item: Mapping[str, Any]) -> IndexEntry:
    return IndexEntry(item["isk"]["S"], key_of(item))
