"""Describes the public surface of whichever Duly is imported, as facts about each public thing.

A fact is something that a user may rely on, so it must stay true. The exception is a fact that starts with
`requires`: that is a demand on the user, so it may go, and no new one may come.
"""

import dataclasses
import datetime
import inspect
import json
import re
import typing
from collections import defaultdict
from importlib import import_module
from pathlib import Path

import typing_extensions
from pydantic import TypeAdapter

import duly
from duly.cli.app import root_command
from duly.client import ApiError, Callback, Client
from duly.local import resources
from duly_cdk import Namespace, Scheduler
from tests.infra import stacks
from tests.support.api import Service

try:
    from duly_cdk.standalone.settings import PREFIX, Settings
except ModuleNotFoundError:  # This file also runs on the release's code.
    from duly_cdk.settings import PREFIX, Settings

MODULES = ("duly", "duly.client", "duly.client.types", "duly.testing", "duly_cdk")
STATEFUL = (
    "AWS::ApiGatewayV2::Api",
    "AWS::DynamoDB::Table",
    "AWS::KMS::Key",
    "AWS::Logs::LogGroup",
    "AWS::SNS::Topic",
    "AWS::SQS::Queue",
    "Custom::DulyJob",
)


def describe(*parts):
    found = defaultdict(set)
    for part in parts or PARTS:
        for subject, facts in part():
            found[subject].update(facts)
    # Only `Scheduler.namespace` can make one: its arguments are parts that the package does not export.
    found.pop("python duly_cdk.Namespace()", None)
    return {subject: sorted(facts) for subject, facts in sorted(found.items())}


def breaks(pinned, today):
    """Each way in which something written against `pinned` could fail against `today`."""
    found = []
    for subject, facts in pinned.items():
        if subject not in today:
            found.append(f"{subject}: is gone")
            continue
        for fact in sorted({*facts} ^ {*today[subject]}):
            if fact.startswith("requires ") and fact not in facts:
                found.append(f"{subject}: now {fact}")
            elif not fact.startswith("requires ") and fact in facts:
                found.append(f"{subject}: lost '{fact}'")
    return found


def python():
    constructs = stacks.context_app().node.find_all()
    instances = [Client("http://127.0.0.1:1"), Callback("http://127.0.0.1:1", "token"), ApiError(400, "")]
    instances += [each for each in constructs if isinstance(each, Scheduler | Namespace)]
    instance_of = {type(each): each for each in instances}
    for module in map(import_module, MODULES):
        names = getattr(module, "__all__", None) or [name for name in dir(module) if _is_own(name)]
        exported = {name: getattr(module, name) for name in names if hasattr(module, name)}
        yield f"python {module.__name__}", exported
        for name, value in exported.items():
            subject = f"python {module.__name__}.{name}"
            if typing_extensions.is_typeddict(value):
                for key, hint in typing.get_type_hints(value).items():
                    yield subject, [key, *(f"{key}={choice}" for choice in _choices(hint))]
            elif inspect.isclass(value):
                yield from _class(subject, value, instance_of.get(value))
            elif inspect.isfunction(value):
                yield subject, _parameters(value)
            else:
                yield subject, _choices(value)
    yield "python duly.local.resources.ensure", _parameters(resources.ensure)


def _is_own(name):
    return not (name.startswith("_") or hasattr(typing, name) or hasattr(datetime, name))


def _choices(hint):
    if typing.get_origin(hint) is typing.Literal:
        return list(typing.get_args(hint))
    return [choice for each in typing.get_args(hint) for choice in _choices(each)]


def _class(subject, kind, instance):
    yield subject, [f"is a {base.__name__}" for base in kind.__mro__[1:-1]]
    foreign = {name for base in kind.__mro__ if not base.__module__.startswith("duly") for name in vars(base)}
    names = {*dir(instance or kind), *(kind.__dataclass_fields__ if dataclasses.is_dataclass(kind) else ())}
    public = {name for name in names - foreign if name in ("__enter__", "__exit__") or name[0] != "_"}
    yield subject, public
    if inspect.isfunction(kind.__init__) or issubclass(kind, tuple):
        yield f"{subject}()", _parameters(kind.__new__ if issubclass(kind, tuple) else kind.__init__, skip=1)
    for name in public:
        if name[0] != "_" and inspect.isroutine(method := getattr(instance or kind, name, None)):
            yield f"{subject}.{name}()", _parameters(method)


def _parameters(function, skip=0):
    for position, each in enumerate(list(inspect.signature(function).parameters.values())[skip:]):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            yield "*" if each.kind is each.VAR_POSITIONAL else "**"
            continue
        if each.kind is not each.KEYWORD_ONLY:
            yield f"{each.name} at {position}"
        if each.kind is not each.POSITIONAL_ONLY:
            yield f"{each.name} by name"
        if each.default is each.empty:
            yield f"requires {each.name}"


def cli(command=None, path="duly"):
    command = command or root_command()
    subject, positions = f"cli {path}", iter(range(100))
    yield subject, []
    for each in command.params:
        is_option = each.param_type_name == "option"
        names = [*each.opts, *each.secondary_opts] if is_option else [f"argument {next(positions)}"]
        yield subject, [f"{name} VALUE" if is_option and not each.is_flag else name for name in names]
        yield subject, [f"{names[0]}={choice}" for choice in _choices(each.type_descriptor.annotation)]
        if each.multiple or each.nargs == -1:
            yield subject, [f"{names[0]} repeats"]
        if each.required:
            yield subject, [f"requires {names[0]}"]
    for name, child in getattr(command, "commands", {}).items():
        yield from cli(child, f"{path} {name}")


def routes(document=None):
    document = document or Service().get("/v1/openapi.json").json
    schemas = document["components"]["schemas"]
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            # What a path calls its parameters never travels.
            subject = f"route {method.upper()} {re.sub(r'{[^}]+}', '*', path)}"
            yield subject, []
            for each in operation.get("parameters", ()):
                if each["in"] != "path":
                    name = f"{each['in']} {each['name'].lower()}"
                    yield subject, [name, *([f"requires {name}"] if each.get("required") else [])]
                    yield from _fields(f"{subject} {name}", each["schema"], schemas, "requires")
            body = operation.get("requestBody", {})
            yield subject, ["requires a body"] if body.get("required") else []
            for content in body.get("content", {}).values():
                yield from _fields(f"{subject} body", content["schema"], schemas, "requires")
            for status, reply in operation["responses"].items():
                yield subject, [f"replies {status}"]
                where = "route errors" if status == "default" else f"{subject} reply"
                for content in reply["content"].values():
                    yield from _fields(where, content["schema"], schemas, "always")


def _fields(subject, schema, schemas, required):
    """Follows a JSON schema by the fields' names, which are public, as the schemas' own names are not."""
    if not isinstance(schema, dict):
        return
    if "$ref" in schema:
        yield from _fields(subject, schemas[schema["$ref"].rpartition("/")[2]], schemas, required)
    for each in (*schema.get("anyOf", ()), *schema.get("oneOf", ()), *schema.get("allOf", ())):
        yield from _fields(subject, each, schemas, required)
    yield from _fields(f"{subject}[]", schema.get("items"), schemas, required)
    yield from _fields(f"{subject}.*", schema.get("additionalProperties"), schemas, required)
    if choices := schema.get("enum") or ([schema["const"]] if "const" in schema else []):
        yield subject, [f"={choice}" for choice in choices if choice is not None]
    properties = schema.get("properties", {})
    # Each kind of target has required fields of its own, and a new kind may bring more.
    kind = properties.get("type", {}).get("const")
    for name, each in properties.items():
        yield subject, [name]
        facts = [name, *([f"{required} {name}"] if name in schema.get("required", ()) else [])]
        yield f"{subject}({kind})" if kind else subject, facts
        yield from _fields(f"{subject}.{name}", each, schemas, required)


def context():
    schema = TypeAdapter(Settings).json_schema()
    return _fields(f"context {PREFIX}", schema, schema["$defs"], "requires")


def stack():
    for name, template in {"default": stacks.default(), "configured": stacks.configured()}.items():
        yield f"stack {name} outputs", template.document["Outputs"]
        for type in STATEFUL:
            yield f"stack {name} {type}", template.of_type(type)
        yield f"stack {name} namespaces' roles", template.of_type("AWS::IAM::Role", "SchedulerNamespace")
        for function in template.of_type("AWS::Lambda::Function").values():
            module, _, handler = function["Handler"].rpartition(".")
            if callable(getattr(import_module(module), handler, None)):
                variables = function["Environment"]["Variables"]
                yield f"stack {function['Handler']}", [each for each in variables if each.startswith("DULY_")]


def environment():
    for file in Path(duly.__file__).parent.rglob("*.py"):
        yield "environment variables", re.findall(r'"(DULY_[A-Z_]+)"', file.read_text(encoding="utf-8"))


PARTS = (python, cli, routes, context, stack, environment)

if __name__ == "__main__":
    print(json.dumps(describe()))
