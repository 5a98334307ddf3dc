"""What Lambda expects of a handler with an SQS trigger, and what a cold start may load."""

import os
import subprocess
import sys

import pytest

from duly.core.metrics import Metric
from duly.core.model.messages import Tick
from duly.handlers import batch, wiring
from duly.ports import Unavailable
from tests.support.world import RecordingTelemetry


def event(**bodies):
    return {"Records": [{"messageId": id, "body": body} for id, body in bodies.items()]}


@pytest.mark.parametrize(
    "poison",
    ["", "not json", "[]", '{"format":1,"data":{"shard":"x"}}', '{"format":99,"data":{}}', "[" * 100_000],
    ids=["empty", "text", "list", "mistyped", "newer", "deep"],
)
def test_a_poison_message_fails_alone(poison):
    good, done = Tick(shard=0, at=1), []
    records = event(before=good.to_body(), poison=poison, after=good.to_body())
    reply = batch.process(records, lambda body: done.append(Tick.from_body(body)), RecordingTelemetry())
    assert (reply, done) == ({"batchItemFailures": [{"itemIdentifier": "poison"}]}, [good, good])


def test_only_real_message_ids_are_reported_even_when_all_fail():
    def work(body):
        raise Unavailable

    records = [
        {"messageId": "real", "body": ""},
        {"messageId": "", "body": ""},
        {"body": ""},
        {"messageId": "bare"},
    ]
    reply = batch.process({"Records": records}, work, RecordingTelemetry())
    assert reply == {"batchItemFailures": [{"itemIdentifier": "real"}, {"itemIdentifier": "bare"}]}


def test_an_unforeseen_error_is_logged_with_its_place_and_without_its_text():
    telemetry, records = RecordingTelemetry(), event(m="the payload")
    batch.process(records, lambda body: int(body), telemetry)
    ((name, fields),) = telemetry.warnings
    assert (name, fields["message_id"], fields["error"]) == ("message_failed", "m", "ValueError")
    assert "test_handlers.py" in fields["trace"]
    assert "the payload" not in str(fields)
    assert telemetry.metrics == {Metric.CAUGHT_ERRORS: [1]}


@pytest.mark.parametrize(("handler", "also"), [("sweeper", {"duly.targets"}), ("executor", set())])
def test_a_cold_start_loads_nothing_that_it_does_not_use(handler, also):
    names = "SCHEDULER TABLE SHARDS RETENTION "
    names += "QUEUE_HIGH QUEUE_NORMAL QUEUE_LOW QUEUE_LONG TICK_QUEUE NOTICE_TOPIC"
    env = {**os.environ, **{f"DULY_{name}": "1" for name in names.split()}}
    invocation = "type('', (), {'get_remaining_time_in_millis': lambda _: 900_000})()"
    script = f"import sys, duly.handlers.{handler} as it; it.handler({{}}, {invocation}); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], env=env, text=True).split())
    assert "duly.engine.store.context" in loaded
    assert loaded & {"pydantic", "typer", "rich", "yaml", "duly.client", "duly.api", *also} == set()


@pytest.mark.parametrize("handler", ["sweeper", "executor"])
def test_a_handler_starts_with_settings_that_name_no_queue(handler):
    env = {name: value for name, value in os.environ.items() if not name.startswith("DULY_")}
    env |= {f"DULY_{name}": "1" for name in ("SCHEDULER", "TABLE", "SHARDS", "RETENTION", "NOTICE_TOPIC")}
    invocation = "type('', (), {'get_remaining_time_in_millis': lambda _: 900_000})()"
    script = f"import duly.handlers.{handler} as it; print(it.handler({{}}, {invocation}))"
    assert "batchItemFailures" in subprocess.check_output([sys.executable, "-c", script], env=env, text=True)


def test_what_any_setting_names_counts_as_dulys_own(monkeypatch):
    there = "cn-north-1:111122223333"
    monkeypatch.setenv("DULY_OWN_ARNS", f"arn:aws-cn:sqs:{there}:dead")
    monkeypatch.setenv("DULY_NOTICE_TOPIC", f"arn:aws-cn:sns:{there}:notices")
    monkeypatch.setenv("DULY_QUEUE_LONG", "https://sqs.cn-north-1.amazonaws.com.cn/111122223333/long")
    assert set(wiring.own_arns()) >= {
        f"arn:aws-cn:sqs:{there}:dead",
        f"arn:aws-cn:sns:{there}:notices",
        f"arn:aws-cn:sqs:{there}:long",
    }
