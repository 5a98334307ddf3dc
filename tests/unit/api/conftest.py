import pytest

from tests.support.api import Service


@pytest.fixture
def api():
    return Service()
