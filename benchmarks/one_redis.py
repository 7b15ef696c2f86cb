"""How many jobs a second fill one Redis. Stand-ins for agents call the store directly, and end each job at once."""

import asyncio
import itertools
import json
import time

from benchmarks.measuring import cpu_seconds, submit
from ebbtide.model.protocol import Join, Sync
from ebbtide.store.agents import Agents
from ebbtide.store.runtime.pipeline import Pipeline
from tests.support.deployment import temporary_deployment
from tests.support.waiting import until

AGENTS, JOBS = 50, 30_000
SUCCESS = {"started_ago": 1, "result": {"kind": "exited", "message": "It ended.", "ago": 0, "exit_code": 0}}


async def work(agents: Agents, boot: dict, provider_id: str) -> int:
    """Until the queue is empty. Returns how many jobs it ended."""
    secret, seqs, ended, orders = f"secret-{provider_id}", itertools.count(1), 0, []
    request = Join(launch=boot["launch"], token=boot["token"], provider_id=provider_id, run="1", address="", workdir="")
    instance = (await agents.join(secret, request))["instance"]
    while True:
        attempts = {order["id"]: SUCCESS for order in orders}
        reply = await agents.sync(
            secret, Sync(instance=instance, run="1", seq=next(seqs), ready=True, attempts=attempts)
        )
        ended += len(orders)
        if not (orders := reply["start"]):
            return ended


def launched(deployment) -> list[tuple[dict, str]]:
    boots = [json.loads(file.read_text()) for file in deployment.folder.glob("*.launch")]
    return [(boot, id_) for boot in boots for id_ in boot["ids"]]


async def work_off(deployment) -> int:
    agents = Agents(Pipeline(deployment.store.connection).run)
    return sum(await asyncio.gather(*(work(agents, *each) for each in launched(deployment))))


def saturate(slots: int) -> None:
    with temporary_deployment() as deployment:
        (deployment.folder / "paper").mkdir()
        pool = {"provider": "paper", "paper": {"folder": str(deployment.folder / "paper")}, "lost_after": "5m"}
        pool |= {"instance_types": [{"name": "any", "cpu": slots, "memory": "8Gi"}]}
        deployment.up(pool | {"min_idle": AGENTS, "max_instances": AGENTS}, sweeps={})
        until(lambda: deployment.pool()["by_state"]["booting"] == AGENTS)
        redis, pid = deployment.store.connection.redis, deployment.redis.process.pid
        memory, cpu, began = redis.info()["used_memory"], cpu_seconds(pid), time.monotonic()
        submit(deployment.store, [{"command": "true"}] * JOBS)
        assert asyncio.run(work_off(deployment)) == JOBS
        took, cpu = time.monotonic() - began, cpu_seconds(pid) - cpu
        print(
            f"{slots} jobs to a sync: {JOBS / took:,.0f} a second, with Redis at {cpu / took:.0%} of a core; "
            f"{(redis.info()['used_memory'] - memory) / JOBS:,.0f} bytes for each finished job"
        )


if __name__ == "__main__":
    saturate(1)
    saturate(8)
