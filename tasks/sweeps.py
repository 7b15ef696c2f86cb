"""Reconcile and reap. One task a pool, so that one pool's error stops no other."""

from ebbtide.control.reap import reap
from ebbtide.control.reconcile import reconcile
from ebbtide.tasks.registry import Registry


def register(registry: Registry) -> None:
    registry.add("reconcile", reconcile, quiet=True)
    registry.add("reap", reap, quiet=True)
