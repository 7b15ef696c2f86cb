"""Asks the provider of a single-use pool how its attempts are going."""

from ebbtide.control.failures import raise_for
from ebbtide.control.runtime import Runtime
from ebbtide.providers.base import SingleUseProvider

#: Two at once do no harm, so a dead worker's turn need not last as long as a call could.
_LEASE = 10


def observe(runtime: Runtime, pool: str) -> None:
    store = runtime.store
    context = store.catalogue.context(pool)
    if context is None:
        return
    for item in store.steps.take("observe", pool, 1, _LEASE):
        try:
            provider = runtime.provider(context)
            seen = provider.observe(context.owner, pool) if isinstance(provider, SingleUseProvider) else {}
            place = provider.place
        except Exception as error:
            runtime.note_error(context, error)
            raise_for(store, "observe", context, {item: error})
        else:
            store.single_use.observed(pool, place, seen)
