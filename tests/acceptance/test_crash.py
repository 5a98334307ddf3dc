"""Two nodes share an emulator over a network that loses 5% of calls, and one of them is killed."""

import signal
import threading
import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from tests.support.acceptance import every_five_seconds, most_in_flight, one_off, put_all, settled, soon
from tests.support.dev import Dev, iso, wait_until
from tests.support.emulator import running_emulator
from tests.support.proxy import lossy_proxy
from tests.support.receiver import Receiver

TIMEOUT = 6


def took_slot(calls, run_id):
    signs = (b"TransactItems", b"slots#", b"running", run_id.encode())
    return any(call.status == 200 and all(sign in call.request for sign in signs) for call in list(calls))


@pytest.fixture(scope="module")
def aftermath(tmp_path_factory):
    with ExitStack() as stack:
        emulator = stack.enter_context(running_emulator(tmp_path_factory.mktemp("emulator")))
        proxies = dict(stack.enter_context(lossy_proxy(emulator, loss=0.05, seed=seed)) for seed in (1, 2))
        receiver = stack.enter_context(Receiver())
        nodes = [stack.enter_context(Dev(aws_endpoint=proxy)) for proxy in proxies]
        client, killed, start = nodes[0].client(), threading.Event(), soon(4)

        def until_the_kill(arrival):
            killed.wait(TIMEOUT - 1)
            time.sleep(0.3)

        def job(due, answer=None, **fields):
            return one_off(due, receiver.target(answer), timeout=TIMEOUT, retry={"backoff": "1s"}, **fields)

        client.put_flow("narrow", concurrency=2)
        jobs = {f"steady-{n}": job(start + n % 8) for n in range(48)}
        jobs |= {f"slow-{n}": job(start + 2, until_the_kill) for n in range(12)}
        jobs |= {f"narrow-{n}": job(start + 3, until_the_kill, flow="narrow") for n in range(5)}
        expected = {id: [spec["schedule"]["at"]] for id, spec in jobs.items()}
        jobs["cron"] = every_five_seconds(
            start, 3, receiver.target(), missed="all", timeout=TIMEOUT, retry={"backoff": "1s"}
        )
        expected["cron"] = [iso(start + 5 * n) for n in range(3)]
        put_all(client, jobs)

        def holder_of_a_slot():
            """The node whose attempt in the flow the target has not answered yet."""
            for arrival in receiver.arrivals(prefix="narrow-"):
                for node in nodes:
                    if not arrival.answered_at and took_slot(proxies[node.emulator_url], arrival.run_id):
                        return node, arrival.job_id
            return None

        victim, interrupted = wait_until(holder_of_a_slot, timeout=60, every=0.02)
        threading.Timer(0.5, killed.set).start()
        victim.signal_group(signal.SIGKILL)

        (survivor,) = (node for node in nodes if node is not victim)
        history = {
            id: settled(survivor.client(), id, len(dues), timeout=150) for id, dues in expected.items()
        }
        network = Counter(call.fate for calls in proxies.values() for call in calls)
        return SimpleNamespace(
            expected=expected, history=history, receiver=receiver, interrupted=interrupted, network=network
        )


def test_the_faults_really_happened(aftermath):
    assert min(aftermath.network["request lost"], aftermath.network["reply lost"]) > 5
    (run,) = aftermath.history[aftermath.interrupted]
    assert "lost" in [attempt["outcome"] for attempt in run["attempts"]]
    assert len(aftermath.receiver.arrivals(aftermath.interrupted)) > 1


def test_nothing_is_lost_or_early(aftermath):
    for job_id, dues in aftermath.expected.items():
        arrivals = aftermath.receiver.arrivals(job_id)
        assert sorted({iso(arrival.due_at) for arrival in arrivals}) == dues, job_id
        assert min(arrival.lag for arrival in arrivals) >= 0, job_id


def test_every_repeat_is_a_new_attempt_of_the_same_run(aftermath):
    occurrences = defaultdict(list)
    for arrival in aftermath.receiver.arrivals():
        occurrences[arrival.job_id, arrival.due_at].append(arrival)
    for arrivals in occurrences.values():
        attempts = [arrival.attempt for arrival in arrivals]
        assert len({arrival.run_id for arrival in arrivals}) == 1
        assert attempts == sorted(set(attempts))


def test_history_settles_and_agrees_with_the_target(aftermath):
    for job_id, runs in aftermath.history.items():
        assert [(run["due_at"], run["state"]) for run in runs] == [
            (due, "succeeded") for due in aftermath.expected[job_id]
        ]
        recorded = {
            (run["id"], attempt["number"]): attempt["outcome"] for run in runs for attempt in run["attempts"]
        }
        arrived = {(arrival.run_id, arrival.attempt) for arrival in aftermath.receiver.arrivals(job_id)}
        assert (
            {attempt for attempt, outcome in recorded.items() if outcome == "succeeded"}
            <= arrived
            <= set(recorded)
        )


def test_a_flow_with_concurrency_two_never_has_three_in_flight_across_the_crash(aftermath):
    assert most_in_flight(aftermath.receiver.arrivals(prefix="narrow-")) <= 2
