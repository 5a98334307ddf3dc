import gc
import os
from functools import lru_cache

import pytest
from botocore.loaders import JSONFileLoader, Loader

# Or the collector would go through every module and test item again and again.
gc.set_threshold(50_000)

# Set before boto3 is imported anywhere, so that no test can find a real account.
for name in [name for name in os.environ if name.startswith(("AWS_", "DULY_")) and name != "AWS_CA_BUNDLE"]:
    del os.environ[name]
os.environ.update(
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
)


def share_sdk_files():
    """Each of botocore's sessions lists its 400 services and parses their files anew, for 0.1 to 0.5 s."""
    list_services = Loader.list_available_services

    @lru_cache
    def services(folders, kind):
        return list_services(Loader(list(folders), include_default_search_paths=False), kind)

    Loader.list_available_services = lambda self, type_name: services(tuple(self.search_paths), type_name)
    JSONFileLoader.load_file = staticmethod(lru_cache(JSONFileLoader().load_file))


share_sdk_files()

# Longest first, so that no worker is left to wait through one of these alone at the end.
SLOW = ("rehearsal", "acceptance", "templates", "packaging", "simulation", "console")


def group_of(item):
    """The tests of a group run in one worker. A file's tests share its servers."""
    if item.path.name == "test_rehearsal.py":
        return "rehearsal"
    # They mostly wait. One at a time, they leave the other workers to keep the cores busy.
    if "acceptance" in item.path.parts:
        return "acceptance"
    # They share the CDK's start and each synth.
    if "infra" in item.path.parts or item.path.name == "test_surface.py":
        return "templates"
    return item.nodeid.partition("::")[0]


def place_of(item):
    parts = group_of(item).split("/")
    return next((place for place, name in enumerate(SLOW) if name in parts), len(SLOW))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(pytest.mark.xdist_group(group_of(item)))
    items.sort(key=place_of)


def pytest_collection_finish():
    gc.freeze()
