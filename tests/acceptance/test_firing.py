"""Jobs fire through `duly dev`, judged from what the target received."""

import io
import json
import threading
import time
import zipfile

import pytest

from duly import Callback, DulyError
from duly.client import AccessDenied, Conflict
from duly.loopback import Response
from tests.support.acceptance import every_five_seconds, one_off, settled, soon
from tests.support.dev import Dev, iso, sleep_until, wait_until
from tests.support.receiver import Receiver
from tests.support.scenarios import play_together, scenario

ROLE = "arn:aws:iam::000000000000:role/any"
PAYLOAD = {"kind": "daily"}


@pytest.fixture(scope="module")
def outcomes(request, tmp_path_factory):
    with Receiver() as receiver, Dev(tmp_path_factory.mktemp("data")) as dev:
        for service in ("sqs", "sns", "lambda", "events", "stepfunctions"):
            dev.aws(service)  # Loaded now, so that it holds up no scenario's clock.
        return play_together(request, dev, receiver)


@scenario
def test_a_one_off_job_arrives_once_never_early_and_within_five_seconds(dev, receiver):
    client, due = dev.client(), soon(6)
    client.put_job("once", one_off(due, receiver.target(), payload=PAYLOAD))
    (run,) = settled(client, "once")
    sleep_until(due + 10)
    (arrival,) = receiver.arrivals("once")
    assert 0 <= arrival.at - due <= 5
    assert (arrival.due_at, arrival.run_id, arrival.attempt, arrival.json()) == (due, run["id"], 1, PAYLOAD)
    assert run["state"] == "succeeded"


@scenario
def test_a_five_second_cron_job_misses_no_occurrence(dev, receiver):
    job = dev.client().put_job("cron", {"schedule": {"cron": "*/5 * * * * *"}, "target": receiver.target()})
    arrivals = receiver.wait("cron", 4)
    first = arrivals[0].due_at
    assert (iso(first), first % 5) == (job["next_due_at"], 0)
    assert [arrival.due_at for arrival in arrivals[:4]] == [first, first + 5, first + 10, first + 15]
    assert all(0 <= arrival.lag <= 5 for arrival in arrivals)


def changed_two_seconds_before(dev, receiver, job_id, change):
    """The job's arrivals, after a twin that was left alone has shown that the old time is past."""
    client, due = dev.client(), soon(10)
    for id in (job_id, f"twin-{job_id}"):
        client.put_job(id, one_off(due, receiver.target()))
    sleep_until(due - 2)
    change(client, due)
    receiver.wait(f"twin-{job_id}")
    sleep_until(due + 6)
    return due, receiver.arrivals(job_id)


@scenario
def test_a_job_deleted_two_seconds_before_it_is_due_does_not_fire(dev, receiver):
    assert (
        changed_two_seconds_before(dev, receiver, "deleted", lambda client, _: client.delete_job("deleted"))[
            1
        ]
        == []
    )


@scenario
def test_a_job_paused_two_seconds_before_it_is_due_does_not_fire(dev, receiver):
    assert (
        changed_two_seconds_before(dev, receiver, "paused", lambda client, _: client.pause_job("paused"))[1]
        == []
    )


@scenario
def test_a_job_moved_two_seconds_before_it_is_due_fires_only_at_the_new_time(dev, receiver):
    def move(client, due):
        client.update_job("moved", {"schedule": {"at": iso(due + 5)}})

    due, _ = changed_two_seconds_before(dev, receiver, "moved", move)
    (arrival,) = receiver.wait("moved")
    assert arrival.at >= arrival.due_at == due + 5


@scenario
def test_a_repeated_put_fires_nothing(dev, receiver):
    client, job = dev.client(), {"schedule": {"delay": "5s"}, "target": receiver.target()}
    first = client.put_job("repeated", job)
    assert client.put_job("repeated", job)["version"] == first["version"]
    settled(client, "repeated")
    with pytest.raises(Conflict, match="restart=True"):
        client.put_job("repeated", job)
    sleep_until(time.time() + 8)
    assert len(receiver.arrivals("repeated")) == 1


@scenario
def test_invalid_input_names_its_field_and_stores_nothing(dev, receiver):
    client = dev.client("invalid")
    with pytest.raises(DulyError, match=r"schedule\.cron"):
        client.put_job("bad", {"schedule": {"cron": "61 * * * *"}, "target": receiver.target()})
    assert list(client.list_jobs()) == []


@scenario
def test_a_retry_has_the_same_run_id_and_honours_retry_after(dev, receiver):
    target = receiver.target(
        lambda arrival: Response(503, {"Retry-After": "4"}) if arrival.attempt == 1 else 200
    )
    dev.client().put_job("retried", one_off(soon(1), target, retry={"backoff": "1s"}))
    first, second = receiver.wait("retried", 2)
    assert (second.run_id, second.attempt) == (first.run_id, 2)
    assert second.at - first.at >= 4
    assert settled(dev.client(), "retried")[0]["state"] == "succeeded"


def overlapping(dev, receiver, overlap):
    """Two occurrences, of which the first is answered only after the second has been dealt with."""
    client, job_id, start, release = dev.client(), f"overlap-{overlap}", soon(5), threading.Event()

    def answer(arrival):
        if arrival.due_at == start:
            release.wait(30)

    client.put_job(job_id, every_five_seconds(start, 2, receiver.target(answer), overlap=overlap))
    wait_until(lambda: len(list(client.list_runs(job_id))) == 2, every=0.5)
    if overlap in ("allow", "replace"):
        receiver.wait(job_id, 2)
    else:
        sleep_until(time.time() + 1)
    released = time.time()
    release.set()
    ends = [(run["state"], run["reason"]) for run in settled(client, job_id, 2)]
    return ends, [(arrival.due_at - start, arrival.at >= released) for arrival in receiver.arrivals(job_id)]


SUCCEEDED = ("succeeded", None)


@scenario
def test_overlap_allow_starts_a_run_beside_the_earlier_one(dev, receiver):
    assert overlapping(dev, receiver, "allow") == ([SUCCEEDED, SUCCEEDED], [(0, False), (5, False)])


@scenario
def test_overlap_skip_records_the_run_that_it_skipped(dev, receiver):
    assert overlapping(dev, receiver, "skip") == ([SUCCEEDED, ("skipped", "overlap")], [(0, False)])


@scenario
def test_overlap_queue_starts_a_run_after_the_earlier_one(dev, receiver):
    assert overlapping(dev, receiver, "queue") == ([SUCCEEDED, SUCCEEDED], [(0, False), (5, True)])


@scenario
def test_overlap_replace_cancels_the_earlier_run(dev, receiver):
    assert overlapping(dev, receiver, "replace") == (
        [("cancelled", "replaced"), SUCCEEDED],
        [(0, False), (5, False)],
    )


@scenario
def test_a_forged_or_superseded_callback_changes_nothing(dev, receiver):
    client = dev.client()
    job = one_off(soon(1), receiver.target(), completion="callback", timeout="10m", retry={"backoff": "1s"})
    client.put_job("long", job)

    def worker(attempt, forge=str):
        headers = receiver.wait("long", attempt)[attempt - 1].headers
        return Callback(headers["duly-callback-url"], forge(headers["duly-callback-token"]))

    worker(1).heartbeat({"row": 7})
    worker(1).fail("out of memory")
    worker(2).start("second")
    second = receiver.arrivals("long")[1]
    assert json.loads(second.headers["duly-checkpoint"]) == {"row": 7}

    def changed_letter(token):
        middle = len(token) - 8
        return token[:middle] + ("B" if token[middle] == "A" else "A") + token[middle + 1 :]

    for forge in (changed_letter, lambda _: "made-up"):
        with pytest.raises((AccessDenied, Conflict)):
            worker(2, forge).succeed("forged")
    with pytest.raises(Conflict):
        worker(1).succeed("too late")
    run = client.get_run("long", second.run_id)
    assert (run["state"], [attempt["outcome"] for attempt in run["attempts"]]) == ("running", ["error", None])

    worker(2).succeed("done")
    (run,) = settled(client, "long")
    assert (run["state"], run["attempts"][1]["detail"]) == ("succeeded", "done")
    assert len(receiver.arrivals("long")) == 2


class Inbox:
    """A queue in the emulator, as the log of a target that has none of its own."""

    def __init__(self, dev, name, **attributes):
        self.sqs = dev.aws("sqs")
        self.url = self.sqs.create_queue(QueueName=name, Attributes=attributes)["QueueUrl"]
        self.arn = f"arn:aws:sqs:us-east-1:000000000000:{name}"

    def receive(self, seconds=1):
        reply = self.sqs.receive_message(
            QueueUrl=self.url, WaitTimeSeconds=seconds, MaxNumberOfMessages=10, MessageAttributeNames=["All"]
        )
        return reply.get("Messages", [])

    def only(self):
        (message,) = wait_until(self.receive)
        return message


def fire(dev, job_id, target, outcome="accepted"):
    dev.client().put_job(job_id, one_off(soon(1), target, payload=PAYLOAD))
    (run,) = settled(dev.client(), job_id)
    assert [attempt["outcome"] for attempt in run["attempts"]] == [outcome]
    return run


@scenario
def test_a_queue_receives_a_run(dev, receiver):
    inbox = Inbox(dev, "plain")
    run = fire(dev, "to-sqs", {"type": "sqs", "url": inbox.url})
    message = inbox.only()
    assert json.loads(message["Body"]) == PAYLOAD
    assert message["MessageAttributes"]["Duly-Run-Id"]["StringValue"] == run["id"]
    assert message["MessageAttributes"]["Duly-Due-At"]["StringValue"] == run["due_at"]


@scenario
def test_a_fifo_queue_receives_a_run(dev, receiver):
    inbox = Inbox(dev, "ordered.fifo", FifoQueue="true")
    run = fire(dev, "to-fifo", {"type": "sqs", "arn": inbox.arn})
    assert inbox.only()["MessageAttributes"]["Duly-Run-Id"]["StringValue"] == run["id"]


@scenario
def test_a_topic_receives_a_run(dev, receiver):
    inbox, sns = Inbox(dev, "subscriber"), dev.aws("sns")
    topic = sns.create_topic(Name="news")["TopicArn"]
    sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=inbox.arn)
    run = fire(dev, "to-sns", {"type": "sns", "arn": topic})
    envelope = json.loads(inbox.only()["Body"])
    assert json.loads(envelope["Message"]) == PAYLOAD
    assert envelope["MessageAttributes"]["Duly-Run-Id"]["Value"] == run["id"]


@scenario
def test_an_event_bus_receives_a_run(dev, receiver):
    inbox, events = Inbox(dev, "rule"), dev.aws("events")
    bus = events.create_event_bus(Name="orders")["EventBusArn"]
    events.put_rule(Name="all", EventBusName="orders", EventPattern='{"source": ["billing"]}')
    events.put_targets(Rule="all", EventBusName="orders", Targets=[{"Id": "1", "Arn": inbox.arn}])
    run = fire(dev, "to-bus", {"type": "eventbridge", "arn": bus, "source": "billing", "detail_type": "Due"})
    event = json.loads(inbox.only()["Body"])
    assert (event["detail-type"], event["detail"]) == ("Due", PAYLOAD)
    assert f"Duly-Run-Id={run['id']}" in event["resources"]


@scenario
def test_a_state_machine_receives_a_run_and_gives_it_its_result(dev, receiver):
    states, definition = dev.aws("stepfunctions"), {"StartAt": "A", "States": {"A": {"Type": "Succeed"}}}
    arn = states.create_state_machine(name="steps", roleArn=ROLE, definition=json.dumps(definition))[
        "stateMachineArn"
    ]
    run = fire(dev, "to-steps", {"type": "stepfunctions", "arn": arn}, outcome="succeeded")
    (execution,) = states.list_executions(stateMachineArn=arn)["executions"]
    assert execution["name"] == run["id"]
    assert json.loads(states.describe_execution(executionArn=execution["executionArn"])["input"]) == PAYLOAD


@scenario
def test_a_function_receives_a_run_called_either_way(dev, receiver):
    code = io.BytesIO()
    with zipfile.ZipFile(code, "w") as archive:
        archive.writestr(
            "relay.py",
            "import http.client, json\n"
            "def handler(event, context):\n"
            f"    receiver = http.client.HTTPConnection({receiver.url.removeprefix('http://')!r})\n"
            "    receiver.request('POST', '/', json.dumps(event), {'Duly-Job-Id': 'function'})\n"
            "    return receiver.getresponse().status\n",
        )
    arn = dev.aws("lambda").create_function(
        FunctionName="relay",
        Runtime="python3.13",
        Handler="relay.handler",
        Role=ROLE,
        Timeout=30,
        Code={"ZipFile": code.getvalue()},
    )["FunctionArn"]
    fire(dev, "to-sync", {"type": "lambda", "arn": arn}, "succeeded")
    run = fire(dev, "to-async", {"type": "lambda", "arn": arn, "invocation": "async"})
    called, queued = (arrival.json() for arrival in receiver.wait("function", 2))
    assert called == PAYLOAD
    assert (queued["kind"], queued["duly"]["run_id"]) == ("daily", run["id"])


@scenario
def test_a_failed_run_sends_a_notice_to_its_owners_subscription_only(dev, receiver):
    mine, theirs = Inbox(dev, "mine"), Inbox(dev, "theirs")
    for inbox, owner in ((mine, "billing@example.com"), (theirs, "search@example.com")):
        dev.aws("sns").subscribe(
            TopicArn="arn:aws:sns:us-east-1:000000000000:duly-dev-notices",
            Protocol="sqs",
            Endpoint=inbox.arn,
            Attributes={"FilterPolicy": json.dumps({"owner": [owner], "namespace": ["billing"]})},
        )
    client = dev.client("billing")
    client.put_job("refused", one_off(soon(1), receiver.target(lambda _: 410), owner="billing@example.com"))
    (arrival,) = receiver.wait("refused")
    notice = json.loads(json.loads(mine.only()["Body"])["Message"])
    assert (notice["job_id"], notice["run_id"], notice["reason"]) == ("refused", arrival.run_id, "rejected")
    assert "410" in notice["summary"]
    assert theirs.receive() == []
