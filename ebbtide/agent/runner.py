"""All the attempts that this agent holds."""

from __future__ import annotations

import os
import selectors
import shutil
import threading
from typing import Any

from .attempt import Attempt
from .processes import Neighbours

#: Roughly the most output and results that one request carries.
_REQUEST_BUDGET = 2**20
_REMEMBERED = 1000


def _remove(folder: str) -> None:
    try:
        os.rmdir(folder)
    except OSError:
        threading.Thread(target=shutil.rmtree, args=(folder, True), daemon=True).start()


class Runner:
    def __init__(
        self, settings: dict[str, Any], root: str, environment: dict[bytes, bytes], selector: selectors.BaseSelector
    ) -> None:
        self._settings, self._root, self._environment, self._selector = settings, root, environment, selector
        self.attempts: dict[str, Attempt] = {}
        # If Redis loses a result and hands the attempt out again, we repeat the result, not the run.
        self._reported: dict[str, dict[str, Any]] = {}
        self._folders_to_remove: list[str] = []

    @property
    def running(self) -> list[Attempt]:
        return [attempt for attempt in self.attempts.values() if not attempt.result]

    @property
    def has_result(self) -> bool:
        return any(attempt.result for attempt in self.attempts.values())

    @property
    def has_output(self) -> bool:
        return any(attempt.output.unsent for attempt in self.attempts.values())

    def exited(self, pid: int, status: int) -> None:
        for attempt in self.running:
            if attempt.pid == pid:
                attempt.exited(status)

    def advance(self, daemons: list[int]) -> list[float]:
        """The seconds until each attempt needs another call."""
        running = self.running
        neighbours = Neighbours({*daemons, *(attempt.pid for attempt in running)}, alone=len(running) == 1)
        return [wait for wait in (attempt.advance(neighbours) for attempt in running) if wait is not None]

    def reports(self) -> dict[str, Any]:
        reports, budget = {}, _REQUEST_BUDGET
        # The quietest first, so that a noisy job delays no other's result.
        for attempt in sorted(self.attempts.values(), key=lambda attempt: attempt.output.unsent):
            report = reports[attempt.id] = attempt.report(budget)
            budget -= sum(len(chunk["data"]) + 50 for chunk in report["chunks"]) + len(str(report.get("result", "")))
        return reports

    def confirm(self, reports: dict[str, Any], held: bool) -> None:
        """The store has these reports. A held instance keeps its jobs' folders, for debugging."""
        for id_, report in reports.items():
            self.attempts[id_].output.confirm()
            if "result" in report:
                self._folders_to_remove.append(self.attempts.pop(id_).folder)
                self._reported[id_] = report["result"]
        while len(self._reported) > _REMEMBERED:
            del self._reported[next(iter(self._reported))]
        while self._folders_to_remove and not held:
            _remove(self._folders_to_remove.pop())

    def start(self, order: dict[str, Any]) -> None:
        attempt = self.attempts[order["id"]] = Attempt(order, self._settings, self._root, self._selector)
        attempt.result = self._reported.pop(attempt.id, None)
        if not attempt.result:
            attempt.start(self._environment)

    def stop(self, ids: list[str]) -> None:
        for id_ in ids:
            if id_ in self.attempts:
                self.attempts[id_].stop("stopped")

    def interrupt(self) -> None:
        """The instance is ending, and there is time for one more request at most."""
        for attempt in self.attempts.values():
            attempt.interrupt()
