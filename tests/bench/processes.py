"""CPU time by process of `duly dev`. It is read from /proc, so elsewhere than on Linux there is none."""

import os
from collections import Counter
from contextlib import suppress
from pathlib import Path

from tests.support.dev import descendants

_ROLES = {
    "duly.local.emulator_main": "emulator",
    "executors": "executors",
    "scheduler": "sweeper",
    "api": "API",
}


def role_of(pid):
    """The processes that only pass on what the others report are `log`."""
    words, parent = _command_line(pid), _status(pid)[1]
    if "duly.local.handlers_main" in words:
        roles = words[words.index("duly.local.handlers_main") + 1].split(",")
        # Forks share their parent's command line, which lists their roles in the order of their ids.
        if _command_line(parent) == words:
            return _ROLES[roles[sorted(descendants(int(parent))).index(pid)]]
    return next((_ROLES[word] for word in words if word in _ROLES), "log")


def _command_line(pid):
    return Path(f"/proc/{pid}/cmdline").read_text().split("\0")


def _status(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def cpu_seconds(pids):
    """By role."""
    used = Counter()
    for pid in pids:
        with suppress(OSError):
            user, system = _status(pid)[11:13]
            used[role_of(pid)] += (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
    return used
