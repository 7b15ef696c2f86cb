"""Passes the store's nudges to the agents that wait on this gateway."""

import asyncio
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ebbtide.errors import Unavailable
from ebbtide.store import Store


class Nudges:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._waiting: defaultdict[str, set[asyncio.Event]] = defaultdict(set)

    def start(self) -> None:
        threading.Thread(target=self._relay, args=[asyncio.get_running_loop()], daemon=True).start()

    def _relay(self, loop: asyncio.AbstractEventLoop) -> None:
        while not loop.is_closed():
            # RuntimeError: the loop has just closed.
            with suppress(Unavailable, RuntimeError):
                for instance in self._store.agents.nudges():
                    loop.call_soon_threadsafe(self.wake, instance)
            time.sleep(0.2)

    def wake(self, instance: str | None) -> None:
        """None wakes every agent."""
        for events in self._waiting.values() if instance is None else [self._waiting.get(instance, set())]:
            for event in events:
                event.set()

    @contextmanager
    def expecting(self, instance: str) -> Iterator[asyncio.Event]:
        event = asyncio.Event()
        self._waiting[instance].add(event)
        try:
            yield event
        finally:
            self._waiting[instance].remove(event)
            if not self._waiting[instance]:
                del self._waiting[instance]
