"""Stands between a socket and uvicorn, which limits neither a request's headers nor the time that it takes."""

import asyncio
import math
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import httptools

from ebbtide.workers.gateway.http import HttpError
from ebbtide.workers.gateway.transport.corking import CorkableTransport
from ebbtide.workers.gateway.transport.table import ConnectionTable

MAX_HEADER_BYTES = 32 * 1024
MAX_HEADERS = 100
#: Seconds in which a request must arrive or be authenticated. An anonymous connection may also idle this long.
READ_TIME = 10
#: Seconds for which an authenticated request's body may stall, or an anonymous request may await its answer.
STALL_TIME = 30
#: Seconds between an authenticated connection's requests. It is longer than proxies usually keep one.
IDLE_TIME = 75
#: Requests sent ahead of their answers. An anonymous connection can have only one.
_MAX_UNANSWERED = 4
#: The rest of a refused request is read and dropped, since many clients look at no reply until they have sent all.
_MAX_DROPPED_BYTES = 16 * 2**20

_HEADERS_TOO_LARGE = f"a request can have at most {MAX_HEADERS} headers, of {MAX_HEADER_BYTES >> 10} KiB in all"

# Shared, since each read is copied out at once. Small reads bound what uvicorn buffers for an anonymous request.
_BUFFER = memoryview(bytearray(256 * 1024))
_SMALL_BUFFER = _BUFFER[: 16 * 1024]

#: Makes uvicorn's protocol, given the `state` that each request's scope is to have.
NewProtocol = Callable[[dict[str, Any]], asyncio.Protocol]


class Connection(asyncio.BufferedProtocol):
    """A parser of its own tells it where requests begin and end, and calls the `on_` methods."""

    def __init__(self, accepted: socket.socket, table: ConnectionTable, new_protocol: NewProtocol) -> None:
        self._socket, self._table, self._new_protocol = accepted, table, new_protocol
        self._transport: CorkableTransport | None = None
        self._parser: httptools.HttpRequestParser | None = httptools.HttpRequestParser(self)
        self.deadline = time.monotonic() + READ_TIME
        #: Called if the peer hangs up before the present request is answered.
        self.on_hang_up: Callable[[], None] | None = None
        self.is_closed = False
        self._idle_time, self._max_unanswered = READ_TIME, 1
        self._unanswered = 0
        # These describe the latest request. Each is authenticated anew, since a proxy mixes callers on a connection.
        self._receiving = self._authenticated = self._made_progress = False
        self._headers = self._header_bytes = self._anonymous_bytes = 0

    # For the application, which finds it in `scope["state"]`, and the table.

    def mark_authenticated(self) -> None:
        self._table.mark_authenticated(self)
        self._authenticated, self._idle_time, self._max_unanswered = True, IDLE_TIME, _MAX_UNANSWERED
        self.deadline = time.monotonic() + STALL_TIME if self._receiving else math.inf

    def cork(self) -> None:
        """The response's head waits for its body, or for `mark_answered`."""
        if self._transport:
            self._transport.cork()

    def mark_answered(self) -> None:
        if self._transport:
            self._transport.uncork()
            self._transport.has_written = False
        self._unanswered -= 1
        self.on_hang_up = None
        if self._receiving:
            self._authenticated = False
            self.deadline = min(self.deadline, time.monotonic() + READ_TIME)
        elif not self._unanswered:
            self.deadline = time.monotonic() + self._idle_time

    def end_with(self, error: HttpError) -> None:
        """Ends the present request. If its answer has begun, that is cut off, so that nobody takes it for whole."""
        if self._transport and self._transport.has_written:
            self.abort()
        elif self._transport:
            self._refuse(error)
            self._transport.close()

    def abort(self) -> None:
        if self._transport:
            self._transport.abort()
        else:
            # That fails a TLS handshake, and the event loop then closes the socket.
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)

    # For the event loop.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = CorkableTransport(cast(asyncio.Transport, transport))
        self._http = self._new_protocol({"connection": self})
        self._http.connection_made(cast(asyncio.Transport, self._transport))

    def get_buffer(self, sizehint: int) -> memoryview:
        return _BUFFER if self._authenticated and self._receiving else _SMALL_BUFFER

    def buffer_updated(self, nbytes: int) -> None:
        if not self._authenticated:
            self._anonymous_bytes += nbytes
            if self._anonymous_bytes > _MAX_DROPPED_BYTES:
                self.abort()
                return
        if self._parser is None:
            return
        data = bytes(_BUFFER[:nbytes])
        self._header_bytes += nbytes
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade:
            pass
        except httptools.HttpParserError as error:
            cause = error.__context__
            self._refuse(cause if isinstance(cause, HttpError) else HttpError(400, f"this is not HTTP/1.1: {error}"))
            return
        # All that is not body counts, so trailers and the framing of chunks are bounded too.
        if self._header_bytes > MAX_HEADER_BYTES:
            self._refuse(HttpError(431, _HEADERS_TOO_LARGE))
            return
        if self._made_progress:
            self._made_progress, self._header_bytes = False, 0
        self._http.data_received(data)

    def pause_writing(self) -> None:
        self._http.pause_writing()

    def resume_writing(self) -> None:
        self._http.resume_writing()

    def connection_lost(self, exc: Exception | None) -> None:
        self.is_closed, self._parser = True, None
        self._table.remove(self)
        if self._transport:
            self._http.connection_lost(exc)
            # The two refer to each other, which would keep its buffers until the next full collection.
            self._http = asyncio.Protocol()
        if self.on_hang_up:
            self.on_hang_up()

    def _refuse(self, error: HttpError) -> None:
        """Nothing more reaches uvicorn. The peer has a moment to read the answer."""
        self._parser, self._authenticated, self._receiving = None, False, True
        self.deadline = time.monotonic() + 1
        if self._transport:
            self._transport.write(error.as_last_reply())

    # For the parser.

    def on_message_begin(self) -> None:
        self._receiving, self._authenticated = True, False
        self._headers = self._anonymous_bytes = 0
        self.deadline = time.monotonic() + READ_TIME

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers += 1
        if self._headers > MAX_HEADERS:
            raise HttpError(431, _HEADERS_TOO_LARGE)

    def on_headers_complete(self) -> None:
        self._unanswered += 1
        if self._unanswered > self._max_unanswered:
            raise HttpError(429, "an earlier request on this connection awaits its answer; send one at a time")

    def on_body(self, body: bytes) -> None:
        self._header_bytes -= len(body)
        self._made_progress = True
        if self._authenticated:
            self.deadline = time.monotonic() + STALL_TIME

    def on_message_complete(self) -> None:
        self._receiving, self._made_progress = False, True
        if not self._unanswered:
            self.deadline = time.monotonic() + self._idle_time
        else:
            self.deadline = math.inf if self._authenticated else time.monotonic() + STALL_TIME
