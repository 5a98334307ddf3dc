"""JSON logs and CloudWatch metrics (EMF), both written to standard output."""

import json
import logging
import math
import sys
from collections import defaultdict
from collections.abc import Collection
from typing import Final

from aws_lambda_powertools import Logger
from aws_lambda_powertools.metrics.provider.cloudwatch_emf.cloudwatch import AmazonCloudWatchEMFProvider

from duly.brief_lock import BriefLock
from duly.core.metrics import BY_NAMESPACE, METRIC_DIMENSION, METRIC_NAMESPACE, NAMESPACE_DIMENSION, Metric

_MOST_VALUES: Final = 100
"""EMF's limit for one metric in one line."""
# `logging` raises on a field that is named like an attribute of its own records.
_RESERVED: Final = frozenset(vars(logging.makeLogRecord({}))) | {"message", "asctime"}


class PowertoolsTelemetry:
    def __init__(self, scheduler: str, watched: Collection[str] = ()) -> None:
        """`watched` are the namespaces that have metrics of their own."""
        self._scheduler, self._watched = scheduler, frozenset(watched)
        self._logger = Logger(service="duly", utc=True, use_rfc3339=True, location=None)
        self._logger.append_keys(scheduler=scheduler)
        self._lock = BriefLock()
        self._values: dict[str | None, dict[Metric, list[float]]] = defaultdict(lambda: defaultdict(list))
        """By namespace, and under None for the whole scheduler."""

    def info(self, event: str, **fields: object) -> None:
        self._logger.info(event, extra=_extra(event, fields))

    def warn(self, event: str, **fields: object) -> None:
        self._logger.warning(event, extra=_extra(event, fields))

    def measure(self, metric: Metric, value: float, namespace: str | None = None) -> None:
        if not math.isfinite(value):
            return
        apart = namespace in self._watched and metric in BY_NAMESPACE
        for scope in (None, namespace) if apart else (None,):
            with self._lock:
                # One negative value would turn off the metric's percentiles.
                self._values[scope][metric].append(max(float(value), 0.0))
                full = self._values.pop(scope) if len(self._values[scope][metric]) == _MOST_VALUES else None
            if full:
                self._emit(scope, full)

    def flush(self) -> None:
        """Call it before an invocation returns: Lambda may freeze the process and never thaw it."""
        with self._lock:
            held = dict(self._values)
            self._values.clear()
        for scope, values in held.items():
            self._emit(scope, values)

    def _emit(self, namespace: str | None, values: dict[Metric, list[float]]) -> None:
        # No service, because Powertools would make it a second dimension.
        provider = AmazonCloudWatchEMFProvider(namespace=METRIC_NAMESPACE, service="")
        document = provider.serialize_metric_set(
            {metric.metric_name: {"Unit": metric.unit, "Value": held} for metric, held in values.items()},
            {METRIC_DIMENSION: self._scheduler} | ({NAMESPACE_DIMENSION: namespace} if namespace else {}),
        )
        # One write, unlike print(), so that another thread's log line cannot land inside this one.
        sys.stdout.write(json.dumps(document, separators=(",", ":")) + "\n")
        sys.stdout.flush()


def _extra(event: str, fields: dict[str, object]) -> dict[str, object]:
    return {"event": event} | {
        f"{name}_" if name in _RESERVED else name: value
        for name, value in fields.items()
        if value is not None
    }
