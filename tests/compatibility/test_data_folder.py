"""Today's `duly dev` opens the data folder that each release's own `duly dev` saved."""

import os
from pathlib import Path

import pytest

from tests.compatibility import release
from tests.support.dev import Dev, wait_until


@pytest.mark.parametrize("commit", release.COMMITS.values())
def test_a_release_s_data_folder_is_migrated_at_the_start_and_its_jobs_go_on(tmp_path, commit):
    code = Path(release.unpacked(commit).name) / "functions"
    with Dev(tmp_path, env={"PYTHONPATH": os.fspath(code)}) as then:
        then.client().put_quotas(rate=50, min_interval=5)
        then.client().put_job("beat", {"schedule": {"every": 5}, "target": {"type": "noop"}, "jitter": 0})
        assert partitions(then) >= {"namespaces"}

    with Dev(tmp_path) as today:
        client = today.client()
        assert partitions(today) & {"namespaces", "namespace#default"} == {"namespace#default"}
        assert client.get_quotas()["rate"] == 50
        before = {run["id"] for run in client.list_runs("beat")}
        wait_until(
            lambda: {run["id"] for run in client.list_runs("beat") if run["state"] == "succeeded"} - before
        )


def partitions(dev):
    return {item["pk"]["S"] for item in dev.aws("dynamodb").scan(TableName="duly-dev")["Items"]}
