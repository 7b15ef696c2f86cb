"""The `sim` provider's ledger, and what the simulator needs to drive a deployment with no Celery."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass

from ebbtide.model.launch import Listed, Owner
from ebbtide.store.runtime.connection import Connection
from ebbtide.store.schema.keys import Key


@dataclass(frozen=True)
class SimStep:
    #: Each task that was sent since the last step or is due, with its pool.
    tasks: list[tuple[str, str]]
    #: When the next step falls due, in seconds, if any does.
    next_due: float | None
    #: Over all pools: `queued`, `running`, instances by state, and `held_empty`.
    gauges: dict[str, int]
    #: Instances beyond `min_idle`.
    surplus: int


class SimLedger:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def add(self, instances: list[Listed], quota: int | None) -> list[str]:
        """Adds as many of one launch as its pool's quota allows. A repeat returns the same ids."""
        return list(self._connection.run("sim/add", instances=list(map(asdict, instances)), quota=quota))

    def read(self) -> list[Listed]:
        # A script would block Redis for 75 ms to encode 10,000 of them.
        with self._connection.translated():
            ledger = self._connection.execute("HVALS", self._connection.key(Key.sim_instances))
        now = self._connection.now()
        return [
            Listed(
                each["provider_id"],
                Owner(**each["owner"]),
                each["pool"],
                each["launch"],
                (now - each["at"]) / 1000,
            )
            for each in map(json.loads, sorted(ledger))
        ]

    def remove(self, owners: Mapping[str, Owner]) -> None:
        self._connection.run("sim/remove", owners={id_: asdict(owner) for id_, owner in owners.items()})

    def step(self) -> SimStep:
        """Takes the place of Celery and the tick."""
        reply = self._connection.run("sim/step")
        tasks = [tuple(name.split(":")) for name in sorted(reply["tasks"])]
        return SimStep(
            tasks, reply["next_due"] / 1000 if "next_due" in reply else None, reply["gauges"], reply["surplus"]
        )
