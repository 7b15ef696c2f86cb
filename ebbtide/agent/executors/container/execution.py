"""One container, from finding its image until the engine confirms it gone.

Killing the engine's client would leave the container running, so it is stopped, inspected and removed by its name.
"""

from __future__ import annotations

import errno
import json
import math
import re
import signal
import time
from abc import abstractmethod
from typing import TYPE_CHECKING, Any

from ...processes import Child
from ...user import User
from ..base import Execution, Exit, Invocation, StartFailed
from .engine import EngineStuck, Steps, pause
from .first_process import FirstProcess
from .images import Image, ImageUnavailable
from .options import Layout, creation, image_and_command
from .ownership import image_user, user_options

if TYPE_CHECKING:
    from . import Containers

_POLL = 0.05
_INSTANCE_FAULT = re.compile(r"no space left|cannot connect|too many open files|cannot allocate memory", re.I)
_NOT_FOUND = re.compile(r"not found|no such file", re.I)


class Container(Execution):
    def __init__(self, name: str, invocation: Invocation, containers: Containers) -> None:
        self._name, self._invocation, self._containers, self._engine = name, invocation, containers, containers.engine
        self._exit: Exit | None = None
        self._may_exist = self._stopping = self._gone = False
        self._grace = 0.0
        self._id = ""
        #: While it runs, if it is on this machine.
        self._first: FirstProcess | None = None
        #: The image's own user, if it runs as that, and that is not root.
        self._owner: User | None = None
        self._steps = self._live()

    @abstractmethod
    def _lay_out(self, image: Image) -> Layout: ...

    @abstractmethod
    def _give_files(self, owner: User) -> Steps[None]:
        """To the image's own user."""

    def _close(self) -> None:
        """Once it is gone."""

    def poll(self) -> Exit | None:
        try:
            self.poll_at = time.monotonic() + next(self._steps, math.inf)
        except EngineStuck as error:
            self.poll_at = math.inf
            self._containers.note_stuck(str(error))
        return self._exit

    def stop(self, force: bool) -> bool:
        if not self._stopping:
            # Timed from the signal, which may have to wait for the engine.
            self._stopping, self._grace = True, 0 if force else self._containers.kill_grace
        if not self._may_exist and not self._gone:
            # That ends a pull.
            self._steps.close()
            self._end(1, "It was stopped while its image was being fetched.", "stopped")
            self._note_gone()
        self.poll()
        return self._gone

    def processes(self) -> list[int]:
        return self._first.family() if self._first else []

    def _end(self, code: int, message: str, kind: str) -> None:
        self._exit = self._exit or Exit(code, message, time.monotonic(), kind)

    def _note_gone(self) -> None:
        self._gone = True
        self._close()
        self._containers.forget(self)

    def _live(self) -> Steps[None]:
        try:
            yield from self._create()
            if self._stopping:
                self._end(1, "It was stopped before it began.", "stopped")
            else:
                yield from self._run()
        except ImageUnavailable as error:
            self._end(125, str(error), "image_unavailable")
        except StartFailed as error:
            self._end(error.exit_code or 125, str(error), "start_failed")
        except (OSError, ValueError, LookupError) as error:
            if isinstance(error, OSError) and error.errno == errno.E2BIG:
                self._end(126, "Its arguments or variables are too long. Pass the data in a file.", "start_failed")
            else:
                self._end(125, f"The instance could not run a container: {error}.", "fault")
        if self._may_exist:
            yield from self._engine.insist("rm", "--force", "--volumes", self._name)
        self._note_gone()

    def _create(self) -> Steps[None]:
        invocation, engine, containers = self._invocation, self._engine, self._containers
        name = invocation.spec["image"]
        yield from engine.connect()
        image = yield from containers.images.get(name, invocation.order.get("pinned_image"))
        self.pinned_image = f"{name}@{image.digest}" if image.digest and "@" not in name else None
        options, stdin, variables = creation(invocation, self._lay_out(image), engine.facts)
        options += [*containers.prepare_creation(), *image_and_command(invocation.spec, image.id, containers.shell)]
        self._may_exist = True
        answer = yield from engine.call("create", f"--name={self._name}", *options, stdin=stdin, variables=variables)
        # Another agent on this machine may just have evicted the image.
        if answer.status < 0 or answer.is_missing or (answer.status and _INSTANCE_FAULT.search(answer.error)):
            raise OSError(answer.error.rstrip("."))
        if answer.status:
            raise StartFailed(f"{engine.name} cannot create its container: {answer.error}")
        self._id = answer.output.decode().split()[-1]
        if not user_options(invocation.user, engine.facts.rootless):
            self._owner = yield from image_user(engine, self._name, image.user)
        if self._owner:
            yield from self._give_files(self._owner)

    def _run(self) -> Steps[None]:
        interactive = ["--interactive"] if self._invocation.spec.get("stdin") else []
        client = self._engine.spawn(["start", "--attach", *interactive, self._name], self._invocation.files)
        self.started_at = time.monotonic()
        try:
            yield from self._await_running(client)
            while client.status is None and not self._stopping:
                yield math.inf
            if client.status is None:
                yield from self._terminate(client)
            self._first = None
            state = yield from self._state()
        finally:
            self._engine.release(client)
        if state.get("Running"):
            yield from self._engine.call("kill", self._name)
        self._exit = self._exit_of(state, client)

    def _state(self) -> Steps[dict[str, Any]]:
        """Empty if somebody has removed it."""
        answer = yield from self._engine.insist("container", "inspect", "--format", "{{json .State}}", self._name)
        return {} if answer.status else dict(json.loads(answer.output))

    def _await_running(self, client: Child) -> Steps[None]:
        while client.status is None:
            # A brief container ends within this pause, and saves the call.
            yield from pause(max(_POLL, (time.monotonic() - self.started_at) / 4))
            if client.status is None and (pid := (yield from self._state()).get("Pid")):
                first = self._first = FirstProcess.find(pid, self._id)
                self.limits_memory = self._engine.facts.limits_memory and (not first or first.has_own_cgroup())
                return
            if client.status is None and time.monotonic() > self.started_at + self._engine.timeout:
                raise self._engine.stuck(f"`{self._engine.name} start` has not started it")

    def _terminate(self, client: Child) -> Steps[None]:
        if self._grace and not (self._first and self._first.terminate_all()):
            yield from self._engine.call("kill", "--signal=TERM", self._name)
        deadline = time.monotonic() + self._grace
        while client.status is None and time.monotonic() < deadline and not (self._first and self._first.is_done()):
            yield _POLL
        if client.status is None:
            yield from self._engine.call("kill", self._name)
        yield from self._engine.wait(client, "start --attach")

    def _exit_of(self, state: dict[str, Any], client: Child) -> Exit:
        engine = self._engine.name
        if not state or state["Running"]:
            cause = f"`{engine}` lost its connection to the container." if state else "Its container was removed."
            return Exit(128 + signal.SIGKILL, cause, client.exited_at, "stopped")
        if state["StartedAt"].startswith("0001-"):
            cause = state["Error"][-2000:].rstrip(".") or "see the job's output"
            if client.status is None or client.status < 0 or _INSTANCE_FAULT.search(cause):
                raise OSError(cause)
            raise StartFailed(
                f"{engine} cannot start its container: {cause}.", 127 if _NOT_FOUND.search(cause) else 126
            )
        code = state["ExitCode"]
        if not 0 <= code <= 255:
            return Exit(128 + signal.SIGKILL, f"{engine} does not know how it ended.", client.exited_at, "stopped")
        message = f"The command exited with code {code}."
        return Exit(code, message, client.exited_at, out_of_memory=bool(code and state["OOMKilled"]))
