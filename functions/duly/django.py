"""A backend for Django's Tasks framework, and the view at which Duly runs its tasks."""

import json
import socket
import sys
import threading
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache, partial
from importlib import import_module
from traceback import format_exc
from typing import Any, Final
from uuid import uuid4

import django
from asgiref.sync import async_to_sync
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.signals import setting_changed
from django.db import connections, transaction
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.utils.module_loading import autodiscover_modules

from duly.client import Facts
from duly.tasks import Tasks, jobs, servers

__all__ = ["Backend", "view"]

_PACKAGE: Final = (
    "django_tasks" if django.VERSION < (6,) or "django_tasks" in settings.INSTALLED_APPS else "django.tasks"
)
_framework, _base, _backends, _signals = (
    import_module(_PACKAGE + part) for part in ("", ".base", ".backends.base", ".signals")
)


class Backend(_backends.BaseTaskBackend):  # type: ignore[misc, name-defined]
    """Its OPTIONS are the arguments of `Tasks`, in either letter case: URL, CLIENT and any job field."""

    supports_defer = True
    supports_async_task = True
    supports_priority = True
    """By its sign: Duly has three."""
    supports_get_result = False
    """Duly keeps what became of a run, but no return value or traceback."""

    @property
    def tasks(self) -> Tasks:
        """For `Sandbox.serve`, and for tasks that need a key or a recurring schedule."""
        return _tasks_of(self.alias)

    def enqueue(self, task: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        self.validate_task(task)
        tasks, now = self.tasks, timezone.now()
        result = _result(task, uuid4().hex, args, kwargs, now)
        options: dict[str, Any] = {"tags": {"queue": task.queue_name}}
        if task.priority:
            options["priority"] = "high" if task.priority > 0 else "low"
        if task.run_after and task.run_after.timestamp() > tasks.clock.now():
            options["at"] = task.run_after.astimezone()
        payload = {
            "task": task.module_path,
            "id": result.id,
            "args": result.args,
            "kwargs": result.kwargs,
            "enqueued_at": now,
            "using": {"priority": task.priority, "queue_name": task.queue_name},
        }
        job = jobs.job_with(jobs.merged(tasks.fields, options), payload)
        tasks.client.put_job(jobs.job_id(task.module_path, result.id), job)
        _signals.task_enqueued.send(type(self), task_result=result)
        return result


class _DjangoTasks(Tasks):
    alias: str

    def _call_for(self, name: str, facts: Facts) -> Callable[[], object] | None:
        _import_each_apps_tasks()
        module, _, attribute = name.rpartition(".")
        # Only among modules that are loaded: a request never chooses what is imported.
        task = getattr(sys.modules.get(module), "__dict__", {}).get(attribute)
        if isinstance(task, _base.Task):
            return partial(_run, task, self.alias, facts)
        return super()._call_for(name, facts)


@cache
def _tasks_of(alias: str) -> Tasks:
    """Django makes a backend for each thread, and they must share one key and one pool of connections."""
    options = {name.lower(): value for name, value in _framework.task_backends[alias].options.items()}
    if "url" not in options:
        raise ImproperlyConfigured(
            f"TASKS[{alias!r}] has no URL in its OPTIONS; give that of duly.django.view"
        )
    tasks = _DjangoTasks(**options)
    tasks.alias = alias
    return tasks


@cache
def _import_each_apps_tasks() -> None:
    autodiscover_modules("tasks")


def _forget_options(*, setting: str, **_: object) -> None:
    if setting == "TASKS":
        _tasks_of.cache_clear()


def _result(task: Any, id: str, args: object, kwargs: object, enqueued_at: datetime) -> Any:
    return _base.TaskResult(
        task=task,
        id=id,
        status=_base.TaskResultStatus.READY,
        enqueued_at=enqueued_at,
        started_at=None,
        last_attempted_at=None,
        finished_at=None,
        args=args,
        kwargs=kwargs,
        backend=task.backend,
        errors=[],
        worker_ids=[],
    )


def _run(task: Any, alias: str, facts: Facts) -> None:
    sent, now, status = json.loads(facts.body), timezone.now(), _base.TaskResultStatus
    task = task.using(backend=alias, **sent["using"])
    result = _result(
        task, sent["id"], sent["args"], sent["kwargs"], datetime.fromisoformat(sent["enqueued_at"])
    )
    # Django counts attempts by the workers' ids.
    workers = [""] * (facts.attempt - 1) + [socket.gethostname()]
    result = replace(result, status=status.RUNNING, started_at=now, last_attempted_at=now, worker_ids=workers)
    _signals.task_started.send(Backend, task_result=result)
    context = [_base.TaskContext(task_result=result)] if task.takes_context else []
    try:
        value = task.call(*context, *result.args, **result.kwargs)
    except Exception as error:
        path = f"{type(error).__module__}.{type(error).__qualname__}"
        errors = [_base.TaskError(exception_class_path=path, traceback=format_exc())]
        result = replace(result, status=status.FAILED, finished_at=timezone.now(), errors=errors)
        _signals.task_finished.send(Backend, task_result=result)
        raise
    result = replace(result, status=status.SUCCESSFUL, finished_at=timezone.now())
    object.__setattr__(result, "_return_value", value)  # As Django's own backends do.
    _signals.task_finished.send(Backend, task_result=result)


def view(request: HttpRequest, backend: str = "default") -> HttpResponse:
    """Route the backend's URL here, with its last slash: `path("duly/", duly.django.view)`."""
    answer = _tasks_of(backend).receive(request.read(servers.MOST_BYTES + 1), request.headers, _wait)
    if answer.rest:
        threading.Thread(target=_in_the_background, args=[answer.rest]).start()
    return HttpResponse(answer.body, status=answer.status_code, headers=answer.headers)


def _wait(work: Awaitable[object]) -> object:
    return async_to_sync(servers.awaiting)(work)


def _in_the_background(work: Callable[[], object]) -> None:
    try:
        work()
    finally:
        connections.close_all()


# The signature stands in for a CSRF token and a login.
vars(view).update(csrf_exempt=True, login_required=False)
# A task's exception becomes a reply, so ATOMIC_REQUESTS would commit the half of its work that was done.
for _database in connections:
    transaction.non_atomic_requests(_database)(view)
setting_changed.connect(_forget_options)
