"""What the scenarios share."""

import math
import time

from tests.support.dev import iso, wait_until

UNFINISHED = ("pending", "running", "retrying")


def soon(seconds):
    return math.ceil(time.time() + seconds)


def one_off(due, target, **fields):
    return {"schedule": {"at": iso(due)}, "target": target, **fields}


def every_five_seconds(start, count, target, **fields):
    """A job that is due at `start` and `count - 1` times more."""
    schedule = {"every": "5s", "start": iso(start), "end": iso(start + 5 * count - 3)}
    return {"schedule": schedule, "target": target, "jitter": 0, **fields}


def put_all(client, jobs):
    items = client.batch(jobs)
    assert [item for item in items if item["status"] not in (200, 201)] == []
    assert len(items) == len(jobs)


def settled(client, job_id, occurrences=1, timeout=30):
    """The job's runs, oldest first, once they have ended and account for that many occurrences."""

    def history():
        runs = list(client.list_runs(job_id))[::-1]
        ended = not any(run["state"] in UNFINISHED for run in runs)
        return runs if ended and sum(run["count"] for run in runs) >= occurrences else None

    try:
        return wait_until(history, timeout, every=0.4)
    except AssertionError as late:
        raise AssertionError(f"{job_id} has not settled: {list(client.list_runs(job_id))}") from late


def most_in_flight(arrivals):
    """By the target's own clock, from each arrival to its answer."""
    return max(
        sum(other.at <= arrival.at < (other.answered_at or math.inf) for other in arrivals)
        for arrival in arrivals
    )


def most_within(arrivals, seconds):
    return max(sum(first.at <= other.at < first.at + seconds for other in arrivals) for first in arrivals)
