"""What the benchmarks share."""

import statistics
import time

from ebbtide.client.submitting import prepare, send
from ebbtide.store import Store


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
