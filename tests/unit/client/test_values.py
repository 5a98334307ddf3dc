from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from uuid import UUID

import pytest
from pydantic import BaseModel, Field

from duly.client import NotFound

JOB = {"schedule": {"delay": "1h"}, "target": {"type": "noop"}}
ID = "12345678-1234-5678-1234-567812345678"


class Customer(BaseModel):
    customer_id: UUID = Field(alias="customerId")


@dataclass
class Invoice:
    customer: Customer
    due: date
    total: Decimal


def test_a_payload_takes_uuids_dates_dataclasses_and_models(duly):
    invoice = Invoice(Customer(customerId=ID), date(2030, 1, 2), Decimal("19.90"))
    payload = duly.client.put_job("a", JOB | {"payload": [UUID(ID), invoice]})["payload"]
    assert payload == [ID, {"customer": {"customerId": ID}, "due": "2030-01-02", "total": 19.9}]
    assert payload[1]["total"].text == "19.90"


def test_deleting_a_job_that_is_missing_is_an_error_unless_that_is_ok(duly):
    with pytest.raises(NotFound):
        duly.client.delete_job("a")
    assert duly.client.delete_job("a", missing_ok=True) == {"prevented": False, "run": None, "purged": None}


@pytest.mark.parametrize(("purge", "purged"), [(False, None), (True, True)])
def test_a_deletion_says_whether_history_was_purged(duly, purge, purged):
    duly.client.put_job("a", JOB)
    assert duly.client.delete_job("a", purge=purge) == {"prevented": True, "run": None, "purged": purged}
