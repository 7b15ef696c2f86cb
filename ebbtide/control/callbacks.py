"""Sends the pool's callbacks that are due to the application's broker, at least once."""

from ebbtide.control.failures import raise_for
from ebbtide.control.runtime import Runtime

_BATCH = 50
_LEASE = 30


def send_callbacks(runtime: Runtime, pool: str) -> None:
    store = runtime.store
    errors: dict[str, Exception] = {}
    broker_error: Exception | None = None
    for id_ in store.steps.take("callbacks", pool, _BATCH, _LEASE):
        callback = store.callbacks.read(id_)
        try:
            # A broker that has just timed out would do so for each of the rest.
            if broker_error:
                raise broker_error
            if callback:
                runtime.send(callback)
        except Exception as error:
            errors[id_] = broker_error = error
        else:
            store.callbacks.sent(pool, id_)
    if errors and (context := store.catalogue.context(pool)):
        raise_for(store, "callbacks", context, errors)
