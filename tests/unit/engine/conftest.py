import pytest

from tests.simulation.shortcuts import shortcuts
from tests.support.world import World


@pytest.fixture
def world():
    return World()


@pytest.fixture(autouse=True)
def quicker():
    with shortcuts():
        yield
