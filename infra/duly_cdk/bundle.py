"""Builds the functions' zip file without Docker: pinned wheels, and what of `duly` runs on Lambda."""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Final

from uv import find_uv_bin

import duly
from duly.wire.targets import RESOURCES


@dataclass(frozen=True)
class Platform:
    python: str
    system: str | None
    """As uv names it. None is this machine's."""


LAMBDA = Platform("3.13", "aarch64-manylinux_2_28")
REQUIREMENTS: Final = Path(__file__).with_name("requirements.txt")
PACKAGES: Final = ("adapters", "api", "core", "engine", "handlers", "targets", "wire")
MODULES: Final = (
    "__init__",
    "brief_lock",
    "cache",
    "keepalive",
    "ports",
    "formats/__init__",
    "formats/exact_json",
    "formats/limits",
    "formats/text",
)
SERVICES: Final = sorted(
    {"cloudformation", "dynamodb", "firehose", "secretsmanager", "sts"}
    | {each.client for each in RESOURCES.values()}
)
"""The services that Duly calls by itself. Only the `aws` target needs the models of the others."""


class BundleFailed(Exception):
    """The dependencies could not be installed or compiled."""


def build(folder: Path, platform: Platform) -> Path:
    """The same inputs give the same bytes, so that a deploy without changes updates no function."""
    bundle = folder / "duly-functions.zip"
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(_dependencies(platform), bundle)
    source = Path(duly.__file__).parent
    files = [file for module in MODULES for file in source.glob(f"{module}.py")]
    files += [file for package in PACKAGES for file in (source / package).rglob("*.py")]
    _add(bundle, source.parent, files, platform)
    return bundle


def _dependencies(platform: Platform) -> Path:
    recipe = REQUIREMENTS.read_bytes() + Path(__file__).read_bytes()
    digest = hashlib.sha256(
        recipe + repr((platform, SERVICES, bool(compiler(platform)))).encode()
    ).hexdigest()
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "duly"
    cached = folder / f"dependencies-{digest[:24]}.zip"
    if not cached.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            site, archive = Path(scratch, "site"), Path(scratch, "dependencies.zip")
            _install(site, platform)
            _set_models_aside(site / "botocore")
            files = [file for file in site.rglob("*") if file.is_file() and _needed(file.relative_to(site))]
            _add(archive, site, files, platform)
            # A rename, so that a synth beside this one never sees half a file.
            archive.replace(cached)
    return cached


def _install(site: Path, platform: Platform) -> None:
    command = [find_uv_bin(), "pip", "install", "--quiet", "--no-deps", "--require-hashes"]
    command += ["--only-binary", ":all:", "--python", sys.executable, "--python-version", platform.python]
    command += ["--python-platform", platform.system] if platform.system else []
    command += ["--target", str(site), "--requirements", str(REQUIREMENTS)]
    # Run elsewhere, so that the overrides of the user's own project do not apply.
    result = subprocess.run(command, cwd=site.parent, capture_output=True, text=True)
    if result.returncode:
        raise BundleFailed(
            "Duly could not download its functions' dependencies. The first synth needs a Python package "
            f"index; set UV_DEFAULT_INDEX to use a mirror. uv said:\n{result.stderr}"
        )


def _set_models_aside(botocore: Path) -> None:
    """botocore lists all of `data` before it makes a client, so each service there slows every cold start."""
    for pattern in ("*/*/service-2*", "*/*/endpoint-rule-set*"):
        for file in sorted((botocore / "data").glob(pattern)):
            path = file.relative_to(botocore / "data")
            if path.parts[0] not in SERVICES:
                os.renames(file, botocore / "more_data" / path)


def _needed(path: Path) -> bool:
    match path.parts:
        # Scripts and their records hold this machine's paths.
        case ("bin", *_) | (".lock",) | (_, "RECORD") | ("boto3", "examples", *_):
            return False
        case ("botocore" | "boto3", "data", service, _, *_):
            return service in SERVICES
        case _:
            return "__pycache__" not in path.parts


@cache
def compiler(platform: Platform) -> str | None:
    """A Python that writes the platform's bytecode: this one, or any other that is installed."""
    if sys.implementation.cache_tag == f"cpython-{platform.python.replace('.', '')}":
        return sys.executable
    command = [find_uv_bin(), "python", "find", "--no-project", "--no-python-downloads"]
    found = subprocess.run([*command, f"cpython@{platform.python}"], capture_output=True, text=True)
    return None if found.returncode else found.stdout.strip()


def _add(archive: Path, root: Path, files: Iterable[Path], platform: Platform) -> None:
    with zipfile.ZipFile(archive, "a") as zipped, tempfile.TemporaryDirectory() as scratch:
        for file in files:
            copy = scratch / file.relative_to(root)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
        # Lambda cannot save bytecode, so without this it compiles every import at each cold start.
        if python := compiler(platform):
            options = ["-q", "--invalidation-mode", "unchecked-hash", "-s", scratch, scratch]
            result = subprocess.run(
                [python, "-I", "-m", "compileall", *options], capture_output=True, text=True
            )
            if result.returncode:
                raise BundleFailed(f"{python} could not compile Duly:\n{result.stdout}{result.stderr}")
        for file in sorted(filter(Path.is_file, Path(scratch).rglob("*"))):
            _write(zipped, file.relative_to(scratch), file.read_bytes())


def _write(zipped: zipfile.ZipFile, name: Path, content: bytes) -> None:
    entry = zipfile.ZipInfo(name.as_posix())
    entry.create_system = 3  # Unix, so that the mode below counts wherever the zip was made.
    entry.external_attr = 0o100644 << 16
    zipped.writestr(entry, content, zipfile.ZIP_DEFLATED)
