import pytest

from tests.support.api import job
from tests.support.world import TARGET


@pytest.mark.parametrize(
    ("name", "value", "warned"),
    [
        *(
            (name, "s3cr3t", True)
            for name in ("Authorization", "cookie", "X-API-Key", "apikey", "PRIVATE-TOKEN")
        ),
        ("X-Upstream", "Bearer s3cr3t", True),
        *((name, "s3cr3t", False) for name in ("X-Author", "X-Partition-Key", "X-Tokenizer")),
    ],
)
def test_a_credential_in_a_plain_header_gets_a_warning_that_does_not_repeat_it(api, name, value, warned):
    warnings = api.put("jobs/a", job(target=TARGET | {"headers": {name: value}}))["warnings"]
    assert [name in text and "secret_headers" in text and "s3cr3t" not in text for text in warnings] == [
        True
    ] * warned


def test_a_header_that_holds_only_a_placeholder_is_no_credential(api):
    headers = {"Authorization": "Bearer <duly.callback_token>", "X-Dedup-Token": "<duly.run_id>"}
    target = {"type": "http", "url": "https://example.com/hook", "headers": headers}
    saved = api.put("jobs/a", job(target=target, template=True, completion="callback"))
    assert (saved.status, saved["warnings"]) == (201, [])
