"""Run by `manage.py test`, as the project's owner would."""

import sys
from datetime import timedelta

from django.test import Client, TransactionTestCase

from duly.testing import Sandbox

from .models import Note
from .tasks import default_task_backend, flaky, hopeless, signals, tasks, write, write_async


def notes():
    return list(Note.objects.order_by("id").values_list("text", flat=True))


class BackendTest(TransactionTestCase):
    def setUp(self):
        self.box = self.enterContext(Sandbox("2020-01-07T08:00Z"))
        self.box.serve(tasks)
        self.box.client.delete_job("nightly")

    def runs(self):
        runs = self.box.client.list_all_runs()
        return [(run["state"], [each["detail"] or None for each in run["attempts"]]) for run in runs]

    def test_a_task_runs_now_or_after_its_time_and_never_before(self):
        write.using(run_after=self.box.now + timedelta(seconds=60.5)).enqueue("later", times=2)
        write.using(run_after=self.box.now - timedelta(days=999)).enqueue("overdue")
        write_async.enqueue("async")
        self.box.advance(60.4)
        assert sorted(notes()) == ["async", "overdue"]
        self.box.advance(1)
        assert notes()[2:] == ["laterlater"]

    async def test_it_can_be_enqueued_from_async_code(self):
        assert (await write.aenqueue("a")).status == "READY"
        assert next(self.box.client.list_jobs(prefix="shop.tasks.write"))["tags"] == {"queue": "default"}

    def test_a_priority_goes_by_its_sign(self):
        for priority in (-100, 0, 1):
            write.using(priority=priority).enqueue(priority)
        priorities = {job["payload"]["args"][0]: job["priority"] for job in self.box.client.list_jobs()}
        assert priorities == {-100: "low", 0: "normal", 1: "high"}

    def test_a_failure_is_retried_with_its_context_unless_it_is_rejected(self):
        result = flaky.enqueue()
        hopeless.enqueue()
        with self.assertLogs("duly.tasks"):
            self.box.advance("1m")
        assert notes() == [f"{attempt} {result.id} False" for attempt in (1, 2)]
        assert sorted(self.runs()) == [("failed", ["no such order"]), ("succeeded", ["KeyError", None])]

    def test_the_frameworks_signals_are_sent(self):
        seen = []

        def record(task_result, **_):
            seen.append(task_result)

        for signal in (signals.task_enqueued, signals.task_started, signals.task_finished):
            signal.connect(record)
        result = write.using(priority=5).enqueue("abc")
        self.box.advance(1)
        assert [(each.id, each.task.priority, each.status) for each in seen] == [
            (result.id, 5, status) for status in ("READY", "RUNNING", "SUCCESSFUL")
        ]
        assert seen[-1].return_value == 3

    def test_results_cannot_be_fetched_and_the_backend_says_so(self):
        assert not default_task_backend.supports_get_result
        with self.assertRaises(NotImplementedError):  # noqa: PT027
            write.enqueue("a").refresh()

    def test_a_name_in_a_request_imports_nothing_and_calls_only_a_task(self):
        for index, name in enumerate(["this.s", "os.getcwd"]):
            job = {"schedule": {"delay": 0}, "target": {"type": "http", "url": tasks.url}}
            self.box.client.put_job(f"j{index}", job | {"payload": {"task": name, "args": []}})
        with self.assertLogs("duly.tasks"):
            self.box.advance(1)
        assert "this" not in sys.modules
        assert all(details[0].startswith("this server has no task") for _, details in self.runs())

    def test_the_view_needs_a_signature_but_no_token_or_login_and_opens_no_transaction(self):
        result, browser = flaky.enqueue(), Client(enforce_csrf_checks=True)
        with self.assertLogs("duly.tasks"):
            sent = self.box.advance("1m")[-1]
        Note.objects.all().delete()
        with self.assertLogs("django.request"):
            assert browser.post("/duly/", sent.body, "application/json").status_code == 401
        headers = {**sent.headers, "Host": "testserver"}
        assert browser.post("/duly/", sent.body, "application/json", headers=headers).status_code == 200
        assert notes() == [f"2 {result.id} False"]
