from dataclasses import FrozenInstanceError, dataclass
from functools import cached_property

import pytest

from duly.core.model.job import JobRef
from duly.core.model.namespace.named_target import NamedTarget
from duly.core.model.timer import Timer
from duly.core.storage import codec
from duly.core.storage.frozen import replace

TIMER = Timer(shard=0, wake=1.0, suffix="a", job=JobRef("default", "job"), run_id="run")


def test_a_copy_is_frozen_and_leaves_the_original_alone():
    copy = replace(TIMER, wake=2.0)
    assert copy == Timer(shard=0, wake=2.0, suffix="a", job=JobRef("default", "job"), run_id="run")
    assert TIMER.wake == 1.0
    with pytest.raises(FrozenInstanceError):
        copy.wake = 3.0


def test_a_copy_is_checked_as_a_new_one_is():
    with pytest.raises(TypeError, match="woke"):
        replace(TIMER, woke=2.0)
    with pytest.raises(ValueError, match="needs either"):
        replace(TIMER, job=None)


def test_records_that_are_read_share_no_dictionary():
    text, format = codec.encode(NamedTarget(namespace="default", name="a"))
    codec.decode(NamedTarget, text, format).target["type"] = "noop"
    assert codec.decode(NamedTarget, text, format).target == {}


def test_a_copy_works_out_a_cached_property_afresh():
    @dataclass(frozen=True)
    class Square:
        side: int

        @cached_property
        def area(self):
            return self.side**2

    small = Square(2)
    assert (small.area, replace(small, side=3).area) == (4, 9)
