"""Joining, syncing and fetching the agent."""

import asyncio
from contextlib import nullcontext
from functools import partial
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import to_json
from starlette.datastructures import QueryParams
from starlette.responses import Response
from starlette.types import Receive, Scope

from ebbtide.errors import Unavailable
from ebbtide.model.config import Config
from ebbtide.model.protocol import Join, Sync, check_counts
from ebbtide.store import Store
from ebbtide.store.agents import Agents
from ebbtide.store.runtime.pipeline import Pipeline
from ebbtide.workers.gateway.agents.anonymous import NO_STORE, UNKNOWN, AnonymousCalls, KnownSecrets, secret_of
from ebbtide.workers.gateway.agents.bundles import BundleCache
from ebbtide.workers.gateway.agents.files import FileRoutes
from ebbtide.workers.gateway.agents.secrets import add_secrets
from ebbtide.workers.gateway.agents.waiting import Wait, WaitingSyncs, WakeReason, wake
from ebbtide.workers.gateway.http import HttpError, declared_length, read_body
from ebbtide.workers.gateway.transfers import Transfers
from ebbtide.workers.gateway.transport.connection import Connection

MAX_JOIN_BYTES = 16 * 1024
MAX_SYNC_BYTES = 16 * 2**20
#: A sync of up to this size is read before its secret is checked, which saves a call to the store.
_SMALL_SYNC_BYTES = 4096

#: An answer with any of these goes out at once. A late sync may have missed its notification.
_URGENT = ("start", "stop", "leave", "late")

Message = TypeVar("Message", bound=BaseModel)


def _parsed(message: type[Message], body: bytearray) -> Message:
    try:
        check_counts(body)
        return message.model_validate_json(body)
    except ValidationError as invalid:
        first = invalid.errors(include_input=False)[0]
        field = ".".join(map(str, first["loc"]))
        raise HttpError(422, f"{field or 'body'}: {first['msg']}", field) from None
    except ValueError as error:
        raise HttpError(422, f"body: {error}", "") from None


def _reply(answer: object) -> Response:
    return Response(to_json(answer), media_type="application/json")


class AgentRoutes:
    def __init__(
        self, config: Config, store: Store, pipeline: Pipeline, waiting: WaitingSyncs, transfers: Transfers
    ) -> None:
        self._config, self._agents, self._waiting = config, Agents(pipeline.run), waiting
        self._known, self._anonymous_call = KnownSecrets(), AnonymousCalls()
        self._bundles = BundleCache(store, self._anonymous_call)
        self.files = FileRoutes(store, transfers, self._anonymous_call)

    async def download(self, scope: Scope, receive: Receive, connection: Connection) -> Response:
        try:
            bundle = await self._bundles.get(QueryParams(scope["query_string"]).get("sha256"))
        except Unavailable:
            raise HttpError(503, NO_STORE) from None
        return Response(bundle, media_type="application/zip")

    async def join(self, scope: Scope, receive: Receive, connection: Connection) -> Response:
        secret = secret_of(scope)
        request = _parsed(Join, await read_body(scope, receive, MAX_JOIN_BYTES))
        try:
            with self._anonymous_call:
                answer = await self._agents.join(secret, request)
        except Unavailable:
            raise HttpError(503, NO_STORE) from None
        self._admit_if(answer is not None, secret, connection)
        return _reply(answer)

    async def sync(self, scope: Scope, receive: Receive, connection: Connection) -> Response:
        secret = secret_of(scope)
        try:
            await self._check_before_reading(secret, declared_length(scope), connection)
            request = _parsed(Sync, await read_body(scope, receive, MAX_SYNC_BYTES))
            answer = await self._answer(secret, request, connection)
        except Unavailable:
            raise HttpError(503, NO_STORE) from None
        # Lua cannot tell an empty list from an empty map.
        answer["start"], answer["stop"] = list(answer.get("start", ())), list(answer.get("stop", ()))
        for order in answer["start"]:
            add_secrets(self._config, order)
        return _reply(answer)

    def _admit_if(self, is_known: bool, secret: str, connection: Connection) -> None:
        if not is_known:
            self._known.discard(secret)
            raise HttpError(401, UNKNOWN)
        self._known.add(secret)
        connection.mark_authenticated()

    async def _check_before_reading(self, secret: str, length: int | None, connection: Connection) -> None:
        if secret in self._known:
            connection.mark_authenticated()
        elif length is None or length > _SMALL_SYNC_BYTES:
            with self._anonymous_call:
                is_known = await self._agents.knows(secret)
            self._admit_if(is_known, secret, connection)

    async def _answer(self, secret: str, request: Sync, connection: Connection) -> dict[str, Any]:
        wait: Wait = asyncio.get_running_loop().create_future()
        # Listening starts before the store clears the agent's flag, so that no notification falls between the two.
        self._waiting.add(request.instance, wait)
        try:
            with nullcontext() if secret in self._known else self._anonymous_call:
                answer: dict[str, Any] = await self._agents.sync(secret, request)
            self._admit_if(answer is not None, secret, connection)
            if request.wait and not any(map(answer.get, _URGENT)):
                connection.on_hang_up = partial(wake, wait, WakeReason.INTERRUPTED)
                if connection.is_closed:
                    connection.on_hang_up()
                answer = await self._answer_after_wait(secret, request, wait, answer)
                self._admit_if(answer is not None, secret, connection)
            return answer
        finally:
            self._waiting.remove(request.instance, wait)

    async def _answer_after_wait(self, secret: str, request: Sync, wait: Wait, answer: dict[str, Any]) -> Any:
        timer = asyncio.get_running_loop().call_later(request.wait, wake, wait, WakeReason.TIMED_OUT)
        news = await wait
        timer.cancel()
        if isinstance(news, dict) and news["seq"] == request.seq:
            return answer | {"start": news["start"]}
        if news is WakeReason.INTERRUPTED:
            await self._agents.end_wait(request)
        elif news is not WakeReason.TIMED_OUT:
            return await self._agents.sync_again(secret, request)
        return answer
