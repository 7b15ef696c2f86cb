"""Submitting, reading and cancelling jobs."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from random import Random
from typing import Any

from ebbtide.errors import InvalidJob, KeyConflict, Unavailable
from ebbtide.model.access import OWNER, Caller
from ebbtide.model.jobs.record import JobRecord
from ebbtide.model.jobs.selection import Selection
from ebbtide.model.units import quoted
from ebbtide.store.jobs.records import FoundJob, job_record, why_queued
from ebbtide.store.jobs.search import Search
from ebbtide.store.jobs.submissions import Link, Submission
from ebbtide.store.pools import Pools
from ebbtide.store.runtime.connection import FULL, Connection
from ebbtide.store.schema.keys import Key
from ebbtide.store.timelines import Details, not_found, only_match, read_details

_MAX_SCAN = 10_000
_ALL = Selection()


class Outdated(Exception):
    """The catalogue has changed since the jobs were checked."""


def key_conflict(key: str, holder: str, index: int) -> KeyConflict:
    problem = f"{quoted(key)} belongs to {holder}, which has different fields; use a new key, or the same fields"
    error = KeyConflict(problem, ["key"])
    error.index = index
    return error


class Jobs:
    """It submits as its caller, and finds no job that the caller may not see."""

    def __init__(self, connection: Connection, pools: Pools, caller: Caller = OWNER) -> None:
        self._connection = connection
        self._pools = pools
        self._caller = caller
        #: If set, new ids come from this.
        self.id_source: Random | None = None

    def new_id(self) -> str:
        return (self.id_source or self._connection.rng).randbytes(8).hex()

    def submit(
        self, jobs: Sequence[Submission], fingerprint: str | None = None, links: list[Link] | None = None
    ) -> list[str]:
        """Queues up to CHUNK jobs, all or none, and returns their ids. `fingerprint` is that of their catalogue."""
        for pool in {job.pool for job in jobs}:
            self._caller.require_pool(pool)
        records = f"[{','.join(job.record for job in jobs)}]"
        specs = "\n".join(job.spec for job in jobs)
        reply = self._connection.run(
            "jobs/submit", records, specs, fingerprint=fingerprint, by=self._caller.token_name, links=links
        )
        if "outdated" in reply:
            raise Outdated
        if "evicting" in reply:
            raise Unavailable(
                f"Redis may evict jobs, because its maxmemory-policy is {reply['evicting']}. "
                "Set it to noeviction, or to a volatile-* policy."
            )
        if "full" in reply:
            raise Unavailable(FULL)
        if "removed" in reply:
            raise InvalidJob(f"{reply['removed']!r} has just left the configuration; use another", ["pool"])
        if "conflict" in reply:
            index = reply["conflict"]
            raise key_conflict(jobs[index].key or "", f"job {reply['holder']}", index)
        return list(reply["ids"])

    def key_holders(self, keys: Iterable[str]) -> dict[str, tuple[str, str]]:
        """The id and digest of the job that holds each key."""
        holders = self._connection.run_on_each("jobs/read_keys", keys, by=self._caller.token_name)
        return {holder["key"]: (holder["id"], holder["digest"]) for holder in holders}

    def get(self, id_: str) -> JobRecord:
        for record in self.get_many([id_]):
            return record
        raise not_found("job", id_)

    def get_many(self, ids: Iterable[str]) -> Iterator[JobRecord]:
        """Leaves out ids that no job has."""
        return self._explained(self._read(ids))

    def find(
        self, selection: Selection = _ALL, *, finished_too: bool, newest: int | None = None
    ) -> Iterator[JobRecord]:
        """Oldest first. With `newest`, only so many of the newest."""
        search = Search(
            self._connection, self._pools, self._caller.narrow(selection), newest_first=bool(newest), wanted=newest
        )
        found = filter(search.matches, search.candidates(finished_too=finished_too))
        return self._explained(reversed(list(islice(found, newest))) if newest else found)

    def among(self, ids: Iterable[str], selection: Selection) -> list[str]:
        """Those that match."""
        search = Search(self._connection, self._pools, selection)
        return [each["job"]["id"] for each in self._read(ids) if search.matches(each)]

    def page(
        self, selection: Selection, limit: int, cursor: int | None, *, newest_first: bool
    ) -> tuple[list[JobRecord], int | None]:
        """With the cursor of the next page. A page can be short, so that a rare label makes no request long."""
        search = Search(
            self._connection, self._pools, self._caller.narrow(selection), newest_first=newest_first, wanted=limit + 1
        )
        found: list[FoundJob] = []
        for count, each in enumerate(search.candidates(finished_too=True, beyond=cursor)):
            if len(found) == limit or count == _MAX_SCAN:
                return list(self._explained(found)), cursor
            cursor = each["job"]["seq"]
            if search.matches(each):
                found.append(each)
        return list(self._explained(found)), None

    def resolve(self, prefix: str) -> str:
        """The id of the only job that starts with `prefix`, or of the newest job of the Celery task with this id."""
        with self._connection.translated():
            key = self._connection.key(Key.task_ids)
            of_task: Any = self._connection.redis.hget(key, prefix.encode(errors="replace"))
            # An application chooses its tasks' ids, so a job's own comes first.
            if of_task and not self._connection.redis.exists(self._connection.key(Key.job, prefix)):
                for id_ in self._seen([of_task.decode()]):
                    return id_
        if not re.fullmatch("[0-9a-f]{1,16}", prefix):
            raise not_found("job", prefix)
        if len(prefix) == 16:
            return self.get(prefix).id
        with self._connection.translated():
            found = self._connection.redis.zscan_iter(self._connection.key(Key.jobs), f"{prefix}*", count=5000)
            return only_match("job", prefix, self._seen(member.decode() for member, _ in found))

    def details(self, id_: str) -> Details:
        return read_details(self._connection, "job", id_)

    def cancel(
        self, ids: Iterable[str], message: str = "The job was cancelled.", *, spare_queued_tasks: bool = False
    ) -> list[str]:
        """Returns the jobs that this call cancelled or began to stop.

        A recorder is cancelled only when it is named alone, since a task's caller then never hears.
        """
        ids = list(ids)
        spared = {"spare_recorders": spare_queued_tasks or len(ids) > 1, "spare_queued_tasks": spare_queued_tasks}
        return list(self._connection.run_on_each("jobs/cancel", ids, message=message, **spared))

    def _read(self, ids: Iterable[str]) -> Iterator[FoundJob]:
        found = self._connection.run_on_each("jobs/read", ids)
        return (each for each in found if self._caller.sees_job(each["job"]["pool"], each["job"].get("submitted_by")))

    def _seen(self, ids: Iterable[str]) -> Iterable[str]:
        return ids if self._caller.is_owner else (each["job"]["id"] for each in self._read(ids))

    def _explained(self, found: Iterable[FoundJob]) -> Iterator[JobRecord]:
        status, now = None, 0
        for each in found:
            job = each["job"]
            if job["state"] != "queued":
                yield job_record(job, job["reason"], job["message"])
                continue
            if status is None or job["pool"] not in status.pools:
                status, now = self._pools.status(), self._connection.now()
            yield job_record(job, *why_queued(each, status.pools[job["pool"]], now))
