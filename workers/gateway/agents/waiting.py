"""The syncs that wait on this gateway until the store has orders for them."""

import asyncio
from collections import defaultdict
from enum import Enum, auto
from typing import Any

from pydantic_core import from_json


class WakeReason(Enum):
    #: The store may have orders, so the sync must ask again.
    NOTIFIED = auto()
    TIMED_OUT = auto()
    #: The agent has hung up, or the gateway is shutting down.
    INTERRUPTED = auto()


#: Its result can also be the orders that a submit has claimed for the sync.
Wait = asyncio.Future[WakeReason | dict[str, Any]]


def wake(wait: Wait, news: WakeReason | dict[str, Any]) -> None:
    if not wait.done():
        wait.set_result(news)


class WaitingSyncs:
    def __init__(self) -> None:
        self._waits: defaultdict[str, set[Wait]] = defaultdict(set)

    def notify(self, message: str | None) -> None:
        """Passes on a notification from the store."""
        if message is None:
            self.wake_all(WakeReason.NOTIFIED)
            return
        instance, _, orders = message.partition(" ")
        for wait in self._waits.get(instance, ()):
            wake(wait, from_json(orders) if orders else WakeReason.NOTIFIED)

    def wake_all(self, reason: WakeReason) -> None:
        for waits in self._waits.values():
            for wait in waits:
                wake(wait, reason)

    def add(self, instance: str, wait: Wait) -> None:
        self._waits[instance].add(wait)

    def remove(self, instance: str, wait: Wait) -> None:
        self._waits[instance].remove(wait)
        if not self._waits[instance]:
            del self._waits[instance]
