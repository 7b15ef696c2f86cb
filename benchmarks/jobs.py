"""Real jobs on the local provider, with every write synced to disk."""

import statistics
import time

from benchmarks.measuring import temporary_deployment
from tests.support.deployment import LARGE
from tests.support.waiting import until


def seconds(action) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def cancel_time(client) -> float:
    job = client.submit(["sleep", "600"])
    until(lambda: job.state == "running")
    return seconds(lambda: job.cancel() and job.wait())


def main() -> None:
    with temporary_deployment() as deployment:
        client = deployment.up({"instance_types": [LARGE], "max_instances": 1}, sweeps={})
        command = ["bash", "-c", "true"]
        print(f"first result from zero instances: {seconds(lambda: client.submit(command).wait()):.2f} s")
        warm = [seconds(lambda: client.submit(command).wait()) for _ in range(200)]
        print(f"warm submit to result: {statistics.median(warm) * 1000:.1f} ms")
        took = seconds(lambda: list(client.as_completed(client.submit_many([{"command": command}] * 2000))))
        print(f"2,000 jobs on four slots: {2000 / took:.0f} a second")
        cancels = [cancel_time(client) for _ in range(20)]
        print(
            f"cancel to final record: {statistics.median(cancels) * 1000:.0f} ms, at most {max(cancels) * 1000:.0f} ms"
        )


if __name__ == "__main__":
    main()
