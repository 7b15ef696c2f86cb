"""Runs finished jobs again as new ones, together with the jobs that their failure cancelled."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ebbtide.errors import InvalidJob
from ebbtide.model.states import FINAL_JOB_STATES
from ebbtide.service.pipelines.copies import Copier, check_overrides
from ebbtide.service.pipelines.graph import Graph
from ebbtide.service.pipelines.ordering import parents_first
from ebbtide.store import Store
from ebbtide.store.pipelines import is_group
from ebbtide.store.schema.records import StoredGroup, StoredJob, StoredParent
from ebbtide.store.timelines import not_found


def rerun_named(store: Store, ids: Sequence[str], overrides: Mapping[str, object]) -> list[str]:
    """An id stands for its newest rerun. If that has not finished, its id is returned and nothing is added."""
    jobs = store.pipelines.jobs(ids)
    for id_ in ids:
        if id_ not in jobs:
            raise not_found("job", id_)
        if jobs[id_]["state"] not in FINAL_JOB_STATES:
            raise InvalidJob(f"job {id_} has not finished; wait for it, or cancel it")
    rerun = _Rerun(store, jobs)
    newest = list(dict.fromkeys(map(rerun.newest, ids)))
    new_ids = rerun.send([id_ for id_ in newest if rerun.jobs[id_]["state"] in FINAL_JOB_STATES], overrides)
    return [new_ids.pop(id_, id_) for id_ in newest] + list(new_ids.values())


def rerun_selected(store: Store, ids: Sequence[str], overrides: Mapping[str, object]) -> list[str]:
    """Passes over the jobs that have not finished, or have a rerun."""
    rerun = _Rerun(store, store.pipelines.jobs(ids))
    jobs = (rerun.jobs[id_] for id_ in ids if id_ in rerun.jobs)
    chosen = [job["id"] for job in jobs if job["state"] in FINAL_JOB_STATES and "rerun_as" not in job]
    return list(rerun.send(chosen, overrides).values())


class _Rerun:
    def __init__(self, store: Store, jobs: dict[str, StoredJob]) -> None:
        self._store, self._graph = store, Graph()
        # One draw, so that a request that is sent again gives each job the same id, whichever are left to do.
        self._salt = store.jobs.new_id()
        self.jobs = self._as_first_found(jobs)
        self._groups: dict[str, StoredGroup] = {}
        self._read_with_reruns(self.jobs)
        # Jobs that have a rerun count too, so that a repeat completes a rerun that was cut short.
        causes = [id_ for id_, job in self.jobs.items() if job["state"] in ("failed", "cancelled")]
        blocked = self._as_first_found(store.pipelines.jobs(store.pipelines.blocked_by(causes)))
        self._blocked = [id_ for id_, job in blocked.items() if "rerun_as" not in job]
        self.jobs |= blocked
        #: For each job and group that is replaced.
        self._new_ids: dict[str, str] = {}

    def newest(self, id_: str) -> str:
        while id_ in self.jobs and self.jobs[id_].get("rerun_as") in self.jobs:
            id_ = self.jobs[id_]["rerun_as"]
        return id_

    def send(self, chosen: list[str], overrides: Mapping[str, object]) -> dict[str, str]:
        """The new id for each old one. Only the chosen jobs get the overrides."""
        overrides_by_id = dict.fromkeys(chosen, check_overrides(overrides))
        ids = list(dict.fromkeys([*chosen, *self._blocked]))
        self._read_parents(ids)
        specs, copier = self._store.pipelines.specs(ids), Copier(self._store.catalogue.read())
        self._new_ids = {id_: self._new_id(id_) for id_ in ids}
        for id_ in parents_first(sorted(ids, key=lambda id_: self.jobs[id_]["seq"]), self._parents_to_add):
            if is_group(id_):
                self._add_group(self._groups[id_])
                continue
            job = self.jobs[id_]
            if "task" in job or "recording" in job:
                raise InvalidJob(f"job {id_} is a Celery task, whose caller has had its answer; call the task again")
            if id_ not in specs:
                raise not_found("job", id_)
            copy = copier.copy(self._new_ids[id_], job, specs[id_], overrides_by_id.get(id_, {}))
            self._graph.add_job(copy, self._new_parents(job), job.get("array"))
        list(self._graph.send(self._store))
        return dict(zip(ids, self._graph.stored_ids(self._new_ids[id_] for id_ in ids), strict=True))

    def _new_id(self, id_: str) -> str:
        return hashlib.sha256((self._salt + id_).encode()).hexdigest()[:16]

    def _as_first_found(self, jobs: dict[str, StoredJob]) -> dict[str, StoredJob]:
        """Without what this very request has made. If it is resent, it must not rerun its own reruns."""
        found = {id_: job for id_, job in jobs.items() if id_ != self._new_id(job.get("rerun_of", ""))}
        for id_, job in found.items():
            if job.get("rerun_as") == self._new_id(id_):
                del job["rerun_as"]
        return found

    def _read_with_reruns(self, ids: Iterable[str]) -> None:
        while ids := set(ids):
            self.jobs |= self._as_first_found(self._store.pipelines.jobs(id_ for id_ in ids if id_ not in self.jobs))
            ids = [self.jobs[id_]["rerun_as"] for id_ in ids if "rerun_as" in self.jobs.get(id_, ())]

    def _read_parents(self, ids: list[str]) -> None:
        children: list[StoredJob | StoredGroup] = [self.jobs[id_] for id_ in ids]
        while parents := {parent["id"] for child in children for parent in child.get("parents", ())}:
            self._read_with_reruns([id_ for id_ in parents if not is_group(id_)])
            groups = self._store.pipelines.groups(filter(is_group, parents - self._groups.keys()))
            self._groups |= groups
            children = list(groups.values())

    def _parents_to_add(self, id_: str) -> Iterator[str]:
        child = self._groups[id_] if is_group(id_) else self.jobs[id_]
        parents = (self.newest(parent["id"]) for parent in child.get("parents", ()))
        return (parent for parent in parents if parent in self._groups or parent in self._new_ids)

    def _add_group(self, group: StoredGroup) -> None:
        parents = self._new_parents(group)
        if [parent["id"] for parent in parents] != [parent["id"] for parent in group["parents"]]:
            self._new_ids[group["id"]] = self._graph.add_group(parents, group["pool"])["id"]

    def _new_parents(self, child: StoredJob | StoredGroup) -> list[StoredParent]:
        parents = []
        for old in child.get("parents", ()):
            id_ = self.newest(old["id"])
            if id_ in self.jobs or id_ in self._groups:
                parent = old | {"id": self._new_ids.get(id_, id_)}
                parent.pop("met", None)
                parents.append(parent)
            elif "folder" in old or not ("met" in old or "any_end" in old):
                lost = "jobs whose records are" if is_group(id_) else f"job {id_}, whose record is"
                raise InvalidJob(f"a job to rerun depends on {lost} gone (see `retention`); submit the batch again")
        return parents
