"""The stand-alone app's settings, read from the `duly:` keys of CDK context."""

import json
import re
from collections.abc import Mapping
from typing import Annotated, Any, Final

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from duly.core.arns import Arn
from duly.core.errors import Invalid
from duly_cdk.props import suggest

PREFIX: Final = "duly:"


def _arn(service: str) -> AfterValidator:
    def check(text: str) -> str:
        arn = Arn.of_service(service, text)
        if not arn or not arn.partition.startswith("aws") or arn.region != arn.region.lower():
            raise ValueError(f"give an ARN of the form arn:aws:{service}:REGION:ACCOUNT:RESOURCE")
        return text

    return AfterValidator(check)


def _bucket_arn(text: str) -> str:
    if not re.fullmatch(r"arn:aws[a-z-]*:s3:::[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]", text):
        raise ValueError("give a bucket's ARN, of the form arn:aws:s3:::BUCKET")
    return text


class _Model(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Vpc(_Model):
    id: str = Field(pattern=r"^vpc-\w+$")
    subnet_ids: list[Annotated[str, Field(pattern=r"^subnet-\w+$")]] = Field(min_length=1)
    security_group_ids: list[Annotated[str, Field(pattern=r"^sg-\w+$")]] = []


class JwtAuthorizer(_Model):
    issuer: str = Field(pattern=r"^https://")
    audience: list[str] = Field(min_length=1)
    claim: str | None = Field(None, pattern=r"^\S{1,256}$")
    resource_server: str | None = Field(None, pattern=r"^\S{1,256}$")


class Restored(_Model):
    name: str
    at: str
    stream_arn: str | None = None


class NamespaceSettings(_Model):
    grants: list[str] = []
    managers: list[str] = []
    readers: list[str] = []
    managed_policies: bool = False
    alarms: bool | None = None
    alarm_topic: Annotated[str, _arn("sns")] | None = None
    alarm_email: str | None = None
    jobs: dict[str, dict[str, Any]] = {}


class Settings(_Model):
    stack_name: str = Field("Duly", pattern=r"^[A-Za-z][A-Za-z0-9-]{0,127}$")
    peak_runs_per_second: float | None = None
    shards: int | None = None
    executor_concurrency: int | None = None
    long_executor_concurrency: int | None = None
    api_requests_per_second: int | None = None
    callback_requests_per_second: int | None = None
    api_concurrency: int | None = None
    history_retention: str | int | None = None
    archive_bucket: Annotated[str, AfterValidator(_bucket_arn)] | None = None
    log_retention: str | int | None = None
    vpc: Vpc | None = None
    allowed_ranges: list[str] | None = None
    encryption_key: Annotated[str, _arn("kms")] | None = None
    monitoring: str | None = None
    alarm_topic: Annotated[str, _arn("sns")] | None = None
    alarm_email: str | None = None
    jwt_authorizer: JwtAuthorizer | None = None
    lambda_authorizer: Annotated[str, _arn("lambda")] | None = None
    api_keys: bool | None = None
    api_key_requests_per_second: int | None = None
    api_key_concurrency: Any = None  # A number or a word, which the construct checks.
    restored_table: Restored | None = None
    admins: list[str] = []
    namespaces: dict[str, NamespaceSettings] = {}
    _given: Mapping[str, object] = {}

    @property
    def given(self) -> Mapping[str, object]:
        """What the context mentions. A null stands for the default."""
        return self._given


def read_settings(context: Mapping[str, Any]) -> Settings:
    """Raises `Invalid`, whose field is the key without its prefix."""
    known = list(Settings.model_fields)
    for name in context.keys() & {*known}:
        raise Invalid(f"would be ignored without its prefix. Write {PREFIX}{name}, not {name}.", name)
    values = {key.removeprefix(PREFIX): _decoded(context[key]) for key in context if key.startswith(PREFIX)}
    for name in values.keys() - {*known}:
        raise Invalid(f"there is no such setting. {suggest(name, known)}", name)
    try:
        settings = Settings.model_validate(
            {name: value for name, value in values.items() if value is not None}
        )
    except ValidationError as errors:
        error = errors.errors()[0]
        cause = "there is no such setting" if error["type"] == "extra_forbidden" else error["msg"]
        cause = cause.removeprefix("Value error, ")
        raise Invalid(f"{cause}. See docs/deploy.md.", ".".join(map(str, error["loc"]))) from None
    settings._given = values
    return settings


def _decoded(value: Any) -> Any:
    """`cdk --context` can give only text, so numbers, lists and objects arrive as JSON."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except ValueError:
        return value
