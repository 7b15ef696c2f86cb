"""Reading and overriding the state of pools."""

import json
from collections.abc import Mapping
from dataclasses import fields
from typing import Any, Literal

from ebbtide.errors import NotFound
from ebbtide.model.cost import BudgetStatus, rounded
from ebbtide.model.fields import unknown
from ebbtide.model.instances.waiting import LaunchBackoff, QueueCoverage
from ebbtide.model.launch import Obstacle
from ebbtide.model.records import Event
from ebbtide.model.resources import Shape
from ebbtide.model.status import STUCK_AFTER, STUCK_FAILURES, Failure, PoolStatus, Process, Status
from ebbtide.store.runtime.connection import Connection, moment
from ebbtide.store.schema.keys import Key
from ebbtide.store.schema.records import StoredFailure, StoredPool

Pauser = Literal["operator", "down"]


def is_stuck(failure: StoredFailure | None, now: int) -> bool:
    if not failure:
        return False
    return failure["count"] >= STUCK_FAILURES or now - failure.get("since", now) > STUCK_AFTER * 1000


def backoffs(state: StoredPool, now: int) -> dict[str, LaunchBackoff]:
    return {
        name: LaunchBackoff(
            each["reason"],
            each["message"],
            waiting=each["ends_at"] > now,
            ceiling=each.get("ceiling"),
            needs_boot="until_boot" in each or each["reason"] in ("boot_failed", "cannot_start"),
        )
        for name, each in state["setbacks"].items()
    }


def _failures(stored: dict[str, str], stuck_at: int | None = None) -> list[Failure]:
    failures = {item: json.loads(text) for item, text in sorted(stored.items())}
    return [
        Failure(item, each["count"], each["reason"], each["message"])
        for item, each in failures.items()
        if stuck_at is None or is_stuck(each, stuck_at)
    ]


def _unserved(raw: dict[str, Any], processes: list[Process]) -> str | None:
    if not any(process.role == "worker" for process in processes):
        return "No worker is running. Run `ebbtide up`."
    host = raw["state"].get("host")
    if raw["is_local"] and not host:
        return "No worker offers its host to this `local` pool. Run one with the provision queue and no --no-local."
    if raw["is_local"] and not any(process.host == host for process in processes):
        return (
            f"The pool's instances are on host {host}, where no worker runs. Start one there or, if the host "
            "is gone, run `ebbtide terminate --forget` on them."
        )
    return None


def _budget(raw: dict[str, Any]) -> BudgetStatus:
    return BudgetStatus(raw["amount"], raw["per"], rounded(raw["spent"]), moment(raw["ends_at"]))


def _pool_status(name: str, raw: dict[str, Any], processes: list[Process], now: int) -> PoolStatus:
    state: StoredPool = raw["state"]
    return PoolStatus(
        name=name,
        queued=raw["queued"],
        running=raw["running"],
        counters={counter: int(value) for counter, value in raw["counters"].items()},
        lengths={Shape.from_key(key): length for key, length in raw["lengths"].items()},
        coverage={Shape.from_key(key): QueueCoverage(**json.loads(text)) for key, text in raw["coverage"].items()},
        backoffs=backoffs(state, now),
        launch_failures=_failures(raw["launch_failures"]),
        stuck=_failures(raw["teardown_failures"], stuck_at=now),
        callback_error=json.loads(raw["callback_failure"])["message"] if "callback_failure" in raw else None,
        # That one is for released clients. `budget` says the same, and is never late.
        reports={name: message for name, message in state["reports"].items() if name != "over_budget"},
        overrides=state["overrides"],
        paused=state.get("paused", "budget") != "budget",
        removed="removed" in state,
        host=state.get("host"),
        unserved=_unserved(raw, processes),
        single_use=raw["single_use"],
        obstacles=[Obstacle(**json.loads(text)) for text in sorted(raw["obstacles"])],
        owed=raw["owed"],
        unread_shapes=raw["unread_shapes"],
        stalled_for=(now - state.get("stalled_since", now)) / 1000,
        budget=_budget(raw["budget"]) if "budget" in raw else None,
        cost_today=rounded(raw["cost_today"]) if "cost_today" in raw else None,
    )


class Pools:
    def __init__(self, connection: Connection, by: str | None = None) -> None:
        """`by` is the named token that timelines give as the operator."""
        self._connection = connection
        self._who = f"Token {by}" if by else "An operator"

    def names(self) -> list[str]:
        """Removed pools are included for as long as they have jobs or instances."""
        return sorted(self._connection.run("pools/read_catalogue")["pools"])

    def check(self, name: str) -> None:
        if name not in (names := self.names()):
            raise NotFound(unknown("pool", name, names))

    def status(self) -> Status:
        reply = self._connection.run("pools/read_status")
        processes = [
            Process(**{field.name: each[field.name] for field in fields(Process) if each.get(field.name)})
            for each in sorted(reply["processes"], key=lambda each: each["id"])
        ]
        flower = next((each.url for each in processes if each.role == "flower"), None)
        processes = [each for each in processes if each.role != "flower"]
        pools = {name: _pool_status(name, raw, processes, reply["now"]) for name, raw in sorted(reply["pools"].items())}
        return Status(pools, processes, reply.get("fingerprint"), reply["redis_is_full"], flower)

    def override(self, name: str, limits: Mapping[str, float]) -> None:
        changes = " and ".join(f"{limit} to {value}" for limit, value in limits.items())
        self._change(name, overrides=limits, note=("overridden", f"{self._who} set {changes}."))

    def reset(self, name: str) -> None:
        self._change(name, reset=True, note=("reset", f"{self._who} reset its limits."))

    def pause(self, name: str, by: Pauser) -> None:
        self._change(name, pause=by, note=("paused", f"{self._who} paused it.") if by == "operator" else None)

    def resume(self, name: str, paused_by: Pauser) -> None:
        """An operator ends any pause; "down" ends only the one that `down` began."""
        note = ("resumed", f"{self._who} resumed it.") if paused_by == "operator" else None
        self._change(name, resume=paused_by, note=note)

    def timeline(self, name: str) -> list[Event]:
        self.check(name)
        with self._connection.translated():
            events = self._connection.execute("LRANGE", self._connection.key(Key.pool_timeline, name), "0", "-1")
        return [Event(moment(at), *rest) for at, *rest in map(json.loads, events)]

    def report(self, name: str, reason: str, message: str | None) -> None:
        """Shows the message in `status`. None takes it away."""
        self._connection.run("pools/report", pool=name, reason=reason, message=message)

    def _change(self, name: str, **change: Any) -> None:
        if not self._connection.run("pools/change", pool=name, **change):
            self.check(name)
