"""Putting back earlier settings. A revert is an edit like any other, and is itself in the change log."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Final, cast

from duly.core.decisions import edits
from duly.core.decisions.conditions import check_version
from duly.core.decisions.history import undoing
from duly.core.errors import Invalid, Refusal, StaleVersion, WrongState
from duly.core.model.job import Job, JobRef
from duly.core.model.namespace.change import DULY, Change, Snapshot, position_at
from duly.core.model.namespace.named_target import NamedTarget
from duly.core.model.spec import JobSpec
from duly.core.schedule.times import LATEST, format_time
from duly.core.storage.codec import Unreadable
from duly.core.storage.frozen import replace
from duly.core.storage.rows import ABSENT, Range
from duly.engine.operations.history import changes
from duly.engine.operations.namespace.named import NamedThings
from duly.engine.operations.namespace.subscriptions import Subscriptions
from duly.engine.operations.revision import Revision
from duly.engine.store import reads
from duly.engine.store.change_log import changed_fields, kept_payload, last_deletion, snapshot_of
from duly.engine.store.context import Context
from duly.ports import Page, Targets, Unavailable
from duly.wire.replies import RevertResult

_NAMED: Final = ("flow", "calendar", "target", "subscription")
"""What a thing refers to comes back before it, and all of them before jobs."""
_AMONG_NAMED: Final = "named#"
_IS_NEW: Final = "It did not exist before, and a revert deletes nothing."


@dataclass(frozen=True)
class Reversion:
    change: Change
    """Its time is that of the last change that is undone, and its version the one that comes back."""
    result: RevertResult
    warnings: tuple[str, ...] = ()
    detail: str | None = None
    position: str = ""


@dataclass(frozen=True, kw_only=True)
class Mistakes:
    """The changes to undo."""

    since: float
    until: float | None = None
    by: str | None = None
    only: tuple[str, str] | None = None
    """A kind and a name."""
    prefix: str = ""
    only_deleted: bool = False
    keeps_job: Callable[[Job], bool] | None = None
    """If given, only jobs are reverted: those that it keeps as they are or as they were."""

    def __contains__(self, change: Change) -> bool:
        return (
            position_at(self.since) <= change.position <= f"{position_at(self.until or LATEST)}~"
            and self.by in (None, change.by)
            and self.only in (None, (change.kind, change.subject.id))
            and not _is_dulys_pause(change)
        )

    def and_after(self, newest_first: Sequence[Change]) -> list[Change]:
        """Of one thing's entries, the first mistake and all that followed it."""
        last = max((number for number, each in enumerate(newest_first) if each in self), default=-1)
        return [each for each in newest_first[: last + 1] if not _is_dulys_pause(each)]

    def refuse_if_overtaken(self, undone: Sequence[Change]) -> None:
        if other := next((each for each in undone if each not in self), None):
            raise StaleVersion(f"It has since been {other.action} by {other.by}, at {format_time(other.at)}.")


def _is_dulys_pause(change: Change) -> bool:
    """A bad edit can bring on `pause_after_failures`. That is nobody's change, and the pause stays."""
    return (change.action, change.by) == ("paused", DULY)


def _or_left(change: Change, revert: Callable[[], Reversion | None], position: str) -> Reversion | None:
    try:
        done = revert()
    except (Refusal, Unavailable, Unreadable) as refusal:
        bare = replace(change, action="reverted", version=0, before=None, after=None, fields=())
        done = Reversion(bare, "left", detail=str(refusal))
    return done and replace(done, position=position)


@dataclass(frozen=True)
class Reverts:
    context: Context
    targets: Targets
    by: str
    dry_run: bool = False

    def to_version(self, ref: JobRef, to: int | None, if_version: int | None = None) -> Reversion:
        """Without `to`, a deleted job comes back and any other goes back by one version."""
        job = reads.live_job(self.context, ref)
        deletion = None if job else last_deletion(self.context, ref)
        if not (latest := job or (deletion and undoing.job_before(deletion))):
            raise reads.no_such_job(ref)
        check_version(latest, if_version)
        to = to or latest.version - bool(job)
        if not to:
            raise WrongState(f"The job {ref.id} has not been edited, so it has no earlier version.")
        if to > latest.version:
            raise Invalid(f"the job is at version {latest.version}, and has had no version {to}", "to")
        undone: dict[int, Change] = {}
        log = self.context.table.each(Change, Change.newest_first(ref))
        while len(undone) < latest.version - to:
            if (change := next(log, None)) is None or change.expired(self.context.clock.now()):
                raise WrongState(f"The change log no longer reaches back to version {to}.")
            if (
                change.uid == latest.uid
                and change.action in ("edited", "restarted", "reverted")
                and change.version > to
            ):
                undone.setdefault(change.version, change)
        wanted = undoing.rewound(latest, [undone[version] for version in sorted(undone, reverse=True)])
        assert wanted is not None
        about = deletion or Change(subject=ref, at=latest.updated_at, action="edited", by=self.by)
        return self._put_back(about, job, wanted, deletion)

    def page(
        self, namespace: str, mistakes: Mistakes, *, limit: int, after: str | None = None
    ) -> Page[Reversion, str]:
        """Each thing stands or falls alone."""
        if mistakes.keeps_job is None and (after is None or after.startswith(_AMONG_NAMED)):
            logs = list(self._named_logs(namespace, mistakes, after or "").items())[:limit]
            named = [
                _or_left(log[0], partial(self._named, log, mistakes), position) for position, log in logs
            ]
            if named:
                return Page([each for each in named if each], logs[-1][0])
        page = changes.in_namespace(
            self.context,
            namespace,
            since=mistakes.since,
            until=mistakes.until,
            prefix=mistakes.prefix,
            keep=lambda change: change.kind == "job" and not change.is_about_runs and change in mistakes,
            limit=limit,
            after=None if after is None or after.startswith(_AMONG_NAMED) else after,
        )
        newest = {change.subject: change for change in reversed(page.items)}
        found = self.context.parallel.map(
            lambda change: _or_left(change, partial(self._job, change, mistakes), change.position),
            [change for change in page.items if newest[change.subject] is change],
        )
        return Page([each for each in found if each], page.next)

    def _since(self, range: Range, since: float) -> list[Change]:
        return list(self.context.table.each(Change, replace(range, low=f"{range.low}{position_at(since)}")))

    def _job(self, change: Change, mistakes: Mistakes) -> Reversion | None:
        """None if the job is not selected, or if a later entry of its log has seen to it."""
        job = reads.live_job(self.context, change.subject)
        log = undoing.in_order(self._since(Change.newest_first(change.subject), mistakes.since))
        if change.position != max((each.position for each in log if each in mistakes), default=None):
            return None
        undone, last = mistakes.and_after(log), log[0]
        known = [job, *(each.before.job for each in undone if each.before)]
        is_kept = mistakes.keeps_job is None or any(each and mistakes.keeps_job(each) for each in known)
        if not is_kept or (job and mistakes.only_deleted):
            return None
        if job is None and last.action != "deleted":
            raise WrongState("It has finished, and is no longer stored.")
        if job and (job.uid, job.changes) != (last.uid, last.sequence):
            raise StaleVersion("It has since been changed, or created again.")
        if (wanted := undoing.rewound(job, undone)) is None:
            raise WrongState(_IS_NEW)
        wanted, job = kept_payload(self.context, wanted), job and kept_payload(self.context, job)
        if not job or (job.spec, job.paused) != (wanted.spec, wanted.paused):
            mistakes.refuse_if_overtaken(undone)
        return self._put_back(change, job, wanted, None if job else last)

    def _put_back(self, about: Change, job: Job | None, wanted: Job, deletion: Change | None) -> Reversion:
        """`job` and `deletion` are as they were read. If they have changed since, nothing is written."""
        wanted = kept_payload(self.context, wanted)
        old = kept_payload(self.context, undoing.job_before(deletion) if deletion else cast(Job, job))
        read = (deletion.uid, deletion.sequence + 1) if deletion else (old.uid, old.changes)

        def revise(found: Job | None) -> tuple[JobSpec, bool | None]:
            if found is None or (found.uid, found.changes) != read:
                raise StaleVersion("The job was changed while it was being reverted. Look at it again.")
            return wanted.spec, wanted.paused

        saved = Revision(
            self.context,
            self.targets,
            about.subject,
            revise,
            by=self.by,
            dry_run=self.dry_run,
            action="reverted",
            deletion_to_undo=lambda _: (
                deletion if last_deletion(self.context, about.subject) == deletion else None
            ),
            anchor=wanted.anchor,
        ).apply()
        fields = edits.changed_fields(old.spec, wanted.spec) + ("paused",) * (old.paused != wanted.paused)
        change = replace(about, action="reverted", version=wanted.version, fields=fields)
        change = replace(change, before=Snapshot(job=old), after=Snapshot(job=wanted))
        result: RevertResult = "undeleted" if deletion else "reverted" if fields else "unchanged"
        return Reversion(change, result, saved.warnings)

    def _named_logs(self, namespace: str, mistakes: Mistakes, after: str) -> dict[str, list[Change]]:
        """By position, the entries to undo of each named thing."""
        logs: dict[tuple[str, str], list[Change]] = {}
        for change in self._since(Change.besides_jobs(namespace), mistakes.since):
            logs.setdefault((change.kind, change.subject.id), []).append(change)
        # At its first mistake, so that the revert's own entry does not list it a second time.
        listed = {
            f"{_AMONG_NAMED}{_NAMED.index(kind)}#{undone[-1].position}": undone
            for (kind, _), log in logs.items()
            if kind in _NAMED and (undone := mistakes.and_after(log))
        }
        return {position: listed[position] for position in sorted(listed) if position > after}

    def _named(self, undone: Sequence[Change], mistakes: Mistakes) -> Reversion:
        context, last = self.context, next(each for each in undone if each in mistakes)
        if (after := undone[-1].before) is None or (wanted := after.named) is None:
            raise WrongState(_IS_NEW)
        found = context.table.get(type(wanted), wanted.key)
        fields = changed_fields(found, wanted)
        change = replace(
            last, action="reverted", fields=fields, before=snapshot_of(last.kind, found), after=after
        )
        if found and not fields:
            return Reversion(change, "unchanged")
        mistakes.refuse_if_overtaken(undone)
        if found != (last.after and last.after.named):
            raise StaleVersion("It was changed while it was being reverted. Look at it again.")
        if isinstance(wanted, NamedTarget):
            self.targets.check_target(wanted.namespace, wanted.target)
        things: Any = (
            Subscriptions(context, self.targets) if last.kind == "subscription" else NamedThings(context)
        )
        things.put(wanted, by=self.by, reverting=found.revision if found else ABSENT, dry_run=self.dry_run)
        return Reversion(change, "reverted" if found else "undeleted")
