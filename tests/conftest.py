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

# These groups mostly wait. Each has a worker, and they leave the others to keep the cores busy.
REAL_TIME = ("rehearsal", "acceptance")
# With one of the acceptance files, so that the two groups take about as long.
REHEARSAL_GROUP = ("test_rehearsal.py", "test_restart.py")
# Their processes talk to each other all the time, and spend less CPU when nothing comes between them.
TALKATIVE = ("console", "templates")
# Slow tests go first, so that no worker is left to wait through one of them alone at the end. The last two
# wait too, and come when the real-time groups have freed their workers.
ORDER = (*REAL_TIME, *TALKATIVE, "simulation", "packaging", "compatibility", "bench")
ORDER += ("engine", "targets", "worker")


def group_of(item):
    """The tests of a group run in one worker. A file's tests share its servers."""
    if item.path.name in REHEARSAL_GROUP:
        return "rehearsal"
    if "acceptance" in item.path.parts:
        return "acceptance"
    # They share a browser.
    if "console" in item.path.parts:
        return "console"
    # They share the CDK's start and each synth.
    if "infra" in item.path.parts or item.path.name == "test_surface.py":
        return "templates"
    return item.nodeid.partition("::")[0]


def place_of(item):
    parts = group_of(item).split("/")
    return next((place for place, name in enumerate(ORDER) if name in parts), len(ORDER))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(pytest.mark.xdist_group(group_of(item)))
    items.sort(key=place_of)


def pytest_collection_finish():
    gc.freeze()


def pytest_runtest_logfinish():
    """What outlives a test is mostly kept to the end, so the collector need not go through it again."""
    gc.collect()
    gc.freeze()


def pytest_runtest_setup(item):
    """A worker cannot take its priority back, so this helps only while the groups come in their order."""
    if hasattr(item.config, "workerinput"):
        group = group_of(item)
        niceness = 0 if group in REAL_TIME else 5 if group in TALKATIVE else 15
        os.nice(max(niceness - os.nice(0), 0))
