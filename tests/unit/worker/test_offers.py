import json

from duly.cli.sources import by_namespace, read_sources

JOB = {"schedule": {"every": "1h"}, "target": {"type": "sqs", "arn": "queue"}, "completion": "callback"}


def test_a_job_with_a_command_in_any_of_the_files_is_taken_before_it_begins(tmp_path):
    files = {
        tmp_path / "jobs.json": {"jobs": dict.fromkeys("abc", JOB), "commands": {"a": {"run": "true"}}},
        tmp_path / "host.json": {"jobs": {}, "commands": {"b": {"run": "true"}}},
    }
    for path, document in files.items():
        path.write_text(json.dumps(document))
    stated = by_namespace(("ops", each) for each in read_sources([*map(str, files)], None))["ops"]
    assert [job.get("start_required") for job in stated.entries["job"].values()] == [True, True, None]
