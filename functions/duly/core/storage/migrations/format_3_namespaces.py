"""Maintenance had a row of its own, and is now part of its namespace's."""

from duly.core.storage.migrations import Steps, drop

STEPS: Steps = {"Maintenance": [drop("namespace")]}
