"""Fires the timers that are due."""

from ebbtide.control.failures import raise_for
from ebbtide.control.runtime import Runtime
from ebbtide.errors import Unreachable

_BATCH = 200
_LEASE = 2


def fire_stages(runtime: Runtime, pool: str) -> None:
    store = runtime.store
    errors: dict[str, Exception] = {}
    for item in store.steps.take("stages", pool, _BATCH, _LEASE):
        try:
            store.steps.fire_timer(pool, item)
        except Unreachable:
            raise
        except Exception as error:
            errors[item] = error
    if errors and (context := store.catalogue.context(pool)):
        raise_for(store, "stages", context, errors)


def tick(runtime: Runtime) -> None:
    runtime.store.steps.tick()
