"""Assembles the commands, and turns what they raise into one line and an exit code."""

from collections.abc import Sequence
from functools import cache
from typing import Annotated, Any

import typer

from duly.cli import history
from duly.cli.apply import commands as files
from duly.cli.apply import imports
from duly.cli.commands import (
    api_keys,
    backfill,
    backups,
    jobs,
    maintenance,
    moves,
    named,
    overview,
    preview,
    purges,
    restores,
    runs,
    servers,
    settings,
    work,
)
from duly.cli.doctor import command as doctor
from duly.cli.options import option
from duly.cli.output.terminal import Failure, error, say
from duly.client import DulyError
from duly.core.errors import Refusal

_COMMON_WITH_VALUE = ("--namespace", "-n", "--url", "--stack", "--profile", "--region")
_DEEPEST_COMMAND = 2


def _version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        say(f"duly {version('duly')}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, option("--version", help="Print the version.", callback=_version, is_eager=True)
    ] = False,
) -> None:
    """Duly fires one-off and recurring jobs from your own AWS account. Try `duly dev --demo`."""


@cache
def root_command() -> Any:
    app = typer.Typer(
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["--help", "-h"]},
    )
    app.callback()(_root)
    plain = (
        module.commands
        for module in (
            jobs,
            history,
            purges,
            preview,
            runs,
            overview,
            backfill,
            files,
            work,
            servers,
            doctor,
            backups,
            restores,
            moves,
        )
    )
    for commands in (
        *plain,
        imports.commands,
        *named.GROUPS,
        maintenance.commands,
        settings.keys,
        api_keys.commands,
        settings.quotas,
    ):
        app.add_typer(commands, rich_help_panel=commands.panel)
    root = typer.main.get_command(app)
    _unlabel_switches(root, typer.Context(root, **root.context_settings))
    return root


def _unlabel_switches(command: Any, context: typer.Context) -> None:
    """Typer prints `<bool>` beside a switch, as if it took a value."""
    for parameter in command.get_params(context):
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    for each in getattr(command, "commands", {}).values():
        _unlabel_switches(each, context)


def _common_options_last(arguments: Sequence[str]) -> list[str]:
    """The options belong to each command, but `duly -n billing list` should work too."""
    words: list[str] = []
    common: list[str] = []
    rest = list(arguments)
    while rest and len(words) < _DEEPEST_COMMAND:
        if rest[0] in _COMMON_WITH_VALUE and len(rest) > 1:
            common += [rest.pop(0), rest.pop(0)]
        elif rest[0] == "--json" or rest[0].partition("=")[0] in _COMMON_WITH_VALUE:
            common.append(rest.pop(0))
        elif rest[0].startswith("-"):
            break
        else:
            words.append(rest.pop(0))
    return [*words, *common, *rest]


def run(arguments: Sequence[str]) -> int:
    try:
        return (
            root_command()(args=_common_options_last(arguments), prog_name="duly", standalone_mode=False) or 0
        )
    except typer.TyperException as misuse:
        # With no arguments the help has been printed, and there is no message.
        if message := misuse.format_message():
            command = getattr(getattr(misuse, "ctx", None), "command_path", "duly")
            error(f"{message} (see `{command} --help`)")
        return misuse.exit_code
    except (Failure, DulyError, Refusal, OSError) as failure:
        error(str(failure))
        return 1
