"""Uploads, outputs and inputs in a simulated world, and what guarantee 11 asks of them.

Each attempt's outputs are its own id, so an archive shows whose it is.
"""

import hashlib
from contextlib import suppress

from ebbtide.errors import NotFound, Unavailable
from ebbtide.model.jobs.files import Archive
from ebbtide.service.files import FileService
from ebbtide.storage.base import Missing, Storage
from ebbtide.store import Store
from ebbtide.store.runtime.connection import Connection
from tests.chaos.checker import require

DAY = 86400


class MemoryStorage(Storage):
    def __init__(self):
        self.archives = {}

    def write(self, name, chunks):
        content = self.archives[name] = b"".join(chunks)
        return Archive(hashlib.sha256(content).hexdigest(), len(content))

    def read(self, name):
        if name not in self.archives:
            raise Missing("memory", name)
        yield self.archives[name]

    def size(self, name):
        return len(self.archives[name]) if name in self.archives else None

    def remove(self, name):
        self.archives = {each: content for each, content in self.archives.items() if not each.startswith(name)}


class Files:
    def __init__(self, world, url):
        self.world, self.storage = world, MemoryStorage()
        self.service = FileService(world.store, lambda: self.storage, None)
        # The checks read through a connection that no fault strikes.
        self.connection = Connection(url, "test", clock=lambda: world.now)
        self._reader = FileService(Store(self.connection), lambda: self.storage, None)
        #: By job: the attempt that succeeded, if the job keeps outputs.
        self._succeeded = {}

    def job_fields(self):
        """Often with an upload that an earlier job has too."""
        upload = self.service.put_upload([b"code %d" % self.world.rng.randrange(10)])
        return {"upload": [{"sha256": upload.sha256}], "outputs": ["out"]}

    def clean_up(self):
        with suppress(Unavailable):
            self.service.remove_unneeded()

    # What a gateway does for an agent.

    def bring(self, secret, attempt, spec):
        store = self.world.store
        for upload in spec.get("upload", ()):
            found = store.files.of_attempt(secret, attempt, upload["sha256"])
            if not (found and found.job):
                return
            content = self.storage.archives.get(found.upload and found.upload.name, b"")
            require(hashlib.sha256(content).hexdigest() == upload["sha256"], 11, f"job {found.job} lacks its upload")
            for parent, _ in store.pipelines.inputs(found.job, 0, 1000) if "inputs" in spec else ():
                if parent:
                    is_parent = any(each.job == parent for each in self.world.graphs.parents[found.job])
                    require(is_parent, 11, f"job {found.job} gets the outputs of {parent}, which is not its parent")
                    self._check_outputs(parent)

    def store(self, secret, attempt):
        """The fields for the attempt's result, or None if the agent must try again."""
        world = self.world
        found = world.store.files.of_attempt(secret, attempt)
        if not (found and found.outputs) or world.strikes("refused outputs", 0.03):
            return {}

        def write():
            return self.storage.write(found.outputs, [attempt.encode()])

        if world.strikes("late outputs", 0.05):
            world.late.append((world.now + world.rng.uniform(0, 30), write))
            return None
        stored = write()._asdict() | {"listing": [{"path": "out", "size": len(attempt)}]}
        if world.strikes("lost storage reply", 0.05):
            return None
        return {"outputs": stored, "outputs_complete": not world.strikes("missing output", 0.03)}

    # The checks.

    def succeeded(self, job, run):
        if run.keeps_outputs:
            is_complete = run.stored and run.stored["outputs_complete"]
            require(is_complete, 11, f"job {job} succeeded, and its outputs were not all stored")
            self._succeeded[job] = run.attempt
            self._check_outputs(job)

    def _check_outputs(self, job):
        try:
            with self._reader.open_outputs(job) as download:
                content = b"".join(download.chunks)
        except NotFound as error:
            require(False, 11, f"job {job} succeeded, and {error}")
        require(content.decode() == self._succeeded.get(job), 11, f"job {job} has the outputs of another attempt")
        require(hashlib.sha256(content).hexdigest() == download.sha256, 11, f"job {job} has the wrong hash")

    def check_end(self):
        """Outputs last as long as their job, and nothing lasts longer."""
        world = self.world
        if not self.storage.archives:
            return
        for _, deliver in world.late:
            deliver()
        world.now += 2 * DAY
        self.service.remove_unneeded()
        for job in self._succeeded:
            self._check_outputs(job)
        # A parent's record can be kept for its children's sake.
        for _ in range(100):
            world.now += world.config.retention
            world.store.steps.tick()
            # After a script has failed, no upload is removed until a reconcile has rebuilt the indexes.
            world.store.indexes.mend("default")
            self.service.remove_unneeded()
            if not self.storage.archives:
                break
        require(not self.storage.archives, "retention", f"{list(self.storage.archives)} outlast their jobs")
