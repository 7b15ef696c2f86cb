"""`ebbtide up` as it is shipped: what it costs idle, how quick the CLI is, and how it takes large batches."""

import subprocess
import sys
import time

from benchmarks.contenders import COMMAND
from benchmarks.measuring import cpu_seconds, interleaved, seconds, shipped_deployment, spread
from ebbtide.home import embedded_url
from ebbtide.store.runtime.connection import connect
from tests.support.deployment import LARGE
from tests.support.waiting import until

IDLE_FOR = 60


def cancel_time(client) -> float:
    job = client.submit(["sleep", "600"])
    until(lambda: job.state == "running")
    return seconds(lambda: job.cancel() and job.wait()) * 1000


def idle(pools: int) -> None:
    settings = {f"pool{n}": {"provider": "local", "instance_types": [LARGE]} for n in range(1, pools)}
    with shipped_deployment({"instance_types": [LARGE]}, settings) as (deployment, _):
        time.sleep(20)
        pids = [process.pid for process in deployment.processes()]
        before = sum(map(cpu_seconds, pids))
        time.sleep(IDLE_FOR)
        share = (sum(map(cpu_seconds, pids)) - before) / IDLE_FOR
        print(f"idle, {pools} pools, {len(pids)} processes: {share:.1%} of a core")


def small_things() -> None:
    with shipped_deployment({"instance_types": [LARGE]}) as (deployment, client):
        commands = {
            "ebbtide --help": lambda: deployment.cli("--help"),
            "ebbtide submit": lambda: deployment.cli("submit", "--", "true"),
            "import redis": lambda: subprocess.run([sys.executable, "-c", "import redis"], check=True),
        }
        for name, milliseconds in interleaved(commands, rounds=20).items():
            print(f"{name}, whole process: {milliseconds:.0f} ms")
        print(f"cancel to final record, ms: {spread([cancel_time(client) for _ in range(20)], 0)}")
        jobs = [{"command": COMMAND}] * 20_000
        took = seconds(lambda: list(client.as_completed(client.submit_many(jobs))))
        print(f"20,000 jobs on four slots: {len(jobs) / took:.0f} a second")


def batch(count: int, name: str, fields) -> None:
    with shipped_deployment({"max_instances": 0}) as (_, client), connect(embedded_url()) as redis:
        before = redis.info()["used_memory"]
        took = seconds(
            lambda: client.submit_many({"command": ["gzip", f"/data/{n}"], **fields(n)} for n in range(count))
        )
        memory = (redis.info()["used_memory"] - before) / count
        print(f"submit_many, {count:,} {name}: {count / took:,.0f} a second, {memory:.0f} bytes each in Redis")
        redis.flushall()


if __name__ == "__main__":
    idle(1)
    idle(200)
    small_things()
    batch(100_000, "jobs", lambda n: {})
    batch(100_000, "jobs, each with its own env", lambda n: {"env": {"N": n}})
    batch(100_000, "jobs, each with its own key", lambda n: {"key": n})
    batch(1_000_000, "jobs", lambda n: {})
