from tests.support.api import job

CALLBACK = {"completion": "callback"}


def test_a_callback_has_twelve_hours_unless_the_job_says_otherwise(api):
    assert api.put("jobs/a", job(**CALLBACK))["timeout"] == 12 * 3600
    assert api.put("jobs/b", job(timeout=30, **CALLBACK))["timeout"] == 30
    assert api.patch("jobs/b", {"owner": "me"})["timeout"] == 30


def test_a_default_timeout_follows_a_change_of_completion_and_a_chosen_one_stays(api):
    api.put("jobs/a", job())
    assert api.patch("jobs/a", CALLBACK)["timeout"] == 12 * 3600
    assert api.patch("jobs/a", {"completion": "response"})["timeout"] == 30
    api.patch("jobs/a", {"timeout": 60})
    assert api.patch("jobs/a", CALLBACK)["timeout"] == 60


def test_a_heartbeat_timeout_that_cannot_be_reached_is_refused(api):
    api.put("jobs/a", job())
    sent = job(timeout="5m", heartbeat_timeout="5m", **CALLBACK)
    assert "can never be reached" in api.refused(422, "heartbeat_timeout", "PUT", "jobs/a", sent)
