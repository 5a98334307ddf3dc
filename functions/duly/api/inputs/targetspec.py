"""Reads a target, with a model for each of the types in `duly.wire.targets`."""

from dataclasses import replace
from functools import reduce
from operator import or_
from typing import Annotated, Any, Final, Literal

from pydantic import ConfigDict, RootModel, WrapValidator

from duly.api.inputs.fields import Rule, Shape, a_string, an_object, choice, follows, inside, mapping, text
from duly.core.errors import Invalid
from duly.core.model.namespace.named_target import check_path
from duly.core.model.spec import Target
from duly.wire import targets
from duly.wire.fields import fields_of
from duly.wire.targets import TARGET_TYPES, TargetShape

_METHOD: Final = Rule(lambda value: a_string(value).upper(), type="string")
_FORM: Final = mapping(text(200, shortest=1), text(4000), fields_of(targets.Auth)["parameters"].high or 0)

# Annotated, so that one that is left out is absent, and not built from defaults.
_AUTH: Final = Annotated[
    follows(targets.Auth, title="Auth", client_id=text(2000, shortest=1), parameters=_FORM)(Shape), None
]


_PATH_TEXT: Final = text(fields_of(targets.Target)["path"].high or 0, shortest=1)


def _path(value: object) -> str:
    path: str = _PATH_TEXT.read(value)
    check_path(path)
    return path


def _model(kind: TargetShape, prefix: str = "") -> type[Shape]:
    required = ("type", *kind.required)
    fields = {
        name: replace(fields_of(targets.SubscriptionTarget)[name], required=name in required)
        for name in (*required, *kind.optional)
    }
    return follows(
        fields,
        title=f"{prefix}{kind.title}Target",
        type=Literal[kind.type],
        method=_METHOD,
        auth=_AUTH,
        path=Rule(_path, **_PATH_TEXT.schema),
    )(Shape)


_SHAPES: Final = {kind.type: _model(kind) for kind in TARGET_TYPES}
_TYPE: Final = choice(*_SHAPES)


def _by_type(value: object, _: Any) -> Shape:
    """Pydantic's own union would report on every type, or put the type's name into a field's path."""
    if isinstance(value, str):
        raise Invalid('is text; give an object, such as {"type": "http", "url": "https://example.com/hook"}')
    if (name := an_object(value).get("type")) is None:
        raise Invalid(f"is required; use one of {', '.join(_SHAPES)}", "type")
    return _SHAPES[inside("type", _TYPE.read, name)].model_validate(value)


TARGET: Final[Any] = Annotated[reduce(or_, _SHAPES.values()), WrapValidator(_by_type)]


(_HTTP,) = (kind for kind in TARGET_TYPES if kind.title == "Http")
_SECRET_HTTP: Final = _model(_HTTP._replace(required=("secret_url",)), "Secret")


def _with_secret_url(value: object, handler: Any) -> Shape:
    if not (isinstance(value, dict) and value.get("type") == "http" and "secret_url" in value):
        return _by_type(value, handler)
    if value.get("url") is not None:
        raise Invalid("takes the place of url, which is also given; keep one", "secret_url")
    return _SECRET_HTTP.model_validate(value)


SUBSCRIPTION_TARGET: Final[Any] = Annotated[
    reduce(or_, (*_SHAPES.values(), _SECRET_HTTP)), WrapValidator(_with_secret_url)
]


def _to_be_named(value: object, handler: Any) -> Shape:
    if isinstance(value, dict):
        if value.get("type") == "named":
            raise Invalid(
                "cannot be named, since one named target cannot name another; give its own type", "type"
            )
        # Ignored, so that a reply can be sent back.
        value = {name: each for name, each in value.items() if name != "name"}
    return _by_type(value, handler)


_NAMEABLE: Any = Annotated[
    reduce(or_, (shape for name, shape in _SHAPES.items() if name != "named")), WrapValidator(_to_be_named)
]


class TargetDocument(RootModel[Any]):
    """A target of any type but `named`."""

    model_config = ConfigDict(defer_build=True, json_schema_extra={"required": ["type"]})
    root: _NAMEABLE


def stored_target(document: Shape) -> Target:
    """Defaults filled and unset fields left out, so that two ways to say one thing compare equal."""
    return {
        name: stored_target(value) if isinstance(value, Shape) else value
        for name, value in document
        if value not in (None, {})
    }
