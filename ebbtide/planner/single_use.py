"""Planning for a pool whose instances are each made for one job. There is nothing to pack or retire."""

import sys
from collections import Counter

from ebbtide.model.config.pool import InstanceType
from ebbtide.model.instances.plan import Plan, Request, Snapshot, TriggeringJob
from ebbtide.model.instances.waiting import QueueCoverage
from ebbtide.model.resources import Shape
from ebbtide.planner.quota import usage


class SingleUseWalk:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._used = sum((usage(view.size) for view in snapshot.instances), Counter[str]())
        #: For the first waiting job of each shape, so that later ones take only what cannot help it.
        self._kept = Counter[str]()
        self._probing = {view.type for view in snapshot.instances if view.state == "requested"}
        self._at_quota = {view.type for view in snapshot.instances if view.at_quota}
        self._halted = False

    def plan(self) -> Plan:
        types = {queue.shape: InstanceType.of(queue.shape) for queue in self._snapshot.queues}
        requests, waiting = [], {}
        for _, shape, position in self._snapshot.line():
            if shape in waiting:
                continue
            if why := self._why_waiting(types[shape]):
                waiting[shape] = why
                continue
            requests.append(Request(types[shape], {}, TriggeringJob(shape, position)))
            self._used += usage(shape)
            self._probing.add(types[shape].name)
            self._halted = types[shape].name in self._snapshot.backoffs
        coverage = {shape: QueueCoverage(0, *waiting.get(shape, (None, None))) for shape in types}
        return Plan(requests, coverage=coverage, spare=self._spare())

    def _spare(self) -> set[Shape]:
        caps, taken = self._snapshot.pool.caps, self._used + self._kept
        left = {name: max(0, caps.get(name, sys.maxsize) - taken[name]) for name in ("instances", *Shape._fields)}
        has_room = left.pop("instances") and left["cpu"] and not self._halted
        return {Shape(**left)} if has_room else set()

    def _over(self, used: Counter[str], shape: Shape) -> list[str]:
        need = usage(shape)
        return [name for name, cap in self._snapshot.pool.caps.items() if need[name] and used[name] + need[name] > cap]

    def _why_waiting(self, type_: InstanceType) -> tuple[str, str] | None:
        shape, backoff = type_.shape, self._snapshot.backoffs.get(type_.name)
        if not self._snapshot.pool.within_caps(shape):
            return "no_type_fits", f"The pool's caps no longer allow {shape}. Raise them, or cancel the job."
        if over := self._over(self._used, shape):
            self._kept += usage(shape)
            return "over_quota", f"The pool is at its {' and '.join(f'max_{name}' for name in over)}."
        if self._over(self._used + self._kept, shape):
            return "behind_higher_priority", "Capacity is being kept for a job ahead of it."
        if backoff and (self._halted or backoff.waiting or type_.name in self._probing):
            # The provider counts instances of every size, so any other launch could take this job's place.
            self._halted = True
            return backoff.reason, backoff.message
        if self._halted or type_.name in self._at_quota:
            return "provider_quota", "An earlier job is waiting for the provider's quota."
        return None
