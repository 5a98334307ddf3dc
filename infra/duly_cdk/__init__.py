"""Duly as a CDK construct. `python -m duly_cdk` is a ready-made app around it."""

from duly_cdk.namespaces.namespace import Namespace
from duly_cdk.props import RestoredTable, SchedulerProps
from duly_cdk.scheduler import Scheduler

__all__ = ["Namespace", "RestoredTable", "Scheduler", "SchedulerProps"]
