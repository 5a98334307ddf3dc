"""Schedules Python functions, and runs them in your own server when Duly calls it."""

from duly.tasks.attempt import Reject, Retry, current_run
from duly.tasks.task import Task, Tasks

__all__ = ["Reject", "Retry", "Task", "Tasks", "current_run"]
