"""The sections of a namespace's backup: how each is read, and how one of its entries is put back."""

import re
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Final, TypeVar, get_type_hints

from pydantic import ValidationError

from duly.api.inputs import request_body
from duly.api.inputs.fields import RUN_ID_PATTERN, an_object, inside
from duly.api.inputs.jobspec import document_of, read_job
from duly.api.inputs.validation_errors import refusal_of
from duly.api.paging import Paging, paged
from duly.api.routing import CALL, OPERATIONS
from duly.core.decisions import restoring
from duly.core.decisions.restoring import CarriedRun, Progress
from duly.core.errors import Invalid, NotFound
from duly.core.model.job import Job, time_stamp
from duly.core.model.namespace.origins import Origins
from duly.core.model.namespace.signing_keys import SigningKeys
from duly.core.model.run import UNFINISHED, Run
from duly.core.model.run_index import place_at
from duly.core.schedule.checks import check_form
from duly.core.schedule.times import EARLIEST, LATEST, format_time, parse_instant, zone
from duly.core.storage import codec
from duly.engine.operations import backups
from duly.engine.operations.backups import Restore
from duly.engine.operations.namespace import maintenance
from duly.formats import exact_json
from duly.formats.exact_json import Verbatim
from duly.wire.backups import Restored
from duly.wire.named import NAMED_KINDS, NamedKind

T = TypeVar("T")
Entry = dict[str, Any]


@dataclass(frozen=True)
class Section:
    page: Callable[[str, Paging], dict[str, Any]]
    restore: Callable[[Restore, str, Entry], Restored]


def _route(operation: str, document: object = None, dry_run: bool = False, /, **arguments: Any) -> Any:
    """Calls one of the API's own routes, so that a backup has its documents and a restore its checks."""
    handler, query = OPERATIONS[operation], {"dry_run": "true"} if dry_run else {}
    for name, model in get_type_hints(handler).items():
        if name in ("body", "query") and name not in arguments:
            try:
                arguments[name] = model.model_validate(document if name == "body" else query)
            except ValidationError as error:
                raise refusal_of(error.errors()) from None
    scope = copy_context()
    scope.run(CALL.set, replace(CALL.get(), for_backup=True))
    return request_body.read(scope.run(handler, **arguments).body or "")


def _setting(noun: str, unset: Callable[[Entry], bool]) -> Section:
    """Of which a namespace has one, with defaults until it is set."""

    def page(namespace: str, paging: Paging) -> dict[str, Any]:
        return _whole([{"name": namespace, "document": _route(f"get_{noun}", namespace=namespace)}])

    def restore(to: Restore, name: str, entry: Entry) -> Restored:
        found, wanted = _route(f"get_{noun}", namespace=to.namespace), entry["document"]
        write = partial(_route, f"put_{noun}", wanted, namespace=to.namespace)
        if unset(found) and found == wanted and not to.dry_run:
            write()  # The quotas' row is also what lists a namespace.
        return to.put(None if unset(found) and found != wanted else found, wanted, write)

    return Section(page, restore)


def _named(kind: NamedKind[Any]) -> Section:
    def stated(reply: Entry) -> Entry:
        return {name: value for name, value in reply.items() if name not in kind.reported}

    def page(namespace: str, paging: Paging) -> dict[str, Any]:
        listed: dict[str, Any] = _route(f"list_{kind.plural}", namespace=namespace, query=paging)
        return listed | {
            "items": [{"name": each["name"], "document": stated(each)} for each in listed["items"]]
        }

    def restore(to: Restore, name: str, entry: Entry) -> Restored:
        found, wanted, where = None, entry["document"], {"namespace": to.namespace, "name": name}
        with suppress(NotFound):
            found = stated(_route(f"get_{kind.noun}", **where))
        write = partial(_route, f"put_{kind.noun}", wanted, to.dry_run, **where)
        if to.dry_run and found != wanted:
            write()  # For its checks.
        return to.put(found, wanted, write)

    return Section(page, restore)


def _keys_page(namespace: str, paging: Paging) -> dict[str, Any]:
    keys = CALL.get().context.table.get(SigningKeys, SigningKeys(namespace=namespace).key)
    return _whole([{"name": namespace, "document": _encoded(keys)}] if keys else [])


def _restore_keys(to: Restore, name: str, entry: Entry) -> Restored:
    keys = inside("document", _decoded, SigningKeys, entry["document"])
    every_key = (keys.current, *(old.key for old in keys.retired))
    if keys.namespace != to.namespace or not all(
        re.fullmatch(r"whsec_[A-Za-z0-9+/]{43}=", k) for k in every_key
    ):
        raise _not_from_a_backup("document")
    found = to.context.table.get(SigningKeys, keys.key)
    return to.put(found, keys, partial(backups.put_signing_keys, to.context, keys, to.by))


def _origins_page(namespace: str, paging: Paging) -> dict[str, Any]:
    context = CALL.get().context
    earlier, stop = (
        context.table.refresh(Origins(namespace=namespace)).stops,
        maintenance.read(context, namespace),
    )
    now = context.clock.now()
    own = {format_time(stop.since): format_time(now)} if stop.since and stop.is_on(now) else {}
    return _whole(
        [{"name": namespace, "document": {"earlier": earlier, "own": own}}] if earlier or own else []
    )


def _restore_origins(to: Restore, name: str, entry: Entry) -> Restored:
    stops = {k: v for part in ("earlier", "own") for k, v in an_object(entry["document"].get(part)).items()}
    for time in (*stops, *stops.values()):
        inside("document", parse_instant, str(time))
    return to.origins(stops)


def _jobs_page(namespace: str, paging: Paging) -> dict[str, Any]:
    def entry(saved: tuple[Job, Progress]) -> Entry:
        job, progress = saved
        document = document_of(job.spec) | {"paused": job.paused}
        return {"name": job.id, "document": document, "progress": _encoded(progress)} | _in_flight(
            progress.runs
        )

    call = CALL.get()
    fetch = partial(backups.jobs_to_save, call.context, call.jobs, namespace)
    return paged(f"backup/jobs/{namespace}", paging, fetch, entry, lambda saved: saved[0].id)


def _restore_job(to: Restore, name: str, entry: Entry) -> Restored:
    job = inside("document", read_job, entry["document"])
    progress = inside("progress", _decoded, Progress, entry.get("progress"))
    times = (progress.anchor, progress.counted_from, progress.look_at, progress.next_due, progress.created_at)
    own_runs = all((run.job_id, run.job_uid) == (name, progress.uid) for run in progress.runs)
    if not (re.fullmatch(RUN_ID_PATTERN, progress.uid) and _in_range(*times) and own_runs):
        raise _not_from_a_backup("progress")
    for run in progress.runs:
        inside("progress", _check_run, run)
    return to.job(name, job.spec(), progress, paused=bool(job.paused))


def _runs_page(namespace: str, paging: Paging) -> dict[str, Any]:
    context = CALL.get().context

    def entry(run: Run) -> Entry:
        carried = restoring.carried(run, context.clock.now())
        return {"name": run.id, "document": _encoded(carried)} | _in_flight((carried,))

    fetch = partial(backups.runs_to_save, context, namespace)
    return paged(f"backup/runs/{namespace}", paging, fetch, entry, lambda run: place_at(run.position))


def _restore_run(to: Restore, name: str, entry: Entry) -> Restored:
    run = inside("document", _decoded, CarriedRun, entry["document"])
    inside("document", _check_run, run)
    return to.run(run)


def _check_run(run: CarriedRun) -> None:
    times = (run.due_at, run.fire_at, run.last_due_at, run.paced_until, run.started_at, run.next_attempt_at)
    if not (
        _in_range(*times, *(attempt.started_at for attempt in run.attempts))
        and re.fullmatch(RUN_ID_PATTERN, run.id)
        and run.id.startswith(time_stamp(run.due_at))
        and run.state in UNFINISHED
        and (run.attempts or run.state == "pending")
    ):
        raise _not_from_a_backup()
    if run.timeline:
        check_form(run.timeline.schedule)
    if run.timezone is not None:
        zone(run.timezone)


def _in_range(*times: float | None) -> bool:
    return all(time is None or EARLIEST <= time <= LATEST for time in times)


def _in_flight(runs: tuple[CarriedRun, ...]) -> Entry:
    count = sum(run.state == "running" and not run.attempts[-1].work for run in runs)
    return {"in_flight": count} if count else {}


def _whole(entries: list[Entry]) -> dict[str, Any]:
    return {"items": entries, "next_cursor": None}


def _encoded(value: object) -> Entry:
    """What has no document in the API is written and upgraded as the table's rows are."""
    data, format = codec.encode(value)
    return {"format": format, "data": Verbatim(data)}


def _decoded(kind: type[T], given: object) -> T:
    encoded = an_object(given)
    try:
        return codec.decode(kind, exact_json.compact(encoded["data"]), encoded["format"])
    except codec.NewerFormat:
        raise Invalid("comes from a later release of Duly; upgrade this deployment first") from None
    except (codec.Unreadable, KeyError, TypeError):
        raise _not_from_a_backup() from None


def _not_from_a_backup(field: str = "") -> Invalid:
    return Invalid("is not as a backup gives it; send the entry unchanged", field)


SECTIONS: Final[dict[str, Section]] = {
    "quotas": _setting("quotas", lambda found: not any(found[name] for name in found.keys() - {"name"})),
    "index": _setting("job_index", lambda found: found["partitions"] == 1),
    "origins": Section(_origins_page, _restore_origins),
    "signing-keys": Section(_keys_page, _restore_keys),
    **{kind.plural: _named(kind) for kind in NAMED_KINDS},
    "jobs": Section(_jobs_page, _restore_job),
    "runs": Section(_runs_page, _restore_run),
}
"""What a thing refers to comes before it."""
