"""The HTTP server for agents, applications and the status page. It keeps no state, so any number can run."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route

from ebbtide.errors import ConfigError
from ebbtide.files.config_file import Loaded
from ebbtide.store import Store
from ebbtide.workers.gateway.access import Guard
from ebbtide.workers.gateway.agent_routes import AgentRoutes
from ebbtide.workers.gateway.api import Api
from ebbtide.workers.gateway.hearing import Hearing
from ebbtide.workers.gateway.http import HttpError
from ebbtide.workers.gateway.nudges import Nudges
from ebbtide.workers.ports import bind


async def _healthz(request: Request) -> Response:
    return JSONResponse({"ok": True})


def serve(loaded: Loaded, store: Store) -> None:
    config, tls = loaded.config, loaded.config.gateway.tls
    listener = bind(config.gateway.listen, "gateway.listen")
    nudges, hearing = Nudges(store), Hearing(store, config.gateway)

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

    guarded = Mount("", Guard(Api(store).app, loaded.token, config.deployment))
    routes = [*AgentRoutes(config, store, nudges).routes, Route("/healthz", _healthz), guarded]
    settings = uvicorn.Config(
        Starlette(routes=routes, lifespan=lifespan, exception_handlers={HttpError: HttpError.handle}),
        access_log=False,
        log_config=None,
        server_header=False,
        proxy_headers=False,
        ws="none",
        timeout_keep_alive=75,
        timeout_graceful_shutdown=3,
        ssl_certfile=tls.cert,
        ssl_keyfile=tls.key,
    )
    try:
        settings.load()
    except OSError as error:
        problem = f"cannot use {tls.cert} with {tls.key} ({error}); name a PEM certificate and its key"
        raise ConfigError(problem, ["gateway", "tls"]) from None
    Server(settings).run([listener])
