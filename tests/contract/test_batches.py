"""Independent writes in one call. moto is left out: its PartiQL fails on these statements."""

import uuid

import boto3
import pytest
from botocore.stub import Stubber

from duly.adapters.clock import SystemClock
from duly.adapters.dynamodb import DynamoStore
from duly.adapters.items import DAMAGED, key_attributes, to_item
from duly.core.storage.rows import ABSENT, ANY, MAX_BATCH, Check, Delete, Key, Put, Range, Row
from duly.local.resources import create_table
from duly.ports import Unavailable
from tests.support.emulator import aws_client, running_emulator
from tests.support.world import RecordingTelemetry

A, B, C, D = (Key('it\'s a "partition"?', sort) for sort in "abcd")
EXTRAS = [{}, {"index": Key("list", "entry")}, {"expires_at": 7_000_000_000, "format": 2}]


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with running_emulator(tmp_path_factory.mktemp("emulator")) as url:
        yield aws_client("dynamodb", url)


@pytest.fixture
def table(client):
    name = f"duly-{uuid.uuid4().hex}.table"
    create_table(client, name)
    return name


@pytest.fixture
def store(client, table):
    return DynamoStore(client, table, SystemClock(), RecordingTelemetry())


@pytest.fixture
def stubbed():
    with Stubber(boto3.client("dynamodb")) as stubber:
        yield DynamoStore(stubber.client, "table", SystemClock(), RecordingTelemetry()), stubber
        stubber.assert_no_pending_responses()


def row(key, revision="r1", **more):
    return Row(key, revision, f'{{"{revision}":"it\'s ? 🎉"}}', **more)


@pytest.mark.parametrize("before", [None, *EXTRAS])
@pytest.mark.parametrize("after", EXTRAS)
def test_a_batched_put_leaves_the_item_that_a_plain_one_would(client, table, store, before, after):
    if before is not None:
        store.commit([Put(row(A, **before), ANY)])
    new = row(A, "r2", **after)
    assert store.try_each([Put(new, ABSENT if before is None else "r1")]) == [True]
    assert client.get_item(TableName=table, Key=key_attributes(A))["Item"] == to_item(new)
    assert len(store.query_index(Range("list"), 10).items) == ("index" in after)


def test_each_write_keeps_its_own_guard(store):
    store.commit([Put(row(key), ANY) for key in (A, B, C)])
    writes = [Put(row(key, "r2"), expect) for key, expect in {A: "r0", B: "r1", C: ABSENT, D: "r1"}.items()]
    assert store.try_each(writes) == [False, True, False, False]
    assert store.query(Range(A.partition), 10).items == [row(A), row(B, "r2"), row(C)]
    assert store._telemetry.warnings == []


def test_a_delete_is_applied_whether_or_not_the_row_is_there(store):
    store.commit([Put(row(A), ANY), Put(row(C), ANY)])
    assert store.try_each([Delete(A, ANY), Delete(B, ANY)]) == [True, True]
    assert store.query(Range(A.partition), 10).items == [row(C)]


@pytest.mark.parametrize(
    "other", [Put(row(A, "r2"), ANY), Put(row(A, "r2"), DAMAGED), Delete(A, "r1"), Check(A, "r1")]
)
def test_any_other_write_is_left_for_a_commit(store, other):
    store.commit([Put(row(A), ANY)])
    assert store.try_each([other]) == [False]
    assert store.try_each([other, Put(row(B), ABSENT)]) == [False, True]
    assert store.get(A) == row(A)


def test_a_batch_takes_25_writes_on_different_keys(store):
    writes = [Put(row(Key("partition", str(n))), ABSENT) for n in range(MAX_BATCH + 1)]
    for refused in (writes, writes[:1] * 2):
        with pytest.raises(ValueError, match="up to 25 writes"):
            store.try_each(refused)
    assert store.try_each(writes[:-1]) == [True] * MAX_BATCH
    assert store.try_each([]) == []


def test_a_throttled_write_is_not_applied_and_a_throttled_call_is_unavailable(stubbed):
    store, stubber = stubbed
    writes = [Delete(A, ANY), Delete(B, ANY)]
    stubber.add_response(
        "batch_execute_statement", {"Responses": [{"Error": {"Code": "ThrottlingError"}}, {}]}
    )
    stubber.add_client_error("batch_execute_statement", "ThrottlingException")
    assert store.try_each(writes) == [False, True]
    with pytest.raises(Unavailable):
        store.try_each(writes)


def test_a_batched_read_is_consistent_unless_the_caller_says_otherwise(stubbed):
    store, stubber = stubbed
    for consistent in (True, False):
        request = {"RequestItems": {"table": {"Keys": [key_attributes(A)], "ConsistentRead": consistent}}}
        stubber.add_response("batch_get_item", {"Responses": {"table": [to_item(row(A))]}}, request)
    assert store.get_many([A]) == store.get_many([A], consistent=False) == [row(A)]
