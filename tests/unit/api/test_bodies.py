import json
import random
import string

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from duly.api.inputs import request_body
from duly.formats import exact_json
from tests.support.api import NS, event, job

KIB = 1024
PLAIN = json.dumps(job()).encode()
PAYLOADS = [
    "123456789012345678901234567890",
    "9" * 5000,
    "0.1000000000000000055511151231257827",
    "[1e400,1E-400,1.10,-0,-0.0,1e2,1.0]",
    '{"":{"":null},"a":[null]}',
    '{"🙂":"é\u2028\\u0000\\"\\\\ud800"}',
    '{"z":1,"a":2}',
    "false",
    "0",
    "[]",
    "{}",
    "[" * 64 + "]" * 64,
]


def with_payload(text):
    return json.dumps(job(schedule={"delay": 1}))[:-1].encode() + f', "payload": {text}}}'.encode()


def delivered(api):
    api.world.advance(5)
    (arrival,) = api.world.arrivals
    return arrival.delivery.payload


@pytest.mark.parametrize("text", PAYLOADS, ids=lambda text: ascii(text[:20]))
def test_a_payload_comes_back_and_reaches_the_target_exactly(api, text):
    created = api.put("jobs/a", with_payload(text))
    again = api.put("jobs/a", created.text.encode())
    assert '"version":1,' in again.text
    for answer in (created, api.patch("jobs/a", {"owner": "b"}), api.get("jobs/a"), api.get("jobs")):
        assert f'"payload":{text},' in answer.text
    assert delivered(api).text == text


def test_a_batch_and_a_patch_keep_numbers_exact_too(api):
    api.post("batch", b'{"put": {"a": ' + with_payload('{"a": 1e400}') + b"}}")
    api.patch("jobs/a", b'{"payload": {"b": 0.10}}')
    assert delivered(api).text == '{"a":1e400,"b":0.10}'


@pytest.mark.parametrize("text", ["", "a,b\r\n", '{"a": 1}', "🙂"])
def test_a_string_is_sent_as_it_is(api, text):
    assert api.put("jobs/a", with_payload(json.dumps(text)))["payload"] == text
    payload = delivered(api)
    assert (payload.text, payload.is_json) == (text, False)


def test_a_null_payload_is_none(api):
    api.put("jobs/a", with_payload("null"))
    assert delivered(api) is None


_NUMBERS = st.from_regex(r"-?(0|[1-9][0-9]{0,25})(\.[0-9]{1,25})?([eE][-+]?[0-9]{1,4})?", fullmatch=True)
_STRINGS = st.text(max_size=5).map(lambda text: json.dumps(text, ensure_ascii=False))
_TEXTS = st.recursive(
    _NUMBERS | _STRINGS | st.sampled_from(["null", "true"]),
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: f"[{','.join(items)}]")
        | st.dictionaries(_STRINGS, inner, max_size=3).map(
            lambda pairs: "{" + ",".join(f"{key}:{value}" for key, value in pairs.items()) + "}"
        )
    ),
    max_leaves=8,
)


@given(_TEXTS)
@settings(derandomize=True, max_examples=100, deadline=None, database=None)
def test_any_compact_json_is_written_as_it_was_read(text):
    assert exact_json.compact(request_body.read(text)) == text


@pytest.mark.parametrize("filler", ["x", "é"])
def test_a_payload_is_limited_to_240_kib_of_utf8(api, filler):
    most = filler * (240 * KIB // len(filler.encode()))
    assert api.put("jobs/a", job(payload=most))["payload"] == most
    assert "240 KiB" in api.refused(413, "payload", "PUT", "jobs/b", job(payload=most + "x"))


@pytest.mark.parametrize(
    ("alphabet", "size"),
    [('"', 240), ("\x01", 150), (string.printable, 240)],
    ids=["quotes", "controls", "noise"],
)
def test_a_payload_that_grows_when_escaped_still_fits_a_dynamodb_item(api, alphabet, size):
    payload = "".join(random.Random(0).choices(alphabet, k=size * KIB))
    assert api.put("jobs/a", job(payload=payload)).status == 201
    assert api.get("jobs/a")["payload"] == payload
    assert max(len(row.data.encode()) for row in api.world.store.rows.values()) < 390_000


def test_a_patch_cannot_grow_a_payload_past_the_limit(api):
    api.put("jobs/a", job(payload={"a": "x" * 200 * KIB}))
    api.refused(413, "payload", "PATCH", "jobs/a", {"payload": {"b": "x" * 200 * KIB}})


@pytest.mark.parametrize(
    ("method", "path", "body", "mib"), [("PUT", "jobs/batch", PLAIN, 1), ("POST", "batch", b"{}", 4)]
)
def test_a_body_is_limited_in_size(api, method, path, body, mib):
    most = body.ljust(mib * KIB * KIB)
    assert f"{mib} MiB" in api.refused(413, "body", method, path, most + b" ")
    assert api.request(method, path, most).status < 300


@pytest.mark.parametrize(
    ("body", "status", "field", "words"),
    [
        (b"schedule=daily", 400, "body", "line 1, column 1"),
        (b"{'a': 1}", 400, "body", "straight double quotes"),
        (b'{\n"a": 1,\n}', 400, "body", "remove the comma"),
        (b'{"a": 1 // why\n}', 400, "body", "no comments"),
        (PLAIN[:-5], 400, "body", "is not JSON"),
        (PLAIN + PLAIN, 400, "body", "one JSON object"),
        (with_payload("NaN"), 400, "body", "NaN"),
        (with_payload("[-Infinity]"), 400, "body", "-Infinity"),
        (b'{"owner": "Zo\xeb"}', 400, "body", "byte 14 is not UTF-8"),
        (b'{"owner": "\xed\xa0\x80"}', 400, "body", "not UTF-8"),
        (PLAIN.decode().encode("utf-16"), 400, "body", "UTF-16"),
        (PLAIN.decode().encode("utf-16-le"), 400, "body", "UTF-16"),
        (PLAIN.decode().encode("utf-32"), 400, "body", "UTF-32"),
        (with_payload(r'{"a": ["\ud83d"]}'), 422, "payload.a.0", "U+D83D"),
        (with_payload(r'{"\udc00": 1}'), 422, "payload", "U+DC00"),
        (rb'{"\ud800": 1}', 422, "body", "U+D800"),
        (with_payload('{"a": 1, "a": 2}'), 422, "body", "'a' appears twice"),
        (with_payload("[" * 65 + "]" * 65), 422, "payload", "64 levels"),
        (with_payload("[" * 100 + "]" * 100), 422, "body", "100 levels"),
        (b"[" * 500_000, 422, "body", "100 levels"),
        (b"[" + PLAIN + b"]", 422, "body", "JSON object"),
        (b"null", 422, "body", "JSON object"),
        (json.dumps(PLAIN.decode()).encode(), 422, "body", "encoded twice"),
        (PLAIN[:-1] + b', "timeout": 1e400}', 422, "timeout", "too long"),
    ],
    ids=lambda value: ascii(value[-20:]) if isinstance(value, bytes) else "",
)
def test_a_body_that_is_not_plain_json_is_refused_with_the_cause(api, body, status, field, words):
    assert words in api.refused(status, field, "PUT", "jobs/a", body)


def test_a_number_outside_the_payload_may_be_spelled_any_way(api):
    answer = api.put("jobs/a", PLAIN[:-1] + b', "timeout": 1.50, "catch_up_limit": 1e2}')
    assert '"timeout":1.5,' in answer.text
    assert '"catch_up_limit":100,' in answer.text


def test_a_byte_order_mark_is_accepted(api):
    assert api.put("jobs/a", b"\xef\xbb\xbf" + PLAIN).status == 201


@pytest.mark.parametrize(
    "kind", ["application/x-www-form-urlencoded", "text/plain", "application/merge-patch+json"]
)
def test_a_body_is_json_whatever_its_content_type(api, kind):
    assert api.put("jobs/a", job(owner="a=b&c+d"), {"Content-Type": kind})["owner"] == "a=b&c+d"


def test_a_body_that_the_gateway_passes_as_text_is_read_alike(api):
    text = "\ufeff" + json.dumps(job(owner="🙂"), ensure_ascii=False)
    assert (
        api.resolve(event("PUT", f"{NS}/jobs/a") | {"body": text, "isBase64Encoded": False})["owner"] == "🙂"
    )
