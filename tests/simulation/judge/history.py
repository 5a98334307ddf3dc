"""What should have happened to one job, from its owner's acknowledged requests and the schedule reference."""

import bisect
import math
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import pairwise

from duly.core.model.namespace.settings import Namespace
from duly.core.schedule.definition import Schedule
from tests import reference
from tests.simulation.evidence import Request
from tests.simulation.judge.pauses import own_pauses
from tests.simulation.judge.stops import Stops

NEVER = Request("never", {}, math.inf)


@dataclass
class Era:
    """The time in which one schedule held. A life runs from a job's creation to its deletion."""

    life: int
    schedule: Schedule
    anchor: int
    times: list[int]
    opened: Request
    closed: Request = field(default_factory=lambda: NEVER)

    def due(self, after, until):
        return self.times[bisect.bisect_right(self.times, after) : bisect.bisect_right(self.times, until)]


@dataclass
class Version:
    """One put. Its number is in its payload."""

    era: Era
    put: Request
    replaced: Request = field(default_factory=lambda: NEVER)

    @property
    def spec(self):
        return self.put.asked["spec"]


class Setting:
    """A flow, a quota or a named target, through its edits."""

    def __init__(self, first, evidence):
        self.edits = evidence.requests.get(first.key, [])
        self.settings = [first, *(edit.asked["setting"] for edit in self.edits)]

    def between(self, a, b):
        """The settings that it may have had between two times."""
        since = [-math.inf, *(edit.began for edit in self.edits)]
        until = [*(edit.ended for edit in self.edits), math.inf]
        return [
            s for s, begin, end in zip(self.settings, since, until, strict=True) if begin <= b and end >= a
        ]


class Limit(Setting):
    def steady_rates(self):
        """Each rate, with the times from the edit that set it to the one that changed it."""
        rate, since = self.settings[0].rate, -math.inf
        for edit in self.edits:
            if edit.asked["setting"].rate != rate:
                yield rate, since, edit.began
                rate, since = edit.asked["setting"].rate, edit.ended
        yield rate, since, math.inf


class History:
    def __init__(self, plan, evidence, ref, versions, arrivals):
        self.plan, self.ref, self.skew, self.restore = plan, ref, plan.skew, evidence.restore
        self.requests, self.arrivals = evidence.requests[ref], arrivals
        self.seen_late, self.names_target = evidence.seen_late, ref.namespace in plan.naming
        self.quota = Limit(Namespace(name=ref.namespace, rate=plan.quotas[ref.namespace]), evidence)
        self.flows = {
            name: Limit(flow, evidence) for (ns, name), flow in plan.flows.items() if ns == ref.namespace
        }
        self.stops = Stops(evidence.requests.get(("maintenance", ref.namespace), []), plan.skew)
        self.stored = versions
        """By run id, each (time, run) that was stored."""
        self.runs = {id: stored[-1][1] for id, stored in versions.items()}
        self.removed = {id: evidence.removed[ref, id] for id in versions if (ref, id) in evidence.removed}
        self.bulk_redrives = evidence.requests.get(("failed", ref.namespace), [])
        self.gaps = []
        """Each delete that was undone, with its undelete."""
        self.eras, self.versions, self.pauses = [], {}, []
        """A pause is [the request that began it, the request that ended it]."""
        self._replay()
        if plan.jobs[ref].spec.pause_after_failures:
            self.pauses = own_pauses(self, evidence, NEVER)

    def asked(self, action):
        return [request for request in self.requests if request.action == action]

    def specs(self, a, b):
        """Those that the job may have had between two times."""
        return [v.spec for v in self.versions.values() if v.put.began <= b and v.replaced.ended >= a]

    def specs_behind(self, decided, committed):
        """Those that a commit may have followed. `decided` is by the writer's clock."""
        return self.specs(min(decided - self.skew - 0.001, committed), committed)

    def owed(self, era):
        """Occurrences that must have a record, whenever in their requests the changes took effect."""
        since = era.opened.ended + self.skew if era.schedule.recurring else -math.inf
        return era.due(since, era.closed.began - self.skew)

    def allowed(self, era):
        """Occurrences that may have one."""
        since = era.opened.began - self.skew if era.schedule.recurring else -math.inf
        return era.due(since, era.closed.ended + self.skew)

    def inherited(self, era, granted):
        """What `granted` gives for this era, or gave for earlier ones if every schedule since has had it."""
        dues = set()
        for each in self.eras[: self.eras.index(era) + 1]:
            if each.life == era.life:
                dues = dues.intersection(each.times).union(granted(each))
        return dues

    def backfilled(self, era):
        """Occurrences that a backfill asked for while the schedule held. Unforced, only real ones."""
        real = {due for other in self.eras for due in self.allowed(other)}
        # What a forced backfill queued has a run from then on, which any backfill may reopen once skipped.
        forced = [request for request in self.asked("backfill") if request.asked["force"]]
        return {
            due
            for request in self.asked("backfill")
            if request.began < era.closed.ended and request.ended > era.opened.began
            for due in era.due(
                request.asked["start"] - 1, min(request.asked["end"], request.ended + self.skew)
            )
            if due in real
            or any(f.began <= request.ended and f.asked["start"] <= due <= f.asked["end"] for f in forced)
        }

    def covered(self, run):
        if run.timeline is None:
            return [run.due_at]
        times = self._times(run.timeline)
        return times[bisect.bisect_left(times, run.due_at) : bisect.bisect_right(times, run.last_due)]

    def version_of(self, arrival):
        """A revert or an undelete brings a payload back, so the attempt's start has to choose."""
        started, _ = self.lease_of(arrival)
        same = [
            v
            for v in self.versions.values()
            if int(v.spec.payload.text) == int(arrival.delivery.payload.text)
        ]
        return next((version for version in reversed(same) if version.put.began <= started), same[0])

    def was_deleted(self, a, b):
        """At some time between the two, by a delete that was undone."""
        return any(
            delete.began <= b + self.skew and a - self.skew <= undelete.ended
            for delete, undelete in self.gaps
        )

    def lease_of(self, arrival):
        """When the attempt's lease committed, which is when it started, and the run as it was then."""
        return self.leases[arrival.delivery.run_id, arrival.delivery.attempt]

    @cached_property
    def leases(self):
        leases = {}
        for id, stored in self.stored.items():
            for at, run in stored:
                if run.state == "running":
                    leases.setdefault((id, run.attempt_count), (at, run))
        return leases

    @cached_property
    def unresolved(self):
        """The run id and number of each attempt which is recorded as having found no named target."""
        return {
            (id, attempt.number)
            for id, stored in self.stored.items()
            for _, run in stored
            for attempt in run.attempts
            if attempt.outcome == "unreachable" and attempt.lacking == "target"
        }

    @cached_property
    def untaken(self):
        """The run id and number of each attempt which is recorded as taken by no worker."""
        return {
            (id, attempt.number)
            for id, stored in self.stored.items()
            for _, run in stored
            for attempt in run.attempts
            if attempt.lacking == "worker"
        }

    @cached_property
    def probes(self):
        """The same for each attempt which is recorded as not counting for another reason."""
        return {
            (id, run.attempt_count)
            for id, stored in self.stored.items()
            for (_, before), (_, run) in pairwise(stored)
            if run.untaken > before.untaken
        } - self.untaken

    @cached_property
    def uncounted(self):
        return self.untaken | self.probes

    def was_hurried(self, id, since, until):
        """Someone asked for the run's next attempt between those times."""
        requests = self.asked("hurry") + self.asked("redrive")
        return any(r.asked["run"].id == id and r.ended >= since and r.began <= until for r in requests)

    def counted(self, run, number):
        """How many of the run's attempts up to that one count towards `max_attempts`."""
        return sum((run.id, each) not in self.uncounted for each in range(run.spent_attempts + 1, number + 1))

    @cached_property
    def redrives(self):
        """Each request for one run. A bulk redrive that got no answer may have taken any that was failed."""
        # A run that was to be hurried may have ended first.
        requests = self.asked("redrive") + self.asked("hurry")
        for bulk in self.bulk_redrives:
            if bulk.acknowledged:
                taken = [(i.run, i.refusal is None) for i in bulk.reply.items if i.run.job == self.ref]
            else:
                taken = [(run, False) for id, run in self.runs.items() if self._was_failed(id, bulk)]
            requests += [
                replace(bulk, asked=bulk.asked | {"run": run}, acknowledged=reopened, reply=run)
                for run, reopened in taken
            ]
        return requests

    def _was_failed(self, id, request):
        return any(
            run.state == "failed" and at <= request.ended and until >= request.began
            for (at, run), (until, _) in pairwise([*self.stored[id], (math.inf, None)])
        )

    def redrives_of(self, due):
        """A redrive names a run, but the occurrences of a span part ways afterwards."""
        return [
            request
            for request in self.redrives
            if any(run.due_at <= due <= run.last_due for _, run in self.stored[request.asked["run"].id])
        ]

    def is_holiday(self, due, schedule):
        day = reference.wall_clock(due, schedule.timezone).date().isoformat()
        return schedule.exclude is not None and day == self.plan.holiday

    @cached_property
    def slowest_rate(self):
        """Of those that may have held the job back, or None."""
        flows = {version.put.asked["spec"].flow for version in self.versions.values()} - {None}
        limits = [self.quota, *(self.flows[name] for name in sorted(flows))]
        return min((each.rate for limit in limits for each in limit.settings if each.rate), default=None)

    @cached_property
    def has_flow(self):
        return any(version.put.asked["spec"].flow for version in self.versions.values())

    def jitter_window(self, era, a, b):
        """The widest that the job may have had between two times."""
        default = (era.schedule.every or 60) / 10 if era.schedule.recurring else 0
        specs = self.specs(min(a, b) - self.skew, b)
        return max((default if spec.jitter is None else spec.jitter for spec in specs), default=0)

    def _replay(self):
        version, life = None, 0
        for request in self.requests:
            if not request.acknowledged:
                continue
            paused = bool(self.pauses) and self.pauses[-1][1] is NEVER
            if request.action == "pause" and not paused:
                self.pauses.append([request, NEVER])
            elif request.action in ("resume", "delete") and paused:
                self.pauses[-1][1] = request
            if request.action not in ("put", "delete"):
                continue
            era = version and version.era
            if version:
                version.replaced = request
            if request.action == "delete":
                era.closed, version, life = request, None, life + 1
                continue
            spec = request.asked["spec"]
            if request.asked.get("undoing") == "undelete":
                # Its schedule and its pause go on as if it had never been deleted.
                era, life = self.eras[-1], life - 1
                self.gaps.append((era.closed, request))
                if self.pauses and self.pauses[-1][1] is era.closed:
                    self.pauses[-1][1] = NEVER
                era.closed = NEVER
            # Two restarts within a second have the same effect as one.
            restarted = era and request.asked["restart"] and request.reply.anchor != era.anchor
            if era is None or era.schedule != spec.schedule or restarted:
                if era:
                    era.closed = request
                timeline = request.reply.timeline
                era = Era(life, spec.schedule, timeline.anchor, self._times(timeline), request)
                self.eras.append(era)
            version = self.versions[len(self.versions)] = Version(era, request)

    def _times(self, timeline):
        """Only the timeline's stored fields are read."""
        schedule, anchor = timeline.schedule, timeline.anchor
        last = self.plan.end if schedule.recurring else math.inf
        counting = timeline.counted_from, timeline.spent
        return _occurrences(schedule, 0 if schedule.cron else anchor, *counting, self.plan.start - 200, last)


@lru_cache(256)
def _occurrences(schedule, anchor, counted_from, spent, first, last):
    fields = asdict(schedule)
    del fields["exclude"]
    return reference.occurrences(first, last, anchor=anchor, counted_from=counted_from, spent=spent, **fields)
