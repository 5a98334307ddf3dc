"""The step of a job or a run whose timer has woken."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Final

from duly.core.decisions import attempts, destination, lifecycle, occurrence, overlap
from duly.core.decisions.draft import Draft
from duly.core.decisions.rate import TURN_TOLERANCE, Rates, Turn, is_slow, lead_after
from duly.core.decisions.room import destination_name
from duly.core.errors import Invalid
from duly.core.model.flow import Flow, FlowRate
from duly.core.model.gate import QUOTA, limit_of
from duly.core.model.job import Job
from duly.core.model.messages import Dispatch
from duly.core.model.run import Run
from duly.core.model.spec import JobSpec
from duly.core.model.timer import Timer
from duly.core.schedule.calendars import is_excluded
from duly.core.storage.frozen import replace
from duly.engine import named_targets
from duly.engine.firing.room import Room
from duly.engine.gates import destinations, entrance, rates, slots, successors
from duly.engine.notices.owed import raise_owed_notice
from duly.engine.store import reads
from duly.engine.store.context import Context
from duly.engine.store.dispatching import Ready
from duly.engine.store.transactions import transact
from duly.engine.store.woken import drop_stray

NEAR_LEASE_END: Final = 120
"""A watchdog stays in its bucket this long past its wake time. After that it is filed again."""
SWEPT_PERIOD: Final = 5
"""A job with a shorter period cannot wait for a sweep between its occurrences."""
RETURN_WITHIN: Final = 45
"""Nearly all the time in which a new executor starts long attempts, so that a backlog returns thinly."""
BACKLOG_WAIT: Final = 256
"""A run whose waits have grown longer than this is part of a standing backlog, and not of a burst."""
RECORDING_TIME: Final = 5
"""Seconds that must remain, of the invocation and of the lease, after the longest delivery."""


@dataclass(frozen=True)
class Leased:
    """An attempt has started, and its holder must now deliver it."""

    job: Job
    spec: JobSpec
    """With its payload, and with a named target looked up."""
    run: Run
    unresolved: str | None = None
    """Why there is no target to deliver to, if there is none."""
    began: float = 0
    """The attempt's `started_at`, on the monotonic clock."""
    probe: bool = False
    """It is a retry at a destination whose gate is closed."""


@dataclass(frozen=True)
class Caller:
    """The executor that would make the attempt."""

    room: Room
    deadline: float
    """When its invocation ends, on the monotonic clock."""
    lease_id: str
    retry: Callable[[Callable[[], Any]], Any]
    """Repeats a call while the table refuses it."""
    follow_on: Callable[[Dispatch], None] | None = None
    """Has this invocation run a job's next occurrence too."""
    unswept: bool = False
    """The dispatch came that way, so no sweep has booked a turn for it."""


@dataclass(frozen=True)
class TimerStep:
    context: Context
    dispatch: Dispatch
    caller: Caller | None = None
    """None for a sweep that has no turn for the timer. A run that could start then joins the waiters."""

    def take(self, job: Job | None = None) -> Leased | Run | None:
        """Returns an attempt to deliver, if one has started, or a run whose work is to be looked at.

        `job` is an earlier reading to try first; whatever is decided from it is guarded by its revision.
        """
        table, unused, drafted = self.context.table, [job] if job else [], list[Leased]()
        following: list[Timer] = []

        def decide(draft: Draft) -> Leased | Run | None:
            began = self.context.clock.monotonic()
            if committed := self._committed(drafted):
                return committed
            draft.found_job = unused.pop() if unused else table.get(Job, self.dispatch.owner_key)
            if isinstance(outcome := self._decide(draft), Leased):
                drafted.append(outcome := replace(outcome, began=began))
            elif ended := draft.moved.get(self.dispatch.run_id):
                successors.wake_next(self.context, draft, ended)
            following.extend(self._claim_next(draft))
            return outcome

        def commit() -> Leased | Run | None:
            return transact(self.context, self.dispatch.namespace, decide)

        if self.caller is None:
            return commit()
        outcome: Leased | Run | None = self.caller.retry(commit)
        # Those of every try, since any may have committed. The others find no timer.
        for timer in following:
            assert self.caller.follow_on
            self.caller.follow_on(Ready(timer, Turn(timer.wake)).dispatch(self.context.clock.now()))
        return outcome

    def _claim_next(self, draft: Draft) -> list[Timer]:
        job = draft.found_job
        if not (job and self.caller and self.caller.follow_on):
            return []
        # An occurrence that it would have no time for is left to a sweep, and so to the next executor.
        left = self.caller.deadline - self.context.clock.monotonic() - RECORDING_TIME - 1
        reach = min(SWEPT_PERIOD, max(left - attempts.delivery_timeout(job.spec), 0))
        near = [
            timer for timer in draft.timers() if timer.key == job.timer and timer.wake < draft.now + reach
        ]
        return [
            draft.claim(timer) for timer in near if (job.timeline.typical_period() or math.inf) < SWEPT_PERIOD
        ]

    def _committed(self, drafted: Sequence[Leased]) -> Leased | None:
        """A lease may have committed though its reply was lost, and been written over since."""
        run = self.context.table.get(Run, drafted[-1].run.key) if drafted else None
        if run is None or not run.is_open_attempt(drafted[-1].run.attempts[-1].lease_id):
            return None
        # Each try read the job afresh, so it matters which of them it was.
        started = run.attempts[-1].started_at
        won = [each for each in drafted if each.run.attempts[-1].started_at == started]
        return replace((won or drafted)[-1], run=run)

    def _decide(self, draft: Draft) -> Leased | Run | None:
        job, dispatch = draft.found_job, self.dispatch
        if job and job.timer == dispatch.timer:
            return self._start_occurrence(draft)

        run = self.context.table.get(Run, run_key := Run.key_of(dispatch.job_ref, dispatch.run_id))
        if run is None or run.timer != dispatch.timer:
            seen = {dispatch.owner_key: job, run_key: run}
            # A job's timer is written before the pointer to it, whose writer may have been held up.
            drop_stray(self.context, draft, dispatch.timer, seen, pointer_may_follow=run is None)
        elif run.work:
            return run
        elif run.state == "running":
            self._watch(draft, run)
        elif run.unfinished:
            return self._resume(draft, job, run)
        else:
            raise_owed_notice(self.context, draft, run.job, run)
        return None

    def _watch(self, draft: Draft, run: Run) -> None:
        assert run.lease is not None
        until = run.lease.until
        if until <= draft.now:
            draft.check(run.job.key, draft.found_job)
            attempts.expire(draft, run)
            return
        timer = self.context.table.get(Timer, self.dispatch.timer)
        if timer is None or until > timer.wake + NEAR_LEASE_END:
            draft.arm(run, until)
        elif timer.claimed_until != until:
            # Shortened as well as lengthened: a doubled claim would notice a dead attempt minutes late.
            draft.put(replace(timer, claimed_until=until, claims=1))

    def _start_occurrence(self, draft: Draft) -> Leased | None:
        context, dispatch = self.context, self.dispatch
        maintenance = reads.maintenance(context, draft.job.namespace)
        if maintenance.is_on(draft.now):
            entrance.job_joins_maintenance(context, draft, maintenance, dispatch.rate_delay)
            return None
        excluded = reads.closed_days(context, draft.job.namespace, draft.job.spec.schedule)
        run = occurrence.start(
            draft, excluded, dispatch.rate_delay, context.settings.restored_at, maintenance
        )
        if run is None:
            return None
        unfinished = reads.unfinished_runs(context, draft)
        # A one-off that is moved back to its old time has this run, and `replace` would write over it.
        if any(each.id == run.id for each in unfinished):
            return None
        run, ahead = overlap.join(draft, run, unfinished)
        if not run.unfinished:
            return None
        # A timer names one run, so it cannot pass to the later one that `missed: once` picks.
        if run.id == dispatch.run_id:
            run = replace(run, timer=dispatch.timer)
        return self._admit(draft, run, ahead, ahead)

    def _resume(self, draft: Draft, job: Job | None, run: Run) -> Leased | None:
        context = self.context
        if lifecycle.stop_if_overtaken(draft, run, job, context.settings.restored_at):
            draft.check(run.job.key, job)
            return None
        maintenance = reads.maintenance(context, run.job.namespace)
        if maintenance.is_on(draft.now):
            entrance.run_joins_maintenance(context, draft, maintenance, run)
            return None
        spec = draft.job.spec
        if run.state == "retrying" and (reason := attempts.reason_to_give_up(spec.retry, run, draft.now)):
            draft.check(run.job.key, job)
            lifecycle.finish(draft, run, "failed", reason)
            return None
        catching_up = run.paced and run.origin == "schedule" and not run.attempts
        if catching_up and is_excluded(
            run.due_at,
            spec.schedule.timezone,
            reads.closed_days(context, draft.job.namespace, draft.job.spec.schedule),
        ):
            lifecycle.finish(draft, lifecycle.take_first(draft, run), "skipped", "excluded")
            return None
        unfinished = reads.unfinished_runs(context, draft)
        return self._admit(draft, run, overlap.ahead_of(run, unfinished), unfinished)

    def _admit(
        self, draft: Draft, run: Run, ahead: Sequence[Run], unfinished: Sequence[Run]
    ) -> Leased | None:
        """Starts an attempt, or holds the run for the first thing that stands in its way."""
        context, job = self.context, draft.job
        if ahead or overlap.must_give_way(job, run, draft.now):
            blocker = overlap.blocker_of(ahead[0]) if ahead else None
            lifecycle.hold(draft, replace(run, blocker=blocker), "overlap")
            return None
        probe = False
        if destination.is_retry(run):
            seen = destinations.read(context, job.namespace, destination_name(job.spec))
            if destinations.holds_back(context, seen, run):
                entrance.join_destination(context, draft, run, seen.gate)
                return None
            probe = bool(seen.closed_at)
        if self.caller is None:
            entrance.join_limit(context, draft, run, "rate")
            return None

        flow = (
            context.table.refresh(Flow(namespace=job.namespace, name=job.spec.flow))
            if job.spec.flow
            else None
        )
        slot = (
            slots.free_slot(context, draft, flow) if flow and flow.concurrency and not flow.paused else None
        )
        if flow and (flow.paused or (flow.concurrency and not slot)):
            entrance.join_limit(context, draft, run, "flow", closed=flow.paused)
            return None
        spec, unresolved = reads.whole_spec(context, job), None
        try:
            spec = replace(spec, target=named_targets.resolve(context, job.namespace, spec.target))
        except Invalid as error:
            unresolved = error.cause
        if not (
            self._take_room(draft, run, spec, self.caller)
            and self._take_turn(draft, run, flow, self.caller.unswept)
        ):
            return None

        run = lifecycle.take_first(draft, run)
        overlap.enter(draft, run, unfinished)
        run = attempts.begin(
            draft, run, self.caller.lease_id, self.dispatch.sent_at, slot.key if slot else None
        )
        if slot:
            slots.occupy(draft, slot, run)
        return Leased(draft.job, spec, run, unresolved, probe=probe)

    def _take_room(self, draft: Draft, run: Run, spec: JobSpec, caller: Caller) -> bool:
        room, namespace, now = caller.room, run.job.namespace, self.context.clock.monotonic()
        fits = now + attempts.delivery_timeout(spec) + RECORDING_TIME <= caller.deadline
        barred_for = room.barred_for(namespace, spec)
        if fits and barred_for is None and room.take(caller.lease_id, namespace, spec):
            return True
        at_most = math.inf
        if room.has_share(namespace, spec):
            # Short only of an executor, it must be back while the next to start is still new.
            free_in = min(room.busy_until, room.another_free_at) - now if barred_for is None else barred_for
            at_most = max(free_in, 0) + RETURN_WITHIN * draft.spread(0.1)
            # A whole backlog would reach that executor at once, ahead of other destinations' runs.
            if room.is_backlogged(namespace, spec) and lifecycle.wait_for(draft, run, "room") > BACKLOG_WAIT:
                at_most = math.inf
        if spec.overlap != "allow":
            # Its job's next runs wait for it or are skipped. Nor can such runs pile up.
            at_most = min(at_most, 30 * draft.spread(0.5))
        lifecycle.hold(draft, run, "room", at_most)
        return False

    def _take_turn(self, draft: Draft, run: Run, flow: Flow | None, unswept: bool) -> bool:
        """Books this moment under each rate for which the dispatch has brought no turn that still holds."""
        context, dispatch = self.context, self.dispatch
        late, lead = draft.now - dispatch.wake, dispatch.lead
        needed: Rates = {}
        if flow and flow.rate:
            booked = dispatch.granted_under == FlowRate(flow.name, flow.rate)
            if not booked or late > TURN_TOLERANCE:
                needed[limit_of(flow.name)] = flow.rate
                # Without a lead, a queue that is always a little late would void every turn for ever.
                lead = lead_after(lead, late) if booked else lead
        quota = reads.namespace(context, run.job.namespace).rate
        if quota and (run.blocked or unswept or is_slow(quota)):
            needed[QUOTA] = quota

        ledgers = rates.Ledgers(context, draft, run.job.namespace)
        if ledgers.book_start(needed, dispatch.wake):
            ledgers.save()
            return True
        entrance.join_limit(context, draft, run, "rate", lead=lead)
        return False
