"""Assembles the commands, and turns what they raise into one line and an exit code."""

from collections.abc import Sequence
from typing import Annotated

import typer

from duly.cli import doctor, files, jobs, moving, preview, runs, servers, settings
from duly.cli.options import option
from duly.cli.output import Failure, error, say
from duly.client import DulyError
from duly.core.errors import Refusal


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


def build() -> typer.Typer:
    app = typer.Typer(
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["--help", "-h"]},
    )
    app.callback()(_root)
    for module in (jobs, preview, runs, files, moving, settings, servers, doctor):
        module.register(app)
    return app


def run(arguments: Sequence[str]) -> int:
    try:
        return build()(args=list(arguments), prog_name="duly", standalone_mode=False) or 0
    except typer.TyperException as misuse:
        # With no arguments the help has been printed, and there is no message.
        if message := misuse.format_message():
            command = getattr(getattr(misuse, "ctx", None), "command_path", "duly")
            error(f"{message} (see `{command} --help`)")
        return misuse.exit_code
    except (Failure, DulyError, Refusal, OSError) as failure:
        error(str(failure))
        return 1
