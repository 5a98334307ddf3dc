"""What the engine may expect of a store, shown on each one that it runs on."""

import uuid
from dataclasses import replace

import boto3
import pytest
from moto import mock_aws

from duly.adapters.clock import SystemClock
from duly.adapters.dynamodb import DynamoStore
from duly.core.model.timer import TickerProgress
from duly.core.storage.codec import Damaged, NewerFormat
from duly.core.storage.formats import FORMAT
from duly.core.storage.rows import ABSENT, ANY, MAX_WRITES, Check, Delete, Key, Put, Range, Row
from duly.local.resources import create_table
from duly.ports import Conflict, IndexEntry
from duly.testing.store import MemoryStore
from tests.support.emulator import aws_client, running_emulator
from tests.support.world import RecordingTelemetry

A, B, C = (Key("partition", sort) for sort in "abc")


@pytest.fixture(scope="module")
def ministack(tmp_path_factory):
    with running_emulator(tmp_path_factory.mktemp("emulator")) as url:
        yield aws_client("dynamodb", url)


@pytest.fixture(scope="module")
def moto():
    with mock_aws():
        yield boto3.client("dynamodb")


def new_table(client):
    name = uuid.uuid4().hex
    create_table(client, name)
    return name


@pytest.fixture(params=["memory", "moto", "ministack"])
def store(request):
    if request.param == "memory":
        return MemoryStore()
    client = request.getfixturevalue(request.param)
    return DynamoStore(client, new_table(client), SystemClock(), RecordingTelemetry())


def row(key, revision="r1", data="{}", **more):
    return Row(key, revision, data, **more)


def put(store, *rows):
    for each in rows:
        store.commit([Put(each, ANY)])


def every(read, after=None):
    """Follows the pages to the end."""
    items = []
    for _ in range(100):
        page = read(after)
        items += page.items
        if (after := page.next) is None:
            return items
    raise AssertionError("the pages never end")


def sorts(store, range, limit=100, after=None):
    return [found.key.sort for found in every(lambda position: store.query(range, limit, position), after)]


def conflict(store, *writes):
    with pytest.raises(Conflict) as raised:
        store.commit(writes)
    return dict(raised.value.found)


def test_a_missing_row_reads_as_none(store):
    assert store.get(A) is None


def test_a_read_of_many_keys_gives_the_rows_that_exist(store):
    keys = [Key(f"partition-{n % 3}", f"{n:03}") for n in range(100)]
    rows = {key: row(key, index=Key("list", key.sort), expires_at=7_000_000_000) for key in keys[::9]}
    put(store, *rows.values(), row(A))
    assert sorted(store.get_many(keys), key=lambda found: found.key.sort) == list(rows.values())
    assert store.get_many([B, C]) == store.get_many([]) == []


@pytest.mark.parametrize(
    "stored",
    [
        row(A),
        row(A, data=""),
        row(A, data='{"n":123456789012345678901234567890123456789012345,"":"🎉\\u0000"}'),
        row(A, data="x" * 250_000),
        row(A, format=FORMAT + 1, index=Key("list", "entry"), expires_at=7_000_000_000),
    ],
    ids=["plain", "empty", "exact", "large", "every attribute"],
)
def test_a_row_comes_back_as_it_was_written(store, stored):
    store.commit([Put(stored, ABSENT)])
    assert store.get(A) == stored
    assert store.query(Range(A.partition), 10).items == [stored]


def test_a_put_replaces_the_whole_row(store):
    put(store, row(A, index=Key("list", "entry"), expires_at=7_000_000_000))
    store.commit([Put(row(A, "r2"), "r1")])
    assert store.get(A) == row(A, "r2")


WRITES = {"put": lambda key, expect: Put(row(key, "r2"), expect), "delete": Delete, "check": Check}
AFTER = {"put": lambda before: row(A, "r2"), "delete": lambda before: None, "check": lambda before: before}


@pytest.mark.parametrize("kind", WRITES)
@pytest.mark.parametrize("company", [[], [Put(row(B), ABSENT)]], ids=["alone", "in a transaction"])
class TestGuards:
    @pytest.mark.parametrize(
        ("before", "expect"), [(None, ABSENT), (None, ANY), (row(A), "r1"), (row(A), ANY)]
    )
    def test_a_write_whose_guard_holds_takes_effect(self, store, kind, company, before, expect):
        put(store, *filter(None, [before]))
        store.commit([WRITES[kind](A, expect), *company])
        assert store.get(A) == AFTER[kind](before)
        assert store.get(B) == (row(B) if company else None)

    @pytest.mark.parametrize(("before", "expect"), [(None, "r1"), (row(A), ABSENT), (row(A), "r0")])
    def test_a_failed_guard_changes_nothing_and_tells_what_is_there(
        self, store, kind, company, before, expect
    ):
        put(store, *filter(None, [before]))
        assert conflict(store, *company, WRITES[kind](A, expect)) == {A: "r1" if before else ABSENT}
        assert (store.get(A), store.get(B)) == (before, None)


def test_a_repeated_commit_finds_its_own_revisions_and_no_others(store):
    put(store, row(A), row(C))
    writes = [Put(row(A, "mine"), "r1"), Check(C, "r1"), Put(row(B, "mine too"), ABSENT)]
    store.commit(writes)
    assert conflict(store, *writes) == {A: "mine", B: "mine too"}


def test_a_commit_takes_a_hundred_writes(store):
    store.commit([Put(row(Key("many", f"{n:03}")), ABSENT) for n in range(MAX_WRITES)])
    assert len(sorts(store, Range("many"), limit=40)) == MAX_WRITES


@pytest.mark.parametrize(
    "writes",
    [
        [Put(row(Key("partition", f"{n}")), ANY) for n in range(MAX_WRITES + 1)],
        [Put(row(A), ANY), Check(A, ABSENT)],
    ],
    ids=["too many", "one key twice"],
)
def test_a_commit_that_dynamodb_would_refuse_is_a_fault_of_the_caller(store, writes):
    with pytest.raises(ValueError, match="key"):
        store.commit(writes)
    assert sorts(store, Range("partition")) == []


def test_an_empty_commit_does_nothing(store):
    store.commit([])
    assert every(lambda after: store.scan(10, after)) == []


@pytest.fixture
def letters(store):
    """Rows b, d, f and h, in the table and in the index, between two other partitions."""
    rows = [row(Key("p", sort), index=Key("list", sort)) for sort in "fbhd"]
    rows += [row(Key(other, "e"), index=Key(f"list{other}", "e")) for other in ("o", "p2")]
    store.commit([Put(each, ABSENT) for each in rows])
    return store


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (None, None, "bdfh"),
        ("d", None, "dfh"),
        (None, "f", "bdf"),
        ("d", "f", "df"),
        ("c", "g", "df"),
        ("d", "d", "d"),
        ("", None, "bdfh"),
        ("i", "z", ""),
        ("f", "d", ""),
    ],
)
def test_a_range_includes_both_ends_in_either_order_at_any_page_size(letters, low, high, expected):
    for descending in (False, True):
        in_order = sorted(expected, reverse=descending)
        for limit in (1, 3):
            assert sorts(letters, Range("p", low, high, descending), limit) == in_order
            listed = Range("list", low, high, descending)
            entries = every(
                lambda after, listed=listed, limit=limit: letters.query_index(listed, limit, after)
            )
            assert entries == [IndexEntry(sort, Key("p", sort)) for sort in in_order]


@pytest.mark.parametrize(
    ("after", "descending", "expected"),
    [
        ("d", False, "fh"),
        ("e", False, "fh"),
        ("h", False, ""),
        ("f", True, "db"),
        ("e", True, "db"),
        ("b", True, ""),
    ],
)
def test_a_query_goes_on_from_a_key_that_need_not_exist(letters, after, descending, expected):
    assert sorts(letters, Range("p", "b", "h", descending), after=after) == list(expected)


def test_no_page_is_longer_than_its_limit(letters):
    pages = letters.query(Range("p"), 3), letters.query_index(Range("list"), 3), letters.scan(3)
    assert [(len(page.items), page.next is not None) for page in pages] == [(3, True)] * 3


def test_keys_sort_by_their_bytes(store):
    in_order = ["run#", "run#-", "run#10", "run#9", "run#Z", "run#_", "run#a"]
    put(store, *(row(Key("p", sort)) for sort in ["job", "ruo", *reversed(in_order)]))
    assert sorts(store, Range.prefixed("p", "run#")) == in_order


def test_the_index_follows_its_rows(store):
    def listed():
        return every(lambda after: store.query_index(Range("list"), 10, after))

    first = row(A, index=Key("list", "1"))
    put(store, first, row(B, index=Key("list", "2")), row(C))
    assert listed() == [IndexEntry("1", A), IndexEntry("2", B)]
    put(store, replace(first, index=Key("list", "3")))
    assert listed() == [IndexEntry("2", B), IndexEntry("3", A)]
    store.commit([Put(replace(first, index=None), ANY), Delete(B, ANY)])
    assert listed() == []


def test_the_index_goes_on_from_an_entry_whose_row_has_gone(letters):
    page = letters.query_index(Range("list"), 2)
    letters.commit([Delete(page.next.key, ANY)])
    rest = every(lambda after: letters.query_index(Range("list"), 2, after), page.next)
    assert [entry.sort for entry in rest] == ["f", "h"]


def test_a_scan_gives_every_row_once(letters):
    keys = [found.key for found in every(lambda after: letters.scan(2, after))]
    assert sorted(keys) == [Key("o", "e"), *(Key("p", sort) for sort in "bdfh"), Key("p2", "e")]


def test_a_clock_that_is_right_shows_no_skew(store):
    store.get(A)
    assert store.clock_skew() == 0


@pytest.mark.parametrize("emulator", ["moto", "ministack"])
class TestDamagedItems:
    """Only a hand or another program can write these, so the store in memory has none."""

    key = TickerProgress().key

    @pytest.fixture
    def damaged(self, request, emulator):
        client = request.getfixturevalue(emulator)
        table = new_table(client)

        def damage(changes):
            item = {"pk": {"S": "ticker"}, "sk": {"S": "progress"}, "rev": {"S": "r1"}, "fmt": {"N": "1"}}
            item |= {"data": {"S": '{"queued_until":42}'}} | changes
            client.put_item(TableName=table, Item={name: value for name, value in item.items() if value})
            return DynamoStore(client, table, SystemClock(), RecordingTelemetry())

        return damage

    def test_the_item_is_readable_before_it_is_damaged(self, damaged):
        assert TickerProgress.from_row(damaged({}).get(self.key)).queued_until == 42

    @pytest.mark.parametrize(
        "changes",
        [
            {"rev": None},
            {"rev": {"N": "7"}},
            {"rev": {"NULL": True}},
            {"rev": {"S": ABSENT}},
            {"rev": {"S": ANY}},
            {"fmt": None},
            {"fmt": {"S": "one"}},
            {"fmt": {"N": "1.5"}},
            {"data": None},
            {"data": {"B": b"\xff"}},
            {"ttl": {"S": "soon"}},
            {"ipk": {"S": "half of an index key"}},
            {"rev": None, "fmt": None, "data": None},
        ],
        ids=str,
    )
    def test_it_fails_to_parse_but_can_be_guarded_moved_and_deleted(self, damaged, changes):
        store = damaged(changes)
        found = store.get(self.key)
        assert store.query(Range("ticker"), 10).items == store.scan(10).items == [found]
        with pytest.raises(Damaged):
            TickerProgress.from_row(found)
        assert ("42" in found.data) == ("data" not in changes)
        assert conflict(store, Delete(self.key, ABSENT)) == {self.key: found.revision}
        store.commit([Check(self.key, found.revision)])
        store.commit([Delete(self.key, found.revision), Put(replace(found, key=A, revision="r2"), ABSENT)])
        assert (store.get(self.key), store.get(A).data) == (None, found.data)
        assert conflict(store, Delete(self.key, found.revision)) == {self.key: ABSENT}

    def test_its_guard_fails_once_it_has_been_repaired(self, damaged):
        store = damaged({"rev": None})
        found = store.get(self.key)
        store.commit([Put(row(self.key, "repaired"), found.revision)])
        assert conflict(store, Delete(self.key, found.revision)) == {self.key: "repaired"}

    def test_a_newer_format_with_other_attributes_is_not_taken_for_damage(self, damaged):
        store = damaged({"fmt": {"N": str(FORMAT + 1)}, "data": {"B": b"compressed"}})
        with pytest.raises(NewerFormat):
            TickerProgress.from_row(store.get(self.key))
