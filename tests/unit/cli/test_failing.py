import json

from duly.core.model.delivery import Result
from duly.core.model.namespace.subscription import Subscription
from duly.engine.operations import closed_gates


def test_failing_groups_jobs_by_destination_and_pages_through_them_all(duly):
    assert "No job in default is failing" in duly.ok("failing").out
    duly.world.answer = lambda delivery: Result("error", 503, "busy\x1b[2J")
    for id, host in (("a", "one"), ("b", "two"), ("c", "two")):
        duly.ok(f"create {id} --delay 5s --to https://{host}.example.com/ --backoff 1h")
    duly.ok("create late --every 10s --to https://three.example.com/ --paused --succeed-within 5s")
    duly.world.advance(30)

    jobs = list(duly.client.list_failing())
    assert jobs[0] == {
        "job_id": "a",
        "since": "2027-06-01T08:00:05Z",
        "destination": "one.example.com",
        "attempts": 1,
        "overdue": False,
        "detail": "the target answered 503: busy\x1b[2J",
        "job_state": "done",
        "named_target": None,
        "run_id": next(duly.client.list_runs("a"))["id"],
        "run_state": "retrying",
    }
    assert [(job["job_id"], job["attempts"]) for job in jobs[1:]] == [("b", 1), ("c", 1), ("late", 0)]
    assert jobs[3]["overdue"]
    assert jobs[3]["detail"].startswith("overdue: No success within 5s.")
    assert list(duly.client._call.items(duly.client._path("failing"), None, {"limit": 1})) == jobs
    assert list(duly.client.list_failing(prefix="la")) == jobs[3:]

    text = duly.ok("failing").out
    assert [line for line in text.splitlines() if line.endswith(("job", "jobs"))] == [
        "two.example.com: 2 jobs",
        "one.example.com: 1 job",
        "three.example.com: 1 job",
    ]
    assert "\x1b" not in text


def test_failing_shows_a_closed_gate_until_a_success_opens_it(duly):
    duly.world.answer = lambda delivery: Result("error", 503)
    for id, host in zip("abcde", ["down"] * 4 + ["other"], strict=True):
        duly.ok(f"create {id} --delay 5s --to https://{host}.example.com/")
    duly.world.advance(60)
    (gate,) = duly.client.list_closed_gates()
    assert (gate["name"], gate["since"][:18]) == ("down.example.com", "2027-06-01T08:00:1")
    assert gate["waiting"] == [run["held_by"] for run in duly.client.list_all_runs()].count("destination") > 1
    text = duly.ok("failing").out
    assert text.count("gate") == text.count("of down.example.com has been closed to retries since") == 1

    duly.world.answer = lambda delivery: Result("succeeded", 200)
    duly.world.advance(30)
    assert duly.client.list_closed_gates() == []


def test_a_paused_flow_and_maintenance_count_only_what_still_waits(duly, monkeypatch):
    def waiting():
        return [(gate["name"], gate["waiting"], gate["more_waiting"]) for gate in client.list_closed_gates()]

    client = duly.client
    client.put_flow("crm", paused=True)
    for id in "abcd":
        duly.ok(f"create {id} --delay 5s --to https://example.com/ --flow crm")
    duly.world.advance(10)
    assert waiting() == [("crm", 4, False)]
    client.cancel_run("a", next(client.list_runs("a"))["id"])
    client.delete_job("b")
    assert duly.ok("failing").out == "The flow crm is paused: 2 waiting.\nNo job in default is failing.\n"
    client.put_flow("crm", paused=False)
    duly.world.advance(3)
    assert waiting() == []

    for id in "xyz":
        duly.ok(f"create {id} --every 20s --to https://example.com/")
    client.start_maintenance()
    duly.world.advance(60)
    client.pause_job("x")
    assert waiting() == [(None, 2, False)]
    monkeypatch.setattr(closed_gates, "MOST_WAITERS", 2)
    assert waiting()[0][2]
    client.end_maintenance()
    assert waiting() == []


def test_a_pagerduty_subscription_needs_exactly_one_routing_key_and_no_other_takes_one(duly):
    command = "subscription set page --to https://events.pagerduty.com/v2/enqueue"
    assert "routing_key" in duly.run(f"{command} --format pagerduty").err
    assert "only for" in duly.run(f"{command} --routing-key abc123").err
    assert "abc123" not in duly.ok(f"{command} --format pagerduty --routing-key abc123").out
    assert "either" in duly.run(f"{command} --secret-routing-key ops/key").err


def test_a_routing_key_is_write_only_and_is_kept_only_for_the_same_host(duly, tmp_path):
    def stored():
        return duly.world.context.table.refresh(Subscription(namespace="default", name="page")).routing_key

    def apply(key, host="events.pagerduty.com", flags=""):
        page = {"target": {"type": "http", "url": f"https://{host}/v2/enqueue"}, "format": "pagerduty"}
        file.write_text(json.dumps({"jobs": {}, "subscriptions": {"page": page | {"routing_key": key}}}))
        return duly.run(f"apply {flags}", file)

    file = tmp_path / "jobs.json"
    assert apply("[hidden]").code == 1
    assert (apply("R0UTE1").code, apply("R0UTE1", flags="--exit-code").code) == (0, 0)
    assert (apply("R0UTE2").code, stored()) == (0, "R0UTE2")
    log = list(duly.client._call.items("/v1/admin/namespaces/default/changes"))
    assert log[0]["new"] == {"routing_key": "[hidden] (new)"}
    shown = [duly.client.get_subscription("page"), log, duly.ok("export --json").out]
    assert "R0UTE" not in json.dumps(shown)

    duly.ok("subscription set page --prefix a")
    assert (apply("[hidden]").code, stored()) == (0, "R0UTE2")
    assert "host changes" in apply("[hidden]", "elsewhere.example.com").err

    duly.ok("backup", backup := tmp_path / "backup")
    duly.client.delete_subscription("page")
    duly.ok("restore", backup)
    assert stored() == "R0UTE2"


def test_a_failure_that_came_after_the_work_was_taken_is_not_put_down_to_that_reply(duly):
    duly.world.answer = lambda delivery: Result("accepted", 202)
    duly.ok("create a --delay 1s --to https://example.com/ --completion callback --timeout 5s")
    duly.world.advance(10)
    assert next(duly.client.list_failing())["detail"].startswith("timeout: no callback")
