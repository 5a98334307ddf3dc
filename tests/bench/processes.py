"""CPU time by process of `duly dev`. It is read from /proc, so elsewhere than on Linux there is none."""

import os
from collections import Counter
from contextlib import suppress
from pathlib import Path

_ROLES = {
    "duly.local.emulator_main": "emulator",
    "executors": "executors",
    "scheduler": "sweeper",
    "api": "API",
}


def cpu_seconds(pids):
    """By role. The parent process, which only prints what the others report, is `log`."""
    used = Counter()
    for pid in pids:
        with suppress(OSError):
            words = Path(f"/proc/{pid}/cmdline").read_text().split("\0")
            user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
            role = next((_ROLES[word] for word in words if word in _ROLES), "log")
            used[role] += (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
    return used
