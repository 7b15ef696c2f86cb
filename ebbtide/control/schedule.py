"""One scheduling pass."""

from ebbtide import planner
from ebbtide.control.runtime import Runtime


def schedule(runtime: Runtime, pool: str) -> None:
    if reading := runtime.store.plans.read(pool):
        runtime.store.plans.apply(reading, planner.plan(reading.snapshot))
