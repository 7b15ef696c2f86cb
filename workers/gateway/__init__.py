"""The gateway: the HTTP server that agents dial. It keeps no state, so any number can run."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from ebbtide.model.config import Config
from ebbtide.store import Store
from ebbtide.workers.gateway.agent_routes import AgentRoutes
from ebbtide.workers.gateway.hearing import Hearing
from ebbtide.workers.gateway.nudges import Nudges
from ebbtide.workers.ports import bind


async def _healthz(request: Request) -> Response:
    return JSONResponse({"ok": True})


def serve(config: Config, store: Store) -> None:
    listener = bind(config.gateway.listen, "gateway.listen")
    nudges, hearing = Nudges(store), Hearing(store, config.gateway.url)

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        nudges.start()
        beat = asyncio.create_task(hearing.run())
        yield
        beat.cancel()
        hearing.stop()

    class Server(uvicorn.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            # Otherwise each waiting agent would hold up the exit.
            nudges.wake(None)
            await super().shutdown(sockets)

    app = Starlette(routes=[Route("/healthz", _healthz), *AgentRoutes(store, nudges).routes], lifespan=lifespan)
    settings = uvicorn.Config(
        app, access_log=False, log_config=None, server_header=False, timeout_keep_alive=75, timeout_graceful_shutdown=3
    )
    Server(settings).run([listener])
