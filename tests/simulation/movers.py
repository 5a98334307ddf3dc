"""Jobs whose occurrences a calendar moves between today and tomorrow, while someone edits it and them."""

from dataclasses import dataclass, replace

from duly.core.model.job import JobRef
from duly.core.model.namespace.calendar import Calendar
from duly.core.model.spec import JobSpec, Retry
from duly.core.schedule.definition import Schedule
from duly.core.schedule.times import DAY
from tests import reference

MOVERS = "movers"


def _date(time):
    return reference.wall_clock(time, "UTC").date()


@dataclass(frozen=True)
class Mover:
    """Its three occurrences fall in one minute, today for `next` and tomorrow for `previous`."""

    ref: JobRef
    on_excluded: str
    minute: int
    """Today's."""
    seconds: tuple[int, ...]
    jitter: int
    by_business_day: bool
    """It is the month's first open day, or its last, and every day beyond is closed."""

    @classmethod
    def draw(cls, random, number, minute):
        seconds = tuple(sorted(random.sample(range(0, 60, 10), 3)))
        policy = ("previous", "next")[number % 2]
        in_one_month = _date(minute).month == _date(minute + DAY).month
        by_business_day = in_one_month and number == 2 + seconds[0] // 10 % 2
        return cls(
            JobRef(MOVERS, f"mover{number}"), policy, minute, seconds, random.choice((0, 9)), by_business_day
        )

    @property
    def start(self):
        return self.minute + DAY * (self.on_excluded == "previous")

    @property
    def fields(self):
        rule = f"FREQ=DAILY;BYSECOND={','.join(map(str, self.seconds))}"
        if self.by_business_day:
            number = 1 if self.on_excluded == "next" else -1
            return {"rrule": rule, "start": self.minute, "count": 3, "business_day": number}
        fields = {"rrule": rule, "start": self.start, "count": 3, "on_excluded": self.on_excluded}
        if _date(self.start + DAY).day == 1:
            fields |= {"rrule": f"{rule};BYMONTHDAY=31", "short_month": "last"}
        return fields

    @property
    def day(self):
        return _date(self.start).isoformat()

    def calendar(self, closed):
        calendar = Calendar(namespace=MOVERS, name=self.ref.id, dates=(self.day,) * closed)
        if not self.by_business_day:
            return calendar
        both = {_date(self.minute + days * DAY).isoformat() for days in (0, 1)}
        month = {_date(self.minute + days * DAY).isoformat() for days in range(-31, 32)}
        opened = both - set(calendar.dates)
        return replace(calendar, dates=tuple(sorted(month - opened)), open=tuple(sorted(opened)))

    def tend(self, users):
        """Creates the job, and then edits it and opens and closes its day, often just as it could fire."""
        random, scheduler = users.random, users.scheduler
        schedule = Schedule(**self.fields, exclude=self.ref.id)
        skipping = replace(schedule, on_excluded="skip")
        schedules = (
            schedule,
            skipping,
            schedule if self.by_business_day else replace(skipping, exclude=None),
        )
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
