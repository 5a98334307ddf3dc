"""Jobs whose occurrences a calendar moves between today and tomorrow, while someone edits it and them."""

from dataclasses import dataclass, replace

from duly.core.model.job import JobRef
from duly.core.model.namespace.calendar import Calendar
from duly.core.model.spec import JobSpec, Retry
from duly.core.schedule.timeline import Schedule
from duly.core.schedule.times import DAY
from tests import reference

MOVERS = "movers"


@dataclass(frozen=True)
class Mover:
    """Its three occurrences fall in one minute, today for `next` and tomorrow for `previous`."""

    ref: JobRef
    on_excluded: str
    minute: int
    """Today's."""
    seconds: tuple[int, ...]
    jitter: int

    @classmethod
    def draw(cls, random, number, minute):
        seconds = tuple(sorted(random.sample(range(0, 60, 10), 3)))
        policy = ("previous", "next")[number % 2]
        return cls(JobRef(MOVERS, f"mover{number}"), policy, minute, seconds, random.choice((0, 9)))

    @property
    def start(self):
        return self.minute + DAY * (self.on_excluded == "previous")

    @property
    def fields(self):
        rule = f"FREQ=DAILY;BYSECOND={','.join(map(str, self.seconds))}"
        return {"rrule": rule, "start": self.start, "count": 3, "on_excluded": self.on_excluded}

    def calendar(self, closed):
        day = reference.wall_clock(self.start, "UTC").date().isoformat()
        return Calendar(namespace=MOVERS, name=self.ref.id, dates=(day,) * closed)

    def tend(self, users):
        """Creates the job, and then edits it and opens and closes its day, often just as it could fire."""
        random, scheduler = users.random, users.scheduler
        schedule = Schedule(**self.fields, exclude=self.ref.id)
        skipping = replace(schedule, on_excluded="skip")
        schedules = (schedule, skipping, replace(skipping, exclude=None))
        spec = JobSpec(
            schedule=schedule, target={}, missed="all", jitter=self.jitter, retry=Retry(max_attempts=2)
        )
        closed = self._edit(users, random.random() < 0.5)
        self._put(users, spec)
        for minute in (self.minute, self.minute + DAY):
            for second in (-10, *self.seconds):
                if random.random() < 0.5:
                    scheduler.sleep_until(minute + second + random.uniform(-0.1, random.choice((0.1, 3))))
                    if random.random() < 0.6:
                        closed = self._edit(users, not closed)
                    else:
                        self._put(users, replace(spec, schedule=random.choice(schedules)))

    def _put(self, users, spec):
        users.ask(
            self.ref,
            "put",
            lambda context: users.jobs(context).put(self.ref, spec, by="owner"),
            until_answered=True,
            spec=spec,
        )

    def _edit(self, users, closed):
        users.put_setting("calendar", self.calendar(closed))
        return closed
