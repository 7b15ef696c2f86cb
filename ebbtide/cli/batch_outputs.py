"""At the end of a batch's `run`, fetches the outputs of the jobs that no other takes as `inputs`."""

import re
from collections import Counter
from pathlib import PurePosixPath

from ebbtide.cli.display import note
from ebbtide.cli.fetching import report_fetched
from ebbtide.cli.transfers import Terminal
from ebbtide.client.transfers.fetching import Fetched, fetch_outputs
from ebbtide.errors import EbbtideError
from ebbtide.model.jobs.record import JobRecord
from ebbtide.service.interface import AnyService


def _own_folder(job: JobRecord) -> str:
    if not job.name or not re.fullmatch(r"\w[\w .+-]{0,59}", job.name):
        return f"outputs/{job.id}"
    return f"outputs/{job.name}" if job.index is None else f"outputs/{job.name}/{job.index}"


def folders(jobs: list[JobRecord]) -> dict[str, str]:
    """By id: the current folder or, if any two jobs would overwrite each other's files, a folder for each."""
    # Some file systems ignore case. A path can also be a whole folder, so none may lie inside another job's.
    paths = Counter(path for job in jobs for path in {PurePosixPath(each["path"].lower()) for each in job.outputs})
    if all(count == 1 and paths.keys().isdisjoint(path.parents) for path, count in paths.items()):
        return {job.id: "." for job in jobs}
    own = {job.id: _own_folder(job) for job in jobs}
    uses = Counter(folder.lower() for folder in own.values())
    return {id_: folder if uses[folder.lower()] == 1 else f"outputs/{id_}" for id_, folder in own.items()}


def fetch_all(service: AnyService, jobs: list[JobRecord]) -> bool:
    """Returns False if that failed."""
    total, left = Fetched(), len(jobs)
    for id_, folder in folders(jobs).items():
        try:
            fetched = fetch_outputs(service.files, id_, folder, overwrite=True, reporter=Terminal())
        except EbbtideError as error:
            kept = f"The outputs of {left} jobs are not fetched, and are kept: `ebbtide fetch {id_} DIR`, and so on."
            note(f"ebbtide: {str(error).rstrip('.')}. {kept}")
            break
        total.paths += fetched.paths
        total.replaced += fetched.replaced
        total.size += fetched.size
        left -= 1
    if total.paths:
        report_fetched(total)
    return not left
