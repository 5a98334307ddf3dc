import pytest

from tests.support.api import job


def test_a_batch_stores_its_good_items_and_reports_each_bad_one(api):
    for id in ("same", "edited", "doomed"):
        api.put(f"jobs/{id}", job())
    put = {
        "new": job(),
        "same": job(),
        "edited": job(owner="b", paused=True),
        "bad": job(timeout=-1),
        "big": job(payload="x" * 250_000),
        "a/b": job(),
        "null": None,
    }
    items = api.post("batch", {"put": put, "delete": ["doomed", "missing"]})["items"]
    assert [(i["id"], i["status"], i["changed"], i["fields"]) for i in items] == [
        ("new", 201, True, []),
        ("same", 200, False, []),
        ("edited", 200, True, ["owner", "paused"]),
        ("bad", 422, False, []),
        ("big", 413, False, []),
        ("a/b", 422, False, []),
        ("null", 422, False, []),
        ("doomed", 200, True, []),
        ("missing", 404, False, []),
    ]
    assert [i["error"]["errors"][0]["field"] for i in items[3:7]] == ["timeout", "payload", "id", "job"]
    assert [each["id"] for each in api.items("jobs")] == ["edited", "new", "same"]


def test_a_dry_batch_stores_nothing_and_only_warns_of_a_flow_that_is_yet_to_come(api):
    api.put("jobs/old", job())
    before = dict(api.world.store.rows)
    new, old = api.post("batch", {"put": {"new": job(flow="f")}, "delete": ["old"], "dry_run": True})["items"]
    assert (new["status"], old["status"], old["changed"]) == (201, 200, True)
    assert "no flow named f" in new["warnings"][0]
    assert api.world.store.rows == before


@pytest.mark.parametrize(
    ("body", "field", "words"),
    [
        ({"put": {f"j{n}": job() for n in range(100)}, "delete": ["x"]}, "put", "limit is 100"),
        ({"delete": [f"j{n}" for n in range(101)]}, "delete", "limit is 100"),
        ({"put": {"a": job()}, "delete": ["a"]}, "delete", "more than once"),
        ({"put": [job()]}, "put", "give an object"),
        ({"delete": "a"}, "delete", "give a list"),
        ({"delete": [1]}, "delete.0", "give text"),
        ({"put": {"a": job()}, "dryrun": True}, "dryrun", "did you mean dry_run?"),
    ],
)
def test_a_malformed_batch_is_refused_whole(api, body, field, words):
    assert words in api.refused(422, field, "POST", "batch", body)
