import json

import pytest

from tests.support.served import HOOK, job

SECRET = "s3cr3t-value"


def stated(secret):
    target = {"type": "http", "url": HOOK, "headers": {"Authorization": secret, "X-Api-Key": "stays"}}
    return {
        "jobs": {"a": job(target=target), "b": job(target={"type": "named", "name": "t"})},
        "targets": {"t": target},
        "subscriptions": {"s": {"target": target}},
    }


def stored(duly, text):
    """The change log's entries, which keep earlier values, are left out."""
    return sum(text in row.data and '"action"' not in row.data for row in duly.world.store.rows.values())


@pytest.fixture
def file(duly, tmp_path):
    path = tmp_path / "jobs.json"
    path.write_text(json.dumps(stated(SECRET)))
    duly.ok("apply", path)
    return path


def test_apply_sees_a_new_value_of_a_credential_and_only_that(duly, file):
    assert duly.run("apply --exit-code", file).code == 0
    file.write_text(json.dumps(stated("rotated")))
    steps = duly.ok("apply --dry-run --json", file).json()["steps"]
    assert {step["id"]: [each["field"] for each in step["changes"]] for step in steps} == {
        "t": ["headers.Authorization"],
        "s": ["target.headers.Authorization"],
        "a": ["target.headers.Authorization"],
        "b": [],
    }
    duly.ok("apply", file)
    assert (stored(duly, "rotated"), stored(duly, SECRET)) == (3, 0)


def test_an_export_holds_no_credential_and_can_be_checked_edited_and_applied(duly, file):
    exported = duly.ok("export --json")
    assert (SECRET in exported.out, "[hidden] keeps a stored credential" in exported.err) == (False, True)
    file.write_text(exported.out)
    duly.ok("validate", file)
    assert duly.run("apply --exit-code", file).code == 0
    file.write_text(exported.out.replace(HOOK, f"{HOOK}/v2"))
    duly.ok("apply", file)
    assert (stored(duly, f"{HOOK}/v2"), stored(duly, SECRET)) == (3, 3)
    assert "none is stored here" in duly.run("apply -n other", file).err


def test_flags_edit_a_target_and_keep_its_credential(duly, file):
    for command in ("edit a", "target set t", "subscription set s"):
        duly.ok(command, "--header", "X-Team:billing")
        assert "when the host changes" in duly.run(command, "--to", "https://other.example.com/").err
    assert stored(duly, SECRET) == 3


def test_a_backup_holds_credentials_and_puts_them_back(duly, file, tmp_path):
    backup = tmp_path / "duly.backup"
    duly.ok("backup", backup)
    assert backup.read_text().count(SECRET) == 3
    file.write_text(json.dumps(stated("rotated")))
    duly.ok("apply", file)
    duly.ok("restore --overwrite --at now", backup)
    assert (stored(duly, SECRET), stored(duly, "rotated")) == (3, 0)


def test_a_callbacks_timeout_survives_an_export_and_follows_an_edit(duly, tmp_path):
    duly.client.put_job("short", job(completion="callback", timeout=30))
    assert duly.ok("export --json").json()["jobs"]["short"]["timeout"] == "30s"
    duly.client.put_job("a", job())
    assert duly.ok("edit a --completion callback --json").json()["timeout"] == 12 * 3600
