"""The tick queue, the dispatch queues with their dead-letter queues, and the notice topic."""

from typing import Final

from aws_cdk import Duration
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_sns as sns
from aws_cdk import aws_sqs as sqs
from constructs import Construct

from duly.core.model.spec import LANES, PRIORITIES
from duly_cdk.nag_exceptions import acknowledge

MAX_RECEIVES: Final = 5
"""A throttled invocation uses up a receive, so fewer would dead-letter sound messages."""


class Messaging(Construct):
    def __init__(self, scope: Construct, id: str, key: kms.IKey | None) -> None:
        super().__init__(scope, id)
        self._key = key
        # Retention counts from the send, and ticks are sent about three minutes ahead.
        self.ticks = self._queue("Ticks", Duration.minutes(10), visibility=Duration.minutes(3))
        acknowledge(self.ticks, "SQS3", "A tick is worthless after seconds, and the next one does its work.")
        self.dead_letters = {
            lane: self._queue(f"{lane.title()}DeadLetters", Duration.days(14)) for lane in PRIORITIES
        }
        # Just over the executor's timeout. AWS advises six times, to ride out throttles, but timers do that.
        self.dispatch = {
            lane: self._queue(
                lane.title(),
                Duration.days(1),
                visibility=Duration.minutes(16),
                # The long lane has none of its own, which would be one more metric to pay for.
                dead_letters=self.dead_letters["normal" if lane == "long" else lane],
            )
            for lane in LANES
        }
        self.notices = sns.Topic(
            self,
            "Notices",
            master_key=key or kms.Alias.from_alias_name(self, "SnsKey", "alias/aws/sns"),
            enforce_ssl=True,
        )

    @property
    def arns(self) -> list[str]:
        """Of what `urls` leaves out. A function works out the others, which spares its environment."""
        return [*self.dead_letter_arns, self.notices.topic_arn]

    @property
    def dead_letter_arns(self) -> list[str]:
        return [queue.queue_arn for queue in self.dead_letters.values()]

    @property
    def urls(self) -> dict[str, str]:
        """As the functions' environment variables."""
        lanes = {f"DULY_QUEUE_{lane.upper()}": queue.queue_url for lane, queue in self.dispatch.items()}
        return {"DULY_TICK_QUEUE": self.ticks.queue_url, **lanes}

    def grant_tick(self, role: iam.Role) -> None:
        self._grant(role, ["sqs:SendMessage"], [self.ticks.queue_arn])

    def grant_dispatch(self, role: iam.Role, *more: str) -> None:
        arns = [self.dispatch[priority].queue_arn for priority in PRIORITIES]
        self._grant(role, ["sqs:SendMessage", *more], arns)

    def grant_forward(self, role: iam.Role) -> None:
        self._grant(role, ["sqs:SendMessage"], [self.dispatch["long"].queue_arn])

    def grant_notify(self, role: iam.Role) -> None:
        self._grant(role, ["sns:Publish"], [self.notices.topic_arn])

    def grant_consume(self, role: iam.Role, queue: sqs.IQueue) -> None:
        queue.grant(role, "sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:GetQueueAttributes")
        if self._key:
            self._key.grant(role, "kms:Decrypt")

    def _grant(self, role: iam.Role, actions: list[str], arns: list[str]) -> None:
        role.add_to_policy(iam.PolicyStatement(actions=actions, resources=arns))
        if self._key:
            self._key.grant(role, "kms:Decrypt", "kms:GenerateDataKey")

    def _queue(
        self,
        id: str,
        retention: Duration,
        visibility: Duration | None = None,
        dead_letters: sqs.IQueue | None = None,
    ) -> sqs.Queue:
        return sqs.Queue(
            self,
            id,
            retention_period=retention,
            visibility_timeout=visibility,
            dead_letter_queue=sqs.DeadLetterQueue(queue=dead_letters, max_receive_count=MAX_RECEIVES)
            if dead_letters
            else None,
            encryption=sqs.QueueEncryption.KMS if self._key else sqs.QueueEncryption.SQS_MANAGED,
            encryption_master_key=self._key,
            enforce_ssl=True,
        )
