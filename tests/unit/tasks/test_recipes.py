import sqlite3
from types import ModuleType
from uuid import uuid4

import pytest
from fastapi import FastAPI

from tests.support.recipes import blocks

TABLES = """
CREATE TABLE seats (id PRIMARY KEY, state); INSERT INTO seats VALUES (1, 'free'), (2, 'free'), (3, 'free');
CREATE TABLE accounts (id PRIMARY KEY, cents); INSERT INTO accounts VALUES (1, 0);
CREATE TABLE runs (id PRIMARY KEY);
CREATE TABLE orders (id PRIMARY KEY);
"""


@pytest.fixture
def recipe(box):
    """The page's application, with the code under some more of its headings."""
    app = ModuleType("myapp")
    app.db, app.sent_emails = sqlite3.connect(":memory:"), []
    app.db.executescript(TABLES)
    app.send_email = lambda *email: app.sent_emails.append(email)

    def load(*headings):
        for heading in ("A reminder", *headings):
            exec(*blocks(heading), vars(app))
        box.serve(app.tasks)
        return app

    yield load
    app.db.close()


def test_the_reminder_passes_the_pages_own_test(box, recipe):
    app = recipe("Testing")
    app.test_a_trial_is_reminded_after_three_days(box)
    assert len(app.sent_emails) == 1


def test_the_readmes_task_runs(box, monkeypatch):
    monkeypatch.setenv("DULY_URL", box.url)
    emails = []
    names = {"app": FastAPI(), "send_email": lambda *email: emails.append(email)}
    exec(blocks("Duly", page="README.md")[0], names)
    box.serve(names["tasks"])
    box.advance("3d")
    assert emails == [("ann@example.com", "Your trial ends soon")]


def test_invoices_go_out_on_weekdays(box, recipe):
    box.advance("1h")
    app = recipe("Recurring tasks")
    box.advance_to("2030-01-13T23:00Z")
    assert [text for _, text in app.sent_emails] == [f"Invoices for 2030-01-{d:02}" for d in (8, 9, 10, 11)]


def test_a_hold_ends_unless_the_seat_is_bought(box, recipe):
    app = recipe("A hold that a purchase cancels")
    for seat in (1, 2, 3):
        app.hold(seat)
    box.advance("14m")
    app.buy(2)
    app.db.execute("UPDATE seats SET state = 'sold' WHERE id = 3")  # Its cancel comes too late.
    assert len(box.advance("2m")) == 2
    assert [state for (state,) in app.db.execute("SELECT state FROM seats")] == ["free", "sold", "sold"]


def test_many_edits_send_one_email(box, recipe):
    app = recipe("Debounce")
    for _ in range(5):
        app.edited("plan")
        box.advance("9m")
    assert app.sent_emails == []
    box.advance("1d")
    assert app.sent_emails == [("watchers", "plan has changed")]


def test_each_customer_gets_a_digest_at_eight_in_their_zone(box, recipe):
    app, (ann, bo, cy) = recipe("A digest in each customer's zone"), (uuid4() for _ in range(3))
    box.advance("1d")
    for customer, zone in [(ann, "UTC"), (ann, "Asia/Tokyo"), (bo, "America/New_York"), (cy, "UTC")]:
        app.subscribe(customer, zone)
    assert app.digest.cancel(cy)
    assert [f"{each.due_at:%d %H:%M}" for each in box.advance("7d")] == ["13 23:00", "14 13:00"]
    assert [customer for customer, _ in app.sent_emails] == [ann, bo]


def test_a_run_that_comes_twice_is_credited_once(box, recipe):
    app = recipe("Dropping a duplicate")
    for _ in range(2):
        app.credit.schedule(1, 50)
    for sent in box.advance(1):
        assert app.tasks.receive(sent.body, sent.headers).status_code == 200
    assert app.db.execute("SELECT cents FROM accounts").fetchone() == (100,)


def test_only_a_committed_order_is_confirmed_even_if_its_task_comes_first(box, recipe):
    app, slow, declined = recipe("Beside a transaction that may roll back"), uuid4(), uuid4()
    app.take_payment = lambda order: 1 / (order != declined)
    with pytest.raises(ZeroDivisionError):
        app.place(declined)
    # Duly's request can beat the commit.
    app.confirm.schedule(slow)
    box.advance(239)
    app.db.execute("INSERT INTO orders VALUES (?)", [str(slow)])
    box.advance("1h")
    app.place(quick := uuid4())
    box.advance(1)
    assert [text for _, text in app.sent_emails] == [f"Order {each} is confirmed" for each in (slow, quick)]
    assert [run["state"] for run in box.client.list_all_runs()] == ["succeeded"] * 3
