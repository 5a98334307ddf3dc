"""Synthesizes the stand-alone stack for several settings at once, with whichever Duly is imported."""

import json
import sys
import tempfile
import zipfile
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from aws_cdk import App

from duly_cdk import bundle
from duly_cdk.__main__ import DulyStack, read_settings


@contextmanager
def without_code():
    """No template depends on the functions' code, which test_bundle.py and the rehearsal check."""
    with tempfile.TemporaryDirectory(prefix="duly-code-") as folder:
        code = Path(folder, "code.zip")
        zipfile.ZipFile(code, "w").close()
        with patch.object(bundle, "build", lambda *_: code):
            yield


def templates_of(contexts):
    found = {}
    with tempfile.TemporaryDirectory(prefix="duly-templates-") as folder, without_code():
        for name, context in contexts.items():
            app = App(outdir=tempfile.mkdtemp(dir=folder))
            DulyStack(app, read_settings({f"duly:{key}": value for key, value in context.items()}))
            found[name] = app.synth().get_stack_by_name("Duly").template
    return found


if __name__ == "__main__":
    json.dump(templates_of(json.load(sys.stdin)), sys.stdout)
