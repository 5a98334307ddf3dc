"""The jobs files that one command is given, gathered by the namespace that they are for."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple

import typer

from duly.cli.options import option
from duly.cli.output.terminal import Failure, counted, error
from duly.cli.task_source import TaskSource, names_tasks
from duly.core.suggestions import did_you_mean
from duly.formats import jobsfile
from duly.formats.jobsfile import Source
from duly.wire.named import NAMED_KINDS

Files = Annotated[
    list[str],
    typer.Argument(
        metavar="FILE...", help="YAML or JSON, - for standard input, or tasks as in app.tasks:tasks."
    ),
]
Vars = Annotated[
    list[str] | None, option("--var", metavar="NAME=VALUE", help="Set one of a file's vars. Repeatable.")
]

_MOST_ERRORS = 50


class Fault(NamedTuple):
    """What is wrong with one entry, such as a job."""

    kind: str
    name: str
    field: str
    cause: str
    is_reference: bool = False
    """All that is wrong is that it names something which does not exist."""


def read_sources(paths: Sequence[str], settings: Sequence[str] | None) -> list[Source]:
    given: dict[str, str] = {}
    for setting in settings or ():
        # No message repeats a value, which may be a credential.
        name, has_value, value = setting.partition("=")
        if not (name and has_value):
            raise Failure("--var: give a name, = and a value, as in --var HOST=example.com")
        if given.setdefault(name, value) != value:
            raise Failure(f"--var: {name} is given twice; keep one")
    sources = [
        TaskSource(path) if names_tasks(path) else jobsfile.load(path, given) for path in dict.fromkeys(paths)
    ]
    declared = [name for source in sources for name in source.variables]
    for name in given:
        if name not in declared:
            fix = did_you_mean(name, declared) or "add it under `vars:`, or leave the option out"
            raise Failure(f"--var: no file declares {name}; {fix}")
    return sources


@dataclass
class Stated:
    """All that the files say about one namespace."""

    sources: list[Source] = field(default_factory=list)
    entries: dict[str, dict[str, dict[str, Any]]] = field(default_factory=dict)
    """By kind, and then by name. A job carries its file's label."""
    errors: list[str] = field(default_factory=list)
    _origins: dict[tuple[str, str], Source] = field(default_factory=dict)

    @property
    def labels(self) -> list[str]:
        return list(dict.fromkeys(filter(None, (source.file.managed_by for source in self.sources))))

    def add(self, source: Source) -> None:
        file = source.file
        self.sources.append(source)
        label = {"managed_by": file.managed_by} if file.managed_by else {}
        sections = {kind.noun: file.named.get(kind.plural, {}) for kind in NAMED_KINDS} | {"job": file.jobs}
        for kind, section in sections.items():
            entries = self.entries.setdefault(kind, {})
            for name, entry in section.items():
                if name not in entries:
                    entries[name] = entry | label if kind == "job" else entry
                    self._origins[kind, name] = source
                # Files that must each apply alone may all declare the flow that they share.
                elif kind == "job" or entries[name] != entry:
                    cause = f"it is also in {self._origins[kind, name].path}; keep it in one file"
                    self.errors.append(self.describe(Fault(kind, name, "", cause), source))
        # `duly work` takes an attempt before it runs a command, and the API never sees the commands.
        jobs = self.entries["job"]
        for name in (name for each in self.sources for name in each.file.commands):
            if jobs.get(name, {}).get("completion") == "callback":
                jobs[name] = {"start_required": True} | jobs[name]
        for name, job in file.jobs.items():
            if label and job.get("managed_by") not in (None, file.managed_by):
                fault = Fault("job", name, "managed_by", "it differs from the file's; remove one of them")
                self.errors.append(self.describe(fault, source))

    def describe(self, fault: Fault, source: Source | None = None) -> str:
        source = source or self._origins.get((fault.kind, fault.name), self.sources[0])
        text = ": ".join(filter(None, (f"{fault.kind} {fault.name}", fault.field, fault.cause)))
        return source.describe(text, source.place_of(f"{fault.kind}s", fault.name, fault.field))


def by_namespace(sources: Iterable[tuple[str, Source]]) -> dict[str, Stated]:
    gathered: dict[str, Stated] = {}
    for namespace, source in sources:
        gathered.setdefault(namespace, Stated()).add(source)
    return gathered


def refuse(errors: Sequence[str], outcome: str = "") -> None:
    """Ends the command if there are any."""
    for line in errors[:_MOST_ERRORS]:
        error(line)
    if errors:
        shown = f" ({_MOST_ERRORS} shown)" if len(errors) > _MOST_ERRORS else ""
        raise Failure(f"{counted(len(errors), 'problem')}{shown}; {outcome}".removesuffix("; "))
