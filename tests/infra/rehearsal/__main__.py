"""The rehearsal that scripts/rehearse runs. Each step prints what it has shown."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path

from tests.compatibility import release
from tests.infra.rehearsal import archive
from tests.infra.rehearsal.cloud import ACCOUNT, Cloud
from tests.infra.rehearsal.deployment import BILLING, REPORTS, Deployment, wait_for
from tests.infra.rehearsal.work import Work

BEGAN = time.monotonic()


def shown(fact):
    print(f"{time.monotonic() - BEGAN:4.0f} s  {fact}", flush=True)


def synthesize(folder):
    command = [sys.executable, "-m", "tests.infra.rehearsal.app", folder]
    # The CDK's linter takes 5 s to start and only warns. The tests of the template read its report.
    unlinted = os.environ | {"CDK_VALIDATION": "false"}
    synth = subprocess.run(command, env=unlinted, capture_output=True, text=True, timeout=600)
    assert synth.returncode == 0, f"synth failed:\n{synth.stderr}"


def rehearse(folder):
    cloud = Cloud(folder)
    with ThreadPoolExecutor(1) as aside, cloud.running():
        synthesized = aside.submit(synthesize, folder)
        release.run(Path(__file__).with_name("released_app.py"), str(folder / "release"))
        # As docs/deploy.md gives it: with an app, and no account named.
        cloud.cdk("bootstrap", "--app", folder / "release")
        cloud.client("s3").create_bucket(Bucket=archive.ARCHIVE)
        duly = Deployment(cloud, cloud.deploy(folder / "release"))
        shown(
            f"The CDK CLI deployed the release, {release.COMMIT}, with IAM enforced and a concurrency of 10."
        )
        try:
            # The emulator's first trigger is a minute away. The upgrade's new shards will wait for it.
            duly.invoke("ticker")
            before = Work(duly, "before")
            synthesized.result()
            during = survives_a_failed_upgrade(duly, before, folder / "broken")
            upgrades(duly, [before, during], folder / "upgrade")
            fires_a_job(duly)
            keeps_callers_apart(duly)
            admits_a_key(duly)
            keeps_namespaces_apart(duly)
            fires_declared_jobs(duly)
            uses_new_shards(duly)
            examined = aside.submit(passes_doctor, cloud)
            cleans_up_a_failed_first_deploy(duly, folder / "failing")
            examined.result()
            archives(duly)
            lacks_no_grant(duly)
            ran_each_once(duly)
        except Exception:
            lines = duly.log_lines()
            (folder / "functions.log").write_text("\n".join(lines))
            print(
                "The functions' first warnings:", *[line for line in lines if "WARNING" in line][:3], sep="\n"
            )
            raise


def survives_a_failed_upgrade(duly, before, assembly):
    """The rollback is held back, so that today's code has fired jobs and stored some by then."""
    cloud, released = duly.cloud, duly.code()
    assert duly.timer_shards() <= {0, 1}
    output = cloud.cdk(
        "deploy", "--app", assembly, "--require-approval", "never", "--no-rollback", succeeds=False
    )
    assert duly.code().isdisjoint(released), output[-4000:]
    during = Work(duly, "during")
    during.keeps_firing(duly)

    cloud.client("cloudformation").rollback_stack(StackName="Duly")
    wait_for("the rollback", lambda: cloud.status("Duly") == "UPDATE_ROLLBACK_COMPLETE")
    assert duly.code() == released
    assert duly.protected()
    before.keeps_firing(duly)
    during.keeps_firing(duly)
    shown("An upgrade failed at its last resource and was rolled back. Both versions' jobs kept firing.")
    return during


def upgrades(duly, works, assembly):
    outputs = duly.cloud.deploy(assembly)
    assert (outputs["TableName"], outputs["ApiUrl"]) == (duly.outputs["TableName"], duly.outputs["ApiUrl"])
    assert duly.protected()
    duly.add_caller("keyed", outputs["ApiKeysUrl"])
    occurrences = sum(work.finish(duly) for work in works)
    shown(f"The upgrade kept the open attempts, the future jobs and all {occurrences} recurring occurrences.")


def fires_a_job(duly):
    duly.call(
        "manager", "PUT", f"{BILLING}/jobs/first", duly.job("Billing", schedule={"delay": 3}, payload="hi")
    )
    (message,) = wait_for("the first job", lambda: duly.received("Billing", "first"))
    assert message["body"] == "hi"
    assert duly.ended(BILLING, "first")["id"] == message["Duly-Run-Id"]
    assert "first" in [job["id"] for job in duly.call("reader", "GET", f"{BILLING}/jobs")["items"]]
    shown("A job created through API Gateway was swept, executed and delivered.")


def keeps_callers_apart(duly):
    later = duly.job("Billing", schedule={"delay": "1d"})
    duly.call("manager", "PUT", f"{BILLING}/jobs/signing-key", later)
    for caller, method, path, status in [
        ("nobody", "GET", f"{BILLING}/jobs", 403),
        ("manager", "GET", f"{BILLING}/signing-key", 200),
        ("manager", "GET", f"{REPORTS}/jobs", 403),
        ("manager", "GET", f"{BILLING}-eu/jobs", 403),
        ("manager", "GET", "/v1/admin/namespaces", 403),
        ("reader", "GET", f"{BILLING}/jobs/signing-key", 200),
        ("reader", "GET", f"{BILLING}/signing-key", 403),
        ("reader", "DELETE", f"{BILLING}/jobs/signing-key", 403),
        ("admin", "GET", "/v1/admin/namespaces", 200),
    ]:
        reply = duly.request(caller, method, path)
        assert reply.status == status, f"{method} {path} as the {caller} gave {reply.status}, not {status}"
    shown("Callers reach only what they were granted, and a reader not the signing key.")


def admits_a_key(duly):
    keys = "/v1/admin/namespaces/billing/api-keys"
    key = duly.call("admin", "POST", keys, {"name": "ci", "role": "read"})["key"]
    bearer = {"Authorization": f"Bearer {key}"}
    assert duly.request("keyed", "GET", f"{BILLING}/jobs", headers=bearer).status == 200
    assert duly.request("keyed", "GET", f"{REPORTS}/jobs", headers=bearer).status == 403
    duly.call("admin", "DELETE", f"{keys}/ci")
    assert duly.request("keyed", "GET", f"{BILLING}/jobs", headers=bearer).status == 401
    shown("The URL for keys admitted one to its own namespace, until it was revoked.")


def keeps_namespaces_apart(duly):
    for job, queue in (("own", "Reports"), ("borrowed", "Billing")):
        once = duly.job(queue, schedule={"delay": 1}, retry={"max_attempts": 1})
        duly.call("admin", "PUT", f"{REPORTS}/jobs/{job}", once)
    assert duly.ended(REPORTS, "own")["state"] == "succeeded"
    denied = duly.ended(REPORTS, "borrowed")
    assert denied["state"] == "failed", denied
    assert "AccessDenied" in denied["attempts"][-1]["detail"], denied
    assert not duly.received("Billing", "borrowed")
    wait_for(
        "the failed run's notice", lambda: [m for m in duly.received("Notices") if denied["id"] in m["body"]]
    )
    shown("One namespace was denied another's queue, and the failure was published as a notice.")


def fires_declared_jobs(duly):
    message = wait_for("the declared job", lambda: duly.received("Declared", "kept"))[0]
    queue = duly.outputs["DeclaredArn"].rpartition(":")[2]
    assert json.loads(message["body"]) == {"queue": queue, "nothing": None}
    assert duly.request("reader", "GET", f"{BILLING}/jobs/dropped").status == 404
    wait_for("the job that the upgrade added", lambda: duly.received("Declared", "added"))
    shown(
        "Declared jobs fired under the grants that they brought. The upgrade added one and removed another."
    )


def uses_new_shards(duly):
    def healthy_shards():
        reply = duly.request("reader", "GET", "/v1/health")
        return len(json.loads(reply.body)["shards"]) if reply.status == 200 else 0

    wait_for("the minute trigger to start 4 shards", lambda: healthy_shards() == 4, seconds=150)

    def new_shards_in_use():
        # Due tomorrow, so that their timers are still there to be seen however slow this machine is.
        job = duly.job("Billing", schedule={"delay": "1d"})
        duly.put_all({f"far-{time.time_ns()}-{n}": job for n in range(4)})
        return duly.timer_shards() >= {2, 3}

    wait_for("timers in the new shards", new_shards_in_use)
    jobs = {f"spread-{n}": duly.job("Billing", schedule={"delay": 1}) for n in range(20)}
    duly.put_all(jobs)
    wait_for("jobs from every shard", lambda: {m["Duly-Job-Id"] for m in duly.received("Billing")} >= {*jobs})
    shown("The stack went from 2 shards to 4, and jobs that were spread over them all fired.")


def passes_doctor(cloud):
    report = cloud.duly("doctor", "--stack", "Duly", "--deep", "--timeout", "2m")
    assert ACCOUNT not in report
    shown(f"duly doctor --deep passed:\n{textwrap.indent(report.rstrip(), ' ' * 10)}")


def cleans_up_a_failed_first_deploy(duly, assembly):
    cloud = duly.cloud
    output = cloud.cdk("deploy", "--app", assembly, "--require-approval", "never", succeeds=False)
    assert "flow" in output, output[-4000:]
    assert cloud.status("Failing") == "ROLLBACK_COMPLETE", output[-4000:]
    assert cloud.client("dynamodb").list_tables()["TableNames"] == [duly.outputs["TableName"]]
    groups = [group["logGroupName"] for group in cloud.client("logs").describe_log_groups()["logGroups"]]
    assert [name for name in groups if "Failing" in name and "DeclaredJobs" in name], groups
    shown("A first deploy that failed at its last resource removed its table, and kept its logs.")


def archives(duly):
    archive.has_runs_and_changes_and_nothing_private(duly)
    shown("The table's stream took runs and changes through Firehose to S3, and a purge left only their ids.")


def ran_each_once(duly):
    # An executor that a deploy ended may cost its run a second attempt, but never a second run.
    messages = duly.received("Billing")
    runs = {(m["Duly-Job-Id"], m["Duly-Due-At"]): m["Duly-Run-Id"] for m in messages}
    assert set(runs.values()) == {m["Duly-Run-Id"] for m in messages}
    assert len({(m["Duly-Run-Id"], m["Duly-Attempt"]) for m in messages}) == len(messages)
    shown("No occurrence got a second run, and no attempt was delivered twice.")


def lacks_no_grant(duly):
    duly.invoke("auditor")
    duly.invoke("executor")  # With no messages, as the daily trigger in a VPC does.
    lines = duly.log_lines()
    assert any("spread-0" in line for line in lines), "the functions' logs were not collected"
    # The engine rides out many refusals, so a missing grant may show only here.
    faults = [line for line in lines if "AccessDenied" in line or "auditor_repair" in line]
    assert not faults, faults[0]
    shown("The auditor found nothing to repair, and no function was denied anything.")


def remove(folder):
    """Several at a time: each bundle is 5,000 files, and some disks take 4 ms to free each."""
    folders = [Path(name) for name, _, _ in os.walk(folder)]
    with ThreadPoolExecutor(16) as pool:
        for _, level in groupby(sorted(folders, key=depth, reverse=True), depth):
            list(pool.map(shutil.rmtree, level))


def depth(path):
    return len(path.parts)


def main():
    folder = Path(tempfile.mkdtemp(prefix="duly-rehearsal-"))
    try:
        rehearse(folder)
    except BaseException:
        print(
            f"The rehearsal failed. The logs of the CLI, emulator and functions are in {folder}", flush=True
        )
        raise
    remove(folder)
    print("The rehearsal passed, on an emulator.")


if __name__ == "__main__":
    main()
