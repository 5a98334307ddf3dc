"""Duly's emulator process, with each bundle read only once and nothing saved.

ministack unpacks thousands of files for each instance of a function, and stalls while it deletes them.
"""

import hashlib
import tempfile
import threading
import zipfile
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path
from types import SimpleNamespace

from ministack.core import lambda_runtime
from ministack.services import lambda_svc

from duly.local import emulator_main, saving

_unpacking = threading.Lock()


class SharedZip(AbstractContextManager):
    def __init__(self, path):
        self._path = Path(path)

    def __exit__(self, *_):
        pass

    def extractall(self, folder):
        shared = Path(tempfile.gettempdir(), hashlib.sha256(self._path.read_bytes()).hexdigest())
        with _unpacking:
            if not shared.exists():
                with zipfile.ZipFile(self._path) as archive:
                    archive.extractall(shared)
        Path(folder).rmdir()
        Path(folder).symlink_to(shared)


if __name__ == "__main__":
    lambda_runtime.zipfile = SimpleNamespace(ZipFile=SharedZip)
    lambda_svc._unzipped_size = cache(lambda_svc._unzipped_size)
    saving._services = list
    emulator_main.main()
