import re
import subprocess
import sys
from dataclasses import fields
from pathlib import Path
from typing import Annotated, get_args, get_type_hints

import pytest
from typing_extensions import TypedDict

import duly.targets
from duly.adapters.clock import SystemClock
from duly.api.inputs.fields import Declared, Rule, follows
from duly.client import types
from duly.core.model import choices, job, run, spec
from duly.core.schedule.definition import Schedule
from duly.targets import TargetSettings
from duly.targets.aws.calls import Aws
from duly.targets.router import TYPES, build_type
from duly.wire import jobs
from duly.wire.fields import Field, Time, fields_of
from duly.wire.named import NAMED_KINDS
from duly.wire.targets import RESOURCES, TARGET_TYPES, Target
from tests.support import api as support


@pytest.mark.parametrize(
    ("stored", "sent", "shown"),
    [
        (spec.JobSpec, jobs.JobSpec, jobs.Job),
        (spec.Retry, jobs.RetrySpec, jobs.Retry),
        (Schedule, jobs.ScheduleSpec, jobs.Schedule),
    ],
)
def test_every_stored_field_can_be_sent_and_comes_back(stored, sent, shown):
    assert fields_of(sent).keys() - {"paused"} == {field.name for field in fields(stored)}
    assert fields_of(sent).keys() <= fields_of(shown).keys()


def test_replies_name_every_value_that_can_be_stored():
    assert get_type_hints(Schedule)["dst_gap"] == jobs.DstGap
    assert job.JobState == choices.JobState
    for name in ("RunState", "Origin", "Outcome", "Reason", "Hold"):
        assert getattr(run, name) == getattr(choices, name)


def test_the_client_knows_every_type_of_target_and_each_option_belongs_to_one():
    declared = fields_of(Target)
    assert set(get_args(declared["type"].type)) == {kind.title.lower() for kind in TARGET_TYPES}
    # The engine looks up a named target, so none reaches the router.
    assert set(get_args(declared["type"].type)) == {*TYPES, "named"}
    assert declared.keys() - {"type"} == {
        name for kind in TARGET_TYPES for name in kind.required + kind.optional
    }


@pytest.mark.parametrize("name", TYPES)
def test_each_type_of_target_has_its_class(name):
    kind = build_type(name, Aws(TargetSettings(), SystemClock()))
    assert (callable(kind.check), callable(kind.send)) == (True, True)


def test_no_class_delivers_to_a_type_that_is_not_declared():
    folder = Path(duly.targets.__file__).parent
    senders = {
        ".".join(path.relative_to(folder).with_suffix("").parts)
        for path in folder.rglob("*.py")
        if "def send(self, delivery" in path.read_text(encoding="utf-8") and path.stem != "base"
    }
    assert senders == {kind.sender.partition(":")[0] for kind in TARGET_TYPES if kind.sender}


def test_the_consoles_form_offers_each_type_of_target():
    form = (Path(duly.__file__).parent / "console/static/forms/target-fields.js").read_text(encoding="utf-8")
    types, arns = (re.findall(r"^  (\w+):", part, re.MULTILINE) for part in form.split("\n};")[:2])
    assert (types, arns) == ([kind.type for kind in TARGET_TYPES], list(RESOURCES))


@pytest.mark.parametrize("kind", NAMED_KINDS, ids=lambda kind: kind.noun)
def test_a_named_thing_comes_back_with_its_name_and_all_that_can_be_sent(api, kind):
    assert fields_of(kind.reply).keys() == {"name", *fields_of(kind.spec), *kind.reported}
    assert api.get(kind.plural).json == {"items": [], "next_cursor": None}


def test_a_put_that_needs_the_job_to_exist_does_not_create_it(api):
    assert api.request("PUT", "jobs/a", support.job(), {"If-Match": "*"}).status == 412
    assert api.request("PUT", "jobs/a", support.job()).status == 201
    assert api.request("PUT", "jobs/a", support.job(), {"If-Match": "*"}).status == 200


def test_the_client_loads_neither_the_api_nor_the_scheduler():
    code = "import sys, duly.client; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "duly.wire.jobs" in loaded
    assert not {"pydantic", "boto3", "typer", "duly.api", "duly.core.model.job"} & set(loaded)


@pytest.mark.parametrize(
    ("kind", "remedy"),
    [
        (Time, "a Rule that parses it"),
        (list[str], "a Rule that reads it"),
        (Annotated[list[str], Field(high=5)], "a Rule that reads it"),
        (int, "high="),
        (float | None, "high="),
        (dict[str, str], "high="),
    ],
)
def test_a_field_that_cannot_be_read_is_refused_by_name_until_it_has_a_rule(kind, remedy):
    class Spec(TypedDict):
        extra: kind

    with pytest.raises(TypeError, match=f"field extra .*{remedy}"):
        follows(Spec)
    assert follows(Spec, title="Own", extra=Rule(len))(Declared)(extra="abc").extra == 3


def test_the_clients_types_hold_only_what_they_export():
    # pytest adds names with an @ to the modules of a package that has a plugin.
    assert {name for name in vars(types) if not name.startswith(("_", "@"))} == set(types.__all__)
