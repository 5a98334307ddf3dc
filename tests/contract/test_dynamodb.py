"""What DynamoDB does and no emulator will: throttles, conflicts, lost replies and another clock."""

from email.utils import formatdate
from types import SimpleNamespace

import pytest
from botocore import exceptions
from botocore.stub import ANY as WHATEVER

from duly.adapters import aws
from duly.adapters.dynamodb import DynamoStore
from duly.adapters.items import key_attributes, to_item
from duly.core.metrics import Metric
from duly.core.storage.rows import ABSENT, ANY, Check, Delete, Key, Put, Range, Row
from duly.ports import Conflict, Unavailable
from tests.support.stubs import LOST_REPLIES, losing, stubbed
from tests.support.world import RecordingTelemetry

A, B = Key("p", "a"), Key("p", "b")
PUT_A, PUT_B = Put(Row(A, "new", "{}"), "old"), Put(Row(B, "new", "{}"), ABSENT)
NOON = 1_800_014_400


class Readings:
    """A clock that gives the listed times, and then the last one."""

    def __init__(self, *times):
        self.times = list(times)

    def now(self):
        return self.times.pop(0) if len(self.times) > 1 else self.times[0]


@pytest.fixture
def dynamodb():
    yield from stubbed("dynamodb")


@pytest.fixture
def store(dynamodb):
    return DynamoStore(dynamodb.client, "table", Readings(NOON), RecordingTelemetry())


CALLS = {
    "get": ("get_item", lambda store: store.get(A)),
    "get_many": ("batch_get_item", lambda store: store.get_many([A, B])),
    "query": ("query", lambda store: store.query(Range("p"), 10)),
    "query_index": ("query", lambda store: store.query_index(Range("p"), 10)),
    "scan": ("scan", lambda store: store.scan(10)),
    "put": ("put_item", lambda store: store.commit([PUT_A])),
    "delete": ("delete_item", lambda store: store.commit([Delete(A, ANY)])),
    "check": ("get_item", lambda store: store.commit([Check(A, "old")])),
    "transaction": ("transact_write_items", lambda store: store.commit([PUT_A, PUT_B])),
}


@pytest.mark.parametrize(
    ("code", "status"),
    [
        ("ProvisionedThroughputExceededException", 400),
        ("ThrottlingException", 400),
        ("RequestLimitExceeded", 400),
        ("TransactionConflictException", 400),
        ("TransactionInProgressException", 400),
        ("InternalServerError", 500),
        ("ServiceUnavailable", 503),
    ],
)
def test_a_throttle_conflict_or_server_error_is_unavailable_at_every_call(dynamodb, store, code, status):
    for operation, call in CALLS.values():
        dynamodb.add_client_error(operation, code, http_status_code=status)
        with pytest.raises(Unavailable, match=code):
            call(store)


@pytest.mark.parametrize("error", LOST_REPLIES, ids=lambda error: type(error).__name__)
def test_a_lost_reply_is_unavailable_at_every_call(error):
    store = DynamoStore(losing("dynamodb", error), "table", Readings(NOON), RecordingTelemetry())
    for _, call in CALLS.values():
        with pytest.raises(Unavailable):
            call(store)


@pytest.mark.parametrize(
    "code", ["AccessDeniedException", "ResourceNotFoundException", "ValidationException"]
)
def test_an_error_that_no_retry_can_cure_is_not_disguised(dynamodb, store, code):
    for operation, call in CALLS.values():
        dynamodb.add_client_error(operation, code)
        with pytest.raises(exceptions.ClientError, match=code):
            call(store)


@pytest.mark.parametrize(
    "code", ["AccessDeniedException", "ValidationException", "AccessDenied", "ValidationError"]
)
def test_a_refused_batch_leaves_each_write_to_commit_and_is_logged_and_counted(dynamodb, code):
    store = DynamoStore(dynamodb.client, "table", Readings(NOON), telemetry := RecordingTelemetry())
    if code.endswith("Exception"):
        dynamodb.add_client_error("batch_execute_statement", code)
    else:
        dynamodb.add_response("batch_execute_statement", {"Responses": [{"Error": {"Code": code}}] * 2})
    assert store.try_each([PUT_A, PUT_B]) == [False, False]
    assert telemetry.warnings == [("batch_refused", {"error": code})]
    assert telemetry.metrics == {Metric.CAUGHT_ERRORS: [1]}


def cancel(dynamodb, *reasons):
    dynamodb.add_client_error(
        "transact_write_items",
        "TransactionCanceledException",
        modeled_fields={"CancellationReasons": list(reasons)},
    )


@pytest.mark.parametrize("code", ["TransactionConflict", "ThrottlingError", "ProvisionedThroughputExceeded"])
@pytest.mark.parametrize("beside", ["None", "ConditionalCheckFailed"])
def test_a_throttle_or_conflict_inside_a_cancelled_transaction_is_unavailable(dynamodb, store, code, beside):
    cancel(dynamodb, {"Code": beside}, {"Code": code})
    with pytest.raises(Unavailable, match=code):
        store.commit([PUT_A, PUT_B])


def test_a_transaction_cancelled_as_invalid_is_not_retried(dynamodb, store):
    cancel(dynamodb, {"Code": "ValidationError"}, {"Code": "TransactionConflict"})
    with pytest.raises(exceptions.ClientError):
        store.commit([PUT_A, PUT_B])


def test_a_cancelled_transaction_tells_the_revision_behind_each_failed_guard(dynamodb, store):
    failed = {"Code": "ConditionalCheckFailed"}
    cancel(dynamodb, failed | {"Item": {"rev": {"S": "new"}}}, {"Code": "None"}, failed)
    with pytest.raises(Conflict) as raised:
        store.commit([PUT_A, Check(Key("p", "unguarded"), ANY), PUT_B, Delete(Key("p", "gone"), "old")])
    assert raised.value.found == {A: "new", Key("p", "gone"): ABSENT}


def test_a_write_repeated_after_a_lost_reply_finds_its_own_revision_without_a_read(dynamodb, store):
    dynamodb.add_client_error(
        "put_item",
        "ConditionalCheckFailedException",
        modeled_fields={"Item": {"rev": {"S": "new"}}},
        expected_params={
            **dict.fromkeys(
                ("TableName", "Item", "ConditionExpression", "ExpressionAttributeValues"), WHATEVER
            ),
            "ReturnValuesOnConditionCheckFailure": "ALL_OLD",
        },
    )
    with pytest.raises(Conflict) as raised:
        store.commit([PUT_A])
    assert raised.value.found == {A: "new"}


def test_a_commit_of_one_item_is_never_a_transaction(dynamodb, store):
    dynamodb.add_response("put_item", {})
    dynamodb.add_response("delete_item", {})
    dynamodb.add_response("get_item", {})
    for write in (PUT_A, Delete(A, "new"), Check(A, ABSENT)):
        store.commit([write, Check(B, ANY)])
    dynamodb.assert_no_pending_responses()


def test_every_read_of_the_table_is_consistent(dynamodb, store):
    asked = []
    dynamodb.client.meta.events.register("provide-client-params", lambda params, **_: asked.append(params))
    for name in ("get", "query", "scan"):
        operation, call = CALLS[name]
        dynamodb.add_response(operation, {} if name == "get" else {"Items": []})
        call(store)
    assert [request["ConsistentRead"] for request in asked] == [True] * 3


def test_an_empty_page_that_is_not_the_last_says_where_to_go_on(dynamodb, store):
    last = {"pk": {"S": "p"}, "sk": {"S": "b"}, "ipk": {"S": "list"}, "isk": {"S": "2"}}
    for operation in ("query", "query", "scan"):
        dynamodb.add_response(operation, {"Items": [], "LastEvaluatedKey": last})
    assert store.query(Range("p"), 10).next == "b"
    assert store.query_index(Range("list"), 10).next.key == B
    assert store.scan(10).next == B


def batch_of(*keys):
    attributes = [{"pk": {"S": key.partition}, "sk": {"S": key.sort}} for key in keys]
    return {"table": {"Keys": attributes, "ConsistentRead": True}}


def test_keys_left_unprocessed_are_read_again_and_as_consistently(dynamodb, store):
    missing = Key("p", "missing")
    for asked, found, left in [
        ((A, missing, B), [PUT_A.row], batch_of(missing, B)),
        ((missing, B), [], batch_of(B)),
        ((B,), [PUT_B.row], {}),
    ]:
        reply = {"Responses": {"table": [to_item(row) for row in found]}, "UnprocessedKeys": left}
        dynamodb.add_response("batch_get_item", reply, {"RequestItems": batch_of(*asked)})
    assert store.get_many([A, missing, B]) == [PUT_A.row, PUT_B.row]


def test_keys_that_stay_unprocessed_are_unavailable_and_never_taken_for_missing(dynamodb, store):
    for responses in ({"table": [to_item(PUT_A.row)]}, {}):
        dynamodb.add_response("batch_get_item", {"Responses": responses, "UnprocessedKeys": batch_of(B)})
    with pytest.raises(Unavailable):
        store.get_many([A, B])


def dated(second):
    return {"HTTPHeaders": {"date": formatdate(second, usegmt=True)}}


@pytest.mark.parametrize(
    ("asked", "answered", "skew"),
    [(0.9, 0.95, 0), (-0.2, 0.1, 0), (-30, 30, 0), (4.5, 4.6, 3.5), (-4.6, -4.5, -4.5), (3601, 3631, 3600)],
)
def test_clock_skew_is_the_least_error_that_the_reply_proves(dynamodb, asked, answered, skew):
    store = DynamoStore(
        dynamodb.client, "table", Readings(NOON + asked, NOON + answered), RecordingTelemetry()
    )
    assert store.clock_skew() == 0
    dynamodb.add_response("get_item", {"ResponseMetadata": dated(NOON)})
    store.get(A)
    assert store.clock_skew() == pytest.approx(skew, abs=1e-3)


def test_a_slow_reply_from_before_the_clock_was_set_does_not_hide_the_skew():
    def get_item(**request):
        if request["Key"] == key_attributes(A):
            store.get(B)
        return {"ResponseMetadata": dated(NOON)}

    clock = Readings(NOON, NOON + 3601)
    store = DynamoStore(SimpleNamespace(get_item=get_item), "table", clock, RecordingTelemetry())
    store.get(A)
    assert store.clock_skew() == 3600


@pytest.mark.parametrize("headers", [{}, {"date": "at teatime"}])
def test_a_reply_without_a_date_proves_no_skew(dynamodb, store, headers):
    dynamodb.add_response("get_item", {"ResponseMetadata": {"HTTPHeaders": headers}})
    store.get(A)
    assert store.clock_skew() == 0


def test_a_signature_refused_for_its_time_shows_the_skew(dynamodb, store):
    dynamodb.add_client_error("get_item", "InvalidSignatureException", response_meta=dated(NOON + 3600))
    with pytest.raises(Unavailable):
        store.get(A)
    assert store.clock_skew() == -3600


def test_the_sdk_never_repeats_a_call_to_the_table_and_never_waits_long():
    config = aws.client("dynamodb").meta.config
    assert config.retries == {"mode": "standard", "total_max_attempts": 1}
    assert config.connect_timeout + config.read_timeout < 10
