"""`duly preview`: what a schedule will do, before it does it."""

import math
from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Any, cast

import typer

from duly.cli.fields import PreviewFlags
from duly.cli.options import Commands, Common, option, read_flag
from duly.cli.output import views
from duly.cli.output.terminal import print_json, say, table, warn
from duly.client.types import Preview, ScheduleSpec
from duly.core.schedule import preview as previews
from duly.core.schedule.checks import check_schedule, zone_in_rule
from duly.core.schedule.definition import Schedule
from duly.core.schedule.times import format_local, parse_duration, parse_instant, parse_time, zone
from duly.wire.fields import Duration, Time, fields_of
from duly.wire.previews import show_preview

commands = Commands("Jobs")


@commands.add(
    "preview",
    "duly preview --cron '30 2 * * SUN' --timezone Europe/Berlin",
    "duly preview 'FREQ=WEEKLY;INTERVAL=2' --start '2030-03-05 09:00' --timezone America/New_York",
    "duly preview invoices --count 20",
)
def preview(
    when: PreviewFlags,
    common: Common,
    subject: Annotated[
        str | None,
        typer.Argument(metavar="JOB|CRON|RULE", help="A job, or a cron expression or a rule in quotes."),
    ] = None,
    after: Annotated[str | None, option("--after", metavar="TIME", help="Start here. Else now.")] = None,
    shown: Annotated[int, option("--count", metavar="N", help="How many times. Else 5.")] = 5,
) -> None:
    """Show a schedule's next times, its meaning in words, and its traps. It needs no deployment."""
    base: dict[str, Any] = {}
    job_id = None
    if subject and "=" in subject:
        base = {"rrule": subject}
    elif subject and (" " in subject or subject.startswith("@")):
        base = {"cron": subject}
    elif subject:
        job_id, base = subject, dict(common.client.get_job(subject)["schedule"])
    schedule = when.over(base)
    if common.url or common.stack or job_id or "exclude" in schedule:
        result = common.client.preview(cast(ScheduleSpec, schedule), after=after, count=shown, job=job_id)
    else:
        result = _here(schedule, after, shown)
    if common.as_json:
        print_json(result)
        return
    say(result["description"])
    if result["times"]:
        rows = [
            (
                day,
                f"{datetime.fromisoformat(local):%Y-%m-%d %H:%M:%S %z}",
                utc,
                views.relative(parse_time(utc)),
            )
            for day, local, utc in zip(
                result["weekdays"], result["local_times"], result["times"], strict=True
            )
        ]
        say()
        table(("DAY", f"LOCAL ({result['timezone']})", "UTC", "FROM NOW"), rows)
    if last := result["last_due_at"]:
        say()
        say(f"The last is due {format_local(parse_time(last), result['timezone'])}.")
    for warning in result["warnings"]:
        warn(warning)


def _here(flags: Mapping[str, Any], after: str | None, count: int) -> Preview:
    """The API's answer, from the same code, for someone who has not deployed yet."""
    values, timezone = dict(flags), flags.get("timezone")
    if timezone is None and "rrule" in flags and (timezone := zone_in_rule(flags["rrule"])):
        values["timezone"] = timezone
    if timezone is not None:
        read_flag("--timezone", zone, timezone)
    for name, text in flags.items():
        field = fields_of(ScheduleSpec)[name]
        if field.type == Time:
            values[name] = read_flag(f"--{name}", parse_time, text, timezone)
        elif field.type == Duration:
            seconds = read_flag(f"--{name}", parse_duration, text)
            values[name] = seconds if field.whole and seconds % 1 else math.ceil(seconds)
    start = views.clock.now() if after is None else read_flag("--after", parse_instant, after, timezone)
    schedule = Schedule(**values)
    check_schedule(schedule, start)
    return show_preview(previews.preview(schedule, start, count), schedule.timezone)
