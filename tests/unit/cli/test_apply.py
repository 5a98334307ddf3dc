import json

import pytest

from duly.loopback import Response
from tests.support.served import HOOK, QUEUE, job

FILE = {
    "managed_by": "billing",
    "flows": {"crm": {"rate": 5}},
    "calendars": {"off": {"dates": ["2027-12-26", "2027-12-25"]}},
    "jobs": {"a": job(flow="crm") | {"schedule": {"cron": "@daily", "exclude": "off"}}, "b": job()},
    "commands": {"a": {"run": "secret-script"}},
}


@pytest.fixture
def apply(duly, tmp_path):
    def run(flags="", **changes):
        (tmp_path / "jobs.json").write_text(json.dumps(FILE | changes))
        return duly.run(f"apply {flags}", tmp_path / "jobs.json")

    return run


def ids(duly):
    return [each["id"] for each in duly.client.list_jobs()]


def stored_rows(duly):
    return dict(duly.world.store.rows)


def test_apply_shows_its_plan_and_a_second_time_writes_nothing(duly, apply):
    plan = ["create flow crm", "create calendar off", "create job a", "create job b"]
    for flags, stored in (("--dry-run", []), ("", ["a", "b"])):
        outcome = apply(flags)
        steps = [line for line in outcome.out.splitlines()[:-1] if not line.startswith(" ")]
        assert [" ".join(line.split()) for line in steps] == plan
        assert (outcome.code, outcome.err, ids(duly), bool(stored_rows(duly))) == (
            0,
            "",
            stored,
            bool(stored),
        )
    rows = stored_rows(duly)
    assert apply("--prune").out == "Nothing to change in default: 4 unchanged.\n"
    assert stored_rows(duly) == rows
    assert not any(b"secret-script" in request.body for request in duly.requests)


def test_an_update_names_its_fields_and_keeps_an_operators_pauses(duly, apply):
    apply()
    duly.ok("pause b")
    duly.ok("flow pause crm")
    steps = apply("--json", jobs={"b": job(owner="me")}, flows={"crm": {"rate": 6}}).json()["steps"]
    assert {step["id"]: step["fields"] for step in steps} == {"crm": ["rate"], "off": [], "b": ["owner"]}
    assert (duly.client.get_job("b")["state"], duly.client.get_flow("crm")["paused"]) == ("paused", True)
    apply(jobs={"b": job(paused=False)})
    assert duly.client.get_job("b")["state"] == "active"


def test_prune_deletes_only_the_files_own_jobs_and_only_when_asked(duly, apply):
    apply()
    duly.client.batch({"by-hand": job(), "theirs": job(managed_by="billing-2")})
    apply(jobs={"b": job()})
    apply("--prune --dry-run", jobs={"b": job()})
    assert "--prune needs" in apply("--prune", jobs={}, managed_by=None).err
    assert ids(duly) == ["a", "b", "by-hand", "theirs"]
    assert "1 deleted" in apply("--prune", jobs={"b": job()}).out
    assert ids(duly) == ["b", "by-hand", "theirs"]


def test_a_job_is_taken_from_another_label_only_when_asked(duly, apply):
    duly.client.put_job("b", job(managed_by="reports"))
    refused = apply()
    assert (refused.code, "managed by reports" in refused.err, ids(duly)) == (1, True, ["b"])
    assert apply("--take-over").code == 0
    assert duly.client.get_job("b")["managed_by"] != "reports"


def test_an_export_of_part_of_a_label_cannot_prune_the_rest(duly, tmp_path):
    duly.client.batch({id: job(managed_by="reports") for id in "ab"})
    (tmp_path / "part.yaml").write_text(duly.ok("export --managed-by reports --prefix a").out)
    assert (duly.run("apply --prune", tmp_path / "part.yaml").code, ids(duly)) == (1, ["a", "b"])
    assert duly.run("apply --exit-code", tmp_path / "part.yaml").code == 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"jobs": {f"j{n}": job() for n in range(120)} | {"z": job(cron="61 * * * *")}},
            "job z: schedule.cron: ",
        ),
        ({"jobs": {"a": job(), "z": job(timeot=5)}}, "job z: timeot: "),
        ({"jobs": {"a": job(), "bad id": job()}}, "job bad id: "),
        ({"jobs": {"a": job(), "z": job(flow="absent")}}, "job z: flow: there is no flow absent"),
        ({"jobs": {"a": job(), "z": job(managed_by="other")}}, "job z: managed_by: "),
        ({"flows": {"crm": {"rate": 5}, "z": {"rate": -1}}}, "flow z: rate: "),
        ({"calendars": {"off": {"dates": ["25/12/2027"]}}}, "calendar off: dates"),
        ({"namespace": "Not A Name"}, "namespace"),
    ],
)
def test_an_error_names_the_file_the_job_and_the_field_and_nothing_is_applied(duly, apply, changes, message):
    outcome = apply(**changes)
    assert (outcome.code, outcome.out, stored_rows(duly)) == (1, "", {})
    assert f"jobs.json: {message}" in outcome.err


def test_a_past_one_off_is_created_only_when_allowed(duly, apply):
    jobs = {"past": job(at="2027-05-20T00:00Z"), "soon": job(at="2027-06-01T08:00:10Z")}
    outcome = apply(jobs=jobs)
    assert (outcome.code, "--allow-past" in outcome.err, ids(duly)) == (0, True, ["soon"])
    duly.world.advance(20)
    assert apply(jobs={"soon": jobs["soon"]}).code == 0
    assert "job soon: schedule.at: " in apply(jobs={"soon": jobs["past"]}).err
    apply("--allow-past", jobs=jobs)
    duly.world.advance(20)
    assert [arrival.delivery.job_id for arrival in duly.world.arrivals] == ["soon", "past"]


def test_the_flag_outranks_the_files_namespace_which_outranks_the_environment(apply, monkeypatch):
    monkeypatch.setenv("DULY_NAMESPACE", "env")
    assert apply("--json").json()["namespace"] == "env"
    assert apply("--json", namespace="file").json()["namespace"] == "file"
    assert apply("--json -n flag", namespace="file").json()["namespace"] == "flag"


@pytest.mark.parametrize("blank", [None, ""])
def test_a_namespace_that_was_left_blank_is_refused(duly, apply, blank):
    assert ("namespace: it is empty" in apply(namespace=blank).err, ids(duly)) == (True, [])
    assert apply("-n billing", namespace=blank).err == ""


def test_an_apply_that_is_cut_short_says_so_and_prunes_nothing(duly, apply):
    apply()
    duly.before("POST", "/batch", lambda: None)
    duly.answer("POST", "/batch", Response(403, {}, b'{"message": "Forbidden"}'))
    outcome = apply("--prune", jobs={"renamed": job()})
    assert (outcome.code, "apply it again" in outcome.err, ids(duly)) == (1, True, ["a", "b"])


def test_the_work_of_an_apply_is_proportional_to_the_number_of_jobs(duly, apply):
    def cost(count):
        duly.requests.clear()
        duly.world.store.calls.clear()
        jobs = {f"j{n}": job(flow="crm") for n in range(count)}
        assert apply(f"-n n{count} --prune", jobs=jobs).code == 0
        return len(duly.requests), duly.world.store.calls.total()

    small, large = cost(100), cost(400)
    assert large[0] - small[0] == 2 * 3
    assert large[1] <= 4 * small[1]


@pytest.mark.parametrize("flags", ["", "--json", "--managed-by billing"])
def test_export_then_apply_changes_nothing_and_restores_everything(duly, apply, tmp_path, flags):
    apply()
    ending = {"every": "5s", "timezone": "Asia/Tokyo", "end": "2027-06-01 17:00:12"}
    duly.client.batch(
        {
            "no": job(
                payload={"on": "1e3", "when": "2027-06-02", "gone": None}, tags={"1": "true"}, paused=True
            ),
            "007": job(at="2027-06-01T08:00:05Z", payload="", timeout=1.5, retry={"backoff": 0.25}),
            "delayed": job(delay="1h", payload={}, description="two\nlines é") | {"jitter": None},
            "ended": {"schedule": ending, "target": {"type": "sqs", "arn": QUEUE}, "payload": 0},
            "theirs": job(managed_by="reports")
            | {"target": {"type": "http", "url": HOOK, "headers": {"A": "1"}}},
        }
    )
    assert len(ids(duly)) == 7
    path = tmp_path / "export"
    path.write_text(duly.ok(f"export {flags}").out, encoding="utf-8")
    duly.ok("apply -n copy", path)
    assert duly.ok(f"export -n copy {flags}").out.replace("copy", "default") == path.read_text(
        encoding="utf-8"
    )

    duly.world.advance(20)
    path.write_text(duly.ok(f"export {flags}").out, encoding="utf-8")
    rows = stored_rows(duly)
    assert duly.ok("apply", path).out.startswith("Nothing to change")
    assert stored_rows(duly) == rows


@pytest.mark.parametrize("flags", ["", "--json"])
def test_a_payloads_numbers_keep_their_spelling_through_edit_export_and_apply(duly, tmp_path, flags):
    payload = "[19.90,0.1234567890123456789,1E3,1e+20,1e999,-0,12345678901234567890123]"
    duly.ok(f"create a --delay 10 --to {HOOK} --payload {payload}")
    duly.ok("edit a --owner me")
    (tmp_path / "export").write_text(duly.ok(f"export {flags}").out)
    assert duly.ok("apply", tmp_path / "export").out.startswith("Nothing to change")
    duly.world.advance(15)
    assert duly.world.arrivals[0].delivery.payload.text == payload


def test_export_leaves_defaults_out(duly):
    duly.client.put_job("a", {"schedule": {"every": 5400}, "target": {"type": "sqs", "arn": QUEUE}})
    assert duly.ok("export --json").json()["jobs"] == {
        "a": {"schedule": {"every": "1h30m"}, "target": {"type": "sqs", "arn": QUEUE}}
    }


def actions(outcome):
    return {step["id"]: step["action"] for step in outcome.json()["steps"] if step["kind"] == "job"}


ENDED = [
    {"cron": "0 9 * * *", "end": "2027-05-01T00:00Z"},
    {"cron": "0 9 1 1 *", "end": "2027-12-01T00:00Z"},
    {"cron": "cron(0 9 * * ? 2026)"},
    {"every": "1h", "end": "2027-05-01T00:00Z"},
    {"every": "1h", "start": "2027-04-01T00:00Z", "end": "2027-05-01T00:00Z"},
]


@pytest.mark.parametrize("schedule", ENDED)
def test_a_job_that_has_ended_and_is_gone_is_skipped_and_the_rest_is_applied(duly, apply, schedule):
    outcome = apply("--json", jobs={"live": job(), "old": job(schedule=schedule)})
    assert (actions(outcome), ids(duly)) == ({"live": "create", "old": "skip"}, ["live"])
    assert "job old: not created: its schedule has ended" in outcome.err


@pytest.mark.parametrize(
    "jobs",
    [
        {"b": job(schedule=ENDED[0])},
        {"z": job(cron="0 9 30 2 *")},
        {"z": job(schedule={"cron": "0 9 1 1 *", "start": "2028-02-01T00:00Z", "end": "2028-03-01T00:00Z"})},
        {"z": job(schedule=ENDED[0], timeot=5)},
    ],
)
def test_a_schedule_that_never_could_fire_or_that_ends_a_stored_job_is_still_an_error(apply, jobs):
    apply()
    assert "nothing was applied" in apply(jobs=jobs).err


def test_a_job_that_the_file_no_longer_lists_is_pointed_out_and_kept(duly, apply):
    apply()
    duly.client.batch({"by-hand": job(), "theirs": job(managed_by="reports")})
    outcome = apply(jobs={"b": job()})
    assert outcome.out.split()[:3] == ["leftover", "job", "a"]
    assert outcome.out.endswith("No changes made in default: 3 unchanged, 1 left over.\n")
    assert "--prune" in outcome.err
    assert apply("--json", jobs={"b": job()}).json()["leftovers"] == ["a"]
    assert "a" in ids(duly)


def test_a_caller_that_may_not_list_jobs_can_still_apply(duly, apply):
    duly.answer("GET", "/jobs", Response(403, {}, b'{"message": "Forbidden"}'))
    outcome = apply()
    assert (outcome.code, "cannot look for" in outcome.err, ids(duly)) == (0, True, ["a", "b"])


@pytest.mark.parametrize("payload", ["x" * 245_761, "é" * 200_000, ["x" * 1000] * 5000], ids=len)
def test_an_oversized_payload_is_named_with_its_job_and_the_limit(duly, apply, payload):
    outcome = apply(jobs={"a": job(), "big": job(payload=payload)})
    assert (outcome.code, ids(duly)) == (1, [])
    assert "job big: payload: " in outcome.err
    assert "240 KiB" in outcome.err


def test_a_job_that_no_request_could_carry_is_named(apply):
    assert "job big: description: " in apply(jobs={"big": job(description="x" * 5 * 2**20)}).err
    assert "job big: it is over" in apply(jobs={"big": {f"f{n}": "x" * 200_000 for n in range(25)}}).err


def test_a_payload_at_the_limit_is_applied(duly, apply):
    apply(jobs={"text": job(payload="x" * 245_760), "json": job(payload=[1] * 122_879)})
    assert ids(duly) == ["json", "text"]


@pytest.mark.parametrize("flags", ["", "--allow-past"])
def test_an_export_never_makes_finished_work_run_again(duly, tmp_path, flags):
    ending = {"every": "5s", "end": "2027-06-01T08:00:07Z"}
    finished = {"at": job(at="2027-06-01T08:00:05Z"), "delay": job(delay=5), "ended": job(schedule=ending)}
    duly.client.batch(finished | {"waiting": job(delay="1h")})
    duly.world.advance(20)
    path = tmp_path / "export"
    path.write_text(duly.ok("export").out)
    outcome = duly.run(f"apply -n copy --json {flags}", path)
    assert actions(outcome) == dict.fromkeys(finished, "skip") | {"waiting": "create"}
    assert set(actions(duly.run(f"apply --json {flags}", path)).values()) == {"keep"}

    duly.client.put_job("delay", job(delay="2h"), restart=True)
    assert actions(duly.run(f"apply --json {flags}", path))["delay"] == "skip"
    duly.world.advance(20)
    assert sorted(arrival.delivery.job_id for arrival in duly.world.arrivals) == sorted(finished)


def test_a_delay_that_ran_out_after_it_was_exported_is_a_past_one_off(duly, tmp_path):
    duly.client.put_job("a", job(delay=5))
    path = tmp_path / "export"
    path.write_text(duly.ok("export").out)
    duly.world.advance(20)
    assert actions(duly.run("apply --json", path)) == {"a": "keep"}
    assert actions(duly.run("apply --json -n copy", path)) == {"a": "skip"}
    assert actions(duly.run("apply --json -n copy --allow-past", path)) == {"a": "create"}
