"""A container's first process, as the instance sees it."""

from __future__ import annotations

import os
import re
import signal

from ...memory.sampling import read_file
from ...processes import descendants, signal_each


def _read(pid: int, name: str) -> str:
    return read_file(f"/proc/{pid}/{name}").decode(errors="replace")


def _status(pid: int, field: str) -> str:
    found = re.search(rf"^{field}:\s*(\w+)", _read(pid, "status"), re.MULTILINE)
    return found[1] if found else ""


class FirstProcess:
    def __init__(self, pid: int, container_id: str) -> None:
        self._pid, self._container_id, self._halted = pid, container_id, False

    @classmethod
    def find(cls, pid: int, container_id: str) -> FirstProcess | None:
        """None if the engine is in a virtual machine, whose process ids mean nothing here."""
        return cls(pid, container_id) if container_id in _read(pid, "mountinfo") else None

    def has_own_cgroup(self) -> bool:
        return self._container_id in _read(self._pid, "cgroup")

    def family(self) -> list[int]:
        return [self._pid, *descendants(self._pid)]

    def terminate_all(self) -> bool:
        """Sends SIGTERM to the whole container, as a job with no image gets it. Returns whether we were allowed to.

        A first process ignores a signal that it has no handler for, so a shell would go on to its next command.
        Killing it would kill all the others at once. So it is halted.
        """
        self._halted = not int(_status(self._pid, "SigCgt") or "0", 16) >> (signal.SIGTERM - 1) & 1
        try:
            os.kill(self._pid, signal.SIGSTOP if self._halted else signal.SIGTERM)
        except OSError:
            self._halted = False
            return False
        signal_each(descendants(self._pid), signal.SIGTERM)
        return True

    def is_done(self) -> bool:
        """Whether only killing it is left to do."""
        return self._halted and all(_status(pid, "State") in ("Z", "") for pid in descendants(self._pid))
