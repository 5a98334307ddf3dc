"""Duly's emulator process, with each bundle read only once and nothing saved.

ministack unpacks thousands of files for each instance of a function, and stalls while it deletes them.
"""

import io
import os
import tempfile
import zipfile
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path
from types import SimpleNamespace

from ministack.core import lambda_runtime
from ministack.services import lambda_svc

from duly.local import emulator_main, saving


@cache
def unpacked(code):
    folder = tempfile.mkdtemp()
    zipfile.ZipFile(io.BytesIO(code)).extractall(folder)
    return os.fsencode(folder)


def with_the_folder_for_code(instance, name, config, code, create=lambda_runtime.Worker.__init__):
    """It needs no lock, because ministack makes its instances one at a time."""
    create(instance, name, config, unpacked(code))


class FolderLink(AbstractContextManager):
    """Stands for the zip file of an instance, which now holds only the name of a folder."""

    def __init__(self, path):
        self._shared = Path(path).read_text()

    def __exit__(self, *_):
        pass

    def extractall(self, folder):
        Path(folder).rmdir()
        Path(folder).symlink_to(self._shared)


if __name__ == "__main__":
    lambda_runtime.Worker.__init__ = with_the_folder_for_code
    lambda_runtime.zipfile = SimpleNamespace(ZipFile=FolderLink)
    lambda_svc._unzipped_size = cache(lambda_svc._unzipped_size)
    saving._services = list
    emulator_main.main()
