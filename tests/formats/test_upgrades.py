"""The upgrade steps and the format stamps, tried with later formats that these tests make up."""

from dataclasses import dataclass, field
from typing import Literal

import pytest

from duly.core.storage import codec, formats, migrations
from duly.core.storage.codec import Damaged, NewerFormat, stored
from duly.core.storage.migrations import drop, rename


@pytest.fixture
def declare(monkeypatch):
    def forget():
        codec._layout.cache_clear()
        codec._reader.cache_clear()

    def declare(upgrades):
        monkeypatch.setattr(migrations, "declared", lambda: list(upgrades.items()))
        monkeypatch.setattr(formats, "FORMAT", max(upgrades, default=1))
        forget()

    yield declare
    forget()


@dataclass(frozen=True)
class Inner:
    tries: int = 5
    budget: int | None = stored(None, since=2)


@dataclass(frozen=True)
class Outer:
    wait: int = stored(90, name="grace")
    inner: Inner = field(default_factory=Inner)
    many: tuple[Inner, ...] = ()
    mode: Literal["old", "other", "new"] = stored("old", since=lambda mode: 3 if mode == "new" else 1)
    extra: bool = stored(False, since=2)


@pytest.mark.parametrize(
    ("value", "text", "format"),
    [
        (Outer(), "{}", 1),
        (Outer(wait=1, inner=Inner(tries=2)), '{"grace":1,"inner":{"tries":2}}', 1),
        (Outer(extra=True), '{"extra":true}', 2),
        (Outer(inner=Inner(budget=0)), '{"inner":{"budget":0}}', 2),
        (Outer(many=(Inner(), Inner(budget=1))), '{"many":[{},{"budget":1}]}', 2),
        (Outer(mode="other"), '{"mode":"other"}', 1),
        (Outer(mode="new", extra=True), '{"mode":"new","extra":true}', 3),
    ],
)
def test_a_value_is_stamped_with_the_lowest_format_that_can_express_it(declare, value, text, format):
    declare({2: {}, 3: {}})
    assert codec.encode(value) == (text, format)
    assert codec.decode(Outer, text, format) == value


def in_seconds(data):
    return data | {"grace": data["grace"] * 60} if "grace" in data else data


def test_data_goes_through_each_step_after_its_format_in_order(declare):
    declare({2: {"Outer": [rename("minutes", "grace"), drop("unused")]}, 3: {"Outer": [in_seconds]}})
    assert codec.decode(Outer, '{"minutes":2,"unused":1}', 1) == Outer(wait=120)
    assert [codec.decode(Outer, '{"grace":2}', format).wait for format in (2, 3)] == [120, 2]
    with pytest.raises(Damaged):
        codec.decode(Outer, '{"unused":1}', 2)
    with pytest.raises(NewerFormat):
        codec.decode(Outer, "{}", 4)


def test_a_step_reaches_a_class_wherever_it_is_nested(declare):
    declare({2: {"Inner": [rename("attempts", "tries")]}})
    text = '{"inner":{"attempts":1},"many":[{"attempts":2}]}'
    assert codec.decode(Outer, text, 1) == Outer(inner=Inner(1), many=(Inner(2),))


def test_what_a_step_would_change_is_stamped_past_that_step_and_nothing_else_is(declare):
    declare({2: {}, 3: {"Outer": [in_seconds]}})
    assert codec.encode(Outer(wait=2)) == ('{"grace":2}', 3)
    assert codec.encode(Outer(inner=Inner(tries=2))) == ('{"inner":{"tries":2}}', 1)


@dataclass(frozen=True)
class Patient:
    tries: int = stored(20, was=10)


@dataclass(frozen=True)
class Holder:
    inner: Patient = field(default_factory=Patient)


@pytest.mark.parametrize(
    ("value", "text"), [(Holder(), '{"inner":{"tries":20}}'), (Holder(Patient(tries=10)), "{}")]
)
def test_a_changed_default_leaves_stored_values_as_they_were_and_needs_no_new_format(value, text):
    assert codec.encode(value) == (text, 1)
    assert codec.decode(Holder, text, 1) == value
    assert codec.decode(Holder, '{"inner":{}}', 1) == Holder(Patient(tries=10))


def test_nothing_is_written_in_a_format_that_was_never_declared(declare):
    declare({})
    with pytest.raises(ValueError, match="raise FORMAT to 2"):
        codec.encode(Outer(extra=True))
