import pytest

from duly.tasks import Tasks
from duly.testing import Sandbox


@pytest.fixture
def box():
    with Sandbox("2030-01-07T08:00Z") as box:  # A Monday.
        yield box


@pytest.fixture
def tasks(box):
    tasks = Tasks("https://app.example.com/duly")
    box.serve(tasks)
    return tasks


@pytest.fixture
def calls():
    return []


@pytest.fixture
def note(tasks, calls):
    @tasks.task
    def note(text: str = "x"):
        calls.append(text)

    return note
