import re
from copy import deepcopy
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import requests
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance

from duly.core.model.delivery import Result
from duly.core.storage.rows import ANY, Put
from tests.support.api import Service, event, job

DOCUMENT = Service().get("/v1/openapi.json").json
SCHEMA = schemathesis.openapi.from_dict(DOCUMENT)
OPERATIONS = [result.ok() for result in SCHEMA.get_all_operations()]
EXAMPLES = 12
# Generated documents seldom hold a real schedule, so each is also sent with these parts made good.
GOOD_PARTS = job() | {"start": "2027-06-01T00:00Z", "end": "2027-06-01T07:00Z"}


@cache
def furnished():
    """A world in which the name `x` means something everywhere, and the parameters that reach it."""
    api = Service()
    api.world.answer = lambda delivery: Result("error", status=400, rejected=True)
    api.put("flows/x", {})
    api.put("subscriptions/x", {"target": {"type": "noop"}, "on": ["missed"]})
    api.put("targets/x", {"type": "noop"})
    api.put("calendars/x", {"dates": []})
    api.put("jobs/x", job(payload={"a": 1}))
    api.put("jobs/y", job(schedule={"delay": 3}, completion="callback"))
    run = api.post("jobs/x/trigger")["id"]
    api.world.advance(2)
    api.world.answer = lambda delivery: Result("accepted", status=202)
    api.world.advance(2)
    token = api.world.arrivals[-1].delivery.callback_token
    return (
        api.world,
        {"namespace": "default", "id": "x", "name": "x", "run": run, "section": "jobs"},
        f"Bearer {token}",
    )


def copy_of(world):
    """A deployment with the same rows, time and ids to come, which is far quicker than furnishing one."""
    copy = Service().world
    copy.clock.time, copy.ids = world.now, deepcopy(world.ids)
    for row in world.store.rows.values():
        copy.store.apply(Put(row, ANY))
    copy.deploy()
    return Service(copy)


def send(api, case, headers):
    arguments = case.as_transport_kwargs(base_url="http://127.0.0.1")
    sent = requests.Request(
        **{name: value for name, value in arguments.items() if name != "timeout"}
    ).prepare()
    url, body = urlsplit(sent.url), sent.body or b""
    data = body.encode() if isinstance(body, str) else body
    answer = api.resolve(event(sent.method, f"{url.path}?{url.query}", data, dict(sent.headers) | headers))
    assert answer.status < 500, answer.text
    response = schemathesis.Response(
        answer.status,
        {name: [value] for name, value in answer.headers.items()},
        answer.text.encode(),
        sent,
        0,
        False,
    )
    case.validate_response(response, checks=[content_type_conformance, response_schema_conformance])


@pytest.mark.parametrize("operation", OPERATIONS, ids=lambda operation: operation.label)
def test_no_generated_request_gets_a_5xx_and_every_reply_fits_the_document(operation):
    modes = list(schemathesis.GenerationMode)
    if not re.search("{|callbacks|preview|admin", operation.path):
        modes = [schemathesis.GenerationMode.POSITIVE]  # It has no input to get wrong.

    @seed(2027)
    @settings(
        max_examples=EXAMPLES,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(st.one_of([operation.as_strategy(generation_mode=mode) for mode in modes]))
    def check(case):
        world, names, bearer = furnished()
        api = copy_of(world)
        send(api, case, {})
        case.path_parameters = {name: names[name] for name in case.path_parameters or ()}
        send(api, case, {"Authorization": bearer})
        if isinstance(case.body, dict):
            case.body = {name: GOOD_PARTS.get(name, value) for name, value in case.body.items()}
        case.headers.clear()
        case.query.clear()
        send(api, case, {"Authorization": bearer})

    check()


def test_the_document_is_valid_openapi():
    SCHEMA.validate()


def test_the_document_gives_a_querys_limits_and_says_which_bodies_are_optional():
    paths, jobs = DOCUMENT["paths"], "/v1/namespaces/{namespace}/jobs"
    query = {parameter["name"]: parameter["schema"] for parameter in paths[jobs]["get"]["parameters"]}
    assert query["limit"] == {"type": "integer", "minimum": 1, "maximum": 1000, "default": 100}
    assert paths[jobs]["post"]["requestBody"]["required"]
    assert not paths[jobs + "/{id}/pause"]["post"]["requestBody"]["required"]


def test_the_reference_lists_exactly_the_routes_and_the_job_fields_that_are_served():
    page = (Path(__file__).parents[3] / "docs" / "api.md").read_text(encoding="utf-8")
    page = page.replace("{job}", "{ns}/jobs/{id}").replace("{ns}", "/v1/namespaces/{namespace}")
    page = page.replace("{admin}", "/v1/admin/namespaces/{namespace}")
    first_cells = " ".join(re.findall(r"^\|(.*?)\|", page, re.MULTILINE))
    routes = re.findall(r"`([A-Z,]+) (/v1/[^`]+)`", first_cells)
    listed = {f"{method} {path}" for methods, path in routes for method in methods.split(",")}
    assert listed == {operation.label for operation in OPERATIONS}
    assert [
        name for name in DOCUMENT["components"]["schemas"]["Job"]["properties"] if f"`{name}`" not in page
    ] == []
