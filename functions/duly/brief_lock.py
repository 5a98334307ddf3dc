"""A lock for a few statements that never wait, on a path that hundreds of threads take."""

import threading
import time
from typing import Final

_PAUSE: Final = 0.001


class BriefLock:
    """Only a running thread takes it.

    A plain lock is handed to a thread that must then wait for the interpreter. In a busy process all the
    others queue up meanwhile, and each does the same in its turn, so the queue never ends.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        while not self._lock.acquire(blocking=False):
            time.sleep(_PAUSE)

    def __exit__(self, *_: object) -> None:
        self._lock.release()
