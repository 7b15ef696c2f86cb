"""Scheduling passes. They need no retry: each starts from the records, and a change sends another."""

from ebbtide.control.schedule import schedule
from ebbtide.tasks.registry import Registry


def register(registry: Registry) -> None:
    registry.add("schedule", schedule, quiet=True)
