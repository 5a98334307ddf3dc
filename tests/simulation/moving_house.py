"""One seed of backups: an operator moves jobs between two deployments, or deletes and restores them."""

import random
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import partial

from duly.core.decisions import restoring
from duly.core.errors import Invalid, NotFound
from duly.core.model.job import JobRef
from duly.core.model.spec import JobSpec, Retry
from duly.core.schedule.definition import Schedule
from duly.engine.operations import backups
from duly.engine.operations.jobs import Jobs
from duly.engine.operations.namespace import maintenance
from duly.engine.store.context import Settings
from tests.simulation.cluster import FORESEEN, Cluster
from tests.simulation.evidence import Evidence
from tests.simulation.judge import restores
from tests.simulation.judge.verdict import Violation
from tests.simulation.plan import MOMENTS
from tests.simulation.ports import LATE_COMMIT, Database
from tests.simulation.scheduler import Scheduler
from tests.simulation.shortcuts import shortcuts
from tests.simulation.simulate import SETTLES_WITHIN, Outcome
from tests.simulation.target import Target
from tests.simulation.upkeep import COMMITS_END_WITHIN
from tests.simulation.weather import COMPUTE_FAULTS, QUEUE_FAULTS, STORE_FAULTS, TARGET_FAULTS, Weather

NAMESPACE = "billing"
LASTS = 400
"""Seconds in which jobs come due."""


def simulate(seed, faults=None):
    story = Story(random.Random(seed), faults)
    try:
        with shortcuts():
            story.run()
    finally:
        story.scheduler.close()
    violations = [Violation(check.__name__, each) for check in restores.CHECKS for each in check(story)]
    figures = story.figures + Counter(seeds=1, deliveries=len(story.arrivals))
    figures.update({f"fault {name}": count for name, count in story.weather.struck.items()})
    return Outcome(seed, violations, figures)


class Deployment:
    def __init__(self, scheduler, weather):
        self.evidence = Evidence(scheduler)
        self.database = Database(scheduler, weather, self.evidence.watch)
        self.target = Target(self.evidence, lambda delivery: 3)
        self.cluster = Cluster(scheduler, weather, self.database, self.target.port, Settings(shards=1))
        self.target.cluster = self.cluster

    @property
    def runs(self):
        return [stored[-1][1] for stored in self.evidence.versions.values()]

    def ask(self, call):
        """Calls `call(context, jobs)` through the API, until it is answered."""
        while True:
            try:
                return self.cluster.invoke(
                    "api", lambda context, _: call(context, Jobs(context, self.target.port(None)))
                )
            except FORESEEN:
                self.cluster.scheduler.sleep(LATE_COMMIT + 0.1)


class Story:
    def __init__(self, chance, faults):
        self.random, self.scheduler = chance, Scheduler(MOMENTS[0])
        if faults is None:
            tops = STORE_FAULTS | QUEUE_FAULTS | COMPUTE_FAULTS | TARGET_FAULTS
            share = chance.choice((0, 0.2, 0.5))
            faults = {
                name: top * chance.uniform(0.1, 0.6) for name, top in tops.items() if chance.random() < share
            }
            faults["target_error"] = chance.choice((0.1, 0.5))
        self.weather = Weather(chance, faults)
        self.here, self.there = (Deployment(self.scheduler, self.weather) for _ in range(2))
        self.specs = {JobRef(NAMESPACE, f"job{n}"): self._draw_spec() for n in range(chance.randint(3, 6))}
        self.created_at, self.gone_until = {}, {}
        """By job: when it was created, and when it was last restored after a delete."""
        self.figures, self.finished = Counter(), False

    @property
    def arrivals(self):
        return sorted((*self.here.evidence.arrivals, *self.there.evidence.arrivals), key=lambda a: a.at)

    def run(self):
        scheduler, end = self.scheduler, MOMENTS[0] + LASTS + 100
        for deployment in (self.here, self.there):
            deployment.cluster.start()
        scheduler.spawn(self._operate)
        scheduler.run(end)
        self.weather.clear(scheduler.now)
        while scheduler.now < end + SETTLES_WITHIN and (self.here.evidence.timers or not self.finished):
            scheduler.run(scheduler.now + 30)
            if self.finished and not any(run.unfinished for run in self.here.runs) and self._jobs_are_done():
                break

    def _jobs_are_done(self):
        rows = self.here.database.memory.rows
        return not any('"next_due"' in rows[ref.key].data for ref in self.specs if ref.key in rows)

    def _draw_spec(self):
        choice, start = self.random.choice, MOMENTS[0]
        schedule = Schedule(every=choice((5, 20, 45)), start=start + 60, end=start + LASTS)
        return JobSpec(
            schedule=choice((schedule, schedule, Schedule(at=start + self.random.randrange(60, LASTS)))),
            target={},
            timeout=5,
            jitter=choice((0, 0, 4)),
            retry=Retry(max_attempts=choice((1, 4)), backoff=choice((2, 40)), max_backoff=60),
            missed=choice(("all", "all", "once", "skip")),
            grace=10,
            overlap=choice(("allow", "allow", "queue")),
        )

    def _operate(self):
        # A fault could otherwise hold a job's creation up until its schedule is over.
        rates, self.weather.rates = self.weather.rates, {}
        for ref in self.specs:
            self._put(ref)
            self.created_at[ref] = self.scheduler.now
        self.weather.rates = rates
        while self._wait(60) < MOMENTS[0] + LASTS:
            self.random.choice((self._move, self._move, self._delete_and_restore, self._put_off_an_end))()
        self.finished = True

    def _wait(self, most):
        self.scheduler.sleep(LATE_COMMIT + self.random.random() * most)
        return self.scheduler.now

    def _put(self, ref):
        self.here.ask(lambda _, jobs: jobs.put(ref, self.specs[ref], by="owner"))

    def _put_off_an_end(self):
        ref = self.random.choice(list(self.specs))
        # Well before the end, so that the edit cannot come after it.
        if (schedule := self.specs[ref].schedule).recurring and self.scheduler.now < MOMENTS[0] + LASTS / 2:
            before = self.specs[ref]
            self.specs[ref] = replace(before, schedule=replace(schedule, end=schedule.end + 20))
            try:
                self._put(ref)
            except Invalid:  # A frozen process has held the edit up until after the new end.
                self.specs[ref] = before

    def _move(self):
        """As the runbook says."""
        old, new = self.here, self.there
        old.ask(lambda context, _: maintenance.start(context, NAMESPACE, by="operator"))
        while old.database.locked or any(run.state == "running" for run in old.runs):
            self.scheduler.sleep(1)
        backup = self._back_up()
        self._wait(40)
        self.here, self.there = new, old
        self._restore(backup, None)
        self._wait(30)
        new.ask(lambda context, _: maintenance.end(context, NAMESPACE))
        self.figures["request move_back" if self.figures["request move"] else "request move"] += 1

    def _delete_and_restore(self):
        backup = self._back_up()
        self._wait(self.random.choice((5, 100)))
        doomed = self.random.sample(list(self.specs), self.random.randint(1, 3))
        for ref in doomed:
            self.here.ask(partial(_delete, ref))
        now = self._wait(self.random.choice((COMMITS_END_WITHIN, 40)))
        self._restore(backup, self.random.choice((None, None, int(now))))
        self.gone_until |= dict.fromkeys(doomed, self.scheduler.now)
        self.figures["request restore"] += 1

    def _back_up(self):
        def pages(fetch):
            items, after = [], None
            while True:
                page = self.here.ask(lambda context, jobs: fetch(context, jobs, after))
                items += page.items
                if (after := page.next) is None:
                    return items

        def runs(context, _, after):
            page = backups.runs_to_save(context, NAMESPACE, limit=10, after=after)
            return replace(page, items=[restoring.carried(run, context.clock.now()) for run in page.items])

        jobs = pages(
            lambda context, jobs, at: backups.jobs_to_save(context, jobs, NAMESPACE, limit=2, after=at)
        )
        return jobs, pages(runs)

    def _restore(self, backup, cut_off):
        """Now and then twice, as after an interruption."""

        def send(put):
            self.here.ask(
                lambda context, jobs: put(backups.Restore(context, jobs, NAMESPACE, "op", cut_off, False))
            )

        jobs, runs = backup
        for _ in range(self.random.choice((1, 1, 2))):
            for job, progress in jobs:
                send(partial(backups.Restore.job, id=job.id, spec=job.spec, progress=progress, paused=False))
            for run in runs:
                send(partial(backups.Restore.run, run=run))


def _delete(ref, _, jobs):
    with suppress(NotFound):  # An earlier try has deleted it.
        jobs.delete(ref, by="owner")
