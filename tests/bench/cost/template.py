"""What is billed by the month or sets a price, read from the template that a stack synthesizes."""

import re
from dataclasses import dataclass

from tests.bench import model
from tests.infra.templates_of import templates_of


@dataclass(frozen=True)
class Stack:
    memory: dict[str, int]
    """Megabytes, by handler."""
    shards: int
    polled_queues: int
    alarms: int
    alarm_metrics: int
    """An alarm is billed for each metric that it reads."""
    dashboards: int
    keys: int
    audit_every: int


def stack_with(**settings):
    resources = templates_of({"stack": settings})["stack"]["Resources"]

    def of_type(name, part=""):
        return [r["Properties"] for id, r in resources.items() if r["Type"] == f"AWS::{name}" and part in id]

    functions, mappings = of_type("Lambda::Function"), of_type("Lambda::EventSourceMapping")
    unpriced = ("ProvisionedPollerConfig", "ProvisionedThroughput")
    if any(name in resource.get("Properties", {}) for resource in resources.values() for name in unpriced):
        raise ValueError(
            "the default stack now provisions capacity; add its price to tests/bench/cost/bill.py"
        )
    alarms, (audit,) = of_type("CloudWatch::Alarm"), of_type("Events::Rule", "Auditor")
    memory = {function["Handler"].split(".")[-2]: function["MemorySize"] for function in functions}
    if not model.MEMORY.items() <= memory.items():
        raise ValueError(f"the functions' memory is now {memory}; change MEMORY in tests/bench/model.py")
    return Stack(
        memory=memory,
        shards=int(functions[0]["Environment"]["Variables"]["DULY_SHARDS"]),
        polled_queues=len(mappings),
        alarms=len(alarms),
        alarm_metrics=sum(sum("MetricStat" in each for each in a.get("Metrics", [])) or 1 for a in alarms),
        dashboards=len(of_type("CloudWatch::Dashboard")),
        keys=len(of_type("KMS::Key")),
        audit_every=60 * int(re.fullmatch(r"rate\((\d+) minutes\)", audit["ScheduleExpression"])[1]),
    )
