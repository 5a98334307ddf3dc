"""Publishes the notice that a failed or missed run owes, at most one per job per quiet period."""

from dataclasses import replace
from typing import Final

from duly.core.decisions.draft import Draft
from duly.core.model.job import Job, NoticeGate
from duly.core.model.messages import Notice
from duly.core.model.run import Run
from duly.core.schedule.times import DAY, format_time
from duly.engine.store.context import Context
from duly.engine.store.transactions import transact
from duly.ports import Notices

QUIET_PERIOD: Final = 900
STAND_INS: Final = 10


class Notifier:
    """The first run to arrive in a quiet period waits for its end, and speaks for those that follow."""

    def __init__(self, context: Context, notices: Notices) -> None:
        self._context, self._notices = context, notices

    def notify(self, run: Run) -> None:
        notice = transact(self._context, run.job.namespace, lambda draft: self._take_turn(draft, run))
        if notice:
            # Published before it is struck off: a crash in between repeats a notice, and never loses one.
            self._notices.publish(notice)
            transact(self._context, run.job.namespace, lambda draft: self._strike_off(draft, run, notice))

    def _take_turn(self, draft: Draft, woken: Run) -> Notice | None:
        run, gate = self._read(draft, woken)
        if run is None:
            return None
        if not run.deserves_notice:
            self._hand_over(draft, run, gate)
            return None
        if gate.next_run_id not in (None, run.id):
            speaker = self._context.table.get(Run, Run.key_of(run.job, gate.next_run_id or ""))
            if speaker and speaker.owes_notice and speaker.deserves_notice:
                draft.check(speaker.key, speaker)
                stand_ins = (run.id, *gate.stand_ins)[:STAND_INS]
                draft.put(replace(gate, folded=gate.folded + run.count, stand_ins=stand_ins))
                draft.disarm(replace(run, owes_notice=False))
                return None
        draft.put(replace(gate, next_run_id=run.id, expires_at=None))
        if draft.now < gate.quiet_until:
            draft.arm(run, gate.quiet_until)
            return None
        job = draft.found_job
        from duly.core.decisions.why import (
            explain_run,  # Few executors get here, so a cold start does not pay for it.
        )

        explanation = explain_run(run, job, draft.now)
        return Notice(
            namespace=run.job.namespace,
            job_id=run.job.id,
            run_id=run.id,
            due_at=format_time(run.due_at),
            owner=job.spec.owner if job else None,
            state=run.state,
            reason=run.reason,
            summary=explanation.summary,
            next_step=explanation.next_step,
            others=gate.folded,
        )

    def _hand_over(self, draft: Draft, run: Run, gate: NoticeGate) -> None:
        """The run was reopened and has ended well. If it was to speak for others, one of them now does."""
        draft.disarm(replace(run, owes_notice=False))
        if gate.next_run_id != run.id:
            draft.check(gate.key, gate)
            return
        for position, id in enumerate(gate.stand_ins):
            other = self._context.table.get(Run, Run.key_of(run.job, id))
            if other and other.deserves_notice:
                folded, stand_ins = max(gate.folded - other.count, 0), gate.stand_ins[position + 1 :]
                draft.put(replace(gate, next_run_id=id, folded=folded, stand_ins=stand_ins))
                draft.arm(replace(other, owes_notice=True), draft.now)
                return
        draft.put(_with_nothing_to_say(gate, gate.quiet_until, draft.now))

    def _strike_off(self, draft: Draft, woken: Run, notice: Notice) -> None:
        run, gate = self._read(draft, woken)
        if run is None:
            return
        until, unspoken = draft.now + QUIET_PERIOD, max(gate.folded - notice.others, 0)
        if unspoken:
            # More runs were folded in while this was being published, so it speaks once more.
            draft.put(replace(gate, quiet_until=until, folded=unspoken))
            draft.arm(run, until)
        else:
            draft.put(_with_nothing_to_say(gate, until, draft.now))
            draft.disarm(replace(run, owes_notice=False))

    def _read(self, draft: Draft, woken: Run) -> tuple[Run | None, NoticeGate]:
        table = self._context.table
        draft.found_job = table.get(Job, woken.job.key)
        run = table.get(Run, woken.key)
        owing = run if run and run.owes_notice and run.timer == woken.timer else None
        return owing, table.refresh(NoticeGate(job=woken.job))


def _with_nothing_to_say(gate: NoticeGate, quiet_until: float, now: float) -> NoticeGate:
    return NoticeGate(
        job=gate.job, revision=gate.revision, quiet_until=quiet_until, expires_at=int(now) + DAY
    )
