"""Runs as CSV, safe to open in a spreadsheet."""

import csv
import itertools
import re
import sys
from collections.abc import Iterable
from typing import Final

from duly.cli.output.terminal import safe
from duly.client.types import Run

_OF_RUN: Final = (
    *("job_id", "id", "state", "reason", "origin", "due_at", "last_due_at", "count"),
    *("fire_at", "started_at", "ended_at", "trace_id"),
)
_OF_LAST_ATTEMPT: Final = ("number", "outcome", "status", "exit_code", "detail")
_HEADINGS: Final = {"id": "run_id", "number": "attempts"}
_FORMULA_STARTS: Final = "=+-@\uff1d\uff0b\uff0d\uff20"
# A spreadsheet may split at a semicolon, whatever the quotes say, so a cell can also begin after one.
_FORMULA: Final = re.compile(rf"""(^|[;,])(?=[\s"]*[{re.escape(_FORMULA_STARTS)}])""")


def print_csv(runs: Iterable[Run]) -> None:
    runs = iter(runs)
    # Read first, so that a refused request leaves no file that looks like an empty list.
    first = list(itertools.islice(runs, 1))
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(_HEADINGS.get(name, name) for name in (*_OF_RUN, *_OF_LAST_ATTEMPT))
    for run in itertools.chain(first, runs):
        last = run["attempts"][-1] if run["attempts"] else {"number": 0}
        writer.writerow(map(_cell, (*map(run.get, _OF_RUN), *map(last.get, _OF_LAST_ATTEMPT))))


def _cell(value: object) -> object:
    return _FORMULA.sub(r"\1'", safe(value)) if isinstance(value, str) else value
