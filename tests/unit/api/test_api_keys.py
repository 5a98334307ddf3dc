import json

import pytest

from duly.api import Api, callers
from duly.core.model.namespace.api_key import ApiKey
from duly.core.schedule.times import format_time
from duly.ports import Unavailable
from tests.support.api import CALLER, NS, Service, job

KEYS = "/v1/admin/namespaces/default/api-keys"


@pytest.fixture
def keyed(api):
    """The second HTTP API, on the same table."""
    service = Service(api.world)
    service.api = Api(api.world.context, api.world, callers.by_key)
    return service


def create(api, name="ci", role="manage", **more):
    return api.post(KEYS, {"name": name, "role": role} | more)["key"]


def bearing(key):
    return {"Authorization": f"Bearer {key}"}


def status(keyed, key):
    return keyed.get("jobs", headers=bearing(key)).status


def test_a_key_is_shown_once_and_stored_only_as_a_hash(api, keyed):
    made = api.post(KEYS, {"name": "ci_v1.2", "role": "read"})
    shown = made.json
    key = shown.pop("key")
    assert (made.status, key[:5], status(keyed, key)) == (201, "duly_", 200)
    assert api.items(KEYS) == [shown]
    assert shown == {
        "name": "ci_v1.2",
        "namespace": "default",
        "role": "read",
        "expires": None,
        "created_at": format_time(api.world.now),
        "created_by": CALLER,
    }
    assert key[-32:] not in repr(api.world.store.rows)


def test_the_change_log_names_the_key(api, keyed):
    assert keyed.put("jobs/a", job(), bearing(create(api, "billing-ci"))).status == 201
    assert [change["by"] for change in api.items("jobs/a/changes")] == ["api-key:billing-ci"]


def test_a_revoked_key_stops_at_once_and_stays_stopped_when_its_name_is_used_again(api, keyed):
    old = create(api)
    assert status(keyed, old) == 200
    assert api.delete(f"{KEYS}/ci")["name"] == "ci"
    assert status(keyed, old) == 401
    api.refused(404, None, "DELETE", f"{KEYS}/ci")
    assert (status(keyed, create(api)), status(keyed, old)) == (200, 401)


@pytest.mark.parametrize("as_time", [True, False])
def test_a_key_stops_when_it_expires_and_stays_listed(api, keyed, as_time):
    end = format_time(api.world.now + 60)
    key = create(api, expires=end if as_time else "1m")
    api.world.advance(59)
    assert status(keyed, key) == 200
    api.world.advance(1)
    assert f"expired at {end}" in keyed.refused(401, None, "GET", "jobs", headers=bearing(key))
    assert [each["expires"] for each in api.items(KEYS)] == [end]


def test_a_name_in_use_is_refused_and_its_key_goes_on_working(api, keyed):
    key = create(api)
    api.refused(409, None, "POST", KEYS, {"name": "ci", "role": "read"})
    assert status(keyed, key) == 200


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("name", None),
        ("name", "a b"),
        ("name", "x" * 129),
        ("role", None),
        ("role", "admin"),
        ("expires", "2020-01-01T00:00Z"),
        ("expires", "2040-01-01T00:00"),
        ("expires", "soon"),
        ("expires", 0),
        ("expires", 1_900_000_000),
        ("expires", True),
    ],
)
def test_a_bad_request_for_a_key_names_its_field(api, field, value):
    api.refused(422, field, "POST", KEYS, {"name": "ci", "role": "read", field: value})


def test_each_namespace_lists_its_own_keys_in_pages(api):
    for name in "bca":
        create(api, name)
    api.post("/v1/admin/namespaces/other/api-keys", {"name": "d", "role": "read"})
    assert [each["name"] for each in api.items(KEYS, limit=2)] == ["a", "b", "c"]


def test_a_key_that_differs_in_any_part_is_refused_and_never_quoted(api, keyed):
    key = create(api, "reader", "read")
    create(api, "writer")
    api.post("/v1/admin/namespaces/other/api-keys", {"name": "reader", "role": "read"})
    wrong = (key[:-1], key[:-1] + "01"[key[-1] == "0"], key + "é", key.replace("reader", "writer"))
    for each in (*wrong, key.replace("default", "other"), "duly_", "duly_" + "x" * 10_000):
        answer = keyed.get("jobs", headers=bearing(each))
        assert (answer.status, answer.headers["WWW-Authenticate"]) == (401, "Bearer")
        assert key[-40:-8] not in answer.text + repr(vars(api.world.context.telemetry))


def test_a_caller_without_a_key_is_refused_before_its_path_or_body_is_looked_at(keyed):
    assert "Authorization: Bearer duly_" in keyed.refused(401, None, "GET", "/nowhere")
    keyed.refused(401, None, "PUT", "jobs/a", b"{not json")


def test_a_bad_key_costs_at_most_one_read(api, keyed, monkeypatch):
    key, calls = create(api), []

    class Counted:
        def __getattr__(self, name):
            calls.append(name)
            return getattr(api.world.store, name)

    monkeypatch.setattr(api.world.context.table, "store", Counted())
    assert (status(keyed, "duly_nonsense"), calls) == (401, [])
    assert (status(keyed, key[:-64] + "0" * 64), calls) == (401, ["get"])


def test_a_key_that_cannot_be_checked_is_not_let_in(api, keyed, monkeypatch):
    key, get = create(api), api.world.store.get

    def busy(row):
        if row.partition == ApiKey.all_in("default").partition:
            raise Unavailable("throttled")
        return get(row)

    monkeypatch.setattr(api.world.store, "get", busy)
    keyed.refused(429, None, "PUT", "jobs/a", job(), bearing(key))


@pytest.mark.parametrize(
    "path",
    [
        "/v1/namespaces/default-2/jobs",
        f"{NS}/../other/jobs",
        f"{NS}/jobs/%2e%2e/%2e%2e/other/jobs",
        f"{NS}/jobs/..%2Fsigning-key",
        f"{NS}%2F..%2Fother/jobs",
    ],
)
def test_no_spelling_of_a_path_takes_a_key_out_of_its_grant(api, keyed, path):
    assert keyed.get(path, headers=bearing(create(api, role="read"))).status in (403, 404)


def test_the_main_api_leaves_bearer_tokens_to_its_own_authorizer(api):
    assert api.get("jobs", headers=bearing("duly_anything")).status == 200


def test_the_document_offers_keys_on_no_admin_route_or_callback(api):
    for path, operations in api.get("/v1/openapi.json")["paths"].items():
        for operation in operations.values():
            offered = "api_key" in json.dumps(operation.get("security"))
            assert offered != path.startswith(("/v1/admin", "/v1/callbacks")), path


def test_no_key_from_a_restored_backup_works_but_one_issued_before_the_cut_off_does(api):
    from_backup = create(api, "old")
    api.world.deploy(restored_at=api.world.now + 900)
    api.api = Api(api.world.context, api.world)
    new, keyed = create(api, "new"), Service(api.world)
    keyed.api = Api(api.world.context, api.world, callers.by_key)
    assert (status(keyed, from_backup), status(keyed, new)) == (401, 200)
