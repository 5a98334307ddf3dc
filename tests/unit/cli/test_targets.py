"""Named, authenticated and `aws` targets on the command line and in jobs files."""

from tests.support.served import HOOK, QUEUE, job

FILE = """
targets:
  crm: {type: http, url: "https://crm.example.com/v1", %s}
jobs:
  a: {schedule: {every: 1h}, target: {type: named, name: crm, path: /remind}, %s}
"""


def test_a_target_is_set_changed_named_and_deleted(duly):
    duly.ok(f"target set crm --to {HOOK} --header X-Team:billing")
    duly.ok("create a --every 1h --to target:crm --path /remind --template")
    duly.ok("target set crm --to https://new.example.com")
    assert duly.client.get_target("crm")["headers"] == {"X-Team": "billing"}
    assert "POST https://new.example.com" in duly.ok("target list").out
    assert "X-Team" not in duly.ok("target set crm --unset headers.X-Team").out
    shown = duly.ok("show a").out
    assert "target:crm /remind" in shown
    assert "placeholders are filled in" in shown
    duly.ok("target delete crm --force")
    assert "no target named crm" in duly.run("create b --every 1h --to target:crm").err
    assert "say where" in duly.run("target set crm").err


def test_flags_give_a_target_oauth_and_take_it_away(duly):
    duly.ok(f"""create a --every 1h --to {HOOK} --token-url https://login.example.com/token --client-id duly
        --client-secret crm/secret --scope 'a b' --audience crm""")
    assert duly.ok("edit a --credentials-in body --unset scope --json").json()["target"]["auth"] == {
        "type": "oauth2",
        "token_url": "https://login.example.com/token",
        "client_id": "duly",
        "client_secret": "crm/secret",
        "audience": "crm",
        "credentials_in": "body",
    }
    duly.ok("edit a --token-parameter resource=https://crm/?a=1 --token-parameter tenant=7")
    auth = duly.ok("edit a --unset target.auth.parameters.tenant --json").json()["target"]["auth"]
    assert auth["parameters"] == {"resource": "https://crm/?a=1"}
    assert "client_id=duly" in duly.ok("show a").out
    assert "auth" not in duly.ok("edit a --unset auth --json").json()["target"]


def test_flags_give_an_aws_call(duly):
    call = """create a --every 1h --to aws:ecs:RunTask --payload '{"taskDefinition": "x"}' --json"""
    target = duly.ok(call, "--target-region", "eu-west-1").json()["target"]
    assert target == {"type": "aws", "service": "ecs", "action": "RunTask", "region": "eu-west-1"}
    assert "aws:ecs:RunTask" in duly.ok("list").out
    assert "region" not in duly.ok("edit a --unset target-region --json").json()["target"]
    assert "a service and an action" in duly.run("edit a --to aws:ecs").err


def test_a_file_declares_targets_and_its_export_changes_nothing(duly, tmp_path):
    path = tmp_path / "jobs.yaml"
    path.write_text(FILE % ("headers: {X-Id: 007}", ""))
    applied = duly.ok("apply", path)
    assert ("2 created" in applied.out, applied.err) == (True, "")
    assert duly.client.get_target("crm")["headers"] == {"X-Id": "007"}
    duly.client.put_target("unused", {"type": "sqs", "arn": QUEUE})
    assert "unused" not in duly.ok("export --prefix a").out
    path.write_text(duly.ok("export").out)
    assert "3 unchanged" in duly.ok("apply", path).out
    path.write_text(FILE % ("", ""))
    steps = duly.ok("apply --json", path).json()["steps"]
    assert [(step["action"], step["fields"]) for step in steps] == [("update", ["headers"]), ("keep", [])]


def test_a_files_jobs_are_judged_by_the_files_targets(duly, tmp_path):
    path = tmp_path / "jobs.yaml"
    path.write_text(FILE % ("method: GET", "payload: hello"))
    assert "job a: payload: cannot be sent with GET" in duly.run("apply", path).err
    assert list(duly.client.list_targets()) == []
    duly.client.put_target("crm", {"type": "http", "url": HOOK, "method": "GET"})
    duly.client.put_job("a", job(target={"type": "named", "name": "crm"}))
    path.write_text(FILE % ("method: POST", "payload: hello"))
    assert "2 updated" in duly.ok("apply", path).out
