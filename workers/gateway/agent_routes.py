"""The routes that agents call. `docs/architecture.md` describes the protocol."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from ebbtide.errors import Unavailable
from ebbtide.model.config import Config
from ebbtide.model.protocol import Join, Sync, Watch
from ebbtide.providers.bundle import agent_bundle
from ebbtide.store import Store
from ebbtide.workers.gateway.http import HttpError, bearer, read_body
from ebbtide.workers.gateway.nudges import Nudges
from ebbtide.workers.gateway.secrets import add_secrets

MAX_BODY = 16 * 2**20

Message = TypeVar("Message", bound=BaseModel)
Answer = dict[str, Any] | None


def _route(name: str, message: type[Message], handle: Callable[[str, Message], Awaitable[Answer]]) -> Route:
    async def endpoint(request: Request) -> Response:
        secret = bearer(request)
        if not secret:
            raise HttpError(401, "send the agent's secret as `Authorization: Bearer SECRET`")
        try:
            answer = await handle(secret, message.model_validate_json(await read_body(request, MAX_BODY)))
        except ValidationError as invalid:
            first = invalid.errors()[0]
            field = ".".join(map(str, first["loc"]))
            raise HttpError(422, f"{field or 'body'}: {first['msg']}", field) from None
        except Unavailable:
            # The cause is in the gateway's log. Whoever asks here has not been authenticated.
            raise HttpError(503, "the store cannot be reached; try again") from None
        if answer is None:
            raise HttpError(401, "these credentials are not known")
        return JSONResponse(answer)

    return Route(f"/agent/v1/{name}", endpoint, methods=["POST"])


async def _download(request: Request) -> Response:
    return Response(agent_bundle(), media_type="application/zip")


class AgentRoutes:
    def __init__(self, config: Config, store: Store, nudges: Nudges) -> None:
        self._config, self._agents, self._nudges = config, store.agents, nudges
        self.routes = [
            _route("sync", Sync, self._sync),
            _route("watch", Watch, self._watch),
            _route("join", Join, self._join),
            Route("/agent/v1/agent.pyz", _download),
        ]

    async def _join(self, secret: str, request: Join) -> Answer:
        return await asyncio.to_thread(self._agents.join, secret, request)

    async def _sync(self, secret: str, request: Sync) -> Answer:
        def sync() -> Answer:
            answer = self._agents.sync(secret, request)
            for order in answer["start"] if answer else ():
                add_secrets(self._config, order)
            return answer

        return await asyncio.to_thread(sync)

    async def _watch(self, secret: str, request: Watch) -> Answer:
        # Listening starts before the look at the flag, so that no nudge falls between the two.
        with self._nudges.expecting(request.instance) as event:
            nudged = await asyncio.to_thread(self._agents.is_nudged, secret, request.instance)
            if nudged is None:
                return None
            if not nudged:
                with suppress(TimeoutError):
                    await asyncio.wait_for(event.wait(), request.wait)
            return {"nudged": nudged or event.is_set()}
