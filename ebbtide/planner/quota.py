"""What may still be launched, and which instances must go to make room for more."""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from ebbtide.model.config.pool import InstanceType
from ebbtide.model.instances.plan import Snapshot
from ebbtide.model.instances.waiting import LaunchBackoff
from ebbtide.model.resources import Shape
from ebbtide.planner.capacity import InstanceCapacity


@lru_cache(maxsize=1024)
def usage(size: Shape) -> Counter[str]:
    """What one instance counts against the caps. The result is shared, so it must not be changed."""
    return +Counter({"instances": 1, **size._asdict()})


def fewest_to_free(shortfall: Counter[str], candidates: Iterable[InstanceCapacity]) -> list[InstanceCapacity]:
    """The earliest candidates that cover as much of the shortfall as can be, with none to spare."""
    chosen, freed, missing = [], Counter[str](), shortfall
    for instance in candidates:
        if not missing:
            break
        if not missing.keys().isdisjoint(usage(instance.size)):
            chosen.append(instance)
            freed += usage(instance.size)
            missing = shortfall - freed
    for instance in reversed(chosen[:-1]):
        if shortfall - (freed - usage(instance.size)) == shortfall - freed:
            chosen.remove(instance)
            freed -= usage(instance.size)
    return chosen


class Quota:
    def __init__(self, snapshot: Snapshot) -> None:
        self._caps = snapshot.pool.caps
        self._backoffs = snapshot.backoffs
        #: By what exists, what is to be launched, and what is kept for waiting jobs.
        self._used = Counter[str]()
        #: What is on its way out and promised to no job. Nothing waits for a stuck teardown.
        self._freeing = Counter[str]()
        self._probing: set[str] = set()
        #: A job waits for the provider's quota or is probing it, and any other launch could take that quota.
        self.halted = False
        for size, count in Counter(view.size for view in snapshot.instances).items():
            self._used.update({name: amount * count for name, amount in usage(size).items()})
        for view in snapshot.instances:
            if view.state == "terminating" and not view.stuck:
                self._freeing += usage(view.size)
            backoff = self._backoffs.get(view.type)
            if view.state == "requested" or (view.state == "booting" and backoff and backoff.needs_boot):
                self._probing.add(view.type)
            self.halted |= view.state == "requested" and self._is_at_quota(view.type)

    def _is_at_quota(self, name: str) -> bool:
        return name in self._backoffs and self._backoffs[name].ceiling is not None

    def backoff(self, type_: InstanceType) -> LaunchBackoff | None:
        """The type's backoff, unless it is time for a probe."""
        backoff = self._backoffs.get(type_.name)
        return backoff if backoff and (backoff.waiting or type_.name in self._probing) else None

    def is_backing_off(self, type_: InstanceType) -> bool:
        backoff = self.backoff(type_)
        return backoff is not None and backoff.ceiling is None

    def over_caps(self, type_: InstanceType) -> Counter[str]:
        """By how much one more instance would pass our own caps."""
        need = usage(type_.shape)
        return +Counter({name: self._used[name] + need[name] - cap for name, cap in self._caps.items() if need[name]})

    def excess(self, type_: InstanceType) -> Counter[str]:
        """By how much one more instance would pass our caps or the provider's quota."""
        excess, backoff = self.over_caps(type_), self.backoff(type_)
        if backoff and backoff.ceiling is not None:
            excess |= Counter(instances=self._used["instances"] + 1 - backoff.ceiling)
        return excess

    def allows(self, type_: InstanceType) -> bool:
        return not (self.halted or self.is_backing_off(type_) or self.excess(type_))

    def launch(self, type_: InstanceType) -> None:
        self._used += usage(type_.shape)
        self._probing.add(type_.name)
        self.halted |= self._is_at_quota(type_.name)

    def overrun(self) -> Counter[str]:
        """What must still go because a cap was lowered."""
        return Counter({name: self._used[name] - cap for name, cap in self._caps.items()}) - self._freeing

    def shortfall(self, type_: InstanceType) -> Counter[str]:
        """What must still go before one more instance fits."""
        return self.excess(type_) - self._freeing

    def expect(self, leaving: Iterable[InstanceCapacity]) -> None:
        for instance in leaving:
            self._freeing += usage(instance.size)

    def promise(self, type_: InstanceType) -> None:
        """Keeps room for one instance: what is being freed first, and the rest from what is free now."""
        self.halted |= self.excess(type_) != self.over_caps(type_)
        need = usage(type_.shape)
        self._used += need - self._freeing
        self._freeing -= need
