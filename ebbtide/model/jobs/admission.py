"""Checks a submitted job against the catalogue."""

import hashlib
import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import Protocol

from ebbtide.errors import BadInput, InvalidJob
from ebbtide.model.config import Catalogue
from ebbtide.model.config.pool import Pool
from ebbtide.model.config.stages import check_delays
from ebbtide.model.fields import unknown
from ebbtide.model.jobs.images import with_checked_image
from ebbtide.model.jobs.pipeline import PIPELINE_FIELDS
from ebbtide.model.jobs.reruns import check_reruns
from ebbtide.model.jobs.spec import MAX_JOB_BYTES, JobSpec
from ebbtide.model.jobs.task_action import TaskAction
from ebbtide.model.shell import needs_shell


class Submitter(Protocol):
    """The shell that jobs are submitted from. What they take from it is not compared for `key`."""

    #: The pools whose jobs run on its host.
    pools: Collection[str]

    @property
    def variables(self) -> dict[str, str]:
        """For jobs that set no others of these names."""

    def folder(self, workdir: str | None) -> str:
        """The absolute path that `workdir` means there. With none, its current folder."""


@dataclass(frozen=True, slots=True)
class Admitted:
    """A job that its pool can run, with the pool's defaults filled in."""

    pool: str
    spec: JobSpec
    #: Of the fields as submitted, so that new pool defaults do not turn a repeat into a conflict.
    digest: str | None
    #: In its array.
    index: int | None = None


def admit(fields: object, catalogue: Catalogue, submitter: Submitter | None = None) -> Admitted:
    submitted = JobSpec.parse(fields, InvalidJob)
    name = _pool_name(submitted, catalogue)
    pool = catalogue.pools[name]
    spec = with_checked_image(submitted.with_defaults(pool.defaults), name, pool)
    if submitter and name in submitter.pools and not spec.image:
        spec = spec.model_copy(
            update={"workdir": submitter.folder(spec.workdir), "env": submitter.variables | spec.env}
        )
    elif spec.workdir is not None:
        _check_workdir(spec.workdir)
    if spec.has_own_folder:
        spec = _in_own_folder(spec, submitted, name, pool)
    if spec.on_done:
        _check_on_done(spec.on_done, catalogue)
    if spec.delays:
        spec = _with_delays(spec, pool, catalogue)
    if submitted.memory_up_to is not None or submitted.retry_on:
        check_reruns(submitted, spec)
    if spec.is_in_pipeline:
        spec.check_array()
    _check_size(spec)
    _check_runnable(spec, name, pool)
    return Admitted(name, spec, _digest(submitted, name) if submitted.key else None)


def _pool_name(spec: JobSpec, catalogue: Catalogue) -> str:
    pools = catalogue.pools
    name = spec.pool or catalogue.default_pool or (next(iter(pools)) if len(pools) == 1 else None)
    if name is None:
        raise InvalidJob(f"name one of {', '.join(pools)}, or set default_pool in the configuration", ["pool"])
    if name not in pools:
        raise InvalidJob(unknown("pool", name, pools), ["pool"])
    return name


def _check_workdir(workdir: str) -> None:
    if needs_shell(workdir):
        problem = "`~` and variables are expanded only by the CLI, for a `local` pool on its host"
        raise InvalidJob(f"{problem}; give the absolute path on the instance", ["workdir"])
    if not workdir.startswith("/"):
        raise InvalidJob("an instance does not know your current folder; give an absolute path", ["workdir"])


def _in_own_folder(spec: JobSpec, submitted: JobSpec, name: str, pool: Pool) -> JobSpec:
    fix = "give it `instance_types`, like [{name: pod, cpu: 4, memory: 8Gi}], or name another pool"
    for field in ("upload", "outputs", "inputs"):
        if getattr(spec, field) and pool.single_use:
            raise InvalidJob(f"pool {name!r} ({pool.provider}) has no agent to move a job's files; {fix}", [field])
        if getattr(spec, field) and pool.provider == "sim":
            raise InvalidJob(f"pool {name!r} (sim) runs no command, so it has no files; leave this out", [field])
    if pool.single_use:
        raise InvalidJob(f"pool {name!r} ({pool.provider}) has no agent to make a job's folder; {fix}", ["scratch"])
    if submitted.workdir is not None:
        problem = "a job with `upload`, `outputs`, `inputs` or `scratch` starts in its own folder"
        raise InvalidJob(f"{problem}; leave this out, and have the command `cd` if it must", ["workdir"])
    return spec.model_copy(update={"workdir": None})


def _check_on_done(action: TaskAction, catalogue: Catalogue) -> None:
    try:
        action.check(catalogue.webhooks)
    except BadInput as error:
        raise InvalidJob(error.problem, ["on_done", *error.field]) from None


def _with_delays(spec: JobSpec, pool: Pool, catalogue: Catalogue) -> JobSpec:
    try:
        check_delays(spec.delays, pool, catalogue.stages)
    except BadInput as error:
        raise InvalidJob(error.problem, error.field) from None
    # The agent enforces this stage too, and knows it as `timeout`.
    return spec.model_copy(update={"timeout": spec.delays.get("timeout", spec.timeout)})


def _check_size(spec: JobSpec) -> None:
    apart = {"stdin", *PIPELINE_FIELDS} if spec.stdin or spec.is_in_pipeline else None
    size = len(spec.__pydantic_serializer__.to_json(spec, exclude_unset=True, exclude=apart))
    if size > MAX_JOB_BYTES:
        raise InvalidJob(f"the job takes {size} bytes and the limit is 256 KiB; pass large data in a file")


def _check_runnable(spec: JobSpec, name: str, pool: Pool) -> None:
    if spec.stdin and pool.single_use:
        problem = f"pool {name!r} ({pool.provider}) has no agent to feed a job's input"
        raise InvalidJob(f"{problem}; pass the data in `env` or in a file", ["stdin"])
    for variable, secret in spec.secrets.items():
        if not pool.secrets:
            raise InvalidJob(f"pool {name!r} has no `secrets`; add {secret!r} to them", ["secrets", variable])
        if secret not in pool.secrets:
            raise InvalidJob(unknown("secret", secret, pool.secrets), ["secrets", variable])
    if spec.timeout == 0:
        raise InvalidJob("a job could never run in 0s; for no limit, write never", ["timeout"])
    shape, types = spec.shape, pool.launchable_types
    if pool.could_run(shape):
        return
    if not types or pool.unsized_types:
        raise InvalidJob(f"{shape} is more than the caps of pool {name!r} allow. Ask for less, or raise them")
    offered = "; ".join(f"{each.name} ({each.shape})" for each in types)
    excess = [key for key, need in shape._asdict().items() if all(need > getattr(t, key) for t in types)]
    raise InvalidJob(
        f"no instance type of pool {name!r} fits {shape}. Within the pool's caps it has: {offered}. "
        "Ask for less, or add a larger type",
        excess[:1],
    )


def _digest(spec: JobSpec, pool: str) -> str:
    fields = spec.model_dump(exclude_defaults=True) | {"pool": pool}
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()[:32]
