"""Finds the program that does a line's work, behind wrappers such as `nice` and `flock`."""

import re
from dataclasses import dataclass
from getopt import GetoptError, getopt
from posixpath import basename

from duly.importers.shell import Line, read_line

# A wrapper's short options, its long ones, and how many operands come before the wrapped command.
_WRAPPERS = {
    "flock": (
        "sexunoFw:E:",
        "shared exclusive unlock nonblocking nb close no-fork verbose timeout= wait= conflict-exit-code=",
        1,
    ),
    "timeout": ("k:s:v", "kill-after= signal= foreground preserve-status verbose", 1),
    "nice": ("n:0123456789", "adjustment=", 0),
    "ionice": ("c:n:t", "class= classdata= ignore", 0),
    "sudo": ("u:g:EHin", "user= group= login non-interactive", 0),
    "env": ("iu:C:", "ignore-environment unset= chdir=", 0),
    **dict.fromkeys(("chronic", "cronic", "command", "exec", "nohup", "time"), ("ev", "", 0)),
}
_KEYWORDS = ("{", "!", "if", "then", "else", "do")
_SHELLS = ("sh", "bash", "dash")
_PREPARATION = re.compile(r"cd|\.|source|export|set|umask|ulimit|sleep|test|\[\[?|mkdir|exit|for|fi|}")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=", re.ASCII)


@dataclass(frozen=True)
class Program:
    words: list[str]
    skips_if_locked: bool = False


def main_program(line: Line) -> Program:
    """The first command that is more than preparation, such as `cd` or `test`."""
    programs = [program for words in line.commands if (program := _unwrap(words)).words]
    working = [program for program in programs if not _PREPARATION.fullmatch(basename(program.words[0]))]
    return next(iter(working or programs), Program([]))


def _unwrap(words: list[str]) -> Program:
    skips = False
    while words:
        name = basename(words[0])
        if _ASSIGNMENT.match(words[0]) or name in _KEYWORDS:
            words = words[1:]
        elif name in _WRAPPERS:
            short, long, operands = _WRAPPERS[name]
            try:
                options, rest = getopt(words[1:], short, long.split())
            except GetoptError:
                break
            skips |= name == "flock" and _gives_up(dict(options))
            if len(rest) <= operands:
                break
            words = rest[operands:]
            if words[0] in ("-c", "--command"):
                words = ["sh", "-c", *words[1:]]
        elif name in _SHELLS and len(words) > 2 and re.fullmatch(r"-[a-z]*c", words[1]):
            inner = main_program(read_line(words[2], {}))
            return Program(inner.words, skips or inner.skips_if_locked)
        else:
            break
    return Program(words, skips)


def _gives_up(options: dict[str, str]) -> bool:
    """Whether this flock exits at once while an earlier run of the same line holds the lock."""
    if options.keys() & {"-s", "--shared", "-u", "--unlock"}:
        return False
    waits = [options[name] for name in ("-w", "--wait", "--timeout") if name in options]
    no_wait = any(re.fullmatch(r"0+(\.0*)?", wait) for wait in waits)
    return no_wait or bool(options.keys() & {"-n", "--nb", "--nonblocking"})
