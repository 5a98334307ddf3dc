import pytest


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("flows/f", {"rate": 1}),
        ("subscriptions/s", {"target": {"type": "http", "url": "https://example.com/"}}),
    ],
)
def test_a_namespace_is_listed_though_a_named_thing_was_the_tables_first_write(duly, path, body):
    duly.client._call("PUT", duly.client._path(*path.split("/")), body)
    assert [each["name"] for each in duly.client.list_namespaces()] == ["default"]
