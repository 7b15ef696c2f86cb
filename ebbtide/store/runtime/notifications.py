"""Listens for the store's word that it has orders for an instance.

It reads a bare connection. With redis-py's `pubsub()`, each warm job starts 0.1 ms later.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import redis.asyncio

from ebbtide.errors import Unavailable
from ebbtide.store.runtime.connection import TIMEOUT, Connection, RedisFull, connect
from ebbtide.store.schema.keys import Key

_POLL_WHILE_FULL = 1

#: Gets an instance's id, perhaps with orders after it. It gets None whenever any may have been missed.
OnNotification = Callable[[str | None], None]


async def listen(connection: Connection, notify: OnNotification) -> None:
    """Runs for ever."""
    pool = connect(connection.url, redis.asyncio).connection_pool
    while True:
        try:
            with connection.translated():
                link = await pool.get_connection()
                try:
                    link.socket_timeout = None
                    await link.send_command("SUBSCRIBE", connection.key(Key.nudges))
                    while await _hears_anything(link, notify):
                        await link.send_command("PING")
                finally:
                    link.socket_timeout = TIMEOUT
                    await link.disconnect(nowait=True)
                    await pool.release(link)
        except RedisFull:
            # It refuses to subscribe and still runs our scripts, so the waiting agents ask again instead.
            await asyncio.sleep(_POLL_WHILE_FULL)
            notify(None)
        except (Unavailable, OSError):
            await asyncio.sleep(0.2)


async def _hears_anything(link: Any, notify: OnNotification) -> bool:
    """Passes on what comes within TIMEOUT."""
    has_heard = False
    with suppress(TimeoutError):
        async with asyncio.timeout(TIMEOUT):
            while True:
                kind, *_, message = await link.read_response(disconnect_on_error=False)
                has_heard = True
                if kind in (b"subscribe", b"message"):
                    notify(message.decode() if kind == b"message" else None)
    return has_heard
