"""A Temporal worker, with a delayed workflow for each job. Reads {job id: due time} by the line.

A local activity and no sandbox, because they are the fastest way that Temporal offers to make one request.
"""

import asyncio
import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from tests.bench.peers.delivery import THREADS, post

QUEUE = "bench"


@activity.defn
def deliver(url: str, job_id: str) -> None:
    post(url, job_id)


@workflow.defn
class Job:
    @workflow.run
    async def run(self, url: str, job_id: str) -> None:
        await workflow.execute_local_activity(
            deliver, args=[url, job_id], start_to_close_timeout=timedelta(seconds=30)
        )


async def main(url, server):
    client = await Client.connect(server)
    async with Worker(
        client,
        task_queue=QUEUE,
        workflows=[Job],
        activities=[deliver],
        activity_executor=ThreadPoolExecutor(THREADS),
        max_concurrent_activities=THREADS,
        workflow_runner=UnsandboxedWorkflowRunner(),
    ):
        while line := await asyncio.to_thread(sys.stdin.readline):
            # One at a time: the delay is relative, so time spent in a queue of requests would count as lag.
            for id, due in json.loads(line).items():
                delay = timedelta(seconds=max(due - time.time(), 0))
                await client.start_workflow(
                    Job.run, args=[url, id], id=id, task_queue=QUEUE, start_delay=delay
                )
            print("scheduled", flush=True)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
