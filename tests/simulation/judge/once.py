"""One run for each occurrence and none besides, and records that agree with the target's log."""

from collections import Counter, defaultdict
from dataclasses import replace
from itertools import pairwise

CAN_WASTE_AN_ATTEMPT = {
    *("crash", "pause", "clock_step", "target_unreachable"),
    # These can use up a commit's tries, and leave the executor unsure whether it holds the lease.
    *("throttle", "brownout", "late_commit", "half_visible", "damaged_row"),
}


def one_run_per_occurrence(job):
    records = Counter()
    for run in job.runs.values():
        if run.origin != "trigger":
            dues = job.covered(run)
            records.update(dues)
            if len(dues) != run.count or dues[0] != run.due_at or dues[-1] != run.last_due:
                yield f"{run.id} counts {run.count} occurrences, and the reference {len(dues)}"

    # A time that two schedules both had while they changed places is an occurrence of each.
    eras, lives = Counter(), defaultdict(set)
    for era in job.eras:
        eras.update(job.allowed(era))
        if lost := [due for due in job.owed(era) if not records[due]]:
            yield f"{len(lost)} occurrences have no record, from {lost[0]} on"
    backfilled = {due for era in job.eras for due in job.backfilled(era)}
    for due, count in records.items():
        if count > (most := max(eras[due], due in backfilled)) and count > most + _forgotten(job, due):
            yield f"{due} has {count} records, and was due under {eras[due]} schedules"

    delivered = defaultdict(set)
    for arrival in job.arrivals:
        if job.lease_of(arrival)[1].origin != "trigger":
            delivered[arrival.delivery.due_at].add(arrival.delivery.run_id)
            lives[arrival.delivery.due_at].add(job.version_of(arrival).era.life)
    for due, ids in delivered.items():
        again = len(ids) - len(lives[due])
        if again > 0 and again > _forgotten(job, due, asked_again=eras[due] > 1):
            yield f"{due} was delivered as {sorted(ids)}"


def _forgotten(job, due, *, asked_again=False):
    """How many of its records were removed before a user insisted on it, by force or by a new schedule."""
    forced = [
        request.ended
        for request in job.asked("backfill")
        if request.asked["force"] and request.asked["start"] <= due <= request.asked["end"]
    ]
    return sum(
        due in job.covered(job.runs[id]) and (asked_again or any(gone.at < ended for ended in forced))
        for id, gone in job.removed.items()
    )


def anchored_when_set(job):
    """The reference takes each anchor from the reply, so the reply has to be right."""
    for before, era in pairwise([None, *job.eras]):
        same_life = before is not None and before.life == era.life
        if era.opened.asked["restart"]:
            continue  # See `restarts_count_from_now`.
        is_revert = era.opened.asked.get("undoing") == "revert"
        kept = _shape if is_revert else _rhythm
        if same_life and kept(before.schedule) == kept(era.schedule):
            right = era.anchor == before.anchor
        elif is_revert:
            right = era.anchor == era.opened.asked["anchor"]
        else:
            right = era.opened.began - job.skew - 0.001 <= era.anchor <= era.opened.ended + job.skew + 1
        if not right:
            yield f"the schedule set at {era.opened.began} counts from {era.anchor}"


def _rhythm(schedule):
    parts = (schedule.rrule or "").split(";")
    return schedule.every, schedule.delay, [part for part in parts if part.startswith(("FREQ", "INTERVAL"))]


def _shape(schedule):
    """A revert that changes this brings back the anchor too."""
    rule = schedule.rrule and replace(schedule, end=None, count=None, exclude=None, on_excluded="skip")
    return _rhythm(schedule), rule


def restarts_count_from_now(job):
    """Or from a second later, if that time has had its run."""
    for put in job.asked("put"):
        earliest, latest = put.began - job.skew - 0.001, put.ended + job.skew + 2
        if put.acknowledged and put.asked["restart"] and not earliest <= put.reply.anchor <= latest:
            yield f"the restart at {put.began} counts from {put.reply.anchor}"


def counts_carry_across_edits(job):
    """The reference takes from the reply where a count resumes and how much of it is spent."""
    for before, era in pairwise([None, *job.eras]):
        schedule, reply = era.schedule, era.opened.reply
        if not schedule.count:
            continue
        found = reply.counted_from, reply.spent
        earliest, latest = era.opened.began - job.skew - 0.001, era.opened.ended + job.skew + 1.001
        from_now = earliest <= (reply.counted_from or 0) <= latest
        old = before.opened.reply if before and before.life == era.life and before.schedule.count else None
        if old is None or era.opened.asked["restart"] or schedule.start not in (None, before.schedule.start):
            right = found == (None, 0) if schedule.start else from_now and not reply.spent
        elif replace(before.schedule, count=schedule.count) == schedule:
            right = found == (old.counted_from, old.spent)
        else:
            since = max(before.schedule.start or 0, old.counted_from or 0)
            right = from_now and reply.spent == old.spent + len(before.due(since - 1, reply.counted_from - 1))
        if not right:
            yield f"the count set at {era.opened.began} resumes at {found[0]} with {found[1]} spent"


def one_run_per_trigger(job):
    requests = job.asked("trigger")
    ids = defaultdict(set)
    for request in requests:
        if request.acknowledged and request.reply.id not in job.runs:
            yield f"the triggered run {request.reply.id} was never stored"
        if request.acknowledged and request.asked["key"]:
            ids[request.asked["key"], request.reply.job_uid].add(request.reply.id)
    # A key is good for as long as its run is kept, which outside the simulation is a day or more.
    for made in ids.values():
        for first, second in pairwise(sorted(made & job.runs.keys(), key=lambda id: job.stored[id][0][0])):
            if first not in job.removed or job.removed[first].at > job.stored[second][0][0]:
                yield f"one idempotency key made {sorted(made)}"
    triggered = {id for id, stored in job.stored.items() if stored[0][1].origin == "trigger"}
    made, removed = len(triggered), len(triggered & job.removed.keys())
    keys = Counter(request.asked["key"] for request in requests)
    lives = len({era.life for era in job.eras})
    if made - removed > sum(count if key is None else lives for key, count in keys.items()):
        yield f"{len(requests)} triggers made {made} runs"


def repeats_are_justified(job):
    by_run = defaultdict(list)
    for arrival in job.arrivals:
        by_run[arrival.delivery.run_id].append(arrival)
    for id, arrivals in by_run.items():
        run = job.runs[id]
        redrives = job.redrives_of(run.due_at)
        if len({arrival.delivery.attempt for arrival in arrivals}) < len(arrivals):
            yield f"an attempt of {id} was delivered twice"
        if run.redrives > len(redrives):
            yield f"{id} was redriven {run.redrives} times on {len(redrives)} requests"
        so_far, faultless = Counter(), job.plan.aws_is_sound and not (job.plan.rates or job.plan.down[1])
        arrivals.sort(key=lambda arrival: arrival.delivery.attempt)
        for arrival in arrivals:
            so_far[arrival.delivery.redrives] += (id, arrival.delivery.attempt) not in job.uncounted
            limit = 1 if faultless else job.version_of(arrival).spec.retry.max_attempts
            if so_far[arrival.delivery.redrives] > limit:
                yield f"{id} was delivered more than {limit} times"
        if any(len(arrival.work) > 1 for arrival in arrivals):
            yield f"two workers were told to start one attempt of {id}"
        forced = sum(request.asked["force"] for request in redrives)
        effects = [arrival.delivery for arrival in arrivals if arrival.took_effect]
        if sum(not _may_repeat(job, *pair) for pair in pairwise(effects)) > forced:
            yield f"{id} took effect {len(effects)} times, on {forced} forced redrives"


def _may_repeat(job, earlier, later):
    """The attempt that followed one that took effect was a retry, under `on_unknown: retry`."""
    if earlier.attempt == later.attempt:
        return False
    started, _ = job.leases[earlier.run_id, earlier.attempt + 1]
    allowed = any(spec.retry.on_unknown == "retry" for spec in job.specs(started, started))
    return allowed and earlier.redrives == later.redrives


def attempts_are_limited(job):
    """Those that never reached the target count too."""
    for (id, number), (started, run) in job.leases.items():
        counted = job.counted(run, number - 1) + 1
        if all(counted > spec.retry.max_attempts for spec in job.specs(started, started)):
            yield f"{id}/{number} is past the job's max_attempts"


def results_are_the_attempts_own(job):
    """So no result comes from a superseded attempt, and none that was recorded ever changes."""
    log = {arrival.label: arrival for arrival in job.arrivals}
    for id, stored in job.stored.items():
        closed = {}
        for _, run in stored:
            for attempt in run.attempts:
                if closed.get(attempt.number, attempt) != attempt:
                    yield f"attempt {attempt.number} of {id} changed after it had ended"
                if attempt.outcome:
                    closed[attempt.number] = attempt
        for number, attempt in closed.items():
            label = f"{id}/{number}"
            arrival = log.get(label)
            if attempt.outcome in ("succeeded", "accepted", "error"):
                right = arrival and attempt.outcome in arrival.said and attempt.detail == label
            elif attempt.lacking == "worker":
                started, _ = job.leases[id, number]
                asked_for = any(spec.start_required for spec in job.specs(started, started))
                right = asked_for and not (arrival and arrival.work)
            else:
                right = attempt.outcome != "unreachable" or arrival is None
            if not right or (arrival and arrival.heard not in ([], [attempt.outcome])):
                yield f"{label} is recorded as {attempt.outcome} ({attempt.detail}), which is not so"
        run = job.runs[id]
        last = log.get(f"{id}/{run.attempt_count}")
        if run.state == "succeeded" and not (last and last.took_effect):
            yield f"{id} succeeded, but its last attempt did not"
        if run.state == "skipped" and run.attempts:
            yield f"{id} is recorded as skipped, but was attempted"


def deliveries_are_recorded(job):
    for arrival in job.arrivals:
        run = job.runs[arrival.delivery.run_id]
        if arrival.delivery.attempt > run.attempt_count or arrival.delivery.due_at != run.due_at:
            yield f"{arrival.label} reached the target, and is not in its run's record"


def no_attempt_is_wasted(job):
    """A lost reply, a lost message or a target's failure is no reason to start an attempt and not send it."""
    if not (job.plan.outage or job.restore) and not job.plan.rates.keys() & CAN_WASTE_AN_ATTEMPT:
        sent = {(arrival.delivery.run_id, arrival.delivery.attempt) for arrival in job.arrivals}
        # One that is cancelled before its executor learns that the lease has committed is rightly not sent.
        cancelled = {
            (id, run.attempt_count)
            for id, stored in job.stored.items()
            for (_, before), (_, run) in pairwise(stored)
            if (before.state, run.state) == ("running", "cancelled")
        }
        # And so is one that is purged in that time.
        cancelled |= {(id, job.runs[id].attempt_count) for id in job.removed if job.runs[id].unfinished}
        # Whether there really was no target is for `attempts_follow_the_named_target` to say.
        unsent = job.leases.keys() - sent - cancelled - (job.unresolved if job.names_target else set())
        yield from (f"{id}/{n} was never sent" for id, n in sorted(unsent))


CHECKS = (
    one_run_per_occurrence,
    anchored_when_set,
    restarts_count_from_now,
    counts_carry_across_edits,
    one_run_per_trigger,
    repeats_are_justified,
    attempts_are_limited,
    results_are_the_attempts_own,
    deliveries_are_recorded,
    no_attempt_is_wasted,
)
