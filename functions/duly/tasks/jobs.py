"""The job that stands for a call of a task: its id, and its fields."""

import hashlib
import re
from collections.abc import Mapping
from datetime import timedelta
from typing import Any, Final, cast

from duly.client.calls import given
from duly.core.schedule.times import parse_duration
from duly.core.suggestions import did_you_mean
from duly.wire.fields import Duration, fields_of
from duly.wire.jobs import SCHEDULE_KINDS, JobSpec, ScheduleSpec

HEARTBEAT_TIMEOUT: Final = 60
_LONGEST_STEM: Final = 80
_OF_A_SCHEDULE: Final = frozenset(fields_of(ScheduleSpec))
_OPTIONS: Final = _OF_A_SCHEDULE | fields_of(JobSpec).keys() - {"payload"}


def job_id(name: str, key: str | None = None) -> str:
    """It starts with as much of the task's name as an id can hold, so `duly list --prefix` finds it."""
    stem = re.sub(r"[^A-Za-z0-9._-]", "", name).lstrip("._-")[:_LONGEST_STEM] or "task"
    if key is None and stem == name:
        return name
    named = name if key is None else f"{name}\0{key}"
    return f"{stem}.{hashlib.sha256(named.encode(errors='surrogatepass')).hexdigest()[:32]}"


def merged(fields: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """`fields` with `options` laid over them. A schedule's fields may be given with or without `schedule`."""
    for name in options.keys() - _OPTIONS:
        fix = did_you_mean(name, _OPTIONS) or "give a field of a job or of its schedule, other than payload"
        raise TypeError(f"{name} is not an option of a task; {fix}")
    if not isinstance(whole := options.get("schedule") or {}, Mapping):
        raise TypeError('schedule must be a mapping; give schedule={"cron": ...}, or just cron=...')
    result, stated = dict(fields), dict(whole)
    for name, value in options.items():
        if name in _OF_A_SCHEDULE:
            stated[name] = value
        elif name != "schedule":
            result[name] = {**(fields.get(name) or {}), **value} if isinstance(value, Mapping) else value
    stated = given(**stated)
    replaced = SCHEDULE_KINDS if says_when(stated) else ()
    kept = {name: value for name, value in fields.get("schedule", {}).items() if name not in replaced}
    return result | {"schedule": kept | stated}


def job_with(fields: Mapping[str, Any], payload: object) -> JobSpec:
    job = {**fields, "payload": payload}
    if not says_when(schedule := fields["schedule"]):
        job["schedule"] = schedule | {"delay": 0}
    # Without heartbeats, a server that is restarted would hold its run until the timeout.
    timeout = fields.get("timeout")
    if fields.get("completion") == "callback" and (timeout is None or seconds(timeout) > HEARTBEAT_TIMEOUT):
        job.setdefault("heartbeat_timeout", HEARTBEAT_TIMEOUT)
    return cast(JobSpec, job)


def seconds(duration: Duration) -> float:
    return parse_duration(duration.total_seconds() if isinstance(duration, timedelta) else duration)


def says_when(schedule: Mapping[str, Any]) -> bool:
    return any(kind in schedule for kind in SCHEDULE_KINDS)
