"""The types that requests are made of. Each refuses with a cause and a fix, and describes itself."""

import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Final, Literal, TypeVar, get_args, get_origin

import pydantic
from pydantic import (
    BaseModel,
    ConfigDict,
    GetCoreSchemaHandler,
    GetJsonSchemaHandler,
    create_model,
    model_validator,
)
from pydantic_core import CoreSchema, core_schema

from duly.api.inputs.request_body import check_unicode, place_of
from duly.core.errors import Invalid
from duly.core.schedule.times import LONGEST_DURATION, format_duration, parse_duration, quoted
from duly.core.suggestions import did_you_mean
from duly.formats.exact_json import Verbatim
from duly.wire.fields import Duration, Field, Time, fields_of

T = TypeVar("T")
S = TypeVar("S", bound="Shape")

ID_PATTERN: Final = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$"
NAMESPACE_PATTERN: Final = r"^[a-z0-9-]{1,32}$"
RUN_ID_PATTERN: Final = r"^[A-Za-z0-9_-]{1,64}$"
PREFIX_PATTERN: Final = r"^[A-Za-z0-9._-]{0,128}$"
_FORMS: Final = {
    ID_PATTERN: "use 1 to 128 of A-Z a-z 0-9 . _ -, starting with a letter or digit",
    NAMESPACE_PATTERN: "use 1 to 32 of a-z 0-9 -",
    RUN_ID_PATTERN: "use a run's id, which is 1 to 64 of A-Z a-z 0-9 _ -",
    PREFIX_PATTERN: "use the start of an id: up to 128 of A-Z a-z 0-9 . _ -, with no wildcard",
}
_CONTROL: Final = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_CONTROL_IN_PROSE: Final = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


class Rule:
    """For `Annotated`: the function that reads a value, and the JSON schema of what it takes."""

    def __init__(self, read: Callable[[Any], Any], **schema: Any) -> None:
        self.read, self.schema = read, schema

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_plain_validator_function(self.read)

    def __get_pydantic_json_schema__(self, core: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        return dict(self.schema)


def _describe(schema: dict[str, Any], model: type["Shape"]) -> None:
    for name, field in schema["properties"].items():
        field.pop("title", None)
        if name not in schema.get("required", ()):
            notes = {key: field.pop(key) for key in ("default", "description") if key in field}
            schema["properties"][name] = {"anyOf": [field, {"type": "null"}], **notes}
    schema["properties"] |= {name: {"description": "Ignored."} for name in model.read_only}


class Shape(BaseModel):
    """A JSON object in which null means unset, and an unknown field is refused."""

    # Built on first use, so that a cold start pays only for the route that it serves.
    model_config = ConfigDict(extra="forbid", defer_build=True, json_schema_extra=_describe)
    read_only: ClassVar[tuple[str, ...]] = ()
    """Fields of the reply, ignored so that a reply can be sent back."""

    @model_validator(mode="before")
    @classmethod
    def _given_fields(cls, value: object) -> dict[str, Any]:
        known, given = cls.__pydantic_fields__, an_object(value)
        for name in given:
            if name not in known and name not in cls.read_only:
                raise Invalid(f"is not a known field; {cls._hint(str(name))}", place_of(name))
        return {name: each for name, each in given.items() if each is not None and name in known}

    @classmethod
    def _hint(cls, name: str) -> str:
        for outer, field in cls.__pydantic_fields__.items():
            if name in getattr(field.annotation, "__pydantic_fields__", ()):
                return f"did you mean {outer}.{name}?"
        return suggestion(name, cls.__pydantic_fields__)


def suggestion(name: str, known: Iterable[str]) -> str:
    names = list(known)
    return did_you_mean(name, names) or (f"use one of {', '.join(names)}" if names else "remove it")


def inside(field: str, read: Callable[..., T], *arguments: Any) -> T:
    """Calls `read`, and puts `field` in front of the place that its refusal names."""
    try:
        return read(*arguments)
    except Invalid as error:
        raise type(error)(error.cause, f"{field}.{error.field}" if error.field else field) from None


def wrong_kind(value: object, wanted: str) -> Invalid:
    """Names the kind of value only, because a header's value may be a secret."""
    kinds = {bool: "true or false", str: "text", list: "a list", dict: "an object", type(None): "null"}
    found = "a number" if type(value) in (int, float, Verbatim) else kinds.get(type(value))
    return Invalid(f"is {found or f'a {type(value).__name__}'}; give {wanted}")


def an_object(value: object) -> dict[Any, Any]:
    if not isinstance(value, dict):
        raise wrong_kind(value, "an object, with its fields between { and }")
    return value


def plain(value: object) -> object:
    """Outside a payload, it does not matter how a number was written."""
    return float(value.text) if isinstance(value, Verbatim) else value


def _a_flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise wrong_kind(value, "true or false, without quotes")
    return value


FLAG: Final = Rule(_a_flag, type="boolean")


def a_string(value: object) -> str:
    if not isinstance(value, str):
        raise wrong_kind(value, "text, in quotes")
    check_unicode(value)
    return value


STRING: Final = Rule(a_string, type="string")
TIME: Final = Rule(
    plain,
    type="string",
    description="ISO 8601, with an offset or else in the job's time zone.",
    examples=["2030-03-14T09:30:00Z"],
)
"""Parsed later, once the zone is known."""


def text(longest: int, *, shortest: int = 0, lines: bool = False) -> Rule:
    def read(value: object) -> str:
        string = a_string(value)
        if len(string) > longest:
            raise Invalid(f"has {len(string):,} characters, and the limit is {longest:,}; shorten it")
        if len(string) < shortest:
            raise Invalid("is empty; give some text, or leave it out")
        if control := (_CONTROL_IN_PROSE if lines else _CONTROL).search(string):
            raise Invalid(f"holds the control character U+{ord(control[0]):04X}; remove it")
        return string

    return Rule(read, type="string", minLength=shortest, maxLength=longest)


def misnamed(value: object, pattern: str) -> Invalid:
    return Invalid(f"{quoted(value)} cannot be used; {_FORMS[pattern]}")


def matching(pattern: str) -> Rule:
    def read(value: object) -> str:
        if not re.fullmatch(pattern, string := a_string(value)):
            raise misnamed(value, pattern)
        return string

    return Rule(read, type="string", pattern=pattern)


ID: Final = matching(ID_PATTERN)


def choice(*choices: str) -> Rule:
    def read(value: object) -> str:
        if not isinstance(value, str):
            raise wrong_kind(value, f"one of {', '.join(choices)}")
        if value not in choices:
            raise Invalid(f"{quoted(value)} is not known; {suggestion(value, choices)}")
        return value

    return Rule(read, type="string", enum=list(choices))


def number(low: float, high: float, *, whole: bool = False) -> Rule:
    least = f"{low:,f}".rstrip("0").rstrip(".")
    wanted = f"a {'whole ' * whole}number from {least} to {high:,}"

    def read(given: object) -> float:
        value = plain(given)
        if isinstance(value, bool) or not isinstance(value, int | float):
            raise wrong_kind(value, wanted + ", without quotes" * isinstance(value, str))
        if not low <= value <= high or (whole and value % 1):
            raise Invalid(f"{quoted(value)} cannot be used; give {wanted}")
        return _tidy(value)

    return Rule(read, type="integer" if whole else "number", minimum=low, maximum=high)


def duration(low: float, high: float, *, whole: bool = False) -> Rule:
    def read(value: object) -> float:
        seconds = _tidy(parse_duration(plain(value)))
        if seconds < low:
            raise Invalid(f"{seconds:g} s is too short; use at least {format_duration(low)}")
        if seconds > high:
            raise Invalid(f"{format_duration(seconds)} is too long; the limit is {format_duration(high)}")
        if whole and seconds % 1:
            raise Invalid(f"{seconds} s has a fraction; use whole seconds")
        return seconds

    seconds = {"type": "integer" if whole else "number", "minimum": low, "maximum": high}
    return Rule(read, anyOf=[seconds, {"type": "string", "examples": ["90s", "1h30m", "2 days", "PT5M"]}])


def mapping(keys: Rule, values: Rule, most: int) -> Rule:
    def read(value: object) -> dict[str, Any]:
        if len(given := an_object(value)) > most:
            raise Invalid(f"has {len(given):,} entries, and the limit is {most}; remove some")
        for key in given:
            try:
                keys.read(key)
            except Invalid as error:
                raise Invalid(f"the key {quoted(key)} {error.cause}") from None
        return {
            key: inside(place_of(key), values.read, each) for key, each in given.items() if each is not None
        }

    return Rule(read, type="object", additionalProperties=values.schema, maxProperties=most)


def listing(items: Rule, most: int) -> Rule:
    def read(value: object) -> list[Any]:
        if not isinstance(value, list):
            raise wrong_kind(value, "a list, between [ and ]")
        if len(value) > most:
            raise Invalid(f"has {len(value):,} items, and the limit is {most:,}; remove some")
        return [inside(str(index), items.read, item) for index, item in enumerate(value)]

    return Rule(read, type="array", items=items.schema, maxItems=most)


def _tidy(value: float) -> float:
    """So that 30 goes out as 30, and not as 30.0."""
    return int(value) if value % 1 == 0 else value


class Declared(Shape):
    """A shape whose fields are declared in `duly.wire`, and added by `follows`."""

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


def follows(
    shape: Any, stored: type | None = None, /, *, title: str = "", unset: Iterable[str] = (), **own: Any
) -> Callable[[type[S]], type[S]]:
    """Gives a model the fields of a wire shape, or some of them, with the defaults of the `stored` class.

    `own` has the rule or the model for each field whose declaration does not say how to read it.
    The fields in `unset` get no default.
    """
    fields: dict[str, Any] = {}
    for name, field in (shape if isinstance(shape, dict) else fields_of(shape)).items():
        reader = own.get(name) or _rule_for(name, field)
        options: dict[str, Any] = {"description": field.description, "examples": field.examples}
        if not field.required and isinstance(reader, type):
            options["default_factory"] = reader
        elif not field.required:
            options["default"] = None if name in unset else getattr(stored, name, field.default)
        hint = Annotated[Any, reader] if isinstance(reader, Rule) else reader
        fields[name] = (hint, pydantic.Field(**options))
    return lambda base: create_model(
        title or base.__name__, __base__=base, __doc__=None if title else base.__doc__, **fields
    )


def _rule_for(name: str, field: Field) -> Rule:
    """Raises on import, so that a field which cannot be read never reaches a stored row."""
    if field.names:
        return ID
    if get_origin(field.type) is Literal:
        return choice(*get_args(field.type))
    if field.type == Duration:
        return duration(field.low, field.high or LONGEST_DURATION, whole=field.whole)
    if field.type is bool:
        return FLAG
    if field.type is str:
        return STRING if field.high is None else text(field.high, lines=field.lines)
    if field.type not in (int, float, dict[str, str]):
        kind, does = ("Time", "parses it into seconds") if field.type == Time else (field.type, "reads it")
        raise TypeError(f"The field {name} is a {kind}; pass `follows` a Rule that {does}, as {name}=...")
    if field.high is None:
        raise TypeError(f"The field {name} has no upper limit; declare it with Field(high=...)")
    if field.type == dict[str, str]:
        return mapping(STRING, STRING, field.high)
    return number(field.low, field.high, whole=field.type is int)
