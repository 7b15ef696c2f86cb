"""What the benchmarks share."""

import io
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

from ebbtide.client.submitting import prepare, send
from ebbtide.store import Store
from tests.support.deployment import Deployment


def interleaved(actions: dict, rounds: int = 200) -> dict:
    """The median milliseconds of each action."""
    times = {name: [] for name in actions}
    for _ in range(rounds):
        for name, action in actions.items():
            began = time.perf_counter()
            action()
            times[name].append(time.perf_counter() - began)
    return {name: statistics.median(each) * 1000 for name, each in times.items()}


def submit(store: Store, jobs) -> list[str]:
    return [id_ for ids in send(store, prepare(store, jobs)) for id_ in ids]


@contextmanager
def temporary_deployment() -> Iterator[Deployment]:
    with tempfile.TemporaryDirectory() as folder:
        deployment = Deployment(Path(folder))
        try:
            yield deployment
        finally:
            # It prints the services' logs, which only a failed test needs.
            with redirect_stdout(io.StringIO()):
                deployment.close()
