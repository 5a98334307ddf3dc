"""A release's own code, taken from git history and run in a process of its own."""

import json
import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

COMMITS = {1: "a1bc975", 2: "f9771c7"}
"""Each release, by the newest stored format that it reads."""
FORMAT = max(COMMITS)
COMMIT = COMMITS[FORMAT]
HERE = Path(__file__).parent


@cache
def unpacked(commit):
    """A temporary folder that holds the commit's tree until this process ends."""
    archive = subprocess.run(["git", "archive", commit], cwd=HERE.parents[1], capture_output=True)
    if archive.returncode:
        raise LookupError(
            f"The release, commit {commit}, is not in this copy's git history. Work in a git clone, and run "
            f"`git fetch --unshallow` if it is a shallow one. Git said: {archive.stderr.decode().strip()}"
        )
    folder = tempfile.TemporaryDirectory(prefix="duly-release-")
    subprocess.run(["tar", "-x", "-C", folder.name], input=archive.stdout, check=True)
    return folder


def run(script, request=None, commit=COMMIT):
    """Runs a script of this folder, JSON in and JSON out. Its `duly` and its `tests` are the release's."""
    tree = Path(unpacked(commit).name)
    paths = os.pathsep.join(str(tree / each) for each in ("functions", "infra", ".", HERE))
    launch = (
        "import duly, runpy, sys;"
        f"assert duly.__file__.startswith({str(tree)!r}), duly.__file__;"
        "runpy.run_path(sys.argv[1], run_name='__main__')"
    )
    done = subprocess.run(
        [sys.executable, "-c", launch, HERE / script],
        input=json.dumps(request),
        cwd=tree,
        # The CDK's linter takes 5 s to start, and what it might find in a release cannot be changed.
        env=os.environ | {"PYTHONPATH": paths, "CDK_VALIDATION": "false"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
