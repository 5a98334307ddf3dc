"""A credential in a target can be written and kept, and no reply shows it."""

import pytest

from tests.support.api import job

SECRET, HIDDEN = "s3cr3t-value", "[hidden]"
TARGET = {"type": "http", "url": "https://crm.example.com/a", "headers": {"X-Api-Key": SECRET, "X-Team": "a"}}
AUTH = {"type": "oauth2", "token_url": "https://id.example.com/", "client_id": "a", "client_secret": "crm"}
HOLDERS = {
    "jobs": lambda target: job(target=target),
    "targets": lambda target: target,
    "subscriptions": lambda target: {"target": target},
}
each_holder = pytest.mark.parametrize("kind", HOLDERS)


def target_in(document):
    return document.get("target", document)


def is_stored(api, text):
    return any(text in row.data for row in api.world.store.rows.values())


@each_holder
def test_no_reply_shows_a_credential_and_sending_a_reply_back_keeps_it(api, kind):
    created = api.put(f"{kind}/a", HOLDERS[kind](TARGET))
    assert target_in(created.json)["headers"] == {"X-Api-Key": HIDDEN, "X-Team": "a"}
    edited = api.get(f"{kind}/a").json
    target_in(edited)["url"] = "https://crm.example.com/b"
    replies = [created, api.put(f"{kind}/a", edited), api.get(kind), api.get("jobs/a/changes")]
    assert (replies[1].status, is_stored(api, SECRET), is_stored(api, HIDDEN)) == (200, True, False)
    replies.append(api.delete(f"{kind}/a"))
    assert not [each.text for each in replies if SECRET in each.text]


@each_holder
@pytest.mark.parametrize("url", ["https://other.example.com/a", "https://crm.example.com:8443/a"])
def test_a_kept_credential_cannot_be_pointed_at_another_host(api, kind, url):
    read = api.put(f"{kind}/a", HOLDERS[kind](TARGET)).json
    target_in(read)["url"] = url
    field = "headers" if kind == "targets" else "target.headers"
    assert "when the host changes" in api.refused(422, field, "PUT", f"{kind}/a", read)
    assert api.put(f"{kind}/a", HOLDERS[kind](TARGET | {"url": url})).status == 200


def test_a_kept_credential_cannot_be_moved_to_plain_http(api):
    api.put("jobs/a", job(target=TARGET))
    api.refused(422, "target.headers", "PATCH", "jobs/a", {"target": {"url": "http://crm.example.com/a"}})


@each_holder
def test_a_credential_is_not_stored_for_plain_http(api, kind):
    bare = TARGET | {"url": "http://crm.example.com/a"}
    field = "url" if kind == "targets" else "target.url"
    assert "use https://" in api.refused(422, field, "PUT", f"{kind}/a", HOLDERS[kind](bare))
    assert api.put(f"{kind}/a", HOLDERS[kind](bare | {"headers": {"X-Team": "a"}})).status == 201


@each_holder
def test_a_credential_in_the_query_is_write_only_too(api, kind):
    url = "https://crm.example.com/a?day=1&token={}&key=a&key=b"
    read = api.put(f"{kind}/a", HOLDERS[kind]({"type": "http", "url": url.format(SECRET)})).json
    assert target_in(read)["url"] == url.format(HIDDEN)
    target_in(read)["url"] += "&more=1"
    read = api.put(f"{kind}/a", read).json
    assert (is_stored(api, url.format(SECRET) + "&more=1"), is_stored(api, HIDDEN)) == (True, False)
    assert SECRET not in api.get("changes").text
    target_in(read)["url"] = url.format(HIDDEN).replace("crm", "other")
    api.refused(422, "url" if kind == "targets" else "target.url", "PUT", f"{kind}/a", read)


def test_a_credential_in_a_named_targets_path_is_kept_only_for_that_target(api):
    for name in "ab":
        api.put(f"targets/{name}", TARGET)
    read = api.put("jobs/a", job(target={"type": "named", "name": "a", "path": f"/x?token={SECRET}"})).json
    assert (read["target"]["path"], api.put("jobs/a", read)["version"]) == (f"/x?token={HIDDEN}", 1)
    api.refused(422, "target.path", "PATCH", "jobs/a", {"target": {"name": "b"}})


def test_an_edited_copy_with_a_hidden_value_can_be_sent_twice(api):
    copy = api.put("jobs/a", job(target=TARGET)).json | {"owner": "me"}
    assert [api.put("jobs/a", copy).status for _ in range(2)] == [200, 200]


def test_a_patch_keeps_a_credential_only_for_the_same_host(api):
    api.put("jobs/a", job(target=TARGET))
    api.refused(422, "target.headers", "PATCH", "jobs/a", {"target": {"url": "https://other.example.com"}})
    assert api.patch("jobs/a", {"target": {"headers": {"X-Team": "b"}}}).status == 200
    api.post("jobs/a/pause")
    api.post("jobs/a/trigger")
    api.world.advance(2)
    assert api.world.arrivals[0].delivery.target["headers"] == {"X-Api-Key": SECRET, "X-Team": "b"}


@each_holder
def test_a_copy_needs_the_value_itself(api, kind):
    read = api.put(f"{kind}/a", HOLDERS[kind](TARGET)).json
    field = "headers" if kind == "targets" else "target.headers"
    assert "X-Api-Key is [hidden]" in api.refused(422, field, "PUT", f"{kind}/b", read)


def test_a_credential_cannot_be_read_by_moving_it_to_another_header(api):
    api.put("jobs/a", job(target=TARGET))
    api.refused(422, "target.headers", "PUT", "jobs/a", job(target=TARGET | {"headers": {"X-Note": HIDDEN}}))


def test_a_credential_among_the_tokens_parameters_is_kept_only_for_its_server(api):
    auth = AUTH | {"parameters": {"resource": "crm", "password": SECRET}}
    read = api.put("jobs/a", job(target={"type": "http", "url": TARGET["url"], "auth": auth})).json
    assert read["target"]["auth"]["parameters"] == {"resource": "crm", "password": HIDDEN}
    assert api.put("jobs/a", read)["version"] == 1
    moved = {"target": {"auth": {"token_url": "https://other.example.com/"}}}
    api.refused(422, "target.auth.parameters", "PATCH", "jobs/a", moved)


@pytest.mark.parametrize(
    ("name", "value", "is_hidden"),
    [
        *((name, SECRET, True) for name in ("Authorization", "cookie", "apikey", "PRIVATE-TOKEN", "X-Key")),
        *((name, SECRET, True) for name in ("X-Session-Id", "X-Pwd", "X-Signature", "X-ApiKey2")),
        ("X-Upstream", f"Bearer {SECRET}", True),
        ("X-Shop", "sk_live_" + "a" * 24, True),
        *((name, "a", False) for name in ("X-Author", "X-Partition-Key", "X-Tokenizer", "X-Monkey")),
        ("Authorization", "Bearer <duly.callback_token>", False),
    ],
)
def test_a_credential_is_known_by_its_name_or_its_value(api, name, value, is_hidden):
    sent = job(target=TARGET | {"headers": {name: value}}, template=True, completion="callback")
    saved = api.put("jobs/a", sent)
    assert (saved["target"]["headers"], saved["warnings"]) == ({name: HIDDEN if is_hidden else value}, [])


@pytest.mark.parametrize("kind", ["targets", "subscriptions"])
def test_an_older_backup_with_a_credential_for_plain_http_comes_back_whole(api, kind):
    entry = {"name": "a", "document": HOLDERS[kind](TARGET | {"url": "http://crm.example.com/a"})}
    restored = api.post(f"/v1/admin/namespaces/default/backup/{kind}/restore", {"entries": [entry]})
    assert (restored["items"][0]["result"], is_stored(api, SECRET)) == ("created", True)
