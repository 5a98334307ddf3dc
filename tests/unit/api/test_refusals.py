"""`Service.refused` checks, for each of these, that the field is named and that nothing is stored."""

import subprocess
import sys
from datetime import UTC, datetime

import pytest

from duly.api.inputs.jobspec import read_spec
from duly.core.errors import Invalid
from duly.core.model.job import JobRef
from duly.core.storage.formats import FORMAT
from duly.core.storage.rows import Row
from duly.ports import Unavailable
from tests.support.api import job
from tests.support.world import START, TARGET

CALLBACK = {"completion": "callback"}
BAD_JOBS = [
    ({"schedule": None}, "schedule", "is required"),
    ({"schedule": "0 9 * * *"}, "schedule", "give an object"),
    ({"schedule": {}}, "schedule", "exactly one of"),
    ({"schedule": {"cron": "0 9 * * *", "every": 60}}, "schedule", "has cron and every"),
    ({"schedule": {"cron": "61 * * * *"}}, "schedule.cron", "61"),
    ({"schedule": {"cron": 5}}, "schedule.cron", "give text"),
    ({"schedule": {"cron": "0 0 30 2 *"}}, "schedule.cron", "never fire"),
    ({"schedule": {"every": 1}}, "schedule.every", "at least 5s"),
    ({"schedule": {"every": 7.5}}, "schedule.every", "whole seconds"),
    ({"schedule": {"every": "1 month"}}, "schedule.every", "length varies"),
    ({"schedule": {"delay": -1}}, "schedule.delay", "negative"),
    ({"schedule": {"delay": True}}, "schedule.delay", "not a duration"),
    ({"schedule": {"at": "2030-01-01T09:00"}}, "schedule.at", "ambiguous"),
    ({"schedule": {"at": 1893456000}}, "schedule.at", "not a time"),
    ({"schedule": {"at": "9999-01-01T00:00Z"}}, "schedule.at", "1970 to 2199"),
    ({"schedule": {"every": 60, "end": "2020-01-01T00:00Z"}}, "schedule.end", "never fire"),
    ({"schedule": {"every": 60, "timezone": "../../etc/passwd"}}, "schedule.timezone", "not a time zone"),
    ({"schedule": {"at": "2030-01-01T09:00", "timezone": "Berlin"}}, "schedule.timezone", "Europe/Berlin?"),
    ({"schedule": {"every": 60, "timezone": ["UTC"]}}, "schedule.timezone", "not a time zone"),
    ({"schedule": {"every": 60, "time_zone": "UTC"}}, "schedule.time_zone", "did you mean timezone?"),
    ({"schedule": {"every": 60, "exclude": "none"}}, "schedule.exclude", "no calendar named none"),
    ({"timezone": "UTC"}, "timezone", "did you mean schedule.timezone?"),
    ({"Timeout": 5}, "Timeout", "did you mean timeout?"),
    ({"": 1}, "''", "use one of schedule, target"),
    ({"a\nb": 1}, r"'a\nb'", "not a known field"),
    ({"target": "https://example.com"}, "target", '{"type": "http"'),
    ({"target": {"url": "https://example.com"}}, "target.type", "use one of http, sqs"),
    ({"target": {"type": "https"}}, "target.type", "did you mean http?"),
    ({"target": {"type": ["http"]}}, "target.type", "is a list"),
    ({"target": {"type": "http"}}, "target.url", "is required"),
    ({"target": {"type": "sqs"}}, "target.arn", "arn:aws:sqs"),
    ({"target": {"type": "noop", "url": "x"}}, "target.url", "not a known field"),
    ({"target": TARGET | {"url": "ftp://example.com"}}, "target.url", "http"),
    ({"target": TARGET | {"method": "BREW"}}, "target.method", "POST"),
    ({"target": TARGET | {"headers": {"A": 1}}}, "target.headers.A", "give text"),
    ({"target": TARGET | {"headers": {"A": "1\r\nB: 2"}}}, "target.headers", "'A' holds a line break"),
    ({"target": TARGET | {"headers": {f"H{n}": "" for n in range(33)}}}, "target.headers", "limit is 32"),
    ({"timeout": 0}, "timeout", "at least 0.1s"),
    ({"timeout": 841}, "timeout", "limit is 14m"),
    ({"timeout": "8d"} | CALLBACK, "timeout", "limit is 7d"),
    ({"heartbeat_timeout": 60}, "heartbeat_timeout", "only a callback"),
    ({"heartbeat_timeout": 0} | CALLBACK, "heartbeat_timeout", "at least 1s"),
    ({"retry": 3}, "retry", "give an object"),
    ({"retry": {"max_attempts": 0}}, "retry.max_attempts", "from 1 to 200"),
    ({"retry": {"max_attempts": 201}}, "retry.max_attempts", "from 1 to 200"),
    ({"retry": {"max_attempts": True}}, "retry.max_attempts", "is true or false"),
    ({"retry": {"max_attempts": "3"}}, "retry.max_attempts", "without quotes"),
    ({"retry": {"max_attempts": 1.5}}, "retry.max_attempts", "whole number"),
    ({"retry": {"max_attempts": 10**400}}, "retry.max_attempts", "from 1 to 200"),
    ({"retry": {"backoff": 60, "max_backoff": 30}}, "retry.max_backoff", "less than the backoff"),
    ({"retry": {"max_age": 0}}, "retry.max_age", "at least 1s"),
    ({"grace": 0.5}, "grace", "at least 1s"),
    ({"jitter": "25h"}, "jitter", "limit is 1d"),
    ({"catch_up_limit": 10_001}, "catch_up_limit", "from 1 to 10,000"),
    ({"overlap": "queued"}, "overlap", "did you mean queue?"),
    ({"missed": False}, "missed", "one of skip, once, all"),
    ({"paused": "false"}, "paused", "without quotes"),
    ({"paused": 0}, "paused", "true or false"),
    ({"flow": "a#b"}, "flow", "A-Z a-z 0-9"),
    ({"flow": "f\n"}, "flow", "A-Z a-z 0-9"),
    ({"flow": "none"}, "flow", "no flow named none"),
    ({"owner": "x" * 257}, "owner", "limit is 256"),
    ({"owner": "\x1b[2J"}, "owner", "U+001B"),
    ({"description": "x" * 2001}, "description", "limit is 2,000"),
    ({"managed_by": "x" * 513}, "managed_by", "limit is 512"),
    ({"tags": ["a"]}, "tags", "give an object"),
    ({"tags": {f"t{n}": "" for n in range(51)}}, "tags", "limit is 50"),
    ({"tags": {"a=b": "c"}}, "tags", "holds ="),
    ({"tags": {"": "c"}}, "tags", "is empty"),
    ({"tags": {"a": 1}}, "tags.a", "give text"),
    ({"tags": {"a": "x" * 257}}, "tags.a", "limit is 256"),
]


@pytest.mark.parametrize(("fields", "field", "words"), BAD_JOBS)
def test_a_bad_job_is_refused_with_its_field_and_the_cause(api, fields, field, words):
    assert words in api.refused(422, field, "PUT", "jobs/a", job(**fields))


@pytest.mark.parametrize(
    "fields",
    [
        {
            "timeout": "14m",
            "jitter": "1d",
            "grace": 1,
            "catch_up_limit": 10_000,
            "retry": {"max_attempts": 200},
        },
        {"timeout": "7d", "heartbeat_timeout": 1} | CALLBACK,
        {"owner": "x" * 256, "description": "x" * 2000, "managed_by": "x" * 512},
        {"tags": {f"{n:0128}": "x" * 256 for n in range(50)}},
    ],
)
def test_a_value_at_its_limit_is_accepted(api, fields):
    assert api.put("jobs/" + "a" * 128, job(**fields)).status == 201


def test_several_faults_are_reported_together(api):
    problem = api.put("jobs/a", {"schedule": {"every": "often"}, "priority": 1}).json
    assert [error["field"] for error in problem["errors"]] == ["schedule.every", "target", "priority"]
    assert all(f"{error['field']}: {error['detail']}" in problem["detail"] for error in problem["errors"])


def test_an_undeclared_namespace_is_refused_an_aws_target(api):
    document = job(target={"type": "sqs", "arn": "arn:aws:sqs:us-east-1:123456789012:work"})
    answer = api.put("/v1/namespaces/stranger/jobs/a", document)
    assert answer.status == 422
    assert "declare" in answer.json["detail"]


@pytest.mark.parametrize(
    ("path", "field"),
    [
        ("jobs/-a", "id"),
        ("jobs/..", "id"),
        ("jobs/a%23b", "id"),
        ("jobs/a%0A", "id"),
        ("jobs/%F0%9F%99%82", "id"),
        ("jobs/" + "a" * 129, "id"),
        ("flows/a%20b", "name"),
        ("/v1/namespaces/Billing/jobs/a", "namespace"),
        ("/v1/admin/namespaces/" + "a" * 33, "namespace"),
        ("jobs/a/runs/a.b", "run"),
    ],
)
def test_a_bad_name_in_the_path_is_refused_with_the_form_that_it_should_have(api, path, field):
    assert "a-z 0-9" in api.refused(422, field, "GET", path)


@pytest.mark.parametrize(
    "path",
    ["/", "jobs/a/", "/v1//health", "/v1/health%0A", "/v1/openapi-json", "../other/jobs/a", "jobs/a/../a"],
)
def test_a_path_is_never_tidied_into_a_route_because_iam_grants_it_as_written(api, path):
    api.put("jobs/a", job())
    assert "no route" in api.refused(404, None, "GET", path, colour="red")


def test_a_wrong_method_is_told_the_right_ones(api):
    answer = api.post("jobs/a", job())
    assert (answer.status, answer.headers["Allow"]) == (405, "PUT, GET, PATCH, DELETE")


@pytest.mark.parametrize(
    ("method", "path", "body", "field", "words"),
    [
        ("GET", "jobs?limt=5", None, "limt", "did you mean limit?"),
        ("GET", "jobs?limit=0", None, "limit", "from 1 to 1,000"),
        ("GET", "jobs?limit=1001", None, "limit", "from 1 to 1,000"),
        ("GET", "jobs?limit=ten", None, "limit", "from 1 to 1,000"),
        ("GET", "jobs?tag=a&tag=b", None, "tag", "more than once"),
        ("GET", "jobs?state=pause", None, "state", "did you mean paused?"),
        ("GET", "jobs?prefix=a*", None, "prefix", "no wildcard"),
        ("GET", "jobs/a/why?at=yesterday", None, "at", "ISO 8601"),
        ("GET", "failed-runs?since=2027-01-01T00:00", None, "since", "ambiguous"),
        ("DELETE", "jobs/a?purge=yes", None, "purge", "true, false"),
        ("DELETE", "jobs/a?purge", None, "purge", "true, false"),
        ("DELETE", "jobs/a", {"purge": True}, "purge", "put it in the query"),
        ("PUT", "jobs/b?dry_run=true", job(), "dry_run", "not a query parameter"),
        ("POST", "batch?dry_run=true", {"delete": ["a"]}, "dry_run", "put it in the body"),
        ("POST", "jobs/a/trigger", {"payload": 1}, "payload", "takes none"),
        ("POST", "jobs/a/pause", {"note": "x" * 1001}, "note", "limit is 1,000"),
    ],
)
def test_a_parameter_that_is_wrong_or_in_the_wrong_place_is_refused(api, method, path, body, field, words):
    api.put("jobs/a", job())
    assert words in api.refused(422, field, method, path, body)


def fail_with(error):
    def fail(*_):
        raise error

    return fail


def test_a_busy_table_is_a_429_with_retry_after(api):
    api.world.store.commit = fail_with(Unavailable("throttled"))
    answer = api.put("jobs/a", job())
    assert (answer.status, answer.headers["Retry-After"]) == (429, "1")
    assert api.post("batch", {"put": {"a": job()}})["items"][0]["status"] == 429


def test_a_wrong_clock_is_a_503_that_stores_nothing(api):
    api.world.store.clock_skew = lambda: 3600
    assert "3600 s ahead" in api.refused(503, None, "PUT", "jobs/a", job())


@pytest.mark.parametrize(
    ("format", "status", "words", "warning"),
    [(FORMAT, 500, "damaged", "unreadable_row"), (FORMAT + 1, 503, "later release", "newer_format")],
)
def test_a_row_that_cannot_be_read_is_explained_reported_and_left_alone(api, format, status, words, warning):
    api.put("jobs/a", job())
    key = JobRef("default", "a").key
    api.world.store.rows[key] = Row(key, "r", "{", format)
    for method, body in (("GET", None), ("PUT", job()), ("DELETE", None)):
        assert words in api.refused(status, None, method, "jobs/a", body)
    assert {event for event, _ in api.world.telemetry.warnings} == {warning}


def test_a_fault_of_dulys_own_is_logged_by_place_and_its_text_goes_nowhere(api, caplog):
    api.world.store.get = fail_with(RuntimeError("card 4242"))
    detail = api.refused(500, None, "GET", "jobs/a")
    ((event, fields),) = api.world.telemetry.warnings
    assert (event, fields["error"]) == ("api_error", "RuntimeError")
    assert "table.py:" in fields["where"]
    assert "4242" not in f"{detail}{fields}{caplog.text}"


def test_a_job_can_be_read_without_a_store_from_python_values():
    spec = read_spec(job(schedule={"at": datetime.fromtimestamp(START, UTC)}, payload={"a": (1, 2.5)}))
    assert (spec.schedule.at, spec.payload.text) == (START, '{"a":[1,2.5]}')


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"payload": [float("nan")]}, "payload"),
        ({"payload": {1, 2}}, "payload"),
        ({"payload": "\ud800"}, "payload"),
        ({"owner": "\ud800"}, "owner"),
        ({"catch_up_limit": float("nan")}, "catch_up_limit"),
        ({"tags": {1: "a"}}, "tags"),
        ({"schedule": {"cron": "x"}}, "schedule.cron"),
    ],
)
def test_a_python_value_that_the_api_could_not_take_is_refused_without_a_store(fields, field):
    with pytest.raises(Invalid) as refusal:
        read_spec(job(**fields))
    assert refusal.value.field == field


def test_reading_a_job_does_not_load_powertools():
    code = "import sys, duly.api.inputs.jobspec; print('aws_lambda_powertools' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
