"""The routes that agents call. `docs/architecture.md` describes the protocol."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from starlette.requests import Request
from starlette.responses import Response

from ebbtide.errors import Unavailable
from ebbtide.model.config import Config
from ebbtide.model.protocol import Join, Sync
from ebbtide.providers.bundle import agent_bundle
from ebbtide.store.agents import Agents
from ebbtide.store.connection import encode
from ebbtide.store.pipeline import Pipeline
from ebbtide.workers.gateway.http import HttpError, bearer, read_body
from ebbtide.workers.gateway.nudges import Nudges, settle
from ebbtide.workers.gateway.secrets import add_secrets

MAX_BODY = 16 * 2**20

Message = TypeVar("Message", bound=BaseModel)
Endpoint = Callable[[Request], Awaitable[Response]]


def _endpoint(message: type[Message], handle: Callable[[Request, str, Message], Awaitable[Any]]) -> Endpoint:
    async def endpoint(request: Request) -> Response:
        secret = bearer(request)
        if not secret:
            raise HttpError(401, "send the agent's secret as `Authorization: Bearer SECRET`")
        try:
            answer = await handle(request, secret, message.model_validate_json(await read_body(request, MAX_BODY)))
        except ValidationError as invalid:
            first = invalid.errors()[0]
            field = ".".join(map(str, first["loc"]))
            raise HttpError(422, f"{field or 'body'}: {first['msg']}", field) from None
        except Unavailable:
            # The cause is in the gateway's log. Whoever asks here has not been authenticated.
            raise HttpError(503, "the store cannot be reached; try again") from None
        if answer is None:
            raise HttpError(401, "these credentials are not known")
        return Response(encode(answer).encode(errors="replace"), media_type="application/json")

    return endpoint


async def _download(request: Request) -> Response:
    return Response(agent_bundle(), media_type="application/zip")


class AgentRoutes:
    def __init__(self, config: Config, pipeline: Pipeline, nudges: Nudges) -> None:
        self._config, self._agents, self._nudges = config, Agents(pipeline.run), nudges
        self.routes: dict[tuple[str, str], Endpoint] = {
            ("POST", "/agent/v1/sync"): _endpoint(Sync, self._sync),
            ("POST", "/agent/v1/join"): _endpoint(Join, lambda _, secret, join: self._agents.join(secret, join)),
            ("GET", "/agent/v1/agent.pyz"): _download,
        }

    async def _sync(self, request: Request, secret: str, sync: Sync) -> Any:
        if sync.wait:
            await self._await_nudge(request, secret, sync)
        answer = await self._agents.sync(secret, sync)
        if answer is None:
            return None
        for order in answer.get("start", ()):
            add_secrets(self._config, order)
        # Lua cannot tell an empty list from an empty map.
        return {**answer, "start": list(answer.get("start", ())), "stop": list(answer.get("stop", ()))}

    async def _await_nudge(self, request: Request, secret: str, sync: Sync) -> None:
        # Listening starts before the look at the flag, so that no nudge falls between the two.
        with self._nudges.expecting(sync.instance) as woken:
            if await self._agents.is_nudged(secret, sync.instance) is not False:
                return
            timer = asyncio.get_running_loop().call_later(sync.wait, settle, woken)
            hung_up = asyncio.ensure_future(request.receive())
            hung_up.add_done_callback(lambda _: settle(woken))
            try:
                await woken
                # An agent that has gone must neither claim a job nor count as heard.
                if hung_up.done():
                    raise HttpError(400, "the connection was closed")
            finally:
                timer.cancel()
                hung_up.cancel()
