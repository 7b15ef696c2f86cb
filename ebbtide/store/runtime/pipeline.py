"""Runs scripts from an event loop, on one connection. Calls that wait together share a round trip and a disk sync.

This is hand-written for two measured reasons. With redis-py's plain calls, 2,000 agents that sync at once open 2,000
connections and take 60 times the CPU. Its `pipeline()` adds 0.14 ms to each call, and a warm job of 7 ms makes two.
"""

import asyncio
from typing import Any, cast

import hiredis
import redis
import redis.asyncio

from ebbtide.store.runtime.connection import TIMEOUT, Connection, connect
from ebbtide.store.runtime.scripts import script

#: So that Redis serves others in between.
_MAX_BATCH = 100


class Pipeline:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._redis = connect(connection.url, redis.asyncio)
        self._link: Any = None
        self._waiting: list[tuple[tuple[str | bytes, ...], asyncio.Future[Any]]] = []
        self._is_busy = False
        self._task: asyncio.Task[None] | None = None

    async def run(self, name: str, /, *blobs: str | bytes, **arguments: Any) -> Any:
        """As `Connection.run`."""
        command = self._connection.command(name, blobs, arguments)
        try:
            try:
                return self._connection.value_of(await self._execute(command))
            except redis.exceptions.NoScriptError:
                await self._execute(("SCRIPT", "LOAD", script(name).source))
                return self._connection.value_of(await self._execute(command))
        except redis.RedisError as error:
            raise self._connection.translate(error) from None

    async def _execute(self, command: tuple[str | bytes, ...]) -> Any:
        future = asyncio.get_running_loop().create_future()
        self._waiting.append((command, future))
        if not self._is_busy:
            # The first caller sends its own command, which is quicker than starting a task.
            self._is_busy = True
            await self._run_batch()
        return await future

    async def _run_batch(self) -> None:
        batch, self._waiting = self._waiting[:_MAX_BATCH], self._waiting[_MAX_BATCH:]
        try:
            async with asyncio.timeout(2 * TIMEOUT if self._link is None else TIMEOUT):
                await self._exchange(batch)
        except Exception as error:
            # The others would only wait for the same error.
            batch, self._waiting = batch + self._waiting, []
            failure = error if isinstance(error, redis.RedisError) else redis.TimeoutError(repr(error))
            for _, future in batch:
                if not future.done():
                    future.set_exception(failure)
            await self._drop_link()
        except asyncio.CancelledError:
            # Its reply may still come, and must not be taken for another's.
            await self._drop_link()
            raise
        finally:
            self._is_busy = bool(self._waiting)
            self._task = asyncio.create_task(self._run_batch()) if self._waiting else None

    async def _exchange(self, batch: list[tuple[tuple[str | bytes, ...], asyncio.Future[Any]]]) -> None:
        if self._link is None:
            self._link = await self._redis.connection_pool.get_connection()
            # One timeout covers the batch. The library's own would start a task for each write.
            self._link.socket_timeout = None
        await self._link.send_packed_command(
            [hiredis.pack_command(cast(Any, command)) for command, _ in batch], check_health=False
        )
        for _, future in batch:
            try:
                reply = await self._link.read_response()
            except redis.ReadOnlyError:
                raise
            except redis.ResponseError as error:
                if not future.done():
                    future.set_exception(error)
            else:
                if not future.done():
                    future.set_result(reply)

    async def _drop_link(self) -> None:
        if link := self._link:
            self._link, link.socket_timeout = None, TIMEOUT
            await link.disconnect(nowait=True)
            await self._redis.connection_pool.release(link)
