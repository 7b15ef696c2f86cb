"""Jobs and instances as users read them. No record here carries a secret or an `env` value."""

from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any, NamedTuple

from ebbtide.model.states import FINAL_JOB_STATES


def for_json(value: Any) -> Any:
    """Times become RFC 3339."""
    if isinstance(value, datetime):
        return value.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return value


@dataclass(frozen=True, slots=True)
class Record:
    def as_json(self) -> dict[str, Any]:
        return {field.name: for_json(getattr(self, field.name)) for field in fields(self)}


@dataclass(frozen=True, slots=True)
class Event(Record):
    """One line of a timeline."""

    at: datetime
    state: str
    reason: str
    message: str


@dataclass(frozen=True, slots=True)
class JobRecord(Record):
    id: str
    name: str | None
    pool: str
    labels: dict[str, str]
    key: str | None
    state: str
    reason: str
    message: str
    exit_code: int | None
    result: Any
    priority: int
    attempts: int
    instance: str | None
    submitted_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    cpu: float
    memory: int
    gpus: int

    @property
    def finished(self) -> bool:
        return self.state in FINAL_JOB_STATES


@dataclass(frozen=True, slots=True)
class InstanceRecord(Record):
    id: str
    pool: str
    type: str
    state: str
    reason: str
    message: str
    provider_id: str | None
    address: str | None
    workdir: str | None
    held_until: datetime | None
    jobs: list[str]
    draining: bool
    stuck: bool
    place: str | None
    created_at: datetime
    launched_at: datetime | None
    terminated_at: datetime | None


class Output(NamedTuple):
    """A piece of a job's output. `stream` is `stdout`, `stderr`, or `gap` for a note on what was not kept."""

    stream: str
    data: bytes
