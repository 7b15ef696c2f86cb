"""The field types that jobs and the configuration share, and how their errors are worded."""

import difflib
import re
from collections.abc import Iterable, Mapping
from os import PathLike, fspath
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationError,
    WithJsonSchema,
    model_validator,
)

from ebbtide.errors import BadInput
from ebbtide.model import units


class Blank(str):
    """A file's `null`, `~` or missing value: it leaves a field unset, but is plain text inside one."""


def as_text(value: object) -> str:
    if isinstance(value, PathLike):
        value = fspath(value)
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ValueError(f"expected text, not {units.quoted(value)}; put it in quotes")
    text = str(value)
    if "\0" in text:
        raise ValueError("text cannot hold a NUL character; remove it")
    if not text.isascii() and re.search("[\ud800-\udfff]", text):
        raise ValueError("this is not valid UTF-8; convert it")
    return text


def _name(value: object) -> str:
    # Names become parts of Redis keys, queue names, folders and cloud tags.
    name = as_text(value)
    if not re.fullmatch(r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?", name):
        raise ValueError(
            f"{units.quoted(name)} is not a valid name; use up to 63 letters, digits, '-', '_' and '.', "
            "with a letter or digit at each end"
        )
    return name


def _finite_duration(value: object) -> float:
    seconds = units.parse_duration(value)
    if not 0 < seconds < units.NEVER:
        raise ValueError("this duration can be neither 0 nor never; write one like 10s")
    return seconds


def matching(pattern: str, example: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{units.quoted(text)} has the wrong form; write it like {example}")
        return text

    return AfterValidator(check)


def _like(*examples: str | float) -> WithJsonSchema:
    numbers = not all(isinstance(each, str) for each in examples)
    return WithJsonSchema({"type": ["string", "number"] if numbers else "string", "examples": list(examples)})


Text = Annotated[str, BeforeValidator(as_text)]
Name = Annotated[str, BeforeValidator(_name)]
Count = Annotated[int, Field(ge=0, le=1_000_000)]
Duration = Annotated[
    float, PlainValidator(units.parse_duration), PlainSerializer(units.format_duration), _like("90s", "1h30m", "never")
]
Period = Annotated[float, PlainValidator(_finite_duration), PlainSerializer(units.format_duration)]
Size = Annotated[int, PlainValidator(units.parse_size), PlainSerializer(units.format_size), _like("512Mi", "4Gi")]
Cpu = Annotated[int, PlainValidator(units.parse_cpu), PlainSerializer(units.format_cpu), _like(2, 0.5, "500m")]

_EXPECTED = {
    "missing": "this is required; add it",
    "int_parsing": "expected a whole number",
    "int_from_float": "expected a whole number",
    "int_type": "expected a whole number",
    "float_parsing": "expected a number",
    "dict_type": "expected keys with values, like {key: value}",
    "model_type": "expected keys with values, like {key: value}",
    "list_type": "expected a list, like [a, b]",
    "too_long": "this is too long; shorten it",
    "too_short": "this cannot be empty",
}


def unknown(what: str, name: object, valid: Iterable[str]) -> str:
    """Says that a name is unknown, and offers the nearest valid one."""
    names = sorted(valid)
    nearest = difflib.get_close_matches(str(name)[:100].lower(), names, n=1)
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"use one of: {', '.join(names)}"
    return f"unknown {what} {units.quoted(name)}; {hint}"


class Section(BaseModel):
    """A mapping that a user wrote. A validator that raises BadInput points below its own field."""

    model_config = ConfigDict(frozen=True, defer_build=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: Any, info: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        data = cls.rearrange(data)
        # What a newer worker stored may hold keys that this release does not know.
        if info.context != "stored":
            known = cls.__pydantic_fields__
            for key in data:
                if key not in known:
                    raise BadInput(unknown("key", key, known), [str(key)])
        return {key: value for key, value in data.items() if value is not None and type(value) is not Blank}

    @classmethod
    def rearrange(cls, data: Mapping[str, Any]) -> Mapping[str, Any]:
        """Turns shorthand into fields."""
        return data

    @classmethod
    def parse(cls, data: object, error: type[BadInput]) -> Self:
        try:
            return cls.model_validate(data)
        except ValidationError as invalid:
            first = invalid.errors()[0]
        field = [part for part in first["loc"] if part != "[key]"]
        cause = first.get("ctx", {}).get("error")
        if isinstance(cause, BadInput):
            raise error(cause.problem, [*field, *cause.field])
        if cause:
            raise error(str(cause), field)
        problem = _EXPECTED.get(first["type"]) or first["msg"].replace("Input should", "this should")
        if first["type"] not in ("missing", "too_short"):
            problem += f", not {units.quoted(first['input'])}"
        raise error(problem, field)

    @classmethod
    def from_store(cls, data: object) -> Self:
        return cls.model_validate(data, context="stored")
