"""Runs scripts on Redis, and turns its errors into ours."""

import json
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, cast

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from ebbtide.errors import Unavailable, Unreachable
from ebbtide.model.redis_url import parse_redis_url
from ebbtide.store.scripts import FORMAT, script

#: A connection that is silent for this long is dropped. Blocking reads stay below it.
TIMEOUT = 5

FULL = "Redis is full, so nothing more was queued. Raise its maxmemory, or lower `retention` or `logs.max_total`."

_encode = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False).encode


def present(**fields: Any) -> dict[str, Any]:
    """Leaves out None, which Lua would read as a true value."""
    return {name: value for name, value in fields.items() if value is not None}


def moment(millis: int) -> datetime:
    return datetime.fromtimestamp(millis / 1000, UTC)


def connect(url: str) -> redis.Redis:
    """The library's retries are off: each caller knows best whether, and for how long, to try again."""
    address = parse_redis_url(url)
    options: dict[str, Any] = {"protocol": 2, "socket_timeout": TIMEOUT, "socket_connect_timeout": 3}
    options |= {"retry": Retry(NoBackoff(), 0), "max_connections": 10_000}
    options |= {"ssl": True, **address.tls} if address.tls else {}
    server: dict[str, Any] = {**options, **address.login, "db": address.db}
    if address.master:
        sentinels = redis.Sentinel(address.hosts, sentinel_kwargs=options | address.sentinel_login, **server)
        return cast(redis.Redis, sentinels.master_for(address.master))
    if address.socket:
        return redis.Redis(unix_socket_path=address.socket, **server)
    return redis.Redis(*address.hosts[0], **server)


class Connection:
    """`clock` (in seconds) and `rng` replace Redis's time and the system's randomness, for simulation."""

    def __init__(
        self, url: str, deployment: str, *, clock: Callable[[], float] | None = None, rng: random.Random | None = None
    ) -> None:
        self.deployment = deployment
        self.address = repr(parse_redis_url(url))
        #: Gets each transition worth a line in the log that this connection's scripts make.
        self.tell: Callable[[dict[str, str]], None] | None = None
        self.rng = rng or random.SystemRandom()
        self._clock = clock
        self.redis = connect(url)
        self._url = url

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy in another process connects anew."""
        return Connection, (self._url, self.deployment)

    def key(self, *parts: str) -> str:
        return ":".join(("ebbtide", self.deployment, *parts))

    def run(self, name: str, /, *blobs: str | bytes, **arguments: Any) -> Any:
        """Runs `lua/NAME.lua`. It reads `arguments` as `args`, and `blobs` as ARGV[3] onwards."""
        arguments = present(**arguments, seed=self.rng.randbytes(20).hex(), tell=self.tell and True)
        if self._clock:
            arguments["now"] = round(self._clock() * 1000)
        source, sha = script(name)
        argv = (self.deployment, _encode(arguments).encode(errors="replace"), *blobs)
        with self.translated():
            try:
                reply = self.redis.evalsha(sha, 0, *argv)
            except redis.exceptions.NoScriptError:
                self.redis.script_load(source)
                reply = self.redis.evalsha(sha, 0, *argv)
        if not isinstance(reply, bytes):
            return reply
        value, transitions = json.loads(reply)
        if self.tell:
            for transition in transitions:
                self.tell(transition)
        return value

    def now(self) -> int:
        """The store's time, in milliseconds."""
        return int(self.run("read_clock"))

    def close(self) -> None:
        self.redis.close()

    @contextmanager
    def translated(self) -> Iterator[None]:
        where = f"Redis at {self.address}"
        try:
            yield
        except (redis.AuthenticationError, redis.exceptions.NoPermissionError) as error:
            raise Unavailable(f"{where} refused us ({error}). Check the user and password in redis_url.") from None
        except (redis.ConnectionError, redis.TimeoutError, redis.ReadOnlyError, redis.InvalidResponse) as error:
            fix = "Start Ebbtide with `ebbtide up`, or check redis_url."
            raise Unreachable(f"cannot reach {where} ({str(error).rstrip('.')}). {fix}") from None
        except redis.exceptions.OutOfMemoryError:
            raise Unavailable(FULL) from None
        except (redis.ResponseError, redis.exceptions.ClusterError) as error:
            text = str(error)
            if "cluster" in text.lower() or isinstance(error, redis.exceptions.ClusterError):
                raise Unavailable(
                    f"{where} is part of a Redis Cluster, where a script cannot use keys of several slots. "
                    "Use a single Redis, with Sentinel if it must fail over."
                ) from None
            if text.startswith("NEWER "):
                raise Unavailable(
                    f"{where} holds deployment {self.deployment!r} in format {text.split()[1]}, and this "
                    f"release reads up to {FORMAT}. Nothing was changed. Upgrade Ebbtide."
                ) from None
            if "unexpected symbol near '#'" in text:
                raise Unavailable(f"{where} is too old. Use Redis 7 or later, or Valkey.") from None
            raise Unavailable(f"{where} answered: {text}") from error
