import base64
import json

import pytest

from duly.api.inputs import limits
from duly.api.paging import cursor_at
from duly.core.model.delivery import Result
from tests.support.api import Service, job

LISTS = [
    "jobs",
    "jobs/j0/runs",
    "jobs/j0/changes",
    "failed-runs",
    "flows",
    "calendars",
    "/v1/admin/namespaces",
]


@pytest.fixture(scope="module")
def full():
    """At least five items in every list. Tests only read it."""
    api = Service()
    api.world.answer = lambda delivery: Result("error", status=400, rejected=True)
    for n in range(5):
        api.put(f"jobs/j{n}", job(schedule={"every": 10}))
        api.put(f"/v1/namespaces/other/jobs/j{n}", job(schedule={"every": 10}))
        api.patch("jobs/j0", {"owner": str(n)})
        api.put(f"flows/f{n}", {})
        api.put(f"calendars/c{n}", {"dates": []})
        api.put(f"/v1/admin/namespaces/n{n}", {})
    api.world.advance(55)
    return api


@pytest.mark.parametrize("path", LISTS)
def test_small_pages_add_up_to_the_whole_list(full, path):
    whole = full.get(path)
    assert (len(whole["items"]) >= 5, whole["next_cursor"]) == (True, None)
    assert len(full.get(path, limit=2)["items"]) == 2
    assert full.items(path, limit=2) == whole["items"]


@pytest.mark.parametrize("path", LISTS)
def test_a_page_cut_for_its_size_goes_on_from_its_last_item(full, path, monkeypatch):
    whole = full.get(path)["items"]
    monkeypatch.setattr(limits, "PAGE_BYTES", 1)
    assert [page["items"] for page in full.pages(path)] == [[item] for item in whole]


def test_a_page_of_large_payloads_fits_lambdas_reply_even_when_escaped(api):
    ids = [f"j{n:02}" for n in range(12)]
    for id in ids:
        api.put(f"jobs/{id}", job(payload="🙂" * 60_000))
    pages = api.pages("jobs")
    assert max(len(json.dumps(page.text)) for page in pages) < 6_000_000
    assert [item["id"] for page in pages for item in page["items"]] == ids


def test_a_limit_above_one_read_is_filled(api):
    for n in range(230):
        api.world.put(f"j{n:03}", delay=600)
    assert [len(page["items"]) for page in api.pages("jobs", limit=210)] == [210, 20]
    assert len(api.get("jobs")["items"]) == 100


@pytest.mark.parametrize(
    ("query", "ids"),
    [
        ({"prefix": "a."}, ["a.1", "a.2"]),
        ({"state": "paused"}, ["a.2"]),
        ({"state": "done"}, ["b"]),
        ({"tag": "team"}, ["a.1", "a.2"]),
        ({"tag": "team=x=1,y"}, ["a.1"]),
        ({"tag": "team="}, ["a.2"]),
        ({"owner": "Zoë + co"}, ["a.1", "b"]),
        ({"managed_by": "file"}, ["b"]),
        ({"owner": "Zoë + co", "prefix": "a"}, ["a.1"]),
    ],
)
def test_jobs_are_filtered(api, query, ids):
    api.put("jobs/a.1", job(tags={"team": "x=1,y"}, owner="Zoë + co"))
    api.put("jobs/a.2", job(tags={"team": ""}, paused=True))
    api.put("jobs/b", job(schedule={"delay": 1}, owner="Zoë + co", managed_by="file"))
    api.put("/v1/namespaces/other/jobs/a.3", job(tags={"team": ""}))
    api.world.advance(5)
    assert [item["id"] for item in api.items("jobs", limit=1, **query)] == ids


@pytest.mark.parametrize(
    ("source", "other"),
    [
        ("jobs", "/v1/namespaces/other/jobs"),
        ("jobs", "flows"),
        ("jobs/j0/runs", "jobs/j1/runs"),
        ("jobs/j0/runs", "/v1/namespaces/other/jobs/j0/runs"),
        ("failed-runs", "/v1/namespaces/other/failed-runs"),
    ],
)
def test_a_cursor_is_useless_in_another_namespace_job_or_list(full, source, other):
    full.refused(422, "cursor", "GET", other, cursor=full.get(source, limit=1)["next_cursor"])


def test_a_cursor_that_is_damaged_or_made_up_is_refused(full):
    cursor = full.get("jobs", limit=1)["next_cursor"]
    moved = base64.urlsafe_b64encode(base64.urlsafe_b64decode(cursor + "==")[:-1] + b"3").decode().rstrip("=")
    for forged in (moved, cursor[:-1], cursor + "A", f"{cursor}!", "j0", "é", "null", "A" * 9000):
        full.refused(422, "cursor", "GET", "jobs", cursor=forged)


@pytest.mark.parametrize("position", ["#", "##", "a#b#c#d", "zzz", "é", "a" * 2000])
def test_a_cursor_with_a_right_checksum_and_any_position_reads_only_its_own_list(full, position):
    for path, scope in (
        ("jobs", "jobs/default"),
        ("failed-runs", "failed-runs/default"),
        ("jobs/j0/runs", "runs/default/j0"),
    ):
        answer, whole = full.get(path, cursor=cursor_at(scope, position)), full.items(path)
        assert answer.status == 422 or all(item in whole for item in answer["items"])
