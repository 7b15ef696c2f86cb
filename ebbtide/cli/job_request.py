"""The jobs that `run` or `submit` was asked for: options, and perhaps a batch file."""

from collections.abc import Iterable, Iterator
from typing import Any

from ebbtide.cli.display import note
from ebbtide.cli.session import AnySession, Session
from ebbtide.cli.submitter import ThisShell
from ebbtide.errors import InvalidJob
from ebbtide.model.fields import Blank
from ebbtide.model.jobs.spec import JobSpec
from ebbtide.service.interface import AnyBatch

#: Those that are not simply their field's name.
_FLAGS = {
    "labels": "--label",
    "secrets": "--secret",
    "delays": "--delay",
    "outputs": "--output",
    "inputs": "--input",
    "command": "the command",
}


def _as_option(error: InvalidJob) -> InvalidJob:
    if not error.field:
        return error
    if error.field == ("on_done", "webhook"):
        return type(error)(error.problem, (), "--webhook")
    field = str(error.field[0])
    rest = () if field in ("command", "upload", "outputs", "after", "after_any", "inputs") else error.field[1:]
    return type(error)(error.problem, rest, _FLAGS.get(field, f"--{field.replace('_', '-')}"))


def _with_defaults(defaults: dict[str, Any], job: Any) -> Any:
    if not defaults or not isinstance(job, dict):
        return job
    merged = dict(job)
    for field, default in defaults.items():
        if job.get(field) is None or type(job[field]) is Blank:
            merged[field] = default
        elif isinstance(default, dict) and isinstance(job[field], dict):
            merged[field] = default | job[field]
    return merged


def _this_shell(session: Session) -> ThisShell:
    service, loaded = session.service, session.loaded
    pools, status = service.pools.catalogue().pools, service.pools.status()
    if loaded.declares_pools and loaded.has_whole_catalogue and pools != loaded.config.pools:
        note(f"ebbtide: the pools in force are the running workers', and differ from those in {loaded.path}.")
    here = [
        name
        for name, pool in status.pools.items()
        if name in pools and pools[name].is_local and (loaded.embedded or pool.host == loaded.host)
    ]
    return ThisShell(here)


def _check(session: AnySession, jobs: Iterable[Any]) -> AnyBatch:
    # A gateway's client is taken to be on no pool's host.
    if isinstance(session, Session):
        return session.service.jobs.check(jobs, _this_shell(session))
    return session.service.jobs.check(jobs)


def _check_and_upload(session: AnySession, jobs: Iterable[Any]) -> AnyBatch:
    from ebbtide.cli.transfers import Terminal
    from ebbtide.client.transfers.uploads import Uploads

    uploads = Uploads(session.service.files, Terminal())
    checked = _check(session, uploads.resolve_all(jobs))
    uploads.send()
    return checked


class JobRequest:
    def __init__(self, options: dict[str, Any], file: str | None) -> None:
        if "each" in options:
            from ebbtide.files.item_file import load_items

            options = options | {"each": load_items(options["each"])}
        try:
            # Uploads are still paths here.
            JobSpec.parse({"command": "true", **options, "upload": None}, InvalidJob)
        except InvalidJob as error:
            raise _as_option(error) from None
        self._options = options
        self.batch = None
        if file is not None:
            from ebbtide.files.batch_file import load_batch

            self.batch = load_batch(file)
            self.batch.read_item_files()

    @property
    def is_one_job(self) -> bool:
        return not (self.batch or "count" in self._options or "each" in self._options)

    def check(self, session: AnySession) -> AnyBatch:
        session.publish()
        jobs = (_with_defaults(self._options, job) for job in self.batch.jobs) if self.batch else [self._options]
        try:
            if self.batch or "upload" in self._options:
                return _check_and_upload(session, jobs)
            return _check(session, jobs)
        except InvalidJob as error:
            raise self._locate(error) from None

    def send(self, checked: AnyBatch) -> Iterator[list[str]]:
        try:
            yield from checked.send()
        except InvalidJob as error:
            raise self._locate(error) from None

    def _locate(self, error: InvalidJob) -> InvalidJob:
        return self.batch.locate(error) if self.batch else _as_option(error)
