"""Hands the pool's orphans to teardown."""

import logging

from ebbtide.control.listing import list_pool
from ebbtide.control.runtime import Runtime
from ebbtide.store.sweeps import Orphan

log = logging.getLogger(__name__)


def reap(
    runtime: Runtime, pool: str, *, by_operator: bool = False, dry_run: bool = False, strays_too: bool = False
) -> list[Orphan]:
    """An orphan goes in the second sweep that sees it. An operator's sweep releases the brake."""
    context = runtime.store.catalogue.context(pool)
    if context is None:
        return []
    orphans = runtime.store.sweeps.reap(
        list_pool(runtime, context), context.owner, by_operator=by_operator, dry_run=dry_run, strays_too=strays_too
    )
    for orphan in orphans:
        if orphan.instance:
            log.warning("pool %s: reaping %s as %s", pool, orphan.provider_id, orphan.instance)
    return orphans
