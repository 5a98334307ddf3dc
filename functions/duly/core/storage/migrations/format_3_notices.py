"""A finished run's timer is enough to show that it owes a notice, and there are more events to ask for."""

from duly.core.storage.migrations import Data, Steps, drop, rename


def _keep_a_choice_of_events(data: Data) -> Data:
    """Format 2 does not tell a list of all five from no list, which means today's default."""
    has_all = data.get("on") == ["failing", "recovered", "failed", "missed", "skipped"]
    return drop("on")(data) if has_all else rename("on", "events")(data)


STEPS: Steps = {"Run": [drop("owes_notice")], "Subscription": [_keep_a_choice_of_events]}
