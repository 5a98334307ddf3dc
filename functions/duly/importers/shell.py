"""Reads just enough of the shell's grammar to know when a line's words are certain without running it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

_PIECE = re.compile(
    r"""(?P<blank>[ \t]+)
    | (?P<redirect>&>>?|>>|>\||[<>]&|<<<|<<-?|<>|[<>])
    | (?P<operator>&&|\|\||\|&|[;&|()])
    | '(?P<single>[^']*)'
    | "(?P<double>(?:[^"\\]|\\.)*)"
    | \\(?P<escaped>.)
    | \$(?:(?P<name>[A-Za-z_]\w*)|\{(?P<braced>[A-Za-z_]\w*)\})
    | (?P<opaque>`[^`]*`|\$\((?:[^()]|\([^()]*\))*\)|[$`'"\\])
    | (?P<bare>[^ \t;&|()<>'"\\$`]+)""",
    re.VERBOSE | re.ASCII,
)
_IN_DOUBLE_QUOTES = re.compile(
    r"""\\([$`"\\])|\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\})|(`|\$[({\[\d@*#?$!-])""", re.ASCII
)
_COMPUTED = "part of it is worked out by the shell at each run"
_JOINS = {"|": "it is piped", "|&": "it is piped", "(": _COMPUTED, ")": _COMPUTED}


@dataclass
class Line:
    commands: list[list[str]] = field(default_factory=lambda: [[]])
    """The words of each simple command, without redirections. Exact only if there is no doubt."""
    doubts: list[str] = field(default_factory=list)
    """Why the line is more than one program, with fixed arguments, whose output is thrown away."""
    comment: str = ""


def read_line(text: str, variables: Mapping[str, str]) -> Line:
    line = Line()
    redirect = joined_by = ""
    for kind, value in _Scanner(variables, line).tokens(text):
        if kind == "word" and redirect:
            if doubt := _redirection_doubt(redirect, value):
                line.doubts.append(doubt)
            redirect = ""
        elif kind == "word":
            if joined_by:
                line.doubts.append("it is chained to another command")
            line.commands[-1].append(value)
        elif redirect:
            line.doubts.append(_COMPUTED)
        elif kind == "redirect":
            redirect = value
        else:
            # A last `;` or `&` joins nothing.
            if value not in (";", "&") or joined_by or not line.commands[-1]:
                line.doubts.append(_JOINS.get(value, "it is chained to another command"))
            joined_by = value
            line.commands.append([])
    if redirect:
        line.doubts.append("a redirection names no file")
    line.commands = [words for words in line.commands if words]
    return line


def _redirection_doubt(operator: str, target: str) -> str | None:
    if target in ("/dev/null", "/dev/stdout", "/dev/stderr") and not operator.startswith("<<"):
        return None
    if operator.endswith("&") and target in ("1", "2", "-"):
        return None
    return "it reads a file" if operator.startswith("<") else "it saves a file"


class _Scanner:
    def __init__(self, variables: Mapping[str, str], line: Line) -> None:
        self._variables = variables
        self._line = line
        self._word: str | None = None
        self._unquoted = ""

    def tokens(self, text: str) -> Iterator[tuple[str, str]]:
        for piece in _PIECE.finditer(text):
            kind = piece.lastgroup or ""
            value = piece[kind]
            starts_word = piece.start() == 0 or (self._word is None and text[piece.start() - 1] in " \t;&|")
            if kind == "bare" and starts_word and value.startswith("#"):
                self._line.comment = text[piece.start() :].strip("# \t")
                break
            if kind in ("blank", "redirect", "operator"):
                if kind == "redirect" and value[0] != "&" and re.fullmatch(r"\d", self._unquoted):
                    # A lone digit before the arrow is a file descriptor.
                    self._word = None if self._word == self._unquoted else self._word
                yield from self._end_word()
                if kind != "blank":
                    yield kind, value
            elif kind in ("name", "braced"):
                first, *others = re.split(r"[ \t]+", self._lookup(value))
                self._add_unquoted(first)
                for other in others:
                    yield from self._end_word()
                    self._add_unquoted(other)
            elif kind == "bare":
                if re.search(r"[{}]", value) or (self._word is None and value.startswith("~")):
                    self._line.doubts.append(_COMPUTED)
                self._add_unquoted(value)
            else:
                if kind == "opaque":
                    self._line.doubts.append(_COMPUTED if value[0] in "$`" else "a quote is not closed")
                self._add(_IN_DOUBLE_QUOTES.sub(self._expand, value) if kind == "double" else value)
        yield from self._end_word()

    def _add(self, text: str) -> None:
        self._word = (self._word or "") + text

    def _add_unquoted(self, text: str) -> None:
        if text:
            self._add(text)
            self._unquoted += text

    def _end_word(self) -> Iterator[tuple[str, str]]:
        if self._word is not None:
            # No file is named like a URL or a query, so the shell leaves such a pattern as it is.
            if re.search(r"[*?\[]", self._unquoted) and not re.search(r"://|\?\w+=", self._word):
                self._line.doubts.append("it has a file name pattern")
            yield "word", self._word
        self._word, self._unquoted = None, ""

    def _expand(self, match: re.Match[str]) -> str:
        if match[4]:
            self._line.doubts.append(_COMPUTED)
            return match[4]
        return match[1] or self._lookup(match[2] or match[3])

    def _lookup(self, name: str) -> str:
        if name not in self._variables:
            self._line.doubts.append(f"${name} is not set in the crontab")
        return self._variables.get(name, f"${name}")
