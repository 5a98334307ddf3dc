"""How much work an executor process of `duly dev` takes on."""

import threading
from contextlib import contextmanager
from itertools import count

from duly.adapters import aws
from duly.local.poller import Poller
from tests.support.dev import wait_until


class EndlessQueue:
    def __init__(self):
        self.ids, self.deleted = count(), []

    def receive_message(self, MaxNumberOfMessages, **_):
        ids = [str(next(self.ids)) for _ in range(MaxNumberOfMessages)]
        return {"Messages": [{"MessageId": id, "ReceiptHandle": id, "Body": ""} for id in ids]}

    def delete_message_batch(self, Entries, **_):
        self.deleted += [entry["ReceiptHandle"] for entry in Entries]


class Calls:
    """A table with so many unanswered calls, which counts how often it is asked."""

    def __init__(self, unanswered):
        self.unanswered, self.asked = unanswered, 0

    def __len__(self):
        self.asked += 1
        return self.unanswered


@contextmanager
def polling(monkeypatch, calls):
    """Yields the queue and the messages in hand. Their handler waits to the end, and then fails message 3."""
    queue, in_hand, stopping = EndlessQueue(), [], threading.Event()
    monkeypatch.setattr(aws, "client", lambda service: queue)

    def handler(event, invocation):
        in_hand.extend(event["Records"])
        stopping.wait(60)
        return {"batchItemFailures": [{"itemIdentifier": "3"}]}

    thread = threading.Thread(target=Poller("url", handler, calls).run, args=[stopping])
    thread.start()
    try:
        yield queue, in_hand
    finally:
        stopping.set()
        thread.join()


def test_a_table_that_is_behind_gets_no_more_work_until_it_has_caught_up(monkeypatch):
    calls = Calls(unanswered=30)
    with polling(monkeypatch, calls) as (_, in_hand):
        wait_until(lambda: calls.asked > 20 and len(in_hand) >= 30)
        assert len(in_hand) == 30
        calls.unanswered = 0
        wait_until(lambda: len(in_hand) > 100)


def test_a_stop_finishes_the_batches_in_hand_and_leaves_failed_messages_queued(monkeypatch):
    with polling(monkeypatch, Calls(unanswered=30)) as (queue, in_hand):
        wait_until(lambda: len(in_hand) == 30)
    assert sorted(map(int, queue.deleted)) == [n for n in range(30) if n != 3]
