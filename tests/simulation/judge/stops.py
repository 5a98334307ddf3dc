"""Maintenance: no attempt starts in it, it is blamed only for what it did, and retries do not age in it."""

import math
from itertools import pairwise

WOKEN_WITHIN = 30
"""Seconds after its end in which the restart reaches everything that a seed can have held."""
CAUGHT_UP_WITHIN = 90
"""A job then starts the occurrences that are still within their grace, one with each sweep."""


class Stops:
    """When one namespace's maintenance was on, from what its operator asked and was told."""

    def __init__(self, requests, skew):
        self.surely, self.possibly = [], []
        for number, request in enumerate(requests):
            if request.action != "start_maintenance":
                continue
            later, until = requests[number + 1 :], request.asked["until"] or math.inf
            replaced = next((each.ended for each in later if each.acknowledged), math.inf)
            self.possibly.append((request.began, min(until + skew, replaced)))
            if request.acknowledged:
                self.surely.append((request.ended, min([until - skew, *(each.began for each in later)])))

    def may_delay(self, a, b):
        """Whether it, or the restart after it, may have held up something between two times."""
        return any(begin <= b and end + CAUGHT_UP_WITHIN >= a for begin, end in self.possibly)

    def deadline(self, ready, usual, recovered, allowance):
        """By when a step must be taken that would otherwise be taken by `usual`."""
        for begin, end in self.possibly:
            if begin <= usual and end + allowance >= ready:
                usual = max(usual, max(end, recovered) + allowance)
        return usual


def no_attempt_starts_in_maintenance(job):
    for arrival in job.arrivals:
        started = job.lease_of(arrival)[0]
        for begin, end in job.stops.surely:
            if begin < started < end:
                yield f"{arrival.label} started at {started}, after maintenance was acknowledged at {begin}"


def maintenance_is_blamed_for_what_it_did(job):
    """With AWS sound, nothing else makes a recurring job miss an occurrence that was due in it."""
    no_other_cause = job.plan.aws_is_sound and all(era.schedule.recurring for era in job.eras)
    for id, ((at, run), *_) in job.stored.items():
        possible = any(begin <= at and end + job.skew >= run.due_at for begin, end in job.stops.possibly)
        sure = any(begin < run.due_at and run.fire_at < end for begin, end in job.stops.surely)
        if run.reason == "maintenance" and not possible:
            yield f"{id} is skipped for maintenance, and there was none"
        if run.reason == "missed" and sure and no_other_cause:
            yield f"{id} was due in maintenance, and is shown as missed"


def retries_do_not_age_in_maintenance(job):
    if not job.plan.aws_is_sound:
        return
    for id, stored in job.stored.items():
        stopped = 0
        for (at, run), (then, following) in pairwise(stored):
            if run.state == "pending":
                stopped = 0
            elif run.held_by == "maintenance":
                stopped += sum(max(min(end, then) - max(begin, at), 0) for begin, end in job.stops.surely)
            if stopped and run.state == "retrying" and following.reason == "too_old":
                age = then - run.attempts[run.spent_attempts - run.attempt_count].started_at - stopped
                if all(age < spec.retry.max_age - 0.01 for spec in job.specs(at, then)):
                    yield f"{id} was too old at {age:.1f} s, which leaves out {stopped:.1f} s of maintenance"


CHECKS = (
    no_attempt_starts_in_maintenance,
    maintenance_is_blamed_for_what_it_did,
    retries_do_not_age_in_maintenance,
)
