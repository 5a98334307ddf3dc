"""What a seed decides before it starts: the faults, the limits and each job's policies."""

import calendar
import math
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from random import Random

from duly.core.decisions.room import ROOM
from duly.core.model.flow import Flow
from duly.core.model.job import JobRef
from duly.core.model.spec import JobSpec, Retry
from duly.core.schedule.definition import Schedule
from duly.core.schedule.times import DAY
from tests.simulation.movers import Mover
from tests.simulation.subscribers import subscriptions_of
from tests.simulation.weather import AWS_FAULTS, TARGET_FAULTS

NAMESPACES = ("billing", "reports")
NOISY, PATIENT, STEADY = "noisy", "patient", "steady"
MOMENTS = [
    calendar.timegm((*moment, 0, 0))
    # An ordinary morning, midnight in UTC, and both of Berlin's clock changes.
    for moment in ((2027, 6, 1, 8), (2027, 6, 2, 0), (2027, 3, 28, 1), (2027, 10, 31, 1))
]
CRON_LINES = ("*/10 * * * * *", "*/20 * * * * *", "5,25,30 * * * * *", "* * * * *", "*/15 * 2,3,10 * * *")
RULES = (
    "FREQ=SECONDLY;INTERVAL=15",
    "FREQ=MINUTELY;BYSECOND=5,25,30,50;BYSETPOS=1,2,-1",
    f"FREQ=DAILY;BYHOUR=0,1,2,3,7,8,9,10,23;BYMINUTE={','.join(map(str, range(60)))};BYSECOND=10,40",
)
MAX_SKEW = 1.9
"""Just inside what the engine takes for a healthy clock."""
POLICIES = (
    *(("retry",), ("missed", "catch_up_limit"), ("grace",), ("overlap",), ("jitter",)),
    ("timeout", "completion", "heartbeat_timeout", "start_required"),
)
"""The fields that an edit changes together."""
RESTORE_TAKES = 60


@dataclass(frozen=True)
class JobPlan:
    spec: JobSpec
    """As it is created."""
    work_time: float
    one_off: float
    """The chance that a schedule given to this job is a one-off."""
    fuss: float
    """The mean number of seconds between its users' requests, or 0 for none."""

    def work_time_under(self, spec):
        """Only a dead host takes longer than the job's timeout."""
        return self.work_time if math.isinf(self.work_time) else min(self.work_time, spec.timeout - 1)


class Plan:
    def __init__(self, random, faults=None, noisy=None):
        """`faults` maps each fault to its chance, and by default is drawn too, as is `noisy`."""
        self._random = random
        self.start = random.choice(MOMENTS) - random.randrange(20, 150)
        self.rates = self._draw_faults() if faults is None else dict(faults)
        self.skew = MAX_SKEW if self.rates.pop("skew", 0) else 0.0
        # From a stream of their own, so that the other seeds stay as they are.
        chance = Random(sum(random.getstate()[1])).random() if faults is None else 1
        self._recurrence = self.rates.pop("recurrence", 0) or chance < 0.25
        has_movers = self.rates.pop("moves", 0) or 0.25 <= chance < 0.28
        has_maintenance = self.rates.pop("maintenance", 0) or 0.2 <= chance < 0.25 or 0.28 <= chance < 0.4
        target_down = self.rates.pop("target_down", 0) or (
            "target_error" in self.rates and chance * 10**4 % 1 > 0.7
        )
        pausing = self.rates.pop("pausing", 0)
        has_deadlines = self.rates.pop("deadlines", 0)
        subscribes = self.rates.pop("subscriptions", has_deadlines) or (
            chance * 1000 % 1 > 0.85 and not has_movers
        )
        self.subscriptions = [
            each for name in NAMESPACES * bool(subscribes) for each in subscriptions_of(name)
        ]
        self._tracks = self.rates.pop("tracking", 0) or chance * 10_000 % 1 > 0.85
        names_targets = self.rates.pop("named_targets", 0) or (chance * 100 % 1 > 0.9 and not has_movers)
        self.naming = (*NAMESPACES, STEADY) if names_targets else ()
        """The namespaces whose jobs name their target."""
        self.batched = self.rates.pop("batches", 0) or 0.5 < chance * 10**5 % 1 < 0.55
        """Whether the owners send their changes together."""
        if has_movers:
            self.rates = {name: rate for name, rate in self.rates.items() if name not in ("ttl", "restore")}
        seconds = random.randrange(60, 200)
        self.outage = self.rates.pop("outage", 0) and random.choice((90, 400, 3600, 4 * 3600))
        self.outage_at = self.start + random.randrange(20, seconds)
        self._all_in_flow = self.rates.pop("tended_flow", 0)
        self.tends_flow = self._all_in_flow or random.random() < 0.3
        self.short_retention = bool(self.rates.pop("ttl", 0))
        self.retention = random.choice((10, 30, 60)) if self.short_retention else 30 * DAY
        restores = self.rates.pop("restore", 0) and not (self.outage or self.short_retention)
        self.backup_at = self.outage_at if restores else None
        self.faults_end = self.start + seconds + (RESTORE_TAKES if restores else self.outage)
        self.end = self.faults_end + 20
        """No occurrence is later."""
        self.aws_is_sound = not (self.outage or restores or self.skew or self.rates.keys() & AWS_FAULTS)
        self.shards = random.choice((1, 1, 2))
        self.new_shards = random.choice((None, None, None, 1, 3))
        self.skips_idle_sweeps = random.random() < 0.97
        self.holiday = datetime.fromtimestamp(random.choice((self.start, self.end)), UTC).date().isoformat()
        self.quotas = {name: random.choice((None, None, None, None, 0.5, 3)) for name in NAMESPACES}
        self.flows = {(ns, name): self._draw_flow(ns, name) for ns in NAMESPACES for name in ("a", "b")}
        # The first commit of a batch goes alone, so it takes three to share a transaction.
        count = random.randint(2, 5) + 5 * self.batched
        self.jobs = {self._draw_ref(n): self._draw_job() for n in range(count)}
        self.steady = {}
        if faults is None and random.random() < 0.5:
            self._add_steady_jobs()
        elif target_down or pausing:
            # Enough jobs at one destination to close its gate.
            self._add_steady_jobs(most=7, periods=(20,))
        if (pausing or 0.85 < chance < 1) and not restores:
            self._let_failures_pause()
        self.untouched = {}
        """Jobs that nobody touches: one-offs that are all due in the same second, or a noisy neighbour's."""
        if random.random() < 0.012:
            spec = JobSpec(
                schedule=Schedule(at=self.end - 30), target={}, flow=random.choice((None, "a")), timeout=5
            )
            size = random.choice((60, 60, 60, 60, 60, 330))
            self.untouched = {JobRef(NAMESPACES[n % 4 == 0], f"burst{n}"): spec for n in range(size)}
            self.jobs |= dict.fromkeys(self.untouched, JobPlan(spec, 0.2, 1, 0))
        self.room = ROOM
        if not (self.untouched or self.steady) and (random.random() < 0.08 if noisy is None else noisy):
            self._add_noisy_neighbour()
        self.maintained = None
        """The namespace whose operator starts and ends maintenance."""
        # After hours of it, what a damaged row kept from the restart would outwait the seed.
        if has_maintenance and not (self.outage > 3600 and "damaged_row" in self.rates):
            self.maintained = STEADY if self.steady and random.random() < 0.3 else NAMESPACES[0]
        if subscribes and (has_deadlines or Random(self.start).random() < 0.6):
            self._add_deadlines()
        self.down = (0, 0)
        """From and until when the targets answer nothing but 503."""
        if target_down:
            self.down = self.start + (self.faults_end - self.outage - self.start) / 10, self.faults_end
        self.movers = []
        if has_movers:
            self._span_two_days()

    def _let_failures_pause(self):
        for number, ref in enumerate(list(self.steady)[:4]):
            retry = replace(self.steady[ref].retry, max_attempts=1 + number // 3)
            spec = replace(self.steady[ref], pause_after_failures=1 + number % 3, retry=retry)
            self.steady[ref], self.jobs[ref] = spec, replace(self.jobs[ref], spec=spec)

    def _add_deadlines(self):
        random = Random(self.end)
        for ref, job in self.jobs.items():
            if ref.namespace in NAMESPACES and ref not in self.untouched and random.random() < 0.8:
                spec = replace(job.spec, succeed_within=random.choice((3, 10, 30, 90)))
                self.jobs[ref] = replace(job, spec=spec)

    def _span_two_days(self):
        """A move is a day long, so the seed has only movers, and is down between their two minutes."""
        if datetime.fromtimestamp(self.start, UTC).month == 3:
            self.start += 32 * DAY  # The last two days of April, which lacks a 31st.
        minute = self.start // 60 * 60 + 120
        self.movers = [Mover.draw(self._random, number, minute) for number in range(4)]
        self.jobs, self.steady, self.untouched = {}, {}, {}
        self.outage_at, self.outage, self.aws_is_sound = minute + 80, DAY - 200, False
        self.faults_end = self.end = minute + DAY + 60

    def _add_steady_jobs(self, most=14, periods=None):
        """They meet the same faults on every call. With no users and no limits, a delivery costs far less."""
        # Under 5 s an executor goes on to the next occurrence itself. Hours of that would be too many.
        periods = periods or ((5,) if self.outage > 400 else (1, 2, 5, 5))
        for number in range(self._random.randint(6, most)):
            job, every = self._draw_job(), self._random.choice(periods)
            spec = replace(job.spec, schedule=Schedule(every=every, end=self.end), flow=None, overlap="allow")
            ref = JobRef(STEADY, f"steady{number}")
            self.steady[ref], self.jobs[ref] = spec, JobPlan(spec, 0.2, 0, 0)
        self.quotas[STEADY] = None

    def _add_noisy_neighbour(self):
        """Its target never answers. With a tenth of the room, a few jobs are enough to use up its share."""
        self.room, self.quotas[NOISY] = ROOM // 10, None
        for number, timeout in enumerate((30,) * 9 + (240, 840)):
            schedule = Schedule(every=5 if timeout == 30 else 30, end=self.end)
            spec = JobSpec(
                schedule=schedule, target={}, timeout=timeout, retry=Retry(max_attempts=1), jitter=0
            )
            ref = JobRef(NOISY, f"hangs{number}")
            self.untouched[ref], self.jobs[ref] = spec, JobPlan(spec, math.inf, 0, 0)
        # It has the longest timeout too, and its target answers at once.
        self.quotas[PATIENT], ref = None, JobRef(PATIENT, "patient")
        spec = replace(spec, schedule=Schedule(every=10, end=self.end))
        self.untouched[ref], self.jobs[ref] = spec, JobPlan(spec, 0.2, 0, 0)

    def draw_schedule(self, job, now):
        random, left = self._random, max(int(self.end - now), 1)
        exclude = job.spec.schedule.exclude
        if random.random() < job.one_off:
            if random.random() < 0.3:
                return Schedule(delay=random.randrange(min(left, 40)), exclude=exclude)
            return Schedule(at=int(now) + random.randrange(-100, min(left, 150)), exclude=exclude)
        if not self._recurrence:
            return self._draw_recurring(exclude)
        count = random.choice((None, 3, 8, 20))
        if random.random() < 0.5:
            return replace(self._draw_recurring(exclude), count=count)
        zone, start = random.choice(("UTC", "Europe/Berlin")), self.start // 60 * 60
        return Schedule(
            rrule=random.choice(RULES), timezone=zone, start=start, end=self.end, count=count, exclude=exclude
        )

    def _draw_recurring(self, exclude):
        random = self._random
        if random.random() < 0.2:
            zone = random.choice(("UTC", "Europe/Berlin"))
            return Schedule(cron=random.choice(CRON_LINES), timezone=zone, end=self.end, exclude=exclude)
        start = random.choice((None, None, self.start - 60))
        return Schedule(
            every=random.choice((5, 10, 10, 15, 30, 45)), start=start, end=self.end, exclude=exclude
        )

    def draw_policies(self, spec):
        """The spec with some of its policies drawn afresh."""
        other, changed = self._draw_job().spec, self._random.sample(POLICIES, self._random.randint(1, 3))
        return replace(spec, **{name: getattr(other, name) for names in changed for name in names})

    def _draw_faults(self):
        random, kind = self._random, self._random.random()
        if kind < 0.1:
            return {}
        faults = TARGET_FAULTS | {"ttl": 1}
        if kind >= 0.17:
            faults |= AWS_FAULTS | {"outage": 1, "skew": 1, "restore": 1}
        # Some seeds have few kinds of fault: a crash every second would hide the race that needs ten.
        share = random.choice((0.15, 0.3, 0.6))
        return {name: top * random.uniform(0.1, 1) for name, top in faults.items() if random.random() < share}

    def _draw_flow(self, namespace, name):
        rate, concurrency = self._random.choice(((None, 1), (None, 2), (0.2, None), (2, None), (0.5, 2)))
        return Flow(namespace=namespace, name=name, rate=rate, concurrency=concurrency)

    def _draw_ref(self, number):
        return JobRef(NAMESPACES[self._random.random() < 0.25], f"job{number}")

    def _draw_job(self):
        choice = self._random.choice
        by_callback = self._random.random() < 0.2
        timeout = choice((45, 60) if by_callback else (5, 5, 10, 10, 30, 30, 200, 300))
        spec = JobSpec(
            schedule=Schedule(exclude=choice((None,) * 7 + ("holidays",))),
            target={},
            timeout=timeout,
            retry=Retry(
                max_attempts=choice((1, 2, 3, 5)),
                backoff=choice((1, 5, 20)),
                max_backoff=30,
                max_age=choice((40, 86400, 86400)),
                on_unknown=choice(("retry", "retry", "fail")),
            ),
            jitter=choice((0, 0, None, 20)),
            missed=choice(("skip", "once", "all")),
            grace=choice((10, 60)),
            catch_up_limit=choice((3, 12)),
            overlap=choice(("allow", "allow", "skip", "queue", "replace")),
            flow="a" if self._all_in_flow else choice((None, None, None, "a", "a", "b")),
            completion="callback" if by_callback else "response",
            heartbeat_timeout=choice((None, 15)) if by_callback else None,
            start_required=by_callback and timeout == 60,
        )
        work_time = choice((0.2, 0.2, 3, 8, 40 if timeout >= 200 else 14))
        if self._tracks and self._random.random() < 0.7:
            retry = replace(spec.retry, on_failed_work=choice(("fail", "retry")))
            spec = replace(spec, completion="track", timeout=choice((20, 60, 200)), retry=retry)
            spec, work_time = replace(spec, heartbeat_timeout=None, start_required=False), choice((3, 14, 40))
        return JobPlan(spec, work_time, choice((0, 0, 0.2, 1)), choice((0, 12, 30)))
