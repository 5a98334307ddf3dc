"""TTL, a purge and a restore each make Duly forget. None may lose work, or get it done a second time."""

from duly.core.model.job import JobRef
from duly.core.model.run import Run
from tests.simulation.upkeep import COMMITS_END_WITHIN


def only_what_is_over_expires(plan, evidence):
    """Judged as each row is written, since TTL may act at any time after that says it can."""
    jobs = {}
    for commit in evidence.commits:
        for key, row in commit.rows.items():
            if key.sort == "job":
                jobs[JobRef.of(key)] = row
                if row and row["expires_at"] and "next_due" in row:
                    yield f"{key.partition} is set to expire, and has an occurrence to come"
        for run in (row for row in commit.rows.values() if isinstance(row, Run)):
            if run.expires_at is None:
                if not run.unfinished:
                    yield f"{run.id} is over, and will never expire"
            elif run.unfinished or run.expires_at < run.ended_at + plan.retention:
                yield f"{run.id} is {run.state}, and is set to expire at {run.expires_at}"


def purges_take_only_a_deleted_jobs_history(job):
    purges = job.asked("purge")
    for id, (at, by_ttl) in job.removed.items():
        asked = any(purge.began < at < purge.ended + COMMITS_END_WITHIN for purge in purges)
        written, first = job.stored[id][0]
        seen = job.seen_late.get((first.key, first.revision), 0)
        # The auditor finishes a purge that began before the run could be seen.
        asked |= any(
            each.reply is True and written <= each.ended and each.began < seen < at for each in purges
        )
        exists = any(v.put.ended < at < v.replaced.began for v in job.versions.values())
        if not by_ttl and (exists or not asked):
            yield f"{id} was deleted at {at:.4f}, and not by a purge of a deleted job"
    for purge in purges:
        for id, stored in job.stored.items() if purge.reply is True else ():
            at, run = stored[0]
            there = job.seen_late.get((run.key, run.revision), at) < purge.began
            if there and not (id in job.removed and job.removed[id].at <= purge.ended):
                yield f"{id} outlasted the purge at {purge.began:.4f}"


def a_purged_job_leaves_nothing(job):
    """The owner looks at the table a while after purging a live job, and before making it again."""
    for look in job.asked("inspect"):
        if look.acknowledged and look.reply:
            yield f"{look.reply[0]} was there at {look.began:.4f}, after a purge"


def a_restore_repeats_nothing(job):
    """Unless a user insists, after the restore, by force or by setting a one-off for that very time."""
    if not job.restore:
        return
    done = {arrival.delivery.run_id for arrival in job.restore.forgotten if arrival.took_effect}
    for arrival in job.arrivals:
        (started, run), era = job.lease_of(arrival), job.version_of(arrival).era
        if started < job.restore.at:
            continue
        if run.opened_at < job.restore.cut_off:
            yield f"{arrival.label} started, though its run is from before the cut-off"
        backfills = [r for r in job.asked("backfill") if r.asked["start"] <= run.due_at <= r.asked["end"]]
        requests = [r for r in (*job.redrives_of(run.due_at), *backfills) if r.asked["force"]]
        requests += [] if era.schedule.recurring else [era.opened]
        if run.id in done and not any(job.restore.at < request.began < started for request in requests):
            yield f"{run.id} took effect after the backup, and was delivered again"


CHECKS = (purges_take_only_a_deleted_jobs_history, a_purged_job_leaves_nothing, a_restore_repeats_nothing)
