"""`duly validate` and `duly schema`, and the manual's files that use them."""

import json
import re
import socket
from pathlib import Path

import jsonschema_rs
import pytest
import yaml

from duly.formats.strict_yaml import parse_yaml
from duly.wire.named import NAMED_KINDS
from tests.support.served import job

DOCS = Path(__file__).parents[3] / "docs"
MANUAL = (DOCS / "jobs-file.md").read_text(encoding="utf-8")
PLAIN, WITH_VARS = re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)
WORKFLOW = (DOCS / "examples/jobs-workflow.yaml").read_text(encoding="utf-8")
GOOD = """\
vars: {ENV: test}
x-usual: &usual
  overlap: skip
flows:
  crm:
    rate: 5
calendars:
  off:
    dates:
      - 2027-12-25
      - 2027-12-26
targets:
  billing:
    type: http
    url: https://example.com
jobs:
  ${ENV}.daily:
    <<: *usual
    schedule:
      cron: 0 9 * * *
    target:
      type: named
      name: billing
    payload: hello
    flow: crm
subscriptions:
  team:
    target: {type: named, name: billing}
    on: [failed]
"""


@pytest.fixture
def validate(duly, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("it used the network"))

    def run(text, flags="", newline="\n"):
        Path("f").write_text(text, encoding="utf-8", newline=newline)
        return duly.run(f"validate f {flags}")

    return run


def test_a_good_file_is_valid_with_no_network(validate):
    outcome = validate(GOOD)
    assert (outcome.code, outcome.out, outcome.err) == (0, "Valid: 1 job in 1 file.\n", "")
    assert validate(GOOD, "--json").json() == {"files": 1, "jobs": 1, "warnings": []}


@pytest.mark.parametrize(
    ("good", "bad", "fault", "line"),
    [
        ("overlap: skip", "overlap: skp", "job test.daily: overlap: ", 3),
        ("rate: 5", "rate: -1", "flow crm: rate: ", 6),
        ("rate: 5", "rates: 5", "flows.crm.rates: unknown field", 6),
        ("2027-12-26", "2027-12-32", "calendar off: dates.1: ", 11),
        ("https://", "ftp://", "target billing: url: ", 15),
        (".daily", " daily", "job test daily: id: ", 17),
        ("0 9 * * *", "0 25 * * *", "job test.daily: schedule.cron: ", 20),
        ("      name: billing\n", "", "job test.daily: target.name: is required", 21),
        (
            "url: https://example.com",
            "url: https://example.com\n    method: GET",
            "job test.daily: payload: ",
            25,
        ),
        ("flow: crm", "flw: crm", "job test.daily: flw: ", 25),
        ("[failed]", "[faild]", "subscription team: on.0: ", 29),
        ("vars:", "namespace: a/b\nvars:", "namespace: ", 1),
        ("vars:", "namespace: Not A Name\nvars:", "namespace: ", 1),
    ],
)
def test_a_fault_is_named_with_its_line(validate, good, bad, fault, line):
    outcome = validate(GOOD.replace(good, bad), newline="\r\n")
    assert (outcome.code, outcome.out) == (1, "")
    assert re.match(rf"error: f: {fault}.* \(line {line}\)\n", outcome.err)


def test_every_fault_in_a_json_file_is_named_with_its_line(validate):
    jobs = {"a": job(payload=['"]}', "😀", {}], timeout="soon"), "b": job(cron="x")}
    text = json.dumps({"jobs": jobs}, indent="\t")
    found = [text.splitlines()[int(n) - 1].strip() for n in re.findall(r"\(line (\d+)\)", validate(text).err)]
    assert found == ['"timeout": "soon"', '"cron": "x"']
    assert "line 3: the key 'a' appears twice" in validate('{"jobs": {\n"a": {},\n"a": {}}}').err


def test_what_only_a_deployment_knows_is_no_error(validate):
    jobs = {
        "a": job(flow="elsewhere"),
        "fast": job(every=1),
        "past": job(at="2020-01-01T00:00Z"),
        "ended": job(schedule={"every": "1h", "end": "2020-01-01T00:00Z"}),
    }
    outcome = validate(json.dumps({"jobs": jobs}))
    assert outcome.code == 0
    assert "warning: f: job a: flow: it is not in the files" in outcome.err


def test_the_schema_takes_good_files_and_refuses_slips(duly):
    schema = duly.ok("schema").json()
    assert jsonschema_rs.meta.is_valid(schema)
    assert {kind.plural for kind in NAMED_KINDS} <= schema["properties"].keys()
    fits = jsonschema_rs.validator_for(schema).is_valid
    duly.client.put_job("a", job(delay="1h", paused=True))
    good = [PLAIN, WITH_VARS, GOOD, GOOD.replace("rate: 5", "rate: ${ENV}"), duly.ok("export").out]
    assert [text for text in good if not fits(parse_yaml(text))] == []
    slips = {
        "flow:": "flw:",
        "skip": "skp",
        "rate: 5": "rate: fast",
        "url:": "uri:",
        "jobs:": "x-jobs:",
        "[failed]": "[faild]",
    }
    assert [bad for right, bad in slips.items() if fits(parse_yaml(GOOD.replace(right, bad)))] == []


def test_a_json_file_may_name_its_schema(validate):
    assert validate('{"$schema": "./duly.schema.json", "jobs": {}}').code == 0


def test_the_manuals_workflow_plans_and_then_applies_staging_and_production(duly, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("jobs.yaml").write_text(WITH_VARS)
    jobs, codes = yaml.safe_load(WORKFLOW)["jobs"], []
    for name in ("plan", "apply", "plan"):
        for env in jobs[name]["strategy"]["matrix"]["include"]:
            for step in jobs[name]["steps"]:
                for command in re.findall(r"^duly ([^|\n]*)", step.get("run", ""), re.MULTILINE):
                    line = command.replace("$ENV", env["env"]).replace("$HOST", env["host"])
                    codes.append(duly.run(line).code)
    assert codes == [0, 3, 0, 3, 0, 0, 0, 0, 0, 0]
    for env, host in (("staging", "billing.staging.example.com"), ("production", "billing.example.com")):
        stored = duly.client.with_namespace(f"billing-{env}").get_job("invoices")
        assert stored["target"]["url"] == f"https://{host}/invoices"
