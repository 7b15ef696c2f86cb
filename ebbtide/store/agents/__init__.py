"""What the gateway does for agents. Each reply is None if the agent's credentials are not known."""

import hashlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Generic, TypeVar

from pydantic_core import to_json

if TYPE_CHECKING:
    from ebbtide.model.protocol import Join, Sync

Reply = TypeVar("Reply")


def hashed(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


class Agents(Generic[Reply]):
    """`run` is a connection's, or a pipeline's, whose replies are awaited."""

    def __init__(self, run: Callable[..., Reply]) -> None:
        self._run = run

    def join(self, secret: str, request: "Join") -> Reply:
        return self._run("agents/join", secret=hashed(secret), **request.model_dump())

    def knows(self, secret: str) -> Reply:
        """Whether an instance that is not terminated has this secret."""
        return self._run("agents/read_secret", secret=hashed(secret))

    def sync(self, secret: str, request: "Sync") -> Reply:
        chunks: list[bytes] = []
        chunks_before = {}
        for id_, report in request.attempts.items():
            if report.chunks:
                chunks_before[id_] = len(chunks)
                chunks += (b"%d%b" % (chunk.stream, chunk.data) for chunk in report.chunks)
        text = request.__pydantic_serializer__.to_json(request, exclude_none=True)
        return self._run("agents/sync", text, *chunks, secret=hashed(secret), chunks_before=chunks_before)

    def sync_again(self, secret: str, request: "Sync") -> Reply:
        """For a sync that the store has had, and whose reply the agent has not."""
        running = {
            id_: {"chunks": [], "stopping": each.stopping} for id_, each in request.attempts.items() if not each.result
        }
        identity = {"instance": request.instance, "run": request.run, "seq": request.seq, "ready": request.ready}
        text = to_json({**identity, "attempts": running, "again": True, "wait": 0})
        return self._run("agents/sync", text, secret=hashed(secret))

    def end_wait(self, request: "Sync") -> Reply:
        return self._run("agents/end_wait", instance=request.instance, seq=request.seq)
