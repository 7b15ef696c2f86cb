"""A job as users read it. It carries no secret and no `env` value."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from ebbtide.model.records import Record
from ebbtide.model.states import FINAL_JOB_STATES

#: Of a job that tells an application's backend how a task ended. `store/tasks/lib/ending.lua` gives it.
RECORDER_NAME = "ebbtide.record_outcome"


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
    #: Some of the last attempt's output is not kept.
    output_truncated: bool = False
    #: It wrote a result that was too large or not JSON. `message` says which.
    result_dropped: bool = False
    #: The name of its token, if that was a named one.
    submitted_by: str | None = None
    #: What its last attempt used, once that has ended. Memory is in bytes.
    peak_memory: int | None = None
    cpu_seconds: float | None = None
    #: Of all its attempts so far. None until one starts on an instance with a price.
    cost: float | None = None
    #: The `path` and `size` of each file that it has kept. If there are many, folders stand for theirs, as in `out/`.
    outputs: list[dict[str, Any]] = field(default_factory=list)
    #: In its array, from 0.
    index: int | None = None
    #: The job that `rerun` made it from, and the one that `rerun` made from it.
    rerun_of: str | None = None
    rerun_as: str | None = None

    @property
    def finished(self) -> bool:
        return self.state in FINAL_JOB_STATES


class Output(NamedTuple):
    """A piece of a job's output. `stream` is `stdout`, `stderr`, or `gap` for a note on what was not kept."""

    stream: str
    data: bytes
