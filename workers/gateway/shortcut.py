"""Answers an agent's sync straight from the socket, since every job makes one and ASGI would double its cost.

Only a request in the agent's own exact form, that arrives in one piece, takes this way. All else is uvicorn's.
"""

import re
from collections.abc import Awaitable, Callable

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from ebbtide.workers.gateway.http import HttpError
from ebbtide.workers.gateway.nudges import Wait, Woken, wake

_HEAD = re.compile(
    rb"POST /agent/v1/sync HTTP/1\.1\r\nHost: [!-~]+\r\nAuthorization: Bearer ([!-~]+)\r\n"
    rb"Content-Type: application/json\r\nContent-Length: ([0-9]{1,6})\r\n\r\n"
)
_REPLY = b"HTTP/1.1 %d \r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%b"


def with_shortcut(sync: Callable[[str, bytes, Wait], Awaitable[bytes]]) -> type[HttpToolsProtocol]:
    class Protocol(HttpToolsProtocol):
        _wait: Wait | None = None
        _leaving = False

        def data_received(self, data: bytes) -> None:
            if self._wait:
                # No agent sends a second request before it has the first's reply.
                self.transport.close()
                return
            between_requests = self.cycle is None or (self.cycle.response_complete and not self.cycle.more_body)
            head = _HEAD.match(data) if between_requests else None
            if not head or len(data) - head.end() != int(head[2]):
                super().data_received(data)
                return
            self._unset_keepalive_if_required()
            self._wait = self.loop.create_future()
            self._task = self.loop.create_task(self._answer(head[1].decode(), data[head.end() :], self._wait))

        async def _answer(self, secret: str, body: bytes, wait: Wait) -> None:
            status, reply = 500, b"{}"
            try:
                status, reply = 200, await sync(secret, body, wait)
            except HttpError as error:
                status, reply = error.status, bytes(error.response().body)
            finally:
                self._wait = None
                if not self.transport.is_closing():
                    self.transport.write(_REPLY % (status, len(reply), reply))
                if status != 200 or self._leaving or self.transport.is_closing():
                    self.transport.close()
                else:
                    self.timeout_keep_alive_task = self.loop.call_later(self.timeout_keep_alive, self.transport.close)

        def shutdown(self) -> None:
            self._leaving = True
            if self._wait:
                wake(self._wait, Woken.CUT_SHORT)
            else:
                super().shutdown()

        def connection_lost(self, exc: Exception | None) -> None:
            if self._wait:
                wake(self._wait, Woken.CUT_SHORT)
            super().connection_lost(exc)

    return Protocol
