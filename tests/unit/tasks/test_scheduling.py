import asyncio
import subprocess
import sys
from datetime import timedelta

import pytest

from duly.client import ConfigurationError
from duly.tasks import Retry, Tasks
from duly.testing import Sandbox


def test_with_no_schedule_each_call_runs_now(box, note, calls):
    note.schedule("a")
    note.schedule("a")
    box.advance(1)
    assert calls == ["a", "a"]


def test_calling_a_task_just_runs_it(box, note, calls):
    note("a")
    assert (calls, list(box.client.list_jobs()), note.__name__) == (["a"], [], "note")


@pytest.mark.parametrize(
    "key", ["user:ann+x@example.com", "", "a/b ü\n\ud800", "k" * 10_000, 7], ids=range(5)
)
def test_scheduling_a_key_again_replaces_what_waits_and_counts_from_now(box, note, calls, key):
    note.using(delay="1h", key=key).schedule("first")
    box.advance("50m")
    note.using(delay=timedelta(hours=1), key=key).schedule("second")
    box.advance("59m")
    assert calls == []
    box.advance("2h")
    assert calls == ["second"]


@pytest.mark.parametrize("when", [{}, {"delay": "1h"}])
def test_a_key_that_has_finished_runs_again(box, note, calls, when):
    for _ in range(3):
        note.using(key="k", **when).schedule()
        box.advance("2h")
    assert calls == ["x"] * 3


def test_a_key_may_move_between_kinds_of_schedule(box, note, calls):
    note.using(key="k", at=box.now + timedelta(hours=1)).schedule("at")
    note.using(key="k", every="1h", jitter=0).schedule("every")
    note.using(key="k", at=box.now + timedelta(hours=3)).schedule("last")
    box.advance("1d")
    note.using(key="k", at=box.now + timedelta(hours=3)).schedule("again")
    box.advance("1d")
    assert calls == ["last", "again"]


@pytest.mark.parametrize("when", [{"delay": "115m"}, {"at": "2030-01-07T10:00Z"}])
def test_scheduling_a_key_again_replaces_a_run_that_waits_to_retry(box, tasks, calls, when):
    @tasks.task
    def send(text: str):
        calls.append((text, box.now.hour))
        if text == "old":
            raise Retry(after="30m")

    send.using(key="k", at=box.now).schedule("old")
    box.advance("5m")
    send.using(key="k", **when).schedule("new")
    box.advance("1d")
    assert calls == [("old", 8), ("new", 10)]


@pytest.mark.parametrize(
    ("when", "runs"),
    [
        ({"every": "1h", "count": 2}, 2),
        ({"cron": "0 * * * *", "count": 2}, 2),
        ({"at": "2030-01-07T08:30Z"}, 1),
    ],
)
def test_a_series_or_a_time_that_has_finished_runs_again_and_keeps_its_history(box, note, calls, when, runs):
    for text in "abc":
        note.using(key="k", **when).schedule(text)
        box.advance("5h")
    assert calls == sorted("abc" * runs)
    assert len({run["id"] for run in box.client.list_runs(note.job_id("k"))}) == 3 * runs


def test_a_series_that_is_scheduled_again_counts_from_now(box, tasks, calls):
    tick = tasks.task(lambda: calls.append(f"{box.now:%H:%M}"), name="tick")
    for _ in range(2):
        tick.using(key="k", every="1h", count=2, jitter=0).schedule()
        box.advance("90m")
    box.advance("1d")
    assert calls == ["09:00", "10:30", "11:30"]


@pytest.mark.parametrize(("zone", "sent"), [("UTC", ["old", "new"]), ("Asia/Tokyo", ["old"])])
def test_a_retry_goes_on_only_if_the_new_series_has_its_time_too(box, tasks, calls, zone, sent):
    @tasks.task
    def digest(text: str):
        calls.append(text)
        if text == "old":
            raise Retry(after="30m")

    digest.using(key="k", cron="0 9 * * MON", jitter=0).schedule("old")
    box.advance("65m")
    digest.using(key="k", cron="0 9 * * MON", jitter=0, timezone=zone).schedule("new")
    box.advance("1d")
    assert calls == sent


@pytest.mark.parametrize("when", [{}, {"at": "2030-01-07T08:00Z"}])
def test_a_key_that_is_scheduled_while_it_runs_runs_again(box, tasks, calls, when):
    @tasks.task
    def step(number: int):
        calls.append(number)
        if number < 3:
            step.using(key="k", **when).schedule(number + 1)

    step.using(key="k", **when).schedule(1)
    box.advance("1h")
    assert calls == [1, 2, 3]


def test_a_key_belongs_to_its_task(box, tasks, note, calls):
    other = tasks.task(lambda: calls.append("other"), name="_größe")
    note.using(key="k", delay=5).schedule()
    other.using(key="k", delay=9).schedule()
    box.advance(10)
    assert calls == ["x", "other"]


def test_cancel_says_whether_it_prevented_the_run(box, note, calls):
    for key in "ab":
        note.using(key=key, delay="1h").schedule(key)
    assert (note.cancel("a"), note.cancel("a"), note.cancel("unknown")) == (True, False, False)
    box.advance("2h")
    assert (note.cancel("b"), calls) == (False, ["b"])


def test_the_async_forms_do_the_same(box, note, calls):
    async def main():
        for key in "ab":
            await note.using(key=key, delay="1h").aschedule(key)
        assert await note.acancel("a")
        box.advance("2h")

    asyncio.run(main())
    assert calls == ["b"]


def test_options_are_laid_over_the_applications_and_the_tasks(box):
    tasks = Tasks("https://app.example.com/duly?a=1", owner="shop", timezone="Europe/Berlin", tags={"a": "1"})
    box.serve(tasks)
    task = tasks.task(timeout="2m", retry={"max_attempts": 3}, name="t")(lambda: None)
    chosen = task.using(delay=5, key="k").using(schedule={"cron": "0 9 * * *"}, retry={"backoff": 7}, at=None)
    job = chosen.using(tags={"b": "2"}, target={"headers": {"X-A": "1"}}).schedule()
    assert (job["id"], job["owner"], job["timeout"]) == (task.job_id("k"), "shop", 120)
    assert (job["retry"]["max_attempts"], job["retry"]["backoff"]) == (3, 7)
    assert (job["next_due_at"], job["tags"]) == ("2030-01-08T08:00:00Z", {"a": "1", "b": "2"})
    assert job["target"]["url"] == "https://app.example.com/duly/?a=1"
    assert task.schedule()["tags"] == {"a": "1"}


def test_a_recurring_task_runs_as_the_clock_turns_and_can_also_run_now(box, calls):
    tasks = Tasks("https://app.example.com/duly")

    @tasks.task(schedule={"cron": "0 9 * * MON-FRI", "timezone": "Europe/Lisbon"})
    async def invoices():
        calls.append(box.now.day)

    box.serve(tasks)
    invoices.schedule()
    box.advance("7d")
    assert calls == [7, 7, 8, 9, 10, 11]


def test_a_sandbox_gives_back_the_applications_client_and_answers_other_targets_itself(box, tasks, note):
    with Sandbox(answer=410) as inner:
        inner.serve(tasks)
        job = {"schedule": {"delay": 0}, "target": {"type": "http", "url": "https://example.com/"}}
        inner.client.put_job("plain", job)
        inner.advance(5)
        assert next(inner.client.list_runs("plain"))["state"] == "failed"
    assert tasks.client is box.client


def test_a_failed_assertion_in_a_task_fails_the_test(box, tasks):
    @tasks.task
    def check():
        raise AssertionError("wrong")

    check.schedule()
    with pytest.raises(AssertionError, match="wrong"):
        box.advance(1)


def test_mistakes_are_refused_where_they_are_made(tasks, note):
    def generator():
        yield

    for mistake, kind, words in [
        (lambda: note.using(dealy=5), TypeError, "did you mean .?delay"),
        (lambda: note.using(payload=1), TypeError, "not an option"),
        (lambda: note.using(schedule="0 9 * * *"), TypeError, "cron="),
        (lambda: tasks.task(print, name="note"), ValueError, "already a task named note"),
        (lambda: tasks.task(delay=5)(lambda: None), TypeError, "using"),
        (lambda: tasks.task(generator), TypeError, "yields"),
        (lambda: Tasks("/duly"), ConfigurationError, "not a URL"),
    ]:
        with pytest.raises(kind, match=words):
            mistake()


def test_only_those_who_use_tasks_pay_for_importing_them():
    code = "import sys, duly, duly.cli.app; duly.Client; print({'duly.tasks', 'django'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_the_environment_names_the_namespace_as_it_does_for_the_command_line(monkeypatch):
    assert Tasks("https://app.example.com/duly").client.namespace == "default"
    monkeypatch.setenv("DULY_NAMESPACE", "shop")
    assert Tasks("https://app.example.com/duly").client.namespace == "shop"
