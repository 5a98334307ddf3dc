"""Format 2 keeps the topic's unsent notice on a finished run's timer, and its count in a row of the job's."""

from dataclasses import dataclass

from duly.core.decisions.draft import Draft
from duly.core.decisions.notices import events
from duly.core.model.job import JobRef
from duly.core.model.run import Run
from duly.core.storage import codec
from duly.core.storage.rows import Key
from duly.engine.store.context import Context
from duly.engine.store.unreadable import passing_over_damage


@dataclass(frozen=True)
class _Counted:
    """The row's fields, of which the last two still matter."""

    job: JobRef | None = None
    quiet_until: float = 0
    next_run_id: str | None = None
    folded: int = 0
    stand_ins: tuple[str, ...] = ()


def count_key(job: JobRef) -> Key:
    return Key(job.partition, "notice")


def raise_owed_notice(context: Context, draft: Draft, job: JobRef, run: Run | None = None) -> None:
    """Turns both into one event. If the run has been redriven, one of those that it spoke for is named."""
    counted = _Counted()
    if row := context.table.row(count_key(job)):
        draft.delete(row.key, row.revision)
        with passing_over_damage(context.telemetry, row.key):
            counted = codec.decode(_Counted, row.data, 2)
    count = counted.folded + (run.count if run and events.is_for_topic(run) else 0)
    others = (context.table.get(Run, Run.key_of(job, id)) for id in counted.stand_ins)
    if named := next((each for each in (run, *others) if each and events.is_for_topic(each)), None):
        events.tell_topic(draft, named, count)
    if run:
        draft.disarm(run)
