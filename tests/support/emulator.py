"""ministack in a child process, on a free port."""

from contextlib import contextmanager

import boto3
from botocore.config import Config

from duly.local import emulator


@contextmanager
def running_emulator(folder):
    """Yields the URL of an emulator that answers. It keeps its state in `folder`."""
    with emulator.running(folder) as running:
        aws_client("sqs", running.url).list_queues()
        yield running.url


def aws_client(service, url):
    """Unlike Duly's own clients, it validates each request against AWS's model of the service."""
    config = Config(read_timeout=60, max_pool_connections=64, retries={"total_max_attempts": 1})
    return boto3.client(service, endpoint_url=url, config=config)
