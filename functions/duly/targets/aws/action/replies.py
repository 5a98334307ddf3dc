"""What the reply to an action says, in terms that are safe to keep in history."""

import re
from collections.abc import Iterator
from typing import Any, Final, NamedTuple

from duly.core.model.delivery import Result

_FAILED: Final = re.compile(r"fail(?!over)|error|unsuccess|unprocessed|^rejected\w+info$", re.IGNORECASE)
_ID: Final = re.compile(r"(^(id|arn)|Id|ID|Identifier|Arn|ARN)s?$")
_ID_VALUE: Final = re.compile(r"[!-~]{1,2048}")
_NOT_AN_ID: Final = re.compile(r"AccessKey|Session|Upload|External", re.IGNORECASE)
_REASON: Final = re.compile(r"(code|reason|^error)$", re.IGNORECASE)
_BATCH: Final = re.compile(r"^Batch|Bulk")
_ERROR: Final = re.compile(r"error(code)?", re.IGNORECASE)
_CODE: Final = re.compile(r"(code|status)$", re.IGNORECASE)
_DETAIL_CHARACTERS: Final = 200


class _Value(NamedTuple):
    """Sorts the reply's own subject first, such as a task's `taskArn` before its `clusterArn`."""

    depth: int
    of_another: bool
    name: str
    text: str


def result_of(operation: Any, reply: dict[str, Any]) -> Result:
    status = reply.get("ResponseMetadata", {}).get("HTTPStatusCode", 200)
    members = operation.output_shape.members if operation.output_shape else {}
    if reply.get("FunctionError"):
        # Only the body, which is not kept, tells a function that raised from one that was killed.
        return Result("lost", status, f"the function failed: {reply['FunctionError']}")
    failed = [name for name in members if _reports_failure(name, reply)]
    if not failed and (result := _of_failed_entries(operation, reply, status)):
        return result
    rest = {name: value for name, value in reply.items() if name not in failed}
    values = sorted(_values(operation.output_shape, rest))
    if operation.name == "StartSyncExecution" and reply.get("status") in ("FAILED", "TIMED_OUT"):
        return Result("lost", status, f"the execution ended as {reply['status']}: {_listed(_ids(values))}")
    if not failed:
        return Result("accepted", status, _listed(_ids(values)))

    told = sorted(_values(operation.output_shape, {name: reply[name] for name in failed}))
    reasons = [each for each in (*told, *values) if _REASON.search(each.name)]
    detail = f"the reply has {', '.join(failed)}: {_listed(reasons)} {_listed(_ids(told))}"
    # A retry would repeat the part that was done, so the run ends, and a redrive has to be forced.
    if done := [each for each in _ids(values) if each.depth]:
        return Result("lost", status, f"only part was done ({_listed(done)}), and {detail}", rejected=True)
    return Result("error", status, detail)


def _of_failed_entries(operation: Any, reply: dict[str, Any], status: int) -> Result | None:
    """Some batches give a result for each entry, and no count of those that failed."""
    for name, entries in reply.items() if _BATCH.search(operation.name) else ():
        if isinstance(entries, list) and (failed := [each for each in entries if _has_error(each)]):
            told = sorted(_values(operation.output_shape, {name: failed}))
            codes = _listed([each for each in told if _CODE.search(each.name)])
            detail = f"{len(failed)} of {len(entries)} entries in {name} failed: {codes}"
            if len(failed) < len(entries):
                return Result("lost", status, f"only part was done, and {detail}", rejected=True)
            return Result("error", status, detail)
    return None


def _has_error(entry: object) -> bool:
    return isinstance(entry, dict) and any(value for name, value in entry.items() if _ERROR.fullmatch(name))


def _reports_failure(name: str, reply: dict[str, Any]) -> bool:
    """Text does not count: it most often tells a resource's past, such as its last failure's message."""
    value = reply.get(name)
    if not value or not _FAILED.search(name):
        return False
    if isinstance(value, int):
        return name.endswith("Count") or name == "errored"
    if isinstance(value, dict):
        return bool(re.match(r"failed|unprocessed|rejected|errors", name, re.IGNORECASE)) and any(
            value.values()
        )
    return isinstance(value, list) and not name.endswith("Reasons")


def _values(shape: Any, structure: dict[str, Any], depth: int = 0) -> Iterator[_Value]:
    """The texts in structures and lists. Maps and documents hold users' own data, and are passed over."""
    for name, member in shape.members.items() if shape else ():
        inner = member.member if member.type_name == "list" else member
        if name not in structure or member.metadata.get("sensitive") or inner.metadata.get("sensitive"):
            continue
        for item in structure[name] if member.type_name == "list" else [structure[name]]:
            if inner.type_name == "structure" and isinstance(item, dict):
                yield from _values(inner, item, depth + 1)
            elif inner.type_name == "string" and item:
                yield _Value(depth, not name.lower().startswith(shape.name.lower()), name, item)


def _ids(values: list[_Value]) -> list[_Value]:
    return [
        each
        for each in values
        if _ID.search(each.name) and not _NOT_AN_ID.search(each.name) and _ID_VALUE.fullmatch(each.text)
    ]


def _listed(values: list[_Value]) -> str:
    """As many as fit whole, since half of an ARN is of no use."""
    line = ""
    for entry in dict.fromkeys(f"{each.name}={each.text}" for each in values):
        if line and len(line) + len(entry) >= _DETAIL_CHARACTERS:
            break
        line = f"{line} {entry}".lstrip()
    return line
