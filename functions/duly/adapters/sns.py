"""Notices, on an SNS topic."""

import dataclasses
import json
import re
from typing import TYPE_CHECKING, Final

from duly.adapters import aws
from duly.core.metrics import Metric
from duly.core.model.messages import Notice
from duly.ports import Telemetry, Unavailable

if TYPE_CHECKING:
    from mypy_boto3_sns import SNSClient

_LONGEST_SUBJECT: Final = 99
# What XML cannot carry, and SNS therefore refuses in an attribute.
_NOT_TEXT = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


class SnsNotices:
    def __init__(self, topic: str, telemetry: Telemetry, client: "SNSClient | None" = None) -> None:
        self._topic = topic
        self._telemetry = telemetry
        self._client = client

    def publish(self, notice: Notice) -> None:
        # Most executors never publish, so a cold start does not pay for the client.
        client: SNSClient = self._client or aws.client("sns")
        attributes = {
            "namespace": notice.namespace,
            "job_id": notice.job_id,
            "owner": _NOT_TEXT.sub(" ", notice.owner or "").strip(),
            "state": notice.state,
            "reason": notice.reason,
        }
        try:
            client.publish(
                TopicArn=self._topic,
                Subject=_subject(notice),
                Message=json.dumps(dataclasses.asdict(notice), indent=2),
                # SNS refuses an empty value.
                MessageAttributes={
                    name: {"DataType": "String", "StringValue": value}
                    for name, value in attributes.items()
                    if value
                },
            )
        except aws.FAILURES as error:
            # Even a refusal: the notice waits until the topic or its key is put right.
            self._telemetry.measure(Metric.CAUGHT_ERRORS, 1)
            self._telemetry.warn("topic_unavailable", error=aws.error_code(error))
            raise Unavailable(aws.error_code(error)) from None


def _subject(notice: Notice) -> str:
    """It becomes an email's header: one short line of ASCII."""
    what = "missed" if notice.reason == "missed" else notice.state
    return re.sub(r"[^ -~]", "?", f"Duly run {what}: {notice.namespace}/{notice.job_id}")[:_LONGEST_SUBJECT]
