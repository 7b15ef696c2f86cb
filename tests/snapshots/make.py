"""Writes a snapshot of what this release stores: `python -m tests.snapshots.make NAME`.

It lists keys by type and is no RDB file, since an RDB opens only in a Redis at least as new as its writer.
"""

import json
import sys
from pathlib import Path
from types import SimpleNamespace

from ebbtide.model.jobs.selection import Selection
from ebbtide.service import OWNER, Service
from ebbtide.store.schema import FORMAT
from ebbtide.store.schema.keys import Key
from ebbtide.workers.supervisor.private_redis import private_redis
from tests.snapshots.contents import fill
from tests.support.rig import Rig

READERS = {
    "string": lambda redis, key: ["SET", key, redis.get(key)],
    "hash": lambda redis, key: ["HSET", key, *(part for pair in redis.hgetall(key).items() for part in pair)],
    "set": lambda redis, key: ["SADD", key, *sorted(redis.smembers(key))],
    "list": lambda redis, key: ["RPUSH", key, *redis.lrange(key, 0, -1)],
    "zset": lambda redis, key: [
        "ZADD",
        key,
        *(part for member, score in redis.zrange(key, 0, -1, withscores=True) for part in (score, member)),
    ],
}


def commands(redis):
    """Those that rebuild the database. Bytes are written as Latin-1."""
    for key in sorted(redis.keys()):
        kind = redis.type(key).decode()
        if kind == "stream":
            yield from (
                ["XADD", key, id_, *(part for pair in fields.items() for part in pair)]
                for id_, fields in redis.xrange(key)
            )
        else:
            yield READERS[kind](redis, key)


def missing_keys(commands):
    names = [key.decode().split(":")[2:] for _, key, *_ in commands if key.startswith(b"ebbtide:")]
    found = {(word, bool(parts)) for word, *parts in names}
    return [key.name for key in Key if key.redis_type != "channel" and (key.word, bool(key.parameters)) not in found]


def readings(store):
    """All that users can read of the store."""
    jobs, instances = list(store.jobs.find(finished_too=True)), store.instances.find(terminated_too=True)
    service = Service(store, OWNER)

    def whole(records, record):
        timers = {name: due.isoformat() for name, due in records.details(record.id).timers.items()}
        return {"command": None} | service.describe(record.id).as_json() | {"timers": timers}

    def log(job):
        return [[piece.stream, piece.data.decode("latin-1")] for piece in store.logs.read(job.id, None, 0).output]

    return {
        "jobs": {job.id: whole(store.jobs, job) | {"log": log(job)} for job in jobs},
        "instances": {each.id: whole(store.instances, each) for each in instances},
        "pools": store.pools.status().as_json()["pools"],
        "pool_timelines": {
            name: [each.as_json() for each in store.pools.timeline(name)] for name in store.pools.names()
        },
        "history": [each.as_json() for each in store.metrics.last_hour(store.pools.names())],
        "outputs": dict(zip(ids := [job.id for job in jobs], store.files.outputs(ids), strict=True)),
        "inputs": {id_: store.pipelines.inputs(id_, 0, 100) for id_ in ids},
        "failed": [job.id for job in service.jobs.find(Selection(states=frozenset({"failed"})), finished_too=True)],
        "tokens": [each.as_json() for each in service.tokens.find()],
        "cost": {by: service.cost.report(since="1h", by=by).as_json() for by in ("pool", "type", "name")},
    }


if __name__ == "__main__":
    [name] = sys.argv[1:]
    with private_redis() as url:
        fill(rig := Rig(SimpleNamespace(url=url)))
        # Reading the cost brings the ledger up to date, so the keys come first.
        parts = {"now": rig.now, "commands": list(commands(rig.redis)), "readings": readings(rig.store)}
        parts["agents"] = [
            {"secret": each.secret, "instance": each.instance, "seq": each.seq, "jobs": each.jobs}
            for each in rig.agents.values()
        ]
    if missing := missing_keys(parts["commands"]):
        sys.exit(f"contents.py must also make these keys: {', '.join(missing)}")
    with Path(__file__).with_name(f"format-{FORMAT}-{name}.json").open("x") as file:
        json.dump(parts, file, default=lambda data: data.decode("latin-1"), indent=1)
