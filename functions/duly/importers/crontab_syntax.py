"""Cuts a crontab's lines up as Debian cron does."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from duly.core.errors import Invalid
from duly.core.schedule.cron.parse import parse
from duly.core.schedule.times import quoted
from duly.formats.text import decode
from duly.importers.result import Refused
from duly.importers.user_column import USER, user_column_warnings

_VARIABLE = re.compile(r"""(?:([A-Za-z_][\w.-]*)|"([^"=]+)"|'([^'=]+)')[ \t]*=[ \t]*(.*)""", re.ASCII)
_USUAL_USERS = ("root", "www-data", "nobody", "postgres", "apache", "ubuntu", "ec2-user")
_SIXTH_FIELD = re.compile(r"[\d*?][\d*?/,#L-]*|((SUN|MON|TUE|WED|THU|FRI|SAT)[,-]?)+")


@dataclass(frozen=True)
class Entry:
    cron: str
    user: str | None
    command: str
    stdin: str | None
    trimmed_stdin: str | None
    """Without the blanks that end the line, which must not change a job's id."""
    warnings: tuple[str, ...]
    single: bool
    """OpenBSD's -s: it does not start while the one before it is still at work."""


def decode_crontab(data: bytes) -> str:
    """Cron reads bytes, so one line in an old encoding must not cost the rest of the file."""
    return decode(data, errors="surrogateescape")


def read_variable(line: str) -> tuple[str, str] | None:
    if not (match := _VARIABLE.fullmatch(line)):
        return None
    value = match[4].rstrip(" \t")
    if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":
        value = value[1:-1]
    return match[1] or match[2] or match[3], value


def read_entry(line: str, system: bool) -> Entry:
    # In cronie a leading dash only keeps the job out of the log.
    whole = line.removeprefix("-")
    line = whole.rstrip(" \t")
    count = 1 if line.startswith("@") else 5
    words = re.split(r"[ \t]+", line, maxsplit=count + system)
    cron, rest = " ".join(words[:count]), words[count:]
    if cron.lower() == "@reboot":
        raise Refused("@reboot has no due time; start it from a systemd unit on the host instead")
    if not re.match(r"[\d*@~]", line):
        raise Refused("it is not a job, a variable or a comment; put # before it, or join it to its line")
    if len(words) >= count:
        _check_cron(cron)
    if len(rest) <= system or not rest[-1]:
        raise Refused(f"it is too short; write five time fields, {'a user, ' * system}then the command")
    first = rest[0].split(maxsplit=1)[0] if rest[0].strip() else ""
    if count == 5 and _SIXTH_FIELD.fullmatch(first):
        raise Refused("it has more than five time fields, which cron does not allow; remove the extra one")
    if system and not USER.fullmatch(rest[0]):
        raise Refused("its user column is not a user's name; leave out --system for a user's own crontab")
    if not system and first in _USUAL_USERS and re.match(r"\S+\s+(-[nqs]+\s+)*[^-\s]", rest[0]):
        raise Refused(f"its command starts with the user {first}; pass --system to read a user column")

    # Of the flags of cronie and the BSDs, -n and -q only change what is mailed and logged.
    text = re.sub(r"^(-[nqs]+[ \t]+)+", "", rest[-1])
    flags = rest[-1].removesuffix(text)
    if text.startswith("-"):
        fix = "leave out --system, or check its flags" if system else "check its flags"
        raise Refused(f"its command starts with {quoted(text.split()[0])}; {fix}: cron knows -n, -q and -s")
    command, trimmed_stdin = _split_percent(text)
    # Cron passes on the blanks that end the line, as part of the input.
    stdin = _split_percent(text + whole[len(line) :])[1]
    if not command.strip() or command.startswith("#"):
        raise Refused("it has no command; add one, or remove the line")
    if (len(line) - len(line.rstrip("\\"))) % 2:
        raise Refused("it ends in a backslash, but cron does not join lines; put the command on one line")
    user = rest[0] if system else None
    warnings = (*user_column_warnings(user, command), *_warnings(cron, rest[-1], stdin))
    return Entry(cron, user, command, stdin, trimmed_stdin, warnings, "s" in flags)


def is_entry(text: str) -> bool:
    """Whether a comment is a job that somebody switched off."""
    try:
        read_entry(text, system=False)
    except Refused as refusal:
        return text.startswith("@reboot") or "--system" in str(refusal)
    return True


def _check_cron(cron: str) -> None:
    try:
        if len(cron.split()) not in (1, 5):  # A blank that cron does not know, such as a no-break space.
            raise Invalid(f"{quoted(cron)} has a character that cron cannot read; retype it in plain ASCII")
        parse(cron)
    except Invalid as error:
        raise Refused(error.cause) from None


def _split_percent(text: str) -> tuple[str, str | None]:
    """The first bare % ends the command. What follows is its input, with each further % a new line."""
    match = re.fullmatch(r"((?:\\.|[^%])*+)(?:%(.*))?", text, re.DOTALL)
    assert match
    command = re.sub(r"\\(.)", lambda each: each[1] if each[1] in "%\\" else each[0], match[1])
    if match[2] is None:
        return command, None
    stdin = re.sub(r"\\?%", lambda each: "\n" if each[0] == "%" else "%", match[2])
    return command, stdin if not stdin or stdin.endswith("\n") else f"{stdin}\n"


def _warnings(cron: str, text: str, stdin: str | None) -> Iterator[str]:
    if stdin is not None:
        yield (
            "cron ends the command at its first %, and passes the rest as input. "
            r"So does the import; if that is a slip, write \%"
        )
    if "\\\\" in text:
        yield r"\\ was read as one backslash, as Debian's cron does; cronie keeps both"
    backwards = any(int(low) > int(high) for low, high in re.findall(r"(\d+)-(\d+)", cron))
    if backwards or re.search(r"[?#]|\dW|(?<![A-Za-z])L|(?i:-sun)|(^|[ ,])\d+/", cron):
        yield "cron daemons differ on this schedule and some never run it; check it with duly preview"
