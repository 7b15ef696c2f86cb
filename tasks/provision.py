"""Launches."""

from ebbtide.control.provision import provision
from ebbtide.tasks.registry import Registry


def register(registry: Registry) -> None:
    registry.add("provision", provision, retry=registry.config.provision)
