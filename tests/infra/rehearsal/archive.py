"""The archive, as far as ministack runs it.

Its Firehose does not buffer, compress, or split a record into lines. It files a record of one line in the
right folder, and puts any other among the errors, whole.
"""

import base64
import json

from tests.infra.rehearsal.deployment import BILLING, wait_for

ARCHIVE = "duly-archive"
PRIVATE = "Ada's diagnosis"


def archived(cloud):
    """Each line, with the key of its file."""
    s3, found = cloud.client("s3"), []
    for page in s3.get_paginator("list_objects_v2").paginate(Bucket=ARCHIVE):
        for key in (each["Key"] for each in page.get("Contents", ())):
            body = s3.get_object(Bucket=ARCHIVE, Key=key)["Body"].read()
            text = base64.b64decode(json.loads(body)["rawData"]) if "/errors/" in key else body
            found += [(key, json.loads(line)) for line in text.splitlines()]
    return found


def has_runs_and_changes_and_nothing_private(duly):
    job = duly.job("Billing", schedule={"delay": 1}, payload=PRIVATE, description=PRIVATE)
    duly.call("manager", "PUT", f"{BILLING}/jobs/user-42", job)
    run = duly.ended(BILLING, "user-42")
    assert duly.call("manager", "POST", f"{BILLING}/purge", {"prefix": "user-"})["job_ids"] == ["user-42"]

    def complete():
        lines = archived(duly.cloud)
        return lines if any(line.get("action") == "purged" for _, line in lines) else None

    lines = wait_for("the purge's line in the archive", complete, seconds=180)
    own = [line for _, line in lines if line.get("job_id") == "user-42"]
    assert {line.get("action") or line["state"] for line in own} == {"created", "succeeded", "deleted"}, own
    assert run["id"] in [line.get("run_id") for line in own]
    assert PRIVATE not in json.dumps(lines)
    filed = [(key, line) for key, line in lines if "/errors/" not in key]
    assert filed
    for key, line in filed:
        folder = f"Duly/Scheduler/type={line['type']}/day={line['day']}/namespace={line['namespace']}/"
        assert key.startswith(folder), key
