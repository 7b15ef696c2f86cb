"""One scheduling pass."""

import logging

from ebbtide import planner
from ebbtide.control.runtime import Runtime

log = logging.getLogger(__name__)


def schedule(runtime: Runtime, pool: str) -> None:
    reading = runtime.store.plans.read(pool)
    if reading is None:
        return
    plan = planner.plan(reading.snapshot)
    applied = runtime.store.plans.apply(reading, plan)
    if applied.requested:
        log.info("pool %s: requested %s", pool, ", ".join(applied.requested))
    for id_ in applied.retired:
        log.info("pool %s: retired %s (%s)", pool, id_, plan.retire[id_].reason)
