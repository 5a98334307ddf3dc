"""Child processes that cannot outlive their parent, and cannot find the user's AWS account.

A child's standard input is its lifeline: a pipe that nobody writes to. The kernel closes it however the
holders of its other end die, and the child then stops by itself.
"""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping
from typing import Any, Final

from duly.signals import on_signals

REGION: Final = "us-east-1"
STOP_SECONDS: Final = 10
"""How long the process of one role may take to stop."""

# A list of what passes, because boto3, Powertools and ministack each obey dozens of variables.
_INHERITED: Final = (
    *("PATH", "HOME", "LANG", "TMPDIR", "TZ", "LD_LIBRARY_PATH", "SSL_CERT_FILE", "SSL_CERT_DIR"),
    *("PYTHONHOME", "PYTHONPATH", "PYTHONUSERBASE", "PYTHONPYCACHEPREFIX"),
)
_FIXED: Final = {
    "AWS_ACCESS_KEY_ID": "duly-dev",
    "AWS_SECRET_ACCESS_KEY": "duly-dev",
    "AWS_REGION": REGION,
    "AWS_DEFAULT_REGION": REGION,
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "BOTO_CONFIG": os.devnull,
    "NO_PROXY": "*",
    "PYTHONUTF8": "1",
}


def spawn(
    module: str, *arguments: object, variables: Mapping[str, str], **options: Any
) -> subprocess.Popen[bytes]:
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    # -P, so that a file in the user's folder cannot stand in for a library.
    command = [sys.executable, "-P", "-m", module, *map(str, arguments)]
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, env={**inherited, **_FIXED, **variables}, **options
    )


def stop(child: subprocess.Popen[bytes], patience: float) -> None:
    if child.stdin:
        child.stdin.close()
    # SIGTERM comes first, because a stuck process may hold the lifeline of one that can still save.
    for insist in (child.terminate, child.kill):
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(patience)
        insist()  # Nothing is sent to one that has ended.
    child.wait()


def ended(name: str, code: int | None) -> str:
    return f"The {name} process ended (exit code {code}), so duly dev stops. Start it again."


def ignore_the_terminal() -> None:
    """A terminal signals the whole group, and it is for the parent to stop its children in order."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)


def become_child() -> threading.Event:
    """Called as a child starts. The event is set when it should stop."""
    import resource

    stopping = threading.Event()
    # The child's own children must not read from the lifeline.
    lifeline = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def watch() -> None:
        while os.read(lifeline, 1):
            pass
        stopping.set()

    threading.Thread(target=watch, daemon=True).start()
    ignore_the_terminal()
    on_signals([signal.SIGTERM], lambda _: stopping.set())
    # Each slow attempt holds a socket, and macOS starts a process with 256.
    with contextlib.suppress(ValueError, OSError):
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        most = 10_240 if hard == resource.RLIM_INFINITY else min(hard, 10_240)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, most), hard))
    return stopping
