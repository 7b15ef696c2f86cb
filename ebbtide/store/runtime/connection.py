"""Runs scripts on Redis, and turns its errors into ours."""

import json
import logging
import random
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import islice
from types import ModuleType
from typing import Any, TypeVar

import redis
from redis.backoff import NoBackoff

from ebbtide.errors import Unavailable, Unreachable
from ebbtide.model.config.redis_url import parse_redis_url
from ebbtide.store.runtime.links import Links
from ebbtide.store.runtime.scripts import script
from ebbtide.store.schema import FORMAT
from ebbtide.store.schema.keys import Key

try:
    from hiredis import pack_command
except ImportError:
    # `ebbtide-client` does not bring it, since an application's redis-py would then use it too.
    pack_command = None  # type: ignore[assignment]

#: A connection that is silent for this long is dropped. Blocking reads stay below it.
TIMEOUT = 5
#: The most items that one script handles, so that Redis is never blocked for long.
CHUNK = 200
_CHUNK_BYTES = 512 * 1024

FULL = "Redis is full, so nothing more was queued. Raise its maxmemory, or lower `retention` or `logs.max_total`."

log = logging.getLogger(__name__)

T = TypeVar("T")

encode = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False).encode


class ScriptError(Unavailable):
    """A script failed before it stored any record."""


class RedisFull(Unavailable):
    """Redis is at its maxmemory."""


def chunks(items: Iterable[T], size: int = CHUNK) -> Iterator[list[T]]:
    iterator = iter(items)
    while chunk := list(islice(iterator, size)):
        yield chunk


def chunks_by_size(items: Iterable[T], size_of: Callable[[T], int]) -> Iterator[list[T]]:
    chunk: list[T] = []
    total = 0
    for item in items:
        size = size_of(item)
        if chunk and (len(chunk) == CHUNK or total + size > _CHUNK_BYTES):
            yield chunk
            chunk, total = [], 0
        chunk.append(item)
        total += size
    if chunk:
        yield chunk


def _packed(link: Any, command: Any) -> Any:
    """The library's own way takes ten times as long."""
    return link.pack_command(*command) if pack_command is None else [pack_command(command)]


def _logged(failure: dict[str, Any]) -> str:
    """What went wrong in a script, and in which files and lines."""
    source = script(failure["script"])
    cause = re.sub(r"^(ERR )?user_script:\d+: ", "", failure["message"])
    places = ", from ".join(dict.fromkeys(map(source.locate, list(failure["lines"])[:4])))
    command = f" ({failure['command']})" if "command" in failure else ""
    message = f"script {failure['script']} failed at {places}: {cause}{command}"
    log.error("%s", message)
    return message


def present(**fields: Any) -> dict[str, Any]:
    """Leaves out None, which Lua would read as a true value."""
    return {name: value for name, value in fields.items() if value is not None}


def moment(millis: int) -> datetime:
    return datetime.fromtimestamp(millis / 1000, UTC)


def connect(url: str, library: ModuleType = redis) -> Any:
    """`library` can be `redis.asyncio`. Its retries are off: each caller knows best whether to try again."""
    address = parse_redis_url(url)
    options: dict[str, Any] = {"protocol": 2, "socket_timeout": TIMEOUT, "socket_connect_timeout": 3}
    options |= {"retry": library.retry.Retry(NoBackoff(), 0), "max_connections": 10_000}
    options |= {"ssl": True, **address.tls} if address.tls else {}
    server: dict[str, Any] = {**options, **address.login, "db": address.db}
    if address.master:
        sentinels = library.Sentinel(address.hosts, sentinel_kwargs=options | address.sentinel_login, **server)
        return sentinels.master_for(address.master)
    if address.socket:
        return library.Redis(unix_socket_path=address.socket, **server)
    return library.Redis(host=address.hosts[0][0], port=address.hosts[0][1], **server)


class Connection:
    """`clock` (in seconds) and `rng` replace Redis's time and the system's randomness, for simulation."""

    def __init__(
        self, url: str, deployment: str, *, clock: Callable[[], float] | None = None, rng: random.Random | None = None
    ) -> None:
        self.deployment = deployment
        self.address = repr(parse_redis_url(url))
        #: Gets each transition worth a line in the log that this connection's scripts make.
        self.on_transition: Callable[[dict[str, str]], None] | None = None
        self.rng = rng or random.SystemRandom()
        self._clock = clock
        self.redis: redis.Redis = connect(url)
        self._links = Links(self.redis.connection_pool)
        self.url = url

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy in another process connects anew."""
        return Connection, (self.url, self.deployment)

    def key(self, key: Key | str, *parts: str) -> str:
        return ":".join(("ebbtide", self.deployment, key.word if isinstance(key, Key) else key, *parts))

    def run(self, name: str, /, *blobs: str | bytes, **arguments: Any) -> Any:
        """Runs the script in `store/NAME.lua`. It reads `arguments` as `Request.args`, and `blobs` as ARGV[3] on."""
        command = self.command(name, blobs, arguments)
        with self.translated():
            try:
                return self.value_of(self.execute(*command))
            except redis.exceptions.NoScriptError:
                self.redis.script_load(script(name).source)
                return self.value_of(self.execute(*command))

    def execute(self, *command: str | bytes) -> Any:
        """The bare reply, over the library's pool. Its `execute_command` doubled a client's CPU time for each job."""
        link = self._links.take()
        try:
            link.send_packed_command(_packed(link, command), check_health=False)
            reply = link.read_response()
        except BaseException:
            # A reply may still come, and must not be taken for another's. A new link also finds a new master.
            self._links.drop(link)
            raise
        self._links.give_back(link)
        return reply

    def run_on_each(self, name: str, ids: Iterable[object], **arguments: Any) -> Iterator[Any]:
        """For a script that stops early at large records. It says how many `ids` are `done`, and gives `items`."""
        for left in chunks(ids):
            while left:
                reply = self.run(name, ids=left, **arguments)
                yield from reply["items"]
                left = left[reply["done"] :]

    def command(self, name: str, blobs: tuple[str | bytes, ...], arguments: dict[str, Any]) -> tuple[str | bytes, ...]:
        arguments = present(**arguments, seed=self.rng.randbytes(20).hex(), wants_events=self.on_transition and True)
        if self._clock:
            arguments["now"] = round(self._clock() * 1000)
        return "EVALSHA", script(name).sha, "0", self.deployment, encode(arguments).encode(errors="replace"), *blobs

    def value_of(self, reply: Any) -> Any:
        if not isinstance(reply, bytes):
            return reply
        value, transitions, failure = json.loads(reply)
        # It came after the records were stored, so the operation holds, and reconcile mends the rest.
        if failure:
            _logged(failure)
        if self.on_transition:
            for transition in transitions:
                self.on_transition(transition)
        return value

    def now(self) -> int:
        """The store's time, in milliseconds."""
        return int(self.run("runtime/read_clock"))

    def check_format(self, stored: int) -> None:
        if stored > FORMAT:
            raise self._newer(stored)

    def close(self) -> None:
        self.redis.close()

    @contextmanager
    def translated(self) -> Iterator[None]:
        try:
            yield
        except redis.RedisError as error:
            if isinstance(error, redis.ReadOnlyError):
                # After a failover, only a new connection finds the new master.
                self.redis.connection_pool.disconnect(inuse_connections=False)
            raise self.translate(error) from None

    def _newer(self, stored: object) -> Unavailable:
        return Unavailable(
            f"Redis at {self.address} holds deployment {self.deployment!r} in format {stored}, and this "
            f"release reads up to {FORMAT}. Nothing was changed. Upgrade Ebbtide."
        )

    def translate(self, error: redis.RedisError) -> Unavailable:
        where, text = f"Redis at {self.address}", str(error)
        if isinstance(error, redis.AuthenticationError | redis.exceptions.NoPermissionError):
            return Unavailable(f"{where} refused us ({error}). Check the user and password in redis_url.")
        if isinstance(error, redis.ConnectionError | redis.TimeoutError | redis.ReadOnlyError | redis.InvalidResponse):
            embedded = self.address.endswith("/redis.sock")
            fix = f"Start {'Ebbtide with `ebbtide up`' if embedded else 'that Redis'}, or check redis_url."
            return Unreachable(f"cannot reach {where} ({text.rstrip('.')}). {fix}")
        if isinstance(error, redis.exceptions.OutOfMemoryError):
            return RedisFull(FULL)
        if text.startswith("FAILED "):
            return ScriptError(f"{where} answered: {_logged(json.loads(text.removeprefix('FAILED ')))}")
        if text.startswith("NEWER "):
            return self._newer(text.split()[1])
        if "'no-cluster' flag" in text or "in cluster mode" in text or isinstance(error, redis.exceptions.ClusterError):
            return Unavailable(
                f"{where} is part of a Redis Cluster, where a script cannot use keys of several slots. "
                "Use a single Redis, with Sentinel if it must fail over."
            )
        if "without any input keys" in text:
            return Unavailable(
                f"{where} is ElastiCache Serverless, which cannot run our scripts. Use a node-based one."
            )
        if "unexpected symbol near '#'" in text:
            return Unavailable(f"{where} is too old. Use Redis 7 or later, or Valkey.")
        return Unavailable(f"{where} answered: {text}")
