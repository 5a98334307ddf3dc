"""Acts on one dispatch: waits for its moment, takes the step, delivers, and records the outcome."""

import math
from collections.abc import Callable
from functools import partial
from typing import Final, TypeVar

from duly.core.decisions import attempts, destination, rescheduling, tracking
from duly.core.decisions.draft import Draft
from duly.core.decisions.maintenance import QUICK_START, without_last_attempt
from duly.core.decisions.room import ROOM
from duly.core.metrics import Metric
from duly.core.model.callback_token import CallbackToken
from duly.core.model.delivery import Delivery, Result
from duly.core.model.job import Job
from duly.core.model.messages import Dispatch
from duly.core.model.namespace.maintenance import Maintenance
from duly.core.model.run import Run
from duly.core.model.timer import FIRST_CLAIM
from duly.core.storage.frozen import replace
from duly.engine.firing.room import Room
from duly.engine.firing.tracker import look_at_work
from duly.engine.firing.wakeup import RECORDING_TIME, Caller, Leased, TimerStep
from duly.engine.gates import destinations, entrance, slots, successors
from duly.engine.owners import kind_for
from duly.engine.signing import signing_keys
from duly.engine.store import reads
from duly.engine.store.clock_guard import ClockOff
from duly.engine.store.context import Context
from duly.engine.store.table import TRIES
from duly.engine.store.transactions import transact
from duly.engine.store.unreadable import if_possible, stopping_at_damage
from duly.engine.store.woken import Woken
from duly.ports import Notices, Targets, Unavailable

T = TypeVar("T")

PATIENCE: Final = FIRST_CLAIM - 5
"""How long a dispatch keeps trying a table that refuses it. Soon after that, its claim expires."""
BURST: Final = 10
OUTCOME_MAY_WAIT: Final = 2
CROWDED: Final = ROOM // 2
"""Places in use at which no outcome waits: it keeps its place, and the next runs would soon be held."""
EARLY: Final = 1.5
"""A dispatch that has longer to wait will not need the CPU soon."""


class TooLong(Exception):
    """The job's timeout is too long for this lane."""


class Executor:
    def __init__(self, context: Context, targets: Targets, notices: Notices) -> None:
        self._context, self._targets, self._topic = context, targets, notices

    def execute(
        self,
        dispatch: Dispatch,
        time_left: float,
        room: Room | None = None,
        longest: float = math.inf,
        follow_on: Callable[[Dispatch], None] | None = None,
        unswept: bool = False,
    ) -> None:
        """Whatever this leaves undone is sent again when the timer's claim expires."""
        context, clock = self._context, self._context.clock
        room, deadline = room or Room(clock), clock.monotonic() + time_left
        give_up_at = clock.monotonic() + max(dispatch.wake - clock.now(), 0) + PATIENCE
        retry = partial(self._retry, room, min(give_up_at, deadline - RECORDING_TIME))
        caller = Caller(room, deadline, context.ids.new(), retry, follow_on, unswept)
        try:
            with stopping_at_damage(context, dispatch):
                self._execute(dispatch, caller, longest)
        finally:
            room.give_back(caller.lease_id)

    def _execute(self, dispatch: Dispatch, caller: Caller, longest: float) -> None:
        context, clock = self._context, self._context.clock
        read_keys = partial(signing_keys, context, dispatch.namespace)
        # Read before the wait, so that only the commit stands between the fire time and the delivery.
        job = dispatch.job and caller.retry(partial(context.table.get, Job, dispatch.owner_key))
        if job and attempts.delivery_timeout(job.spec) > longest:
            raise TooLong
        keys = caller.retry(read_keys)
        wait = dispatch.wake - context.clock_guard.now()
        if clock.monotonic() + max(wait, 0) + RECORDING_TIME >= caller.deadline:
            return
        if wait > EARLY:
            with caller.room.idle():
                clock.sleep(wait - EARLY)
        if wait > 0:
            while (wait := dispatch.wake - context.clock_guard.now()) > 0:
                clock.sleep(wait)
            keys = caller.retry(read_keys)

        if dispatch.owner:
            woken = Woken(context, self._targets, self._topic, dispatch, caller.deadline, caller.room.idle)
            if step_of_owner := kind_for(dispatch.owner).step:
                step_of_owner(woken)
            return
        with caller.room.starting():
            step = TimerStep(context, dispatch, caller).take(job)
        if isinstance(step, Run):
            look_at_work(context, self._targets, step, caller)
        elif step:
            # From the timer, not the due time: a hold, a retry's wait or a late resume is not Duly's lag.
            lag = step.run.attempts[-1].started_at - dispatch.wake
            context.telemetry.measure(Metric.SCHEDULE_LAG, max(lag, 0), dispatch.namespace)
            self._attempt(step, keys, caller.room)

    def _attempt(self, leased: Leased, keys: tuple[str, ...], room: Room) -> None:
        context, run = self._context, leased.run
        assert run.lease is not None
        attempt, lease = run.attempts[-1], run.lease
        lease_ends = leased.began + lease.until - attempt.started_at
        result = None
        if maintenance := self._maintenance_since(leased, room):
            record = partial(self._take_back, leased, maintenance)
        else:
            result = self._deliver(leased, keys, room, lease_ends)
            record = partial(self._record, leased, result)
            self._let_others_start(leased, room)
        # Even a wrong clock is outwaited: an unrecorded outcome costs the target a second delivery.
        recorded = self._retry(room, lease_ends, record, clock_too=True)
        lease_id = attempt.lease_id
        if recorded is None or not (recorded.is_open_attempt(lease_id) or recorded.is_with_worker(lease_id)):
            release = partial(
                successors.after_attempt, context, leased.job, recorded or run, lease_id, lease.slot
            )
            self._retry(room, min(lease_ends, context.clock.monotonic() + PATIENCE), release)
        if result:
            destinations.note_reply(context, leased.job, run, result)

    def _maintenance_since(self, leased: Leased, room: Room) -> Maintenance | None:
        """A slow commit may have landed after maintenance was acknowledged. In doubt, it has."""
        context, namespace = self._context, leased.job.namespace
        clock, started_at = context.clock, leased.run.attempts[-1].started_at
        if max(clock.monotonic() - leased.began, abs(clock.now() - started_at)) < QUICK_START:
            return None

        def read() -> Maintenance | None:
            found = reads.maintenance(context, namespace)
            return found if found.is_on(context.clock_guard.now()) else None

        with if_possible(context):
            return self._retry(room, clock.monotonic() + RECORDING_TIME, read)
        return Maintenance()

    def _take_back(self, leased: Leased, maintenance: Maintenance) -> Run | None:
        context = self._context

        def decide(draft: Draft) -> Run | None:
            job = draft.found_job = context.table.get(Job, leased.job.key)
            run = context.table.get(Run, leased.run.key)
            if run is None or not run.is_open_attempt(leased.run.attempts[-1].lease_id):
                return run
            run = without_last_attempt(run)
            draft.check(leased.job.key, job)  # An edit may land first.
            if job and job.epoch == run.epoch + 1:
                # An edit that found it in flight has not kept it as it would a waiting run.
                closed = reads.closed_days(context, job.namespace, job.spec.schedule)
                run = rescheduling.carry_over(draft, replace(job, epoch=run.epoch), run, closed)
            return entrance.run_joins_maintenance(context, draft, maintenance, run)

        return transact(context, leased.job.namespace, decide)

    def _deliver(self, leased: Leased, keys: tuple[str, ...], room: Room, lease_ends: float) -> Result:
        context, lease = self._context, leased.run.lease
        assert lease is not None
        # After a long pause the lease is nearly spent, and past it another attempt may be in flight.
        # Both clocks count: the wall clock can be set back, and the monotonic one stops in a suspend.
        left = min(lease.until - context.clock.now(), lease_ends - context.clock.monotonic())
        timeout = min(attempts.delivery_timeout(leased.spec), left - RECORDING_TIME)
        if leased.unresolved:
            return Result("unreachable", detail=leased.unresolved, lacking="target")
        if timeout > 0:
            with room.idle():
                return self._targets.deliver(self._delivery(leased, keys, timeout))
        return Result("unreachable", detail="the executor was held up until its lease ran out")

    def _let_others_start(self, leased: Leased, room: Room) -> None:
        """In a burst a start is more urgent than an outcome, unless another run waits for that outcome."""
        spec, clock = leased.spec, self._context.clock
        if spec.flow or spec.overlap != "allow" or spec.completion != "response":
            return
        until = clock.monotonic() + OUTCOME_MAY_WAIT
        with room.idle():
            while room.to_start > BURST and room.in_use < CROWDED and clock.monotonic() < until:
                clock.sleep(0.25)

    def _retry(self, room: Room, until: float, call: Callable[[], T], *, clock_too: bool = False) -> T:
        """The table itself gives up within a second, which suits a caller that is waiting for a reply."""
        clock = self._context.clock
        while True:
            try:
                return call()
            except Unavailable as error:
                if clock.monotonic() >= until or (isinstance(error, ClockOff) and not clock_too):
                    raise
            with room.idle():
                self._context.table.back_off(TRIES)

    def _delivery(self, leased: Leased, keys: tuple[str, ...], timeout: float) -> Delivery:
        run, attempt = leased.run, leased.run.attempts[-1]
        by_callback = leased.spec.completion == "callback"
        declined = (
            each.number
            for each in run.attempts
            if each.ran or (each.outcome == "error" and each.status in range(200, 300))
        )
        return Delivery(
            namespace=run.job.namespace,
            job_id=run.job.id,
            run_id=run.id,
            due_at=run.due_at,
            timezone=leased.spec.schedule.timezone,
            attempt=attempt.number,
            redrives=run.redrives,
            last_declined=max(declined, default=0),
            target=leased.spec.target,
            payload=leased.spec.payload,
            template=leased.spec.template,
            trace=leased.spec.trace,
            track=leased.spec.completion == "track",
            timeout=timeout,
            signing_keys=keys,
            callback_url=self._context.settings.callback_url if by_callback else None,
            callback_token=str(CallbackToken(run.job, run.id, attempt.number, attempt.lease_id))
            if by_callback
            else None,
            checkpoint=run.checkpoint,
        )

    def _record(self, leased: Leased, result: Result) -> Run | None:
        context, lease_id = self._context, leased.run.attempts[-1].lease_id
        # A success needs nothing newer than the lease's own rows; a failure follows the job as it is now.
        known = [leased] if result.outcome in ("succeeded", "accepted") else []

        def decide(draft: Draft) -> Run | None:
            run: Run | None
            if known:
                draft.found_job, run = leased.job, known.pop().run
            else:
                draft.found_job = context.table.get(Job, leased.job.key)
                run = context.table.get(Run, leased.run.key)
            # The fence: a watchdog, a callback or a cancel may have closed this attempt.
            if run is None or not run.is_open_attempt(lease_id):
                return run
            if leased.probe and destination.did_no_work(result) and not run.is_with_worker(lease_id):
                run = replace(run, untaken=run.untaken + 1)
            if result.work:
                run = tracking.record_start(draft, run, result, leased.spec.timeout)
            else:
                run = attempts.record_reply(draft, run, result)
            slots.follow_lease(context, draft, run)
            return run

        return transact(context, leased.job.namespace, decide)
