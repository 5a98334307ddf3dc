"""Assembles the commands, and turns what they raise into one line and an exit code."""

from collections.abc import Sequence
from typing import Annotated

import typer

from duly.cli import servers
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
    for module in (servers,):
        module.register(app)
    return app


def run(arguments: Sequence[str]) -> int:
    try:
        build()(args=list(arguments), prog_name="duly")
    except SystemExit as done:
        return done.code if isinstance(done.code, int) else int(done.code is not None)
    except (Failure, DulyError, Refusal, OSError) as failure:
        error(str(failure))
        return 1
    return 0
