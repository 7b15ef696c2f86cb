"""Fills a folder with a job's uploads, and with the outputs of the jobs that it takes as inputs."""

from __future__ import annotations

import errno
import os
from functools import partial
from typing import Any

from ..archives import ArchiveError
from ..archives.folder import Folder
from ..archives.unpacking import unpack
from ..disk import shortage
from ..executors.base import Invocation, StartFailed
from ..removal import remove
from ..transport.files import TransferError
from .cache import Cache
from .step import Step


class Incoming:
    def __init__(self, invocation: Invocation, folder: str, cache: Cache, min_free: int | None) -> None:
        self._attempt, self._spec, self._folder, self._cache = invocation.order["id"], invocation.spec, folder, cache
        self._owner = (invocation.user.uid, invocation.user.gid) if invocation.user else None
        self._min_free = min_free

    def bring(self, step: Step) -> None:
        what = ""
        try:
            for upload in self._spec.get("upload", ()):
                what = f"the upload for {upload['dest']!r}"
                self._unpack(step, what, upload["sha256"], upload["dest"], "upload", sha256=upload["sha256"])
            position = 0
            while self._spec.get("inputs") and (page := self._inputs(step, position)):
                for each in page:
                    what = f"the input {each['folder']!r}"
                    if each["sha256"]:
                        self._unpack(step, what, each["sha256"], each["folder"], "input", position=position)
                    else:
                        with step.writing(), Folder(self._folder, self._owner) as folder:
                            folder.subfolder(each["folder"], create=True)
                    position += 1
        except (ArchiveError, TransferError) as error:
            problem = f"The instance could not get {what or 'the inputs'}: {str(error).rstrip('.')}."
            raise StartFailed(problem) from None
        except OSError as error:
            # As the instance's fault, files that fit on none would have one launched after another.
            if error.errno not in (errno.ENOSPC, errno.EDQUOT) or self._is_full_without_us(step):
                raise
            fix = "It needs room for the archive and for its files; use a larger disk."
            raise StartFailed(f"The instance's disk is too small for {what}. {fix}") from None

    def _is_full_without_us(self, step: Step) -> bool:
        """It removes the files that were brought."""
        with step.writing():
            remove(self._folder)
        self._cache.shrink(0)
        return shortage(os.path.dirname(self._folder), self._min_free) is not None

    def _inputs(self, step: Step, start: int) -> Any:
        ask = partial(step.routes.call, "GET", "inputs", attempt=self._attempt, start=start)
        return step.retrying("list the inputs", ask)["items"]

    def _unpack(self, step: Step, what: str, name: str, dest: str, route: str, **query: object) -> None:
        def download() -> Any:
            return step.checked(step.routes.download(route, attempt=self._attempt, **query))

        with step.retrying(f"get {what}", lambda: self._cache.open(name, download, step.check)) as file, step.writing():
            unpack(file, self._folder, dest, self._owner, step.check)
