"""An application's recurring tasks, read as if they were a jobs file."""

import os
import re
import sys
import traceback
from contextlib import redirect_stdout
from pkgutil import resolve_name

from duly.cli.output.terminal import Failure
from duly.client.calls import encode
from duly.formats.jobsfile import Source


def names_tasks(path: str) -> bool:
    return bool(re.fullmatch(r"[\w.]+:[\w.]+", path)) and not os.path.exists(path)


class TaskSource(Source):
    def __init__(self, name: str) -> None:
        """`name` is as in `myapp.tasks:tasks`."""
        from duly.tasks import Tasks

        sys.path.insert(0, os.getcwd())
        try:
            # What the application prints must not end up in the command's JSON.
            with redirect_stdout(sys.stderr):
                if os.environ.get("DJANGO_SETTINGS_MODULE"):
                    resolve_name("django:setup")()
                tasks = resolve_name(name)
            if not isinstance(tasks, Tasks):
                raise TypeError(f"it is a {type(tasks).__name__}; name the duly.tasks.Tasks object")
            file = {"namespace": tasks.client.namespace, "managed_by": tasks.label}
            text = encode(file | {"jobs": tasks.recurring_jobs()}).decode()
        except Exception as error:
            raise Failure(f"{name}: {type(error).__name__}: {error}{_place(error)}") from None
        super().__init__(name, text, {}, is_json=True)

    def describe(self, fault: str, place: str) -> str:
        return super().describe(fault, "")  # The text is generated, so its lines mean nothing.


def _place(error: Exception) -> str:
    """The application's own line, if a module failed as it was imported."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
    if frames:
        return f" ({frames[-1].filename}, line {frames[-1].lineno})"
    return "; run this where Python can import it" if isinstance(error, ImportError) else ""
