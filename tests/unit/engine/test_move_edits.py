"""Edits that begin or stop moving a job's occurrences."""

import pytest

from tests.unit.engine.test_business_days import MONTH_END, at, close, fired, run_until


def test_an_early_run_is_remembered_when_moving_stops_and_starts_again(world):
    twice = MONTH_END | {"cron": "0 9,17 L * *"}
    close(world, "06-30")
    world.put(**twice, on_excluded="previous")
    run_until(world, at("06-30 08:00"))
    world.put(**twice)
    close(world)
    run_until(world, at("06-30 12:00"))
    world.put(**twice, on_excluded="previous")
    run_until(world, at("07-20 00:00"))
    assert fired(world) == ["06-29 09:00", "06-29 17:00"]


def test_a_day_that_has_begun_loses_no_record_when_moving_starts(world):
    twice = MONTH_END | {"cron": "0 9,17 L * *"}
    close(world, "06-30")
    world.put(**twice)
    run_until(world, at("06-30 12:00"))
    world.put(**twice, on_excluded="previous")
    run_until(world, at("07-20 00:00"))
    assert [run.reason for run in world.history()] == ["excluded", "excluded"]


def test_a_job_that_stops_moving_pins_no_day_of_its_new_schedule(world):
    close(world)
    world.put(**MONTH_END, on_excluded="previous")
    run_until(world, at("06-04 12:00"))
    world.put(cron="0 9 * * *")
    run_until(world, at("06-07 12:00"))
    assert fired(world) == ["06-05 09:00", "06-06 09:00", "06-07 09:00"]


@pytest.mark.parametrize("new", [MONTH_END, {"cron": "0 9 L * *"}])
def test_an_edit_takes_in_a_calendar_that_the_job_has_yet_to_read(world, new):
    close(world, "06-30")
    world.put(**MONTH_END, on_excluded="previous")
    close(world)
    world.outage(at("06-29 12:00") - world.now)
    world.put(**new)
    run_until(world, at("07-20 00:00"))
    assert fired(world) == ["06-30 09:00"]
