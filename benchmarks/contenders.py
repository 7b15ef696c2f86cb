"""One round of one contender, as JSON. Each runs `bash -c true` on four slots, at its best known settings."""

import json
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from benchmarks.measuring import seconds, shipped_deployment
from tests.support.waiting import until

COMMAND = ["bash", "-c", "true"]
SLOTS, JOBS, WARM_JOBS = 4, 2000, 200


def execute(_=None) -> int:
    return subprocess.run(COMMAND).returncode


def measure(one, many) -> dict:
    """Both run jobs and return their exit codes."""
    assert many(50) == [0] * 50
    codes = []
    rate = JOBS / seconds(lambda: codes.extend(many(JOBS)))
    warm = statistics.median(seconds(lambda: codes.append(one())) for _ in range(WARM_JOBS))
    assert codes == [0] * (JOBS + WARM_JOBS)
    return {"rate": rate, "warm": warm * 1000}


def ceiling() -> dict:
    with ThreadPoolExecutor(SLOTS) as threads:
        return measure(execute, lambda count: list(threads.map(execute, range(count))))


def ebbtide() -> dict:
    with shipped_deployment({"instance_types": [{"name": "four", "cpu": SLOTS, "memory": "8Gi"}]}) as (_, client):

        def one():
            return client.submit(COMMAND).wait().exit_code

        def many(count):
            return [job.exit_code for job in client.as_completed(client.submit_many([{"command": COMMAND}] * count))]

        return {"cold": seconds(one), **measure(one, many)}


@contextmanager
def _parsl(workers: int, blocks: dict):
    import parsl
    from parsl.executors import HighThroughputExecutor
    from parsl.providers import LocalProvider

    executor = HighThroughputExecutor(
        address="127.0.0.1",
        loopback_address="127.0.0.1",
        provider=LocalProvider(**blocks),
        max_workers_per_node=workers,
        cores_per_worker=0.25,
        prefetch_capacity=16 if workers > 1 else 0,
        encrypted=False,
    )
    quiet = {"usage_tracking": 0, "monitoring": None, "initialize_logging": False}
    with parsl.load(parsl.Config([executor], strategy="htex_auto_scale", strategy_period=0.1, **quiet)):
        yield parsl.python_app(_standalone())


def _standalone():
    """A function that a peer's worker can run with nothing of ours imported."""

    def run(_=None):
        import subprocess

        return subprocess.run(["bash", "-c", "true"]).returncode

    return run


def parsl() -> dict:
    # From zero, a block of four workers is scaled in again while it boots.
    with _parsl(1, {"init_blocks": 0, "min_blocks": 0, "max_blocks": SLOTS}) as app:
        cold = seconds(lambda: app().result())
    with _parsl(SLOTS, {"init_blocks": 1, "min_blocks": 1, "max_blocks": 1}) as app:
        warm = measure(lambda: app().result(), lambda count: [each.result() for each in [app() for _ in range(count)]])
    return {"cold": cold, **warm}


def dask() -> dict:
    from distributed import Client, LocalCluster

    pinned = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None, "worker_dashboard_address": None}
    pinned["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    run = _standalone()
    with (
        LocalCluster(n_workers=0, processes=True, threads_per_worker=1, **pinned) as cluster,
        Client(cluster) as client,
    ):

        def one():
            return client.submit(run, pure=False).result()

        pace = {"interval": "100ms", "wait_count": 30, "target_duration": "100ms", "maximum": SLOTS}
        cluster.adapt(minimum=0, **pace)
        cold = seconds(one)
        cluster.adapt(minimum=SLOTS, **pace)
        until(lambda: len(client.nthreads()) == SLOTS)
        return {"cold": cold, **measure(one, lambda count: client.gather(client.map(run, range(count), pure=False)))}


def hyperqueue() -> dict:
    """Its client polls once a second. So it has no latency to measure, and a last task tells when a batch ended."""
    from hyperqueue import Job, LocalCluster
    from hyperqueue.cluster import WorkerConfig

    def time_batch(count: int) -> float:
        began, batch = time.time(), Job()
        for _ in range(count):
            batch.program(COMMAND, stdout=None, stderr=None)
        batch.program(["date", "+%s.%N"], stdout="ended", stderr=None, priority=-1)
        assert client.wait_for_jobs([client.submit(batch)])
        return float(Path("ended").read_text()) - began

    with LocalCluster(worker_config=WorkerConfig(cores=SLOTS)) as cluster:
        client = cluster.client()
        time_batch(50)
        return {"rate": JOBS / time_batch(JOBS)}


CONTENDERS = {each.__name__: each for each in (ceiling, ebbtide, parsl, dask, hyperqueue)}

if __name__ == "__main__":
    print(json.dumps(CONTENDERS[sys.argv[1]]()))
