"""Hands the pool's orphans to teardown."""

from ebbtide.control.listing import list_pool
from ebbtide.control.runtime import Runtime
from ebbtide.store.sweeps import Orphan


def reap(
    runtime: Runtime, pool: str, *, by_operator: bool = False, dry_run: bool = False, strays_too: bool = False
) -> list[Orphan]:
    """An orphan goes in the second sweep that sees it. An operator's sweep releases the brake."""
    context = runtime.store.catalogue.context(pool)
    if context is None:
        return []
    return runtime.store.sweeps.reap(
        list_pool(runtime, context, counted=not dry_run),
        context.owner,
        by_operator=by_operator,
        dry_run=dry_run,
        strays_too=strays_too,
    )
