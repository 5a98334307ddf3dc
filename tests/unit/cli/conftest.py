import pytest

from tests.support.served import served


@pytest.fixture
def duly(monkeypatch, capsys):
    with served(monkeypatch, capsys) as running:
        yield running
