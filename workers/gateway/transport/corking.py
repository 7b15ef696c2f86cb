"""Uvicorn writes a response's head and body apart. That costs a system call, and wakes the agent twice for each job."""

import asyncio
from typing import Any


class CorkableTransport:
    """Stands in for a transport, and joins the two writes that follow `cork`."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._is_corked, self._held = False, b""
        self.is_closing = transport.is_closing
        #: The connection clears this after each answer.
        self.has_written = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def cork(self) -> None:
        self._is_corked = True

    def uncork(self) -> None:
        """Sends a head that no body has followed."""
        self._is_corked = False
        if self._held:
            self.write(b"")

    def write(self, data: bytes) -> None:
        self.has_written = True
        if self._is_corked:
            self._is_corked, self._held = False, data
            return
        held, self._held = self._held, b""
        if not self.is_closing():
            self._transport.write(held + data)

    def close(self) -> None:
        self.uncork()
        self._transport.close()
