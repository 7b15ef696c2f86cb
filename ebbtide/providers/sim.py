"""The `sim` provider: instances that cost nothing and run nothing. The store's scripts play their agents."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from ebbtide.model.launch import Launch, Listed, Owner
from ebbtide.providers.base import NoCapacity, OverQuota, Provider, Teardown, Throttled


class SimProvider(Provider):
    batch_size = 200
    call_timeout = 10.0

    @property
    def place(self) -> str:
        return "the simulation"

    def prepare(self, launch: Launch) -> dict[str, Any]:
        ids = [f"{launch.key}.{n}" for n in range(launch.count)]
        return {"ids": ids, "owner": asdict(launch.owner), "pool": launch.pool, "launch": launch.id}

    def _maybe_throttle(self) -> None:
        if self.site.rng.random() < self.pool.sim.throttle_rate:
            raise Throttled("the simulated provider throttled the call (sim.throttle_rate)")

    def launch(self, request: Mapping[str, Any]) -> list[str]:
        self._maybe_throttle()
        fails = self.site.rng.random() < self.pool.sim.launch_failure_rate
        wanted = [
            Listed(id_, Owner(**request["owner"]), request["pool"], request["launch"], 0) for id_ in request["ids"]
        ]
        # Even a call that is to fail asks the ledger, since it may be the replay of one that worked.
        ids = self.site.ledger.add(wanted, 0 if fails else self.pool.sim.quota)
        if ids:
            return ids
        if fails:
            raise NoCapacity("the simulated provider had no capacity (sim.launch_failure_rate)")
        raise OverQuota(f"the simulated provider allows {self.pool.sim.quota} instances (sim.quota)")

    def listing(self, deployment: str) -> list[Listed]:
        return [each for each in self.site.ledger.read() if each.owner.deployment == deployment]

    def terminate(self, owners: Mapping[str, Owner]) -> Mapping[str, Teardown | Exception]:
        self._maybe_throttle()
        self.site.ledger.remove(owners)
        return dict.fromkeys(owners, Teardown.GONE)
