"""Many jobs at once through `duly dev`. The tests run one after another, because each needs the processor."""

import threading
import time

import pytest

from tests.support.acceptance import most_in_flight, most_within, one_off, put_all, soon
from tests.support.dev import Dev
from tests.support.receiver import Receiver


@pytest.fixture(scope="module")
def dev(tmp_path_factory):
    with Dev(tmp_path_factory.mktemp("data")) as dev:
        yield dev


@pytest.fixture(scope="module")
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def flows(dev, receiver):
    """Both flows at once, as they spend their time waiting."""
    client, due = dev.client(), soon(3)
    client.put_flow("paced", rate=5)
    client.put_flow("narrow", concurrency=2)
    slow = receiver.target(lambda _: time.sleep(0.5))
    put_all(client, {f"paced-{n}": one_off(due, receiver.target(), flow="paced") for n in range(50)})
    put_all(client, {f"narrow-{n}": one_off(due, slow, flow="narrow") for n in range(8)})


@pytest.mark.usefixtures("flows")
def test_fifty_runs_through_a_flow_of_five_a_second_never_exceed_25_in_four_seconds(receiver):
    arrivals = receiver.wait(prefix="paced-", count=50, timeout=60)
    assert len({arrival.job_id for arrival in arrivals}) == len(arrivals) == 50
    assert most_within(arrivals, 4) <= 25


@pytest.mark.usefixtures("flows")
def test_a_flow_with_concurrency_two_never_has_three_in_flight(receiver):
    arrivals = receiver.wait(prefix="narrow-", count=8, timeout=60)
    assert len({arrival.job_id for arrival in arrivals}) == len(arrivals) == 8
    assert most_in_flight(arrivals) == 2


def test_a_job_starts_within_two_seconds_while_a_limited_namespace_has_500_runs_due(dev, receiver):
    noisy, quiet = dev.client("noisy"), dev.client("quiet")
    noisy.put_quotas(rate=30)
    # Timed on a sample, so that all 500 exist before they are due however busy this machine is.
    began = time.monotonic()
    put_all(noisy, {f"sample-{n}": one_off(soon(86_400), receiver.target()) for n in range(50)})
    due = soon(2 + 13 * (time.monotonic() - began))
    quiet.put_job("quiet", one_off(due + 2, receiver.target()))
    put_all(noisy, {f"noisy-{n}": one_off(due, receiver.target()) for n in range(500)})

    (arrival,) = receiver.wait("quiet", timeout=due - time.time() + 30)
    assert 0 <= arrival.lag <= 2
    crowd = receiver.wait(prefix="noisy-", count=180)
    assert 0 < sum(other.at < arrival.at for other in crowd) <= 30 * (arrival.at - due + 1)
    assert all(other.at - due >= n / 30 - 1 for n, other in enumerate(crowd))


def test_slow_targets_block_no_other_run(dev, receiver):
    client, release = dev.client(), threading.Event()
    hanging, due = receiver.target(lambda _: release.wait(60) and None), soon(1)
    try:
        # More than the executors work on at once.
        put_all(client, {f"slow-{n}": one_off(due, hanging, timeout="1m") for n in range(120)})
        put_all(
            client,
            {
                f"quick-{each}": one_off(soon(1), receiver.target(), priority=each)
                for each in ("high", "normal", "low")
            },
        )
        receiver.wait(prefix="quick-", count=3)
        assert most_in_flight(receiver.wait(prefix="slow-", count=120)) == 120
    finally:
        release.set()
