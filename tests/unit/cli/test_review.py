"""What `duly apply --dry-run` shows. The world starts on Tuesday 2027-06-01 at 08:00 UTC."""

import json

import pytest

from duly.cli.apply.differences import differences
from tests.support.served import HOOK, job

SECRET = "hunter2"
RANDOM = "Zk3vQ8rT1mXw9LpB4nYc7HdA"


@pytest.fixture
def apply(duly, tmp_path):
    def run(flags="", **file):
        (tmp_path / "jobs.json").write_text(json.dumps({"managed_by": "m", "jobs": {}} | file))
        return duly.run(f"apply {flags}", tmp_path / "jobs.json")

    return run


def lines(outcome):
    assert outcome.code == 0, outcome.err
    return [" ".join(line.split()) for line in outcome.out.splitlines()[:-1]]


def daily(**schedule):
    return job(schedule={"cron": "0 9 * * *"} | schedule)


def test_an_update_shows_each_old_and_new_value_and_how_the_next_run_moves(apply):
    apply(jobs={"a": daily() | {"payload": {"n": 1, "same": 1, "gone": "x"}}}, flows={"f": {"rate": 5}})
    changed = job(
        schedule={"cron": "30 17 * * *", "timezone": "Europe/Berlin"},
        target={"type": "http", "url": HOOK + "2"},
        payload={"n": 1.0, "same": 1},
        retry={"max_age": "2h"},
    )
    assert lines(apply("--dry-run", jobs={"a": changed}, flows={"f": {"rate": 6}})) == [
        "update flow f rate",
        "rate: 5 -> 6",
        "update job a schedule, target, payload, retry",
        'schedule.cron: "0 9 * * *" -> "30 17 * * *"',
        'schedule.timezone: "UTC" -> "Europe/Berlin"',
        f'target.url: "{HOOK}" -> "{HOOK}2"',
        "payload.n: 1 -> 1.0",
        'payload.gone: "x" -> (none)',
        'retry.max_age: "1d" -> "2h"',
        "next run: 2027-06-01T09:00:00+00:00 -> 2027-06-01T17:30:00+02:00",
    ]


def test_a_new_job_shows_what_is_stated_and_a_deleted_one_the_run_that_it_loses(apply):
    apply(jobs={"old": daily()})
    new = {"schedule": {"cron": "0 9 * * *", "exclude": "off"}, "target": {"type": "noop"}}
    assert lines(apply("--dry-run --prune", jobs={"new": new}, calendars={"off": {"weekdays": ["TUE"]}})) == [
        "create calendar off",
        'weekdays: ["TUE"]',
        "create job new",
        'schedule.cron: "0 9 * * *"',
        'schedule.exclude: "off"',
        'target.type: "noop"',
        'managed_by: "m"',
        "first run: 2027-06-02T09:00:00+00:00",
        "delete job old",
        "next run: 2027-06-01T09:00:00+00:00 -> none",
    ]


MOVING = daily(exclude="off", on_excluded="next")


@pytest.mark.parametrize(
    ("old", "new", "dates", "expected"),
    [
        (job(), job(owner="me"), [], ("01T09:00:00Z", "01T09:00:00Z")),
        (job(), job(schedule={"every": "1h", "count": 9}), [], ("01T09:00:00Z", "01T09:00:00Z")),
        (job(), job(every="2h"), [], ("01T09:00:00Z", "01T10:01:40Z")),
        (job(), job(paused=True), [], ("01T09:00:00Z", "paused")),
        (job(paused=True), job(paused=False), [], ("paused", "01T09:00:00Z")),
        (job(paused=True), job(every="2h"), [], ("paused", "paused")),
        (job(delay=5), job(delay=5, owner="me"), [], ("none", "none")),
        (job(delay=5), job(at="2027-06-03T00:00Z"), [], ("none", "03T00:00:00Z")),
        (daily(exclude="off"), daily(exclude="off"), ["2027-06-01"], ("01T09:00:00Z", "02T09:00:00Z")),
        (daily(), MOVING, ["2027-06-01", "2027-06-02"], ("01T09:00:00Z", "03T09:00:00Z")),
    ],
)
def test_the_next_run_in_a_plan_is_the_one_that_applying_it_gives(duly, apply, old, new, dates, expected):
    apply(jobs={"a": old}, calendars={"off": {"dates": []}})
    duly.world.advance(100)
    file = {"jobs": {"a": new}, "calendars": {"off": {"dates": dates}}}
    shown = apply("--dry-run --json", **file).json()["steps"][-1]["next_run"]
    assert tuple(shown[each].removeprefix("2027-06-") for each in ("old", "new")) == expected
    apply(**file)
    stored = duly.client.get_job("a")
    due = stored["next_due_at"]
    if stored["next_excluded"]:
        (due,) = duly.client.preview(stored["schedule"], job="a", count=1)["times"]
    assert shown["new"] == ("paused" if stored["paused"] else due or "none")


def test_a_calendars_change_shows_its_dates_and_only_the_jobs_that_it_moves(apply):
    jobs = {"moved": daily(exclude="off"), "weekly": daily(exclude="off", cron="0 9 * * FRI")}
    apply(jobs=jobs, calendars={"off": {"dates": ["2027-06-01", "2027-12-25"]}})
    assert lines(
        apply("--dry-run", jobs=jobs, calendars={"off": {"dates": ["2027-12-25", "2028-01-01"]}})
    ) == [
        "update calendar off dates",
        'dates: "2027-06-01" -> (none)',
        'dates: (none) -> "2028-01-01"',
        "keep job moved",
        "next run: 2027-06-02T09:00:00+00:00 -> 2027-06-01T09:00:00+00:00",
    ]


def test_the_next_run_follows_the_namespaces_own_shortest_interval(duly, apply):
    duly.ok("quota set --min-interval 1s")
    apply(jobs={"a": job()})
    assert lines(apply("--dry-run", jobs={"a": job(every=2)}))[-1].endswith("-> 2027-06-01T08:00:02+00:00")


def http(url=HOOK, **options):
    return {"target": {"type": "http", "url": url, **options}}


@pytest.mark.parametrize(
    "holder",
    [
        http(headers={"Authorization": f"Bearer {SECRET}"}),
        http(headers={"X-Anything": SECRET}),
        http(f"{HOOK}?a=1&api_key={SECRET}"),
        http(f"{HOOK}?code=a/{SECRET}"),
        http(f"{HOOK}/{RANDOM}/ping"),
        http(f"https://hooks.example.com/services/T1/{SECRET}"),
        {"target": {"type": "named", "name": "t", "path": f"/x?token={SECRET}"}},
        {"payload": {"db": {"password": SECRET}}},
        {"payload": {"credentials": [{"user": SECRET}]}},
        {"payload": {"env": [{"name": "DB_PASSWORD", "value": SECRET}]}},
        {"payload": {"db": f"postgres://me:{SECRET}@db.example.com/main"}},
        {"payload": f"user=me&password={SECRET}&x=1"},
        {"payload": f'{{"apiKey": "two {SECRET}"}}'},
        {"payload": ["--with", f"duly_{RANDOM}"]},
        {"description": f"Call it with Authorization: Basic {SECRET}"},
        {"tags": {"token": SECRET}},
    ],
    ids=str,
)
def test_a_credential_is_never_printed_as_it_is_added_changed_or_removed(apply, holder):
    rotated = json.loads(json.dumps(holder).replace(SECRET, SECRET + "b").replace(RANDOM, RANDOM + "b"))
    for stated in (holder, rotated, {"target": {"type": "noop"}}):
        file = {"jobs": {"a": job(**stated)}, "targets": {"t": http()["target"]}}
        for flags in ("--dry-run", "--dry-run --json"):
            outcome = apply(flags, **file)
            assert "[hidden]" in outcome.out
            assert not any(each in outcome.out + outcome.err for each in (SECRET, RANDOM))
        assert apply(**file).code == 0


def test_a_named_targets_credential_is_hidden_and_its_change_is_still_shown(apply):
    apply(targets={"t": http(headers={"X-Key": "a"})["target"]})
    assert lines(apply("--dry-run", targets={"t": http(headers={"X-Key": "b"})["target"]}))[1:] == [
        'headers.X-Key: "[hidden]" (the hidden part changes)'
    ]


def test_a_subscriptions_url_is_shown_only_as_far_as_its_host(apply):
    old = {"s": http(f"https://a.example.com/{SECRET}") | {"on": ["failed"]}}
    assert lines(apply("--dry-run", subscriptions=old))[2] == 'target.url: "https://a.example.com/[hidden]"'
    apply(subscriptions=old)
    new = {"s": http("https://b.example.com/x") | {"on": ["failed", "missed"]}}
    assert lines(apply("--dry-run", subscriptions=new))[1:] == [
        'target.url: "https://a.example.com/[hidden]" -> "https://b.example.com/[hidden]"',
        'on: (none) -> "missed"',
    ]


def test_a_field_that_holds_a_secret_variable_is_hidden_with_its_old_value(apply):
    file = {"vars": {"API_TOKEN": None}, "jobs": {"a": job(payload={"with": "${API_TOKEN}"})}}
    apply(f"--var API_TOKEN={SECRET}", **file)
    assert lines(apply("--dry-run --var API_TOKEN=rotated", **file))[1].startswith(
        'payload.with: "[hidden]" ('
    )


@pytest.mark.parametrize("payload", [{"using": "${API_TOKEN}"}, {"with": "nothing"}, None], ids=str)
def test_a_secret_variable_stays_hidden_when_it_leaves_a_field(apply, payload):
    declared = {"API_TOKEN": None}
    apply("--var API_TOKEN=sesame", vars=declared, jobs={"a": job(payload={"with": "${API_TOKEN}"})})
    for flags in ("", "--json"):
        plan = apply(
            f"--dry-run --var API_TOKEN=sesame {flags}", vars=declared, jobs={"a": job(payload=payload)}
        )
        assert ("payload.with" in plan.out, "sesame" in plan.out) == (True, False)


@pytest.mark.parametrize(
    "entry",
    [
        http(f"{HOOK}/send-invoices-v2?mode=fast&day=2027-06-01", headers={"Content-Type": "text/csv"}),
        http(secret_headers={"Authorization": "billing/token"}),
        http(auth={"token_url": "https://example.com/oauth/token", "client_secret": "crm/secret"}),
        {"target": {"arn": "arn:aws:sqs:us-east-1:123456789012:tokens"}, "payload": {"author": "Zoë"}},
    ],
    ids=str,
)
def test_what_only_names_a_secret_is_shown(entry):
    assert "hidden" not in str(list(differences("job", {}, entry)))


def test_long_values_are_shown_where_they_differ_and_many_changes_are_counted(apply):
    apply(jobs={"a": job(payload="x" * 5000 + "old"), "b": job(payload={f"n{n}": 0 for n in range(60)})})
    jobs = {"a": job(payload="x" * 5000 + "new\x1b"), "b": job(payload={f"n{n}": 1 for n in range(60)})}
    shown = lines(apply("--dry-run", jobs=jobs))
    assert shown[1] == f'payload: ...{"x" * 40}old" -> ...{"x" * 40}new\\u001b"'
    assert shown[-2] == "and 10 more, which --json shows"
    assert len(apply("--dry-run --json", jobs=jobs).json()["steps"][1]["changes"]) == 60


def test_the_exit_code_tells_changes_from_none_and_from_an_error(apply):
    def code(flags, **jobs):
        return apply(f"--exit-code {flags}", jobs=jobs).code

    assert [code("--dry-run", a=job()), code("", a=job()), code("--dry-run --json", a=job())] == [3, 3, 0]
    assert [code("--dry-run"), code("--dry-run --prune --json"), code("", a=job(timeot=1))] == [0, 3, 1]
    assert code("--dry-run", a=job(), past=job(at="2020-01-01T00:00Z")) == 0
