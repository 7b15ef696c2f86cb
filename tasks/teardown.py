"""Teardowns. They are retried for as long as it takes."""

from ebbtide.control.teardown import teardown
from ebbtide.tasks.registry import Registry


def register(registry: Registry) -> None:
    registry.add("teardown", teardown, retry=registry.config.teardown)
