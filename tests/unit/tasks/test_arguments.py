import math
import subprocess
import sys
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path
from uuid import UUID, uuid4

import pytest
from pydantic import BaseModel, Field, SecretStr, ValidationError


class Plan(Enum):
    FREE = "free"


class Customer(BaseModel):
    customer_id: UUID = Field(alias="customerId")
    photo: bytes = b"abcd"


@dataclass
class Line:
    price: Decimal
    code: bytes = b"abcd"


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (UUID, uuid4()),
        (date, date(2030, 1, 2)),
        (datetime, datetime(2030, 1, 2, 3, 4, 5, 6, UTC)),
        (timedelta, timedelta(days=1, microseconds=1)),
        (Decimal, Decimal("0.10000000000000000000000001")),
        (bytes, b"\xff\x00"),
        (float, math.inf),
        (int, 10**30),
        (str, "ü😀 <duly.run_id>"),
        (Plan, Plan.FREE),
        (Customer, Customer(customerId=uuid4())),
        (list[Line], [Line(Decimal("1.50"))]),
        (dict[int, set[UUID]], {1: {uuid4()}}),
        (tuple[int, str] | None, (1, "a")),
        ("Line", Line(Decimal(1))),
    ],
    ids=lambda each: type(each).__name__,
)
def test_an_argument_arrives_with_its_annotated_type(box, tasks, calls, annotation, value):
    @tasks.task
    def take(argument: annotation):
        calls.append(argument)

    take.schedule(value)
    box.advance(1)
    assert (calls, type(calls[0])) == ([value], type(value))


def test_every_kind_of_parameter_travels(box, tasks, calls):
    @tasks.task
    def take(a, /, self=2, *rest: date, key: str, task=None, **more: UUID):
        calls.append((a, self, rest, key, task, more))

    take.schedule([1], 3, date.min, key="k", z=UUID(int=1))
    take.using(delay=2).schedule(1, key="k", task="t")
    take.using(delay=4).schedule(1, key="k", self=5)
    box.advance(5)
    assert calls == [
        ([1], 3, (date.min,), "k", None, {"z": UUID(int=1)}),
        (1, 2, (), "k", "t", {}),
        (1, 5, (), "k", None, {}),
    ]


def test_arguments_that_would_not_arrive_are_refused_when_they_are_scheduled(box, tasks):
    class Row:
        pass

    @tasks.task
    def take(customer: UUID, line: Line | None = None, secret: SecretStr | None = None, anything=None): ...

    @tasks.task
    def take_row(row: Row): ...

    for mistake, kind, words in [
        (lambda: take.schedule(), TypeError, "take: missing .* 'customer'"),
        (lambda: take.schedule(uuid4(), other=1), TypeError, "other"),
        (lambda: take.schedule("nobody"), ValidationError, "customer"),
        (lambda: take.schedule(uuid4(), Line("dear")), (TypeError, ValueError), "price"),
        (lambda: take.schedule(uuid4(), secret=SecretStr("s")), TypeError, "asterisks"),
        (lambda: take.schedule(uuid4(), anything=Row()), (TypeError, ValueError), "Row"),
        (lambda: take_row.schedule(Row()), TypeError, "pass an id"),
    ]:
        with pytest.raises(kind, match=words):
            mistake()
    assert not list(box.client.list_jobs())


def test_a_type_checker_sees_the_functions_own_parameters(tmp_path):
    (tmp_path / "app.py").write_text(
        """\
from fastapi import FastAPI
from duly.tasks import Tasks
tasks = Tasks("https://app.example.com/duly")
FastAPI().mount("/duly", tasks.asgi)
@tasks.task
def bare(n: int) -> str: return ""
@tasks.task(timeout="2m")
async def given(n: int, about: str = "") -> None: ...
async def main() -> None:
    bare(1).upper()
    bare.using(delay="3d", key="k").schedule(1)["id"]
    await given.aschedule(1, about="a")
    await given(1)
    bare.schedule("1")  # type: ignore[arg-type]
    given.using(delay=1).schedule(1, abut="a")  # type: ignore[call-arg]
    await given.aschedule()  # type: ignore[call-arg]
""",
    )
    # From the checkout, whose cache is warm. Under its strict settings, an ignore that is not needed fails.
    checked = subprocess.run(
        [sys.executable, "-m", "mypy", tmp_path / "app.py"],
        cwd=Path(__file__).parents[3],
        capture_output=True,
        text=True,
    )
    assert checked.returncode == 0, checked.stdout
