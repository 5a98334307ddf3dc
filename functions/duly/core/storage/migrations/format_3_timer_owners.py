"""Format 2 names an event or an outbox as a run of the job `!event` or `!outbox`."""

from duly.core.storage.migrations import Data, Steps, drop


def _name_the_row(data: Data) -> Data:
    namespace, job_id = data.get("job") or ("", "")
    if job_id == "!event":
        number, _, sort = data["run_id"].partition(".")
        owner = [f"events#{namespace}#{number}", sort]
    elif job_id == "!outbox":
        owner = [f"outboxes#{namespace}", data["run_id"]]
    else:
        return data
    return drop("job", "run_id")(data) | {"owner": owner}


STEPS: Steps = {"Timer": [_name_the_row], "Dispatch": [_name_the_row]}
