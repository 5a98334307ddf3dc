"""Spreads jobs that are due together over a window, each at its own stable offset."""

from hashlib import sha256

from duly.core.schedule.timeline import Timeline
from duly.core.schedule.times import DAY, utc_offset, zone

LONGEST_DEFAULT_WINDOW = 60
# Time for dispatch, so that a run starts inside its window as well as fires inside it.
MARGIN = 5


def jitter_window(timeline: Timeline, jitter: float | None) -> float:
    """The job's own window; else a tenth of its period up to a minute, and none for a one-off."""
    if jitter is not None:
        return jitter
    return min((timeline.typical_period() or 0) / 10, LONGEST_DEFAULT_WINDOW)


def fire_time(timeline: Timeline, due: int, jitter: float | None, identity: str) -> int:
    return delayed(timeline, due, offset_of(timeline, jitter, identity))


def offset_of(timeline: Timeline, jitter: float | None, identity: str) -> int:
    """Of the job called `identity` ("namespace/job id")."""
    window = jitter_window(timeline, jitter)
    # Cut to the shortest gap, not to this one, so that uneven gaps do not move the offset about.
    room = int(min(window, timeline.typical_period() or window)) - MARGIN
    if room <= 0:
        return 0
    share = int.from_bytes(sha256(identity.encode(errors="replace")).digest()[:8])
    return share * (room + 1) >> 64


def delayed(timeline: Timeline, due: int, offset: int) -> int:
    # A clock change can bring the next occurrence closer than usual.
    if offset and _may_come_closer(timeline, due) and (period := timeline.period(due)) is not None:
        offset = min(offset, max(period - MARGIN, 0))
    return due + offset


def _may_come_closer(timeline: Timeline, due: int) -> bool:
    """The next occurrence is costly to find, and the usual period already allows for any calendar."""
    schedule = timeline.schedule
    if schedule.rrule is not None and not schedule.step:
        return True  # A rule's usual period is only that of a sample.
    rules = zone(schedule.timezone)
    return utc_offset(rules, due - DAY) != utc_offset(rules, due + 2 * DAY)
