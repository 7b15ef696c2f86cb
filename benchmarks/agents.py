"""How many agents one gateway keeps alive. They speak the real protocol, from one event loop, and run nothing."""

import asyncio
import itertools
import json
import resource
import sys
import time
from contextlib import suppress

from benchmarks.measuring import cpu_seconds
from ebbtide.agent.transport.http import Gateway, Reply, parse_reply
from tests.support.deployment import temporary_deployment

#: Longer than `lost_after`, whose quarter is the default heartbeat.
LOST_AFTER, WATCHED_FOR = 40, 50


async def play(boot: dict, provider_id: str, gaps: list[float]) -> None:
    gateway, streams = Gateway(boot, f"secret-{provider_id}"), None

    async def exchange(request: bytes) -> Reply:
        reader, writer = streams
        writer.write(request)
        data, reply = b"", None
        while reply is None:
            part = await reader.read(65536)
            data += part
            reply = parse_reply(data, closed=not part)
        return reply

    async def join() -> dict:
        """In a crowd of new connections the gateway turns some away, and a real agent tries again too."""
        nonlocal streams
        request = {"launch": boot["launch"], "token": boot["token"], "provider_id": provider_id}
        while True:
            streams = await asyncio.open_connection(*boot["gateway"].removeprefix("http://").split(":"))
            with suppress(ConnectionError):
                reply = await exchange(gateway.encode("join", request | {"run": "1", "address": "", "workdir": ""}))
                if reply.status not in (0, 503):
                    assert reply.status == 200, reply
                    return reply.body
            streams[1].close()
            await asyncio.sleep(0.2)

    joined = await join()
    sync = {"instance": joined["instance"], "run": "1", "ready": True, "attempts": {}}
    try:
        for seq in itertools.count(1):
            began = time.monotonic()
            reply = await exchange(gateway.encode("sync", sync | {"seq": seq, "wait": joined["settings"]["heartbeat"]}))
            assert reply.status == 200 and not reply.body.get("leave"), reply
            gaps.append(time.monotonic() - began)
    finally:
        streams[1].close()


async def watch(deployment, count: int) -> None:
    agents, seen, gaps = [], set(), []
    while len(agents) < count:
        for file in set(deployment.folder.glob("*.launch")) - seen:
            seen.add(file)
            boot = json.loads(file.read_text())
            agents += (asyncio.create_task(play(boot, id_, gaps)) for id_ in boot["ids"])
            await asyncio.sleep(0.1)
        await asyncio.sleep(0.1)
    while (await asyncio.to_thread(deployment.pool))["by_state"]["idle"] < count:
        assert not [agent.result() for agent in agents if agent.done()]
        await asyncio.sleep(1)
    processes = {"gateway": deployment.services["gateway"].pid, "Redis": deployment.redis.process.pid}
    before = {name: cpu_seconds(pid) for name, pid in processes.items()}
    gaps.clear()
    await asyncio.sleep(WATCHED_FOR)
    load = ", ".join(f"{name} {(cpu_seconds(pid) - before[name]) / WATCHED_FOR:.0%}" for name, pid in processes.items())
    alive = sum(not agent.done() for agent in agents), deployment.pool()["by_state"]["idle"]
    print(
        f"{count:,} agents: {min(alive):,} alive after {WATCHED_FOR} s; "
        f"longest silence {max(gaps):.1f} s; of a core: {load}"
    )
    for agent in agents:
        agent.cancel()


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    for count in map(int, sys.argv[1:] or (1000, 10_000)):
        with temporary_deployment() as deployment:
            (deployment.folder / "paper").mkdir()
            pool = {
                "provider": "paper",
                "paper": {"folder": str(deployment.folder / "paper")},
                "lost_after": f"{LOST_AFTER}s",
            }
            deployment.up(pool | {"min_idle": count, "max_instances": count}, sweeps={})
            asyncio.run(watch(deployment, count))
