import pytest

HOOK = {"type": "http", "url": "https://example.com/hook"}
CALL = {"type": "aws", "service": "sns", "action": "Publish"}


def test_a_subscription_comes_back_with_its_defaults_and_can_be_sent_back(api):
    created = api.put("subscriptions/team", {"target": HOOK})
    assert created.status == 201
    assert (created["format"], created["on"]) == (
        "json",
        ["failing", "recovered", "failed", "missed", "skipped", "overdue", "paused", "deleted"],
    )
    again = api.put("subscriptions/team", created.json)
    assert (again.status, again.json) == (200, created.json)
    assert api.items("subscriptions") == [created.json]
    assert api.delete("subscriptions/team").json == created.json
    assert [api.get("subscriptions/team").status, api.post("subscriptions/team/test").status] == [404, 404]


@pytest.mark.parametrize(
    ("document", "field"),
    [
        ({"target": None}, "target"),
        ({"on": []}, "on"),
        ({"on": ["failling"]}, "on.0"),
        ({"format": "xml"}, "format"),
        ({"tag": "=a"}, "tag"),
        ({"owner": ""}, "owner"),
        ({"prefix": "a*"}, "prefix"),
        ({"parameters": {"a": "<duly.notice>"}}, "parameters"),
        ({"target": HOOK | {"method": "GET"}}, "target"),
        ({"target": HOOK | {"secret_url": "chat"}}, "target.secret_url"),
        ({"target": {"type": "http", "secret_url": HOOK["url"]}}, "target.secret_url"),
        ({"target": {"type": "http", "url": "ftp://example.com"}}, "target.url"),
        ({"target": {"type": "named", "name": "absent"}}, "target.name"),
        ({"target": CALL}, "parameters"),
        ({"target": CALL, "parameters": {"Mesage": "<duly.notice>"}}, "parameters"),
        ({"target": CALL, "parameters": {"Message": "<duly.notice>" + "x" * 20_000}}, "parameters"),
    ],
)
def test_a_bad_field_is_named_and_nothing_is_stored(api, document, field):
    answer = api.put("subscriptions/team", {"target": HOOK} | document)
    assert 400 <= answer.status < 500
    assert answer.json["errors"][0]["field"].startswith(field)
    assert api.items("subscriptions") == []


def test_only_a_subscription_takes_a_secret_url(api):
    target = {"type": "http", "secret_url": "chat/webhook"}
    assert api.put("subscriptions/team", {"target": target})["target"] == target | {"method": "POST"}
    assert api.put("jobs/a", {"schedule": {"every": "1h"}, "target": target}).status >= 400
    assert api.put("targets/a", target).status >= 400


def test_a_namespace_has_at_most_twenty_and_each_can_still_be_replaced(api):
    answers = [api.put(f"subscriptions/s{number}", {"target": HOOK}) for number in (*range(21), 0)]
    assert [answer.status < 300 for answer in answers] == [*[True] * 20, False, True]
    assert "limit" in answers[20].json["detail"]
