"""The agenda: what provisioning, stages and teardown have to do, and when."""

import math
from collections.abc import Mapping
from typing import Any

from ebbtide.model.units import to_millis
from ebbtide.store.runtime.connection import Connection


class Steps:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def wake(self, task: str, *, turn: int = 0) -> None:
        """For every pool. From `turn` 1 on, those with no instance and no unfinished job take turns."""
        self._connection.run("agenda/wake", task=task, turn=turn)

    def wake_again(self, task: str, pool: str) -> None:
        """For a task that a worker received and could not start."""
        self._connection.run("agenda/wake", task=task, pool=pool)

    def woken(self, task: str, pool: str | None = None) -> None:
        self._connection.run("agenda/woken", task=task, pool=pool)

    def take(self, step: str, pool: str, limit: int, lease: float) -> list[str]:
        """Items that are due. Unless they are settled or deferred, they fall due again after `lease`."""
        return list(self._connection.run("agenda/take", step=step, pool=pool, limit=limit, lease=to_millis(lease)))

    def note_failures(self, step: str, pool: str, errors: Mapping[str, tuple[str, str]]) -> dict[str, int]:
        """Takes a reason and a message for each item, and returns how often each has failed in a row."""
        problems = {item: {"reason": reason, "message": message} for item, (reason, message) in errors.items()}
        return dict(self._connection.run("agenda/note_failures", step=step, pool=pool, errors=problems))

    def defer(self, step: str, pool: str, waits: Mapping[str, float]) -> None:
        self._connection.run(
            "agenda/defer", step=step, pool=pool, waits={i: math.ceil(wait * 1000) for i, wait in waits.items()}
        )

    def fire_timer(self, pool: str, item: str) -> str:
        """Returns what came of it, in words that follow the stage's name."""
        left: Any = not item.endswith(":sim_agent") and self._connection.run("agenda/fire_timer", pool=pool, item=item)
        if left is False:
            # What only sim pools do is in a script of its own.
            left = self._connection.run("sim/fire_timer", pool=pool, item=item)
        if "due" in left:
            return "was put off"
        return f"left it {left['state']} ({left.get('reason', 'submitted')})" if "state" in left else "is over"

    def plan_countdown(self, pool: str) -> float | None:
        """The seconds after which the caller should fire the pool's timers again, if it should."""
        wait = self._connection.run("agenda/plan_countdown", pool=pool)
        return None if wait is None else float(wait / 1000)

    def tick(self) -> None:
        self._connection.run("agenda/tick")
