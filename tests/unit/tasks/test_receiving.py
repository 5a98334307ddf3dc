import asyncio
import base64
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar

import flask
import httpx
import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from werkzeug.middleware.dispatcher import DispatcherMiddleware

from duly.client import Callback, Unreachable
from duly.tasks import Reject, Retry, Tasks, current_run
from duly.testing import Reply
from tests.support.dev import wait_until

URL = "https://app.example.com/duly"


def attempts(box, job):
    run = next(box.client.list_runs(job["id"]))
    return run["state"], [attempt["detail"] or None for attempt in run["attempts"]]


def captured(box, task, *arguments):
    """A signed delivery that no receiver has seen."""
    task.using(target={"url": f"{URL}/?held"}).schedule(*arguments)
    return box.advance(1)[-1]


@pytest.fixture
def fetches(box, monkeypatch):
    fetched, fetch = [], box.client.get_signing_key
    monkeypatch.setattr(box.client, "get_signing_key", lambda: fetched.append(1) or fetch())
    return fetched


def through_fastapi(tasks):
    app = FastAPI()
    app.mount("/duly", tasks.asgi)
    client = TestClient(app, follow_redirects=False)
    return lambda sent: client.post(sent.target["url"], content=sent.body, headers=dict(sent.headers))


def through_flask(tasks):
    app = flask.Flask("app")
    app.wsgi_app = DispatcherMiddleware(app.wsgi_app, {"/duly": tasks.wsgi})
    return lambda sent: app.test_client().post(sent.target["url"], data=sent.body, headers=dict(sent.headers))


def through_lambda(tasks):
    def send(sent):
        event = {"requestContext": {}, "headers": dict(sent.headers), "isBase64Encoded": True}
        reply = tasks.lambda_handler(event | {"body": base64.b64encode(sent.body).decode()}, None)
        return Reply(reply["statusCode"], reply["body"], reply["headers"])

    return send


@pytest.fixture(params=[through_fastapi, through_flask, through_lambda])
def served(request, box):
    """Tasks that the sandbox reaches through a server's interface."""
    tasks = Tasks(URL, client=box.client)
    box.answer = request.param(tasks)
    return tasks


def as_task(tasks, function, is_async, **options):
    async def awaited():
        await asyncio.sleep(0)
        function()

    return tasks.task(awaited if is_async else function, **options)


@pytest.mark.parametrize("is_async", [False, True])
def test_a_failure_is_retried_and_history_shows_its_type_but_not_its_text(box, served, is_async, caplog):
    runs = []

    def charge():
        runs.append(current_run())
        if len(runs) == 1:
            raise KeyError("card 4242")

    job = as_task(served, charge, is_async).schedule()
    box.advance("1m")
    assert attempts(box, job) == ("succeeded", ["KeyError", None])
    run_id = next(box.client.list_runs(job["id"]))["id"]
    assert [(run.run_id, run.attempt) for run in runs] == [(run_id, 1), (run_id, 2)]
    assert "card 4242" in caplog.text
    with pytest.raises(LookupError, match="no run"):
        current_run()


def test_retry_chooses_the_wait_and_reject_ends_the_run(box, served):
    @served.task
    def sync():
        raise Retry(after="5m") if current_run().attempt == 1 else Reject("kein Kunde: ü")

    job = sync.schedule()
    first, second = box.advance("1h")
    assert 300 <= (second.sent_at - first.sent_at).total_seconds() <= 330
    assert attempts(box, job) == ("failed", ["Retry", "kein Kunde: ü"])


@pytest.mark.parametrize("is_async", [False, True])
def test_a_task_that_exits_fails_alone(box, served, is_async):
    def leave():
        raise SystemExit(1)

    job = as_task(served, leave, is_async).schedule()
    box.advance(1)
    assert attempts(box, job)[0] == "retrying"


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    ("error", "outcome"),
    [
        (None, ("succeeded", [None])),
        (OSError("secret"), ("retrying", ["OSError"])),
        (Reject("no"), ("failed", ["no"])),
    ],
)
def test_a_callback_task_reports_by_itself(box, served, is_async, error, outcome):
    def export():
        if error:
            raise error

    job = as_task(served, export, is_async, completion="callback", timeout="2h").schedule()
    box.advance(1)
    wait_until(lambda: attempts(box, job) == outcome, every=0.01)
    assert job["heartbeat_timeout"] == 60


def test_a_callback_task_can_choose_its_wait_too(box, tasks):
    @tasks.task(completion="callback")
    def export():
        if current_run().attempt == 1:
            raise Retry(after="5m")

    job = export.schedule()
    first, second = box.advance("1h")
    assert 300 <= (second.sent_at - first.sent_at).total_seconds() <= 330
    assert attempts(box, job) == ("succeeded", ["Retry", None])


def test_a_callback_task_is_accepted_at_once_and_sends_heartbeats_while_it_works(box, monkeypatch):
    tasks, beaten, heartbeat = Tasks(URL, client=box.client), threading.Event(), Callback.heartbeat
    monkeypatch.setattr(Callback, "heartbeat", lambda self: (heartbeat(self), beaten.set()))
    box.answer, go = through_flask(tasks), threading.Event()
    task = tasks.task(lambda: go.wait(30), completion="callback", timeout="1h", heartbeat_timeout=1.5)
    job = task.schedule()
    box.advance(1)
    beaten.clear()
    assert beaten.wait(30)
    box.advance(1)
    assert attempts(box, job) == ("running", [None])
    go.set()
    wait_until(lambda: attempts(box, job) == ("succeeded", [None]), every=0.01)


def test_a_second_copy_of_a_callback_delivery_does_no_work(box, tasks, note, calls):
    sent = captured(box, note.using(completion="callback"))
    for _ in range(2):
        tasks.receive(sent.body, sent.headers).rest()
    assert calls == ["x"]


def test_a_server_that_is_behind_in_a_deploy_has_the_run_retried(box, calls):
    old, new = Tasks(URL, client=box.client), Tasks(URL, client=box.client)
    old.task(lambda: calls.append("old"), name="changed")
    jobs = [new.task(lambda n: calls.append(n), name=name).schedule(name) for name in ("added", "changed")]
    box.answer = through_lambda(old)
    box.advance(1)
    box.answer = through_lambda(new)
    box.advance("1m")
    assert [attempts(box, job) for job in jobs] == [
        ("succeeded", ["this server has no task named added", None]),
        ("succeeded", ["ValidationError", None]),
    ]
    assert sorted(calls) == ["added", "changed"]


def test_only_a_signed_body_chooses_the_task(box, tasks, note, calls):
    tasks.task(lambda text="": calls.append("nope"), name="nope")
    sent, client = captured(box, note), TestClient(tasks.asgi)
    headers = dict(sent.headers)
    assert client.post("/", content=sent.body.replace(b"note", b"nope"), headers=headers).status_code == 401
    assert client.post("/", content=sent.body).status_code == 401
    assert client.get("/").status_code == 401
    assert client.post("/", content=b" " * (2**20 + 1), headers=headers).status_code == 413
    assert calls == []
    with client:  # Also a lifespan, as when it is the whole application.
        assert client.post("/nope", content=sent.body, headers=headers | {"Duly-Job-Id": "nope"}).is_success
    assert calls == ["x"]


def test_a_job_that_names_no_task_is_rejected(box, tasks):
    job = box.client.put_job("a", {"schedule": {"delay": 0}, "target": {"type": "http", "url": tasks.url}})
    box.advance(1)
    assert attempts(box, job)[0] == "failed"


def test_bad_requests_cause_one_fetch_of_the_key_in_five_seconds(box, tasks, fetches):
    for expected in (1, 2):
        with ThreadPoolExecutor(8) as pool:
            assert set(pool.map(lambda _: tasks.receive(b"", {}).status_code, range(100))) == {401}
        assert len(fetches) == expected
        box.advance(5)


def test_good_requests_share_one_fetch(box, note, calls, fetches):
    for delay in range(0, 200, 20):
        note.using(delay=delay).schedule()
    box.advance(200)
    assert (len(calls), len(fetches)) == (10, 1)


def test_a_rotation_fails_no_attempt_and_the_old_key_stops_working(box, tasks, note):
    old = captured(box, note)
    assert tasks.receive(old.body, old.headers).status_code == 200
    box.client.rotate_signing_key()
    jobs = [note.using(delay=delay).schedule() for delay in (0, "2d")]
    box.advance("5m")
    assert tasks.receive(old.body, old.headers).status_code == 401
    box.advance("2d")
    assert [attempts(box, job) for job in jobs] == [("succeeded", [None])] * 2


def test_while_the_api_is_down_the_key_in_hand_serves_and_with_none_the_run_is_retried(
    box, note, monkeypatch
):
    def down():
        raise Unreachable("down")

    with monkeypatch.context() as patch:
        patch.setattr(box.client, "get_signing_key", down)
        first = note.schedule()
        box.advance(1)
    box.advance("1h")
    monkeypatch.setattr(box.client, "get_signing_key", down)
    second = note.schedule()
    box.advance(1)
    assert attempts(box, first)[1] == ["this server cannot fetch the signing key; its log says why", None]
    assert attempts(box, second) == ("succeeded", [None])


def test_sync_tasks_leave_the_loop_free_and_async_ones_run_on_it(box, tasks):
    together, request, seen = threading.Barrier(50, timeout=30), ContextVar("request"), []

    @tasks.task
    def blocking():
        together.wait()

    @tasks.task
    async def on_loop():
        seen.append((asyncio.get_running_loop(), request.get()))

    sent = [captured(box, blocking)] * 50 + [captured(box, on_loop)]

    async def main():
        request.set("from middleware")
        async with httpx.AsyncClient(transport=httpx.ASGITransport(tasks.asgi)) as client:
            posts = (client.post(URL, content=each.body, headers=dict(each.headers)) for each in sent)
            assert {reply.status_code for reply in await asyncio.gather(*posts)} == {200}
        assert seen == [(asyncio.get_running_loop(), "from middleware")]

    asyncio.run(main())


def test_a_lambda_that_is_invoked_directly_says_what_to_do(tasks):
    with pytest.raises(TypeError, match="function's URL"):
        tasks.lambda_handler({"task": "note", "args": {}})
