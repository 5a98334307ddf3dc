import shutil
from functools import cache

import pytest

from duly_cdk import bundle


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    build = bundle.build
    return cache(lambda platform: build(tmp_path_factory.mktemp("bundle"), platform))


@pytest.fixture(autouse=True)
def one_bundle(request, monkeypatch, built):
    """Each synth would build the same bytes again, as test_bundle.py shows."""
    if request.path.name != "test_bundle.py":
        monkeypatch.setattr(bundle, "build", lambda folder, platform: shutil.copy(built(platform), folder))
