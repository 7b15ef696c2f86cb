"""1,000 one-instance jobs on the EC2 stand-in, with the documented rate limits enforced and booting off."""

import io
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path

from tests.support.deployment import Deployment
from tests.support.ec2 import StandIn
from tests.support.waiting import until

JOBS = 1000


def measure(name: str, submit) -> None:
    with tempfile.TemporaryDirectory() as folder:
        deployment, stand_in = Deployment(Path(folder)), StandIn()
        region = stand_in.region
        try:
            deployment.env |= stand_in.environment
            client = deployment.up(stand_in.pool() | {"max_instances": 2 * JOBS}, sweeps={})
            began = time.monotonic()
            submit(client)
            until(lambda: deployment.pool()["by_state"]["booting"] >= JOBS)
            launched = time.monotonic()
            deployment.cli("down", "-y", "default")
            print(
                f"{name}: {len(region.instances)} instances in {launched - began:.1f} s and "
                f"{region.count('RunInstances')} calls; down took {time.monotonic() - launched:.1f} s and "
                f"{region.count('TerminateInstances')} terminate calls; "
                f"{region.throttled} calls throttled, {len(region.leftovers())} left"
            )
        finally:
            with redirect_stdout(io.StringIO()):
                deployment.close()
            stand_in.close()


if __name__ == "__main__":
    measure("as one batch", lambda client: client.submit_many([{"command": "true"}] * JOBS))
    measure("one by one", lambda client: [client.submit("true") for _ in range(JOBS)])
