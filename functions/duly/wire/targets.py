"""The types of target and their options. What the values mean is for `Targets.check` to judge."""

from typing import Annotated, Final, Literal, NamedTuple, Required

from typing_extensions import TypedDict

from duly.wire.fields import Field


class Auth(TypedDict, total=False):
    type: Required[Literal["oauth2"]]
    token_url: Required[str]
    client_id: Required[str]
    client_secret: Required[Annotated[str, Field(description="A secret's name or ARN, or NAME#key.")]]
    scope: Annotated[str, Field(high=2000, description="Several are separated by spaces.")]
    audience: Annotated[str, Field(high=2000)]
    parameters: Annotated[dict[str, str], Field(high=32, description="More fields for the token's request.")]
    credentials_in: Annotated[Literal["header", "body"], Field(default="header")]


class Target(TypedDict, total=False):
    type: Required[
        Literal["http", "sqs", "sns", "lambda", "eventbridge", "stepfunctions", "aws", "named", "noop"]
    ]
    url: str
    method: Annotated[str, Field("HTTP: the method. Else $default.", metavar="METHOD", default="POST")]
    headers: Annotated[
        dict[str, str], Field("HTTP: a header. Repeatable.", high=32, flag="--header", metavar="NAME:VALUE")
    ]
    secret_headers: Annotated[
        dict[str, str],
        Field("HTTP: a header from Secrets Manager.", high=32, flag="--secret-header", metavar="NAME:SECRET"),
    ]
    auth: Auth
    arn: str
    message_group_id: Annotated[str, Field("SQS, SNS: the group.", metavar="ID")]
    invocation: Annotated[Literal["sync", "async"], Field("Lambda: how to call.", default="sync")]
    source: Annotated[str, Field("EventBridge: the event's source.")]
    detail_type: Annotated[str, Field("EventBridge: its type.")]
    service: Annotated[str, Field(description="As botocore names it.", examples=["ecs"])]
    action: Annotated[str, Field(examples=["RunTask"])]
    region: Annotated[str, Field(description="Left out, it is Duly's own.")]
    name: Annotated[str, Field(names="target", description="The name that a target is stored under.")]
    path: Annotated[str, Field("Named: added to the target's URL.", high=2048, metavar="PATH")]


class SubscriptionTarget(Target, total=False):
    secret_url: Annotated[
        str, Field(description="In place of `url`: a Secrets Manager secret that holds it.")
    ]


class Resource(NamedTuple):
    """What a type of target names by an ARN."""

    service: str
    """As its ARNs name it."""
    client: str
    """As botocore names the service."""
    action: str
    """What IAM must allow."""
    example: str
    """The end of an ARN."""
    arn_attribute: str
    """Of its construct in the CDK."""
    grant_method: str | None = None
    """The construct's own, where that is needed to cover its key."""


class TargetShape(NamedTuple):
    title: str
    sender: str | None
    """The class that checks it and delivers to it, under `duly.targets`."""
    required: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    resource: Resource | None = None

    @property
    def type(self) -> str:
        return self.title.lower()


TARGET_TYPES: Final = (
    TargetShape("Http", "http.target:Http", ("url",), ("method", "headers", "secret_headers", "auth")),
    TargetShape(
        "Sqs",
        "aws.sqs:Sqs",
        (),
        ("arn", "url", "message_group_id"),
        Resource("sqs", "sqs", "sqs:SendMessage", "queue", "queue_arn", "grant_send_messages"),
    ),
    TargetShape(
        "Sns",
        "aws.sns:Sns",
        ("arn",),
        ("message_group_id",),
        Resource("sns", "sns", "sns:Publish", "topic", "topic_arn", "grant_publish"),
    ),
    TargetShape(
        "Lambda",
        "aws.lambda_:Lambda",
        ("arn",),
        ("invocation",),
        Resource("lambda", "lambda", "lambda:InvokeFunction", "function:name", "function_arn"),
    ),
    TargetShape(
        "EventBridge",
        "aws.eventbridge:EventBridge",
        ("arn",),
        ("source", "detail_type"),
        Resource("events", "events", "events:PutEvents", "event-bus/name", "event_bus_arn"),
    ),
    TargetShape(
        "StepFunctions",
        "aws.stepfunctions:StepFunctions",
        ("arn",),
        (),
        Resource("states", "stepfunctions", "states:StartExecution", "stateMachine:a", "state_machine_arn"),
    ),
    TargetShape("Aws", "aws.action.target:Action", ("service", "action"), ("region",)),
    TargetShape("Named", None, ("name",), ("path",)),
    TargetShape("Noop", "noop:Noop"),
)
RESOURCES: Final = {kind.type: kind.resource for kind in TARGET_TYPES if kind.resource}
