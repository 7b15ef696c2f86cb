"""Passes the store's nudges to the agents that wait on this gateway."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from ebbtide.store.pipeline import Pipeline


def settle(future: "asyncio.Future[None]") -> None:
    if not future.done():
        future.set_result(None)


class Nudges:
    def __init__(self) -> None:
        self._waiting: defaultdict[str, set[asyncio.Future[None]]] = defaultdict(set)

    async def relay(self, pipeline: Pipeline) -> None:
        async for instance in pipeline.nudges():
            self.wake(instance)

    def wake(self, instance: str | None) -> None:
        """None wakes every agent."""
        for futures in self._waiting.values() if instance is None else [self._waiting.get(instance, set())]:
            for future in futures:
                settle(future)

    @contextmanager
    def expecting(self, instance: str) -> Iterator["asyncio.Future[None]"]:
        future = asyncio.get_running_loop().create_future()
        self._waiting[instance].add(future)
        try:
            yield future
        finally:
            self._waiting[instance].remove(future)
            if not self._waiting[instance]:
                del self._waiting[instance]
