"""The users. Each job has an owner who changes it and an operator who works on its runs, at the same time."""

from dataclasses import replace
from functools import partial

from duly.core.errors import NotFound, Refusal, StaleVersion, WrongState
from duly.core.model.flow import Flow
from duly.core.model.job import Job, JobRef
from duly.core.model.namespace.calendar import Calendar
from duly.core.model.namespace.settings import Namespace
from duly.core.model.namespace.subscription import Streak
from duly.core.model.run import Run
from duly.core.model.spec import PRIORITIES, Payload
from duly.core.storage.rows import ABSENT, Put, Range
from duly.engine.operations import failed_runs
from duly.engine.operations.backfills import start_backfill
from duly.engine.operations.explaining import explain
from duly.engine.operations.history.purges import Purge
from duly.engine.operations.history.reverts import Reverts
from duly.engine.operations.jobs import Jobs
from duly.engine.operations.namespace import maintenance
from duly.engine.operations.namespace.named import NamedThings
from duly.engine.operations.runs import Runs
from duly.ports import Unavailable
from tests.simulation import named_targets
from tests.simulation.batches import Batches
from tests.simulation.cluster import FORESEEN
from tests.simulation.evidence import Request
from tests.simulation.judge.timing import RECOVERY_BY_AUDIT
from tests.simulation.movers import MOVERS
from tests.simulation.plan import NAMESPACES, STEADY
from tests.simulation.ports import LATE_COMMIT

OTHER_RATES = (0.002, 0.3, 5, None)
"""What a rate may be edited to for a while. The first is a slip of the finger."""


class Users:
    def __init__(self, plan, cluster, targets, evidence):
        self.plan, self.scheduler, self.random = plan, cluster.scheduler, cluster.weather.random
        self.busy = self.asking = self.away_until = 0
        self._owners = {}
        self._cluster, self._targets, self._evidence = cluster, targets, evidence
        self.batches = Batches(self, cluster) if plan.batched else None

    def set_up(self):
        plan = self.plan
        records = [*plan.subscriptions, *plan.flows.values()]
        records += [Namespace(name=name, rate=rate) for name, rate in plan.quotas.items() if rate]
        records += [Namespace(name=STEADY, min_interval=1)]
        records += [Calendar(namespace=name, name="holidays", dates=(plan.holiday,)) for name in NAMESPACES]
        records += [named_targets.target_at(name, 0) for name in plan.naming]
        for record in records:
            self._cluster.database.memory.commit([Put(record.to_row("first"), ABSENT)])

    def start(self):
        for ref, job in self.plan.jobs.items():
            owner = self._owners[ref] = _Owner(self, ref, job)
            self.hire(owner.run)
            if job.fuss:
                self.hire(_Operator(self, owner).run)
        for mover in self.plan.movers:
            self.hire(partial(mover.tend, self))
        for namespace in self.plan.naming:
            self.hire(partial(named_targets.tend, self, namespace))
        if self.plan.maintained:
            self.hire(self._tend_maintenance)
        if self.plan.tends_flow:
            self.hire(self._tend_flow)
        if self.random.random() < 0.1:
            self.hire(self._tend_quota)
        if self.random.random() < 0.25:
            for _ in range(self.random.randint(1, 2)):
                self.hire(self._redrive_in_bulk)

    def work_time(self, delivery):
        if delivery.namespace == MOVERS:
            return 0.2
        owner = self._owners[JobRef(delivery.namespace, delivery.job_id)]
        return owner.plan.work_time_under(owner.specs[int(delivery.payload.text) - 1])

    def ask(self, subject, action, call, *, until_answered=False, batched=False, **asked):
        """Calls `call(context)` through the API."""
        if self.scheduler.now < self.away_until:
            self.scheduler.sleep_until(self.away_until)
        self.asking += 1
        request = Request(action, asked, self.scheduler.now)
        self._evidence.requests[subject].append(request)
        while True:
            request.tries += 1
            try:
                if batched and self.batches:
                    request.reply = self.batches.invoke(subject, call)
                else:
                    request.reply = self._cluster.invoke("api", lambda context, _: call(context))
                request.acknowledged = True
            except Refusal as refusal:
                request.reply = refusal
            except FORESEEN:
                self.scheduler.sleep(min(LATE_COMMIT + 0.1 * 2**request.tries, 600))
                if until_answered:
                    continue
            request.ended = self.scheduler.now
            self.asking -= 1
            if "run" in asked:
                asked["run"] = self._evidence.named(asked["run"])
            if isinstance(request.reply, Run):
                request.reply = self._evidence.named(request.reply)
            return request

    def put_setting(self, action, setting):
        self.ask(
            setting.key,
            action,
            lambda context: NamedThings(context).put(setting),
            until_answered=True,
            setting=setting,
        )

    def delete_setting(self, action, blank):
        # A try at creating it that got no answer could otherwise land after the delete.
        self.scheduler.sleep(LATE_COMMIT)
        self.ask(
            blank.key,
            action,
            lambda context: NamedThings(context).delete(type(blank), blank.namespace, blank.name),
            until_answered=True,
            setting=blank,
        )

    def jobs(self, context):
        return Jobs(context, self._targets)

    def wait(self, mean, job=None):
        """Sleeps until the next request, which often races a firing. False once it is time to stop."""
        plan, now = self.plan, self.scheduler.now
        at = now + self.random.expovariate(1 / mean)
        if plan.outage and plan.outage_at + 30 < at < plan.outage_at + plan.outage - 30:
            at = plan.outage_at + plan.outage - self.random.random() * 30
        due = job and job.timeline.after(at)
        if due and due < at + 45 and self.random.random() < 0.6:
            at = job.fire_at(due) + self.random.uniform(-0.08, 0.05)
        self.scheduler.sleep_until(min(at, plan.faults_end))
        return self.scheduler.now < plan.faults_end

    def hire(self, work, within=10):
        def run():
            work()
            self.busy -= 1

        self.busy += 1
        self.scheduler.spawn(run, self.random.random() * within)

    def _tend_maintenance(self):
        random, namespace = self.random, self.plan.maintained
        ask = partial(self.ask, ("maintenance", namespace), until_answered=True)
        end = partial(ask, "end_maintenance", partial(maintenance.end, namespace=namespace))
        on = False
        while self.wait(35):
            if on and random.random() < 0.7:
                end()
                on = False
                continue
            until = random.choice((None, None, self.scheduler.now + random.uniform(1, 60)))
            start = partial(maintenance.start, namespace=namespace, by="operator", until=until)
            ask("start_maintenance", start, until=until)
            on = until is None
        end()

    def _tend_flow(self):
        random, flow = self.random, self.plan.flows[NAMESPACES[0], "a"]
        while self.wait(25):
            if random.random() < 0.3:
                # To its jobs, a flow that is gone is one with no limits.
                self.delete_setting("delete_flow", Flow(namespace=flow.namespace, name=flow.name))
                if random.random() < 0.5:
                    continue
            concurrency = flow.concurrency and random.randint(1, 3)
            rate = flow.rate and random.choice((flow.rate, flow.rate, *OTHER_RATES))
            self.put_setting(
                "limit", replace(flow, paused=random.random() < 0.4, concurrency=concurrency, rate=rate)
            )
        self.put_setting("limit", flow)

    def _redrive_in_bulk(self):
        while self.wait(40):
            force, limit, after = self.random.random() < 0.3, self.random.choice((2, 20)), None
            for _ in range(3):
                if not (after := self._redrive_page(force=force, limit=limit, after=after)):
                    break

    def _redrive_page(self, **asked):
        def call(context):
            page = failed_runs.redrive_failed(context, NAMESPACES[0], **asked)
            return replace(page, items=[replace(i, run=self._evidence.named(i.run)) for i in page.items])

        request = self.ask(("failed", NAMESPACES[0]), "bulk_redrive", call, force=asked["force"])
        return request.acknowledged and request.reply.next

    def _tend_quota(self):
        quota = Namespace(name=NAMESPACES[0], rate=self.plan.quotas[NAMESPACES[0]])
        while self.wait(40):
            self.put_setting("limit", replace(quota, rate=self.random.choice(OTHER_RATES)))
        self.put_setting("limit", quota)


class _Owner:
    """Makes one change at a time, until it is answered, so that the job's true state is always known."""

    def __init__(self, users, ref, plan):
        self.users, self.ref, self.plan = users, ref, plan
        self.job = None
        self.specs = []
        self._earlier = {}
        """By the job's uid and version, its spec with the payload."""

    def run(self):
        users, random = self.users, self.users.random
        if users.batches:
            users.batches.wait_for_the_next()
        self._create()
        while self.plan.fuss and self._wait():
            if self.job is None:
                self._create()
            elif self.job.paused and random.random() < 0.6:
                self._set_paused(False)
            else:
                pause = partial(self._set_paused, True)
                edits = (self._edit, self._edit, self._change_policies, self._reschedule, self._revert)
                edits += (self._restart,) * 3 * (self.job.spec.schedule.delay is not None)
                self._choose((*edits, pause, self._delete))()
        if self.job and self.job.paused:
            self._set_paused(False)
        if self.plan.spec.pause_after_failures:
            self._resume_after_failures()

    def _wait(self):
        users = self.users
        if not users.batches:
            return users.wait(self.plan.fuss, self.job)
        users.wait(2)
        users.batches.wait_for_the_next()
        return users.scheduler.now < users.plan.faults_end

    def _resume_after_failures(self):
        database = self.users._cluster.database
        # There is no job if an outage outlasted its schedule before it could be made.
        while (row := database.memory.rows.get(self.ref.key)) and (job := Job.from_row(row)).state != "done":
            if job.paused:
                self._set_paused(False)
            self.users.scheduler.sleep(17)

    def _choose(self, actions):
        action, plan = self.users.random.choice(actions), self.users.plan
        alone = (
            sum(ref.id.startswith(self.ref.id) for ref in plan.jobs if ref.namespace == self.ref.namespace)
            == 1
        )
        return (
            self._erase if action == self._delete and alone and self.users.random.random() < 0.25 else action
        )

    def _create(self):
        users = self.users
        schedule = users.plan.draw_schedule(self.plan, users.scheduler.now)
        fixed = users.plan.untouched.get(self.ref) or users.plan.steady.get(self.ref)
        self._put(fixed or replace(self.plan.spec, schedule=schedule))
        # A try that got no answer could otherwise land after a delete, and make the job once more.
        users.scheduler.sleep(LATE_COMMIT)

    def _edit(self):
        random, spec = self.users.random, self.job.spec
        flow = random.choice((None, "a", "b")) if random.random() < 0.2 else spec.flow
        self._put(replace(spec, priority=random.choice(PRIORITIES), flow=flow))

    def _change_policies(self):
        self._put(self.users.plan.draw_policies(self.job.spec))

    def _reschedule(self):
        schedule = self.users.plan.draw_schedule(self.plan, self.users.scheduler.now)
        self._put(replace(self.job.spec, schedule=schedule))

    def _restart(self):
        self._put(self.job.spec, restart=True)

    def _put(self, spec, restart=False):
        if self.ref.namespace in self.users.plan.naming:
            spec = replace(spec, target=named_targets.named_by(self.ref))
        # The payload tells the target which put it came from. A long one gets a row of its own.
        self.specs.append(spec)
        padding = " " * self.users.random.choice((0, 0, 0, 1000))
        spec = replace(spec, payload=Payload(f"{len(self.specs)}{padding}"))
        put = partial(
            Jobs.put, ref=self.ref, spec=spec, by="owner", restart=restart, key=str(len(self.specs))
        )
        request = self._ask("put", lambda jobs: put(jobs).job, spec=spec, restart=restart)
        if isinstance(request.reply, WrongState):
            # Its delay is spent, so the owner says that this is only an edit, as a PATCH does.
            patch = partial(Jobs.revise, ref=self.ref, revise=lambda _: (spec, None), by="owner")
            request = self._ask("put", lambda jobs: patch(jobs).job, spec=spec, restart=False)
        self.job = request.reply if request.acknowledged else self.job
        if self.job:
            self._earlier[self.job.uid, self.job.version] = self.job

    def _revert(self):
        """To the judge, it is a put of the earlier spec. The payload shows that the right one came back."""
        job, users = self.job, self.users
        choices = [
            v
            for (uid, v), earlier in self._earlier.items()
            if uid == job.uid and earlier.spec.payload != job.spec.payload
        ]
        if not choices:
            return self._edit()
        to = users.random.choice(choices)

        def revert(context):
            try:
                Reverts(context, users._targets, "owner").to_version(self.ref, to)
            except StaleVersion:
                raise Unavailable("the operator described it meanwhile") from None
            return users.jobs(context).get(self.ref)

        earlier = self._earlier[job.uid, to]
        asked = {"spec": earlier.spec, "anchor": earlier.anchor, "restart": False, "undoing": "revert"}
        request = users.ask(self.ref, "put", revert, until_answered=True, **asked)
        self.job = request.reply if request.acknowledged else job
        return None

    def _undelete(self, deleted):
        """Often just as an occurrence comes due, or while an attempt from before the delete is in flight."""
        users = self.users
        if users.random.random() < 0.7:
            users.wait(users.random.choice((2, 40)), deleted)
        asked = {"spec": deleted.spec, "restart": False, "undoing": "undelete"}
        request = self._ask("put", lambda jobs: jobs.undelete(self.ref, by="owner").job, **asked)
        self.job = request.reply if request.acknowledged else None

    def _set_paused(self, paused):
        action = "pause" if paused else "resume"
        request = self._ask(action, lambda jobs: jobs.set_paused(self.ref, paused, by="owner"))
        self.job = request.reply if request.acknowledged else self.job

    def _delete(self):
        request = self._ask("delete", lambda jobs: jobs.delete(self.ref, by="owner"))
        # An earlier try has deleted it.
        request.acknowledged |= isinstance(request.reply, NotFound)
        deleted, self.job = self.job, None
        if self.users.random.random() < 0.25:
            # By a colleague, so that it can race the job's return.
            self.users.hire(
                lambda: self._ask_purge("purge", lambda purge: purge.deleted_job(self.ref.id)), 0.1
            )
        if (chance := self.users.random.random()) < 0.35:
            self._undelete(deleted)
        elif chance < 0.7:
            self._create()

    def _erase(self):
        """Purges the job while it is live. To the judge, that is a delete and a purge at the same time."""

        def erase(purge):
            if purge.matching(self.ref.id, None).next is not None:
                raise Unavailable("out of time")
            return True

        users, database = self.users, self.users._cluster.database
        request = self._ask_purge("purge", erase)
        users._evidence.requests[self.ref].append(replace(request, action="delete"))
        self.job = None
        # Long enough for most attempts that were in flight to come back.
        users.scheduler.sleep(users.random.choice((5, 40)))
        # No purge can see a row of a half-visible transaction. It is the auditor's to erase.
        late = {
            key
            for key, committed, seen in database.half_written
            if key.partition == self.ref.partition and committed <= request.ended and seen > request.began
        }
        if late := late.intersection(database.memory.rows):
            self._inspect(but=late)
            while (
                users.scheduler.now
                < max(users.plan.faults_end, users._cluster.weather.troubled_until) + RECOVERY_BY_AUDIT
            ):
                users.scheduler.sleep(30)
        self._inspect()

    def _inspect(self, but=()):
        self._ask_purge("inspect", lambda purge: _rows_of(purge._context, self.ref, but))

    def _ask_purge(self, action, call):
        def purge(context):
            return call(Purge(context, self.ref.namespace, "owner"))

        return self.users.ask(self.ref, action, purge, until_answered=True)

    def _ask(self, action, call, **asked):
        users = self.users
        return users.ask(
            self.ref,
            action,
            lambda context: call(users.jobs(context)),
            until_answered=True,
            batched=True,
            **asked,
        )


def _rows_of(context, ref, but):
    partitions = (ref.partition, Streak(job=ref).key.partition)
    rows = [row for each in partitions for row in context.table.each_row(Range(each))]
    return [row.key.sort for row in rows if row.key not in but]


class _Operator:
    def __init__(self, users, owner):
        self._users, self._owner, self._ref, self._random = users, owner, owner.ref, users.random

    def run(self):
        actions = (self._trigger, self._cancel, self._redrive, self._backfill, self._describe, self._why)
        while self._users.wait(self._owner.plan.fuss, self._owner.job):
            action = self._random.choices(actions, (2, 2, 3, 3, 1, 1))[0]
            # Now and then, a colleague does the same thing at the same moment.
            self._users.scheduler.gather(lambda act: act(), [action] * self._random.choice((1, 1, 1, 2)))

    def _trigger(self):
        key = self._random.choice((None, "one", "two", "three"))
        self._ask(
            "trigger",
            lambda context: Runs(context).trigger(self._ref, key),
            until_answered=bool(key),
            key=key,
        )

    def _cancel(self):
        if run := self._pick(lambda run: run.unfinished):
            self._ask("cancel", lambda context: Runs(context).cancel(self._ref, run.id), run=run)

    def _redrive(self):
        force = self._random.random() < 0.4
        if force and (run := self._pick(lambda run: run.state == "retrying" and run.count == 1)):
            self._ask("hurry", lambda context: Runs(context).redrive(self._ref, run.id), run=run, force=False)
        elif run := self._pick(
            lambda run: not run.unfinished and run.count < 15 and (force or not run.uncertain)
        ):
            self._ask(
                "redrive",
                lambda context: Runs(context).redrive(self._ref, run.id, force=force),
                run=run,
                force=force,
            )

    def _backfill(self):
        random, now = self._random, int(self._users.scheduler.now)
        start = max(now - random.choice((20, 60, 120, 1000)), self._users.plan.start - 60)
        end, force = start + random.randrange(10, 60), random.random() < 0.3
        self._ask(
            "backfill",
            lambda context: start_backfill(context, self._ref, start, end, force=force),
            start=start,
            end=end,
            force=force,
        )

    def _describe(self):
        def revise(job):
            if job is None:
                raise NotFound
            return replace(job.spec, description=f"as of version {job.version}"), None

        self._ask(
            "describe", lambda context: self._users.jobs(context).revise(self._ref, revise, by="operator")
        )

    def _why(self):
        at = self._random.choice((None, int(self._users.scheduler.now) - self._random.randrange(60)))
        self._ask("why", lambda context: explain(context, self._ref, at))

    def _pick(self, wanted):
        request = self._ask("history", lambda context: Runs(context).history(self._ref, limit=6))
        runs = [run for run in request.reply.items if wanted(run)] if request.acknowledged else []
        return self._random.choice(runs) if runs else None

    def _ask(self, action, call, **asked):
        return self._users.ask(self._ref, action, call, **asked)
