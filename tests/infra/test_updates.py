"""Every resize and upgrade is one that AWS accepts."""

import copy
import itertools
from pathlib import Path

import pytest

from duly_cdk.props import MAX_PEAK
from tests.compatibility import release
from tests.infra.refusals import MAPPING, TABLE, refusals
from tests.infra.stacks import default, minimal
from tests.infra.templates_of import templates_of

LARGE = {"peak_runs_per_second": 2000}


@pytest.fixture(scope="module")
def today():
    sizes = templates_of({"large": LARGE, "largest": {"peak_runs_per_second": MAX_PEAK}})
    return {"default": default().document, "minimal": minimal().document, **sizes}


@pytest.fixture(scope="module")
def released():
    script, contexts = Path(__file__).with_name("templates_of.py"), {"default": {}, "large": LARGE}
    return {
        (format, size): template
        for format, commit in release.COMMITS.items()
        for size, template in release.run(script, contexts, commit).items()
    }


def of_type(template, kind):
    return {id: resource for id, resource in template["Resources"].items() if resource["Type"] == kind}


def test_any_size_can_become_any_other(today):
    assert "ProvisionedPollerConfig" in str(of_type(today["largest"], MAPPING))
    for before, after in itertools.permutations(today, 2):
        assert refusals(today[before], today[after]) == [], (before, after)


def test_each_release_at_any_size_upgrades_to_any_size(today, released):
    for before, after in itertools.product(released, today):
        assert refusals(released[before], today[after]) == [], (before, after)


def test_the_first_releases_own_resize_would_be_refused(released):
    assert refusals(released[1, "large"], released[1, "default"]) == ["pollers stay on"]
    assert "warm throughput may be lowered" in refusals(released[1, "default"], released[1, "large"])


def rename(resources, id):
    resources["Renamed"] = resources.pop(id)


def change(**properties):
    return lambda resources, id: resources[id]["Properties"].update(properties)


def add_indexes(resources, id):
    resources[id]["Properties"]["GlobalSecondaryIndexes"] += [{"IndexName": "a"}, {"IndexName": "b"}]


@pytest.mark.parametrize(
    ("kind", "edit", "expected"),
    [
        (TABLE, rename, "is removed"),
        (TABLE, change(TableName="mine"), "is replaced"),
        (TABLE, change(KeySchema=[]), "is replaced"),
        (TABLE, add_indexes, "more than one index"),
        (TABLE, change(GlobalSecondaryIndexes=[{"IndexName": "lists"}]), "an index is changed"),
        (MAPPING, rename, "collides"),
        (MAPPING, change(ProvisionedPollerConfig={"MinimumPollers": 2}), "a cap becomes pollers"),
        ("AWS::ApiGatewayV2::Route", rename, "collides"),
        ("AWS::Logs::LogGroup", change(LogGroupName="mine"), "is replaced"),
    ],
)
def test_a_change_that_aws_would_refuse_is_found(kind, edit, expected):
    before = default().document
    after = copy.deepcopy(before)
    edit(after["Resources"], next(iter(of_type(after, kind))))
    assert expected in " ".join(refusals(before, after))
