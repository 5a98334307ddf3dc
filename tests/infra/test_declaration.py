"""What `add_job` checks before a deploy."""

import pytest
from aws_cdk import Aws

from duly.core.errors import Invalid
from duly_cdk.namespaces.declaration import validate

RULE = "DTSTART;TZID=Europe/Berlin:20270302T090000\nRRULE:FREQ=WEEKLY;INTERVAL=2"


def check(**schedule):
    validate("default", "a", {"schedule": schedule, "target": {"type": "noop"}}, "", ())


def test_a_rule_a_count_and_a_move_are_checked_with_or_without_placeholders():
    check(rrule=RULE, count=10, exclude="closed", on_excluded="previous")
    check(rrule=RULE, timezone=Aws.REGION, exclude=Aws.STACK_NAME, on_excluded="next")
    check(rrule=Aws.STACK_NAME)
    with pytest.raises(Invalid, match="rrule: INTERVAL"):
        check(rrule="FREQ=DAILY;INTERVAL=0")
