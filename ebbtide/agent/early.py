"""Jobs that the store has handed out before there is room, so that no slot stands empty for a round trip."""

from __future__ import annotations

import math
import time
from collections import deque

from .attempt import Attempt

#: One that has not begun after this many seconds is returned. That bounds how long it can keep another job waiting.
LONGEST_WAIT = 0.05
_MOST_ROUNDS = 6
_REMEMBERED = 16


class EarlyJobs:
    def __init__(self) -> None:
        #: Each with the time at which it is returned.
        self._waiting: deque[tuple[Attempt, float]] = deque()
        #: How many of their shape the instance runs at once.
        self._slots = 0
        self._durations: deque[float] = deque(maxlen=_REMEMBERED)

    def __len__(self) -> int:
        return len(self._waiting)

    @property
    def rounds_wanted(self) -> int:
        """How many to ask for, for each slot: as many as recent jobs would get through in half the longest wait."""
        if len(self._durations) < _REMEMBERED:
            return 0
        return min(_MOST_ROUNDS, int(LONGEST_WAIT / 2 * _REMEMBERED / max(sum(self._durations), 1e-6)))

    @property
    def is_stocked(self) -> bool:
        """Whether they would outlast a round trip."""
        return len(self._waiting) > self._slots

    @property
    def due_in(self) -> float:
        return self._waiting[0][1] - time.monotonic() if self._waiting else math.inf

    def note_duration(self, seconds: float) -> None:
        self._durations.append(seconds)

    def add(self, attempt: Attempt, slots: int) -> None:
        self._waiting.append((attempt, time.monotonic() + LONGEST_WAIT))
        self._slots = slots

    def take(self, running: int) -> list[Attempt]:
        """Those that have room now. If the first has waited too long, all are returned instead."""
        if self.due_in <= 0:
            self.give_back()
        return [self._waiting.popleft()[0] for _ in range(min(len(self._waiting), self._slots - running))]

    def give_back(self) -> None:
        while self._waiting:
            self._waiting.pop()[0].give_back()
            self._durations.clear()
