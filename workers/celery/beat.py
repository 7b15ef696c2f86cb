"""Celery's plain beat, sending through the store so that sweeps do not pile up while no worker runs."""

from contextlib import suppress
from itertools import count
from typing import Any

from celery.beat import Scheduler

from ebbtide.errors import Unavailable
from ebbtide.store import Store
from ebbtide.workers.presence import Presence


class WakingScheduler(Scheduler):
    producer = None  # type: ignore[assignment]

    def __init__(self, app: Any, *args: Any, **kwargs: Any) -> None:
        self._store: Store = app.runtime.store
        self._presence = Presence(self._store, "beat")
        self._reconciles = count()
        super().__init__(app, *args, **kwargs)

    def setup_schedule(self) -> None:
        self.merge_inplace(self.app.conf.beat_schedule)
        self._presence.announce()

    def apply_entry(self, entry: Any, producer: Any = None) -> None:
        task = entry.task.removeprefix("ebbtide.")
        # The announcement logs an outage, and the next beat tries again.
        with suppress(Unavailable):
            if task != "tick":
                self._store.steps.wake(task, turn=next(self._reconciles) if task == "reconcile" else 0)
                return
            self._presence.announce_if_due()
            # It is one script, which costs less than the message that would ask a worker for it.
            self._store.steps.tick()

    def adjust(self, n: float, drift: float = 0) -> float:
        """Celery's own wakes 10 ms early, and spins until the time has come."""
        return n

    def close(self) -> None:
        self._presence.withdraw()
