"""Stage transitions, and the tick that finds what is due."""

from ebbtide.control.stages import fire_stages, tick
from ebbtide.tasks.registry import Registry


def register(registry: Registry) -> None:
    registry.add("stages", fire_stages, retry=registry.config.provision)
    registry.add("tick", tick, quiet=True)
