import pytest

from tests.support.api import Service, job

QUOTAS = "/v1/admin/namespaces/default"
PREVIEW = "/v1/preview"


@pytest.mark.parametrize(
    ("path", "body", "stored"),
    [
        ("flows", {"rate": 0.5, "concurrency": 3}, {"rate": 0.5, "concurrency": 3, "paused": False}),
        (
            "calendars",
            {"dates": ["2027-12-25", "2027-01-01", "2027-12-25"]},
            {"dates": ["2027-01-01", "2027-12-25"], "weekdays": [], "holidays": [], "open": []},
        ),
    ],
)
def test_a_flow_or_calendar_is_tried_put_listed_and_deleted(api, path, body, stored):
    stored, item = stored | {"name": "x"}, f"{path}/x"
    tried = api.put(item, body, dry_run="true")
    assert (tried.status, tried.json, api.items(path)) == (201, stored, [])
    assert api.put(item, body).status == 201
    assert [api.put(item, stored, dry_run=dry_run).status for dry_run in (True, False)] == [200, 200]
    assert (api.get(item).json, api.items(path), api.delete(item).json) == (stored, [stored], stored)
    for method in ("GET", "DELETE"):
        api.refused(404, None, method, item)


def test_a_flow_put_without_paused_keeps_an_operators_pause(api):
    api.put("flows/f", {"paused": True})
    assert api.put("flows/f", {"rate": 1})["paused"] is True
    api.put("jobs/a", job(schedule={"delay": 1}, flow="f"))
    api.world.advance(30)
    assert api.world.delivered("a") == []
    api.put("flows/f", {"paused": False})
    api.world.advance(90)
    assert api.world.delivered("a") == [1]


def test_quotas_are_replaced_whole_and_bind_new_jobs(api):
    unset = {"name": "default", "rate": None, "min_interval": None, "retention": None}
    assert api.get(QUOTAS).json == unset
    api.put(QUOTAS, {"rate": 10, "min_interval": "1m", "retention": "90 days"})
    assert api.items("/v1/admin/namespaces") == [
        unset | {"rate": 10, "min_interval": 60, "retention": 7_776_000}
    ]
    assert "1m" in api.refused(422, "schedule.every", "PUT", "jobs/a", job(schedule={"every": 30}))
    assert api.put(QUOTAS, unset).json == api.get(QUOTAS).json == unset


@pytest.mark.parametrize(
    ("path", "body", "field", "words"),
    [
        ("flows/f", {"rate": 0}, "rate", "from 0.00001 to 100,000"),
        ("flows/f", b'{"rate": 1e400}', "rate", "to 100,000"),
        ("flows/f", b'{"rate": 1e-400}', "rate", "from 0.00001"),
        ("flows/f", {"rate": True}, "rate", "give a number"),
        ("flows/f", {"concurrency": 0}, "concurrency", "from 1 to 1,000"),
        ("flows/f?dry_run=true", {"concurrency": 1001}, "concurrency", "from 1 to 1,000"),
        ("calendars/c", {}, "dates", "is required"),
        ("calendars/c", {"dates": ["2027-12-25", "2027-02-30"]}, "dates.1", "2027-12-25"),
        ("calendars/c", {"dates": ["20271225"]}, "dates.0", "2027-12-25"),
        ("calendars/c", {"dates": ["0027-12-25"]}, "dates.0", "1970 to 2199"),
        ("calendars/c", {"dates": ["2027-12-25"] * 3661}, "dates", "limit is 3,660"),
        (QUOTAS, {"rate": -1}, "rate", "from 0.00001"),
        (QUOTAS, {"min_interval": 0}, "min_interval", "at least 1s"),
        (QUOTAS, {"retention": 30}, "retention", "at least 1d"),
    ],
)
def test_a_bad_setting_is_refused(api, path, body, field, words):
    assert words in api.refused(422, field, "PUT", path, body)


def test_a_rotated_key_is_at_once_the_one_that_every_process_gives(api):
    old = api.get("signing-key")
    assert (old["key"][:6], old.headers["Cache-Control"]) == ("whsec_", "no-store")
    assert api.get("/v1/namespaces/other/signing-key")["key"] != old["key"]
    api.world.deploy()
    new = Service(api.world).post("signing-key/rotate")["key"]
    assert api.get("signing-key")["key"] == new != old["key"]


def test_a_preview_gives_times_in_utc_and_in_the_zone_across_a_clock_change(api):
    schedule = {"cron": "0 9 * * *", "timezone": "Europe/Berlin"}
    assert api.post(PREVIEW, {"schedule": schedule, "after": "2027-10-30 08:30", "count": 2}).json == {
        "times": ["2027-10-30T07:00:00Z", "2027-10-31T08:00:00Z"],
        "local_times": ["2027-10-30T09:00:00+02:00", "2027-10-31T09:00:00+01:00"],
        "last_due_at": None,
        "weekdays": ["Saturday", "Sunday"],
        "timezone": "Europe/Berlin",
        "description": "At 09:00 every day (Europe/Berlin)",
        "warnings": [],
    }


def test_a_preview_starts_now_and_leaves_out_a_calendars_dates(api):
    api.put("calendars/c", {"dates": ["2027-06-02"]})
    times = api.post("preview", {"schedule": {"cron": "0 9 * * *", "exclude": "c"}})["times"]
    assert [time[8:10] for time in times] == ["01", "03", "04", "05", "06"]


def test_a_preview_sees_only_the_calendars_of_the_namespace_in_its_path(api):
    api.put("calendars/c", {"dates": ["2027-06-02"]})
    body = {"schedule": {"cron": "@daily", "exclude": "c"}}
    api.refused(422, "schedule.exclude", "POST", "/v1/namespaces/other/preview", body)
    answer = api.post(PREVIEW, body)
    assert (answer["times"][0], "not applied" in answer["warnings"][0]) == ("2027-06-02T00:00:00Z", True)


def test_a_preview_of_a_schedule_that_has_ended_warns(api):
    answer = api.post(PREVIEW, {"schedule": {"every": 60, "end": "2020-01-01T00:00Z"}})
    assert (answer["times"], answer["warnings"]) == ([], ["It will not run: no occurrence is left."])


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"count": 1001}, "count"),
        ({"count": 0}, "count"),
        ({"after": "2027-01-01T00:00"}, "after"),
        ({"schedule": {"every": 1}}, "schedule.every"),
    ],
)
def test_a_bad_preview_is_refused(api, body, field):
    api.refused(422, field, "POST", PREVIEW, {"schedule": {"every": 60}} | body)


def test_health_is_200_only_while_every_shard_is_swept(api):
    assert api.get("/v1/health").status == 503
    api.world.advance(10)
    answer = api.get("/v1/health")
    assert (answer["status"], [(s["shard"], s["backlog"]) for s in answer["shards"]]) == ("ok", [(0, 0)])
    api.world.outage(600)
    answer = api.get("/v1/health")
    assert (answer.status, answer.json["status"], answer.json["shards"][0]["age"] >= 600) == (
        503,
        "degraded",
        True,
    )
