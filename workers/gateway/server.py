"""Runs the gateway: uvicorn, and the loops beside it."""

import asyncio
import logging
import socket
from functools import partial
from typing import Any

import uvicorn
import uvloop
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from ebbtide.files.config_file import LoadedConfig
from ebbtide.store import Store
from ebbtide.store.runtime import notifications
from ebbtide.store.runtime.pipeline import Pipeline
from ebbtide.workers.gateway.agents.routes import AgentRoutes
from ebbtide.workers.gateway.agents.waiting import WaitingSyncs, WakeReason
from ebbtide.workers.gateway.app import Application
from ebbtide.workers.gateway.auth.guard import Guard
from ebbtide.workers.gateway.storage_upkeep import keep_storage
from ebbtide.workers.gateway.transfers import Transfers
from ebbtide.workers.gateway.transport.connection import IDLE_TIME
from ebbtide.workers.gateway.transport.listener import Listener
from ebbtide.workers.gateway.transport.table import ConnectionTable, raise_file_limit
from ebbtide.workers.gateway.uptime import UptimeClock
from ebbtide.workers.ports import bind

log = logging.getLogger(__name__)


class _Gateway(uvicorn.Server):
    def __init__(self, loaded: LoadedConfig, store: Store, listening: socket.socket) -> None:
        config = loaded.config
        self._waiting = WaitingSyncs()
        self._listen = partial(notifications.listen, store.connection, self._waiting.notify)
        self._stopping = asyncio.Event()
        self._uptime = UptimeClock(store, config.gateway)
        self._table = ConnectionTable(raise_file_limit())
        self._listener = Listener(listening, config.gateway.tls, self._table, self._new_protocol)
        self._transfers = Transfers(config)
        self._keep_storage = partial(keep_storage, config, store, self._transfers, self._uptime.note_storage)
        agents = AgentRoutes(config, store, Pipeline(store.connection), self._waiting, self._transfers)
        self._guard = Guard(loaded.token, store)
        settings = uvicorn.Config(
            Application(store, agents, self._guard),
            interface="asgi3",
            http="httptools",
            lifespan="off",
            access_log=False,
            log_config=None,
            # It would warn of each odd request, which lets anyone fill the log.
            log_level="error",
            server_header=False,
            date_header=False,
            proxy_headers=False,
            ws="none",
            timeout_keep_alive=IDLE_TIME,
            timeout_graceful_shutdown=3,
        )
        super().__init__(settings)

    def _new_protocol(self, state: dict[str, Any]) -> asyncio.Protocol:
        state = state | {"stopping": self._stopping, "transfers": self._transfers}
        return HttpToolsProtocol(config=self.config, server_state=self.server_state, app_state=state)

    async def serve_until_stopped(self) -> None:
        loops = (
            self._listener.run(),
            self._listen(),
            self._uptime.run(),
            self._table.close_overdue(),
            self._guard.end_revoked_requests(),
            self._keep_storage(),
        )
        self._loops = [asyncio.create_task(each) for each in loops]
        for task in self._loops:
            # A gateway that has lost one of them must not go on looking alive.
            task.add_done_callback(self._exit)
        await self.serve(sockets=[])
        for task in self._loops:
            if task.done() and not task.cancelled():
                task.result()

    def _exit(self, _: object) -> None:
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        for task in self._loops:
            task.cancel()
        self._uptime.stop()
        # Otherwise each waiting agent and client would hold up the exit.
        self._stopping.set()
        self._waiting.wake_all(WakeReason.INTERRUPTED)
        await super().shutdown(sockets)


def serve(loaded: LoadedConfig, store: Store) -> None:
    listen = loaded.config.gateway.listen
    gateway = _Gateway(loaded, store, bind(listen, "gateway.listen"))
    log.info("listening on %s", listen)
    uvloop.run(gateway.serve_until_stopped())
