"""Requests to the gateway."""

from __future__ import annotations

import http.client
import json
import os
import queue
import ssl
import threading
from typing import Any, NamedTuple
from urllib.parse import urlsplit

TIMEOUT = 15


class Reply(NamedTuple):
    #: 0 if no answer came.
    status: int
    body: dict[str, Any]


class Link:
    """One connection that is kept open."""

    def __init__(self, boot: dict[str, Any], secret: str) -> None:
        parts = urlsplit(boot["gateway"])
        self._connection = http.client.HTTPConnection(parts.hostname or "", parts.port, timeout=TIMEOUT)
        if parts.scheme == "https":
            trust = ssl.create_default_context(cadata=boot.get("ca"))
            self._connection = http.client.HTTPSConnection(
                parts.hostname or "", parts.port, timeout=TIMEOUT, context=trust
            )
        self._path = f"{parts.path}/agent/v1/"
        self._headers = {"Authorization": f"Bearer {secret}", "Content-Type": "application/json"}

    def own_address(self) -> str:
        """Raises OSError if the gateway cannot be reached."""
        self._connection.close()
        self._connection.connect()
        return str(self._connection.sock.getsockname()[0])

    def post(self, route: str, body: dict[str, Any]) -> Reply:
        try:
            data = json.dumps(body, ensure_ascii=False).encode(errors="replace")
            self._connection.request("POST", self._path + route, data, self._headers)
            response = self._connection.getresponse()
            answer = json.loads(response.read())
            if not isinstance(answer, dict):
                raise ValueError("the answer is not from a gateway")
            return Reply(response.status, answer)
        except (OSError, ValueError, http.client.HTTPException) as error:
            self._connection.close()
            return Reply(0, {"error": repr(error)})


class Caller:
    """Makes one request at a time in the background, so that jobs are minded during an outage."""

    def __init__(self, link: Link, route: str, wake: int) -> None:
        #: The request that is on its way.
        self.request: dict[str, Any] | None = None
        self._requests: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        self._replies: queue.SimpleQueue[Reply] = queue.SimpleQueue()
        threading.Thread(target=self._serve, args=(link, route, wake), daemon=True).start()

    def _serve(self, link: Link, route: str, wake: int) -> None:
        while True:
            self._replies.put(link.post(route, self._requests.get()))
            os.write(wake, b".")

    def send(self, request: dict[str, Any]) -> None:
        self.request = request
        self._requests.put(request)

    def receive(self) -> tuple[dict[str, Any], Reply] | None:
        if self.request is None or self._replies.empty():
            return None
        request, self.request = self.request, None
        return request, self._replies.get()
