"""A crontab as jobs: plain curl and wget lines call their URL, and every other line goes to `duly work`."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from posixpath import dirname, split

from duly.core.errors import Invalid, TooLarge
from duly.core.schedule.checks import check_schedule
from duly.core.schedule.definition import Schedule
from duly.core.schedule.times import format_time
from duly.formats import limits
from duly.formats.jobsfile import Command
from duly.importers.crontab_syntax import Entry, is_entry, read_entry, read_variable
from duly.importers.curl import read_curl
from duly.importers.names import name_of_command, name_of_url, short_hash
from duly.importers.programs import main_program
from duly.importers.request import KEEP_ON_HOST, NotPlain, Request, job_fields, request_warnings
from duly.importers.result import (
    LONGEST_DESCRIPTION,
    LONGEST_OWNER,
    Check,
    Document,
    Import,
    Refused,
    Verdict,
    present,
    shorten,
)
from duly.importers.shell import Line, read_line
from duly.importers.wget import read_wget

# Cron never stops a command, so it gets the longest timeout there is. The heartbeat notices a dead host.
COMMAND_TIMEOUT = "7d"
HEARTBEAT_TIMEOUT = "10m"

_READERS = {"curl": read_curl, "wget": read_wget}
_TOOL_FOLDERS = ("", "/bin", "/usr/bin", "/usr/local/bin", "/opt/homebrew/bin", "/snap/bin")
_POSIX_SHELLS = ("sh", "bash", "dash", "ash", "ksh")
_CHANGES_REQUESTS = re.compile(r"(?i:\w+_proxy)|CURL_(HOME|CA_BUNDLE)|WGETRC|SSL_CERT_\w+|BASH_ENV|IFS")
# These only steer cron. MAILTO is not among them, because a command may mail its report to $MAILTO.
_SETTINGS = ("CRON_TZ", "RANDOM_DELAY")
_NOT_A_DESCRIPTION = re.compile(r"\W*|m(in\w*)?\s+h(our)?\s+(dom|day).*|[|.*].*|[A-Z_]+=.*", re.IGNORECASE)
# A NUL, or a byte that was not UTF-8.
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")


@dataclass(frozen=True, kw_only=True)
class Options:
    timezone: str
    now: float
    system: bool = False
    queue: str | None = None
    start: int | None = None
    private_urls: bool = False


def import_crontab(text: str, check: Check, options: Options) -> Import:
    """Raises `Invalid` for a bad queue, or a file that is empty or too large. A bad line is only refused."""
    # Not read as "no jobs": that is what a failed `crontab -l` leaves, and --prune would act on it.
    if not text.strip():
        raise Invalid("the crontab is empty; check whose it is with `crontab -l`")
    if options.queue is not None:
        try:
            check({"schedule": {"cron": "@daily"}, **_queue_fields(options.queue, skips=False)})
        except Invalid as error:
            raise Invalid(error.cause, "--queue") from None
    reader = _Reader(check, options)
    for number, line in enumerate(_lines(text), 1):
        reader.read(f"line {number}", line)
    if any(verdict.kind == "http" for verdict in reader.result.verdicts):
        reader.result.warnings.append(
            "the HTTP jobs' requests will now come from AWS, not from this host. That matters to an "
            f"allow-list, to dynamic DNS and to a name that only your network resolves; {KEEP_ON_HOST}"
        )
    return reader.result


def _lines(text: str) -> list[str]:
    """Refuses a file that is past a limit before any job is made from it."""
    lines = re.split(r"\r{0,3}\n|\r", text, maxsplit=limits.ENTRIES)
    if len(lines) > limits.ENTRIES and lines[-1]:
        raise limits.too_many("lines", limits.ENTRIES)
    lines = [line.lstrip(" \t\ufeff") for line in lines]
    size, lengths, environment = limits.Expansion(), dict[str, int](), 0
    for number, line in enumerate(lines, 1):
        if len(line) > limits.CRONTAB_LINE:
            raise TooLarge(
                f"line {number} is longer than {limits.CRONTAB_LINE:,} characters, which is the limit; "
                "move its command to a script"
            )
        if variable := read_variable(line):
            length = sum(map(len, variable))
            environment += length - lengths.get(variable[0], 0)
            lengths[variable[0]] = length
        elif line and not line.startswith("#"):
            # Each job gets its own copy of the variables above it, and another of each that it names.
            named = sum(lengths.get(name, 0) for name in re.findall(r"\$\{?(\w+)", line))
            try:
                size.add(len(lengths), environment + named)
            except TooLarge as error:
                raise TooLarge(f"line {number}: its variables expand too far: {error}") from None
    return lines


@dataclass
class _Reader:
    check: Check
    options: Options
    result: Import = field(default_factory=Import)
    variables: dict[str, str] = field(default_factory=dict)
    comments: list[str] = field(default_factory=list)
    seen: Counter[str] = field(default_factory=Counter)

    def read(self, source: str, line: str) -> None:
        if line.startswith("#"):
            # A lost letter is harmless in a comment. In a command it could name another file.
            self._comment(source, re.sub("[\udc80-\udcff]", "\ufffd", line.strip("# \t")))
            return
        if line.strip():
            try:
                verdict = self._variable(source, line) or self._job(source, line)
            except Refused as refusal:
                verdict = Verdict(source, "refused", detail=str(refusal))
            self.result.verdicts.append(verdict)
        self.comments = []

    def _comment(self, source: str, text: str) -> None:
        if is_entry(text):
            self.result.verdicts.append(Verdict(source, "left out", detail="it is commented out"))
            self.comments = []
        elif not _NOT_A_DESCRIPTION.fullmatch(text):
            self.comments.append(text)

    def _variable(self, source: str, line: str) -> Verdict | None:
        if not (variable := read_variable(line)):
            return None
        name, value = variable
        if name != "LOGNAME":  # Cron sets it itself, whatever the crontab says.
            self.variables[name] = value
        return Verdict(source, "variable", detail=name, warnings=tuple(_variable_warnings(name, value)))

    def _job(self, source: str, text: str) -> Verdict:
        entry = read_entry(text, self.options.system)
        line = read_line(entry.command, self.variables)
        if any(_NOT_TEXT.search(part) for part in (text, *self._environment().values())):
            raise Refused("it, or a variable above it, has bytes that are not UTF-8 text; save it as UTF-8")
        schedule = self._schedule(entry.cron)
        warnings = list(entry.warnings)
        try:
            request = self._request(entry, line)
            fields = job_fields(request, self.options.private_urls)
            self.check({"schedule": schedule, **fields})
        except (NotPlain, Invalid) as reason:
            if self.options.queue is None:
                because = f" ({reason})" if str(reason) else ""
                detail = f"it needs a host{because}; pass --queue to run it by duly work"
                return Verdict(source, "refused", detail=detail, warnings=entry.warnings)
            program = main_program(line)
            job_id = self._id(name_of_command(program.words), entry)
            fields = _queue_fields(self.options.queue, program.skips_if_locked)
            self.result.commands[job_id] = Command(
                run=entry.command, user=entry.user, env=self._environment(), stdin=entry.stdin
            )
            detail = f"not an HTTP job: {reason}" if str(reason) else ""
            verdict = Verdict(source, "shell", job_id, detail, tuple(warnings))
        else:
            job_id = self._id(name_of_url(request.url), entry)
            verdict = Verdict(source, "http", job_id, warnings=(*warnings, *request_warnings(request)))
        fields |= present(overlap="skip" if entry.single else None)
        self.result.jobs[job_id] = {"schedule": schedule, **fields, **self._habits(line.comment)}
        return verdict

    def _schedule(self, cron: str) -> Document:
        timezone = self.variables.get("CRON_TZ", "").removeprefix(":") or self.options.timezone
        start = self.options.start
        try:
            check_schedule(Schedule(cron=cron, timezone=timezone, start=start), self.options.now)
        except Invalid as error:
            raise Refused(f"CRON_TZ: {error.cause}" if "timezone" in error.field else error.cause) from None
        return present(cron=cron, timezone=timezone, start=None if start is None else format_time(start))

    def _request(self, entry: Entry, line: Line) -> Request:
        words = line.commands[0] if line.commands else [""]
        folder, tool = split(words[0])
        if tool not in _READERS:
            wrapped = any(split(word)[1] in _READERS for command in line.commands for word in command)
            raise NotPlain("it does more than make a request" if wrapped else "")
        if line.doubts:
            raise NotPlain(line.doubts[0])
        if entry.stdin is not None:
            raise NotPlain("a % gives it input")
        if folder not in _TOOL_FOLDERS:
            raise NotPlain(f"the {tool} in {dirname(words[0])} may be a script of your own")
        if split(self.variables.get("SHELL", "sh"))[1] not in _POSIX_SHELLS:
            raise NotPlain("its SHELL has its own quoting rules")
        for name, value in self.variables.items():
            if value and _CHANGES_REQUESTS.fullmatch(name) and name.lower() != "no_proxy":
                raise NotPlain(f"{name} can change its request")
        return _READERS[tool](words[1:])

    def _environment(self) -> dict[str, str]:
        return {name: value for name, value in self.variables.items() if name not in _SETTINGS}

    def _id(self, name: str, entry: Entry) -> str:
        parts = (
            entry.cron,
            self.variables.get("CRON_TZ"),
            entry.user,
            entry.command.strip(),
            entry.trimmed_stdin,
        )
        job_id = f"{name}-{short_hash(*(part or '' for part in parts))}"
        self.seen[job_id] += 1
        # Cron runs a repeated line twice.
        return job_id if self.seen[job_id] == 1 else f"{job_id}-{self.seen[job_id]}"

    def _habits(self, comment: str) -> Document:
        delay = self.variables.get("RANDOM_DELAY", "")
        return present(
            jitter=f"{int(delay)}m" if re.fullmatch(r"0*[1-9]\d{0,2}", delay, re.ASCII) else 0,
            owner=shorten(self.variables.get("MAILTO", ""), LONGEST_OWNER),
            description=shorten(" ".join([*self.comments, comment]), LONGEST_DESCRIPTION),
            tags={"source": "crontab"},
        )


def _queue_fields(queue: str, skips: bool) -> Document:
    return present(
        target={"type": "sqs", "arn": queue},
        completion="callback",
        timeout=COMMAND_TIMEOUT,
        heartbeat_timeout=HEARTBEAT_TIMEOUT,
        start_required=True,
        retry={"max_attempts": 1},
        overlap="skip" if skips else None,
    )


def _variable_warnings(name: str, value: str) -> Iterator[str]:
    if name == "CRON_TZ" and value:
        yield "the jobs below take this zone, as in cronie; Debian's cron ignores it, so check which you had"
    if name == "LOGNAME":
        yield "cron does not let a crontab change LOGNAME, so the import leaves it out too"
    if name == "TZ":
        yield "TZ reaches the commands but does not move their schedules; CRON_TZ does"
    if name == "MAILTO" and value:
        yield "it becomes the owner of the jobs below; Duly keeps their output in history and mails nothing"
    if re.search(r"\$[{A-Za-z]|(^|:)~/", value):
        yield "cron does not expand $ or ~ in a variable's value, so the value is kept as it is written"
    if re.search(r"\s#", value):
        yield "cron reads the # and what follows it as part of the value; move a comment to its own line"
