"""Subscriptions, and the services behind them: two that work, and one that is down until the faults end."""

import json
from typing import NamedTuple

from duly.core.model.delivery import Result
from duly.core.model.namespace.subscription import Subscription

HEALTHY, CHOOSY, DOWN = "healthy", "choosy", "down"


class Heard(NamedTuple):
    at: float
    notice: dict


def subscriptions_of(namespace):
    def subscription(name, **fields):
        return Subscription(namespace=namespace, name=name, target={"subscriber": name}, **fields)

    return [
        subscription(HEALTHY),
        subscription(CHOOSY, on=("failed", "succeeded"), prefix="job1"),
        subscription(DOWN),
    ]


def take_notice(process, evidence, delivery):
    scheduler, weather, name = process.scheduler, process.weather, delivery.target["subscriber"]
    deadline = scheduler.now + delivery.timeout
    process.send("deliver")
    if scheduler.now >= deadline:
        return Result("unreachable")
    if name == DOWN and scheduler.now < evidence.subscriber_down_until:
        scheduler.sleep_until(deadline)
        result = Result("timeout")
    elif name == CHOOSY and weather.strikes("target_error"):
        result = Result("error", 503)
    else:
        evidence.heard.append(Heard(scheduler.now, json.loads(delivery.payload.text)))
        result = Result("lost" if name == CHOOSY and weather.strikes("target_reply_lost") else "succeeded")
    process.receive()
    return result
