"""What `duly doctor --deep` works with. None of it costs anything while it is not used."""

from aws_cdk import Duration
from aws_cdk import aws_iam as iam
from aws_cdk import aws_sqs as sqs
from constructs import Construct

from duly_cdk.http_api.gateway import Gateway
from duly_cdk.nag_exceptions import acknowledge
from duly_cdk.namespaces.namespace import Namespace


class Probe(Construct):
    def __init__(self, scope: Construct, id: str, namespace: Namespace, gateway: Gateway) -> None:
        super().__init__(scope, id)
        queue = sqs.Queue(
            self,
            "Queue",
            retention_period=Duration.minutes(5),
            encryption=sqs.QueueEncryption.SQS_MANAGED,
            enforce_ssl=True,
        )
        acknowledge(queue, "SQS3", "It holds only test messages, for the minutes that a check lasts.")
        queue.grant_send_messages(namespace)
        self.outputs = {"DoctorQueueUrl": queue.queue_url}
        self.roles: list[iam.Role] = []
        if gateway.uses_iam:
            role = iam.Role(
                self,
                "Caller",
                description="Duly: lets doctor check that a grant on one namespace opens no other",
                assumed_by=iam.AccountRootPrincipal(),
            )
            gateway.grant(role, [f"GET/v1/namespaces/{namespace.name}/jobs"])
            self.roles.append(role)
            self.outputs["DoctorRoleArn"] = role.role_arn
