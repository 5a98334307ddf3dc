"""The store's contract again, through the client that the handlers use."""

import inspect

import botocore.session
import pytest

from duly.adapters import json_client
from duly.adapters.clock import SystemClock
from duly.adapters.dynamodb import DynamoStore
from tests.contract import test_batches, test_store
from tests.contract.test_batches import client, table  # noqa: F401
from tests.contract.test_store import TestGuards, letters  # noqa: F401
from tests.support.world import RecordingTelemetry

globals().update(
    (name, test)
    for module in (test_store, test_batches)
    for name, test in vars(module).items()
    if name.startswith("test_") and {"store", "letters"} & inspect.signature(test).parameters.keys()
)


@pytest.fixture(scope="module")
def direct(client):  # noqa: F811
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", client.meta.endpoint_url)
        patch.setenv("no_proxy", "*")
        return json_client.JsonClient(json_client.DYNAMODB, botocore.session.get_session(), SystemClock())


@pytest.fixture
def store(direct, table):  # noqa: F811
    return DynamoStore(direct, table, SystemClock(), RecordingTelemetry())
