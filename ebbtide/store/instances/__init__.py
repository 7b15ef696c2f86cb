"""Reading instances, and what operators do to them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from ebbtide.errors import BadInput, NotFound
from ebbtide.model.cost import rounded
from ebbtide.model.instances.record import InstanceRecord
from ebbtide.model.jobs.selection import Selection
from ebbtide.model.units import quoted, to_millis
from ebbtide.store.pools import is_stuck
from ebbtide.store.runtime.connection import Connection, chunks, moment
from ebbtide.store.schema.keys import Key
from ebbtide.store.schema.records import StoredFailure, StoredInstance
from ebbtide.store.timelines import Details, not_found, only_match, read_details

ID_PREFIX = "in-"
LAUNCH_PREFIX = "la-"
_ID_LENGTH = 17

Verb = Literal["release", "drain", "terminate", "forget", "retire_unused"]


@dataclass(frozen=True)
class Leaving:
    """An instance in teardown."""

    id: str
    provider_id: str
    place: str
    #: The id of the other store whose tag it carries, if it is a stray.
    stray_of: str | None
    #: It has no agent, and its attempt may have output that is not saved yet.
    has_output: bool
    reason: str
    #: Those that it still has, or the one that it was made for.
    jobs: list[str]


def _jobs(raw: StoredInstance) -> list[str]:
    return sorted(attempt["job"] for attempt in raw["attempts"].values())


def _cost(raw: StoredInstance, now: int) -> float | None:
    if "billed_from" not in raw:
        return None
    return rounded(raw["price"] * (raw.get("terminated_at", now) - raw["billed_from"]) / 3_600_000)


def instance_record(raw: StoredInstance, now: int, failure: StoredFailure | None = None) -> InstanceRecord:
    """`failure` is that of its launch or its teardown."""
    message = raw["message"]
    if failure and failure["count"]:
        step = "Its launch" if raw["state"] == "requested" else "Teardown"
        message += f" {step} has failed {failure['count']} times: {failure['message']}"
    return InstanceRecord(
        id=raw["id"],
        pool=raw["pool"],
        type=raw["type"],
        state=raw["state"],
        reason=raw["reason"],
        message=message,
        provider_id=raw.get("provider_id"),
        address=raw.get("address"),
        workdir=(raw["state"] == "held" and raw.get("job_folder")) or raw.get("workdir"),
        held_until=moment(raw["held_until"]) if "held_until" in raw else None,
        jobs=_jobs(raw),
        draining="drain" in raw or "doom" in raw,
        stuck=raw["state"] == "terminating" and is_stuck(failure, now),
        place=raw.get("place"),
        created_at=moment(raw["created_at"]),
        launched_at=moment(raw["launched_at"]) if "launched_at" in raw else None,
        terminated_at=moment(raw["terminated_at"]) if "terminated_at" in raw else None,
        price=raw.get("price"),
        cost=_cost(raw, now),
        launch=raw["launch"],
    )


class Instances:
    def __init__(self, connection: Connection, by: str | None = None) -> None:
        """`by` is the named token that timelines give as the operator."""
        self._connection, self._by = connection, by

    def ids(self, *, terminated_too: bool = False) -> list[str]:
        key = self._connection.key
        redis: Any = self._connection.redis
        pools = self._connection.run("pools/read_catalogue")["pools"]
        with self._connection.translated():
            ids = {id_ for pool in pools for id_ in redis.smembers(key(Key.instances, pool))}
            if terminated_too:
                ids.update(id_ for id_, _ in redis.zscan_iter(key(Key.terminated), count=5000))
        return sorted(id_.decode() for id_ in ids)

    def get_many(self, ids: Iterable[str]) -> list[InstanceRecord]:
        """Oldest first. Leaves out ids that no instance has."""
        replies = (self._connection.run("instances/read", ids=chunk) for chunk in chunks(ids))
        records = [
            instance_record(each["instance"], reply["now"], each.get("launch_failure") or each.get("teardown_failure"))
            for reply in replies
            for each in reply["items"]
        ]
        return sorted(records, key=lambda record: record.created_at)

    def find(self, *, terminated_too: bool = False) -> list[InstanceRecord]:
        records = self.get_many(self.ids(terminated_too=terminated_too))
        return [record for record in records if terminated_too or record.state != "terminated"]

    def page(self, selection: Selection, limit: int, cursor: str) -> tuple[list[InstanceRecord], str | None]:
        """By id, with the cursor of the next page. A page can be short."""
        terminated_too = not selection.states or "terminated" in selection.states
        ids = [id_ for id_ in self.ids(terminated_too=terminated_too) if id_ > cursor]
        records = sorted(self.get_many(ids[:limit]), key=lambda record: record.id)
        found = [each for each in records if selection.matches(each.state, each.pool, {})]
        return found, ids[limit - 1] if len(ids) > limit else None

    def get(self, id_: str) -> InstanceRecord:
        for record in self.get_many([id_]):
            return record
        raise not_found("instance", id_)

    def resolve(self, prefix: str) -> str:
        """The id of the only instance that starts with `prefix`."""
        matches = (id_ for id_ in self.ids(terminated_too=True) if prefix and id_.startswith(prefix))
        return only_match("instance", prefix, matches)

    def of_launch(self, prefix: str) -> str:
        """The id of an instance that the launch still waits for, or else of its first, which is named after it."""
        reply = self._connection.run("launches/read", id=prefix)
        for each in reply["instances"] if reply else ():
            return str(each["id"])
        try:
            return self.resolve(prefix.replace(LAUNCH_PREFIX, ID_PREFIX, 1)[:_ID_LENGTH])
        except NotFound:
            raise NotFound(f"no launch has the id {quoted(prefix)}; records expire after `retention`") from None

    def details(self, id_: str) -> Details:
        return read_details(self._connection, "instance", id_)

    def hold(self, id_: str, duration: float) -> None:
        for state in self._connection.run(
            "instances/operate", verb="hold", ids=[id_], duration=to_millis(duration), by=self._by
        ).values():
            raise BadInput(f"{id_} is {state}; only an agent's instance that is booting, idle or busy can be held")

    def operate(self, verb: Verb, ids: Iterable[str]) -> None:
        for chunk in chunks(ids):
            self._connection.run("instances/operate", verb=verb, ids=chunk, by=self._by)

    def leaving(self, ids: Iterable[str]) -> list[Leaving]:
        replies = (self._connection.run("instances/read", ids=chunk) for chunk in chunks(ids))
        stored: list[StoredInstance] = [each["instance"] for reply in replies for each in reply["items"]]
        return [
            Leaving(
                raw["id"],
                raw["provider_id"],
                raw["place"],
                raw.get("stray_of"),
                has_output="agentless" in raw and bool(raw["attempts"]),
                reason=raw["reason"],
                jobs=[raw["for_job"]] if "agentless" in raw and "for_job" in raw else _jobs(raw),
            )
            for raw in stored
            if raw["state"] == "terminating"
        ]

    def end_teardown(self, gone: list[str], going: list[str], recheck: float) -> None:
        self._connection.run("instances/end_teardown", gone=gone, going=going, wait=to_millis(recheck))
