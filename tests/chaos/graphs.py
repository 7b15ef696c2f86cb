"""Random pipelines, and what guarantee 12 asks of them. It is worked out here from what was submitted."""

from collections import defaultdict
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from ebbtide.errors import InvalidJob, Unavailable
from ebbtide.service import OWNER, Service
from tests.chaos.checker import require


class Parent(NamedTuple):
    job: str
    must_succeed: bool = True
    #: For `after_any` on an empty array: the jobs whose failure would have cancelled the array, and so ended the wait.
    unless_failed: tuple = ()


class Graphs:
    def __init__(self, world):
        self.world, self.jobs = world, Service(world.store, OWNER).jobs
        self.parents = defaultdict(list)
        #: For a member of an array with `max_parallel`: that, and all the members.
        self._limits = {}
        self._reruns = {}

    def prepare(self, fields, size):
        """Returns what sends about `size` jobs. They wait for each other and for earlier ones, in any order."""
        rng, entries = self.world.rng, []
        while size > 0:
            entry = {"name": f"step{len(entries)}", "command": "true", **fields}
            known = [each["name"] for each in entries[-4:]] + self.world.accepted[-2:]
            for name in rng.sample(known, min(len(known), rng.choice([0, 1, 1, 2, 3]))):
                takes_outputs = "outputs" in fields and name.startswith("step")
                field = rng.choice(["after", "inputs" if takes_outputs else "after", "after_any"])
                entry.setdefault(field, []).append(name)
            if rng.random() < 0.3:
                entry |= {"count": rng.randint(0, min(size, 6)), "max_parallel": rng.choice([None, 1, 2])}
            entries.append(entry)
            size -= entry.get("count", 1)
        shuffled = rng.sample(entries, len(entries))
        batch = self.jobs.check(shuffled)
        ids = iter(batch.ids)
        self._note(entries, {entry["name"]: list(islice(ids, entry.get("count", 1))) for entry in shuffled})
        return lambda: [id_ for ids in batch.send() for id_ in ids]

    def _note(self, entries, members):
        stands_for = {}
        for entry in entries:
            parents = []
            for field in ("after", "inputs", "after_any"):
                for name in entry.get(field, ()):
                    named = stands_for.get(name, [Parent(name)])
                    if field == "after_any":
                        is_empty = members.get(name) == []
                        needed = tuple(each.job for each in named if each.must_succeed and is_empty)
                        named = [Parent(each.job, False, needed) if each.must_succeed else each for each in named]
                    parents += named
            ids = members[entry["name"]]
            stands_for[entry["name"]] = [Parent(id_) for id_ in ids] or parents
            self.parents |= dict.fromkeys(ids, parents)
            if entry.get("max_parallel"):
                self._limits |= dict.fromkeys(ids, (entry["max_parallel"], ids))

    def rerun(self):
        """One of the last jobs that did not succeed. Returns the new jobs."""
        failed = list(filter(self._has_failed, self.world.accepted[-40:]))
        with suppress(InvalidJob, Unavailable):
            ids = self.jobs.rerun(self.world.rng.sample(failed, min(1, len(failed))), {})
            new = [job for job in self.jobs.get_many(ids) if job.rerun_of not in self._reruns]
            self._reruns |= {job.rerun_of: job.id for job in new}
            for job in new:
                self.parents[job.id] = [
                    Parent(self._newest(each.job), each.must_succeed, tuple(map(self._newest, each.unless_failed)))
                    for each in self.parents[job.rerun_of]
                ]
                self.world.checker.not_before[job.id] = self.world.checker.not_before[job.rerun_of]
                if limit := self._limits.get(job.rerun_of):
                    self._limits[job.id] = limit
                    limit[1].append(job.id)
            return [job.id for job in new]
        return []

    def _newest(self, id_):
        return self._newest(self._reruns[id_]) if id_ in self._reruns else id_

    def _has_failed(self, id_):
        finals = self.world.checker.finals
        return id_ in finals and finals[id_]["state"] != "succeeded"

    def _is_awaited(self, parent, alive=()):
        is_over = parent.job in self.world.checker.finals and parent.job not in alive
        return not is_over and not any(map(self._has_failed, parent.unless_failed))

    def starting(self, job, alive):
        """`alive` has the jobs of which a process runs."""
        for parent in self.parents[job]:
            require(not self._is_awaited(parent, alive), 12, f"job {job} starts before {parent.job} is over")
            require(not (parent.must_succeed and self._has_failed(parent.job)), 12, f"job {job} lacks {parent.job}")
        if job in self._limits:
            most, members = self._limits[job]
            require(len(alive.intersection(members)) < most, 12, f"job {job} passes its array's max_parallel")

    def check_line(self, length):
        """Instances are launched for the jobs in line, so it has none that waits for a parent."""
        finals = self.world.checker.finals
        unfinished = [job for job in self.world.accepted if job not in finals]
        ready = sum(not any(map(self._is_awaited, self.parents[job])) for job in unfinished)
        require(length <= ready, 12, f"{length} jobs are in line, and only {ready} may start")

    def check_end(self):
        finals = self.world.checker.finals
        for job in self.world.accepted:
            has_cause = any(parent.must_succeed and self._has_failed(parent.job) for parent in self.parents[job])
            require(has_cause or finals[job]["reason"] != "dependency_failed", 12, f"job {job} had all that it needs")
