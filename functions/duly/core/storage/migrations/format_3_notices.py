"""A finished run's timer is enough to show that it owes a notice."""

from duly.core.storage.migrations import Steps, drop

STEPS: Steps = {"Run": [drop("owes_notice")]}
