"""What the gateway does for agents. Each method returns None if the agent's credentials are not known."""

import hashlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ebbtide.store.connection import TIMEOUT, Connection

if TYPE_CHECKING:
    from ebbtide.model.protocol import Join, Sync


def _hashed(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


class Agents:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def join(self, secret: str, request: "Join") -> dict[str, Any] | None:
        reply: dict[str, Any] | None = self._connection.run("join", secret=_hashed(secret), **request.model_dump())
        return reply

    def sync(self, secret: str, request: "Sync") -> dict[str, Any] | None:
        arguments = request.model_dump(exclude_none=True, exclude={"attempts": {"__all__": {"chunks"}}})
        blobs: list[bytes] = []
        for id_, report in request.attempts.items():
            places = arguments["attempts"][id_]["chunks"] = []
            for chunk in report.chunks:
                places.append({"offset": chunk.offset, "index": len(blobs) + 3})
                blobs.append(b"%d%b" % (chunk.stream, chunk.data))
        reply = self._connection.run("sync", *blobs, secret=_hashed(secret), **arguments)
        if reply is None:
            return None
        # Lua cannot tell an empty list from an empty map.
        return {**reply, "start": list(reply.get("start", ())), "stop": list(reply.get("stop", ()))}

    def is_nudged(self, secret: str, instance: str) -> bool | None:
        reply = self._connection.run("read_nudge", secret=_hashed(secret), instance=instance)
        return None if reply is None else bool(reply["nudged"])

    def nudges(self) -> Iterator[str | None]:
        """The ids of instances as they are nudged. None first, since any nudge may have been missed before."""
        connection = self._connection
        with connection.translated(), connection.redis.pubsub() as channel:
            channel.subscribe(connection.key("nudges"))
            pinged = False
            while True:
                message = channel.get_message(timeout=TIMEOUT)
                if message is None and pinged:
                    return
                pinged = message is None
                if pinged:
                    channel.ping()
                elif message["type"] == "subscribe":
                    yield None
                elif message["type"] == "message":
                    yield message["data"].decode()
