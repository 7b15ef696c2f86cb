"""The pool's `setup` command, which must succeed before the instance takes jobs."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Any

from .processes import descendants, shell_code, spawn


class Setup:
    """What it leaves running, such as a daemon, stays until the instance ends."""

    def __init__(self, settings: dict[str, Any], folder: str, environment: dict[bytes, bytes]) -> None:
        self._log = os.path.join(folder, "setup.log")
        self.pid = 0
        self.daemons: list[int] = []
        self.error: str | None = None
        self.ready = "setup" not in settings
        if self.ready:
            return
        try:
            os.chdir(folder)
            with open(self._log, "wb") as log:
                self.pid = spawn([*settings["shell"], settings["setup"]], environment, log.fileno(), log.fileno())
        except OSError as error:
            self.error = f"Its setup could not start: {error}."

    def exited(self, status: int) -> None:
        self.pid, self.ready = 0, status == 0
        self.daemons = descendants(os.getpid())
        if status:
            self.error = f"Its setup exited with code {shell_code(status)}."

    def report(self) -> dict[str, Any]:
        report: dict[str, Any] = {"ready": self.ready, "setup_error": self.error}
        if not self.ready:
            with suppress(OSError), open(self._log, "rb") as log:
                log.seek(max(0, log.seek(0, os.SEEK_END) - 1000))
                report["setup_output"] = log.read(1000).decode(errors="replace").strip() or None
        return report
