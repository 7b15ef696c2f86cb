"""Brings an attempt's files before it starts, and stores its outputs before it reports. No method blocks."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from typing import Any

from ..executors.base import Invocation
from ..output import Output
from ..transport.http import Gateway
from ..user import hand_over_folder
from ..workspace import Workspace
from .cache import Cache
from .incoming import Incoming
from .outgoing import Outgoing
from .step import Step


def _is_done(step: Step, log: Output) -> bool:
    while step.notes:
        log.write(2, step.notes.popleft().encode(errors="replace"))
    return step.done


class Stager:
    """One for each agent."""

    def __init__(self, gateway: Gateway, workspace: Workspace, wake: Callable[[], None], min_free: int | None) -> None:
        self._gateway, self._folders, self._wake = gateway, workspace.work, wake
        folder = self._folders.take()
        os.chmod(folder, 0o700)
        self.cache, self._min_free = Cache(folder), min_free
        #: By their uploads: the folders that Celery tasks share, each with the step that fills it.
        self._shared: dict[str, tuple[str, Step]] = {}

    def begin(self, work: Callable[[Step], None]) -> Step:
        return Step(work, self._gateway, self._wake)

    def begin_bringing(self, invocation: Invocation, folder: str) -> Step:
        return self.begin(Incoming(invocation, folder, self.cache, self._min_free).bring)

    def shared_folder(self, invocation: Invocation, log: Output) -> str | None:
        """For a task, once it is filled. An interpreter stays in its folder, so it serves only tasks with this one."""
        key = json.dumps(invocation.spec["upload"])
        if key not in self._shared:
            folder = self._folders.take()
            if invocation.user:
                hand_over_folder(invocation.user, folder)
            self._shared[key] = folder, self.begin_bringing(invocation, folder)
        folder, step = self._shared[key]
        if not _is_done(step, log):
            return None
        if step.error:
            del self._shared[key]
            self._folders.give_back(folder)
            raise step.error
        return folder


class Staging:
    """One attempt's."""

    def __init__(self, stager: Stager, log: Output) -> None:
        self._stager, self._log = stager, log
        self._bringing: Step | None = None
        self._storing: Step | None = None
        self._outgoing: Outgoing | None = None
        self._aborted = False

    def bring(self, invocation: Invocation) -> Invocation | None:
        """Called until it returns what the executor is to start. It raises as `Executor.start` does."""
        spec = invocation.spec
        if "task" in spec:
            if not (folder := self._stager.shared_folder(invocation, self._log)):
                return None
            variables = {**invocation.variables, "PWD": folder}
            return invocation._replace(spec={**spec, "workdir": folder}, workdir=folder, variables=variables)
        if "upload" in spec or "inputs" in spec:
            if not self._bringing:
                self._bringing = self._stager.begin_bringing(invocation, invocation.workdir)
            if not _is_done(self._bringing, self._log):
                return None
            if self._bringing.error:
                raise self._bringing.error
        return invocation

    def store(self, invocation: Invocation, result: dict[str, Any]) -> dict[str, Any] | None:
        """Called until it returns the attempt's result, with what became of its outputs."""
        if "outputs" not in invocation.spec:
            return result
        if self._aborted and not (self._storing and self._storing.done and not self._storing.error):
            # A command that has failed need not run again. One that has not cannot succeed without its outputs.
            kind = "stopped" if result["kind"] == "exited" and not result["exit_code"] else result["kind"]
            remark = "" if result["kind"] == "stopped" else " It was stopped before its outputs were stored."
            return {**result, "kind": kind, "message": result["message"] + remark}
        if not (self._storing and self._outgoing):
            self._outgoing = Outgoing(invocation.order["id"], invocation.workdir, invocation.spec["outputs"])
            self._storing = self._stager.begin(self._outgoing.store)
        if not _is_done(self._storing, self._log):
            return None
        error = self._storing.error
        remark = f" Its outputs could not be stored: {error!r:.500}." if error else self._outgoing.remark
        return {**result, **self._outgoing.fields, "message": result["message"] + remark}

    def abort(self) -> bool:
        """Whether nothing writes to the attempt's folder any longer."""
        self._aborted = True
        step = self._storing or self._bringing
        return not step or step.abort()
