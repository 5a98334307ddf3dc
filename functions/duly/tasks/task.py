"""An application's tasks, and each of them."""

import copy
import inspect
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, partial, update_wrapper
from typing import Any, Generic, ParamSpec, Self, TypeVar, overload
from urllib.parse import urlsplit
from uuid import UUID, uuid4

from duly.adapters.clock import SystemClock
from duly.client import Client, ConfigurationError, Facts, VerificationError
from duly.client.headers import Headers
from duly.client.threads import Threads
from duly.client.types import Job, JobSpec
from duly.ports import Clock
from duly.tasks import jobs, servers
from duly.tasks.arguments import Arguments
from duly.tasks.attempt import Answer, Wait, attempt, attempt_by_callback, log
from duly.tasks.keys import NoKey, SigningKey

P = ParamSpec("P")
R = TypeVar("R")
Key = str | int | UUID


class Tasks:
    """`url` is where Duly can reach `asgi`, `wsgi` or `lambda_handler`. `options` are every task's defaults.

    Without a `client`, one is made at first use, from `DULY_URL` and `DULY_NAMESPACE`.
    """

    def __init__(self, url: str, *, client: Client | None = None, **options: Any) -> None:
        parts = urlsplit(url.strip())
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ConfigurationError(f"{url!r} is not a URL; give one like https://app.example.com/duly")
        if not isinstance(client, Client | None):
            raise TypeError("client must be a duly.Client; aschedule and acancel use it without blocking")
        # Without the last slash, a framework redirects to the path at which an application is mounted.
        path = parts.path.rstrip("/") + "/"
        self.url = parts._replace(path=path).geturl()
        self.label = f"tasks at {parts.netloc.rpartition('@')[2]}{path}"
        """The `managed_by` of its recurring jobs."""
        self.fields = jobs.merged({"target": {"type": "http", "url": self.url}}, options)
        self.asgi = servers.Asgi(self.receive)
        self.clock: Clock = SystemClock()
        self.threads = Threads()
        self._tasks: dict[str, Task[..., Any]] = {}
        self._recurring: dict[str, dict[str, Any]] = {}
        if client:
            self.client = client

    @cached_property
    def client(self) -> Client:
        return Client(namespace=os.environ.get("DULY_NAMESPACE") or "default")

    @cached_property
    def _key(self) -> SigningKey:
        return SigningKey(self.client, self.clock)

    @overload
    def task(
        self, function: Callable[P, R], /, *, name: str | None = None, **options: Any
    ) -> "Task[P, R]": ...

    @overload
    def task(
        self, /, *, name: str | None = None, **options: Any
    ) -> "Callable[[Callable[P, R]], Task[P, R]]": ...

    def task(self, function: Any = None, /, *, name: str | None = None, **options: Any) -> Any:
        """Makes a function a task. `options` are job fields, and a `schedule` is for `duly apply`."""
        if function is None:
            return partial(self.task, name=name, **options)
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(f"{function.__name__} yields, so calling it does no work; use a plain function")
        name = name or function.__name__
        if name in self._tasks:
            raise ValueError(f'there is already a task named {name}; give one of them another name="..."')
        fields = jobs.merged(self.fields, options)
        schedule = fields["schedule"]
        if "delay" in schedule:
            raise TypeError(f"{name}: a delay belongs to one call; give it to {name}.using()")
        if jobs.says_when(schedule):
            self._recurring[name] = fields
            fields = fields | {"schedule": self.fields["schedule"]}
        self._tasks[name] = Task(self, name, function, fields)
        return self._tasks[name]

    def recurring_jobs(self) -> dict[str, JobSpec]:
        """By id. Raises `TypeError` if one of their functions needs an argument."""
        return {
            jobs.job_id(name): jobs.job_with(fields, self._tasks[name].arguments.payload())
            for name, fields in self._recurring.items()
        }

    @contextmanager
    def connected_to(self, client: Client, clock: Clock) -> Iterator[None]:
        """Uses another deployment for a while, as a sandbox needs."""
        before = dict(vars(self))
        self.client, self.clock, self._key = client, clock, SigningKey(client, clock)
        try:
            yield
        finally:
            self.__dict__ = before

    def wsgi(self, environ: dict[str, Any], start_response: Callable[..., object]) -> list[bytes]:
        return servers.wsgi(self.receive, environ, start_response)

    def lambda_handler(self, event: Mapping[str, Any], context: object = None) -> dict[str, Any]:
        """For a function URL, API Gateway or a load balancer."""
        return servers.lambda_(self.receive, event)

    def receive(self, body: bytes, headers: Headers, wait: Wait = servers.on_a_new_loop) -> Answer:
        """Answers one request, and blocks while its function runs."""
        if len(body) > servers.MOST_BYTES:
            return Answer(413, "the request is larger than any that Duly sends")
        try:
            facts = self._key.verify(body, headers)
        except VerificationError as error:
            return Answer(401, str(error))
        except NoKey as error:
            return Answer(503, str(error))
        name = facts.payload.get("task") if isinstance(facts.payload, dict) else None
        if not isinstance(name, str):
            return Answer(400, "the payload names no task; create the job with a task's schedule()")
        if (call := self._call_for(name, facts)) is None:
            # Worth retrying: in a rolling deploy, the next attempt may reach a newer server.
            log.warning("there is no task named %s; is its module imported?", name)
            return Answer(503, f"this server has no task named {name}")
        if "Duly-Callback-Token" in facts.headers:
            return Answer(202, rest=partial(attempt_by_callback, call, facts, wait))
        return attempt(call, facts, wait)

    def _call_for(self, name: str, facts: Facts) -> Callable[[], object] | None:
        task = self._tasks.get(name)
        return task and partial(task.arguments.call, facts.body)


class Task(Generic[P, R]):
    """A function that can be scheduled. Calling it just runs it."""

    def __init__(self, tasks: Tasks, name: str, function: Callable[P, R], fields: Mapping[str, Any]) -> None:
        update_wrapper(self, function, updated=())
        self.name, self.arguments = name, Arguments(name, function)
        self._tasks, self._function, self._fields = tasks, function, fields
        self._key: Key | None = None

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._function(*args, **kwargs)

    def using(self, *, key: Key | None = None, **options: Any) -> Self:
        """The same task with other job or schedule fields. Scheduling a `key` again replaces what waits."""
        other = copy.copy(self)
        other._fields, other._key = jobs.merged(self._fields, options), self._key if key is None else key
        return other

    def schedule(self, /, *args: P.args, **kwargs: P.kwargs) -> Job:
        """Has Duly call the function with these arguments: now, unless `using` said when."""
        return self._put(self.arguments.payload(*args, **kwargs))

    async def aschedule(self, /, *args: P.args, **kwargs: P.kwargs) -> Job:
        return await self._tasks.threads.run(self._put, self.arguments.payload(*args, **kwargs))

    def cancel(self, key: Key) -> bool:
        """True if that prevented the run. False if nothing has this key, or its work may have begun."""
        return bool(self._tasks.client.delete_job(self.job_id(key), missing_ok=True)["prevented"])

    async def acancel(self, key: Key) -> bool:
        return await self._tasks.threads.run(self.cancel, key)

    def job_id(self, key: Key) -> str:
        """For the client's other calls, such as `why`."""
        # str(), so that None cannot name the task's recurring job.
        return jobs.job_id(self.name, str(key))

    def _put(self, payload: object) -> Job:
        job_id = self.job_id(uuid4() if self._key is None else self._key)
        return self._tasks.client.put_job(job_id, jobs.job_with(self._fields, payload), restart=True)
