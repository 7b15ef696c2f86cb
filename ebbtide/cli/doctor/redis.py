"""What `doctor` checks of Redis: its settings, and submits that wait in the wrong queue."""

import re
from collections.abc import Iterator
from contextlib import closing, suppress

from ebbtide.cli.doctor.finding import Finding
from ebbtide.cli.session import Session
from ebbtide.errors import Unavailable
from ebbtide.model.queues import queue_name
from ebbtide.store import Store
from ebbtide.store.runtime.connection import Connection
from ebbtide.store.runtime.misrouted import count_submits, find_misrouted
from ebbtide.store.runtime.server import ServerFacts, read_facts
from ebbtide.workers.celery.callbacks import CallbackSender


def redis_findings(session: Session) -> Iterator[Finding]:
    connection = session.store.connection
    try:
        facts = read_facts(connection)
    except Unavailable as error:
        yield Finding("redis", "warning", f"Its settings cannot be checked; allow the INFO command. {error}")
        return
    yield Finding("redis", "ok", f"Version {facts.version} answers at {connection.address}.")
    if facts.may_evict_jobs:
        effect = (
            "it may evict jobs, so submits are refused" if facts.maxmemory else "with a maxmemory it would evict jobs"
        )
        fix = _change_setting(facts, "maxmemory-policy", "noeviction")
        yield Finding("redis", "problem", f"Its maxmemory-policy is {facts.policy}: {effect}. {fix}.")
    if facts.maxmemory and facts.used_memory > 0.9 * facts.maxmemory:
        used, limit = facts.used_memory // 2**20, facts.maxmemory // 2**20
        more = _change_setting(facts, "maxmemory", f"{2 * (used + 1)}mb") if facts.allows_config else "Use a larger one"
        message = (
            f"Redis is full: it holds {used} MiB, and its maxmemory is {limit} MiB. New jobs are refused, and accepted "
            f"ones go on. {more}, or lower `retention` or `logs.max_total` and restart the workers."
        )
        yield Finding("redis", "problem", message)
    if not facts.appendonly and not facts.allows_config:
        message = (
            "It has no append-only file, so a crash loses accepted jobs. If the service offers none, "
            "add a replica with automatic failover, which loses only the last writes."
        )
        yield Finding("redis", "warning", message)
    elif not facts.appendonly or facts.appendfsync not in (None, "always"):
        yield Finding("redis", "warning", "A crash can lose accepted jobs. Set appendonly yes and appendfsync always.")


def _change_setting(facts: ServerFacts, name: str, value: str) -> str:
    if facts.allows_config:
        return f"Run `CONFIG SET {name} {value}`"
    return f"Set {name} to {value} in the server's settings, which on ElastiCache are its parameter group"


def _has_workers(session: Session, queue: str) -> bool:
    """Whether it is a queue of a deployment that is running on this Redis."""
    if name := re.fullmatch(r"ebbtide\.([^.]+)\.submit", queue):
        with suppress(Unavailable), closing(Connection(session.loaded.redis_url, name[1])) as connection:
            return Store(connection).pools.status().has("worker")
    return False


def misrouted_submits(session: Session) -> Iterator[Finding]:
    loaded = session.loaded
    right = queue_name(loaded.config.deployment, "submit")
    places = [
        f"the queue {each.queue!r}" + ("" if each.database is None else f" of database {each.database}")
        for each in find_misrouted(session.store.connection)
        if each.database is not None or not _has_workers(session, each.queue)
    ]
    # The application's broker may be this very Redis, and then both have the same queue.
    in_broker = loaded.config.callbacks.broker_url and CallbackSender(loaded).queue_length(right)
    if in_broker and not count_submits(session.store.connection):
        places.append(f"the queue {right!r} of the application's broker")
    for place in places:
        message = (
            f"`ebbtide.submit` messages wait in {place}, which deployment {loaded.config.deployment} does not read. "
            f'Send them to the Redis and database of its redis_url, with queue="{right}", and delete those that wait.'
        )
        yield Finding("submits", "problem", message)
