"""EventBridge Scheduler's schedules, as `get-schedule` returns them, as jobs."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from duly.core.arns import Arn
from duly.core.errors import Invalid
from duly.core.schedule.checks import check_form
from duly.core.schedule.cron.parse import parse
from duly.core.schedule.definition import Schedule
from duly.core.schedule.timeline import Timeline
from duly.core.schedule.times import DAY, format_duration, format_time, parse_time, quoted, utc_offset, zone
from duly.importers.eventbridge.fields import Fields
from duly.importers.eventbridge.files import RULES
from duly.importers.eventbridge.targets import read_target
from duly.importers.names import short_hash
from duly.importers.result import (
    LONGEST_DESCRIPTION,
    LONGEST_ID,
    Check,
    Document,
    Import,
    LeftOut,
    Refused,
    Verdict,
    present,
    shorten,
)

Entry = TypeVar("Entry")

NAME = re.compile(r"[\w.-]{1,64}", re.ASCII)
_UNITS = {"minute": 60, "hour": 3600, "day": DAY}
# EventBridge's limits, which are also its defaults.
_MOST_RETRIES, _LONGEST_AGE = 185, DAY


@dataclass(frozen=True)
class Identity:
    group: str
    name: str
    arn: Arn | None

    def __str__(self) -> str:
        return f"{self.group}/{self.name}"

    @property
    def plain_id(self) -> str:
        return self.name if self.group == "default" else f"{self.group}.{self.name}"

    def job_id(self, shared: bool) -> str:
        plain = self.plain_id
        if not shared and plain[0].isalnum() and len(plain) <= LONGEST_ID:
            return plain
        return f"{plain.lstrip('._-')[: LONGEST_ID - 7] or 'job'}-{short_hash(str(self.arn or self))}"


def import_eventbridge(
    schedules: Iterable[object], check: Check, *, now: float, start: int | None = None
) -> Import:
    """`start` is the cutover: whatever is due before it is left to EventBridge."""

    def convert(entry: object, identity: Identity | None) -> tuple[Document, list[str]]:
        if isinstance(entry, dict) and Arn.of_service("events", str(entry.get("Arn")), "rule/.+"):
            raise Refused(f"it is one of the {RULES}")
        if identity is None:
            raise Refused("it has no valid Name; give what `aws scheduler get-schedule` prints")
        return job_of(Fields(entry), identity, now, start)

    return import_each([(entry, _identify(entry)) for entry in schedules], convert, check)


def import_each(
    entries: Sequence[tuple[Entry, Identity | None]],
    convert: Callable[[Entry, Identity | None], tuple[Document, list[str]]],
    check: Check,
) -> Import:
    """`convert` gives a job and its warnings. It refuses an entry that has no identity."""
    sharing = Counter(each.plain_id for each in {identity for _, identity in entries} if each)
    result, seen = Import(), dict[Identity | None, object]()
    for number, (entry, identity) in enumerate(entries, 1):
        source = str(identity or f"entry {number}")
        try:
            if identity and identity in seen:
                if seen[identity] == entry:
                    raise LeftOut("it repeats an earlier entry")
                raise Refused("it differs from an earlier entry of the same name; remove the stale one")
            seen[identity] = entry
            job, warnings = convert(entry, identity)
            check(job)
        except LeftOut as reason:
            result.verdicts.append(Verdict(source, "left out", detail=str(reason)))
        except (Refused, Invalid) as reason:
            result.verdicts.append(Verdict(source, "refused", detail=str(reason)))
        else:
            assert identity
            job_id = identity.job_id(shared=sharing[identity.plain_id] > 1)
            result.jobs[job_id] = job
            detail = job["target"]["type"] + (", paused" if job.get("paused") else "")
            result.verdicts.append(Verdict(source, "imported", job_id, detail, tuple(warnings)))
    return result


def _identify(entry: object) -> Identity | None:
    if not isinstance(entry, dict):
        return None
    arn = Arn.of_service("scheduler", str(entry.get("Arn")), r"(?a)schedule/[\w.-]+/[\w.-]+")
    group, name = (
        entry.get("GroupName") or (arn.resource.split("/")[1] if arn else "default"),
        entry.get("Name"),
    )
    if isinstance(group, str) and isinstance(name, str) and NAME.fullmatch(group) and NAME.fullmatch(name):
        return Identity(group, name, arn)
    return None


def job_of(entry: Fields, identity: Identity, now: float, start: int | None) -> tuple[Document, list[str]]:
    if error := entry.text("Error"):
        if error == "ResourceNotFoundException":
            raise LeftOut("it was deleted while the list was being read")
        raise Refused(
            f"it cannot be read ({error}); this needs scheduler:GetSchedule, and any KMS key it uses"
        )
    warnings: list[str] = []
    try:
        schedule = _schedule(entry, now, start, warnings)
    except Invalid as invalid:
        raise Refused(f"its schedule: {invalid.cause}") from None

    target = entry.inner("Target")
    due = None if schedule.at is None else format_time(schedule.at)
    constants = present(
        **{
            "<aws.scheduler.schedule-arn>": identity.arn and str(identity.arn),
            "<aws.scheduler.scheduled-time>": due,
        }
    )
    call = read_target(target, identity.arn, constants)
    if call.payload is None:
        warnings.append("it has no Input, so EventBridge sent an event of its own; Duly sends {}")
    if call.target.get("invocation") == "async":
        warnings.append('the function\'s event gains a key, "duly", with the facts of the run')
    role = target.take("RoleArn")
    if call.target["type"] == "aws":
        warnings.append(f"its call may need more grants than are listed; compare with {role or 'its role'}")
    if target.take("DeadLetterConfig"):
        warnings.append("its dead-letter queue is not used; see failed runs with duly failed")
    if entry.take("KmsKeyArn"):
        warnings.append(
            "its payload will be encrypted with the key of Duly's table, not with its own KMS key"
        )
    job = present(
        schedule=_written(schedule),
        target=call.target,
        payload=call.payload,
        template=call.template or None,
        timeout=call.timeout,
        jitter=_jitter(entry.inner("FlexibleTimeWindow")),
        retry=_retry(target.inner("RetryPolicy")),
        # Left out when enabled, so that applying the file again keeps an operator's pause.
        paused=True if entry.choice("State", "ENABLED", "DISABLED") == "DISABLED" else None,
        description=shorten(entry.text("Description") or "", LONGEST_DESCRIPTION),
        tags={"source": "eventbridge", "group": identity.group},
    )
    target.finish()
    for name in ("Name", "GroupName", "Arn", "ActionAfterCompletion", "ResponseMetadata", "ClientToken"):
        entry.take(name)
    if names := entry.unread():
        warnings.append(f"{names} is no field of a schedule that Duly knows, and is not carried over")
    return job, warnings


def _schedule(entry: Fields, now: float, cutover: int | None, warnings: list[str]) -> Schedule:
    expression = entry.required("ScheduleExpression").strip()
    timezone = entry.text("ScheduleExpressionTimezone") or "UTC"
    zone(timezone)
    begins, ends = entry.time("StartDate"), entry.time("EndDate")
    created, changed = entry.time("CreationDate"), entry.time("LastModificationDate")
    if match := re.fullmatch(r"at\((.*)\)", expression):
        # EventBridge ignores both bounds of a one-off.
        at = parse_time(match[1], timezone)
        if at <= now:
            raise LeftOut(f"its one time, {format_time(at)}, is past")
        if cutover is not None and at < cutover:
            raise LeftOut(f"it is due at {format_time(at)}, before --start, so leave it to EventBridge")
        return Schedule(at=at, timezone=timezone)

    start, end = None if begins is None else math.ceil(begins), None if ends is None else math.floor(ends)
    if match := re.fullmatch(r"rate\(\s*(\d{1,9})\s*(minute|hour|day)s?\s*\)", expression, re.ASCII):
        if start is None and (saved := changed or created):
            start = math.floor(saved)
        if begins is None:
            basis = "its last change" if start else "--start" if cutover else "when it is applied"
            warnings.append(
                f"it has no StartDate, so its rate counts from {basis}; compare with a recent run"
            )
        every = int(match[1]) * _UNITS[match[2]]
        schedule = Schedule(every=every, timezone=timezone, start=start or cutover)
    elif expression.startswith("cron("):
        schedule = Schedule(cron=expression, timezone=timezone, start=start, dst_gap="skip")
        warnings += _repeated_hour(expression, timezone, now)
    else:
        raise Invalid(
            f"{quoted(expression)} is not cron(...), at(...), or rate(...) in minutes, hours or days"
        )
    check_form(schedule)

    timeline = Timeline(replace(schedule, end=end), math.ceil(now))
    first = timeline.after(max(now, (cutover or 0) - 1))
    if first is None:
        raise LeftOut("it has no occurrence left" + (" from --start on" if cutover else ""))
    if cutover is not None:
        # A rate counts from its start, so the start has to be one of its own occurrences.
        schedule = replace(schedule, start=first if schedule.every else max(cutover, start or 0))
    return replace(schedule, end=end)


def _repeated_hour(expression: str, timezone: str, now: float) -> Iterator[str]:
    offsets = {utc_offset(zone(timezone), int(now) + days * DAY) for days in range(0, 366, 30)}
    if parse(expression).real_time and len(offsets) > 1:
        yield "Duly fires this in both passes of an hour that the clocks repeat; EventBridge documents one"


def _written(schedule: Schedule) -> Document:
    times = {name: getattr(schedule, name) for name in ("at", "start", "end")}
    return present(
        cron=schedule.cron,
        every=schedule.every and format_duration(schedule.every),
        **{name: format_time(value) for name, value in times.items() if value is not None},
        timezone=schedule.timezone,
        dst_gap="skip" if schedule.cron else None,
    )


def _jitter(window: Fields) -> str | int:
    if window.choice("Mode", "OFF", "FLEXIBLE") == "OFF":
        return 0
    return f"{window.whole('MaximumWindowInMinutes', 1, 1440)}m"


def _retry(policy: Fields) -> Document:
    retry = {
        "max_attempts": 1 + policy.whole("MaximumRetryAttempts", 0, _MOST_RETRIES, _MOST_RETRIES),
        "max_age": policy.whole("MaximumEventAgeInSeconds", 60, _LONGEST_AGE, _LONGEST_AGE),
    }
    policy.finish()
    return retry
