"""The default stack on the modelled AWS, in an account with a Lambda concurrency of 10."""

from duly.core.model.job import JobRef
from duly.core.model.spec import PRIORITIES, JobSpec
from duly.core.schedule.definition import Schedule
from tests.bench import capacity
from tests.bench.model import HANGING


def keep_every_executor(world):
    def put(namespace, id, after, **options):
        spec = JobSpec(schedule=Schedule(at=capacity.MIDNIGHT + after), target=HANGING, **options)
        world.jobs.put(JobRef(namespace, id), spec, by="bench")

    for namespace, after in (("first", -80), ("first", -20), ("second", 40)):
        put(namespace, f"long{after}", after, timeout=840)
    for priority in PRIORITIES:
        for after in (45, 50):
            put("first", f"{priority}{after}", after, timeout=240, priority=priority)


def test_sweeps_go_on_while_attempts_that_hang_keep_all_nine_executors():
    outcome = capacity.simulate(capacity.Load("full", 10, 60, 240, beside=keep_every_executor))
    assert outcome.deployment.instances["executor"] == 9
    assert outcome.deliveries == 60 + 9
    assert max(outcome.lags) < capacity.PROMISED_LAG
