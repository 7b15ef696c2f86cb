"""Gives a pod template's values the types that the API expects, since our YAML reader leaves them all as text."""

import re
from collections.abc import Mapping
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel

from ebbtide.model.fields import unknown
from ebbtide.model.units import quoted
from ebbtide.providers.base import Refused
from ebbtide.providers.kubernetes.api import POD_TEMPLATE, Object

_BOOLEANS = {"true": True, "false": False}
_FORMS = {
    bool: "true or false",
    int: "a whole number",
    list: "a list, like [a, b]",
    dict: "keys with values, like {key: value}",
}


def typed_template(template: Object) -> Object:
    typed: Object = _typed(template, POD_TEMPLATE, "kubernetes.pod_template")
    return typed


def _choices(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Annotated:
        return _choices(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return [choice for each in get_args(annotation) if each is not NoneType for choice in _choices(each)]
    return [annotation]


def _typed(value: Any, annotation: Any, path: str) -> Any:
    choices = _choices(annotation)
    first = choices[0]
    is_model = isinstance(first, type) and issubclass(first, BaseModel)
    kind = dict if is_model else get_origin(first) or first
    if kind is dict and isinstance(value, Mapping):
        if is_model:
            return _fields(value, first, path)
        return {key: _typed(each, get_args(first)[1], f"{path}.{key}") for key, each in value.items()}
    if kind is list and isinstance(value, list):
        return [_typed(each, get_args(first)[0], f"{path}[{index}]") for index, each in enumerate(value)]
    if kind not in (dict, list) and not isinstance(value, Mapping | list):
        text = "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
        if bool in choices and text.lower() in _BOOLEANS:
            return _BOOLEANS[text.lower()]
        if int in choices and (number := _number(text)) is not None:
            return number
        if not set(choices) <= {bool, int}:
            return text
    raise Refused(f"{path}: expected {_FORMS.get(kind, 'text')}, not {quoted(value)}.")


def _number(text: str) -> int | None:
    # As for kubectl, a file mode like 0400 is octal.
    if re.fullmatch(r"0o?[0-7]+", text):
        return int(text, 8)
    return int(text) if re.fullmatch(r"-?[0-9]+", text) else None


def _fields(values: Mapping[str, Any], model: type[BaseModel], path: str) -> Object:
    known = {field.serialization_alias or name: field.annotation for name, field in model.model_fields.items()}
    for key in values:
        if key not in known:
            raise Refused(f"{path}: {unknown('key', key, known)}")
    return {key: _typed(value, known[key], f"{path}.{key}") for key, value in values.items() if value is not None}
