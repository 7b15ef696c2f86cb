"""The jobs to simulate: from a file, or drawn at a rate."""

import random
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from ebbtide.errors import BadInput, InvalidJob
from ebbtide.files.batch_file import load_batch
from ebbtide.model.fields import Blank, unknown
from ebbtide.model.jobs.pipeline import PIPELINE_FIELDS
from ebbtide.model.jobs.record import RECORDER_NAME
from ebbtide.model.jobs.spec import MAX_BATCH, JobSpec
from ebbtide.model.units import MAX_DURATION, NEVER, format_duration, parse_duration, quoted

#: Each takes a generator and the mean.
DISTRIBUTIONS: dict[str, Callable[[random.Random, float], float]] = {
    "exponential": lambda rng, mean: rng.expovariate(1) * mean,
    "fixed": lambda rng, mean: mean,
    "uniform": lambda rng, mean: rng.uniform(0, 2) * mean,
    "lognormal": lambda rng, mean: rng.lognormvariate(-0.5, 1) * mean,
}


@dataclass(frozen=True)
class Workload:
    #: For each job: seconds from the start, and its fields.
    arrivals: list[float]
    jobs: list[dict[str, Any]]
    #: Says where the job of an error came from.
    locate: Callable[[InvalidJob], InvalidJob]
    #: Records of `ps` that have no duration, because they never started or had not finished.
    skipped: int = 0


def _job(fields: dict[str, Any], duration: float) -> dict[str, Any]:
    delays = fields.get("delays") or {}
    if isinstance(delays, dict):
        delays = {**delays, "sim_duration": format_duration(NEVER if duration > MAX_DURATION else duration)}
    return {"command": "true", **fields, "delays": delays}


def parse_rate(text: str) -> float:
    """The mean seconds between arrivals."""
    match = re.fullmatch(r"\s*([0-9]{1,9}(?:\.[0-9]{1,9})?)\s*/\s*([0-9]{0,9})(ms|s|m|h|d)\s*", text)
    if not match or not float(match[1]) or not int(match[2] or 1):
        raise BadInput(f"{quoted(text)} is not a rate; write it like 5/m, 100/h or 10000/d", source="--rate")
    return float(match[2] or 1) * parse_duration(f"1{match[3]}") / float(match[1])


def at_rate(
    gap: float, length: float, duration: float, distribution: str, fields: dict[str, Any], seed: int
) -> Workload:
    """Jobs arrive independently of each other, `gap` seconds apart on average."""
    if distribution not in DISTRIBUTIONS:
        raise BadInput(unknown("distribution", distribution, DISTRIBUTIONS), source="--distribution")
    if length / gap > MAX_BATCH:
        raise BadInput("that is more than a million jobs; lower --rate or --for")
    rng, at = random.Random(seed), 0.0
    arrivals, jobs = [], []
    while (at := at + rng.expovariate(1) * gap) < length:
        arrivals.append(at)
        jobs.append(_job(fields, NEVER if duration == NEVER else DISTRIBUTIONS[distribution](rng, duration)))
    if not jobs:
        raise BadInput("no job arrives in that time; raise --rate or --for")

    def locate(error: InvalidJob) -> InvalidJob:
        return InvalidJob(error.problem, source=f"--{error.field[0]}") if error.field else error

    return Workload(arrivals, jobs, locate)


def _time(record: dict[str, Any], field: str) -> float:
    try:
        moment = datetime.fromisoformat(record[field])
    except (TypeError, ValueError):
        raise InvalidJob(f"{quoted(record[field])} is not a time like 2026-01-31T09:00:00Z", [field]) from None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _from_record(record: dict[str, Any]) -> tuple[float, dict[str, Any]] | None:
    if not record.get("started_at") or not record.get("finished_at"):
        return None
    fields = {name: record.get(name) for name in ("name", "pool", "labels", "priority", "cpu", "gpus")}
    fields["memory"] = f"{record.get('memory') or 0}B"
    duration = max(0, _time(record, "finished_at") - _time(record, "started_at"))
    return _time(record, "submitted_at"), _job(fields, duration)


def _duration(entry: dict[str, Any], field: str, default: str | None) -> float:
    value = entry.get(field)
    value = default if value is None or type(value) is Blank else value
    if value is None:
        raise InvalidJob("this is required; add it like `duration: 5m`, or `never`", [field])
    try:
        return parse_duration(value)
    except ValueError as error:
        raise InvalidJob(str(error), [field]) from None


def _from_entry(entry: object) -> tuple[float, dict[str, Any]] | None:
    if not isinstance(entry, dict):
        raise InvalidJob("expected a job like {at: 5m, duration: 90s}")
    if "submitted_at" in entry:
        return _from_record(entry)
    for key in entry:
        if key not in (known := ("at", "duration", *JobSpec.model_fields)):
            raise InvalidJob(unknown("key", key, known), [key])
    if "start_at" in entry:
        raise InvalidJob("a simulation has no calendar; say when the job arrives with `at`", ["start_at"])
    for key in PIPELINE_FIELDS.intersection(entry):
        raise InvalidJob("a simulation plays no arrays or dependencies; list each job with its own `at`", [key])
    at = _duration(entry, "at", "0s")
    if at == NEVER:
        raise InvalidJob("a job must arrive at some time; write one like 5m", ["at"])
    fields = {key: value for key, value in entry.items() if key not in ("at", "duration")}
    return at, _job(fields, _duration(entry, "duration", None))


def _is_recorder(entry: object) -> bool:
    """It takes no room, so a replay leaves it out."""
    return isinstance(entry, dict) and entry.get("name") == RECORDER_NAME


def from_file(path: str, pool: str | None = None) -> Workload:
    batch = load_batch(path)
    entries: list[tuple[float, int, dict[str, Any]]] = []
    played = [(index, entry) for index, entry in enumerate(batch.jobs) if not _is_recorder(entry)]
    for index, entry in played:
        try:
            if parsed := _from_entry(entry):
                if ("submitted_at" in entry) != ("submitted_at" in batch.jobs[0]):
                    raise InvalidJob("records of `ps` cannot be mixed with other jobs; use two files")
                entries.append((parsed[0], index, parsed[1]))
        except InvalidJob as error:
            error.index = index
            raise batch.locate(error) from None
    if not entries:
        raise InvalidJob("no job in it has run to its end; use the output of `ebbtide ps -a --json`", source=path)
    entries.sort()
    start = entries[0][0] if "submitted_at" in batch.jobs[0] else 0

    def locate(error: InvalidJob) -> InvalidJob:
        error.index = None if error.index is None else entries[error.index][1]
        return batch.locate(error)

    arrivals, jobs = (
        [at - start for at, _, _ in entries],
        [job | {"pool": pool or job.get("pool")} for _, _, job in entries],
    )
    return Workload(arrivals, jobs, locate, len(played) - len(entries))
