"""Seeds whose jobs track their work, and the guards without which the judge fails them."""

from dataclasses import replace

import pytest

from duly.core.decisions import attempts, tracking
from tests.simulation.test_seeds import run_clean
from tests.simulation.weather import AWS_FAULTS, TARGET_FAULTS


@pytest.mark.parametrize("share", [0, 0.25])
def test_the_promises_hold_for_tracked_work(share):
    faults = {name: top * share for name, top in AWS_FAULTS.items() if share}
    faults |= {name: top / 2 for name, top in TARGET_FAULTS.items()}
    faults["tracking"] = 1
    # Eight seeds, and then as many as it takes for some work to fail.
    figures = run_clean(range(8), faults)
    assert figures["run succeeded"] > 10
    assert figures["run work_failed"] or any(run_clean([n], faults)["run work_failed"] for n in range(8, 100))


def test_a_run_must_stay_open_when_aws_has_only_accepted_it(monkeypatch, fails):
    monkeypatch.setattr(
        tracking, "record_start", lambda draft, run, reply, _: attempts.end(draft, run, reply)
    )
    assert fails("tracked_work_gets_its_real_result", tracking=1)


def test_looks_must_keep_to_the_promised_pace(monkeypatch, fails):
    monkeypatch.setattr(tracking, "noticed_within", lambda age: 60)
    assert fails("the_end_of_work_is_noticed_in_time", tracking=1)


def test_failed_work_must_not_be_retried_like_a_failed_call(wrap, fails):
    @wrap(attempts, "reason_to_give_up")
    def always_again(decide, retry, *arguments):
        return decide(replace(retry, on_failed_work="retry"), *arguments)

    assert fails("failed_work_is_started_again_only_if_asked", tracking=1, target_error=0.5)
