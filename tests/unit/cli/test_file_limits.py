import io
import json
import sys

import pytest

from duly.core.errors import Invalid
from duly.formats import limits
from duly.formats.exact_json import parse_json
from duly.formats.strict_yaml import parse_yaml
from tests.support.served import HOOK

CRONTAB = "import crontab {} --timezone UTC"
READERS = [
    "apply {}",
    CRONTAB,
    "import eventbridge {}",
    "calendar set off @{}",
    f"create a --delay 5 --to {HOOK} --payload @{{}}",
    f"create a --delay 5 --to {HOOK} --payload-text @{{}}",
]


class Endless(io.RawIOBase):
    def readable(self):
        return True

    def readinto(self, buffer):
        return len(buffer)


@pytest.mark.parametrize("command", [*READERS, "work {}"])
def test_every_command_refuses_a_file_that_is_too_large(duly, tmp_path, command):
    with (tmp_path / "big").open("wb") as file:
        file.truncate(80 * 2**20 + 1)
    outcome = duly.run(command.format(tmp_path / "big"))
    assert (outcome.code, outcome.out, duly.requests) == (1, "", [])
    assert "big: it is larger than 80 MiB" in outcome.err


@pytest.mark.parametrize("command", READERS)
def test_standard_input_is_read_no_further_than_the_limit(duly, monkeypatch, command):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(Endless())))
    assert "larger than 80 MiB" in duly.run(command.format("-")).err


LEVELS = "".join(f"x-{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
MERGES = "".join(f"x-{n + 1}: &a{n + 1} {{<<: [{f'*a{n}, ' * 9}]}}\n" for n in range(12))


@pytest.mark.parametrize("command", ["apply {}", "import eventbridge {}"])
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"x-a: &a {'x' * 50_000}\nx-b: [{'*a, ' * 12_000}]", "more than 200,000,000 characters"),
        (f"x-a: &a {{? {'x' * 50_000} : 1}}\nx-b: [{'*a, ' * 12_000}]", "more than 200,000,000 characters"),
        (f"# {'x' * 10**6}\nx-0: &a0 x\n{LEVELS}", "more than 5,000,000 values"),
        (f"x-0: &a0 {{}}\n{MERGES}", "more than 5,000,000 values"),
        # Newer versions of libyaml stop first, in their own words.
        (f"x-0: {'[' * 200_000}", "nest"),
    ],
    ids=["long text", "long key", "behind a comment", "merges", "deep"],
)
def test_yaml_that_expands_too_far_is_refused(duly, tmp_path, command, text, cause):
    (tmp_path / "in").write_text(f"{text}\njobs: {{}}\n")
    outcome = duly.run(command.format(tmp_path / "in"))
    assert (outcome.code, cause in outcome.err) == (1, True)


@pytest.mark.parametrize("parse", [parse_json, parse_yaml])
def test_json_and_yaml_count_values_alike_and_punctuation_in_text_is_not_one(monkeypatch, parse):
    value = {"a,[": ['",{\\', [], {}], "b": {"c": None}}
    monkeypatch.setattr(limits, "VALUES", 7)
    assert parse(json.dumps(value)) == value
    monkeypatch.setattr(limits, "VALUES", 6)
    with pytest.raises(Invalid, match="more than 6 values"):
        parse(json.dumps(value))


@pytest.mark.parametrize(
    ("command", "text", "cause"),
    [
        (CRONTAB, "@daily a\n" * 5001, "more than 5,000 lines"),
        (CRONTAB, f"@daily {'a' * 131_072}", "line 1 is longer than 131,072 characters"),
        (CRONTAB, f"A={'x' * 100_000}\n@daily a {'$A' * 3000}", "line 2: its variables expand too far"),
        (CRONTAB, f"A={'x' * 100_000}\n" + "@daily a\n" * 3000, "its variables expand too far"),
        ("import eventbridge {}", "{}" * 5001, "more than 5,000"),
        ("import eventbridge {}", "[]" * 5001, "more than 5,000"),
        ("calendar set off @{}", "2030-12-25\n" * 5001, "more than 5,000 lines"),
    ],
    ids=["lines", "long line", "named variable", "environment", "schedules", "documents", "dates"],
)
def test_other_files_are_refused_past_their_limits(duly, tmp_path, monkeypatch, command, text, cause):
    monkeypatch.setattr(limits, "ENTRIES", 5000)
    (tmp_path / "in").write_text(text)
    outcome = duly.run(command.format(tmp_path / "in"))
    assert (outcome.code, outcome.out, cause in outcome.err) == (1, "", True)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_comment_in_a_file_of_dates_ends_with_its_line(duly, tmp_path, newline):
    (tmp_path / "dates").write_text("# Holidays\n2030-12-25 # Christmas\n2030-12-26\n", newline=newline)
    duly.ok(f"calendar set off @{tmp_path / 'dates'}")
    assert duly.client.get_calendar("off")["dates"] == ["2030-12-25", "2030-12-26"]
