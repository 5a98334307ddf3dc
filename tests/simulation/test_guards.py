"""Checks the checker: without any one of these guards, some seed breaks the promise that the guard keeps.

Each test searches for its seed, so that a change to the engine or the workload does not unpin it.
"""

import math
from dataclasses import replace

import pytest

from duly.core.decisions import (
    attempts,
    backfill,
    destination,
    edits,
    lifecycle,
    occurrence,
    overlap,
)
from duly.core.decisions.draft import Draft
from duly.core.decisions.gate import Terms
from duly.core.decisions.history import undoing
from duly.core.decisions.notices import deadlines, outbox, streaks
from duly.core.decisions.room import ROOM
from duly.core.errors import Invalid
from duly.core.model import failures
from duly.core.model.job import JobRef
from duly.core.model.namespace.named_target import NamedTarget
from duly.core.model.run import Run
from duly.core.schedule import moving
from duly.core.schedule.timeline import Timeline
from duly.core.storage.rows import ANY
from duly.engine import named_targets
from duly.engine.audit.auditor import Auditor
from duly.engine.firing import claiming, executor, room, sweeper, wakeup
from duly.engine.firing.intake import Intake
from duly.engine.gates import destinations, entrance, pacing, rates, slots
from duly.engine.operations import failed_runs
from duly.engine.operations.history.purges import Purge
from duly.engine.operations.namespace import maintenance
from duly.engine.operations.namespace.named import NamedThings
from duly.engine.store import clock_guard, event_rows, transactions
from duly.engine.store.table import Table


def test_a_timer_must_be_written_with_its_pointer(wrap, fails):
    @wrap(Table, "commit")
    def timers_afterwards(commit, table, writes):
        timers = [write for write in writes if write.key.partition.startswith("timer#")]
        for part in filter(None, ([write for write in writes if write not in timers], timers)):
            commit(table, part)

    assert fails("everything_unfinished_has_a_timer", crash=0.01)


def test_a_job_must_advance_from_the_due_time_and_not_from_now(wrap, fails):
    @wrap(occurrence, "start")
    def from_now(start, draft, *arguments):
        run = start(draft, *arguments)
        draft.update_job(next_due=draft.job.timeline.after(draft.now))
        draft.arm_job()
        return run

    assert fails("one_run_per_occurrence", lost_message=0.3)


def test_a_lease_must_check_the_jobs_revision(monkeypatch, fails):
    monkeypatch.setattr(overlap, "enter", lambda draft, run, unfinished: None)
    assert fails("attempts_use_the_job_as_it_is", slow_call=0.3, target_error=0.7)


def test_a_run_must_check_the_jobs_uid(wrap, fails):
    @wrap(lifecycle, "stop_if_overtaken")
    def any_job_will_do(stop, draft, run, job, *arguments):
        return stop(draft, run, job and replace(job, uid=run.job_uid), *arguments)

    assert fails("attempts_use_the_job_as_it_is", target_error=0.7)


def test_an_undeleted_job_must_go_on_from_where_it_was_and_not_from_now(wrap, fails):
    @wrap(undoing, "undelete")
    def from_now(undelete, draft, deletion, job, by):
        return undelete(draft, deletion, replace(job, next_due=job.timeline.after(draft.now)), by)

    assert fails("one_run_per_occurrence")


def test_a_revert_must_bring_back_the_payload_too(wrap, fails):
    @wrap(undoing, "rewound")
    def all_but_the_payload(rewound, job, changes):
        earlier = rewound(job, changes)
        return replace(
            earlier, spec=replace(earlier.spec, payload=job.spec.payload), payload_id=job.payload_id
        )

    assert fails("attempts_use_the_job_as_it_is")


def test_a_pause_or_an_edit_must_stop_runs_that_wait(wrap, fails):
    @wrap(lifecycle, "stop_if_overtaken")
    def any_epoch_will_do(stop, draft, run, job, *arguments):
        return stop(draft, run, job and replace(job, epoch=run.epoch), *arguments)

    assert fails("runs_come_from_the_present_schedule", target_error=0.5)


def test_a_result_must_be_fenced_by_its_attempts_lease_id(monkeypatch, fails):
    monkeypatch.setattr(Run, "is_open_attempt", lambda run, lease_id: run.state == "running")
    assert fails("results_are_the_attempts_own", worker_stalls=0.5, target_reply_lost=0.5)


def test_a_writer_must_look_for_its_own_revision_after_a_lost_reply(monkeypatch, fails):
    monkeypatch.setattr(
        Table, "commit", lambda table, writes: table.with_retries(lambda: table.store.commit(writes))
    )
    monkeypatch.setattr(wakeup.TimerStep, "_committed", lambda step, drafted: None)
    assert fails("no_attempt_is_wasted", lost_reply=0.3)


def test_a_stray_timer_must_be_deleted_under_guard(monkeypatch, fails):
    def outright(context, draft, timer, seen, **rest):
        context.table.discard(timer)

    monkeypatch.setattr(wakeup, "drop_stray", outright)
    assert fails("everything_unfinished_has_a_timer", half_visible=1, doubled_tick=1, doubled_message=0.5)


def test_a_change_must_record_the_occurrences_that_it_overtakes(wrap, fails):
    @wrap(lifecycle, "skip")
    def unrecorded(skip, draft, first, last, reason, **rest):
        return None if reason in ("edited", "deleted") else skip(draft, first, last, reason, **rest)

    assert fails("one_run_per_occurrence", lost_message=0.3)


def test_a_timer_must_not_be_filed_in_the_past(wrap, fails):
    @wrap(Draft, "_file")
    def at_its_fire_time(file, draft, *arguments, **fields):
        now, draft.now = draft.now, 0
        timer = file(draft, *arguments, **fields)
        draft.now = now
        return timer

    assert fails("everything_unfinished_has_a_timer", outage=1)


def test_older_buckets_must_be_swept(monkeypatch, fails):
    monkeypatch.setattr(sweeper._Sweep, "slow_pass", lambda sweep: (sweep._shard.oldest_open_bucket, None))
    assert fails("one_run_per_occurrence", outage=1)


def test_a_claim_must_expire_within_five_minutes(monkeypatch, fails):
    monkeypatch.setattr(claiming, "FIRST_CLAIM", 500)
    monkeypatch.setattr(claiming, "LONGEST_CLAIM", 500)
    assert fails("nothing_stalls", lost_message=0.3)


def test_an_executor_must_wait_for_the_fire_time(wrap, fails):
    @wrap(executor.Executor, "execute")
    def on_arrival(execute, self, dispatch, *arguments):
        execute(self, replace(dispatch, wake=0), *arguments)

    assert fails("nothing_is_early")


def test_an_executor_must_not_deliver_on_a_spent_lease(monkeypatch, fails):
    monkeypatch.setattr(executor, "RECORDING_TIME", -1000)
    assert fails("attempts_use_the_job_as_it_is", pause=0.02)


def test_the_clock_must_be_distrusted(monkeypatch, fails):
    monkeypatch.setattr(clock_guard, "MAX_CLOCK_SKEW", math.inf)
    assert fails("nothing_is_early", clock_step=0.005)


def test_the_auditor_must_replace_a_lost_timer(monkeypatch, fails):
    monkeypatch.setattr(Auditor, "audit", lambda auditor, budget: None)
    assert fails("everything_unfinished_has_a_timer", damaged_timer=0.3)


def test_a_run_must_wait_for_those_ahead_of_it(monkeypatch, fails):
    monkeypatch.setattr(overlap, "ahead_of", lambda run, unfinished: ())
    assert fails("runs_do_not_overlap", target_error=0.5)


def test_an_attempt_must_hold_a_slot(monkeypatch, fails):
    monkeypatch.setattr(slots, "occupy", lambda draft, slot, run: None)
    assert fails("flows_are_kept")


def test_a_late_turn_must_be_void(monkeypatch, fails):
    monkeypatch.setattr(wakeup, "TURN_TOLERANCE", math.inf)
    monkeypatch.setattr(rates, "TURN_TOLERANCE", math.inf)
    assert fails("flows_are_kept", late_message=0.7)


def test_an_executor_that_waits_must_go_on_receiving(monkeypatch, fails):
    monkeypatch.setattr(Intake, "_draining", lambda intake: True)
    assert fails("no_neighbour_makes_a_job_late", noisy=True)


def test_a_dead_host_must_not_take_the_long_lanes_spare(monkeypatch, fails):
    monkeypatch.setattr(room.Room, "barred_for", lambda *_: None)
    assert fails("no_neighbour_makes_a_job_late", noisy=True)


def test_a_dead_host_must_not_take_all_of_the_room(monkeypatch, fails):
    monkeypatch.setattr(room, "within_share", lambda places, in_use, *_: in_use + places <= ROOM // 10)
    assert fails("no_neighbour_makes_a_job_late", noisy=True)


def test_turns_must_not_be_booked_far_ahead(monkeypatch, fails):
    monkeypatch.setattr(pacing, "HORIZON", 800)
    monkeypatch.setattr(Terms, "horizon", property(lambda _: 800, lambda *_: None))
    assert fails("runs_wait_only_while_a_limit_is_used_up", tended_flow=1)


def test_waiting_runs_must_be_woken_when_their_limit_has_room(monkeypatch, fails):
    monkeypatch.setattr(sweeper._Sweep, "step_gates", lambda sweep: None)
    assert fails("runs_wait_only_while_a_limit_is_used_up")


def test_the_write_that_opens_a_gate_must_wake_it(monkeypatch, fails):
    monkeypatch.setattr(entrance, "wake_gate", lambda *arguments: None)
    assert fails("nothing_stalls", maintenance=1)


def test_a_gateways_failure_must_count_as_an_unknown_outcome(monkeypatch, fails):
    monkeypatch.setattr(failures, "_GATEWAY", {})
    assert fails("repeats_are_justified", gateway_fails=0.5)


def test_a_409_must_be_retried_while_an_earlier_attempt_is_at_work(monkeypatch, fails):
    monkeypatch.setattr(attempts, "_STILL_AT_WORK", ())
    assert fails("every_run_is_explained", gateway_fails=0.5)


def test_a_run_that_is_reopened_must_not_expire(wrap, fails):
    @wrap(Draft, "save")
    def keeping_its_expiry(save, draft, run):
        saved = save(draft, run)
        return draft.put(replace(saved, expires_at=saved.expires_at or run.expires_at))

    assert fails("only_what_is_over_expires", ttl=1)


def test_a_backfill_must_not_take_expired_history_for_work_undone(wrap, fails):
    @wrap(backfill, "plan")
    def trusting_gaps(plan, job, dues, runs, excluded, *, force):
        return plan(
            job, [due for due in dues if force or due > job.scheduled_since], runs, excluded, force=True
        )

    assert fails("one_run_per_occurrence", ttl=1)


def test_a_purge_must_spare_a_job_that_was_created_again(wrap, fails):
    @wrap(Purge, "deleted_job")
    def regardless(_, purge, id):
        table, ref = purge._context.table, JobRef(purge._namespace, id)
        for run in list(table.each(Run, Run.due_between(ref, None, None, descending=False))):
            table.discard(run.key)

    assert fails("purges_take_only_a_deleted_jobs_history")


def test_an_attempt_in_flight_must_not_store_a_run_that_has_been_purged(wrap, fails):
    @wrap(attempts, "record_reply")
    def unguarded(record_reply, draft, run, result):
        return record_reply(draft, replace(run, revision=ANY), result)

    assert fails("a_purged_job_leaves_nothing")


def test_a_restore_must_skip_what_the_old_table_may_have_fired(wrap, fails):
    @wrap(occurrence, "start")
    def unaware(start, draft, excluded, rate_delay, _, maintenance):
        return start(draft, excluded, rate_delay, None, maintenance)

    assert fails("a_restore_repeats_nothing", restore=1)


def test_a_restore_must_cancel_the_runs_that_were_unfinished(monkeypatch, fails):
    monkeypatch.setattr(lifecycle, "_predates", lambda *_, **__: False)
    assert fails("a_restore_repeats_nothing", restore=1, target_error=0.7)


def test_a_bulk_redrive_must_be_paced(monkeypatch, fails):
    monkeypatch.setattr(failed_runs, "REDRIVES_PER_SECOND", 1_000_000)
    assert fails("bulk_redrives_are_of_failed_runs_and_paced", target_rejects=0.7)


def test_a_retry_must_follow_the_policy_as_it_is_now(wrap, fails):
    @wrap(attempts, "reason_to_give_up")
    def only_as_an_attempt_ends(reason, retry, run, at):
        return None if run.state == "retrying" else reason(retry, run, at)

    assert fails("attempts_are_limited", target_error=0.9)


def test_an_attempt_that_a_worker_took_must_not_count_as_untaken(wrap, fails):
    @wrap(attempts, "taken_by_worker")
    def still_on_offer(taken, run, lease, now):
        return lease

    assert fails("results_are_the_attempts_own", worker_dies=0.5)


@pytest.mark.parametrize(
    ("fields", "check", "faults"),
    [
        (("timeout",), "attempts_use_the_job_as_it_is", {}),
        (("completion", "heartbeat_timeout", "start_required"), "attempts_use_the_job_as_it_is", {}),
        (("overlap",), "every_run_is_explained", {"target_error": 0.7}),
        (("missed",), "every_run_is_explained", {"outage": 1}),
        (("grace",), "every_run_is_explained", {"outage": 1}),
        (("jitter",), "jitter_is_kept", {}),
    ],
)
def test_an_edit_to_a_policy_must_take_effect(wrap, fails, fields, check, faults):
    @wrap(edits, "edit")
    def but_for_those(edit, draft, current, spec, *arguments):
        return edit(
            draft, current, replace(spec, **{name: getattr(current, name) for name in fields}), *arguments
        )

    assert fails(check, **faults)


def test_a_flow_that_is_deleted_must_hold_nothing_back(monkeypatch, fails):
    def closing_it(things, kind, namespace, name):
        things.put(kind(namespace=namespace, name=name, paused=True))

    monkeypatch.setattr(NamedThings, "delete", closing_it)
    assert fails("runs_wait_only_while_a_limit_is_used_up", tended_flow=1)


def test_a_calendar_edit_must_leave_a_day_that_has_landed_where_it_is(wrap, fails):
    @wrap(moving.Moved, "revised")
    def with_no_pins(revised, *arguments, **options):
        return replace(revised(*arguments, **options), pins=())

    assert fails("moved_occurrences_have_one_record", moves=1)


def test_a_job_must_read_its_calendar_ahead_of_an_earlier_move(monkeypatch, fails):
    monkeypatch.setattr(Timeline, "next_look", lambda *_: None)
    assert fails("moved_occurrences_have_one_record", moves=1)


def test_an_edit_must_carry_the_count(wrap, fails):
    @wrap(Timeline, "edited")
    def counting_afresh(edited, timeline, *arguments, **options):
        return replace(edited(timeline, *arguments, **options), spent=0)

    assert fails("counts_carry_across_edits", recurrence=1)


def test_a_job_that_stops_moving_occurrences_must_keep_those_that_it_has_moved(wrap, fails):
    @wrap(Timeline, "under")
    def forgetting(under, timeline, *arguments):
        return timeline.unmoved if timeline.schedule.on_excluded == "skip" else under(timeline, *arguments)

    assert fails("moved_occurrences_have_one_record", moves=1)


def test_a_restart_must_cancel_a_waiting_run(monkeypatch, fails):
    monkeypatch.setattr("duly.core.decisions.rescheduling.cancel_for_restart", lambda _, run: run)
    assert fails("restarts_stop_waiting_runs")


def test_maintenance_must_outwait_the_caches_before_it_answers(monkeypatch, fails):
    monkeypatch.setattr(maintenance, "KNOWN_WITHIN", 0)
    assert fails("no_attempt_starts_in_maintenance", maintenance=1)


def test_a_slow_start_must_look_at_maintenance_again(monkeypatch, fails):
    monkeypatch.setattr(executor.Executor, "_maintenance_since", lambda executor, leased, room: None)
    assert fails("no_attempt_starts_in_maintenance", maintenance=1, pause=0.01)


def test_a_retry_must_keep_its_age_in_maintenance(monkeypatch, fails):
    monkeypatch.setattr("duly.core.decisions.maintenance._postponed", lambda run, to: run)
    assert fails("retries_do_not_age_in_maintenance", maintenance=1, target_error=0.7)


def test_an_event_must_commit_with_its_cause(monkeypatch, wrap, fails):
    monkeypatch.setattr(transactions, "record_events", lambda *_, **__: None)

    @wrap(transactions, "commit")
    def events_afterwards(commit, context, draft, **options):
        commit(context, draft, **options)
        if draft.moved and draft.found_job:
            later = transactions.new_draft(context, draft.job.namespace)
            later.now, later.found_job, later.moved = draft.now, draft.job, draft.moved
            event_rows.record_events(context, later)
            commit(context, later)

    assert fails("endings_are_recorded_with_their_cause", subscriptions=1, target_rejects=0.5)


def test_a_success_must_end_a_streak_of_failures(wrap, fails):
    @wrap(streaks, "note_attempt")
    def only_failures(note, draft, run, streak, covering, **rest):
        return streak if run.state == "succeeded" else note(draft, run, streak, covering, **rest)

    assert fails("three_failures_in_a_row_are_failing", subscriptions=1, target_error=0.5)


def test_what_is_held_back_must_be_reported_without_another_event(monkeypatch, fails):
    monkeypatch.setattr(outbox.Outbox, "waiting", property(lambda box: len(box.queue)))
    assert fails("every_event_is_reported_once", subscriptions=1, target_rejects=0.5)


def test_notices_must_be_sent_oldest_first(wrap, fails):
    @wrap(outbox, "not_taken")
    def to_the_back(not_taken, draft, box, result):
        return not_taken(draft, replace(box, queue=box.queue[::-1]), result)

    assert fails("a_jobs_health_is_reported_in_order", subscriptions=1, target_error=0.6)


def test_a_first_failing_must_not_wait_for_the_quiet_time(monkeypatch, fails):
    monkeypatch.setattr(outbox, "_goes_at_once", lambda box, tally, report: False)
    assert fails("a_first_failing_and_its_recovery_go_at_once", subscriptions=1, target_error=0.6)


def test_a_deadline_must_count_what_its_job_has_not_got_to(wrap, fails):
    @wrap(deadlines, "_occurrences")
    def only_recorded(occurrences, job, runs, after):
        return occurrences(replace(job, next_due=None), runs, after)

    assert fails("whatever_misses_its_deadline_is_overdue", deadlines=1)


def test_a_deadline_must_excuse_a_success(monkeypatch, fails):
    monkeypatch.setattr(deadlines, "_is_excused", lambda *arguments: False)
    assert fails("nothing_else_is_overdue", deadlines=1)


def test_a_named_target_must_not_be_cached_for_long(monkeypatch, fails):
    monkeypatch.setattr("duly.engine.store.context.CACHE_SECONDS", 10)
    assert fails("attempts_follow_the_named_target", named_targets=1)


def test_an_attempt_without_a_target_must_send_nothing(wrap, fails):
    @wrap(executor.Executor, "_deliver")
    def regardless(deliver, self, leased, *arguments):
        return deliver(self, replace(leased, unresolved=None), *arguments)

    assert fails("attempts_follow_the_named_target", named_targets=1)


def test_a_target_that_was_missing_must_be_looked_for_again(wrap, fails):
    missing = set()

    @wrap(named_targets, "resolve")
    def once_gone_always_gone(resolve, context, namespace, target):
        if (context, namespace) in missing:
            return NamedTarget(namespace=namespace, name=target["name"]).resolve(None)
        try:
            return resolve(context, namespace, target)
        except Invalid:
            missing.add((context, namespace))
            raise

    assert fails("attempts_follow_the_named_target", named_targets=1)


def test_a_destination_that_is_down_must_be_spared_retries(monkeypatch, fails):
    monkeypatch.setattr(destinations, "holds_back", lambda context, seen, retry: False)
    assert fails("a_destination_that_is_down_gets_only_probes", target_down=1)


def test_a_closed_gate_must_not_hold_a_first_attempt(monkeypatch, fails):
    monkeypatch.setattr(destination, "is_retry", lambda run: True)
    assert fails("only_retries_wait_and_only_after_several_jobs_fail", target_down=1)


def test_a_success_must_open_its_destinations_gate(monkeypatch, fails):
    monkeypatch.setattr(destination, "_after_success", lambda seen, now: seen)
    assert fails("retries_go_soon_after_a_destination_is_back", target_down=1)


def test_a_probe_that_may_have_done_the_work_must_count(monkeypatch, fails):
    monkeypatch.setattr(destination, "did_no_work", lambda result: result.outcome != "succeeded")
    assert fails("only_probes_that_did_no_work_are_free", target_down=1, gateway_fails=0.5)
