"""The shapes of answers, for the OpenAPI document. Records write their own JSON, as they do for the CLI."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from ebbtide.model.cost import BudgetStatus
from ebbtide.model.instances.record import InstanceRecord
from ebbtide.model.jobs.record import JobRecord
from ebbtide.model.jobs.spec import JobSpec
from ebbtide.model.records import AttemptUsage, Delivery, Event, Record

Item = TypeVar("Item")

_REF = "#/components/schemas/{model}"


def _body(schema: dict[str, Any]) -> dict[str, Any]:
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


def body_of(kind: type[BaseModel]) -> dict[str, Any]:
    """For a route that reads its body with `read_as`."""
    return _body(kind.model_json_schema() | {"additionalProperties": False})


_JOB = {"$ref": _REF.format(model="JobSpec")}
JOB_BODY = _body({"anyOf": [_JOB, {"type": "array", "items": _JOB, "minItems": 1}]})
#: For a route that answers with text.
TEXT: dict[int | str, dict[str, Any]] = {200: {"content": {"text/plain": {"schema": {"type": "string"}}}}}


class Error(BaseModel):
    error: str
    field: str | None
    kind: str | None = Field(default=None, description="The class of the error that the Python client raises.")
    path: list[str | int] = Field(default=[], description="The parts of `field`.")
    problem: str | None = Field(default=None, description="`error` without the field's name.")
    index: int | None = Field(default=None, description="The job's place in its list, from 0.")
    accepted: list[str] = Field(default=[], description="The jobs that a list had queued when it failed.")


class Ids(BaseModel):
    ids: list[str]


class Queued(Ids):
    pools: list[str] = []
    steps: list[dict[str, Any]] = []


class Items(BaseModel, Generic[Item]):
    items: list[Item]


class Page(Items[Item], Generic[Item]):
    next: str | None


def items(records: Iterable[Record]) -> JSONResponse:
    return JSONResponse({"items": [each.as_json() for each in records]})


def page(records: Iterable[Record], cursor: object = None) -> JSONResponse:
    found = [each.as_json() for each in records]
    return JSONResponse({"items": found, "next": None if cursor is None else str(cursor)})


@dataclass(frozen=True, kw_only=True)
class JobDescription(JobRecord):
    command: str | list[str]
    timeline: list[Event]
    usage: list[AttemptUsage]
    deliveries: list[Delivery]


@dataclass(frozen=True, kw_only=True)
class InstanceDescription(InstanceRecord):
    timeline: list[Event]
    deliveries: list[Delivery]


class OutputPiece(BaseModel):
    stream: Literal["stdout", "stderr", "gap"]
    data: str = Field(description="In base64.")


class OutputPage(BaseModel):
    output: list[OutputPiece]
    offset: int
    attempt: int
    attempts: int
    finished: bool


class Problem(BaseModel):
    reason: str
    message: str


class PoolStatus(BaseModel):
    queued: int
    running: int
    pending: int
    instances: int
    terminating: int
    allocated_not_started: int
    over_quota: int
    stuck: int
    hourly_cost: float
    cost_today: float | None
    budget: BudgetStatus | None
    paused: bool
    problems: list[Problem]


class NamedPool(PoolStatus):
    name: str


class Status(BaseModel):
    ready: bool
    pools: dict[str, PoolStatus]
    flower: str | None
    problems: list[Problem]


def job_spec_schemas() -> dict[str, Any]:
    schema = JobSpec.model_json_schema(ref_template=_REF)
    # The model's defaults are in internal units, and a pool's `defaults` replace them anyway.
    for field in schema["properties"].values():
        field.pop("default", None)
    schema["properties"]["stdin_base64"] = {"type": "string", "description": "In place of `stdin`, for bytes."}
    schema["properties"]["start_in"] = {"type": "string", "examples": ["2h"]}
    return {**schema.pop("$defs"), "JobSpec": schema | {"additionalProperties": False}}
