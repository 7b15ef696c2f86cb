"""Submitting, reading, awaiting and cancelling jobs."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ebbtide.errors import InvalidJob
from ebbtide.model.jobs.admission import Submitter
from ebbtide.model.jobs.record import JobRecord, Output
from ebbtide.model.jobs.selection import Selection
from ebbtide.service import messages, output, submitting, waiting
from ebbtide.service.descriptions import Description, describe, with_awaited
from ebbtide.service.polling import OnPoll
from ebbtide.service.submitting import CheckedBatch, Submitted
from ebbtide.store import Store
from ebbtide.store.jobs.logs import LogPage

if TYPE_CHECKING:
    from ebbtide.storage.base import Storage


class JobService:
    """A `prefix` is the unique start of an id. An `id_` is whole."""

    def __init__(
        self, store: Store, upload_sender: str | None = None, storage: "Callable[[], Storage] | None" = None
    ) -> None:
        self._store, self._upload_sender, self._storage = store, upload_sender, storage

    def submit(self, fields: object) -> Submitted:
        return submitting.submit_one(self._store, fields, self._upload_sender)

    def submit_message(self, message_id: str, fields: Mapping[str, Any]) -> str:
        """Returns the job's id. A repeat of the message makes no second job, and `on_done` hears of a refusal."""
        return messages.submit_message(self._store, message_id, fields)

    def reject_message(self, message_id: str, fields: Mapping[str, Any], error: InvalidJob) -> None:
        """Tells `on_done` that the message makes no job."""
        messages.reject_message(self._store, message_id, fields, error)

    def check(self, jobs: Iterable[object], submitter: Submitter | None = None) -> CheckedBatch:
        """Checks every job, and queues none until the batch's `send`."""
        return submitting.link(self._store, submitting.prepare(self._store, jobs, submitter), self._upload_sender)

    def resolve(self, prefix: str) -> str:
        return self._store.jobs.resolve(prefix)

    def get(self, id_: str) -> JobRecord:
        return self._store.jobs.get(id_)

    def get_many(self, ids: Iterable[str]) -> list[JobRecord]:
        """Leaves out ids that no job has."""
        return list(self._store.jobs.get_many(ids))

    def describe(self, prefix: str) -> Description:
        id_ = self.resolve(prefix)
        return with_awaited(self._store, describe(self._store, self.get(id_), self._store.jobs.details(id_)))

    def find(self, selection: Selection, *, finished_too: bool, newest: int | None = None) -> Iterator[JobRecord]:
        """Oldest first. With `newest`, only so many of the newest."""
        if selection.pool is not None:
            self._store.pools.check(selection.pool)
        return self._store.jobs.find(selection, finished_too=finished_too, newest=newest)

    def select(
        self,
        selection: Selection,
        prefixes: Sequence[str],
        *,
        finished_too: bool,
        newest: int | None = None,
        rerun_too: bool = True,
    ) -> list[str]:
        """The ids of the jobs that match. With prefixes, only among those jobs, finished or not.

        Without `rerun_too`, a job that has been rerun is left out, unless a prefix names it.
        """
        if not prefixes:
            jobs = self.find(selection, finished_too=finished_too, newest=newest)
            return [job.id for job in jobs if rerun_too or not job.rerun_as]
        return self._store.jobs.among(dict.fromkeys(map(self.resolve, prefixes)), selection)[-(newest or 0) :]

    def page(
        self, selection: Selection, limit: int, cursor: int | None, *, newest_first: bool
    ) -> tuple[list[JobRecord], int | None]:
        """With the cursor of the next page. A page can be short."""
        return self._store.jobs.page(selection, limit, cursor, newest_first=newest_first)

    def cancel(self, ids: Sequence[str], message: str = "The job was cancelled.") -> list[str]:
        """Returns the jobs that this call cancelled or began to stop."""
        # Last first, so that none starts in the room that another leaves.
        return self._store.jobs.cancel(reversed(ids), message)[::-1]

    def remove(self, ids: Sequence[str]) -> list[str]:
        """Removes finished jobs whole, or none if one must stay. Returns them, leaving out ids that no job has."""
        from ebbtide.service.removing import remove_jobs

        return remove_jobs(self._store, self._storage, ids)

    def rerun(self, ids: Sequence[str], overrides: Mapping[str, object]) -> list[str]:
        """The ids of new jobs like these, and then of ones like those that they made `dependency_failed`."""
        from ebbtide.service.pipelines.rerun import rerun_named

        return rerun_named(self._store, ids, overrides)

    def rerun_matching(
        self, selection: Selection, prefixes: Sequence[str], overrides: Mapping[str, object]
    ) -> list[str]:
        """The same, for the finished jobs that match and have no rerun yet."""
        from ebbtide.service.pipelines.rerun import rerun_selected

        ids = self.select(selection, prefixes, finished_too=True)
        if prefixes and selection == Selection():
            return self.rerun(ids, overrides)
        return rerun_selected(self._store, ids, overrides)

    def wait(
        self, ids: Sequence[str], timeout: float | None = None, on_poll: OnPoll | None = None
    ) -> Iterator[JobRecord]:
        """Each job's final record, once, as it comes. `on_poll` is called several times a second."""
        return waiting.completions(self._store, ids, timeout, on_poll)

    def finished(self, ids: Iterable[str]) -> list[JobRecord]:
        """Those that have finished by now. Raises NotFound for an id that no job has."""
        return list(self._store.results.among(dict.fromkeys(ids)))

    def watch(self) -> waiting.Watch:
        """For waiting on a set of jobs that changes."""
        return waiting.Watch(self._store)

    def output(self, id_: str, attempt: int | None = None) -> Iterator[Output]:
        """What is kept of one attempt now, by default the last."""
        return output.read_output(self._store, id_, attempt)

    def logs(self, id_: str, stream: str | None = None, attempt: int | None = None) -> bytes:
        output.check_choice(stream, attempt)
        return output.joined(self.output(id_, attempt), stream)

    def log_page(self, id_: str, attempt: int | None, offset: int) -> LogPage:
        """For a caller that may ask again soon: output that no agent sends is fetched meanwhile."""
        page = self._store.logs.read(id_, attempt, offset)
        if page.awaits_more:
            self._store.logs.follow(id_)
        return page

    def follow(self, id_: str, first: int, last: float = math.inf, on_poll: OnPoll | None = None) -> Iterator[Output]:
        """The output of attempts `first` to `last`, as it comes, until the job or the last of them is over."""
        return output.follow_output(self._store, id_, first, last, on_poll)
