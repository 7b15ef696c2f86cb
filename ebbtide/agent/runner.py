"""All the attempts that this agent holds."""

from __future__ import annotations

from typing import Any

from .attempt import Attempt, Instance
from .disk import Disks
from .early import EarlyJobs

#: Roughly the most output and results that one request carries.
_REQUEST_BUDGET = 2**20
#: How many confirmed results are remembered, and how much of their text.
_REMEMBERED, _REMEMBERED_SIZE = 1000, 16 * 2**20
#: How long the agent stands still to see whether removing finished jobs' files makes room.
_REMOVAL_WAIT = 0.5


def _size(result: dict[str, Any]) -> int:
    return 100 + len(result["message"]) + len(result["folder"]) + len((result["result"] or "").encode())


class Runner:
    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self.attempts: dict[str, Attempt] = {}
        #: Those of them that have no result yet are in one of these two.
        self.running: list[Attempt] = []
        self.early = EarlyJobs()
        # If Redis loses a result and hands the attempt out again, we repeat the result, not the run.
        self._reported: dict[str, dict[str, Any]] = {}
        self._reported_size = 0
        self._keeping_folders: list[Attempt] = []
        self._disks = Disks(instance.workspace.disks, instance.settings.get("min_free_disk"), self._make_room)
        self._accepted: list[Attempt] = []

    @property
    def has_result(self) -> bool:
        return len(self.attempts) > len(self.running) + len(self.early)

    @property
    def has_progress(self) -> bool:
        return any(attempt.has_progress for attempt in self.attempts.values())

    @property
    def has_much_output(self) -> bool:
        """More than one request may carry."""
        return sum(attempt.output.unsent for attempt in self.attempts.values()) > 8

    def reported_in(self, reports: dict[str, Any]) -> bool:
        return all("result" in reports[id_] for id_, attempt in self.attempts.items() if attempt.result)

    def advance(self) -> list[float]:
        """The seconds until each attempt needs another call."""
        waits = []
        for attempt in self.running.copy():
            if (wait := attempt.advance()) is not None:
                waits.append(wait)
            elif result := attempt.result:
                self.running.remove(attempt)
                self.early.note_duration(attempt.duration)
                # A failure may be the first sign of a full disk.
                if result["kind"] == "exited" and result["exit_code"] and (lack := self._disks.check()):
                    result["message"] += f" {lack}"
        if self.early:
            ready = self.early.take(len(self.running))
            self._accepted += ready
            self.running += ready
            waits.append(self.early.due_in)
        return waits

    def unfit(self) -> str | None:
        """Why the instance must take no job now."""
        return self._disks.lasting_shortage()

    def _make_room(self) -> None:
        # With no wait for the store's receipt, since the store may be down for lack of this very disk.
        for attempt in (*self._keeping_folders, *self.attempts.values()):
            if attempt.result:
                attempt.free_folders()
        self._instance.stager.empty_cache()
        self._instance.workspace.await_removals(_REMOVAL_WAIT)

    def reports(self, last: bool) -> dict[str, Any]:
        """If no request can follow this one, the end of each attempt's output matters most."""
        reports, budget = {}, _REQUEST_BUDGET
        if last:
            noisy = [attempt.output for attempt in self.attempts.values() if attempt.output.unsent]
            for output in noisy:
                output.keep_only_the_end(budget // 2 // len(noisy))
        else:
            for attempt in self.attempts.values():
                budget -= attempt.output.unconfirmed
        # The quietest first, so that a noisy job delays no other's result.
        for attempt in sorted(self.attempts.values(), key=lambda attempt: attempt.output.unsent):
            repeated = attempt.output.unconfirmed
            report = reports[attempt.id] = attempt.report(budget)
            budget -= attempt.output.unconfirmed - repeated + (_size(report["result"]) if "result" in report else 0)
        return reports

    def confirm(self, reports: dict[str, Any], held: bool) -> None:
        """The store has these reports. A held instance keeps its jobs' folders, for debugging."""
        for id_, report in reports.items():
            self.attempts[id_].output.confirm()
            if "result" in report:
                self._keeping_folders.append(self.attempts.pop(id_))
                self._reported[id_] = report["result"]
                self._reported_size += _size(report["result"])
        while len(self._reported) > _REMEMBERED or self._reported_size > _REMEMBERED_SIZE:
            self._forget(next(iter(self._reported)))
        while self._keeping_folders and not held:
            self._keeping_folders.pop().free_folders()

    def _forget(self, id_: str) -> dict[str, Any]:
        result = self._reported.pop(id_)
        self._reported_size -= _size(result)
        return result

    def accept(self, order: dict[str, Any]) -> None:
        attempt = self.attempts[order["id"]] = Attempt(order, self._instance)
        if attempt.id in self._reported:
            attempt.result = self._forget(attempt.id)
        elif "slots" in order:
            self.early.add(attempt, order["slots"])
        else:
            self._accepted.append(attempt)
            self.running.append(attempt)

    def start_accepted(self) -> bool:
        """Whether any needs `advance` at once."""
        if not self._accepted:
            return False
        accepted, self._accepted = self._accepted, []
        for attempt in accepted:
            attempt.start(self.unfit())
            if attempt.result:
                self.running.remove(attempt)
        return any(attempt.needs_advancing for attempt in accepted)

    def stop(self, ids: list[str]) -> None:
        if ids:
            self.early.give_back()
        for id_ in ids:
            if id_ in self.attempts:
                self.attempts[id_].stop("stopped")

    def interrupt(self, since: float) -> None:
        """The instance has been ending since that moment."""
        self.early.give_back()
        self.start_accepted()
        for attempt in self.running:
            attempt.interrupt(since)
