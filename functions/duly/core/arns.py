"""Reads the ARN of an AWS resource."""

import re
from dataclasses import dataclass, replace
from typing import Final

from duly.core.errors import Invalid
from duly.core.schedule.times import quoted

# The region ends up in a host name, so nothing but a region's form may pass.
REGION: Final = r"[a-z]{2,4}(?:-[a-z]{1,12}){1,2}-[0-9]{1,2}"
_QUEUE_URL: Final = re.compile(r"https://sqs\.([a-z0-9-]+)\.amazonaws\.com(\.cn)?/(\d{12})/([\w.-]+)/?")


@dataclass(frozen=True)
class Arn:
    partition: str
    service: str = ""
    region: str = ""
    account: str = ""
    resource: str = ""

    @staticmethod
    def parse(text: str) -> "Arn | None":
        """Checks no part, so each may be missing, a wildcard or a CDK placeholder."""
        return Arn(*text.split(":", 5)[1:]) if text.startswith("arn:") else None

    @staticmethod
    def split(text: str) -> "Arn | None":
        """Only an ARN that is safe to call, with a partition and a region of AWS's own form."""
        return _matching(text, "aws[a-z-]{0,12}", "[a-z0-9-]+", REGION, "[0-9]{12}", ".+")

    @staticmethod
    def of_service(service: str, text: str, resource: str = ".+") -> "Arn | None":
        """Takes any partition and region, such as an emulator's. `resource` is a pattern."""
        return _matching(text, r"[\w-]+", service, r"[\w-]+", r"\d{12}", resource)

    @staticmethod
    def of_queue_url(text: str) -> "Arn | None":
        if not (url := _QUEUE_URL.fullmatch(text)):
            return None
        partition = "aws-cn" if url[2] else "aws-us-gov" if url[1].startswith("us-gov-") else "aws"
        return Arn(partition, "sqs", url[1], url[3], url[4])

    def of_execution(self, name: str) -> str:
        """For a state machine. An execution's ARN leaves out the version or alias that started it."""
        machine = self.resource.removeprefix("stateMachine:").partition(":")[0]
        return str(replace(self, resource=f"execution:{machine}:{name}"))

    def __str__(self) -> str:
        return f"arn:{self.partition}:{self.service}:{self.region}:{self.account}:{self.resource}"


def _matching(text: str, *patterns: str) -> Arn | None:
    arn = Arn.parse(text)
    return arn if arn and all(map(re.fullmatch, patterns, vars(arn).values())) else None


@dataclass(frozen=True)
class ArnKind:
    noun: str
    service: str
    resource: str
    """A pattern for what follows the account."""
    example: str

    def read(self, text: object, field: str = "target.arn") -> Arn:
        arn = Arn.split(text) if isinstance(text, str) else None
        if arn and arn.service == self.service and re.fullmatch(self.resource, arn.resource, re.ASCII):
            return arn
        cause = "is missing" if text is None else f"{quoted(text)} is not the ARN of {self.noun}"
        example = f"arn:aws:{self.service}:us-east-1:123456789012:{self.example}"
        raise Invalid(f"{cause}; use the form {example}", field)
