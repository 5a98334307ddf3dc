"""The real engine and adapters on ministack, whose conditional writes are atomic under threads."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from duly.adapters.clock import SystemClock
from duly.adapters.dynamodb import DynamoStore
from duly.adapters.ids import RandomIds
from duly.adapters.parallel import ThreadParallel
from duly.adapters.sqs import SqsQueues
from duly.core.model.delivery import Result
from duly.core.model.job import JobRef
from duly.core.model.messages import Dispatch, Tick
from duly.core.model.run import Run
from duly.core.model.spec import JobSpec
from duly.core.schedule.definition import Schedule
from duly.engine.firing.executor import Executor
from duly.engine.firing.sweeper import Sweeper
from duly.engine.operations.jobs import Jobs
from duly.engine.store.context import Context, Settings
from duly.local.resources import create_table
from tests.support.emulator import aws_client, running_emulator
from tests.support.world import TARGET, RecordingTelemetry

RACERS = 16
JOBS = [JobRef("default", f"job-{n}") for n in range(24)]


class Target:
    def __init__(self):
        self.deliveries = []

    def check(self, namespace, spec):
        pass

    def deliver(self, delivery):
        self.deliveries.append(delivery)
        return Result("succeeded", status=200)


def race(work, racers):
    """Lets them all go at the same instant."""
    start = threading.Barrier(len(racers), timeout=60)
    with ThreadPoolExecutor(len(racers)) as pool:
        list(pool.map(lambda racer: (start.wait(), work(racer)), racers))


def drain(sqs, url):
    dispatches = []
    while messages := sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=10).get("Messages"):
        dispatches += [Dispatch.from_body(line) for each in messages for line in each["Body"].split("\n")]
    return dispatches


def test_sixteen_racing_sweepers_and_executors_give_one_delivery_per_run(tmp_path):
    with running_emulator(tmp_path) as url:
        dynamodb, sqs, clock, target = (
            aws_client("dynamodb", url),
            aws_client("sqs", url),
            SystemClock(),
            Target(),
        )
        create_table(dynamodb, "races")
        queue = sqs.create_queue(QueueName="dispatches", Attributes={"VisibilityTimeout": "900"})["QueueUrl"]
        contexts = [
            Context(
                store=DynamoStore(dynamodb, "races", clock, RecordingTelemetry()),
                clock=clock,
                ids=RandomIds(),
                parallel=ThreadParallel(2),
                telemetry=RecordingTelemetry(),
                settings=Settings(shards=1),
            )
            for _ in range(RACERS)
        ]
        spec = JobSpec(schedule=Schedule(at=int(time.time())), target=TARGET, grace=3600)
        for job in JOBS:
            Jobs(contexts[0], target).put(job, spec, by="tester")

        def sweep(context):
            queues = SqsQueues(sqs, {"normal": queue}, context.parallel, context.telemetry)
            Sweeper(context, queues).sweep(Tick(shard=0, at=int(time.time())))

        race(sweep, contexts)
        dispatches = drain(sqs, queue)
        assert Counter(dispatch.job for dispatch in dispatches) == Counter(JOBS)

        executors = [Executor(context, target, notices=None) for context in contexts]
        for dispatch in dispatches:  # As if SQS had handed the message to every one of them.
            race(lambda executor, dispatch=dispatch: executor.execute(dispatch, 900), executors)

        assert Counter(delivery.job_id for delivery in target.deliveries) == Counter(job.id for job in JOBS)
        for job in JOBS:
            (run,) = contexts[0].table.each(Run, Run.due_between(job, None, None, descending=False))
            assert (run.state, run.attempt_count) == ("succeeded", 1)
        keys = [item["pk"]["S"] for item in dynamodb.scan(TableName="races")["Items"]]
        assert [key for key in keys if key.startswith("timer#")] == []
