"""A conflict that cannot clear is never reported as a busy table."""

from dataclasses import replace

import pytest

from duly.core.storage.rows import ANY, Delete
from tests.support.api import job
from tests.support.world import START


def test_a_missing_payload_is_named_and_the_job_can_still_be_deleted(api):
    api.put("jobs/a", job(payload="x" * 5000))
    (key,) = [key for key in api.world.store.rows if key.sort.startswith("payload#")]
    api.world.store.commit([Delete(key, ANY)])
    refusal = api.get("jobs/a")
    assert (refusal.status, key.sort in refusal.text, "busy" in refusal.text) == (409, True, False)
    assert api.delete("jobs/a").status == 200


@pytest.mark.parametrize("missed", ["skip", "once", "all"])
def test_a_job_that_is_behind_its_own_history_goes_on_and_repeats_nothing(api, missed):
    world = api.world
    world.put("a", every=100, missed=missed)
    world.advance(3050)
    assert world.context.table.replace(replace(world.job("a"), next_due=START + 100))
    assert api.post("jobs/a/pause").status == api.post("jobs/a/resume").status == 200
    world.advance(100)
    assert world.delivered("a") == list(range(100, 3101, 100))
