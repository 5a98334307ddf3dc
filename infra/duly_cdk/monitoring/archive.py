"""The archive: the table's stream, a function that keeps only ids and outcomes, and Firehose into S3."""

from typing import Any, Final

from aws_cdk import Duration, Size, Stack
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kinesisfirehose as firehose
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_s3 as s3
from constructs import Construct

from duly_cdk.functions import LambdaFunction
from duly_cdk.logs import Logs
from duly_cdk.nag_exceptions import acknowledge_wildcards
from duly_cdk.table import Store

_FOLDERS: Final = ("type", "day", "namespace")
_ADDRESSES: Final = "@aws-cdk--aws-kinesisfirehose.CidrBlocks"
"""A mapping that the CDK adds for Redshift, and then warns of at every synth as unused."""
_HAS_TTL: Final = {"ttl": {"N": [{"exists": True}]}}


def _rows(sort: list[Any], **more: Any) -> dict[str, Any]:
    keys = {"pk": {"S": [{"prefix": "job#"}, {"prefix": "changes#"}]}, "sk": {"S": sort}}
    return {"Keys": keys, **more}


# Only these reach the function, which so never sees a signing key, and is not paid for timers.
FILTERS: Final = (
    {"dynamodb": _rows([{"prefix": "run#"}, {"prefix": "change#"}, {"prefix": "order#"}], NewImage=_HAS_TTL)},
    # A plain one-off's row is the only record of its creation. It can take the place of one that has expired.
    {"eventName": ["INSERT"], "dynamodb": _rows(["job"])},
    {"eventName": ["MODIFY"], "dynamodb": _rows(["job"], OldImage=_HAS_TTL)},
)


class Archive(Construct):
    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        folder: str,
        bucket: s3.IBucket,
        store: Store,
        logs: Logs,
        archiver: LambdaFunction,
    ) -> None:
        super().__init__(scope, id)
        self.role = role = iam.Role(self, "Role", assumed_by=iam.ServicePrincipal("firehose.amazonaws.com"))
        processors: list[firehose.IDataProcessor] = [
            firehose.RecordDeAggregationProcessor.json(),
            firehose.MetadataExtractionProcessor.jq16({name: f".{name}" for name in _FOLDERS}),
            firehose.AppendDelimiterToRecordProcessor(),
        ]
        by_key = "".join(f"{name}=!{{partitionKeyFromQuery:{name}}}/" for name in _FOLDERS)
        log_group = logs.group("Archive")
        logs.grant_write(log_group, role)
        destination = firehose.S3Bucket(
            bucket,
            # S3Bucket would let it read and delete all of the bucket.
            role=role.without_policy_updates(),
            dynamic_partitioning=firehose.DynamicPartitioningProps(enabled=True),
            processors=processors,
            data_output_prefix=f"{folder}/{by_key}",
            error_output_prefix=f"{folder}/errors/!{{firehose:error-output-type}}/",
            compression=firehose.Compression.GZIP,
            file_extension=".jsonl.gz",
            buffering_interval=Duration.minutes(2),
            buffering_size=Size.mebibytes(64),
            logging_config=firehose.EnableLogging(log_group),
        )
        self._let_write(role, bucket, folder)
        stack = Stack.of(self).node
        had_addresses = stack.try_find_child(_ADDRESSES)
        self.stream = firehose.DeliveryStream(
            self, "Stream", destination=destination, encryption=firehose.StreamEncryption.aws_owned_key()
        )
        if not had_addresses:
            stack.try_remove_child(_ADDRESSES)
        self.stream.node.add_dependency(role)
        self.stream.grant(archiver.role, "firehose:PutRecordBatch")
        archiver.function.add_environment("DULY_ARCHIVE", self.stream.delivery_stream_name)
        # No limit on retries or age: a batch that was given up would be a hole in the archive.
        archiver.function.add_event_source_mapping(
            "Table",
            event_source_arn=store.grant_stream(archiver.role),
            starting_position=lambda_.StartingPosition.TRIM_HORIZON,
            batch_size=1_000,
            max_batching_window=Duration.seconds(30),
            filters=[lambda_.FilterCriteria.filter(each) for each in FILTERS],
        )

    def _let_write(self, role: iam.Role, bucket: s3.IBucket, folder: str) -> None:
        objects = bucket.arn_for_objects(f"{folder}/*")
        for resource, actions in (
            (bucket.bucket_arn, ("GetBucketLocation", "ListBucket", "ListBucketMultipartUploads")),
            (objects, ("AbortMultipartUpload", "GetObject", "PutObject")),
        ):
            role.add_to_policy(
                iam.PolicyStatement(actions=[f"s3:{action}" for action in actions], resources=[resource])
            )
        acknowledge_wildcards(role, [objects], "Firehose names the files.")
        if bucket.encryption_key:
            bucket.encryption_key.grant(role, "kms:GenerateDataKey", "kms:Decrypt")
