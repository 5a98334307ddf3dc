"""Every metric that Duly emits. The dashboard and the alarms are built from these names."""

from enum import Enum
from typing import Final

METRIC_NAMESPACE: Final = "Duly"
METRIC_DIMENSION: Final = "Scheduler"
NAMESPACE_DIMENSION: Final = "Namespace"
"""Only for namespaces that ask, because CloudWatch bills each value of a dimension as a metric."""


class Metric(Enum):
    SCHEDULE_LAG = ("ScheduleLag", "Seconds")
    ATTEMPT_DURATION = ("AttemptDuration", "Seconds")
    SWEEPS = ("Sweeps", "Count")
    STALEST_SWEEP_AGE = ("StalestSweepAge", "Seconds")
    OVERDUE_TIMERS = ("OverdueTimers", "Count")
    OLDEST_OVERDUE_AGE = ("OldestOverdueAge", "Seconds")
    RUNS_SUCCEEDED = ("RunsSucceeded", "Count")
    RUNS_FAILED = ("RunsFailed", "Count")
    RUNS_SKIPPED = ("RunsSkipped", "Count")
    RUNS_MISSED = ("RunsMissed", "Count")
    RUNS_OVERDUE = ("RunsOverdue", "Count")
    RUNS_CANCELLED = ("RunsCancelled", "Count")
    RETRIES = ("Retries", "Count")
    UNREADABLE_ROWS = ("UnreadableRows", "Count")
    AUDITOR_REPAIRS = ("AuditorRepairs", "Count")
    CLOCK_SKEW = ("ClockSkew", "Seconds")
    STORE_FAILURES = ("StoreFailures", "Count")
    CAUGHT_ERRORS = ("CaughtErrors", "Count")
    """Faults that do not end an invocation, and so never show in Lambda's own `Errors`."""

    def __init__(self, metric_name: str, unit: str) -> None:
        self.metric_name = metric_name
        self.unit = unit


BY_NAMESPACE: Final = (Metric.RUNS_FAILED, Metric.RUNS_MISSED, Metric.RUNS_OVERDUE, Metric.SCHEDULE_LAG)
