"""The routes that agents call. `docs/architecture.md` describes the protocol."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from ebbtide.errors import Unavailable
from ebbtide.model.protocol import Join, Sync, Watch
from ebbtide.providers.bundle import agent_bundle
from ebbtide.store import Store
from ebbtide.workers.gateway.nudges import Nudges

MAX_BODY = 16 * 2**20

Message = TypeVar("Message", bound=BaseModel)
Answer = dict[str, Any] | None


def _error(status: int, message: str) -> Response:
    return JSONResponse({"error": message}, status)


async def _read_body(request: Request) -> bytearray | None:
    """None if it is too large."""
    body = bytearray()
    async for part in request.stream():
        body += part
        if len(body) > MAX_BODY:
            return None
    return body


def _route(name: str, message: type[Message], handle: Callable[[str, Message], Awaitable[Answer]]) -> Route:
    async def endpoint(request: Request) -> Response:
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        if scheme != "Bearer" or not secret:
            return _error(401, "send the agent's secret as `Authorization: Bearer SECRET`")
        try:
            body = await _read_body(request)
            if body is None:
                return _error(413, f"the body is larger than {MAX_BODY >> 20} MiB")
            answer = await handle(secret, message.model_validate_json(body))
        except ClientDisconnect:
            return _error(400, "the body was cut short")
        except ValidationError as invalid:
            first = invalid.errors()[0]
            return _error(422, f"{'.'.join(map(str, first['loc'])) or 'body'}: {first['msg']}")
        except Unavailable:
            # The cause is in the gateway's log. Whoever asks here has not been authenticated.
            return _error(503, "the store cannot be reached; try again")
        return _error(401, "these credentials are not known") if answer is None else JSONResponse(answer)

    return Route(f"/agent/v1/{name}", endpoint, methods=["POST"])


async def _download(request: Request) -> Response:
    return Response(agent_bundle(), media_type="application/zip")


class AgentRoutes:
    def __init__(self, store: Store, nudges: Nudges) -> None:
        self._agents, self._nudges = store.agents, nudges
        self.routes = [
            _route("sync", Sync, self._sync),
            _route("watch", Watch, self._watch),
            _route("join", Join, self._join),
            Route("/agent/v1/agent.pyz", _download),
        ]

    async def _join(self, secret: str, request: Join) -> Answer:
        return await asyncio.to_thread(self._agents.join, secret, request)

    async def _sync(self, secret: str, request: Sync) -> Answer:
        return await asyncio.to_thread(self._agents.sync, secret, request)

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
