"""What `describe` adds to a job or an instance, and finding either by the start of its id."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from itertools import islice

from ebbtide.errors import NotFound
from ebbtide.model.records import AttemptUsage, Delivery, Event
from ebbtide.model.resources import Shape
from ebbtide.model.units import quoted
from ebbtide.store.runtime.connection import Connection, moment
from ebbtide.store.schema.records import StoredDelivery, StoredUsage


@dataclass(frozen=True)
class Details:
    timeline: list[Event]
    #: When each stage is due.
    timers: dict[str, datetime]
    command: str | list[str] | None
    usage: list[AttemptUsage]
    deliveries: list[Delivery]


def not_found(kind: str, id_: str) -> NotFound:
    if kind == "job" and set(id_) - set("0123456789abcdef-"):
        fix = "If that is a name, `ebbtide ps -a --name NAME` gives the ids"
        return NotFound(f"no job has the id {quoted(id_)}. {fix}; records expire after `retention`")
    listing = "ps" if kind == "job" else "instances"
    return NotFound(
        f"no {kind} has the id {quoted(id_)}. `ebbtide {listing} -a` lists them; records expire after `retention`"
    )


def read_details(connection: Connection, kind: str, id_: str) -> Details:
    reply = connection.run("timelines/read", kind=kind, id=id_)
    if not reply:
        raise not_found(kind, id_)
    events = [Event(moment(at), *rest) for at, *rest in map(json.loads, reply["timeline"])]
    timers = {stage: moment(due) for stage, due in reply.get("timers", {}).items()}
    command = json.loads(reply["spec"])["command"] if "spec" in reply else None
    usage = [_usage(each, reply["shape"]) for each in reply.get("usage", ())]
    deliveries = list(map(_delivery, reply.get("deliveries", ())))
    return Details(events, timers, command, usage, deliveries)


def _delivery(raw: StoredDelivery) -> Delivery:
    return Delivery(
        raw["id"], raw["webhook"], raw.get("stage"), raw["state"], raw["tries"], moment(raw["at"]), raw["message"]
    )


def _usage(raw: StoredUsage, jobs_shape: str) -> AttemptUsage:
    asked = Shape.from_key(raw.get("shape", jobs_shape))
    return AttemptUsage(raw["attempt"], asked.memory, raw["peak_memory"], raw["cpu_ms"] / 1000)


def only_match(kind: str, prefix: str, matches: Iterable[str]) -> str:
    found = list(islice(matches, 4))
    if not found:
        raise not_found(kind, prefix)
    if len(set(found)) > 1:
        raise NotFound(f"{quoted(prefix)} starts several ids, such as {', '.join(found)}; type more of it")
    return found[0]
