"""An explanation, and how its times and commands are written."""

from dataclasses import dataclass

from duly.core.model.job import Job, JobRef
from duly.core.model.run import Run
from duly.core.schedule.times import format_time, local_time


@dataclass(frozen=True)
class Explanation:
    code: str
    summary: str
    next_step: str
    rerun_safe: bool | None = None
    """None where there is nothing to rerun."""
    run: Run | None = None


def command_line(namespace: str, *words: str) -> str:
    # Ids and times hold nothing that a shell would read.
    flag = () if namespace == "default" else ("--namespace", namespace)
    return " ".join(("duly", *words, *flag))


class Voice:
    """Writes times in the job's zone, and commands for its namespace."""

    def __init__(self, ref: JobRef, job: Job | None, now: float) -> None:
        self.ref, self.now = ref, now
        self.timezone = job.spec.schedule.timezone if job else "UTC"

    def clock(self, time: float, since: float | None = None) -> str:
        """With its date, unless that is today's, or that of the start of the span which it ends."""
        moment = local_time(time, self.timezone)
        text = f"{moment:%H:%M:%S}" if moment.second else f"{moment:%H:%M}"
        understood = local_time(self.now if since is None else since, self.timezone).date()
        return text if moment.date() == understood else f"{moment:%Y-%m-%d} {text}"

    def time(self, time: float) -> str:
        return f"{self.clock(time)} {self.timezone}"

    def command(self, verb: str, *arguments: str) -> str:
        return self.in_namespace(verb, self.ref.id, *arguments)

    def in_namespace(self, *words: str) -> str:
        return command_line(self.ref.namespace, *words)

    def backfill(self, first: int, last: int, *, force: bool) -> str:
        span = ("--start", format_time(first), "--end", format_time(last))
        return self.command("backfill", *span, *(("--force",) if force else ()))
