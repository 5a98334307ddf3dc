"""Duly as someone else gets it: installed into a fresh environment, and run outside the checkout."""

import json
import os
import queue
import shutil
import subprocess
import sys
import sysconfig
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from uv import find_uv_bin

ROOT = Path(__file__).parents[2]


def run(*command, cwd):
    environment = {
        name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")
    }
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a commit, so that changes not yet committed are tested too."""
    copy = tmp_path_factory.mktemp("repository")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, copy)
    for name in ("functions", "infra"):
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    run("git", "init", "--quiet", cwd=copy)
    run("git", "add", ".", cwd=copy)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    run("git", *author, "commit", "--quiet", "--message", "Test", cwd=copy)
    return copy


@pytest.fixture(scope="module")
def sources(repository, tmp_path_factory):
    dist = tmp_path_factory.mktemp("dist")
    run(find_uv_bin(), "build", "--wheel", "--python", sys.executable, "--out-dir", dist, cwd=repository)
    return {"wheel": next(dist.glob("*.whl")).as_uri(), "git": f"git+{repository.as_uri()}"}


def lend_bytecode(site):
    """Spares compiling the libraries again. Python uses bytecode only if it was made from the same source."""
    ours = Path(sysconfig.get_path("purelib"))
    for cached in ours.rglob("__pycache__"):
        if (place := site / cached.relative_to(ours)).parent.is_dir():
            place.mkdir(exist_ok=True)
            for file in cached.glob("*.pyc"):
                # Python replaces a stale file by a rename, so nothing is written through the link.
                (place / file.name).symlink_to(file)


@pytest.fixture
def install(tmp_path):
    def install(requirement):
        # Held to the lock file's versions, so that a new release elsewhere cannot fail this test.
        pins = tmp_path / "pins.txt"
        export = ("export", "--frozen", "--all-extras", "--no-dev", "--no-hashes", "--no-emit-project")
        pins.write_text(run(find_uv_bin(), *export, "--python", sys.executable, cwd=ROOT))
        venv = tmp_path / "venv"
        run(find_uv_bin(), "venv", "--python", sys.executable, venv, cwd=tmp_path)
        run(
            find_uv_bin(),
            "pip",
            "install",
            "--python",
            venv,
            "--constraints",
            pins,
            requirement,
            cwd=tmp_path,
        )
        lend_bytecode(next(venv.glob("lib/python*/site-packages")))
        return venv / "bin"

    return install


@pytest.fixture
def empty_folder(tmp_path):
    (tmp_path / "empty").mkdir()
    return tmp_path / "empty"


@pytest.fixture
def target():
    bodies = queue.Queue()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.put(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/", bodies
        server.shutdown()


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_local_extra_fires_a_job(source, sources, install, empty_folder, target):
    duly = install(f"duly[local] @ {sources[source]}") / "duly"
    url, bodies = target
    command = [duly, "dev", "--port", "0", "--json"]
    with subprocess.Popen(command, cwd=empty_folder, stdout=subprocess.PIPE, text=True) as dev:
        watchdog = threading.Timer(150, dev.kill)
        watchdog.start()
        try:
            api = json.loads(dev.stdout.readline())["url"]
            job = ("create", "hello", "--delay", "1s", "--to", url, "--payload", '{"n": 1}', "--url", api)
            run(duly, *job, cwd=empty_folder)
            assert json.loads(bodies.get(timeout=60)) == {"n": 1}
        finally:
            dev.terminate()
            dev.wait()
            watchdog.cancel()


def test_the_cdk_extra_synthesizes_from_an_empty_folder(sources, install, empty_folder, monkeypatch):
    # The CDK's linter takes 5 s to start and only warns. The tests of the template read its report.
    monkeypatch.setenv("CDK_VALIDATION", "false")
    run(install(f"duly[cdk] @ {sources['wheel']}") / "python", "-m", "duly_cdk", cwd=empty_folder)
    template = json.loads((empty_folder / "cdk.out" / "Duly.template.json").read_text())
    handlers = [
        resource["Properties"]["Handler"]
        for resource in template["Resources"].values()
        if resource["Type"] == "AWS::Lambda::Function"
    ]
    (asset,) = (empty_folder / "cdk.out").glob("asset.*.zip")
    files = zipfile.ZipFile(asset).namelist()
    assert len(handlers) == 6
    for handler in handlers:
        assert handler.removesuffix(".handler").replace(".", "/") + ".py" in files
