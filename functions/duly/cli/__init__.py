"""The `duly` command."""

import sys


def main() -> None:
    from duly.cli.app import run

    sys.exit(run(sys.argv[1:]))
