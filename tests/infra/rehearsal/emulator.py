"""Duly's emulator process, with each bundle unpacked only once.

ministack unpacks thousands of files for each instance of a function, and stalls while it deletes them.
"""

import hashlib
import tempfile
import threading
import zipfile
from pathlib import Path

from duly.local import emulator_main

_unpacking, _extract = threading.Lock(), zipfile.ZipFile.extractall


def link_to_shared_copy(archive, folder):
    shared = Path(tempfile.gettempdir(), hashlib.sha256(Path(archive.filename).read_bytes()).hexdigest())
    with _unpacking:
        if not shared.exists():
            _extract(archive, shared)
    Path(folder).rmdir()
    Path(folder).symlink_to(shared)


if __name__ == "__main__":
    zipfile.ZipFile.extractall = link_to_shared_copy
    emulator_main.main()
