"""Reading a snapshot for the planner, and applying its plan."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from itertools import zip_longest
from typing import Any, NamedTuple

from ebbtide.model.config.pool import Pool
from ebbtide.model.instances.plan import InstanceView, Plan, Queue, Rank, Request, Snapshot, TriggeringJob
from ebbtide.model.resources import Shape
from ebbtide.store.pools import backoffs, is_stuck
from ebbtide.store.pools.catalogue import parse_pool
from ebbtide.store.pools.instance_types import usable_sizes
from ebbtide.store.runtime.connection import Connection, chunks, present
from ebbtide.store.scheduling.line import Lookahead, rank_of

#: The overrides that the planner must keep to.
_LIMITS = ("min_idle", "max_instances")


class VersionedSnapshot(NamedTuple):
    pool: str
    snapshot: Snapshot
    #: Lets the store tell what has changed since.
    version: dict[str, Any]


class Applied(NamedTuple):
    requested: list[str]
    retired: list[str]


def _view(raw: dict[str, Any], now: int) -> InstanceView:
    plan = json.loads(raw.get("plan", "{}"))
    return InstanceView(
        id=raw["id"],
        type=raw["type"],
        state=raw["state"],
        size=Shape(**raw["size"]),
        free=Shape(**raw["free"]),
        starts_left=raw.get("starts_left"),
        draining=raw["draining"],
        silent=raw.get("silent", False),
        retrying=raw["retrying"],
        stuck=is_stuck(raw.get("failure"), now),
        withdrawable=raw["withdrawable"],
        allotted={Shape.from_key(key): count for key, count in plan.get("allotted", {}).items()},
        was_in_the_way="aside" in plan,
        auto_held_since=raw.get("auto_held_since"),
        at_quota=raw["at_quota"],
        has_attempts=raw["has_attempts"],
    )


def _queue(key: str, raw: dict[str, Any], horizon: Rank | None) -> Queue:
    ranks = map(rank_of, raw["front"][::2], raw["front"][1::2])
    # Jobs of shapes that were not read stand before the later ones.
    return Queue(Shape.from_key(key), raw["length"], [rank for rank in ranks if not horizon or rank < horizon])


def _by_key(allotted: dict[Shape, int]) -> dict[str, int]:
    return {shape.key: count for shape, count in allotted.items()}


def _rank(rank: Rank | None) -> dict[str, int] | None:
    return rank and {"score": rank.negated_priority, "seq": rank.seq}


def _trigger(trigger: TriggeringJob | None) -> dict[str, Any] | None:
    return trigger and {"shape": trigger.shape.key, "position": trigger.position}


def _request(request: Request) -> dict[str, Any]:
    return present(
        type=request.type.name,
        size=request.type.shape._asdict(),
        price=request.type.price,
        allotted=_by_key(request.allotted),
        trigger=_trigger(request.trigger),
        aside=_rank(request.in_the_way_of),
    )


def _parts(plan: Plan) -> Iterator[dict[str, Any]]:
    """At least one. Each is small enough for one script."""
    instances = (
        (id_, present(allotted=_by_key(plan.allotted.get(id_, {})), aside=_rank(plan.in_the_way_of.get(id_))))
        for id_ in plan.in_the_way_of | plan.allotted
    )
    retire = ((id_, present(reason=why, trigger=_trigger(trigger))) for id_, (why, trigger) in plan.retire.items())
    parts = zip_longest(chunks(instances), chunks(map(_request, plan.requests)), chunks(retire), fillvalue=())
    for allotments, requests, retirements in list(parts) or [((), (), ())]:
        yield {"instances": dict(allotments), "requests": requests, "retire": dict(retirements)}


class Plans:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def lookahead(self, name: str) -> Lookahead:
        return Lookahead(self._connection, name)

    def read(self, name: str, lookahead: Lookahead | None = None) -> VersionedSnapshot | None:
        shapes = [shape.key for shape in lookahead.shapes] if lookahead else []
        reply = self._read_pages(name, shapes)
        if reply is None:
            return None
        beyond = reply.get("beyond")
        horizon = beyond and (lookahead.horizon if lookahead else Rank(beyond["score"], beyond["seq"]))
        queues = (_queue(key, raw, horizon) for key, raw in sorted(reply["queues"].items()))
        state, now, pool = reply["state"], reply["now"], parse_pool(reply["config"])
        if limits := {name: value for name, value in state["overrides"].items() if name in _LIMITS}:
            # Built anew, since a copy would carry the cached caps along.
            pool = Pool.model_construct(**{key: getattr(pool, key) for key in Pool.model_fields} | limits)
        if "types" in state:
            pool = pool.with_sizes(usable_sizes(state["types"]))
        snapshot = Snapshot(
            pool=pool,
            queues=[queue for queue in queues if queue.front],
            instances=sorted((_view(raw, now) for raw in reply["instances"]), key=lambda view: view.id),
            backoffs=backoffs(state, now),
            closed=not reply["is_open"],
            needs_an_instance=reply["has_recorders"],
            is_partial=horizon is not None,
        )
        return VersionedSnapshot(name, snapshot, reply["version"])

    def _read_pages(self, name: str, shapes: list[str]) -> Any:
        """Instances are read before queues. A job that starts in between makes a plan launch less, never more."""
        views: dict[str, Any] = {}
        place: dict[str, Any] = {"sizes": {}}
        epoch = None
        while reply := self._connection.run("scheduling/snapshot", pool=name, shapes=shapes, **place):
            views |= {raw["id"]: raw for raw in reply["instances"]}
            epoch = reply["version"]["epoch"] if epoch is None else epoch
            if "cursor" not in reply:
                return reply | {"instances": views.values(), "version": reply["version"] | {"epoch": epoch}}
            place = {"cursor": reply["cursor"], "sizes": reply["sizes"]}
        return None

    def apply(self, read: VersionedSnapshot, plan: Plan) -> Applied:
        """Does what is still right, and asks for another pass if anything was not."""
        applied, version = Applied([], []), read.version
        start = {
            "coverage": {shape.key: present(**asdict(coverage)) for shape, coverage in plan.coverage.items()},
            # As jobs start, others move up that no pass has seen.
            "contended": plan.contended or read.snapshot.is_partial,
            "release": plan.release,
        }
        for number, part in enumerate(_parts(plan)):
            first = None if number else start
            reply = self._connection.run("scheduling/apply_plan", pool=read.pool, version=version, start=first, **part)
            if not reply:
                break
            applied.requested.extend(reply["requested"])
            applied.retired.extend(reply["retired"])
            version = version | {"epoch": reply["epoch"]}
        return applied
