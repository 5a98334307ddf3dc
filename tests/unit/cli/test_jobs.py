import io
import time
from dataclasses import fields

import pytest

from duly.cli.fields import spec_of
from duly.core.model.spec import JobSpec
from tests.support.served import HOOK, QUEUE, job

CREATE = f"create a --every 1h --to {HOOK}"


def ids(duly):
    return [each["id"] for each in duly.client.list_jobs()]


@pytest.mark.parametrize("command", ["create a", "edit a"])
def test_every_field_of_a_job_has_a_flag(duly, command):
    duly.client.put_flow("crm", rate=1)
    duly.client.put_calendar("off", ["2027-12-25"])
    if command == "edit a":
        duly.client.put_job("a", job())
    stored = duly.ok(f"""{command} --json --cron '0 9 * * *' --timezone Europe/Berlin
        --start '2027-07-01 00:00'
        --end 2028-01-01T00:00Z --dst-gap skip --exclude off --to {HOOK}/2 --method put --header 'X-A: b=c'
        --secret-header Authorization=prod/token --payload '[1]' --timeout 1h --max-attempts 3 --backoff 1s
        --template --trace --no-keep-replies
        --max-backoff 2s --max-age 3s --on-unknown fail --jitter 4s --missed all --grace 5m --catch-up-limit 6
        --overlap queue --priority low --flow crm --completion callback --heartbeat-timeout 7m --paused
        --on-failed-work retry --start-required --succeed-within 1h --pause-after-failures 3
        --owner me --description text --tag k=v=w --managed-by file""").json()
    wanted = {
        "schedule": {"cron": "0 9 * * *", "timezone": "Europe/Berlin", "start": "2027-06-30T22:00:00Z"}
        | {"end": "2028-01-01T00:00:00Z", "dst_gap": "skip", "exclude": "off"},
        "target": {"type": "http", "url": f"{HOOK}/2", "method": "PUT", "headers": {"X-A": "b=c"}}
        | {"secret_headers": {"Authorization": "prod/token"}},
        "payload": [1],
        "template": True,
        "trace": True,
        "keep_replies": False,
        "timeout": 3600,
        "retry": {"max_attempts": 3, "backoff": 1, "max_backoff": 2, "max_age": 3, "on_unknown": "fail"}
        | {"on_failed_work": "retry"},
        "jitter": 4,
        "missed": "all",
        "grace": 300,
        "catch_up_limit": 6,
        "overlap": "queue",
        "priority": "low",
        "flow": "crm",
        "completion": "callback",
        "heartbeat_timeout": 420,
        "start_required": True,
        "succeed_within": 3600,
        "pause_after_failures": 3,
        "owner": "me",
        "description": "text",
        "tags": {"k": "v=w"},
        "managed_by": "file",
    }
    assert (spec_of(stored), stored["state"]) == (wanted, "paused")
    assert wanted.keys() == {each.name for each in fields(JobSpec)}
    assert "up to 3 attempts in 3s" in duly.ok("show a").out


@pytest.mark.parametrize(
    ("flags", "wanted"),
    [
        (f"--to {QUEUE}.fifo --message-group-id g", {"type": "sqs", "message_group_id": "g"}),
        ("--to https://sqs.us-east-1.amazonaws.com/123456789012/work", {"type": "sqs"}),
        ("--to http://127.0.0.1:4566/000000000000/work", {"type": "sqs"}),
        ("--to https://example.com/123456789012/work", {"type": "http"}),
        ("--to arn:aws:sns:us-east-1:123456789012:news", {"type": "sns"}),
        ("--to arn:aws:lambda:us-east-1:123456789012:function:f --invocation async", {"invocation": "async"}),
        (
            "--to arn:aws:events:us-east-1:123456789012:event-bus/b --source s --detail-type t",
            {"type": "eventbridge", "source": "s", "detail_type": "t"},
        ),
        ("--to arn:aws:states:us-east-1:123456789012:stateMachine:m", {"type": "stepfunctions"}),
        ("--type noop", {"type": "noop"}),
    ],
)
def test_the_type_of_target_is_read_from_its_address(duly, flags, wanted):
    assert wanted.items() <= duly.ok(f"create a --every 1h --json {flags}").json()["target"].items()


def test_create_is_repeatable_but_overwrites_only_when_told_to(duly):
    duly.ok(CREATE)
    assert "Nothing to change" in duly.ok(CREATE).out
    refused = duly.run(f"{CREATE} --owner me")
    assert (refused.code, duly.client.get_job("a")["owner"]) == (1, None)
    assert "--replace" in refused.err
    assert duly.ok(f"{CREATE} --owner me --replace --json").json()["owner"] == "me"


@pytest.mark.parametrize(
    ("flags", "sent"),
    [
        ("""--payload '{"a": null}'""", '{"a":null}'),
        ("--payload 'plain words'", "plain words"),
        ("--payload-text '{not json'", "{not json"),
        ("--payload @p.json", '{"name":"Zoë"}'),
        ("--payload-text @p.json", '{"name":\r\n"Zoë"}'),
    ],
)
def test_the_payload_that_is_given_is_the_one_delivered(duly, tmp_path, monkeypatch, flags, sent):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "p.json").write_bytes('{"name":\r\n"Zoë"}'.encode("utf-16"))
    duly.ok(f"create --delay 0 --to {HOOK} {flags}")
    duly.world.advance(5)
    assert duly.world.arrivals[0].delivery.payload.text == sent


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"create a --to {HOOK}", "exactly one of --cron"),
        (f"{CREATE} --delay 1h", "exactly one of --cron"),
        ("create a --every 1h", "give --to"),
        ("create a --every 1h --to example.com", "neither a URL nor an ARN"),
        ("create a --every 1h --to arn:aws:s3:::bucket", "cannot call 's3'"),
        (f"{CREATE} --payload '{{a: 1}}'", "not valid JSON"),
        (f"{CREATE} --payload @absent.json", "absent.json: cannot read it"),
        (f"{CREATE} --header oops", "--header needs a name and a value"),
        (f"{CREATE} --timezone Berlin", "did you mean Europe/Berlin"),
        (f"{CREATE} --max-attempts many", "--max-attempts"),
        (f"{CREATE} --namespace ''", "--namespace is empty"),
        (f"{CREATE} --ownr me", "--owner"),
        (f"create a --cron 0 9 x y z --to {HOOK}", "extra argument"),
        ("show nobody", "nobody"),
        ("edit a", "say what to change"),
        ("pause", "name the jobs"),
        ("pause --prefix zz", "no job in the namespace default matches"),
    ],
)
def test_a_mistake_gets_one_line_and_stores_nothing(duly, command, message):
    outcome = duly.run(command)
    assert (outcome.code > 0, outcome.out, outcome.err.count("\n"), ids(duly)) == (True, "", 1, [])
    assert message in outcome.err


def test_edit_keeps_what_it_is_not_told_to_change(duly):
    duly.client.put_job("a", job(payload={"old": 1}, tags={"a": "1", "b.c": "2"}, retry={"backoff": 3}))
    duly.client.pause_job("a")
    stored = duly.ok(
        """edit a --payload '{"new": null}' --tag d=3 --unset tags.b.c --max-attempts 2 --json"""
    )
    assert {name: stored.json()[name] for name in ("payload", "tags", "state")} == {
        "payload": {"new": None},
        "tags": {"a": "1", "d": "3"},
        "state": "paused",
    }
    assert (stored.json()["retry"]["backoff"], stored.json()["retry"]["max_attempts"]) == (3, 2)
    stored = duly.ok("edit a --unset payload --unset max-attempts --json").json()
    assert (stored["payload"], stored["retry"]["max_attempts"]) == (None, 10)
    assert "did you mean payload" in duly.run("edit a --unset paylod").err


def test_a_new_kind_of_schedule_or_target_replaces_the_old(duly):
    duly.ok(f"create a --cron @daily --timezone Asia/Tokyo --end 2030-01-01T00:00Z --to {HOOK} --header a:b")
    stored = duly.ok(f"edit a --at '2027-07-01 09:00' --to {QUEUE} --json").json()
    assert (stored["next_due_at"], stored["target"]) == (
        "2027-07-01T00:00:00Z",
        {"type": "sqs", "arn": QUEUE},
    )


def test_edit_does_not_undo_an_edit_made_while_it_ran(duly):
    duly.world.put("a", every=3600)
    duly.before("PUT", "/a", lambda: duly.world.put("a", every=3600, owner="them"))
    stored = duly.ok("edit a --description mine --json").json()
    assert (stored["owner"], stored["description"]) == ("them", "mine")


def test_pause_and_resume_take_only_the_jobs_that_match_every_filter(duly):
    tags = {"a": {"team": "x", "env": "prod"}, "b": {"team": "x"}, "c": {"team": "y", "env": "prod"}}
    duly.client.batch({name: job(tags=each) for name, each in tags.items()})
    assert duly.ok("pause --tag team=x --tag env --note moving").out == "Paused a.\n"
    assert "moving" in duly.ok("changes a").out
    assert [each["id"] for each in duly.ok("list --state paused --json").json()] == ["a"]
    assert [each["id"] for each in duly.ok("resume --tag env --json").json()] == ["a"]


def test_one_missing_job_does_not_stop_the_others(duly):
    duly.client.batch({"a": job(), "c": job()})
    outcome = duly.run("pause a b c")
    assert (outcome.code, outcome.out) == (1, "Paused a.\nPaused c.\n")


@pytest.mark.parametrize(
    ("flags", "typed", "code", "left"),
    [
        ("--prefix t-", "y\n", 0, ["keep"]),
        ("--prefix t- --yes", "", 0, ["keep"]),
        ("--prefix t-", "n\n", 1, ["keep", "t-1", "t-2"]),
        ("--prefix t-", "", 1, ["keep", "t-1", "t-2"]),
        ("--prefix t- --yes --dry-run", "", 0, ["keep", "t-1", "t-2"]),
        ("--prefix '' --yes", "", 1, ["keep", "t-1", "t-2"]),
        ("t-1", "", 0, ["keep", "t-2"]),
    ],
)
def test_a_bulk_delete_needs_consent(duly, monkeypatch, flags, typed, code, left):
    duly.client.batch({name: job() for name in ("keep", "t-1", "t-2")})
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    assert (duly.run(f"delete {flags}").code, ids(duly)) == (code, left)


def test_delete_says_when_it_came_too_late(duly):
    duly.client.put_job("a", job(delay=0))
    duly.world.advance(5)
    assert "already fired" in duly.ok("delete a").out


def test_times_are_shown_in_the_local_zone_and_counted_from_now(duly, monkeypatch):
    duly.client.put_job("a", job(at="2027-06-01T10:30:00Z"))
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "JST-9")
        time.tzset()
        listed = duly.run("list").out
    time.tzset()
    assert "2027-06-01 19:30:00 JST (in 2h30m)" in listed


def test_a_list_that_is_cut_short_says_so(duly):
    duly.client.batch({name: job() for name in "abc"})
    assert "more than 2" in duly.ok("list --limit 2").err
    assert duly.ok("list --limit 3").err == ""


@pytest.mark.parametrize("flag", ["--payload", "--payload-text"])
def test_a_payload_far_over_the_limit_names_its_flag_and_the_payloads_limit(duly, tmp_path, flag):
    path = tmp_path / "payload"
    path.write_text(f'["{"x" * 5_000_000}"]')
    outcome = duly.run(CREATE, flag, f"@{path}")
    assert (outcome.code, f"{flag} @" in outcome.err, "240 KiB" in outcome.err) == (1, True, True)
    path.write_text(f'["{"x" * (240 * 1024 - 4)}"]')
    duly.ok(CREATE, flag, f"@{path}")


@pytest.mark.parametrize("command", ["", "ui", "create", "flow list"])
def test_help_shows_no_value_beside_a_switch(duly, command):
    said = duly.ok(f"{command} --help").out
    assert ("--help" in said, "<bool>" in said) == (True, False)


def test_help_gives_the_stored_defaults_and_the_limits(duly):
    said = " ".join(duly.ok("create --help").out.replace("│", " ").split())
    for words in ("1 to 200. Else 10.", "Else 60s.", "Else 24h.", "Else UTC.", "Else POST."):
        assert words in said
