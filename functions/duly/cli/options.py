"""The options that every command shares, and the deployment that they name."""

import inspect
import os
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, is_dataclass, make_dataclass
from functools import cached_property, wraps
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar, get_args, get_origin

import typer

from duly.cli.output.terminal import Failure, note, print_json, say, warn
from duly.client import LOCAL_URL, Client, DulyError
from duly.client.transport import is_loopback
from duly.core.errors import Invalid
from duly.wire.fields import Duration, Field, Time

if TYPE_CHECKING:
    import boto3

_T = TypeVar("_T")
_METAVARS = {Duration: "DURATION", Time: "TIME", int: "N", float: "N", str: "TEXT"}


def option(*names: str, help: str, panel: str | None = None, **more: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel=panel, show_default=False, **more)


def _connection(*names: str, help: str, **more: Any) -> Any:
    return option(*names, help=help, panel="Connection", **more)


AsJson = Annotated[bool, option("--json", help="Print JSON.")]
Yes = Annotated[bool, option("--yes", "-y", help="Do not ask for confirmation.")]
DryRun = Annotated[bool, option("--dry-run", help="Say what would happen, and change nothing.")]
JobId = Annotated[str, typer.Argument(metavar="JOB", help="The job's id.")]
Limit = Annotated[int | None, option("--limit", min=0, metavar="N", help="Show at most N; 0 shows all.")]


def read_flag(flag: str, read: Callable[..., _T], *arguments: Any) -> _T:
    try:
        return read(*arguments)
    except Invalid as error:
        raise Invalid(error.cause, flag) from None


def at_most(
    limit: int | None,
    fetch: Callable[[int | None], Iterable[_T]],
    if_more: str = "There are more than {:,}; --limit 0 shows all.",
) -> Iterator[_T]:
    """Up to `limit` items, with a note if that is not all of them."""
    for number, item in enumerate(fetch(limit + 1 if limit else None)):
        if limit and number == limit:
            note(if_more.format(limit))
            return
        yield item


def first(limit: int | None, fetch: Callable[[int | None], Iterable[_T]]) -> list[_T]:
    return list(at_most(limit, fetch))


@dataclass
class Common:
    namespace: Annotated[
        str | None,
        _connection("--namespace", "-n", metavar="NAME", help="Else DULY_NAMESPACE, else 'default'."),
    ] = None
    url: Annotated[
        str | None, _connection("--url", metavar="URL", help=f"The API. Else DULY_URL, else {LOCAL_URL}.")
    ] = None
    stack: Annotated[
        str | None,
        _connection("--stack", metavar="NAME", help="Find the API in this stack. Else DULY_STACK."),
    ] = None
    profile: Annotated[str | None, _connection("--profile", metavar="NAME", help="The AWS profile.")] = None
    region: Annotated[str | None, _connection("--region", metavar="NAME", help="The AWS Region.")] = None
    as_json: AsJson = False

    def __post_init__(self) -> None:
        # An unset shell variable must not quietly point a command somewhere else.
        for name in ("namespace", "url", "stack", "profile", "region"):
            if getattr(self, name) == "":
                raise Failure(f"--{name} is empty; give a value, or leave the option out")
        flags = {name: getattr(self, name) for name in ("url", "stack", "profile", "region")}
        self._flags = [word for name, value in flags.items() if value for word in (f"--{name}", value)]
        # A flag outranks the environment, so a DULY_URL left in the shell never redirects --stack.
        if not self.url and not self.stack:
            self.url = os.environ.get("DULY_URL") or None
            self.stack = None if self.url else os.environ.get("DULY_STACK") or None

    def namespace_or(self, in_file: str | None = None) -> str:
        return self.namespace or in_file or os.environ.get("DULY_NAMESPACE") or "default"

    def here(self, command: str) -> str:
        """A command to paste, with the flags that lead to this deployment and namespace."""
        named = self.namespace and " --namespace " not in command
        flags = [*(("--namespace", self.client.namespace) if named else ()), *self._flags]
        return f"{command} {shlex.join(flags)}".rstrip()

    def print(self, result: _T, show: Callable[[_T], str | None]) -> None:
        """Prints JSON if asked to. Otherwise `show` prints the result, or returns a line to print."""
        if self.as_json:
            print_json(result)
        elif (line := show(result)) is not None:
            say(line)
        # On a new deployment, the default namespace is unused through nobody's slip.
        if result == [] and "client" in vars(self) and self.client.namespace != "default":
            with suppress(DulyError):
                if unknown := self.unknown_namespace():
                    warn(unknown)

    def unknown_namespace(self) -> str | None:
        """What to say if the namespace was never used."""
        if self.client.get_maintenance()["namespace_known"]:
            return None
        return f"the namespace {self.client.namespace} is unknown, as it has never been used; check its name"

    @cached_property
    def session(self) -> "boto3.Session":
        from duly.client.aws import open_session

        return open_session(self.profile, self.region)

    @cached_property
    def client(self) -> Client:
        options: dict[str, Any] = {
            "namespace": self.namespace_or(),
            "token": os.environ.get("DULY_TOKEN") or None,
        }
        if self.url:
            return Client(self.url, session=None if is_loopback(self.url) else self.session, **options)
        if self.stack:
            return Client.from_stack(self.stack, session=self.session, **options)
        note(f"Using {LOCAL_URL}, where `duly dev` listens. For a deployment, give --url or --stack.")
        return Client(LOCAL_URL, retries=2, **options)


class Flags:
    """Options for the fields of a wire shape, which `flags_for` adds under the fields' own names."""

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


def flags_for(fields: Mapping[str, Field], panel: str | None = None) -> Callable[[type[_T]], type[_T]]:
    """Makes a class a dataclass of options, with one for each of the fields that has help."""
    flags = [(name, _flag(name, field, panel), None) for name, field in fields.items() if field.help]
    return lambda base: make_dataclass(base.__name__, flags, bases=(base,))


def _flag(name: str, field: Field, panel: str | None) -> Any:
    word = name.replace("_", "-")
    flag = field.flag or (f"--{word}/--no-{word}" if field.type is bool else f"--{word}")
    usual = "|".join(get_args(field.type)) if get_origin(field.type) is Literal else _METAVARS.get(field.type)
    parsed: Any = {int: int, bool: bool, dict[str, str]: list[str]}.get(field.type, str)
    details = option(flag, metavar=field.metavar or usual, help=field.help, panel=field.panel or panel)
    return Annotated[parsed | None, details]


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Lets a command take a dataclass of options, such as `Common`, as one parameter."""
    groups: dict[str, Any] = {}
    parameters: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command, eval_str=True).parameters.items():
        if isinstance(parameter.annotation, type) and is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
        else:
            parameters.append(parameter)
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}
    parameters += [parameter for each in members.values() for parameter in each.values()]

    @wraps(command)
    def flat(**values: Any) -> None:
        built = {
            name: groups[name](**{key: values.pop(key) for key in each}) for name, each in members.items()
        }
        command(**values, **built)

    signature = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in parameters])
    flat.__signature__ = signature  # type: ignore[attr-defined]
    flat.__annotations__ = {each.name: each.annotation for each in parameters}
    return flat


class Commands(typer.Typer):
    """Commands for one panel of the help. With a name, they are a group, such as `duly flow`."""

    def __init__(self, panel: str, name: str | None = None, help: str | None = None) -> None:
        super().__init__(name=name, help=help, no_args_is_help=True)
        self.panel = panel

    def add(self, name: str, *examples: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
        """Registers a command, with examples for its help."""
        epilog = "\n\n".join(("Examples:", *(f"$ {each}" for each in examples)))
        panel = None if self.info.name else self.panel
        return lambda command: self.command(name, epilog=epilog, rich_help_panel=panel)(grouped(command))
