"""Options that choose among the runs and occurrences of all jobs."""

import re
from dataclasses import dataclass
from typing import Annotated

from duly.cli.options import option, read_flag
from duly.cli.output import views
from duly.cli.output.terminal import Failure
from duly.core.schedule.times import format_time, parse_duration, parse_instant


def time_or_ago(flag: str, text: str | None) -> str | None:
    """A time is checked here, so that a refusal names the flag. A duration counts back from now."""
    if text is None:
        return None
    if re.match(r"\d{4}-|\d{8}[T ]", text):
        read_flag(flag, parse_instant, text)
        return text
    return format_time(
        max(0, int(views.clock.now() - read_flag(flag, parse_duration, text.removesuffix(" ago"))))
    )


@dataclass
class OfJobs:
    prefix: Annotated[str | None, option("--prefix", metavar="TEXT", help="Jobs whose ids start so.")] = None
    owner: Annotated[str | None, option("--owner", metavar="TEXT", help="Jobs with this owner.")] = None
    tag: Annotated[str | None, option("--tag", metavar="KEY[=VALUE]", help="Jobs with this tag.")] = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value == "":
                raise Failure(f"--{name} is empty; give a value, or leave the option out")


@dataclass
class InWindow(OfJobs):
    since: Annotated[
        str | None, option("--since", metavar="TIME", help="Due from a time, or in the last 2h or 3d.")
    ] = None
    until: Annotated[
        str | None, option("--until", metavar="TIME", help="Due up to a time, or up to 2h or 3d ago.")
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.since, self.until = time_or_ago("--since", self.since), time_or_ago("--until", self.until)
