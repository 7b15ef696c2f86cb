"""Commands for a Redis server that we started ourselves."""

from contextlib import suppress

import redis

from ebbtide.store.connection import connect


def is_loaded(url: str) -> bool:
    with suppress(redis.RedisError), connect(url) as client:
        return bool(client.ping())
    return False


def shut_down(url: str) -> None:
    with suppress(redis.RedisError), connect(url) as client:
        client.shutdown()
