"""Runs the clock on which agents' silence is measured, for as long as they could reach this gateway."""

import asyncio
import http.client
import urllib.request
from contextlib import suppress

from ebbtide.errors import Unavailable
from ebbtide.store import Store
from ebbtide.workers.presence import Presence

_BEAT = 1.0


def _problem_with(url: str) -> str | None:
    # Agents use no proxy either.
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        opener.open(f"{url}/healthz", timeout=1).close()
    except (OSError, http.client.HTTPException) as error:
        return f"Agents are silent, and the gateway cannot reach its own gateway.url either: {error}. Fix {url}."
    return None


class Hearing:
    def __init__(self, store: Store, url: str | None) -> None:
        self._store, self._url = store, url
        self._presence = Presence(store, "gateway")
        self._in_doubt = False

    async def run(self) -> None:
        # Driven from the event loop, so that a gateway that serves no requests does not count as listening.
        while True:
            await asyncio.to_thread(self._beat)
            await asyncio.sleep(_BEAT)

    def _beat(self) -> None:
        problem = _problem_with(self._url) if self._url and self._in_doubt else None
        self._presence.announce(problem)
        with suppress(Unavailable):
            self._in_doubt = self._store.processes.listen(reachable=problem is None)

    def stop(self) -> None:
        self._presence.withdraw()
