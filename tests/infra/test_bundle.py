import re
import subprocess
import sys
import tomllib
import zipfile
from functools import cache
from pathlib import Path

import pytest

from duly_cdk import bundle

ROOT = Path(__file__).parents[2]
HOST = bundle.Platform(f"{sys.version_info.major}.{sys.version_info.minor}", None)
COMMAND_LINE_ONLY = {"icalendar", "pyyaml", "rich", "typer", "waitress"}

LOAD_EVERYTHING = """
import importlib, pkgutil, sys, zoneinfo
sys.path.insert(0, sys.argv[1])
import botocore.session, duly
for module in pkgutil.walk_packages(duly.__path__, "duly."):
    importlib.import_module(module.name)
for service in "cloudformation dynamodb events lambda secretsmanager sns sqs stepfunctions sts".split():
    botocore.session.get_session().create_client(service)
zoneinfo.reset_tzpath([])
zoneinfo.ZoneInfo("Europe/Berlin")
"""

CHECK_A_CALL = """
import sys
sys.path.insert(0, sys.argv[1])
import botocore.session
from duly.adapters.clock import SystemClock
from duly.api.inputs.jobspec import read_spec
from duly.targets import TargetSettings, build_targets
from duly.targets.aws.action.catalog import MORE_MODELS
session = botocore.session.get_session()
assert "ecs" not in session.get_available_services()
session = botocore.session.get_session()
session.get_component("data_loader").search_paths.append(MORE_MODELS)
session.create_client("ecs", "eu-west-1")
targets = build_targets(TargetSettings(open_access=True), SystemClock())
job = {"schedule": {"every": 60}, "target": {"type": "aws", "service": "ecs", "action": "RunTask"}}
targets.check("default", read_spec(job | {"payload": {"taskDefinition": "export"}}))
try:
    targets.check("default", read_spec(job))
except ValueError as refusal:
    print(refusal)
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return cache(lambda platform: bundle.build(tmp_path_factory.mktemp("bundle"), platform))


def test_the_pins_are_those_of_the_lock_file():
    """To mend it, run the command at the top of requirements.txt."""
    locked = {
        package["name"]: package for package in tomllib.loads((ROOT / "uv.lock").read_text())["package"]
    }
    wanted = {}
    names = [each["name"] for each in locked["duly"]["dependencies"] if each["name"] not in COMMAND_LINE_ONLY]
    for name in names:
        package = locked[name]
        files = [*package["wheels"], *([package["sdist"]] if "sdist" in package else [])]
        wanted[f"{name}=={package['version']}"] = {file["hash"] for file in files}
        names += [each["name"] for each in package.get("dependencies", []) if each["name"] not in names]
    lines = bundle.REQUIREMENTS.read_text().replace("\\\n", "").splitlines()
    pinned = {line.split()[0]: set(re.findall(r"sha256:\w+", line)) for line in lines if line[0] != "#"}
    assert pinned == wanted


def test_the_bundle_alone_loads_every_module_service_and_time_zone(tmp_path, built):
    zipfile.ZipFile(built(HOST)).extractall(tmp_path / "task")
    # -I -S hides this environment's packages, which the emulator's functions would fall back on.
    command = [sys.executable, "-I", "-S", "-c", LOAD_EVERYTHING, tmp_path / "task"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_the_bundle_alone_checks_an_ecs_call_and_makes_its_client(tmp_path, built):
    zipfile.ZipFile(built(HOST)).extractall(tmp_path / "task")
    command = [sys.executable, "-I", "-S", "-c", CHECK_A_CALL, tmp_path / "task"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert 'Missing required parameter in input: "taskDefinition"' in result.stdout, result.stderr


def test_the_bundle_is_for_lambda_and_holds_nothing_of_the_command_line(built):
    names = zipfile.ZipFile(built(bundle.LAMBDA)).namelist()
    native = [name for name in names if name.endswith((".so", ".pyd", ".dylib"))]
    assert native == [
        "pydantic_core/_pydantic_core.cpython-313-aarch64-linux-gnu.so",
        "simplejson/_speedups.cpython-313-aarch64-linux-gnu.so",
    ]
    unwanted = ("typer/", "rich/", "yaml/", "waitress/")
    unwanted += ("duly/cli/", "duly/local/", "duly_cdk/", "botocore/data/ec2/")
    assert not [name for name in names if name.startswith(unwanted)]


def test_every_module_has_bytecode_for_lambda_whichever_python_builds_it(built):
    if not bundle.compiler(bundle.LAMBDA):
        pytest.skip("no Python 3.13 is installed")
    zipped = zipfile.ZipFile(built(bundle.LAMBDA))
    for source in (Path(name) for name in zipped.namelist() if name.endswith(".py")):
        header = zipped.read(f"{source.parent}/__pycache__/{source.stem}.cpython-313.pyc".removeprefix("./"))[
            :8
        ]
        # Python 3.13's magic number, and the flag for bytecode that is used without a look at its source.
        assert header == b"\xf3\r\r\n\x01\0\0\0"


def test_a_second_build_installs_nothing_and_gives_the_same_bytes(tmp_path, monkeypatch, built):
    first = built(HOST).read_bytes()
    monkeypatch.setattr(bundle, "_install", lambda *_: pytest.fail("it ran uv again"))
    assert bundle.build(tmp_path, HOST).read_bytes() == first


def test_a_failed_download_says_what_to_do_and_caches_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    monkeypatch.setenv("UV_OFFLINE", "1")
    with pytest.raises(bundle.BundleFailed, match="UV_DEFAULT_INDEX"):
        bundle.build(tmp_path / "out", bundle.LAMBDA)
    assert not list((tmp_path / "duly").iterdir())
