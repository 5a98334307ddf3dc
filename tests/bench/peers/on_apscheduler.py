"""APScheduler at its fastest: one process, with its jobs in memory. Reads {job id: due time} by the line."""

import json
import sys
from datetime import UTC, datetime

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.background import BackgroundScheduler

from tests.bench.peers.delivery import THREADS, post


def main(url):
    # By default it drops a job that is a second late.
    scheduler = BackgroundScheduler(
        timezone=UTC,
        executors={"default": ThreadPoolExecutor(THREADS)},
        job_defaults={"misfire_grace_time": None},
    )
    scheduler.start()
    for line in sys.stdin:
        for id, due in json.loads(line).items():
            scheduler.add_job(post, "date", [url, id], id=id, run_date=datetime.fromtimestamp(due, UTC))
        print("scheduled", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
