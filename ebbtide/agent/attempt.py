"""One attempt: its processes, its output and its result."""

from __future__ import annotations

import errno
import json
import os
import selectors
import signal
import time
from typing import Any

from .folders import Folders
from .output import Output
from .processes import Neighbours, escapees, shell_code, signal_each, signal_group, spawn, spawn_as
from .result import read_result
from .user import User, hand_over, other_user

# These say that the machine, not the job, is at fault.
_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE, errno.EIO)
# A shutdown sends these to the job and to us, in either order. We wait a moment to see if ours comes.
_SHUTDOWN_CODES = (128 + signal.SIGTERM, 128 + signal.SIGHUP)
_SHUTDOWN_WAIT = 1.0
_POLL = 0.02


def _ago(moment: float) -> int:
    return int((time.monotonic() - moment) * 1000)


class Attempt:
    def __init__(self, order: dict[str, Any], settings: dict[str, Any], selector: selectors.BaseSelector) -> None:
        self.id: str = order["id"]
        self.folder = ""
        self.output = Output(settings["max_output"])
        self.pid = 0
        self.result: dict[str, Any] | None = None
        self._order, self._settings, self._selector = order, settings, selector
        self._spec = json.loads(order["spec"])
        self._pipes: dict[int, int] = {}
        # Kept open until the end, so that an exit wakes the agent once, and not again for each pipe.
        self._writers: list[int] = []
        self._started_at: float | None = None
        self._ended_at = 0.0
        self._status: int | None = None
        self._stopped_as: str | None = None
        self._kill_at: float | None = None
        self._group_exists, self._told_to_stop = True, False
        self._user: User | None = None

    def start(self, environment: dict[bytes, bytes], folders: Folders) -> None:
        command = self._spec["command"]
        argv = [*self._settings["shell"], command] if isinstance(command, str) else command
        if "error" in self._order:
            self._finish("start_failed", self._order["error"][:4096])
            return
        try:
            self._user = other_user(self._settings.get("run_as"))
            self.folder = folders.take()
            if self._user:
                hand_over(self._user, self.folder, self.folder + ".result")
            for stream in (1, 2):
                reader, writer = os.pipe()
                self._writers.append(writer)
                os.set_blocking(reader, False)
                self._selector.register(reader, selectors.EVENT_READ, self)
                self._pipes[reader] = stream
        except OSError as error:
            self._finish("fault", f"The instance could not prepare the attempt: {error}.")
        else:
            self._spawn(argv, self._spec.get("workdir", self.folder), environment, self._writers)

    def _spawn(self, argv: list[str], workdir: str, environment: dict[bytes, bytes], writers: list[int]) -> None:
        try:
            os.chdir(workdir.encode())
        except OSError as error:
            self._finish("start_failed", f"Cannot enter the workdir {workdir[:500]!r}: {error.strerror}.")
            return
        try:
            environment = {**environment, **self._variables(workdir, environment)}
            if self._user:
                self.pid = spawn_as(self._user, argv, workdir, environment, writers)
            else:
                self.pid = spawn(argv, environment, *writers)
            self._started_at = time.monotonic()
        except OSError as error:
            message = f"Cannot run {argv[0][:500]!r}: {error.strerror}."
            if error.errno == errno.ENOEXEC:
                message += " If it is a script, start it with a line like #!/bin/sh."
            elif error.errno == errno.ENOENT and len(argv) == 1 and " " in argv[0]:
                message += " For a shell command, use --shell, or a string in place of a list."
            if error.errno in _FAULTS:
                self._finish("fault", message)
            else:
                # The codes that a shell gives.
                self._finish("start_failed", message, 127 if error.errno == errno.ENOENT else 126)
        finally:
            os.chdir("/")

    def _variables(self, workdir: str, inherited: dict[bytes, bytes]) -> dict[bytes, bytes]:
        variables = {"PWD": os.path.normpath(workdir), **(self._user.variables if self._user else {})}
        variables.update(self._spec.get("env", {}), **self._order.get("secrets", {}))
        variables["EBBTIDE_JOB_ID"] = self._order["job"]
        variables["EBBTIDE_ATTEMPT"] = str(self._order["number"])
        variables["EBBTIDE_RESULT"] = self.folder + ".result"
        if "devices" in self._order:
            # If the instance itself sees only some devices, the numbers count within those.
            visible = dict(enumerate(filter(None, inherited.get(b"CUDA_VISIBLE_DEVICES", b"").decode().split(","))))
            devices = (visible.get(number, "-1") if visible else str(number) for number in self._order["devices"])
            variables["CUDA_VISIBLE_DEVICES"] = ",".join(devices)
        return {name.encode(): value.encode(errors="surrogateescape") for name, value in variables.items()}

    @property
    def needs_minding(self) -> bool:
        """Otherwise nothing happens until it writes or exits."""
        return bool(self.result) or "timeout" in self._spec

    def read(self, pipe: int) -> bool:
        """Whether there may be more right now."""
        try:
            data = os.read(pipe, 65536)
        except BlockingIOError:
            return False
        self.output.write(self._pipes[pipe], data)
        if not data:
            self._close(pipe)
        return bool(data)

    def exited(self, status: int) -> None:
        self._status, self._ended_at = status, time.monotonic()

    def stop(self, kind: str) -> None:
        self._told_to_stop = True
        if self._status is None and not self._stopped_as:
            self._stopped_as = kind

    def interrupt(self) -> None:
        if self.result:
            self.output.keep_only_the_end()
        elif self._status is None or shell_code(self._status) in _SHUTDOWN_CODES:
            self._stopped_as = self._stopped_as or "stopped"

    def advance(self, neighbours: Neighbours) -> float | None:
        """Moves towards the result, and returns the seconds until it needs another call."""
        if self.result:
            return None
        now = time.monotonic()
        if self._status is None and not self._stopped_as:
            if "timeout" not in self._spec or self._started_at is None:
                return None
            left: float = self._started_at + self._spec["timeout"] - now
            if left > 0:
                return left
            self.stop("timed_out")
        if self._end_processes(now, neighbours) or self._status is None:
            return _POLL
        code = shell_code(self._status)
        if code in _SHUTDOWN_CODES and not self._stopped_as and now < self._ended_at + _SHUTDOWN_WAIT:
            return self._ended_at + _SHUTDOWN_WAIT - now
        how = f"exited with code {code}" if self._status >= 0 else f"was ended by signal {-self._status}"
        self._finish(self._stopped_as or "exited", f"The command {how}.", code)
        return None

    def _end_processes(self, now: float, neighbours: Neighbours) -> bool:
        """SIGTERM once, and SIGKILL after the grace period. Returns whether any process is left."""
        if self._kill_at is None:
            self._kill_at, number = now + self._settings["kill_grace"], int(signal.SIGTERM)
        else:
            number = signal.SIGKILL if now >= self._kill_at else 0
        strays = escapees(self.pid, f"EBBTIDE_JOB_ID={self._order['job']}".encode(), neighbours)
        signal_each(strays, number)
        # Once the group is gone, its id may be given to a stranger.
        self._group_exists = self._group_exists and signal_group(self.pid, number)
        return self._group_exists or bool(strays)

    def _finish(self, kind: str, message: str, exit_code: int | None = None) -> None:
        while self._writers:
            os.close(self._writers.pop())
        for pipe in list(self._pipes):
            # Bounded, since a process that we cannot see may still be writing.
            for _ in range(32):
                if not self.read(pipe):
                    break
            if pipe in self._pipes:
                self._close(pipe)
        result, remark = read_result(self.folder + ".result") if self.pid else (None, "")
        self._ended_at = self._ended_at or time.monotonic()
        self.result = {
            "kind": kind,
            "message": message + remark,
            "exit_code": exit_code,
            "result": result,
            "folder": self._spec.get("workdir", self.folder)[:4096],
        }

    def _close(self, pipe: int) -> None:
        self._selector.unregister(pipe)
        os.close(pipe)
        del self._pipes[pipe]

    def report(self, budget: int) -> dict[str, Any]:
        """The result follows the last of the output, so a finished job's log is whole."""
        report: dict[str, Any] = {"chunks": self.output.take(budget)}
        if self._told_to_stop:
            report["stopping"] = True
        if self._started_at is not None:
            report["started_ago"] = _ago(self._started_at)
        if self.result and not self.output.unsent and budget > 0:
            report["result"] = {**self.result, "ago": _ago(self._ended_at)}
        return report
