"""YAML that holds only what JSON can, and is refused where it could be read in two ways."""

import re
import sys
from collections.abc import Callable, Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import yaml

from duly.core.errors import Invalid, TooLarge
from duly.formats import limits
from duly.formats.exact_json import Spelled, parse_json
from duly.formats.text import hint_for, line_at

if TYPE_CHECKING:
    from yaml import SafeDumper as _FastDumper
    from yaml import SafeLoader as _FastLoader
else:
    _FastDumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    _FastLoader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)

Place = tuple[str, ...]
"""The keys that lead to a value."""
Typing = Callable[[Place], type | None]
"""The type that a place is known to hold, `str` or `bool`, which settles how an unquoted word reads."""

_TAG = "tag:yaml.org,2002:"
# JSON's own scalars. YAML 1.1 would also read `no` as false, 09:30 as 570 and 0123 as 83.
_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"-?(?:0|[1-9][0-9]*)",
    "float": r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?",
    "merge": r"<<",
}
# Written as escapes: YAML folds the line breaks among these, and the rest reorder what a reviewer sees.
_ESCAPED = re.compile("[\x85\u2028-\u202e\u2066-\u2069]")
# libyaml escapes every emoji, and differs in an empty or very long key and after a text's final blank line.
_SPELT_OTHERWISE = re.compile(r"\\|'':|\n[ :-]*+\? |\n\.\.\.\n")
_SWITCHES = {"yes": True, "on": True, "no": False, "off": False}
_KIND_OF_WORD = re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _SCALARS.items()))
# `(?>` is for Python before 3.11.5, as in exact_json.py.
_NO_BREAK_SPACE = re.compile(r"(?:\A|[\r\n]) *+(?>- ++)*+(?:[\w-]++:|-)?\xa0")


class _Style(yaml.representer.SafeRepresenter, yaml.resolver.Resolver):
    """Quotes whatever either this reader or YAML 1.1 would not take for text."""

    def ignore_aliases(self, data: object) -> bool:
        return True


class _Dumper(_Style, yaml.SafeDumper):
    pass


for _name, _pattern in _SCALARS.items():
    _Style.add_implicit_resolver(_TAG + _name, re.compile(rf"(?:{_pattern})\Z"), None)


def parse_yaml(text: str, typing: Typing = lambda place: None) -> Any:
    """Only what JSON can hold. Keys, dates and times stay as they are written."""
    documents = list(islice(yaml_documents(text, typing), 2))
    if len(documents) > 1:
        raise _at(documents[1][0], "a second document starts here; merge the two, or use two files")
    return documents[0][1] if documents else None


def yaml_documents(text: str, typing: Typing) -> Iterator[tuple[int, Any]]:
    """The first line and the value of each document that is not empty."""
    try:
        for line, node in _Composer(text).documents():
            if (value := _value(node, (), typing)) is not None:
                yield line, value
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(text, error) from None
    except yaml.reader.ReaderError as error:
        code = error.character
        line = text.count("\n", 0, max(text.find(chr(code)), 0)) + 1
        raise Invalid(f"line {line} has the control character U+{code:04X}; remove it") from None
    except RecursionError:
        raise Invalid("it is nested too deeply") from None


def yaml_events(text: str) -> Iterator[Any]:
    events: Iterator[Any] = yaml.parse(text, _FastLoader)
    return events


def _syntax_error(text: str, error: yaml.MarkedYAMLError) -> Invalid:
    mark = error.problem_mark or error.context_mark
    line, column, position = (mark.line, mark.column, mark.index) if mark else (0, 0, 0)
    rest = line_at(text, position)
    # It joins its line to the next, so the parser complains further down.
    if found := _NO_BREAK_SPACE.search(text, 0, position - column + len(rest)):
        number = max(text.count(end, 0, found.end()) for end in "\r\n") + 1
        return Invalid(f"line {number} has a no-break space; replace it with a plain one")
    return _at(line + 1, f"not valid YAML ({error.problem}){hint_for(rest, column)}")


def _at(line: int, cause: str) -> Invalid:
    return Invalid(f"line {line}: {cause}")


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _unsupported(tag: str, line: int) -> Invalid:
    return _at(
        line, f"the tag {tag.removeprefix(_TAG)} is not supported; put a value that starts with ! in quotes"
    )


class _Word(NamedTuple):
    """A scalar that need not be text. Its place decides, and through aliases it can have several."""

    text: str
    kind: str
    line: int


_Node = str | _Word | list[Any] | dict[str | None, Any]
"""A mapping keeps the mappings that it merges under the key None."""


class _Composer:
    """Makes a small tree from the parser's events, and counts what it expands to.

    PyYAML's own tree takes a kilobyte a value, cannot be stopped at a limit, and overflows the C stack.
    """

    def __init__(self, text: str) -> None:
        self._next: Callable[[], Any] = _FastLoader(text).get_event
        self._size = limits.Expansion()
        self._anchors: dict[str, tuple[_Node, int, int] | None] = {}

    def documents(self) -> Iterator[tuple[int, _Node]]:
        while not isinstance(event := self._next(), yaml.StreamEndEvent):
            if isinstance(event, yaml.NodeEvent):
                self._anchors.clear()
                yield _line(event), self._node(event, ())

    def _node(self, event: Any, place: Place, *, is_key: bool = False) -> _Node:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event)
        size = self._size
        if anchor := event.anchor:
            if anchor in self._anchors:
                raise _at(_line(event), f"the anchor &{anchor} is set twice; rename one")
            self._anchors[anchor] = None
        values, characters = size.values, size.characters
        node: _Node
        if isinstance(event, yaml.ScalarEvent):
            size.add(0 if is_key else 1, len(event.value))
            node = _scalar(event)
        else:
            size.add(1, 0)
            is_mapping = isinstance(event, yaml.MappingStartEvent)
            if event.tag not in (None, "!", _TAG + ("map" if is_mapping else "seq")):
                raise _unsupported(event.tag, _line(event))
            node = self._mapping(place) if is_mapping else self._sequence(place)
        if anchor:
            self._anchors[anchor] = node, max(size.values - values, 1), size.characters - characters
        return node

    def _alias(self, event: Any) -> _Node:
        if not (anchored := self._anchors.get(event.anchor)):
            raise _at(
                _line(event),
                f"the alias *{event.anchor} has no finished anchor above it; set one, or put it in quotes",
            )
        node, values, characters = anchored
        try:
            self._size.add(values, characters)
        except TooLarge as error:
            raise _at(_line(event), f"its aliases expand too far: {error}") from None
        return node

    def _sequence(self, place: Place) -> list[Any]:
        items: list[_Node] = []
        while not isinstance(event := self._next(), yaml.SequenceEndEvent):
            items.append(self._node(event, (*place, str(len(items)))))
        return items

    def _mapping(self, place: Place) -> dict[str | None, Any]:
        entries: dict[str | None, Any] = {}
        lines: dict[str, int] = {}
        while not isinstance(event := self._next(), yaml.MappingEndEvent):
            key, line = self._node(event, place, is_key=True), _line(event)
            if not isinstance(key, str | _Word):
                raise _at(line, "a key must be text; put a value that starts with {{ in quotes")
            if isinstance(key, _Word) and key.kind == "merge":
                merged = self._node(self._next(), place)
                sources = merged if isinstance(merged, list) else [merged]
                if not all(isinstance(source, dict) for source in sources):
                    raise _at(line, "<< takes a mapping, or a list of them")
                entries.setdefault(None, []).extend(sources)
                continue
            name = sys.intern(key if isinstance(key, str) else key.text)
            if name in lines:
                path = ".".join((*place, name))
                raise _at(line, f"{path} is already on line {lines[name]}; remove or rename one")
            lines[name] = line
            entries[name] = self._node(self._next(), (*place, name))
        return entries


def _scalar(event: Any) -> str | _Word:
    text: str = event.value
    if event.tag not in (None, "!"):
        kind = event.tag.removeprefix(_TAG)
    else:
        kind = event.implicit[0] and (match := _KIND_OF_WORD.fullmatch(text)) and match.lastgroup
    return _Word(text, kind, _line(event)) if kind and kind != "str" else text


def _value(node: _Node, place: Place, typing: Typing) -> Any:
    if isinstance(node, str):
        is_switch = len(node) <= len("yes") and node.lower() in _SWITCHES and typing(place) is bool
        return _SWITCHES[node.lower()] if is_switch else node
    if isinstance(node, list):
        return [_value(each, (*place, str(index)), typing) for index, each in enumerate(node)]
    if isinstance(node, dict):
        mapping: dict[str, Any] = {}
        for source in reversed(node.get(None, ())):
            mapping |= _value(source, place, typing)
        for key, each in node.items():
            if key is not None:
                mapping[key] = _value(each, (*place, key), typing)
        return mapping
    if node.kind not in _SCALARS:
        raise _unsupported(node.kind, node.line)
    if node.kind == "null":
        return None
    wanted = typing(place)
    if wanted is str or node.kind == "merge" or (wanted is bool and node.text.lower() in _SWITCHES):
        return _value(node.text, place, typing)
    try:
        return parse_json(node.text.lower() if node.kind == "bool" else node.text)
    except Invalid as error:
        raise _at(node.line, error.cause) from None


def _represent_text(dumper: _Style, text: str) -> yaml.ScalarNode:
    style = '"' if _ESCAPED.search(text) else "|" if "\n" in text else None
    return dumper.represent_scalar(_TAG + "str", text, style)


def _represent_float(dumper: _Style, number: float) -> yaml.ScalarNode:
    # PyYAML would write 1e+20 as 1.0e+20, which is then another payload.
    text = number.text if isinstance(number, Spelled) else repr(number)
    return dumper.represent_scalar(_TAG + "float", text)


_Style.add_representer(str, _represent_text)
_Style.add_representer(Spelled, _represent_float)
_Style.add_representer(float, _represent_float)


class _QuickDumper(_Style, _FastDumper):
    """The same, with libyaml's emitter, which takes a fifth of the time."""


def format_yaml(value: object) -> str:
    for dumper in (_QuickDumper, _Dumper):
        text = yaml.dump(value, Dumper=dumper, sort_keys=False, allow_unicode=True, width=10_000)
        if not _SPELT_OTHERWISE.search(text):
            break
    return _ESCAPED.sub(lambda match: f"\\u{ord(match[0]):04X}", text)
