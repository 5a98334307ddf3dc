"""A stage's throttles, within the Region's quotas: API Gateway refuses a stage that asks for more."""

from typing import Final

from aws_cdk import Aws, CfnCondition, Fn, Stack, Token
from constructs import Construct

_LARGEST_BURST: Final = 5_000
_SMALL_RATE, _SMALL_BURST = 2_500, 1_250
_SMALL_REGIONS: Final = (
    *("af-south-1", "ca-west-1", "il-central-1", "me-central-1", "mx-central-1"),
    *("eu-central-2", "eu-south-1", "eu-south-2", "ap-east-2", "ap-south-2"),
    *("ap-southeast-3", "ap-southeast-4", "ap-southeast-5", "ap-southeast-6", "ap-southeast-7"),
)
"""Those that AWS lists with the lower quotas, and to be safe the newest two."""


def throttle(scope: Construct, rate: int, burst: int, *, chosen: bool) -> dict[str, float]:
    """A rate that the user has `chosen` stands, since that quota can be raised. The burst's cannot."""
    return {
        "ThrottlingRateLimit": rate if chosen else _within(scope, rate, _SMALL_RATE),
        "ThrottlingBurstLimit": _within(scope, min(burst, _LARGEST_BURST), _SMALL_BURST),
    }


def _within(scope: Construct, wanted: int, quota: int) -> float:
    if wanted <= quota:
        return wanted
    # A condition, because a stack need not know its Region until it is deployed.
    stack, id = Stack.of(scope), "DulySmallApiQuota"
    if not stack.node.try_find_child(id):
        among = (Fn.condition_equals(Aws.REGION, region) for region in _SMALL_REGIONS)
        CfnCondition(stack, id, expression=Fn.condition_or(*among)).override_logical_id(id)
    return Token.as_number(Fn.condition_if(id, quota, wanted))
